"""Designs that the model may accept, and about which no promise is made all the same.

The model leaves out a lone crash as an accident and a contradicted result as a mistake, and may
smooth a violation away. So a small cube around each stays out of every promise.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Box, Observations

# The cube reaches this share of the way to the nearest other result.
_REACH = 0.25
# A violation that the model accounts for keeps only its own design out.
_POINT = 1e-9


@dataclass(frozen=True, eq=False)
class Shunned:
    """Open cubes of the unit cube of `space`: `m x d` `centres` and `m x 1` half `sides`."""

    space: Box
    centres: Tensor
    sides: Tensor

    @classmethod
    def nothing(cls, space: Box) -> Shunned:
        return cls(space, space.bounds[:0], space.bounds[:0, :1])

    @classmethod
    def among(cls, calls: Observations, suspects: list[int], posterior: SetPosterior) -> Shunned:
        """Around the calls that speak against their design. Everywhere, if no result has varied."""
        problem, space, region = posterior.problem, posterior.space, posterior.problem.feasible
        designs, suspect = calls.X[:, : problem.dim], calls.has_number(suspects)
        unit = space.to_unit(designs)
        if not calls.varied(region.limited).any():
            return cls(space, unit[:1], torch.full_like(unit[:1, :1], torch.inf))
        meets, violates = calls.verdicts(region)
        against = suspect & ~meets
        # With alpha above 0, one result counts at its node, and does not decide.
        alpha = problem.uncertainty.alpha if problem.uncertainty else 0
        if not alpha:
            against |= calls.crashed
        clean = calls.clean(region, posterior.kriging.noisy)
        seen = violates & ~suspect & (clean and alpha == 0)
        if seen.any():
            against[seen] |= posterior.contains(designs[seen])
        others = unit[~against & ~calls.crashed & ~suspect & calls.answered]
        distances = pad(torch.cdist(unit[against], others, p=torch.inf), (0, 1), value=1.0)
        sides = torch.zeros_like(unit[:, :1])
        sides[against] = _REACH * distances.amin(-1, keepdim=True)
        # Only a crash can be undone by a second call at its design.
        sides[seen] = sides[seen].clamp_min(_POINT)
        return cls(space, unit[against | seen], sides[against | seen])

    def clear(self, designs: Tensor) -> Tensor:
        """Which of `N x d` designs lie in no cube."""
        distances = torch.cdist(self.centres, self.space.to_unit(designs.detach()), p=torch.inf)
        return (distances >= self.sides).all(0)

    def meets(self, boxes: Tensor) -> Tensor:
        """Which of `B x 2 x d` boxes reach into a cube."""
        return self._overlaps(self.space.to_unit(boxes)).any(-1)

    def cut(self, box: Tensor, around: Tensor | None = None) -> Tensor | None:
        """A large part of a `2 x d` box that meets no cube, and keeps a clear design `around`.

        None if there is none.
        """
        unit = whole = self.space.to_unit(box)
        while (met := self._overlaps(unit)).any():
            centre, side = self.centres[met][0], self.sides[met][0]
            # The low end may rise to above the cube, or the high end sink to below it.
            ends = torch.stack([centre + side, centre - side])
            shares = torch.stack([unit[1] - ends[0], ends[1] - unit[0]]) / unit.diff(dim=0)
            if around is not None:
                kept = self.space.to_unit(around)
                shares[torch.stack([ends[0] > kept, ends[1] < kept])] = 0
            if not shares.max() > 0:
                return None
            end, column = divmod(int(shares.argmax()), len(centre))
            unit = unit.clone()
            unit[end, column] = ends[end, column]
        return box.where(unit == whole, self.space.from_unit(unit))

    def _overlaps(self, boxes: Tensor) -> Tensor:
        """`... x m`: which cubes each of `... x 2 x d` boxes of the unit cube reaches into."""
        low, high = boxes[..., None, :].unbind(-3)
        within = (self.centres + self.sides > low) & (self.centres - self.sides < high)
        return (within & (self.sides > 0)).all(-1)
