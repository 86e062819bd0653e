"""Searches in and around a set of the unit cube, which need no gradient."""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling import WeightedSample
from botorch_feasible.sampling.evolution import MEMBERS, evolve

# A ray is this many differences of two points long, so that most leave the set.
_REACH = 4.0
# Halvings of a ray: its crossing is then known to a few thousandths of the set's width.
_HALVINGS = 10
# Ends that differ by this share of the set's least spread are the same.
_ALIKE = 1e-4


def bisect(
    holds: Callable[[Tensor], Tensor], inner: Tensor, outer: Tensor, halvings: int = _HALVINGS
) -> tuple[Tensor, Tensor]:
    """Closer `N x d` ends of segments, where `holds` is true at `inner` and false at `outer`."""
    for _ in range(halvings):
        middle = (inner + outer) / 2
        held = holds(middle)[:, None]
        inner, outer = middle.where(held, inner), outer.where(held, middle)
    return inner, outer


def rim(
    sample: WeightedSample, size: int, stream: Stream, targets: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Where `size` random rays leave the set.

    Args:
        targets: the ends of further, short rays, for thin gaps that random ones would jump.

    Returns:
        Points just inside the boundary, their partners just outside it, and the ends of the
        rays that stayed in the set, most of which lie on the cube's faces.
    """
    start, first, second = sample.resample(3 * size, stream).chunk(3)
    end = (start + _REACH * (first - second)).clamp(0, 1)
    if targets is not None:
        scale = start.std(0).clamp_min(1e-300)
        nearest = torch.cdist((targets - start[0]) / scale, (start - start[0]) / scale).argmin(-1)
        start, end = torch.cat([start, start[nearest]]), torch.cat([end, targets])
    left = sample.score(end) > sample.threshold
    if not left.any():
        return end[:0], end[:0], end
    ends = bisect(lambda unit: sample.score(unit) <= sample.threshold, start[left], end[left])
    return *ends, end[~left]


def extent(sample: WeightedSample, stream: Stream, effort: float) -> Tensor:
    """The `2 x d` bounds of the set. A sample alone falls well short of its tips."""
    dim = sample.points.shape[1]
    axes = torch.eye(dim, dtype=torch.float64, device=stream.device)
    directions = torch.cat([axes, -axes])

    def cost(unit: Tensor, bar: Tensor) -> Tensor:
        reach = (unit * directions[:, None]).sum(-1)
        # The first points were in the set when they were weighed, whatever rounding says now.
        if (ahead := (reach < bar) & bar.isfinite()).any():
            outside = sample.score(unit[ahead]) > sample.threshold
            reach[ahead] = reach[ahead].masked_fill(outside, torch.inf)
        return reach

    foremost = (directions @ sample.points.T).topk(
        min(MEMBERS // 2, len(sample.points)), largest=False
    )
    alike = _ALIKE * float(sample.points.std(0, correction=0).min())
    ends = evolve(cost, sample.points[foremost.indices], stream, effort, alike)[1]
    low, high = ends[:, 0].chunk(2)
    return torch.stack([low, -high])
