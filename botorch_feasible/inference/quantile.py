"""The belief about a quantile set.

At each design the nodes are ranked by the violation of their posterior means. The *pivot* is
the first at which the failing weight would pass alpha, so the design is in the plug-in estimate
exactly when the pivot does not fail.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.inference.belief import DOUBT
from botorch_feasible.inference.margin import Margin
from botorch_feasible.inference.nodal import NodalBelief
from botorch_feasible.inference.paths import Paths
from botorch_feasible.numerics.tensors import in_chunks
from botorch_feasible.problems import Nodes, QuantileSet, below

# The margin's fluctuation averages this many ranks on each side of the pivot; fewer on a line,
# where few nodes lie on the level set. More is smoother, and blurs what decides the verdict.
_WINDOW, _LINE_WINDOW = 7, 2
# For a worst case, so many of the first nodes (corners first) are watched besides the worst.
_WATCHED = 24
# A sum of weights this near alpha, relatively, equals it: 5 scenarios of 100 make 0.05.
_TIE = 1e-9

_NOT_POSITIVE = below(0.0)


class QuantileBelief(NodalBelief, of=QuantileSet):
    """The margin is the pivot's violation, with the linearised error of the nodes around it.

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
        # The pivot is at most this deep in the ranking, whichever nodes fail.
        self._depth = int((nodes.weights.sort()[0].cumsum(0) <= self.allowance).sum()) + 1

    def backed_by(self, pool: "QuantileBelief", slip: float) -> "QuantileBelief":
        """The same, but failure probabilities within `slip` of alpha come from `pool`'s nodes."""
        other = copy.copy(self)
        other._pool = pool, slip
        return other

    @property
    def finest(self) -> "QuantileBelief":
        """The belief on all the nodes that back this one."""
        return self if self._pool is None else self._pool[0]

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
        order = violations.topk(depth, dim=-1)[1]
        pivot = (self.nodes.weights[order].cumsum(-1) <= self.allowance).sum(-1, keepdim=True)
        offsets = torch.arange(-reach, reach + 1, device=self.device)
        return order.gather(-1, (pivot + offsets).clamp(0, depth - 1))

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

    def at_nodes(self, designs: Tensor, index: Tensor, mean: Tensor | None = None) -> Margin:
        """The outputs' own law at `N x K` nodes, flattened to N K rows."""
        rows = designs.repeat_interleave(index.shape[1], dim=0)
        parts = self.grid.values(rows, index.reshape(-1))
        mean = None if mean is None else mean.flatten(0, 1)
        return Margin(parts, self.kriging.mixing, self.region, mean)

    def node_intervals(self, designs: Tensor, index: Tensor, width: float) -> Tensor:
        """`N x K x 2` violations at `N x K` nodes, `width` standard deviations either way."""

        def ends(part: Tensor, nodes: Tensor) -> Tensor:
            law = self.at_nodes(part, nodes)
            return self.faces.interval(law.mean, width * law.sd).view(*nodes.shape, 2)

        return in_chunks(ends, designs, index, cost=index.shape[1] * self.kriging.count, least=8)

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        if self.problem.alpha == 0:
            return self.node_intervals(designs, self._watched(designs), width).amax(1)
        return self.node_intervals(designs, self.near_pivot(designs, 0)[0], width)[:, 0]

    def _watched(self, designs: Tensor) -> Tensor:
        """Nodes that may be the worst: one that is hardly known can beat those that seem so."""
        first = torch.arange(min(_WATCHED, len(self.nodes)), device=self.device)
        worst = self.near_pivot(designs, 3)[0][:, 3:]
        return torch.cat([worst, first.expand(len(designs), -1)], dim=1)

    def deciding_nodes(self, designs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The nodes whose errors move each design's verdict.

        Returns:
            `N x K` indices, their `N x K x p` means, their `N x K` shares in the margin's
            error, and the N means of the margin.
        """
        if self.problem.alpha == 0:
            watched = self._watched(designs)
            low, high = self.node_intervals(designs, watched, 1.0).unbind(-1)
            index = watched.gather(1, ((high + low) / (high - low)).argmax(1, keepdim=True))
            means = self.kriging.mean(self.grid.inputs(designs, index))
            return index, means, torch.ones_like(means[..., 0]), self.faces.violation(means)[:, 0]
        index, means = self.near_pivot(designs, self._window)
        violations = self.faces.violation(means)
        gaps = (violations - violations[:, self._window, None]).detach()
        ends = self.node_intervals(designs, index[:, self._window, None], 1.0).detach()
        # Listed nodes swap ranks only within their error. Those of a continuous law stand for
        # a whole level set, however well the model is known.
        bandwidth = ends.diff(dim=-1)[..., 0]
        if self.uncertainty.listed is None:
            bandwidth = torch.maximum(bandwidth, (gaps[:, :1] - gaps[:, -1:]) / 3)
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

    def probability(self, designs: Tensor) -> Tensor:
        # The linearised margin misses changes of rank and of active face.
        return Paths(self).probability(designs)

    def _chunked(self, function: Callable[[Tensor], Tensor], designs: Tensor) -> Tensor:
        cost = len(self.nodes) * self.kriging.n_outputs // 2
        return in_chunks(
            function,
            designs,
            cost=cost,
            least=max(1, min(32, 2**21 // cost)) if self.separable else 1,
        )
