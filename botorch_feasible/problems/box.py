"""A named box of inputs, its map from the unit cube, and what a kernel sees of it.

Each value of a discrete input has an equal slice of the cube. So whatever samples or searches the
cube meets legal designs alone, and measures them rightly.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.arrays import names_of
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream, as_float64, no_autograd
from botorch_feasible.problems.discrete import Choice, Values
from botorch_feasible.problems.names import MAX_INPUTS, as_names, check_limit

_FORMS = (
    'bounds must be a dict, as in {"x1": (0, 1), "x2": (5, 9)}, or a 2 x d tensor of lows and '
    "highs, as in torch.tensor([[0., 5.], [1., 9.]])"
)

# Five significant digits move a value by up to this share of itself, if they are cut off. Fixed
# decimals move a value near 0 by more, so a share of the box is allowed on top.
ROUNDING, _ROUNDING_NEAR_ZERO = 1e-4, 1e-5
# In a narrow box far from 0, points further apart than this share of it are distinct all the same.
COARSEST = 5e-3
# Rounding to four digits moves a catalogue value by up to this share of itself.
_FOUR_DIGITS = 5e-4
# The width of a fixed input, as a share of its value: any other value lies far outside.
_FIXED = 1e-9
# A space of up to so many designs is summed over, and not sampled.
_ENUMERATED = 2048


@dataclass(frozen=True, eq=False)
class Box:
    """Inputs between `bounds[0]` and `bounds[1]`; the `logged` columns are on a log scale."""

    names: tuple[str, ...]
    bounds: Tensor
    logged: tuple[int, ...] = ()
    #: By column, the inputs that take only some values, or one.
    discrete: Mapping[int, Values] = field(default_factory=dict)
    #: As a chart: no share of a box is too small to matter.
    negligible = 0.0

    def __post_init__(self) -> None:
        check_limit(self.dim, MAX_INPUTS, "inputs")

    @classmethod
    def parse(cls, bounds: Any, log_scale: Iterable[str] = ()) -> Box:
        """The box of a user's `bounds`, checked."""
        discrete = {}
        if (keys := names_of(bounds)) is not None:
            names, pairs = as_names(keys, len(keys), "x", "bounds"), []
            for j, name in enumerate(names):
                if isinstance(given := bounds[name], str | Real):
                    kind: Any = Choice if isinstance(given, str | bool) else Values
                    given = kind([given])
                if isinstance(given, Values):
                    discrete[j], given = given, given.numbers[[0, -1]]
                pairs.append(as_float64(given, f"bounds[{name!r}]", CPU))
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
        for j, (name, pair) in enumerate(zip(names, pairs, strict=True)):
            if isinstance(discrete.get(j), Choice) and name in logs:
                raise ValueError(f"log_scale names {name!r}, whose labels have no scale.")
            ranged = pair.shape == (2,) and pair.isfinite().all() and pair[0] < pair[1]
            if not ranged and j not in discrete:
                raise ValueError(
                    f"bounds of {name!r} must be finite (low, high) with low < high, one fixed "
                    f"value, Values, Integers or a Choice; got {pair.tolist()}."
                )
        if all(pair[0] == pair[1] for pair in pairs):
            raise ValueError("bounds must leave some input free, but all are fixed.")
        logged = tuple(i for i, name in enumerate(names) if name in logs)
        return cls(names, torch.stack(pairs, dim=1).detach(), logged, discrete).checked()

    def checked(self) -> Box:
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

    @property
    def varying(self) -> list[int]:
        """The columns that are not fixed."""
        return [j for j in range(self.dim) if j not in self.discrete or len(self.discrete[j]) > 1]

    @property
    def stepped(self) -> bool:
        """Whether some input moves in steps, so that no gradient follows it."""
        return any(len(values) > 1 for values in self.discrete.values())

    @property
    def choices(self) -> dict[int, Choice]:
        return {j: own for j, own in self.discrete.items() if isinstance(own, Choice)}

    @property
    def size(self) -> float:
        """The number of its points; infinite if an input is continuous."""
        finite = len(self.discrete) == self.dim
        return math.prod(map(len, self.discrete.values())) if finite else math.inf

    @property
    def enumerable(self) -> bool:
        return self.size <= _ENUMERATED

    @property
    def core(self) -> Box:
        """The part against whose widths lengths are measured."""
        return self

    def lattice(self, stream: Stream) -> Tensor | None:
        """A random point of the cube for each design, in no order; None if there are too many."""
        if not self.enumerable:
            return None
        counts = tuple(len(self.discrete[j]) for j in range(self.dim))
        cells = torch.stack(torch.unravel_index(stream.permutation(int(self.size)), counts), -1)
        return (cells + stream.uniform(*cells.shape)) / self.bounds.new_tensor(counts)

    def text(self, column: int, number: float, digits: int) -> str:
        """A value of an input, or its label."""
        own = self.discrete.get(column)
        return f"{number:.{digits}g}" if own is None else str(own.given(number))

    def to(self, device: torch.device) -> Box:
        return replace(self, bounds=self.bounds.to(device))

    def to_unit(self, x: Tensor, start: int = 0) -> Tensor:
        """Unit-cube coordinates of `x`, whose columns are the box's from `start` on."""
        unit = self._scaled(x, start)
        for j, numbers in self._numbers(start, x.shape[-1]):
            unit[..., j] = (_nearest(numbers, x[..., j]).to(x) + 0.5) / len(numbers)
        return unit

    def from_unit(self, unit: Tensor) -> Tensor:
        """The inverse of `to_unit`. Rounding never takes a point of the cube out of the box."""
        origin, width = self._frame
        x = torch.addcmul(origin, unit, width)
        if self.logged:
            x = torch.where(self._is_log, torch.where(self._is_log, x, 0.0).exp(), x)
        # The clamp only mends rounding, so it must not cut the gradient on a face.
        x = x + (x.clamp(self.bounds[0], self.bounds[1]) - x).detach()
        for j, numbers in self._numbers():
            x[..., j] = numbers[(unit[..., j] * len(numbers)).long().clamp(0, len(numbers) - 1)]
        return x

    def density(self, unit: Tensor) -> Tensor:
        """Of the measure by which a set has its volume, on the cube."""
        return unit.new_ones(())

    def centred(self, x: Tensor, start: int = 0) -> Tensor:
        """To scale in the cube [-1/2, 1/2], where distances by a matrix product round least."""
        return self._scaled(x, start) - 0.5

    def features(self, x: Tensor) -> Tensor:
        """What a kernel sees of these points."""
        return self.encoded(self.centred(x))

    def encoded(self, centred: Tensor, start: int = 0) -> Tensor:
        """Without fixed inputs, and with a column for each of three or more labels."""
        if not self.discrete:
            return centred
        parts = []
        for j, column in enumerate(centred.split(1, dim=-1), start):
            if (count := self.widths[j]) > 1:
                levels = column.new_tensor(self.choices[j].alphabetical)
                is_own = (((column + 0.5) * (count - 1)).round() == levels).to(column)
                # Any two labels are then as far apart as the ends of a range.
                column = (is_own - 1 / count) / math.sqrt(2)
            parts.append(column[..., :count])
        return torch.cat(parts, dim=-1)

    @cached_property
    def widths(self) -> list[int]:
        """How many features each input has."""
        many = {j: len(choice) for j, choice in self.choices.items() if len(choice) > 2}
        return [many.get(j, int(j in self.varying)) for j in range(self.dim)]

    def snapped(self, x: Tensor, within: float = _FOUR_DIGITS) -> Tensor:
        """With each discrete input at its nearest value, if that is `within` such a share of it."""
        x = x.clone() if self.discrete else x
        for j, numbers in self._numbers(0, x.shape[-1]):
            nearest = numbers[_nearest(numbers, x[..., j])]
            x[..., j] = x[..., j].where(
                (x[..., j] - nearest).abs() > within * nearest.abs(), nearest
            )
        return x

    def contains(self, x: Tensor) -> Tensor:
        """Of points with the box's first columns, or all."""
        low, high = self.bounds[:, : x.shape[-1]]
        return ((x >= low) & (x <= high) & (x == self.snapped(x, math.inf))).all(-1)

    def separation(self, a: Tensor, b: Tensor, coarsest: float = COARSEST) -> Tensor:
        """`n x m` largest gaps between two lists of points: at most 1 for the same one, rounded."""
        width = self._frame[1]
        size = self.bounds.abs().amax(0).masked_fill(self._is_log, 1.0)
        unit = (ROUNDING * size / width + _ROUNDING_NEAR_ZERO).clamp(max=coarsest)
        for j, numbers in self._numbers():
            if len(numbers) > 1:
                unit[j] = unit[j].minimum(self._scaled(numbers[:, None], j).diff(dim=0).min() / 3)
        return torch.cdist(self._scaled(a) / unit, self._scaled(b) / unit, p=torch.inf)

    def _numbers(self, start: int = 0, count: int | None = None) -> Iterator[tuple[int, Tensor]]:
        """The discrete ones among so many columns from `start` on, counted from there."""
        for j, values in self.discrete.items():
            if 0 <= j - start < (count or self.dim):
                yield j - start, values.numbers.to(self.bounds.device)

    def _scaled(self, x: Tensor, start: int = 0) -> Tensor:
        columns = slice(start, start + x.shape[-1])
        origin, width = self._frame
        return (self._straighten(x, columns) - origin[columns]) / width[columns]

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
        sliver = _FIXED * low.abs().where(low != 0, 1.0) * (low == high)
        return low - sliver / 2, high - low + sliver


def _nearest(numbers: Tensor, values: Tensor) -> Tensor:
    """Indices among sorted numbers."""
    return torch.searchsorted((numbers[1:] + numbers[:-1]) / 2, values.detach().contiguous())


def hull(points: Tensor) -> Tensor:
    """The `2 x d` bounds of `n x d` points. A constant column gets some width."""
    low, high = points.amin(0), points.amax(0)
    pad = torch.where(low == 0, 0.5, low.abs() / 2) * (low == high)
    return torch.stack([low - pad, high + pad])
