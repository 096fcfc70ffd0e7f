"""The run behind `LinkConstants` and `VoteConstants`.

Run `python -m benchmarks.link` from the repository's root. `benchmarks.link_problems` says which
files it needs. The loss is the mean of log(NLL + 0.02) over held-out rows at a temperature of 1,
with a weight for each group of problems. The search starts from the library's constants, and those
that are 0 there stay 0: they gained too little to be kept.
"""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bayescl.inference.regression import LinkConstants, explained, link_for, logits
from bayescl.methods.conjugate.head import VoteConstants, vote_weight
from benchmarks.link_problems import Problem, problems
from benchmarks.record import write

OUT = Path("results/benchmarks/link.json")
WEIGHTS = {
    "suite": 4.0,
    "extra": 2.0,
    "120 rows": 1.0,
    "table": 1.0,
    "identity": 1.0,
    "text": 2.0,
    "few": 3.0,
    "light": 0.7,
    "embeddings": 2.0,
    "shots": 0.7,
    "tags": 1.0,
    "pictures": 2.0,
}
STEPS, DECAY = 40, 2e-5
_FLOOR, _TAG_FLOOR = 0.02, 0.002  # added to an NLL, so that one near 0 does not count for all
_LEAST_ROWS, _MOST_OUTPUTS = 400, 30_000
Constants = dict[str, Tensor]  # the fields of both named tuples


def shortened(problem: Problem) -> Problem:
    rows = max(_LEAST_ROWS, _MOST_OUTPUTS // problem.outputs[0].numel())
    votes = None if problem.votes is None else problem.votes[:rows]
    return problem._replace(outputs=problem.outputs[:rows], truth=problem.truth[:rows], votes=votes)


def log_nll(problem: Problem, constants: Constants) -> Tensor:
    def filled(kind: Any) -> Any:
        return kind(*(constants[name] for name in kind._fields))

    link = link_for(problem.rates, problem.noise, problem.leverage, filled(LinkConstants))
    scores = logits(link, problem.outputs)
    if problem.votes is not None:
        r2, classes = explained(problem.rates, problem.noise), problem.rates.shape[1]
        about = problem.vote_features, problem.isotropic
        scores = scores + vote_weight(r2, classes, *about, filled(VoteConstants)) * problem.votes
    nll = -scores.log_softmax(2).gather(2, problem.truth[..., None]).clamp(min=-16).mean()
    return (nll + (_TAG_FLOOR if problem.group == "tags" else _FLOOR)).log()


def losses(found: list[Problem], constants: Constants) -> dict[str, Tensor]:
    """For each group, and under "all" their weighted mean."""
    each = {
        group: torch.stack([log_nll(p, constants) for p in found if p.group == group]).mean()
        for group in WEIGHTS
    }
    total = torch.stack([weight * each[group] for group, weight in WEIGHTS.items()]).sum()
    return each | {"all": total / sum(WEIGHTS.values())}


def refitted(found: list[Problem], start: Constants) -> Constants:
    free = {name: value.clone().requires_grad_() for name, value in start.items()}
    search = torch.optim.LBFGS(free.values(), max_iter=STEPS, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        search.zero_grad()
        constants = {name: value * (start[name] != 0) for name, value in free.items()}
        size = sum(value.square().sum() for value in constants.values())
        loss = losses(found, constants)["all"] + DECAY * size
        torch.autograd.backward(loss)
        return loss

    search.step(objective)
    return {name: value.detach() for name, value in free.items()}


def main() -> None:
    warnings.simplefilter("ignore")  # of rare classes, and of labels that look alike
    found = [shortened(problem) for problem in problems()]
    fields = LinkConstants()._asdict() | VoteConstants()._asdict()
    library = {name: torch.tensor(value) for name, value in fields.items()}
    counts = {group: sum(problem.group == group for problem in found) for group in WEIGHTS}
    report: dict[str, Any] = {"problems": counts}
    for side, constants in (("library", library), ("refitted", refitted(found, library))):
        report[side] = {
            "constants": {k: v.double().round(decimals=2).tolist() for k, v in constants.items()},
            "losses": {group: float(loss) for group, loss in losses(found, constants).items()},
        }
    print(report)
    write(OUT, report)


if __name__ == "__main__":
    main()
