"""An accelerator that computes on the CPU, to test the device paths where there is no GPU.

It refuses to mix its tensors with the CPU's, and counts what would make a GPU wait. Setting it up
changes torch for the whole process, so test_devices.py runs it in another.
"""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from bayescl.core import devices
from bayescl.core.runtime import private_generator

_setup_privateuseone_for_python_backend("sim")
DEVICE, CPU = torch.device("sim:0"), torch.device("cpu")
aten = torch.ops.aten
COPIES = {aten._to_copy, aten.copy_}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# Their results, or the shapes of their results, are needed on the CPU at once.
WAITING = {aten._local_scalar_dense, aten.nonzero, aten._unique2, aten.bincount, aten.equal}


class Remote(torch.Tensor):
    """A tensor on the simulated device."""

    @staticmethod
    def __new__(cls, data):
        layout = {"strides": data.stride(), "storage_offset": data.storage_offset()}
        return cls._make_wrapper_subclass(
            cls, data.shape, dtype=data.dtype, device=DEVICE, **layout
        )

    def __init__(self, data):
        self.local = data

    def __repr__(self):
        return f"Remote({self.local})"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        assert force, "NumPy cannot read a tensor on the device"
        return self.detach().cpu().numpy()

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return Device.current.__torch_dispatch__(func, types, args, kwargs)


class Device(TorchDispatchMode):
    """Runs each operation. `counts` has the transfers, the read-backs and the bytes of both."""

    current = None

    def __init__(self, has_float64):
        super().__init__()
        self.has_float64, self.counts = has_float64, Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        asked, remote = kwargs.get("device"), [t for t in tensors if isinstance(t, Remote)]
        lands_here = asked.type == "sim" if asked else bool(remote)
        if not (remote or lands_here):
            return func(*args, **kwargs)
        self._count(func, args, tensors, lands_here)
        if not self.has_float64 and func.overloadpacket is aten._adaptive_avg_pool2d:
            sizes = zip(args[0].shape[-2:], args[1], strict=True)
            assert all(a % b == 0 for a, b in sizes), "MPS pools only sizes that divide"
        if asked:
            kwargs["device"] = CPU
        originals = {id(getattr(t, "local", t)): t for t in tensors}
        args, kwargs = tree_map(lambda t: t.local if isinstance(t, Remote) else t, (args, kwargs))
        result = func(*args, **kwargs)

        def placed(t):
            if not isinstance(t, torch.Tensor):
                return t
            if func._schema.is_mutable and id(t) in originals:
                return originals[id(t)]
            assert self.has_float64 or not lands_here or t.dtype != torch.float64, (
                f"float64: {func}"
            )
            return Remote(t) if lands_here else t

        return tree_map(placed, result)

    def _count(self, func, args, tensors, lands_here):
        kind = func.overloadpacket
        local = [t for t in tensors if not isinstance(t, Remote) and t.ndim]
        if kind in COPIES:
            source = args[kind is aten.copy_]
            arrives = isinstance(args[0], Remote) if kind is aten.copy_ else lands_here
            if arrives != isinstance(source, Remote):
                self.counts["transfers" if arrives else "read-backs"] += 1
                self.counts["bytes sent" if arrives else "bytes read"] += source.nbytes
        elif kind in INDEXING:
            values = args[2:3] if kind is not aten.index and args[2].ndim else ()
            assert all(isinstance(t, Remote) for t in (args[0], *values)), f"two devices: {func}"
            self.counts["transfers"] += len(local)
            masks = [t for t in args[1] if isinstance(t, Remote) and t.dtype == torch.bool]
            self.counts["read-backs"] += len(masks)
        else:
            assert not local or "_like" in str(kind) or "new_" in str(kind), f"two devices: {func}"
            self.counts["read-backs"] += kind in WAITING


class Constructors(TorchFunctionMode):
    """These make a tensor from a list without asking the dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") is not None:
            device = kwargs.pop("device")
            return func(*args, **kwargs).to(device)
        if func is torch.Tensor.__getitem__ and isinstance(args[1], list):
            return func(args[0], torch.tensor(args[1]))
        return func(*args, **kwargs)


@contextmanager
def simulated(like):
    """The device "sim", with float64 like "cuda", or without it like "mps"."""
    Device.current = device = Device(has_float64=like != "mps")
    with (
        patch.object(devices, "_WITHOUT_FLOAT64", {"sim"} if like == "mps" else set()),
        patch("bayescl.methods.variational.training.private_generator", cpu_generator),
        torch.autograd.set_multithreading_enabled(False),
        Constructors(),
        device,
    ):
        yield device.counts


def cpu_generator(*keys, device):
    return private_generator(*keys)
