"""Most likely points: where, in normal scores, a violation comes nearest to the origin.

Each step turns a point towards its gradient on its own sphere, as Hasofer and Lind's iteration
does, and keeps the turn only if the violation grows. That comparison is exact, so the search does
not swing on a curved boundary. A Newton step on the radius then follows the boundary.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.numerics.optimize import with_gradient

Violation = Callable[[Tensor], Tensor]

# A turn grows by the first factor when it is kept, and else shrinks by the second.
_GROWTH, _SHRINKAGE, _LONGEST = 1.4, 0.35, 4.0
# A ray that grazes the boundary is taken to cross it at no less than this cosine.
_GRAZING = 0.2
# Starts lie at least this cosine apart, or they would end at the same point.
_APART = 0.5


class Ascent:
    """`... x m` `points` that climb a violation side by side. Only `smooth` scores move."""

    def __init__(self, violation: Violation, starts: Tensor, smooth: Tensor) -> None:
        self._violation, self._smooth = violation, smooth.to(starts)
        self._turn = torch.ones_like(starts[..., :1])
        self._stride, self._side = self._turn.clone(), torch.zeros_like(self._turn)
        self.points, (self.values, self.slopes) = starts, self._at(starts)

    def _at(self, points: Tensor) -> tuple[Tensor, Tensor]:
        # A list's rows alone leave autograd nothing to follow.
        values, slopes = with_gradient(lambda x: self._violation(x) + 0 * x[..., 0], points)
        return values[..., None], slopes.nan_to_num(0.0, 0.0, 0.0) * self._smooth

    def turned(self, steps: int) -> Ascent:
        """Towards the largest violation on each point's sphere."""
        for _ in range(steps):
            free = self.points * self._smooth
            way = _unit(_unit(free).lerp(_unit(self.slopes), self._turn))
            trial = self.points - free + free.norm(dim=-1, keepdim=True) * way
            values, slopes = self._at(trial)
            kept = values > self.values
            self.points, self.slopes = (
                trial.where(kept, self.points),
                slopes.where(kept, self.slopes),
            )
            self.values = values.where(kept, self.values)
            self._turn = torch.where(kept, self._turn * _GROWTH, self._turn * _SHRINKAGE)
            self._turn = self._turn.clamp(max=_LONGEST)
        return self

    def settled(self, steps: int, stride: float = 1.0) -> Ascent:
        """Towards the nearest points at which the violation is 0, at most `stride` at a step."""
        for _ in range(steps):
            free = self.points * self._smooth
            outward = (self.slopes * _unit(free)).sum(-1, keepdim=True)
            rate = outward.abs().maximum(_GRAZING * self.slopes.norm(dim=-1, keepdim=True))
            # From a violation the way is always inwards: it may be the far side of an island.
            side = torch.where((self.values > 0) | (outward < 0), -1.0, 1.0).to(free)
            self._stride = torch.where(side * self._side < 0, self._stride / 2, self._stride * 1.2)
            self._stride, self._side = self._stride.clamp(max=1.0), side
            move = side * (self.values.abs() / rate.clamp_min(1e-300)).minimum(
                stride * self._stride
            )
            move = move.maximum(-0.9 * free.norm(dim=-1, keepdim=True))
            self.points = self.points + move * _unit(free)
            self.values, self.slopes = self._at(self.points)
            self.turned(1)
        return self

    @property
    def shortfalls(self) -> Tensor:
        """About how far each point is from a violation; negative within one."""
        return (-self.values / self.slopes.norm(dim=-1, keepdim=True).clamp_min(1e-300))[..., 0]


def best_apart(points: Tensor, values: Tensor, count: int) -> Tensor:
    """`N x count x m`: for each row of `N x S` values, the best `S x m` points that lie apart."""
    near, chosen = _unit(points) @ _unit(points).T > _APART, []
    for _ in range(count):
        chosen.append(values.argmax(-1))
        values = values.masked_fill(near[chosen[-1]], -torch.inf)
    return points[torch.stack(chosen, dim=-1)]


def distinct(points: Tensor, within: float, most: int) -> Tensor:
    """Indices of up to `most` points, the first among them, that leave no other further away."""
    distance, chosen = (points - points[0]).norm(dim=-1), [0]
    while len(chosen) < most and distance.max() > within:
        chosen.append(int(distance.argmax()))
        distance = distance.minimum((points - points[chosen[-1]]).norm(dim=-1))
    return torch.tensor(chosen, device=points.device)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=-1, keepdim=True).clamp_min(1e-300)
