"""The probability with which a design violates the limits, and all its errors."""

from typing import NamedTuple

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.numerics.tensors import in_chunks
from botorch_feasible.posterior.paths import Paths
from botorch_feasible.posterior.ranking import RankedPosterior
from botorch_feasible.problems.nodes import tail_cut

# Runs of nodes, each spread over the whole law, whose answers tell the error of them all.
_RUNS = 16
# The nodes next to violate, of which the heaviest is the least probability that is resolved.
_NEXT = 8


class FailureProbability(NamedTuple):
    """Its posterior mean and standard deviation, and the ends of a central credible interval."""

    mean: Tensor
    sd: Tensor
    lower: Tensor
    upper: Tensor


def risk(assessment: Assessment, level: float, designs: Tensor) -> Tensor:
    """`N x 4`: the fields of a `FailureProbability`."""
    posterior, reach = assessment.posterior.measuring(), float(ndtri((1 + level) / 2))
    shares = Paths(posterior).violating_shares(designs)
    cautious = Paths(posterior.widened(assessment.caution(level))).violating_shares(designs)
    low, high = cautious.quantile(shares.new_tensor([1 - level, 1 + level]) / 2, dim=-1)
    cost = len(posterior.nodes) * posterior.kriging.n_outputs
    sd, least = in_chunks(lambda part: _node_errors(posterior, part), designs, cost=cost).T
    # As in Wilson's interval: where no node violates, a few of them still might.
    ends = torch.stack([low - reach * sd, high + reach * sd + reach**2 * least], -1).clamp(0, 1)
    mean = shares.mean(-1)
    fields = mean, shares.std(-1).hypot(sd), ends[:, 0].minimum(mean), ends[:, 1].maximum(mean)
    return torch.stack(fields, dim=-1)


def _node_errors(posterior: RankedPosterior, designs: Tensor) -> Tensor:
    """`N x 2`: the violating weight's standard error, and the least weight that is resolved."""
    nodes = posterior.nodes
    if nodes.exact:
        return designs.new_zeros(len(designs), 2)
    violations = posterior.violations(designs)
    violating = (violations > 0) * nodes.weights
    runs = zip(violating.tensor_split(_RUNS, -1), nodes.weights.tensor_split(_RUNS), strict=True)
    shares = torch.stack([part.sum(-1) / weights.sum() for part, weights in runs])
    least = nodes.weights[violations.abs().topk(_NEXT, largest=False)[1]].amax(-1)
    least = least.clamp_min(tail_cut(posterior.alpha))
    return torch.stack([(shares.var(0) / _RUNS + least.square()).sqrt(), least], dim=-1)
