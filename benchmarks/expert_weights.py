"""Fixed weights for the experts on embeddings, against weights fitted to left-out scores.

Run `python -m benchmarks.expert_weights` from the repository's root.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from bayescl import ConjugateCL
from bayescl.data.scenario import Part
from bayescl.methods.conjugate.experts.base import usual_temperature
from benchmarks.embedded_data import TASKS, embedded, few_rows
from benchmarks.record import write

OUT = Path("results/benchmarks/expert_weights.json")
# The prior on the three weights, at the usual temperature. It spans the fixed ones.
CENTRE, SPREAD = torch.tensor([0.5, 1.7, 0.5]).double(), torch.tensor([0.2, 0.7, 7.5]).double()
PRIORS = {"Fitted, firm prior": 1 / 3, "Fitted, loose prior": 1.0}  # multiples of SPREAD
SCORED_ROWS = 1000  # of each call


class LeftOut(NamedTuple):
    scores: Tensor  # (n, classes, experts), at the usual temperature
    log_prior: Tensor
    y: Tensor


def features(model: Any, X: Any) -> Tensor:
    return torch.from_numpy(model.encoder_.transform(X))


def left_out(model: Any, call: Part) -> LeftOut:
    """Each expert's scores for rows of the call that the model has just learnt."""
    call = call.take(np.random.default_rng(0).permutation(len(call.y))[:SCORED_ROWS])
    z, given = features(model, call.X), model._given()
    y = torch.tensor([model.labels_.tolist().index(label) for label in call.y])
    first, *others = model.panel_.experts
    lead = first.left_out(given, (z, y, z.new_ones(len(y))), enough=SCORED_ROWS)
    chunk = z[lead.rows], y[lead.rows], lead.weight
    each = [lead, *(expert.left_out(given, chunk, enough=SCORED_ROWS) for expert in others)]
    scores = torch.stack([one.scores.values for one in each], dim=2)
    return LeftOut(scores / usual_temperature(z.shape[1]), given.log_prior, chunk[1])


def most_probable_weights(evidence: list[LeftOut], spread: Tensor) -> Tensor:
    def cost(weights: Tensor) -> Tensor:
        losses = (
            cross_entropy(s @ weights + prior, y, reduction="sum") for s, prior, y in evidence
        )
        return sum(losses, ((weights - CENTRE) / spread).square().sum() / 2)

    weights = CENTRE.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        weights.grad = None
        torch.autograd.backward(value := cost(weights))
        return value

    optimiser.step(step)
    return weights.detach()


def compare(train: Part, held: Part, calls: int) -> dict[str, list[float]]:
    """The validation accuracy and NLL of each way to weigh the experts."""
    model: Any = ConjugateCL(random_state=0)
    evidence = []
    for classes in np.array_split(np.unique(train.y), calls):
        call = train.take(np.flatnonzero(np.isin(train.y, classes)))
        evidence.append(left_out(model.partial_fit(*call), call))

    z, given, y = features(model, held.X), model._given(), torch.tensor(held.y)
    scores = torch.stack([expert.scores(given, z).values for expert in model.panel_.experts], dim=2)
    logits = {"Fixed": torch.tensor(model.predict_log_proba(held.X))}
    for name, multiple in PRIORS.items():
        weights = most_probable_weights(evidence, multiple * SPREAD)
        logits[name] = scores @ weights / usual_temperature(z.shape[1]) + given.log_prior
    return {
        name: [float((each.argmax(1) == y).double().mean()), float(cross_entropy(each, y))]
        for name, each in logits.items()
    }


def main() -> None:
    runs = []
    for name, calls in TASKS.items():
        data = embedded(name, seed=0)
        sizes = np.resize([1, 3, 10, 30, 100], data.train.y.max() + 1)
        cases = {
            "All rows": data.train,
            "Five rows a class": few_rows(data.train, 5, seed=0),
            "1 to 100 rows a class": few_rows(data.train, sizes, seed=0),
        }
        for case, train in cases.items():
            runs.append({"data": name, "case": case} | compare(train, data.validation, calls))
            print(runs[-1], flush=True)
    write(OUT, {"runs": runs})


if __name__ == "__main__":
    main()
