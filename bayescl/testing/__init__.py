"""The contract that every learner keeps."""

from .contract import check_learner
from .materials import CHECKS

__all__ = ["CHECKS", "check_learner"]
