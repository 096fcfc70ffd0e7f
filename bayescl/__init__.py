"""Bayesian continual learning, derived and tested in notebooks."""

__version__ = "0.1.0"

import lazy_loader

# Each name in __init__.pyi is imported on first use, so `import bayescl` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
