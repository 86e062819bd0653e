"""A posterior, or anything that is built on one, on another device."""

import copy
import io
import pickle
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.problems import Problem, Region
from botorch_feasible.problems.discrete import Values
from botorch_feasible.problems.objective import Objective
from botorch_feasible.problems.source import Source
from botorch_feasible.problems.uncertainty import Uncertainty

# What the user stated lives on the host, whatever the device, and may hold the user's own code.
_SHARED = (Problem, Objective, Region, Source, Uncertainty, Values, FunctionType, type)


def moved[T](thing: T, device: torch.device) -> T:
    """A copy with all its tensors on the device, and with every figure that it has computed."""
    parts: dict[int, tuple[Any, Any]] = {}

    # Only a pickler is shown each part of an object before it is copied.
    class Writer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, (Tensor, torch.device, torch.nn.Module, *_SHARED)):
                return None
            if id(part) not in parts:
                parts[id(part)] = part, _counterpart(part, device)
            return id(part)

    class Reader(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return parts[key][1]

    Writer(buffer := io.BytesIO()).dump(thing)
    return Reader(io.BytesIO(buffer.getvalue())).load()


def _counterpart(part: Any, device: torch.device) -> Any:
    if isinstance(part, torch.nn.Module):
        return copy.deepcopy(part).to(device)
    if isinstance(part, Tensor):
        return part.to(device)
    return device if isinstance(part, torch.device) else part
