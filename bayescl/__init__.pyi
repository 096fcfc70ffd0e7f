# The public names. Type checkers read this file, and so does lazy_loader.
from .core.backbones import Backbone as Backbone
from .core.checkpoint import load as load
from .core.images import read_images as read_images
from .core.learner import Learner as Learner
from .core.registry import register as register
from .data.catalogue import load_scenario as load_scenario
from .data.scenario import Scenario as Scenario
from .data.scenario import Task as Task
from .data.scenario import make_scenario as make_scenario
from .experiments.evaluation import evaluate as evaluate
from .experiments.plots import plot_accuracy as plot_accuracy
from .experiments.plots import plot_predictions as plot_predictions
from .experiments.result import Result as Result
from .experiments.result import compare as compare
from .experiments.runs import Run as Run
from .experiments.runs import grid as grid
from .experiments.studies.index import Experiment as Experiment
from .experiments.studies.index import load_results as load_results
from .experiments.sweep import SweepError as SweepError
from .experiments.sweep import sweep as sweep
from .methods.baselines import FineTune as FineTune
from .methods.baselines import Joint as Joint
from .methods.baselines import Replay as Replay
from .methods.conjugate import ConjugateCL as ConjugateCL
from .methods.ewc import EWC as EWC
from .methods.fromp import FROMP as FROMP
from .methods.hibnn import HIBNN as HIBNN
from .methods.protocl import ProtoCL as ProtoCL
from .methods.sequential_hmc import SequentialHMC as SequentialHMC
from .methods.vargp import VARGP as VARGP
from .methods.vcl import VCL as VCL

__version__: str
