"""A second device, emulated on the CPU, which is as strict as CUDA and counts what CUDA pays for.

    with Emulation() as seen:
        Study(problem, device=DEVICE).ask()
    seen.calls, seen.waits

A tensor is on `DEVICE` when its storage carries a mark. Calls made within a backward pass, or
within another torch call, are not seen.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE = torch.device("cpu", 1)

_FACTORIES = {
    *("tensor", "as_tensor", "asarray", "scalar_tensor", "empty", "zeros", "ones", "full", "eye"),
    *("arange", "linspace", "logspace", "rand", "randn", "randint", "randperm"),
    *("tril_indices", "triu_indices"),
}
# These copy host data to the device.
_UPLOADS = {"tensor", "as_tensor", "asarray", "new_tensor"}
# These give the host a value, a shape that depends on values, or the outcome of a check.
_WAITS = {
    *("item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__format__"),
    *("equal", "allclose", "__contains__", "nonzero", "argwhere", "masked_select", "bincount"),
    *("unique", "unique_consecutive", "multinomial", "cholesky", "cholesky_inverse", "inverse"),
    *(f"linalg_{name}" for name in ("cholesky", "inv", "solve", "lstsq", "pinv", "svd", "svdvals")),
    *(f"linalg_{name}" for name in ("eig", "eigh", "eigvalsh", "lu_factor")),
}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
# These read only the shape of their other tensors, or move data between devices.
_FIRST_ONLY = {"expand_as", "view_as", "reshape_as", "copy_", "_has_compatible_shallow_copy_type"}
# Most calls take a host tensor of no dimensions as a number. These do not.
_NO_SCALARS = {"cat", "stack", "addmm", "addcmul", "addcmul_", "addcdiv", "addcdiv_", "clamp"}


class DeviceError(AssertionError):
    """What would fail, or land on the wrong device, under CUDA."""


class Emulation(TorchFunctionMode):
    """Raises `DeviceError` on mixed devices, and on a tensor that the package makes without one.

    Attributes:
        calls: torch calls that gave a tensor on the device; each is at most a few kernel launches.
        waits: synchronisations with the host, by the call and the package's line that caused it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.calls = 0
        self.waits: Counter[str] = Counter()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        if name in ("__get__", "__set__", "__len__", "dim", "size", "numel"):
            result = function(*args, **kwargs)
            return DEVICE if isinstance(result, torch.device) and _is_marked(args[0]) else result
        if name in ("to", "cpu", "as_tensor", "type_as") and isinstance(args[0], Tensor):
            return self._moved(function, args, kwargs)
        if name in _FACTORIES and kwargs.get("device") is None and _is_ours(sys._getframe(1)):
            raise DeviceError(f"torch.{name} was called without a device.")
        tensors = list(_tensors((args[:1] if name in _FIRST_ONLY else args, *kwargs.values())))
        there = any(map(_is_marked, tensors))
        if there:
            _check(name, args, tensors)
        if kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]) == DEVICE
        if there and _waits(name, args):
            self._wait(name)
        result = function(*args, **kwargs)
        if there and (outputs := list(_tensors([result]))):
            self.calls += 1
            if name in _UPLOADS:  # it may share the host's memory
                return _marked(result.clone())
            for output in outputs:
                _marked(output)
        return result

    def _moved(self, function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Tensor:
        before = _is_marked(args[0])
        after = before and function.__name__ != "cpu"
        for target in (*args[1:], kwargs.get("device")):
            if isinstance(target, Tensor):
                after = _is_marked(target)
            elif isinstance(target, torch.device | str):
                after = torch.device(target) == DEVICE
        result = function(*args, **kwargs)
        if before != after:
            if not (after and kwargs.get("non_blocking")):
                self._wait("copy")
            result = result.clone()
        return _marked(result) if after else result

    def _wait(self, name: str) -> None:
        frame = sys._getframe()
        while frame.f_back is not None and not _is_ours(frame):
            frame = frame.f_back
        self.waits[f"{name} at {frame.f_globals['__name__']}:{frame.f_lineno}"] += 1


def _is_ours(frame: Any) -> bool:
    return frame.f_globals.get("__name__", "").startswith("botorch_feasible")


def _is_marked(tensor: Tensor) -> bool:
    return hasattr(_memory(tensor), "emulated")


def _marked(tensor: Tensor) -> Tensor:
    _memory(tensor).emulated = True
    return tensor


def _memory(tensor: Tensor) -> Any:
    """What its views share."""
    return tensor if tensor.is_sparse else tensor.untyped_storage()


def _tensors(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from _tensors(value)


def _check(name: str, args: tuple, tensors: list[Tensor]) -> None:
    """Of a call that has a tensor on the device."""
    if name in ("numpy", "__array__"):
        raise DeviceError("NumPy cannot read a tensor on the device.")
    if name in _INDEXING and _is_marked(args[0]):
        tensors = list(_tensors(args[2:]))  # the index may be on the host
    if any(not _is_marked(t) and (t.ndim or name in _NO_SCALARS) for t in tensors):
        raise DeviceError(f"{name} got tensors on the host and on the device.")


def _waits(name: str, args: tuple) -> bool:
    """Whether this call on the device stalls the host."""
    if name in _INDEXING:
        return any(map(_stalls_as_index, args[1] if isinstance(args[1], tuple) else args[1:2]))
    if name == "repeat_interleave":
        return isinstance(args[1], Tensor)
    return name in _WAITS or name in _UPLOADS or (name == "where" and len(args) == 1)


def _stalls_as_index(index: Any) -> bool:
    if not isinstance(index, Tensor):
        return isinstance(index, list)
    return index.dtype == torch.bool or (index.ndim == 0) == _is_marked(index)
