"""Conditional sample paths over the nodes, which give a quantile set's probabilities.

Only nodes that may change side matter. Each design keeps the likeliest ones whole, and a
sample of the others with their multiplicities. Its failure probability along a path is today's,
plus the weight of the kept nodes that the path moves across the boundary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream, in_chunks
from botorch_feasible.problems.nodes import thin

if TYPE_CHECKING:
    from botorch_feasible.inference.quantile import QuantileBelief

# Nodes whose variance is computed, and those that are drawn jointly, at a cost of their cube.
_SHORTLISTED, _DRAWN = 384, 112
# Nodes on which the largest standard deviation at a design is looked for.
_PROBED = 24
# Beyond so many of that standard deviation from the boundary, a design is settled.
_SETTLED = 6.0
# Paths per design; a probability is then good to about 0.01.
PATHS = 1024


@dataclass(frozen=True, eq=False)
class Unsettled:
    """For each of N designs, K nodes that may change side.

    Attributes:
        index, weights: `N x K`; a weight counts all the nodes that this one stands for.
        means: `N x K x p`.
        settled: N weights of the other nodes that fail.
    """

    index: Tensor
    weights: Tensor
    means: Tensor
    settled: Tensor


class Paths:
    """`count` paths of a quantile belief. A design's paths do not depend on the other designs."""

    def __init__(self, belief: "QuantileBelief", count: int = PATHS) -> None:
        self.belief, self.count = belief, count
        self.size = min(_DRAWN, len(belief.nodes))
        stream = Stream(belief.device, 0)
        halves = [
            stream.normal(self.size * process.prior.channels, count // 2)
            for process in belief.kriging.processes
        ]
        self._normals = [torch.cat([half, -half], dim=1) for half in halves]

    def largest_sd(self, designs: Tensor) -> Tensor:
        """About the largest standard deviation of the violation over each design's nodes."""
        belief = self.belief
        first = torch.arange(min(_PROBED, len(belief.nodes)), device=belief.device)
        index = torch.cat([first.expand(len(designs), -1), belief.near_pivot(designs, 2)[0]], dim=1)
        sd = belief.grid.moments(designs, index, belief.region)[1]
        return (sd * belief.faces.rate).amax((1, 2))

    def unsettled(self, designs: Tensor, about_pivot: bool = False) -> Unsettled:
        """The nodes to draw at each design: those that may pass 0, or else the pivot."""
        belief, weights = self.belief, self.belief.nodes.weights
        means = belief.grid.mean(designs)
        violations = belief.faces.violation(means)
        pivot = belief.ranked(violations)
        if about_pivot:
            violations = violations - violations.gather(1, pivot)
        index = torch.arange(len(weights), device=belief.device).expand(len(designs), -1)
        position, multiplicity = (index + 1).double() / len(weights), torch.ones_like(violations)
        for size in (_SHORTLISTED, _DRAWN):
            if index.shape[1] <= size:
                continue
            if size == _SHORTLISTED:
                sd = self.largest_sd(designs)[:, None]
            else:
                sd = belief.node_intervals(designs, index, 2.0).diff(dim=-1)[..., 0] / 4
            # The square root of the chance to change side, near enough.
            scores = (violations.gather(1, index) / sd.clamp_min(1e-300)).clamp(-40, 40)
            importance = weights[index] * (-scores.square() / 4).exp() + 1e6 * (index == pivot)
            kept, factor = thin(importance, size, position)
            index, position = index.gather(1, kept), position.gather(1, kept)
            multiplicity = torch.maximum(multiplicity.gather(1, kept), factor)
        shares, failing = weights[index] * multiplicity, (violations > 0).double()
        today = failing @ weights if about_pivot else belief.failing_share(designs)
        settled = today - (shares * failing.gather(1, index)).sum(-1)
        if belief.problem.alpha == 0:
            # The worst node is among those kept, and decides alone.
            settled = torch.zeros_like(settled)
        return Unsettled(index, shares, means.take_along_dim(index[..., None], dim=1), settled)

    def failing_shares(self, designs: Tensor) -> Tensor:
        """`N x count` failure probabilities, one along each path."""

        def shares(part: Tensor) -> Tensor:
            nodes = self.unsettled(part)
            failing = self._violations(part, nodes).sign().clamp_min(0)
            return (nodes.weights[:, None] @ failing)[:, 0] + nodes.settled[:, None]

        return self._chunked(shares, designs).clamp(0, 1)

    def quantiles(self, designs: Tensor) -> Tensor:
        """`N x count` quantiles of the violation, one along each path."""

        def pivots(part: Tensor) -> Tensor:
            nodes = self.unsettled(part, about_pivot=True)
            ranked, order = self._violations(part, nodes).sort(1, descending=True)
            failing = nodes.weights[..., None].take_along_dim(order, 1).cumsum(1)
            allowed = self.belief.allowance - nodes.settled[:, None, None]
            pivot = (failing <= allowed).sum(1, keepdim=True).clamp(max=self.size - 1)
            return ranked.gather(1, pivot)[:, 0]

        return self._chunked(pivots, designs)

    def _violations(self, designs: Tensor, nodes: Unsettled) -> Tensor:
        """`N x K x count`, along the paths."""
        belief = self.belief
        errors = belief.kriging.draw(belief.grid.inputs(designs, nodes.index), self._normals)
        return belief.faces.violation(errors + nodes.means[:, :, None])

    def _chunked(self, function: Callable[[Tensor], Tensor], designs: Tensor) -> Tensor:
        cost = max(self.size * self.count * self.belief.kriging.n_outputs, len(self.belief.nodes))
        return in_chunks(function, designs, cost=cost // 8)

    def probability(self, designs: Tensor) -> Tensor:
        """The share of paths along which each design is in the set."""
        belief = self.belief
        value = belief.value(designs)
        sd = in_chunks(self.largest_sd, designs, cost=_PROBED * belief.kriging.count, least=32)
        probability, doubtful = belief.contains(designs).double(), value.abs() < _SETTLED * sd
        if doubtful.any():
            inside = self.failing_shares(designs[doubtful]) <= belief.allowance
            probability[doubtful] = inside.double().mean(-1)
        return probability
