"""Starting, answering, updating and storing, each beside a peer in the same run.

    OMP_NUM_THREADS=1 python -m benchmarks.serving

It takes five minutes on Linux, and writes results/benchmarks/serving.json. It needs the extras
`pretrained` and `onnx`. In the data folder it needs tables/adult.csv.gz (Becker and Kohavi), whose
target is `income`, and the NLU++ file of `benchmarks.tags`.
"""

import gzip
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from sklearn.linear_model import LogisticRegression

from bayescl import Backbone, ConjugateCL, ConjugateTagger, export, load, load_scenario
from bayescl.cli.main import main as bayescl
from bayescl.data.downloads import data_folder
from bayescl.experiments.evaluation import reusing_embeddings
from benchmarks import serving_jobs
from benchmarks.embedded_data import TEXT, embed
from benchmarks.record import resume, used, write

OUT = Path("results/benchmarks/serving.json").resolve()
JOBS = [sys.executable, str(Path(serving_jobs.__file__).resolve())]
OURS = [sys.executable, "-c", "import sys; from bayescl.cli.main import main; sys.exit(main())"]
PEER_ONNX, TURNS, UPDATES = "Xenova/all-MiniLM-L6-v2", 1, 5
SINGLE_ROWS = 500
Costs = dict[str, float]


def run(program: list[str], line: str) -> Costs:
    command = [*JOBS, "measured", *program, *line.split()]
    costs: Costs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return costs


def in_turns(**sides: Callable[[], Costs]) -> dict[str, Costs]:
    """Each side's medians."""
    turns = [{name: side() for name, side in sides.items()} for _ in range(TURNS)]
    return {
        name: {key: statistics.median(turn[name][key] for turn in turns) for key in costs}
        for name, costs in turns[0].items()
    }


def write_data() -> None:
    Path("adult.csv").write_bytes(
        gzip.decompress((data_folder() / "tables/adult.csv.gz").read_bytes())
    )
    pd.read_csv("adult.csv").head(120).to_csv("small.csv", index=False)
    [bank] = load_scenario("banking77", classes_per_task=77)
    train = pd.concat(
        [pd.DataFrame({"text": X, "label": y}) for X, y in (bank.train, bank.validation)]
    )
    train.to_csv("train.csv", index=False)
    pd.DataFrame({"text": bank.test.X, "label": bank.test.y}).to_csv("test.csv", index=False)
    Path("one.csv").write_text(f"text\n{serving_jobs.TEXT}\n")
    Path("texts.json").write_text(json.dumps(list(bank.test.X[::10])))
    used("adult", Path("adult.csv"))
    used("banking77", Path("train.csv"), Path("test.csv"))
    with reusing_embeddings(data_folder() / "embeddings.sqlite"):
        bayescl(["learn", "bank", "train.csv", "--text", "text"])


def table() -> dict[str, Costs]:
    def learn(features: str) -> Costs:
        Path(features).unlink(missing_ok=True)
        return run(OURS, f"learn {features} adult.csv --label income --features {features}")

    sides: dict[str, Callable[[], Costs]] = {"peer": partial(run, JOBS, "trees adult.csv income")}
    for name in ("splines", "table"):
        sides[f"learn {name}"] = partial(learn, name)
        sides[f"predict {name}"] = partial(run, OURS, f"predict {name} adult.csv --out answers.csv")
    return in_turns(**sides)


def one_text() -> dict[str, Costs]:
    return in_turns(
        predict=lambda: run(OURS, "predict bank one.csv"),
        show=lambda: run(OURS, "show bank"),
        peer=lambda: run(JOBS, f"transformers_alone {TEXT}"),
    )


def tagger() -> dict[str, Costs]:
    """Three texts from a saved tagger: by the command, and in a process that has its imports."""
    used("nlupp_banking", path := data_folder() / "tags/nlupp_banking.csv.gz")
    frame = pd.read_csv(path, keep_default_na=False)
    frame[["text"]].head(3).to_csv("three.csv", index=False)
    with reusing_embeddings(data_folder() / "embeddings.sqlite"):
        tags = [[tag for tag in row.split("|") if tag] for row in frame.labels]
        ConjugateTagger(features=TEXT, random_state=0).fit(frame.text.tolist(), tags).save("tagger")
    start = time.process_time()
    load("tagger").predict(frame.text[:3].tolist())
    warm = {"seconds": time.process_time() - start}
    return {"warm": warm, "predict": run(OURS, "predict tagger three.csv --text text")}


