"""How well each posterior tells Fashion-MNIST from MNIST, after it has learnt MNIST alone.

python -m benchmarks.uncertainty
"""

import time
from pathlib import Path

import numpy as np
from scipy import stats

import bayescl
from bayescl.experiments.metrics import auroc
from benchmarks import record

OUT = Path("results/benchmarks/uncertainty.json")
NAMES = "OnlineLaplace EWC IVON VCL HIBNN VARGP ProtoCL ConjugateCL KalmanCL"
LEARNT, TESTED, DRAWS = 20_000, 2000, 50


def main() -> None:
    digits, clothes = (
        bayescl.load_scenario(name, classes_per_task=10)[0]
        for name in ("split-mnist", "split-fashion")
    )
    X, y = digits.train.take(np.arange(LEARNT))
    familiar, novel = (task.test.take(np.arange(TESTED)) for task in (digits, clothes))
    record.used("mnist and fashion", X, familiar.X, novel.X)
    measured = record.resume(OUT)
    for name in (name for name in NAMES.split() if name not in measured):
        model = getattr(bayescl, name)(random_state=0).fit(X, y)
        start = time.process_time()
        information = [model.uncertainty(part.X, DRAWS).epistemic for part in (familiar, novel)]
        seconds = time.process_time() - start
        entropy = [stats.entropy(model.predict_proba(part.X), axis=1) for part in (familiar, novel)]
        measured[name] = {
            "accuracy": model.score(*familiar),
            "mutual_information": auroc(*information),
            "entropy": auroc(*entropy),
            "seconds": seconds,
        }
        print(name, measured[name], flush=True)
        record.write(OUT, measured)


if __name__ == "__main__":
    main()
