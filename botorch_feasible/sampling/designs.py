"""Space-filling designs in the unit cube."""

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream

# Rounds of swaps, and swaps tried in each. More of either spreads the points a little better.
_ROUNDS, _SWAPS = 60, 24
# Past this size a plain Latin hypercube is nearly as good, and swaps cost its square.
_MOST_OPTIMISED = 1024


def maximin_latin_hypercube(size: int, dim: int, stream: Stream) -> Tensor:
    """`size x dim` points, one in each slice of each axis, whose closest pair is far apart.

    Each round swaps one coordinate of a point in the closest pair with that of another point.
    """
    ranks = stream.uniform(size, dim).argsort(dim=0)
    points = (ranks + 0.25 + stream.uniform(size, dim) / 2) / size
    if size < 3 or dim == 1 or size > _MOST_OPTIMISED:
        return points
    trial = torch.arange(_SWAPS, device=stream.device)
    for _ in range(_ROUNDS):
        crowding = _crowding(points, points).fill_diagonal_(0).sum(-1)
        worst = crowding.argmax().expand(_SWAPS)
        other, axis = stream.integers(size, _SWAPS), stream.integers(dim, _SWAPS)
        pairs = torch.stack([worst, other], dim=1)
        moved = points[pairs]
        moved[trial, :, axis] = moved[trial, :, axis].flip(-1)
        # A swap keeps the distance within its pair, so only the other points count.
        bystander = points.new_ones(_SWAPS, 1, size).scatter_(2, pairs[:, None], 0.0)
        change = ((_crowding(moved, points) - _crowding(points[pairs], points)) * bystander).sum(
            (1, 2)
        )
        best = change.argmin()
        points[pairs[best]] = torch.where(change[best] < 0, moved[best], points[pairs[best]])
    return points


def _crowding(a: Tensor, b: Tensor) -> Tensor:
    """A repulsion so steep that the closest pairs make nearly all of its sum."""
    return torch.cdist(a, b).clamp_min(1e-9) ** -12


def farthest(candidates: Tensor, taken: Tensor, count: int) -> Tensor:
    """Indices of `count` candidates, each as far as can be from those before and from `taken`."""
    distance = candidates.new_full((len(candidates),), torch.inf)
    if len(taken):
        distance = torch.cdist(candidates, taken).amin(-1)
    chosen = []
    for _ in range(count):
        chosen.append(distance.argmax())
        distance = torch.minimum(distance, (candidates - candidates[chosen[-1]]).norm(dim=-1))
    return torch.stack(chosen)
