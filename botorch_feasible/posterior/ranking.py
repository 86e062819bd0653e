"""The plug-in estimate of a quantile set.

At each design the nodes are ranked by the violation of their posterior means. The *pivot* is
the first at which the violating weight would pass alpha, so the design is in the plug-in estimate
exactly when the pivot meets the limits.
"""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from botorch_feasible.numerics.crossing import around_crossing
from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.posterior.grid import Grid
from botorch_feasible.posterior.nodal import NodalPosterior
from botorch_feasible.problems import Nodes
from botorch_feasible.problems.nodes import TIE

# From so many nodes that surely come before the pivot, it pays to leave them unsorted.
_UNSORTED = 40
# Uneven weights leave the pivot's rank open. Past so many ranks, histograms cost less than a sort.
_SORTED = 256


class RankedPosterior(NodalPosterior):
    """All that follows from the ranking, on which the margin and the sample paths rest.

    Attributes:
        allowance: the violating weight that a design of the set may have.
        pool: the same on more nodes, which settles shares within `close_call` of the allowance.
    """

    pool: Self | None
    close_call: float

    def _use(self, nodes: Nodes, earlier: Grid | None = None) -> None:
        super()._use(nodes, earlier)
        self.alpha = self.uncertainty.alpha or 0.0
        self.pool, self.allowance = None, self.alpha * (1 + TIE)
        # The pivot is at most this deep in the ranking, whatever the violations.
        lightest = nodes.weights.sort()[0]
        self._depth = int((lightest.cumsum(0) <= self.allowance).sum()) + 1
        # And at least so many nodes come before it.
        self._before = int((lightest.flip(0).cumsum(0) <= self.allowance).sum())

    def widened(self, factors: Tensor) -> Self:
        other = super().widened(factors)
        other.pool = self.pool
        return other

    @property
    def finest(self) -> Self:
        """On all the nodes that back these."""
        return self if self.pool is None else self.pool.finest

    def violations(self, designs: Tensor) -> Tensor:
        """`N x M` violations of the posterior mean, positive outside the limits."""
        return self.faces.violation(self.grid.mean(designs))

    def violating_share(self, designs: Tensor) -> Tensor:
        """The N weights of the nodes whose posterior mean violates the limits."""
        share = self._chunked(
            lambda part: self.violations(part).sign().clamp_min(0) @ self.nodes.weights, designs
        )
        if (
            self.pool is not None
            and (close := (share - self.allowance).abs() <= self.close_call).any()
        ):
            share[close] = self.pool.violating_share(designs[close])
        return share

    def contains(self, designs: Tensor) -> Tensor:
        # Counting costs a tenth of ranking.
        return self.violating_share(designs) <= self.allowance

    def ranked(self, violations: Tensor, reach: int = 0) -> Tensor:
        """`N x (2 reach + 1)` indices of the nodes around each pivot, from worse to better."""
        depth = min(self._depth + reach, len(self.nodes))
        weights, skipped = self.nodes.weights, self._before - reach
        if depth - max(skipped, 0) > _SORTED:
            return around_crossing(violations, weights, self.allowance, reach)
        worst, order = violations.topk(depth, dim=-1, sorted=skipped < _UNSORTED)
        if skipped < _UNSORTED:
            violating = weights[order].cumsum(-1)
        else:
            total = weights[order].sum(-1, keepdim=True)
            order = order.gather(-1, worst.topk(depth - skipped, largest=False)[1].flip(-1))
            violating = weights[order].cumsum(-1)
            violating = violating + (total - violating[..., -1:])
        pivot = (violating <= self.allowance).sum(-1, keepdim=True)
        offsets = torch.arange(-reach, reach + 1, device=self.device)
        return order.gather(-1, (pivot + offsets).clamp(0, order.shape[-1] - 1))

    def near_pivot(self, designs: Tensor, reach: int) -> tuple[Tensor, Tensor]:
        """The nodes of `ranked`, and their `N x (2 reach + 1) x p` posterior means."""

        def pick(part: Tensor) -> Tensor:
            means = self.grid.mean(part)
            index = self.ranked(self.faces.violation(means.detach()), reach)[..., None]
            return torch.cat([index, means.take_along_dim(index, dim=1)], dim=-1)

        picked = self._chunked(pick, designs)
        return picked[..., 0].long(), picked[..., 1:]

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        return self.near_pivot(designs, 0)[1][:, 0]

    def node_intervals(self, designs: Tensor, index: Tensor, width: float) -> Tensor:
        """`N x K x 2` violations at `N x K` nodes, `width` standard deviations either way."""

        def ends(part: Tensor, nodes: Tensor) -> Tensor:
            mean, sd = self.grid.moments(part, nodes, self.region)
            return self.faces.interval(mean, width * sd)

        return in_chunks(
            ends, designs, index, cost=index.shape[1] * self.kriging.count // 2, least=8
        )

    def _chunked(self, function: Callable[..., Tensor], *rows: Tensor) -> Tensor:
        cost = 1 + len(self.nodes) * self.kriging.n_outputs // 2
        # Each chunk reads the nodes' whole factor, so very few rows at a time would be slow.
        least = max(1, min(32, 2**21 // cost))
        return in_chunks(function, *rows, cost=cost, least=least)
