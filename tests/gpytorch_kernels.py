"""gpytorch, for the tests that need it."""

import importlib

import pytest
import torch


def gpytorch_or_skip():
    if not hasattr(torch.jit, "script"):
        reason = "gpytorch needs TorchScript, and this PyTorch has none."
        pytest.skip(reason, allow_module_level=True)
    return importlib.import_module("gpytorch")


def matern(**settings):
    return gpytorch_or_skip().kernels.MaternKernel(**settings)
