"""A named box of inputs, and its map to the unit cube."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import CPU, as_float64, no_autograd
from botorch_feasible.problems.names import MAX_INPUTS, as_names, check_limit

_FORMS = (
    'bounds must be a dict, as in {"x1": (0, 1), "x2": (5, 9)}, or a 2 x d tensor of lows and '
    "highs, as in torch.tensor([[0., 5.], [1., 9.]])"
)

# Five significant digits move a value by up to this share of itself, if they are cut off. Fixed
# decimals move a value near 0 by more, so a share of the box is allowed on top.
ROUNDING, _ROUNDING_NEAR_ZERO = 1e-4, 1e-5
# In a narrow box far from 0, points further apart than this share of it are distinct all the same.
_COARSEST = 5e-3


@dataclass(frozen=True, eq=False)
class Box:
    """Inputs between `bounds[0]` and `bounds[1]`; the `logged` columns are on a log scale."""

    names: tuple[str, ...]
    bounds: Tensor
    logged: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        check_limit(self.dim, MAX_INPUTS, "inputs")

    @classmethod
    def parse(cls, bounds: Any, log_scale: Iterable[str] = ()) -> "Box":
        """The box of a user's `bounds`, checked."""
        if isinstance(bounds, Mapping):
            names = as_names(bounds, len(bounds), "x", "bounds")
            pairs = [as_float64(bounds[name], f"bounds[{name!r}]", CPU) for name in names]
        elif isinstance(bounds, Tensor):
            if bounds.ndim != 2 or len(bounds) != 2:
                raise ValueError(f"{_FORMS}; got shape {tuple(bounds.shape)}.")
            names = as_names(None, bounds.shape[1], "x", "bounds")
            pairs = list(as_float64(bounds, "bounds", CPU).T)
        else:
            raise TypeError(f"{_FORMS}. A bare {type(bounds).__name__} can be read both ways.")
        if not names:
            raise ValueError(f"{_FORMS}; got no input.")
        logs = [log_scale] if isinstance(log_scale, str) else list(log_scale)
        if unknown := [name for name in logs if name not in names]:
            raise ValueError(f"log_scale names {unknown}, but the inputs are {list(names)}.")
        for name, pair in zip(names, pairs, strict=True):
            if pair.shape != (2,) or not pair.isfinite().all() or pair[0] >= pair[1]:
                raise ValueError(
                    f"bounds of {name!r} must be finite (low, high) with low < high, "
                    f"got {pair.tolist()}."
                )
        logged = tuple(i for i, name in enumerate(names) if name in logs)
        return cls(names, torch.stack(pairs, dim=1).detach(), logged).checked()

    def checked(self) -> "Box":
        """Itself, if every log scale has a positive range."""
        for i in self.logged:
            if self.bounds[0, i] <= 0:
                raise ValueError(
                    f"log_scale needs a positive range, but {self.names[i]!r} spans "
                    f"{self.bounds[:, i].tolist()}."
                )
        return self

    @property
    def dim(self) -> int:
        return len(self.names)

    def to(self, device: torch.device) -> "Box":
        return replace(self, bounds=self.bounds.to(device))

    def to_unit(self, x: Tensor, start: int = 0) -> Tensor:
        """Unit-cube coordinates of `x`, whose columns are the box's from `start` on."""
        columns = slice(start, start + x.shape[-1])
        origin, width = self._frame
        return (self._straighten(x, columns) - origin[columns]) / width[columns]

    def centred(self, x: Tensor, start: int = 0) -> Tensor:
        """The same in the cube [-1/2, 1/2], where distances by a matrix product round least."""
        return self.to_unit(x, start) - 0.5

    def from_unit(self, unit: Tensor) -> Tensor:
        """The inverse of `to_unit`. Rounding never takes a point of the cube out of the box."""
        origin, width = self._frame
        x = torch.addcmul(origin, unit, width)
        if self.logged:
            x = torch.where(self._is_log, torch.where(self._is_log, x, 0.0).exp(), x)
        # The clamp only mends rounding, so it must not cut the gradient on a face.
        return x + (x.clamp(self.bounds[0], self.bounds[1]) - x).detach()

    def contains(self, x: Tensor) -> Tensor:
        """Of points with the box's first columns, or all."""
        low, high = self.bounds[:, : x.shape[-1]]
        return ((x >= low) & (x <= high)).all(-1)

    def separation(self, a: Tensor, b: Tensor, coarsest: float = _COARSEST) -> Tensor:
        """`n x m` largest gaps between two lists of points: at most 1 for the same one, rounded."""
        width = self._frame[1]
        size = self.bounds.abs().amax(0).masked_fill(self._is_log, 1.0)
        unit = (ROUNDING * size / width + _ROUNDING_NEAR_ZERO).clamp(max=coarsest)
        return torch.cdist(self.to_unit(a) / unit, self.to_unit(b) / unit, p=torch.inf)

    def _straighten(self, x: Tensor, columns: slice) -> Tensor:
        if not self.logged:
            return x
        is_log = self._is_log[columns]
        return torch.where(is_log, torch.where(is_log, x, 1.0).clamp_min(1e-300).log(), x)

    @cached_property
    @no_autograd
    def _is_log(self) -> Tensor:
        return torch.tensor([i in self.logged for i in range(self.dim)], device=self.bounds.device)

    @cached_property
    @no_autograd
    def _frame(self) -> tuple[Tensor, Tensor]:
        low, high = self._straighten(self.bounds, slice(None))
        return low, high - low


def hull(points: Tensor) -> Tensor:
    """The `2 x d` bounds of `n x d` points. A constant column gets some width."""
    low, high = points.amin(0), points.amax(0)
    pad = torch.where(low == 0, 0.5, low.abs() / 2) * (low == high)
    return torch.stack([low - pad, high + pad])