def one_more_row() -> list[dict[str, Any]]:
    """With ten plain features, so that the ledger's share of the cost shows."""
    rng, found = np.random.default_rng(0), []
    ledgers: tuple[bool | str, ...] = ("counts", False)
    for rows, ledger in product((10_000, 200_000), ledgers):
        y = rng.integers(3, size=rows + SINGLE_ROWS)
        X = rng.normal(size=(len(y), 10)) + np.eye(3, 10)[y]
        model = ConjugateCL(features="identity", ledger=ledger).fit(X[:rows], y[:rows])
        start = time.process_time()
        for i in range(rows, len(y)):
            model.partial_fit(X[i, None], y[i, None])
        seconds = (time.process_time() - start) / SINGLE_ROWS
        found.append({"rows": rows, "ledger": ledger, "seconds": seconds})
    return found


def exported() -> dict[str, Costs]:
    export(load("bank"), "bank.onnx")
    files = (hf_hub_download(PEER_ONNX, name) for name in ("onnx/model.onnx", "tokenizer.json"))
    peer = " ".join(files)
    return in_turns(
        ours=lambda: run(JOBS, "onnx bank.onnx bank.tokenizer.json texts.json"),
        peer=lambda: run(JOBS, f"onnx {peer} texts.json"),
    )


def updates() -> dict[str, list[float]]:
    """Ten more texts and then one prediction, again and again. Both sides embed the eleven."""
    train, new = pd.read_csv("train.csv"), pd.read_csv("test.csv").sample(frac=1, random_state=0)
    model, backbone, X, y = load("bank"), Backbone(TEXT), embed(train.text), train.label.to_numpy()
    seconds: dict[str, list[float]] = {"ours": [], "peer": []}
    for turn in range(UPDATES + 1):
        texts, labels = (new[name][10 * turn : 10 * turn + 10].tolist() for name in new)
        start = time.process_time()
        model.partial_fit(texts, labels).predict([serving_jobs.TEXT])
        seconds["ours"].append(time.process_time() - start)
        if turn == 1:
            start = time.process_time()
            X, y = np.vstack([X, backbone.embed(texts)]), np.append(y, labels)
            peer = LogisticRegression(C=30, max_iter=1000).fit(X.astype(np.float64), y)
            peer.predict(backbone.embed([serving_jobs.TEXT]))
            seconds["peer"].append(time.process_time() - start)
    return {"first": seconds["ours"][:1], "ours": seconds["ours"][1:], "peer": seconds["peer"]}


def sizes() -> dict[str, int]:
    bayescl(["learn", "small", "small.csv", "--label", "income", "--features", "splines"])
    return {name: Path(name).stat().st_size for name in ("bank", "small")}


def scaling(rows: int, classes: int) -> dict[str, Any]:
    """`learn` on made-up embeddings, and `predict` on 10,000 of them."""
    rng, y, name = np.random.default_rng(0), np.arange(rows) % classes, f"{rows}-{classes}"
    X = (rng.normal(size=(classes, 384))[y] + 2 * rng.normal(size=(rows, 384))).astype("f4")
    used(f"made up, {name}", X)
    np.savez("rows.npz", X=X, y=y)
    np.savez("queries.npz", X=X[:10_000])
    return {
        "rows": rows,
        "classes": classes,
        "learn": run(OURS, f"learn {name} rows.npz --features embedding"),
        "predict": run(OURS, f"predict {name} queries.npz --out answers.csv"),
        "bytes": Path(name).stat().st_size,
    }


def many_classes() -> dict[str, Any]:
    return scaling(10_000, 5000)


def many_rows() -> dict[str, Any]:
    return scaling(50_000, 100)


def main() -> None:
    record = resume(OUT)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_data()
        for job in (
            table,
            tagger,
            one_more_row,
            many_classes,
            one_text,
            exported,
            updates,
            sizes,
            many_rows,
        ):
            if job.__name__ not in record:
                record[job.__name__] = job()
                print(job.__name__, record[job.__name__], flush=True)
                write(OUT, record)


if __name__ == "__main__":
    main()
