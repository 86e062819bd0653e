"""How large a part of the set, or a violation within it, could lie unnoticed between the calls."""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.posterior.integration import allowed_start
from botorch_feasible.problems import Box, Problem
from botorch_feasible.sampling.gaps import largest_gap

# The points on which a gap is measured, at a cost of their square; and the nodes.
_CLOUD, _NODES = 2048, 4096


class Peak(NamedTuple):
    """Values of an uncertain input between which no call lies, and the share of its law there."""

    name: str
    low: float
    high: float
    share: float


def gap_in_box(estimator: Estimator, inputs: Tensor) -> float:
    """The share of the box in the largest ball that holds the design of none of these calls."""
    posterior = estimator.assessment.coarse
    cloud, allowed = allowed_start(posterior, _CLOUD, posterior.stream(14))
    return allowed * _gap(posterior.space, cloud, inputs)


def gap_in_set(estimator: Estimator, inputs: Tensor) -> float:
    """The same share of a set that is not empty."""
    posterior = estimator.assessment.coarse
    cloud = estimator.sample.resample(_CLOUD, posterior.stream(15))
    return _gap(posterior.space, cloud, inputs)


def _gap(space: Box, cloud: Tensor, inputs: Tensor) -> float:
    taken = space.to_unit(inputs[:, : space.dim])
    return largest_gap(space.to_unit(space.from_unit(cloud)), taken)


def widest_peak(problem: Problem, inputs: Tensor) -> Peak | None:
    """The gap between the calls, along any one uncertain input, that holds most of its law."""
    if problem.uncertainty is None or problem.source is None or inputs.shape[1] == problem.dim:
        return None
    seen, names, peaks = inputs[:, problem.dim :], problem.source.names, []
    # The nodes of a worst case measure no probability.
    nodes = problem.with_alpha(0.5).uncertainty.nodes(_NODES, inputs.device)
    for name, own, values in zip(names, seen.T, nodes.values[:, -len(names) :].T, strict=True):
        ends = torch.cat([values.min()[None], own.sort()[0], values.max()[None]])
        gap = torch.searchsorted(ends[1:-1], values.contiguous())
        shares = gap.bincount(nodes.weights * ~torch.isin(values, own))
        widest = int(shares.argmax())
        peaks.append(
            Peak(name, float(ends[widest]), float(ends[widest + 1]), float(shares[widest]))
        )
    return max((peak for peak in peaks if peak.share > 0), key=lambda p: p.share, default=None)
