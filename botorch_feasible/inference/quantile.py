"""The belief about a quantile set.

At each design the nodes are ranked by the violation of their posterior means. The *pivot* is
the first at which the failing weight would pass alpha, so the design is in the plug-in estimate
exactly when the pivot does not fail.
"""

import copy
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.inference.belief import DOUBT
from botorch_feasible.inference.margin import Margin
from botorch_feasible.inference.nodal import NodalBelief
from botorch_feasible.inference.paths import PATHS, Paths
from botorch_feasible.numerics.tensors import in_chunks
from botorch_feasible.problems import Nodes, QuantileSet, below

# The margin's fluctuation averages this many ranks on each side of the pivot; fewer on a line,
# where few nodes lie on the level set. More is smoother, and blurs what decides the verdict.
_WINDOW, _LINE_WINDOW = 7, 2
# The first so many nodes (for a worst case, corners) lend their standard deviation to the others.
_PROBES = 16
# A rival takes over when it is less than this share of the pivot's standard scores from failing.
_RIVALRY = 0.7
# A sum of weights this near alpha, relatively, equals it: 5 scenarios of 100 make 0.05, also if
# the weights came in float32.
_TIE = 2e-7
# From so many nodes that surely come before the pivot, it pays to leave them unsorted.
_UNSORTED = 40

_NOT_POSITIVE = below(0.0)


