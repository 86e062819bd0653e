"""Conditional sample paths over the nodes, which give a quantile set's probabilities.

Only nodes that may change side matter. Each design keeps the likeliest ones whole, and a
sample of the others with their multiplicities. Its violating weight along a path is today's,
plus the weight of the kept nodes that the path moves across the boundary.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior.base import PATHS
from botorch_feasible.posterior.ranking import RankedPosterior
from botorch_feasible.problems.nodes import thin

# Nodes whose variance is computed, and those that are drawn jointly, at a cost of their cube.
_SHORTLISTED, _DRAWN = 256, 112
# Nodes on which the largest standard deviation at a design is looked for.
_PROBED = 24
# Beyond so many of that standard deviation from the boundary, a design is settled.
_SETTLED = 4.5
# At so many times the allowed weight, the nodes about the pivot decide, not those about the limit.
_FAR = 10.0


@dataclass(frozen=True, eq=False)
class Unsettled:
    """For each of N designs, K nodes that may change side.

    Attributes:
        index, weights: `N x K`; a weight counts all the nodes that this one stands for.
        means: `N x K x p`.
        settled: N weights of the other nodes that violate the limits.
    """

    index: Tensor
    weights: Tensor
    means: Tensor
    settled: Tensor


class Paths:
    """`count` paths at each design, which do not depend on the other designs."""

    def __init__(self, posterior: RankedPosterior, count: int = PATHS) -> None:
        self.posterior, self.count = posterior, count
        self.size = min(_DRAWN, len(posterior.nodes))
        stream = Stream(posterior.device, 0)
        halves = [
            stream.normal(self.size * process.prior.channels, count // 2)
            for process in posterior.kriging.processes
        ]
        self._normals = [torch.cat([half, -half], dim=1) for half in halves]

    def largest_sd(self, designs: Tensor) -> Tensor:
        """About the largest standard deviation of the violation over each design's nodes."""
        posterior = self.posterior
        first = torch.arange(min(_PROBED, len(posterior.nodes)), device=posterior.device)
        index = torch.cat(
            [first.expand(len(designs), -1), posterior.near_pivot(designs, 2)[0]], dim=1
        )
        sd = posterior.grid.moments(designs, index, posterior.region)[1]
        return (sd * posterior.faces.scales).amax((1, 2))

    def unsettled(self, designs: Tensor, about_pivot: bool = False) -> Unsettled:
        """The nodes to draw at each design: those that may pass 0, or else the pivot."""
        posterior, weights = self.posterior, self.posterior.nodes.weights
        means = posterior.grid.mean(designs)
        violations = posterior.faces.violation(means)
        pivot = posterior.ranked(violations)
        if about_pivot:
            violations = violations - violations.gather(1, pivot)
        index = torch.arange(len(weights), device=posterior.device).expand(len(designs), -1)
        position, multiplicity = (index + 1).double() / len(weights), torch.ones_like(violations)
        violating = (violations > 0).double()
        share = violating @ weights
        for size in (_SHORTLISTED, _DRAWN):
            if index.shape[1] <= size:
                continue
            if size == _SHORTLISTED:
                sd = self.largest_sd(designs)[:, None]
            else:
                sd = posterior.node_intervals(designs, index, 2.0).diff(dim=-1)[..., 0] / 4
            # The square root of the chance to change side, near enough.
            scores = (violations.gather(1, index) / sd.clamp_min(1e-300)).clamp(-40, 40)
            importance = weights[index] * (-scores.square() / 4).exp()
            # A small share moves with the few nodes next to it, long before the bulk gives way.
            order = scores.abs().argsort(-1)
            nearer = (weights[index] * multiplicity).gather(1, order).cumsum(-1)
            reach = nearer.scatter(1, order, nearer) + share.minimum(1 - share).abs()[:, None]
            importance = importance / reach.clamp_min(1e-300) + 1e6 * (index == pivot)
            kept, factor = thin(importance, size, position)
            index, position = index.gather(1, kept), position.gather(1, kept)
            multiplicity = torch.maximum(multiplicity.gather(1, kept), factor)
        shares = weights[index] * multiplicity
        today = share if about_pivot else posterior.violating_share(designs)
        settled = today - (shares * violating.gather(1, index)).sum(-1)
        if posterior.alpha == 0:
            # The worst node is among those kept, and decides alone.
            settled = torch.zeros_like(settled)
        return Unsettled(index, shares, means.take_along_dim(index[..., None], dim=1), settled)

    def violating_shares(self, designs: Tensor) -> Tensor:
        """`N x count` violating weights, one along each path."""

        def shares(part: Tensor) -> Tensor:
            nodes = self.unsettled(part)
            violating = self._violations(part, nodes).sign().clamp_min(0)
            return (nodes.weights[:, None] @ violating)[:, 0] + nodes.settled[:, None]

        return self._chunked(shares, designs).clamp(0, 1)

    def quantiles(self, designs: Tensor) -> Tensor:
        """`N x count` quantiles of the violation, one along each path."""

        def pivots(part: Tensor) -> Tensor:
            nodes = self.unsettled(part, about_pivot=True)
            ranked, order = self._violations(part, nodes).sort(1, descending=True)
            violating = nodes.weights[..., None].take_along_dim(order, 1).cumsum(1)
            allowed = self.posterior.allowance - nodes.settled[:, None, None]
            pivot = (violating <= allowed).sum(1, keepdim=True).clamp(max=self.size - 1)
            return ranked.gather(1, pivot)[:, 0]

        return self._chunked(pivots, designs)

    def _violations(self, designs: Tensor, nodes: Unsettled) -> Tensor:
        """`N x K x count`, along the paths."""
        posterior = self.posterior
        errors = posterior.kriging.draw(
            posterior.grid.covariances(designs, nodes.index), self._normals
        )
        return posterior.faces.violation(errors.add_(nodes.means[:, :, None]))

    def _chunked(self, function: Callable[[Tensor], Tensor], designs: Tensor) -> Tensor:
        cost = max(
            self.size * self.count * self.posterior.kriging.n_outputs, len(self.posterior.nodes)
        )
        return self.posterior.in_blocks(
            lambda part: in_chunks(function, self.posterior.grid.prepared(part), cost=cost // 8),
            designs,
        )

    def probability(self, designs: Tensor) -> Tensor:
        """The share of paths along which each design is in the set."""
        posterior = self.posterior
        value = posterior.value(designs)
        sd = in_chunks(self.largest_sd, designs, cost=_PROBED * posterior.kriging.count, least=32)
        probability, doubtful = posterior.contains(designs).double(), value.abs() < _SETTLED * sd
        if not doubtful.any():
            return probability
        # A violating weight far above the allowed one is not known to within that, along a path.
        far = doubtful.clone()
        far[doubtful] = posterior.violating_share(designs[doubtful]) > _FAR * posterior.allowance
        if (far := far & (posterior.alpha > 0)).any():
            probability[far] = (self.quantiles(designs[far]) <= 0).double().mean(-1)
        if (near := doubtful & ~far).any():
            inside = self.violating_shares(designs[near]) <= posterior.allowance
            probability[near] = inside.double().mean(-1)
        return probability
