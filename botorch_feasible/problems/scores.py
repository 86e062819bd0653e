"""Laws as maps of standard normal scores, in which a tail is as regular as the middle.

SciPy's quantile functions are slow, stay on the host and have no gradient. So each law is tabulated
once on even steps of the score, and read by linear interpolation.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.problems.box import COARSEST, Box, hull

#: No score goes further: a tail of 6e-16, next to which 1 has no more digits.
REACH = 8.0
#: The scores of a table. A tail's probability is then good to about 2e-4.
KNOTS = torch.linspace(-REACH, REACH, 2049, dtype=torch.float64, device=CPU)
# Lengths are measured against the range of these scores: a heavy tail's own is nearly all empty.
_CORE = 3.5
# Positive values that span more than this ratio are told apart by their logarithms.
_WIDE = 10.0


def values_at(table: Tensor, scores: Tensor) -> Tensor:
    """Of `... x m` scores, by an `m x K` table."""
    table, last = table.to(scores.device), table.shape[1] - 1
    place = (scores.clamp(-REACH, REACH) + REACH) * (last / (2 * REACH))
    cell = place.detach().long().clamp(max=last - 1)
    index = cell + torch.arange(len(table), device=scores.device) * (last + 1)
    return table.take(index).lerp(table.take(index + 1), place - cell)


def scores_at(table: Tensor, values: Tensor) -> Tensor:
    """The inverse of `values_at`."""
    columns, last = values.reshape(-1, len(table)).T.contiguous(), table.shape[1] - 1
    cell = (torch.searchsorted(table, columns.detach()) - 1).clamp(0, last - 1)
    low, high = table.gather(1, cell), table.gather(1, cell + 1)
    place = cell + ((columns - low) / (high - low).clamp_min(1e-300)).clamp(0, 1)
    return (place * (2 * REACH / last) - REACH).T.reshape(values.shape)


def straight(ends: Tensor) -> Tensor:
    """The table of m inputs that have no smooth law, between their `2 x m` ends."""
    low, high = hull(ends)[..., None]
    return low.lerp(high, 0.5 + KNOTS / (2 * _CORE))


@dataclass(frozen=True, eq=False)
class ScoreBox(Box):
    """A box whose unit cube is even in the scores of each input's `table`."""

    table: Tensor = field(kw_only=True)

    def to(self, device: torch.device) -> ScoreBox:
        return replace(self, bounds=self.bounds.to(device), table=self.table.to(device))

    def scores(self, x: Tensor) -> Tensor:
        return scores_at(self.table, x)

    def at(self, scores: Tensor) -> Tensor:
        return values_at(self.table, scores)

    def to_unit(self, x: Tensor, start: int = 0) -> Tensor:
        return self.scores(x) / (2 * REACH) + 0.5

    def from_unit(self, unit: Tensor) -> Tensor:
        return self.at((unit - 0.5) * (2 * REACH))

    @property
    def core(self) -> Box:
        return Box(
            self.names, self.at(self.bounds.new_tensor([[-_CORE], [_CORE]]).expand(2, self.dim))
        )

    def centred(self, x: Tensor, start: int = 0) -> Tensor:
        return self._ruler.centred(x, start)

    def separation(self, a: Tensor, b: Tensor, coarsest: float = COARSEST) -> Tensor:
        return self._ruler.separation(a, b, coarsest)

    @cached_property
    def _ruler(self) -> Box:
        low, high = self.core.bounds
        wide = (self.bounds[0] > 0) & (high > _WIDE * low)
        return replace(self.core, logged=tuple(wide.nonzero()[:, 0].tolist()))