class QuantileBelief(NodalBelief, of=QuantileSet):
    """The margin is the violation of the pivot or its rival, with the error of the nodes around.

    Attributes:
        allowance: the failing weight that a design of the set may have.
    """

    problem: QuantileSet

    def _use(self, nodes: Nodes) -> None:
        super()._use(nodes)
        self._pool: tuple[QuantileBelief, float] | None = None
        self.allowance = self.problem.alpha * (1 + _TIE)
        self._window = _LINE_WINDOW if self.uncertainty.unit_dim == 1 else _WINDOW
        if self.uncertainty.listed is not None:
            self._window = _WINDOW
        if self.problem.alpha == 0:
            self._window = 0
        vars(self).pop("_nearest_probe", None)
        # The pivot is at most this deep in the ranking, whichever nodes fail.
        lightest = nodes.weights.sort()[0]
        self._depth = int((lightest.cumsum(0) <= self.allowance).sum()) + 1
        # And at least so many nodes come before it.
        self._before = int((lightest.flip(0).cumsum(0) <= self.allowance).sum())

    def backed_by(self, pool: "QuantileBelief", slip: float) -> "QuantileBelief":
        """The same, but failure probabilities within `slip` of alpha come from `pool`'s nodes."""
        other = copy.copy(self)
        other._pool = pool, slip
        return other

    @property
    def finest(self) -> "QuantileBelief":
        """The belief on all the nodes that back this one."""
        return self if self._pool is None else self._pool[0].finest

    def violations(self, designs: Tensor) -> Tensor:
        """`N x M` violations of the posterior mean, positive where a node fails."""
        return self.faces.violation(self.grid.mean(designs))

    def failing_share(self, designs: Tensor) -> Tensor:
        """The N failure probabilities of the posterior mean."""
        share = self._chunked(
            lambda part: self.violations(part).sign().clamp_min(0) @ self.nodes.weights, designs
        )
        if self._pool is not None:
            pool, slip = self._pool
            close = (share - self.allowance).abs() <= slip
            share[close] = pool.failing_share(designs[close])
        return share

    def contains(self, designs: Tensor) -> Tensor:
        # Counting costs a tenth of ranking.
        return self.failing_share(designs) <= self.allowance

    def ranked(self, violations: Tensor, reach: int = 0) -> Tensor:
        """`N x (2 reach + 1)` indices of the nodes around each pivot, from worse to better."""
        depth = min(self._depth + reach, len(self.nodes))
        weights, skipped = self.nodes.weights, self._before - reach
        worst, order = violations.topk(depth, dim=-1, sorted=skipped < _UNSORTED)
        if skipped < _UNSORTED:
            failing = weights[order].cumsum(-1)
        else:
            total = weights[order].sum(-1, keepdim=True)
            order = order.gather(-1, worst.topk(depth - skipped, largest=False)[1].flip(-1))
            failing = weights[order].cumsum(-1)
            failing = failing + (total - failing[..., -1:])
        pivot = (failing <= self.allowance).sum(-1, keepdim=True)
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

    def quick_interval(self, designs: Tensor) -> Tensor:
        return self._interval(designs, lambda part: self.near_pivot(part, 0)[0], DOUBT)

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        return self._interval(designs, lambda part: self._doubtful(part, 0), width)

    def _interval(self, designs: Tensor, node: Callable[[Tensor], Tensor], width: float) -> Tensor:
        def ends(part: Tensor) -> Tensor:
            part = self.grid.prepared(part)
            return self.node_intervals(part, node(part), width)[:, 0]

        return self.in_blocks(ends, designs)

    @torch.no_grad()
    def _doubtful(self, designs: Tensor, reach: int) -> Tensor:
        """The nodes around the pivot, or around its rival if that is less sure to stay on its side.

        The rival is the pivot of the ranking by violation over standard deviation. Without it, a
        tail that seems safe and was never simulated would not be looked at.
        """
        probes = torch.arange(min(_PROBES, len(self.nodes)), device=self.device)

        def both(part: Tensor, sd: Tensor) -> Tensor:
            violations = self.violations(part)
            scores = violations / sd[:, self._nearest_probe]
            return torch.stack([self.ranked(violations, reach), self.ranked(scores, reach)], dim=1)

        sd = self.node_intervals(designs, probes.expand(len(designs), -1), 1.0).diff(dim=-1)[..., 0]
        windows = self._chunked(both, designs, sd.clamp_min(1e-300))
        low, high = self.node_intervals(designs, windows[..., reach], 1.0).unbind(-1)
        own, rival = ((high + low) / (high - low)).abs().unbind(-1)
        return torch.where((rival < _RIVALRY * own)[:, None], windows[:, 1], windows[:, 0])

    @cached_property
    def _nearest_probe(self) -> Tensor:
        scaled = self.nodes.values / self.nodes.values.std(0, correction=0).clamp_min(1e-300)
        return torch.cdist(scaled, scaled[:_PROBES]).argmin(-1)

    def deciding_nodes(self, designs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The nodes whose errors move each design's verdict.

        Returns:
            `N x K` indices, their `N x K x p` means, their `N x K` shares in the margin's
            error, and the N means of the margin.
        """
        designs = self.grid.prepared(designs)
        index = self._doubtful(designs, self._window)
        means = self.grid.mean_at(designs, index)
        violations = self.faces.violation(means)
        gaps = (violations - violations[:, self._window, None]).detach()
        ends = self.node_intervals(designs.detach(), index[:, self._window, None], 1.0)
        # Listed nodes swap ranks only within their error. Those of a continuous law stand for
        # a whole level set, however well the model is known.
        bandwidth = ends.diff(dim=-1)[..., 0]
        if self.uncertainty.listed is None:
            bandwidth = torch.maximum(bandwidth, gaps.abs().median(-1, keepdim=True)[0])
        closeness = -(gaps / bandwidth.clamp_min(1e-300)).clamp(-30, 30).square() / 2
        repeated = torch.nn.functional.pad(index.diff(dim=1) == 0, (1, 0))
        shares = (closeness + self.nodes.weights[index].log()).masked_fill(repeated, -torch.inf)
        return index, means, shares.softmax(-1), violations[:, self._window]

    def margin(self, designs: Tensor) -> Margin:
        index, means, shares, mean = self.deciding_nodes(designs)
        coefficients = shares[..., None] * self.faces.slope(means)
        if self.kriging.mixing is not None:
            coefficients = coefficients @ self.kriging.mixing
        parts = self.grid.sums(index, coefficients)(designs)
        total = coefficients.new_ones(1, coefficients.shape[-1])
        return Margin(parts, total if total.numel() > 1 else None, _NOT_POSITIVE, mean[:, None])

    def probability(self, designs: Tensor, rough: bool = False) -> Tensor:
        # The linearised margin misses changes of rank and of active face.
        return Paths(self, PATHS // 8 if rough else PATHS).probability(designs)

    def _chunked(self, function: Callable[..., Tensor], *rows: Tensor) -> Tensor:
        cost = 1 + len(self.nodes) * self.kriging.n_outputs // 2
        # Each chunk reads the nodes' whole factor, so very few rows at a time would be slow.
        least = max(1, min(32, 2**21 // cost)) if self.separable else 1
        return in_chunks(function, *rows, cost=cost, least=least)
