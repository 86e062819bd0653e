"""The posterior of a quantile set: its linearised margin, and its depths.

The unit of depth is the typical deviation of the nodes near the pivot. The margin's own, in which
their errors partly cancel, varies too erratically from one design to the next to bound a set.
One design can be judged by it, and is then known two or three times as well.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from botorch_feasible.numerics.normal import cdf
from botorch_feasible.numerics.quadrature import with_slope
from botorch_feasible.numerics.tensors import Stream, no_autograd
from botorch_feasible.posterior.aiming import Aim, drawn_nodes, mixture_about
from botorch_feasible.posterior.base import PATHS, PILOTS
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.posterior.margin import NOT_POSITIVE, Margin
from botorch_feasible.posterior.nodal import shift
from botorch_feasible.posterior.paths import Paths
from botorch_feasible.posterior.ranking import RankedPosterior
from botorch_feasible.posterior.refinement import climbed, focused
from botorch_feasible.problems import Nodes, Problem, QuantileSet
from botorch_feasible.problems.immutable import bare_copy
from botorch_feasible.problems.nodes import tail_cut
from botorch_feasible.problems.scores import KNOTS
from botorch_feasible.sampling.shifted import ShiftedMixture

# The margin's fluctuation averages this many ranks on each side of the pivot; fewer on a line,
# where few nodes lie on the level set. More is smoother, and blurs what decides the verdict.
_WINDOW, _LINE_WINDOW = 7, 2
# The first so many nodes (for a worst case, corners) lend their standard deviation to the others.
_PROBES = 16
# A rival takes over when it is less than this share of the pivot's standard scores from a limit.
_RIVALRY = 0.7
# The nodes that an answer works on, and those that measure the whole law: by `separable`.
_WORKING, _OF_THE_LAW = {True: 2048, False: 384}, {True: 16384, False: 2048}
# The latter are placed for alpha, or for this probability if that is more.
_RARE_BUT_SEEN = 1e-3
# Under this alpha, nodes are aimed.
_AIMED = 5e-3
# The designs at which those of an answer are.
_FINE_PILOTS = 128
# The nodes for a promise about a few like designs, and their pooled ranks: for a limit that they
# all clear by so many times the nodes' error, and for one that may bind. A quarter of the latter's
# nodes cost a design 0.3% more.
_NEAR_NODES, _IDLE = ((1024, 0), (16384, 32)), 5.0
# Runs that tell their error, and errors kept clear.
_RUNS, _ERRORS = 8, 1.65
# The shares of the way to the quantile at which those of a survey lie.
_RADII = (0.2, 0.5, 0.8, 1.1)
# So many times the working nodes get a close call before a much larger pool does.
_MIDDLE = 10
# The designs that are drawn jointly, and the paths of each that size its falls.
_JOINT_DESIGNS, _SIZING_PATHS = 160, 128
# Falls are sized by their mean beyond this share of the paths, over that of a normal law.
_TAIL, _NORMAL_TAIL = 0.125, 1.647
# Ranks on each side of the pivot whose deviations are averaged, as a share of those before it.
# Fewer save solves, but their noise makes a box a fifth smaller.
_NEAR, _MOST_NEAR = 0.25, 16
# For one design, errors are pooled within so many of a node's bounds from the limit.
_FAR = 3.0
# The share of a node's variance that is taken to be common to all, whatever the kernel says.
_COMMON = 0.1


class QuantilePosterior(RankedPosterior):
    """The margin is the violation of the pivot or its rival, with the error of the nodes around."""

    by_paths = True
    _mixture: ShiftedMixture | None = None
    _pooled = 0  # the ranks on each side of the pivot whose errors are averaged
    _probes: Tensor  # designs on the boundary, if a pool backs these nodes

    @staticmethod
    def serves(problem: Problem) -> bool:
        return isinstance(problem, QuantileSet) and not problem.parts

    @property
    def aims(self) -> bool:  # type: ignore[override]
        return self._can_aim and self.alpha < _AIMED

    @property
    def _can_aim(self) -> bool:
        # On a line, the nodes are cells whose probabilities are exact.
        law = self.uncertainty
        return 0 < self.alpha < 0.5 and law.unit_dim > 1 and not law.finite

    def aimed(self, pilots: Tensor, thorough: bool = False) -> Self:
        if not self.aims:
            return self
        return self.about_centres(
            Aim(self, thorough).at_quantile(pilots, self.alpha), len(self.nodes)
        )

    def surveying(self, alpha: float, size: int) -> Self:
        """On at most so many nodes, for risks from a half down to `alpha` at any design."""
        if not (self._can_aim and 0 < alpha < _AIMED):
            return self.on(self.nodes if len(self.nodes) <= size else self.nodes_of(size))
        centres = Aim(self).at_quantile(self.spread(PILOTS // 2, self.stream(0, 3)), alpha)
        return self.about_centres(torch.cat([share * centres for share in _RADII]), size)

    def about_centres(self, centres: Tensor, size: int) -> Self:
        """On so many nodes, drawn about these normal scores."""
        other = bare_copy(self)
        other._mixture = mixture_about(centres, self.uncertainty.law)
        other._use(other.nodes_of(size))
        return other

    @property
    def resolution(self) -> float:
        """The probability of the tails that its nodes leave out."""
        return tail_cut(self.alpha) if self._mixture is None else float(cdf(KNOTS[0]))

    def nodes_of(self, size: int) -> Nodes:
        if self._mixture is None:
            return super().nodes_of(size)
        return drawn_nodes(self._mixture, self.uncertainty.law, size)

    @property
    def _window(self) -> int:
        on_a_line = self.uncertainty.unit_dim == 1 and self.uncertainty.listed is None
        return 0 if self.alpha == 0 else _LINE_WINDOW if on_a_line else _WINDOW

    def for_one_design(self) -> Self:
        other = bare_copy(self)
        # Where nodes are few or exact, the quantile moves with one of them.
        other._pooled = _WINDOW * self._can_aim
        return other

    def quick_interval(self, designs: Tensor) -> Tensor:
        return self._interval(designs, lambda part: self.near_pivot(part, self._pooled)[0], DOUBT)

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        return self._interval(designs, lambda part: self._doubtful(part, self._pooled), width)

    def _interval(self, designs: Tensor, nodes: Callable[[Tensor], Tensor], width: float) -> Tensor:
        def ends(part: Tensor) -> Tensor:
            part = self.grid.prepared(part)
            index = nodes(part)
            bounds = self.node_intervals(part, index[:, self._pooled, None], width)[:, 0]
            if self._pooled and (near := bounds.sum(-1).abs() < _FAR * bounds.diff()[:, 0]).any():
                bounds[near] = self._pooled_ends(part[near], index[near], width)
            return bounds

        return self.in_blocks(ends, designs)

    def _pooled_ends(self, designs: Tensor, index: Tensor, width: float) -> Tensor:
        """`N x 2` violations of the middle one of `N x K` nodes, by the error of their average."""
        channels = sum(process.prior.channels for process in self.kriging.processes)
        shares = self._log_weights(index).softmax(-1)[..., None].expand(-1, -1, channels)
        sums = self.grid.sums(index, shares)(designs[:, : self.space.dim])
        law = Margin(sums, self.kriging.mixing, self.region)
        means, sd = self.grid.moments(designs, index[:, self._pooled, None], self.region)
        pooled = law.sd.square().lerp(sd[:, 0].square(), _COMMON).sqrt()
        return self.faces.interval(means[:, 0], width * pooled)

    def _log_weights(self, index: Tensor) -> Tensor:
        """Of `N x K` ranked nodes, in which one that repeats counts once."""
        repeated = torch.nn.functional.pad(index.diff(dim=1) == 0, (1, 0))
        return self.nodes.weights[index].clamp_min(1e-300).log().masked_fill(repeated, -torch.inf)

    @no_autograd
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
        shares = closeness + self._log_weights(index)
        return index, means, shares.softmax(-1), violations[:, self._window]

    def margin(self, designs: Tensor) -> Margin:
        index, means, shares, mean = self.deciding_nodes(designs)
        coefficients = shares[..., None] * self.faces.slope(means)
        if self.kriging.mixing is not None:
            coefficients = coefficients @ self.kriging.mixing
        parts = self.grid.sums(index, coefficients)(designs)
        total = coefficients.new_ones(1, coefficients.shape[-1])
        return Margin(parts, total if total.numel() > 1 else None, NOT_POSITIVE, mean[:, None])

    def draw_deciding(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        index, _, shares, _ = self.deciding_nodes(designs)
        drawn = (stream.uniform(count, *shares.shape).log() / shares).argmax(-1, keepdim=True)
        return self.nodes.values[index.expand(count, -1, -1).gather(-1, drawn).reshape(-1)]

    def probability(self, designs: Tensor, paths: int = PATHS) -> Tensor:
        # The linearised margin misses changes of rank and of active face.
        return Paths(self, paths).probability(designs)

    def measuring(self, output: int | None = None) -> QuantilePosterior:
        problem = self.problem.only(output)
        if self.alpha > 0 and problem is self.problem:
            return self.finest
        return self.over_the_law(problem)

    def over_the_law(self, problem: Problem) -> QuantilePosterior:
        """Of a set with other limits, on nodes that suit no design in particular."""
        # The nodes of a worst case crowd into the corners, so they measure no probability.
        problem, listed = (
            problem.with_alpha(max(self.alpha, _RARE_BUT_SEEN)),
            self.uncertainty.listed,
        )
        other = QuantilePosterior(self.whole_kriging, problem, self.seed, self.crashes)
        return other.on(
            other.nodes_of(_OF_THE_LAW[self.separable] if listed is None else len(listed))
        )

    def refined(
        self, doubtful: Tensor, displaced: Callable[[float], float], negligible: float
    ) -> tuple[Self, float]:
        pilots = doubtful[:PILOTS]
        if self.alpha == 0 and self.uncertainty.listed is None:
            half = climbed(
                self.on(self.uncertainty.nodes(4 * len(self.nodes), self.device)), pilots[::2]
            )
            whole = climbed(half, pilots)
            # What the other half of the pilots gains is about what any other design still would.
            return whole, displaced(2 * shift(half.value(pilots), whole.value(pilots)))
        aimed = self.aimed(doubtful[:_FINE_PILOTS], thorough=True)
        pool, error = RankedPosterior.refined(aimed, pilots, displaced, negligible)
        if self.aims:
            # Like pilots make one step of the nodes a single draw of their error.
            error = max(error, displaced(pool._quantile_error(pilots[:_RUNS]) / _ERRORS) / 2)
        fine, quantiles = pool, pool.value(pilots)
        for size in (_MIDDLE * _WORKING[self.separable], _WORKING[self.separable]):
            if pool is not self and len(pool.nodes) > 2 * size:
                fine = focused(pool, pilots, quantiles, size, fine)
                fine._probes = doubtful[-PILOTS:]
        return fine, error

    def refined_near(self, designs: Tensor, seen: Tensor) -> Self:
        if not self._can_aim:
            return super().refined_near(designs, seen)
        pilots = designs[:PILOTS]
        centres = Aim(self, True).at_quantile(pilots, self.alpha)
        for size, pooled in _NEAR_NODES:
            fine = self.about_centres(centres, size)
            fine.slack, fine._pooled = fine._quantile_error(pilots), pooled
            # The designs were found on these nodes, and will move to where finer ones bind.
            highest = max(float(own.upper_bound(designs, DOUBT).max()) for own in (self, fine))
            if highest < -_IDLE * fine.slack:
                break
        return fine

    def _quantile_error(self, designs: Tensor) -> float:
        """How much higher the quantile lies, if the violating weight is more than it seems."""
        violations = self.violations(designs)
        beyond = (violations > violations.gather(1, self.ranked(violations))) * self.nodes.weights
        runs = torch.stack([run.sum(-1) for run in beyond.tensor_split(_RUNS, -1)])
        error = float((_RUNS * runs.var(0)).mean().sqrt())
        ranked, order = violations.sort(descending=True)
        weights = self.nodes.weights[order].cumsum(-1)
        own, wary = (
            ranked.gather(1, (weights <= allowed).sum(-1, keepdim=True))
            for allowed in (self.allowance, self.allowance - _ERRORS * error)
        )
        return float((wary - own).median())

    @cached_property
    def _bias(self) -> float:
        """By how much a quantile on these nodes can differ from that on the finest."""
        if self.pool is None:
            return 0.0
        return float((self.finest.value(self._probes) - self.value(self._probes)).abs().max())

    def depth(self, designs: Tensor) -> Tensor:
        value, sd = self._quantile_and_sd(designs)
        return -(value + self._bias + self.slack) / sd

    def upper_bound(self, designs: Tensor, width: float) -> Tensor:
        value, sd = self._quantile_and_sd(designs)
        return value + self._bias + self.slack + width * sd

    @property
    def capacity(self) -> int:
        return _JOINT_DESIGNS

    def falls(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        # The margin gives their correlation, and each design's own paths their size.
        value, sd = self._quantile_and_sd(designs)
        highest = Paths(self, _SIZING_PATHS).quantiles(designs).topk(int(_TAIL * _SIZING_PATHS))[0]
        sizes = ((highest.mean(-1) - value) / (_NORMAL_TAIL * sd)).clamp_min(0)
        return super().falls(designs, count, stream) * sizes

    def _quantile_and_sd(self, designs: Tensor) -> tuple[Tensor, Tensor]:
        reach = self._pooled or min(_MOST_NEAR, max(1, int(_NEAR * (self._depth - 1))))

        def both(part: Tensor) -> Tensor:
            index, means = self.near_pivot(part := self.grid.prepared(part), reach)
            if self._pooled:
                ends = self._pooled_ends(part, index, 0.5)[:, None]
            else:
                ends = self.node_intervals(part, index, 0.5)
            variances = ends.diff(dim=-1)[..., 0].square()
            weights = self.nodes.weights[index].clamp_min(1e-300)
            shares, violations = (
                weights / weights.sum(-1, keepdim=True),
                self.faces.violation(means),
            )
            value = violations[:, reach]
            if self.alpha > 0 and not self.uncertainty.finite:
                # A quantile's slope is the mean over its level set. One node's can point anywhere.
                value = with_slope(
                    value.detach(), (shares * violations).sum(-1), value.new_ones(())
                )
            return torch.stack([value, (shares * variances).sum(-1).clamp_min(1e-300).sqrt()], 1)

        value, sd = self.in_blocks(both, designs).unbind(1)
        return value, sd
