"""Weighted points that measure a true set, and its difference from an estimate."""

import math
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU, in_chunks
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Box
from botorch_feasible.problems.nodes import thin
from botorch_feasible.sampling import locate
from botorch_feasible.sampling.mixture import StudentMixture

Margin = Callable[[Tensor], Tensor]

# Points over the whole box, which find the window where a large set lies.
_SURVEY = 2**14
# Particles to which a small set's mixture is fitted, and that are asked of an estimate.
_PARTICLES = 2048
# A small set's neighbourhood reaches this far, in its median depth. Wider is less precise.
_REACH = 0.25
# With less of an estimate than this near the truth, its sample no longer tells its size.
_LEAST_OVERLAP = 0.1


class SetLike(Protocol):
    """What is asked of an estimate."""

    @property
    def volume(self) -> float: ...

    def contains(self, x: Tensor, /) -> Tensor: ...

    def sample(self, n: int, /) -> Tensor: ...


class LargeSet:
    """A set measured by Sobol points: `resolution` of them around it, and fewer elsewhere."""

    def __init__(self, margin: Margin, space: Box, resolution: int, asked: int) -> None:
        self._margin, self._space = margin, space
        stream = Stream(CPU, 2)
        survey = stream.sobol(_SURVEY, space.dim)
        surveyed = margin(space.from_unit(survey))
        found = survey[surveyed <= 0] if (surveyed <= 0).any() else survey
        padding = 3 * _SURVEY ** (-1 / space.dim)
        low, high = (found.amin(0) - padding).clamp(min=0), (found.amax(0) + padding).clamp(max=1)
        self._low, self._width = low, high - low

        dense = self._in_window(resolution, stream)
        margins, window = margin(dense), float(self._width.prod())
        self._share = float((margins <= 0).double().mean())
        self.volume = self._share * window
        kept, stands_for = _near_boundary(margins, asked)
        far = ((survey < low) | (survey > high)).any(-1)
        self._points = torch.cat([dense[kept], space.from_unit(survey[far])])
        self._inside = torch.cat([margins[kept], surveyed[far]]) <= 0
        self._weights = torch.cat([stands_for * window / resolution, far[far].double() / _SURVEY])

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
        return float(self._weights[estimate.contains(self._points).cpu() != self._inside].sum())


class SmallSet:
    """A set measured by `resolution` importance samples of a neighbourhood, {margin <= reach}.

    What an estimate claims beyond that neighbourhood is measured by the estimate's own sample.
    """

    def __init__(self, margin: Margin, space: Box, resolution: int, asked: int) -> None:
        def score(unit: Tensor) -> Tensor:
            return margin(space.from_unit(unit))

        self._margin, self._space = margin, space
        stream = Stream(CPU, 2)
        self._sample = locate(score, space.dim, stream)
        self.volume = self._sample.volume
        if self.volume == 0:
            return
        self._reach = -_REACH * float(score(self._sample.points).median())
        around = locate(lambda unit: score(unit) - self._reach, space.dim, stream)
        mixture = StudentMixture(around.draw(_PARTICLES, stream))
        draws = mixture.sample(resolution, stream)
        draws = draws[((draws >= 0) & (draws <= 1)).all(-1)]
        margins = score(draws)
        draws, margins = draws[margins <= self._reach], margins[margins <= self._reach]
        weights = 1 / (resolution * in_chunks(mixture.density, draws, cost=space.dim))
        self.volume = float(weights[margins <= 0].sum())
        kept, stands_for = _near_boundary(margins, asked)
        self._points, self._inside = space.from_unit(draws[kept]), margins[kept] <= 0
        self._weights = weights[kept] * stands_for
        self._weights *= self.volume / self._weights[self._inside].sum()

    def sample(self, n: int, stream: Stream) -> Tensor:
        return self._space.from_unit(self._sample.draw(n, stream))

    def difference(self, estimate: SetLike) -> float:
        """The volume of the symmetric difference, as a share of the box."""
        if self.volume == 0 or estimate.volume == 0:
            return self.volume + estimate.volume
        claimed = estimate.contains(self._points).cpu()
        near = float((self._margin(estimate.sample(_PARTICLES)) <= self._reach).double().mean())
        overlap = float(self._weights[claimed].sum())
        size = overlap / near if near >= _LEAST_OVERLAP and overlap else estimate.volume
        return float(self._weights[claimed != self._inside].sum()) + size * (1 - near)


def _near_boundary(margins: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Indices of `size` points, and how many each stands for.

    Estimates err near the boundary, so all the points there are kept, and fewer further off.
    """
    return thin(1 / (1 + margins.abs().argsort().argsort().double()), size)
