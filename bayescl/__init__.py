"""Bayesian continual learning, derived and tested in notebooks."""

__version__ = "0.1.0"

from importlib import import_module
from typing import TYPE_CHECKING

from .core.registry import METHODS as _METHODS

if TYPE_CHECKING:
    from .core.checkpoint import load
    from .core.learner import Learner
    from .core.registry import register
    from .data.catalogue import load_scenario
    from .data.files import read_images
    from .data.scenario import Scenario, Task, make_scenario
    from .experiments.evaluation import evaluate
    from .experiments.plots import plot_accuracy, plot_predictions
    from .experiments.result import Result, compare
    from .experiments.runs import Run, grid
    from .experiments.studies.index import Experiment, load_results
    from .experiments.sweep import SweepError, sweep
    from .methods.baselines import FineTune, Joint, Replay
    from .methods.conjugate import ConjugateCL
    from .methods.ewc import EWC
    from .methods.fromp import FROMP
    from .methods.hibnn import HIBNN
    from .methods.protocl import ProtoCL
    from .methods.sequential_hmc import SequentialHMC
    from .methods.vargp import VARGP
    from .methods.vcl import VCL

__all__ = [
    "HIBNN",
    "VARGP",
    "VCL",
    "ConjugateCL",
    "EWC",
    "FROMP",
    "Experiment",
    "FineTune",
    "Joint",
    "Learner",
    "ProtoCL",
    "Replay",
    "Result",
    "Run",
    "Scenario",
    "SequentialHMC",
    "SweepError",
    "Task",
    "compare",
    "evaluate",
    "grid",
    "load",
    "load_results",
    "load_scenario",
    "make_scenario",
    "plot_accuracy",
    "plot_predictions",
    "read_images",
    "register",
    "sweep",
]

# Each name is imported on first use, so that `import bayescl` does not wait for torch.
_HOMES = {
    "Experiment": ".experiments.studies.index",
    "Learner": ".core.learner",
    "Result": ".experiments.result",
    "Run": ".experiments.runs",
    "Scenario": ".data.scenario",
    "SweepError": ".experiments.sweep",
    "Task": ".data.scenario",
    "compare": ".experiments.result",
    "evaluate": ".experiments.evaluation",
    "grid": ".experiments.runs",
    "load": ".core.checkpoint",
    "load_results": ".experiments.studies.index",
    "load_scenario": ".data.catalogue",
    "make_scenario": ".data.scenario",
    "plot_accuracy": ".experiments.plots",
    "plot_predictions": ".experiments.plots",
    "read_images": ".data.files",
    "register": ".core.registry",
    "sweep": ".experiments.sweep",
} | {m.target.partition(":")[2]: m.target.partition(":")[0] for m in _METHODS.values()}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'bayescl' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
