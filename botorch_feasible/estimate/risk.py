"""The probability with which a design violates the limits, and all its errors."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.posterior import QuantilePosterior
from botorch_feasible.posterior.aiming import Aim
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.posterior.paths import Paths
from botorch_feasible.posterior.ranking import RankedPosterior

# Runs of nodes, each spread over the whole law, whose answers tell the error of them all.
_RUNS = 16
# The nodes next to violate, of which the heaviest is the least probability that is resolved.
_NEXT = 8
# A design gets nodes of its own if its relative error is larger, and so many of them.
_RESOLVED, _OWN_NODES = 0.03, 16384
# Designs share these if their most likely failures lie this near, in normal scores.
_ALIKE = 1.5
# For up to so many designs, ways to fail are sought thoroughly.
_FEW = 64


class FailureProbability(NamedTuple):
    """Its posterior mean and standard deviation, and the ends of a central credible interval."""

    mean: Tensor
    sd: Tensor
    lower: Tensor
    upper: Tensor


def risk(assessment: Assessment, level: float, output: int | None, designs: Tensor) -> Tensor:
    """`N x 4`: the fields of a `FailureProbability`, of all the limits or of one output's."""
    posterior = (assessment.posterior if output is None else assessment.coarse).measuring(output)
    caution = assessment.about(posterior).caution(level)
    errors = _errors(posterior, designs)
    # The set's own nodes resolve the designs near its boundary, and those that fail often.
    rough = errors[:, 1] > _RESOLVED * errors[:, 0]
    if posterior.uncertainty.finite or not rough.any():
        return _risk(posterior, caution, level, designs, errors)
    fields = designs.new_empty(len(designs), 4)
    if not rough.all():
        fields[~rough] = _risk(posterior, caution, level, designs[~rough], errors[~rough])
    for group, own in _aimed_at(posterior, designs, rough.nonzero()[:, 0], caution):
        fields[group] = _risk(own, caution, level, designs[group], _errors(own, designs[group]))
    return fields


def _aimed_at(
    posterior: QuantilePosterior, designs: Tensor, left: Tensor, caution: Tensor
) -> Iterator[tuple[Tensor, QuantilePosterior]]:
    """Among these indices, groups of designs that fail alike, each on nodes of its own."""
    thorough = len(left) <= _FEW
    wary = Aim(posterior.widened(caution)).at_limits(designs[left], DOUBT)
    centres = torch.cat([Aim(posterior, thorough).at_limits(designs[left], 0.0), wary], dim=1)
    while len(left):
        gaps = torch.cdist(centres.flatten(0, 1), centres[0]).amin(-1).view(len(left), -1)
        alike = gaps.amax(-1) <= _ALIKE
        yield left[alike], posterior.about_centres(centres[alike].flatten(0, 1), _OWN_NODES)
        left, centres = left[~alike], centres[~alike]


def _risk(
    posterior: RankedPosterior, caution: Tensor, level: float, designs: Tensor, errors: Tensor
) -> Tensor:
    shares = Paths(posterior).violating_shares(designs)
    cautious = Paths(posterior.widened(caution)).violating_shares(designs)
    fields = with_sampling_error(shares.mean(-1), shares, cautious, errors[:, 1], level)
    # As in Wilson's interval: where no node violates, a few of them still might.
    fields[:, 3] = (fields[:, 3] + float(ndtri((1 + level) / 2)) ** 2 * errors[:, 2]).clamp(max=1)
    return fields


def with_sampling_error(
    mean: Tensor, paths: Tensor, cautious: Tensor, error: Tensor, level: float
) -> Tensor:
    """`... x 4` fields, from `... x S` probabilities along paths and their common `error`."""
    low, high = cautious.quantile(paths.new_tensor([1 - level, 1 + level]) / 2, dim=-1)
    reach = float(ndtri((1 + level) / 2)) * error
    lower, upper = (low - reach).clamp(0, 1).minimum(mean), (high + reach).clamp(0, 1).maximum(mean)
    return torch.stack([mean, paths.std(-1).hypot(error), lower, upper], dim=-1)


def _errors(posterior: QuantilePosterior, designs: Tensor) -> Tensor:
    cost = len(posterior.nodes) * posterior.kriging.n_outputs
    return in_chunks(lambda part: _node_errors(posterior, part), designs, cost=cost)


def _node_errors(posterior: QuantilePosterior, designs: Tensor) -> Tensor:
    """`N x 3`: the violating weight, its standard error, and the least that is resolved."""
    nodes, violations = posterior.nodes, posterior.violations(designs)
    violating = (violations > 0) * nodes.weights
    share = violating.sum(-1)
    if nodes.exact:
        return torch.stack([share, 0 * share, 0 * share], dim=-1)
    runs = torch.stack([part.sum(-1) for part in violating.tensor_split(_RUNS, -1)])
    least = nodes.weights[violations.abs().topk(_NEXT, largest=False)[1]].amax(-1)
    least = least.clamp_min(posterior.resolution)
    return torch.stack([share, (_RUNS * runs.var(0) + least.square()).sqrt(), least], dim=-1)
