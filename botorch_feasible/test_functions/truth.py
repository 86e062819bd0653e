"""Points that measure a true set, and its difference from an estimate."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import CPU, Stream
from botorch_feasible.problems import Box
from botorch_feasible.problems.nodes import thin
from botorch_feasible.sampling import locate

Margin = Callable[[Tensor], Tensor]

# Points over the whole box, which find the window where the set lies.
_SURVEY = 2**14
# How many of a large set's points an estimate is asked about: precision against time.
_ASKED = 2**15
# With less of an estimate than this in the truth, its sample no longer tells its size.
_LEAST_OVERLAP = 0.05


class SetLike(Protocol):
    """What is asked of an estimate."""

    @property
    def volume(self) -> float: ...

    def contains(self, x: Tensor, /) -> Tensor: ...

    def sample(self, n: int, /) -> Tensor: ...


class LargeSet:
    """A set measured by Sobol points: `resolution` of them around it, and fewer elsewhere."""

    def __init__(self, margin: Margin, space: Box, resolution: int) -> None:
        self._margin, self._space = margin, space
        stream = Stream(CPU, 2)
        survey = stream.sobol(_SURVEY, space.dim)
        surveyed = margin(space.from_unit(survey))
        found = survey[surveyed <= 0] if (surveyed <= 0).any() else survey
        padding = 3 * _SURVEY ** (-1 / space.dim)
        low, high = (found.amin(0) - padding).clamp(min=0), (found.amax(0) + padding).clamp(max=1)
        self._low, self._width = low, high - low
        dense = self._in_window(resolution, stream)
        margins = margin(dense)
        self._share = float((margins <= 0).double().mean())
        self.volume = self._share * float(self._width.prod())

        # Estimates err near the boundary, so all the points there are kept, and fewer further off.
        rank = margins.abs().argsort().argsort()
        kept, stands_for = thin(1 / (1 + rank.double()), _ASKED)
        outside = ((survey < low) | (survey > high)).any(-1)
        far = space.from_unit(survey[outside])
        self.points = torch.cat([dense[kept], far])
        self.inside = torch.cat([margins[kept], surveyed[outside]]) <= 0
        self.weights = torch.cat(
            [stands_for * self._width.prod() / resolution, far.new_full((len(far),), 1 / _SURVEY)]
        )

    def _in_window(self, n: int, stream: Stream) -> Tensor:
        return self._space.from_unit(self._low + self._width * stream.sobol(n, self._space.dim))

    def sample(self, n: int, stream: Stream) -> Tensor:
        found: list[Tensor] = []
        while sum(map(len, found)) < n:
            trials = self._in_window(math.ceil(1.1 * n / self._share) + 16, stream)
            found.append(trials[self._margin(trials) <= 0])
        return torch.cat(found)[:n]

    def difference(self, estimate: SetLike) -> float:
        """The volume of the symmetric difference, as a share of the box."""
        return float(self.weights[estimate.contains(self.points).cpu() != self.inside].sum())


class SmallSet:
    """A set measured by `resolution` particles in it, and as many in the estimate."""

    def __init__(self, margin: Margin, space: Box, resolution: int) -> None:
        self._margin, self._space, self._resolution = margin, space, resolution
        self._cloud = locate(lambda unit: margin(space.from_unit(unit)), space.dim, Stream(CPU, 2))
        self.volume = float(self._cloud.volume)

    @cached_property
    def points(self) -> Tensor:
        return self.sample(self._resolution, Stream(CPU, 3))

    def sample(self, n: int, stream: Stream) -> Tensor:
        return self._space.from_unit(self._cloud.sample(n, stream))

    def difference(self, estimate: SetLike) -> float:
        """The volume of the symmetric difference, as a share of the box."""
        if self.volume == 0 or estimate.volume == 0:
            return self.volume + estimate.volume
        found = float(estimate.contains(self.points).double().mean())
        right = float((self._margin(estimate.sample(self._resolution)) <= 0).double().mean())
        overlaps = min(found, right) >= _LEAST_OVERLAP
        size = self.volume * found / right if overlaps else estimate.volume
        return self.volume * (1 - found) + size * (1 - right)
