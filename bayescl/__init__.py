"""Bayesian continual learning, derived and tested in notebooks."""

__version__ = "0.1.0"
