"""Designs that the model accepts, and about which no promise is made all the same.

The model leaves out a lone crash as an accident, and a contradicted result as a mistake. Either
may be true, so a small cube around each stays out of every promise until a second call settles it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.problems import Box, Observations, Problem

# The cube reaches this share of the way to the nearest other result.
_REACH = 0.25


@dataclass(frozen=True, eq=False)
class Shunned:
    """Open cubes of the unit cube of `space`: `m x d` `centres` and `m x 1` half `sides`."""

    space: Box
    centres: Tensor
    sides: Tensor

    @classmethod
    def nothing(cls, space: Box) -> "Shunned":
        return cls(space, space.bounds[:0], space.bounds[:0, :1])

    @classmethod
    def among(cls, calls: Observations, suspects: list[int], problem: Problem) -> "Shunned":
        """Around crashes and suspects that violate a limit. Everywhere, if no result has varied."""
        space = problem.space.to(calls.X.device)
        unit, suspect = space.to_unit(calls.X[:, : problem.dim]), calls.has_number(suspects)
        if not calls.varied(problem.feasible.limited).any():
            return cls(space, unit[:1], torch.full_like(unit[:1, :1], torch.inf))
        good = ~calls.crashed & ~suspect & ~calls.Y.isnan().all(-1)
        lacking = calls.Y[:, problem.feasible.limited].isnan().any(-1)
        violates = lacking | ~problem.feasible.contains(calls.Y.nan_to_num())
        centres = unit[calls.crashed | (suspect & violates)]
        distances = pad(torch.cdist(centres, unit[good], p=torch.inf), (0, 1), value=1.0)
        return cls(space, centres, _REACH * distances.amin(-1, keepdim=True))

    def clear(self, designs: Tensor) -> Tensor:
        """Which of `N x d` designs lie in no cube."""
        distances = torch.cdist(self.centres, self.space.to_unit(designs.detach()), p=torch.inf)
        return (distances >= self.sides).all(0)

    def cut(self, box: Tensor) -> Tensor | None:
        """A large part of a `2 x d` box that meets no cube; None if there is none."""
        unit = whole = self.space.to_unit(box)
        for centre, side in zip(self.centres, self.sides, strict=True):
            if side > 0 and ((centre + side > unit[0]) & (centre - side < unit[1])).all():
                shares = torch.stack(
                    [unit[1] - centre - side, centre - side - unit[0]]
                ) / unit.diff(dim=0)
                if not shares.max() > 0:
                    return None
                end, column = divmod(int(shares.argmax()), len(centre))
                unit = unit.clone()
                unit[end, column] = centre[column] + (-side[0] if end else side[0])
        return box.where(unit == whole, self.space.from_unit(unit))
