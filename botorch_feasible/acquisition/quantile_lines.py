"""A design's verdict along a line of observations, found exactly from break points.

On the line, a node's outputs are start + t slope, for a standard normal t. They lie in the box of
limits on one interval of t, so the weight outside the box is a step function: it falls where a
node enters, and rises where one leaves. The verdict compares that weight with a bar.
"""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.numerics.normal import log_cdf
from botorch_feasible.problems import Region

# A break point this far out is never reached.
_NEVER = 1e6
# Added to slopes, so that a node which does not move has a finite break point and gradient.
_CREEP = 1e-100
# The logarithm of nothing: finite, and under that of any gain.
_NOTHING = -1e200
# An average follows so many changes of each verdict, those nearest to t = 0. Most have only one.
_JUMPS = 6
# Break points are first ranked in groups of this size: fewer to rank then, and more afterwards.
_GROUP = 4


def box_verdicts(
    starts: Tensor, slopes: Tensor, weights: Tensor, bar: Tensor, region: Region, depth: int
) -> tuple[Tensor, Tensor]:
    """Where along each line the weight of the nodes outside the box is at most `bar`.

    Args:
        starts, slopes: `... x p x K` outputs of K nodes at t = 0, and their rates of change.
        weights, bar: `... x K` and `... x 1`. All four broadcast.
        depth: so many nodes always outweigh the bar. Only the last `depth` to enter and the first
            `depth` to leave can then matter, and only they are sorted.

    Returns:
        `... x B` break points in increasing order, and `... x (B + 1)` verdicts of 0 or 1:
        before, between and after them.
    """
    enters, leaves = _stays(starts, slopes + _CREEP, region)
    entering, leaving = _largest(enters.detach(), depth), _largest(-leaves.detach(), depth)
    enters, leaves = enters.gather(-1, entering), leaves.gather(-1, leaving)
    weights = weights.expand(*enters.shape[:-1], -1)
    falls, rises = weights.gather(-1, entering), weights.gather(-1, leaving)
    breaks, order = torch.cat([enters, leaves], -1).sort()
    changes = torch.cat([-falls, rises], -1).gather(-1, order)
    room = bar - falls.sum(-1, keepdim=True)
    return breaks, (pad(changes.cumsum(-1), (1, 0)) <= room).to(breaks)


def _largest(values: Tensor, count: int) -> Tensor:
    """Indices of the largest values. They lie in the groups of largest maxima, which is quicker."""
    size = values.shape[-1]
    groups = size // _GROUP
    if groups < 2 * count:
        return values.topk(count, sorted=False)[1]
    maxima = values[..., : groups * _GROUP].unflatten(-1, (_GROUP, groups)).amax(-2)
    best = maxima.topk(count, sorted=False)[1]
    rest = torch.arange(groups * _GROUP, size, device=values.device).expand(*best.shape[:-1], -1)
    index = torch.cat([*(best + i * groups for i in range(_GROUP)), rest], -1)
    return index.gather(-1, values.gather(-1, index).topk(count, sorted=False)[1])


def _stays(starts: Tensor, slopes: Tensor, region: Region) -> tuple[Tensor, Tensor]:
    """When each node enters the box and when it leaves: the same t, if it is never inside."""
    enters, leaves = [], []
    for output, sign, threshold in region.faces:
        slope = slopes[..., output, :]
        crossing = ((threshold - starts[..., output, :]) / slope).clamp(-_NEVER, _NEVER)
        # A face that is crossed on the way out puts no bound on entering, and conversely.
        # Arithmetic does this ten times faster than `torch.where`.
        rising = slope.detach().sign().clamp_min_(0)
        outward, inward = (rising, 1 - rising) if sign > 0 else (1 - rising, rising)
        enters.append(torch.add(crossing, outward, alpha=-3 * _NEVER))
        leaves.append(torch.add(crossing, inward, alpha=3 * _NEVER))
    enter, leave = reduce(torch.maximum, enters), reduce(torch.minimum, leaves)
    return enter if len(enters) == 1 else torch.minimum(enter, leave), leave


def average_steps(breaks: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """The break points and values of the average of `... x S` step functions."""
    jumps, before = steps.diff(), breaks < 0
    middle = steps[..., 0] + (jumps * before).sum(-1)
    nearness = jumps.abs() / (1 + breaks.detach().abs())
    kept = nearness.topk(min(_JUMPS, jumps.shape[-1]), sorted=False)[1]
    breaks, order = breaks.gather(-1, kept).flatten(-2).sort()
    jumps = jumps.gather(-1, kept).flatten(-2).gather(-1, order)
    first = middle.sum(-1, keepdim=True) - (jumps * (breaks < 0)).sum(-1, keepdim=True)
    return breaks, torch.cat([first, jumps], -1).cumsum(-1) / steps.shape[-2]


def log_step_mean(breaks: Tensor, steps: Tensor) -> Tensor:
    """The logarithm of the mean of non-negative step functions of a standard normal number.

    Args:
        breaks, steps: `... x L x B` sorted break points and `... x L x (B + 1)` values of L
            functions, over which the mean is taken too.
    """
    # From the value at 0, each jump on the way out adds its height times the tail beyond it.
    side = torch.copysign(breaks.new_ones(()), breaks.detach())
    middle = steps.gather(-1, (side < 0).sum(-1, keepdim=True))
    distance = breaks * side
    heights = torch.cat([middle, steps.diff() * side * (distance < _NEVER)], -1).flatten(-2)
    log_tails = pad(log_cdf(-distance), (1, 0)).flatten(-2).masked_fill(heights == 0, _NOTHING)
    largest = log_tails.detach().amax(-1, keepdim=True)
    total = (heights * (log_tails - largest).clamp_min(-100).exp()).sum(-1) / breaks.shape[-2]
    return total.clamp_min(1e-100).log() + largest.squeeze(-1)
