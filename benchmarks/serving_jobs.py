"""The programs that `benchmarks.serving` times, ours and the peers'. Each imports what it needs.

python -m benchmarks.serving_jobs JOB [ARGUMENT]...
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

TEXT = "My new card still has not come"


def measured(*command: str) -> dict[str, Any]:
    """Run a command. This process is small, since a child's peak starts from its parent's."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    printed = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    own = json.loads(printed) if printed.startswith("{") else {}
    return {"seconds": usage.ru_utime + usage.ru_stime, "bytes": 1024 * usage.ru_maxrss} | own


def trees(path: str, label: str) -> None:
    import pandas as pd
    from sklearn.ensemble import HistGradientBoostingClassifier

    X = pd.read_csv(path)
    y = X.pop(label)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = HistGradientBoostingClassifier(random_state=0).fit(X, y)
    p = model.predict_proba(X)
    pd.DataFrame({"label": model.classes_[p.argmax(1)], "p": p.max(1)}).to_csv("trees.csv")


def transformers_alone(name: str) -> None:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenise, network = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    with torch.no_grad():
        network(**tokenise([TEXT], return_tensors="pt")).last_hidden_state.mean(1)


def onnx(model: str, tokeniser_file: str, texts_file: str) -> dict[str, float]:
    """The time to the first answer, and then the median for one text."""
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    tokeniser = Tokenizer.from_file(tokeniser_file)
    tokeniser.no_padding()
    names = [each.name for each in session.get_inputs()]

    def answer(text: str) -> float:
        start, tokens = time.process_time(), tokeniser.encode(text)
        inputs = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask}
        session.run(None, {name: [inputs.get(name, tokens.type_ids)] for name in names})
        return time.process_time() - start

    answer(TEXT)
    started = time.process_time()
    each = map(answer, json.loads(Path(texts_file).read_bytes()))
    return {"seconds": started, "seconds_a_text": statistics.median(each)}


JOBS: dict[str, Callable[..., Any]] = {
    job.__name__: job for job in (measured, trees, transformers_alone, onnx)
}

if __name__ == "__main__":
    if (result := JOBS[sys.argv[1]](*sys.argv[2:])) is not None:
        print(json.dumps(result))
