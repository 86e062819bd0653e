"""The separate ways in which a design fails, each with its most likely point."""

from typing import NamedTuple

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from botorch_feasible.estimate.limits import broken_limit
from botorch_feasible.estimate.reliability import Reliability
from botorch_feasible.sampling.likeliest import distinct
from botorch_feasible.sampling.walk import residual_resample

# Failures from which most likely points are sought, the steps of that, and the most that are kept.
_STARTS, _STEPS, _MOST = 96, 40, 48
# Points this near, in scores, are the same; and so far beyond a boundary, one is surely across.
_SAME, _ACROSS = 0.25, 0.1
# The least share that is named.
_NAMED = 1e-3
# Where on the way from one point to another it is checked that the design still fails.
_BETWEEN = (0.2, 0.4, 0.6, 0.8)


class FailureMode(NamedTuple):
    """One way to fail.

    Attributes:
        share: of the failure probability.
        limit: the inequality that it breaks, or "failing calls".
        point: its most likely values, as a row for the simulator.
        scores: for each input, that value's normal score: how far out in its own law it lies.
    """

    share: float
    limit: str
    point: Tensor
    scores: Tensor


def failure_modes(whole: Reliability) -> list[FailureMode]:
    """The largest first. Points that break one limit are one way if failures join them."""
    (scores, weights), posterior, stream = whole.failing, whole.coarse, whole.stream(18)
    if len(weights) == 0:
        return []
    starts = scores[residual_resample(weights.sqrt(), _STARTS, stream)]
    ascent = whole.ascent(starts).settled(_STEPS)
    # A search that has lost the failures leaves its start as the best that is known.
    ends = ascent.points.where(ascent.shortfalls[:, None] < _ACROSS, starts)
    values = whole.values(ends[ends.norm(dim=-1).argsort()])
    labels, limits = broken_limit(posterior, values)
    kept = distinct(_placed(whole, values, limits), _SAME, _MOST).sort()[0]
    values, limits = values[kept], limits[kept]
    way = _ways(whole, posterior.space.scores(values), limits)
    counted = whole.values(scores)
    placed = _placed(whole, counted, broken_limit(posterior, counted)[1])
    nearest = torch.cdist(placed, _placed(whole, values, limits)).argmin(-1)
    shares, modes = way[nearest].bincount(weights, len(way)) / weights.sum(), []
    for index in shares.argsort(descending=True)[: int((shares >= _NAMED).sum())]:
        first = int((way == index).int().argmax())
        point, own = posterior.problem.decode(values[first].cpu()), posterior.space.scores(values)
        modes.append(
            FailureMode(float(shares[index]), labels[limits[first]], point, own[first].cpu())
        )
    return modes


def _placed(whole: Reliability, values: Tensor, limits: Tensor) -> Tensor:
    """The inputs' scores, and a column that keeps failures of different limits far apart."""
    return torch.column_stack([whole.coarse.space.scores(values), 1e3 * limits])


def _ways(whole: Reliability, scores: Tensor, limits: Tensor) -> Tensor:
    """A label for each point. Two are joined by an arc just outside the further of them."""
    lengths = scores.norm(dim=-1)
    radii = torch.maximum(lengths[:, None], lengths)[..., None] + _ACROSS
    shares = scores.new_tensor(_BETWEEN)[:, None, None, None]
    arcs = radii * torch.nn.functional.normalize(scores[:, None].lerp(scores, shares), dim=-1)
    fails = whole.contains(whole.coarse.space.at(arcs.flatten(0, 2))).view(arcs.shape[:3])
    # An arc between opposite points has no side to go by.
    joined = fails.all(0) & (limits[:, None] == limits) & (scores @ scores.T > -_ACROSS)
    labels = connected_components(joined.cpu().numpy(), directed=False)[1]
    return torch.as_tensor(labels, device=scores.device).long()
