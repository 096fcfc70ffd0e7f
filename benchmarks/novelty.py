"""How well each learner spots digits that it has not seen, after three tasks of Split MNIST.

Run `python -m benchmarks.novelty` from the repository's root.
"""

from pathlib import Path

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score

from bayescl import VARGP, ConjugateCL, ProtoCL, load_scenario
from benchmarks.record import used, write

OUT = Path("results/benchmarks/novelty.json")

if __name__ == "__main__":
    scenario = load_scenario("split-mnist", seed=0)
    X, y = map(np.concatenate, zip(*[task.test for task in scenario], strict=True))
    used("split-mnist", X, y, *(task.train for task in scenario))
    report = {}
    for method in (ConjugateCL, ProtoCL, VARGP):
        model = method(random_state=0)
        for task in scenario.tasks[:3]:
            model.partial_fit(*task.train)
        scores = {"entropy": -entropy(model.predict_proba(X), axis=1)}
        if hasattr(model, "score_samples"):
            scores["score_samples"] = model.score_samples(X)
        seen = np.isin(y, model.classes_)
        report[method.__name__] = {name: roc_auc_score(seen, s) for name, s in scores.items()}
        print(report, flush=True)
    write(OUT, report)
