"""Tensor plumbing: float64 from the start, and private random streams."""

import math
from collections.abc import Callable
from functools import partial, wraps
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor

from botorch_feasible.numerics.arrays import as_array
from botorch_feasible.numerics.devices import CPU

# Up to so many random numbers at a time are drawn on the host, which has the time.
_HOST_DRAWS = 2**17


def no_autograd[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Runs without gradients, and outside inference mode, whose tensors would spoil any cache."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with torch.inference_mode(False), torch.no_grad():
            return function(*args, **kwargs)

    return wrapper


def as_float64(value: Any, name: str, device: torch.device | None = None) -> Tensor:
    """A float64 tensor from a tensor, array, number or nested list. It may share memory.

    Without `device`, a tensor stays where it is and anything else lands on the CPU. A masked
    value becomes NaN.
    """
    if isinstance(value, Tensor) and not value.is_complex():
        return value.to(dtype=torch.float64, device=device, copy=value.is_inference())
    return torch.as_tensor(as_array(value, name), device=device or CPU)


def as_points(value: Any, name: str, width: int, device: torch.device | None = None) -> Tensor:
    """Finite `... x width` points, or an error that names the argument."""
    points = as_float64(value, name, device)
    if points.ndim == 0 or points.shape[-1] != width:
        raise ValueError(f"{name} must have {width} columns, got shape {tuple(points.shape)}.")
    bad = ~points.isfinite().all(-1).reshape(-1)
    if bad.any():
        raise ValueError(f"{name} must be finite; row {int(bad.nonzero()[0])} has a NaN or inf.")
    return points


def as_count(value: Any, name: str, least: int = 1) -> int:
    """A whole number that is at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}.")
    return int(value)


def as_number(value: Any, name: str) -> float:
    """One real number, from Python, NumPy or torch."""
    if isinstance(value, Tensor | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    return float(value)


def as_scale(value: Any, name: str, zero: bool = False) -> float:
    """A finite, positive number; with `zero`, 0 is allowed too."""
    scale = as_number(value, name)
    if not (0 < scale < math.inf or (zero and scale == 0)):
        kind = "non-negative" if zero else "positive"
        raise ValueError(f"{name} must be finite and {kind}, got {value}.")
    return scale


def as_level(value: Any, name: str = "level") -> float:
    """A probability strictly between 0 and 1."""
    level = as_number(value, name)
    if not 0 < level < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, got {value}.")
    return level


class Stream:
    """Random float64 tensors on one device, from a key of integers and no global state.

    Every device gets the same numbers, until it asks for very many at once.
    """

    def __init__(self, device: torch.device, *key: int) -> None:
        self.device = device
        self._host = np.random.default_rng(key)
        self._seed = self.seed()
        self._generators: dict[torch.device, torch.Generator] = {}

    def seed(self) -> int:
        """A fresh seed, for another stream or library."""
        return int(self._host.integers(2**62))

    def _drawn(self, draw: Callable[..., Tensor], count: int) -> Tensor:
        where = CPU if count <= _HOST_DRAWS else self.device
        if where not in self._generators:
            self._generators[where] = torch.Generator(device=where).manual_seed(self._seed)
        numbers = draw(generator=self._generators[where], device=where)
        return numbers.to(self.device, non_blocking=True)

    def uniform(self, *shape: int) -> Tensor:
        return self._drawn(partial(torch.rand, shape, dtype=torch.float64), math.prod(shape))

    def normal(self, *shape: int) -> Tensor:
        return self._drawn(partial(torch.randn, shape, dtype=torch.float64), math.prod(shape))

    def integers(self, high: int, *shape: int) -> Tensor:
        return self._drawn(partial(torch.randint, high, shape), math.prod(shape))

    def permutation(self, size: int) -> Tensor:
        return self._drawn(partial(torch.randperm, size), size)

    def sobol(self, size: int, dim: int) -> Tensor:
        """`size x dim` scrambled Sobol points, strictly inside the unit cube."""
        engine = qmc.Sobol(dim, rng=self.seed())
        points = engine.random_base2((size - 1).bit_length())[:size] + 2.0**-31
        return torch.as_tensor(points, device=self.device)
