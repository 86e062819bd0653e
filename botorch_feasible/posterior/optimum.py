"""The posterior of the part of a set that could hold its best design.

Two populations evolve side by side: one to the cheapest design that surely qualifies, the
*incumbent*, and one to the cheapest that might. The designs that they try on the way are dense
where it matters. Weighted by what each would gain on the incumbent, they are the integration
points, so any look-ahead criterion then values a call by what it can change of the best design.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.numerics.normal import log_cdf, mills_ratio
from botorch_feasible.numerics.tensors import Stream, no_autograd
from botorch_feasible.posterior.base import PILOTS, SetPosterior
from botorch_feasible.posterior.costs import Costs
from botorch_feasible.posterior.integration import (
    DOUBT,
    PARTICLES,
    IntegrationPoints,
    thinned,
)
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.posterior.quantile import QuantilePosterior
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.problems.objective import Objective
from botorch_feasible.sampling.evolution import MEMBERS, evolve
from botorch_feasible.sampling.walk import Score

# Space-filling designs that a search starts from, and the newest calls that join them.
_FIRST, _SEEN = 768, 16
# Standard deviations by which a simulated cost is raised for the incumbent, lest it be a guess.
_WARY = 1.0
# And by which it is lowered where calls are sought: more leads them into the empty corners.
_HOPE = 1.0
# Designs that seem to qualify, of which the incumbent is the cheapest that does on a closer look.
_CHECKED = 32
# A gain is relative to the best objective, but to no more than the objective's interquartile
# range over the box, and no less than this share of that.
_LEAST_UNIT = 0.01
# Results that no criterion chose, for each input and once more: only a part of the box matters.
_PER_INPUT = 4
# The share of a result's distance from its limit by which a prediction may miss it.
_HARMLESS = 0.2
# A call may always lie this share of the box beyond the designs in doubt.
_NEAR = 0.05
# A simulated cost is in doubt nearly everywhere. So a design's weight is multiplied by this power
# of its expected improvement: less explores more, and finds a good design later.
_GREED = 3.0
# A careful search ends when its designs differ by this relative gain.
_ALIKE = 2e-5
# Ranks after every design that qualifies.
_BARRED = 1e3


class Tried(NamedTuple):
    """N designs, the `N x 2` bounds of their `value`, and the law of their costs."""

    designs: Tensor
    ends: Tensor
    costs: Tensor
    sd: Tensor

    @staticmethod
    def joined(parts: Sequence[Tried]) -> Tried:
        return Tried(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, index: Tensor | slice) -> Tried:
        return Tried(*(field[index] for field in self))

    def spaced(self, count: int) -> Tried:
        """At most so many: the first ones, and ever fewer of the others."""
        if len(self.costs) <= count:
            return self
        ranks = torch.logspace(0, 1, count, base=len(self.costs), device=self.costs.device) - 0.5
        return self.take(ranks.long().unique())

    def evenly(self, count: int) -> Tried:
        """About so many, the first included. A search converges geometrically, and so do these."""
        return self.take(slice(None, None, max(1, len(self.costs) // count)))

    def bounds(self, hope: float = DOUBT) -> Tensor:
        """`N x 2`: the least cost that each might have, and the one that it is counted with."""
        return torch.stack([self.costs - hope * self.sd, self.costs + _WARY * self.sd], dim=-1)

    def ranks(self, centre: float, spread: float, hope: float) -> Tensor:
        """`N x 2`, lower for the better design: among those that might qualify, and surely do."""
        own = ((self.bounds(hope) - centre) / spread).asinh()
        return own.where(self.ends <= 0, _BARRED + self.ends).where(own.isfinite(), torch.inf)

    def cheapest(self, sure: bool) -> Tried:
        """Those that surely qualify, or might, in order."""
        bounds = self.bounds()[:, int(sure)].where(self.ends[:, int(sure)] <= 0, torch.inf)
        return self.take(bounds.argsort()[: int(bounds.isfinite().sum())])


class OptimumPosterior(SetPosterior):
    """The posterior of a `whole` set, whose integration points and error are the best design's.

    Args:
        seen: the designs of the calls so far, near which the best one is likely to lie.
    """

    def __init__(
        self, whole: SetPosterior, objective: Objective, seen: Tensor | None = None
    ) -> None:
        self._seen = whole.space.bounds[:0] if seen is None else seen
        if whole.aims:
            spread = whole.spread(PILOTS // 2, whole.stream(0, 3))
            whole = whole.aimed(torch.cat([self._seen[-_SEEN:], spread]))
        super().__init__(whole.whole_kriging, whole.problem, whole.seed, whole.crashes)
        self.nodes, self._lone = whole.nodes, whole.for_one_design()
        self.whole, self.costs, self.by_paths = whole, Costs(objective, whole), whole.by_paths
        self.least_spread = min(
            whole.least_spread, _PER_INPUT * (whole.problem.input_space.dim + 1)
        )

    def misses(self, calls: Observations) -> Tensor:
        """One that is small beside the result's distance from its limit cannot move the design."""
        region, output = self.problem.feasible, self.costs.objective.output
        limits, watched = torch.stack([region.lower, region.upper]).to(self.device), self.outputs
        distances = (calls.Y[:, None] - limits).abs().amin(1)
        if output is not None:
            gaps = (calls.Y[:, output] - self.costs.stated(limits.new_tensor(self._bar))).abs()
            distances[:, output] = distances[:, output].minimum(gaps.nan_to_num(0.0, 0.0))
            watched = sorted({*watched, output})
        matters = (calls.Y - calls.predicted).abs() > _HARMLESS * distances
        return (calls.scores * matters)[:, watched].abs()

    def design_at(self, unit: Tensor) -> Tensor:
        """Near the designs in doubt, where a call corrects the model whatever its kernel."""
        return self.space.from_unit(unit.clamp(*self._neighbourhood))

    @cached_property
    def _neighbourhood(self) -> Tensor:
        low, high = self.space.to_unit(self.points.designs).aminmax(dim=0)
        margin = (high - low).clamp_min(_NEAR)
        return torch.stack([low - margin, high + margin]).clamp(0, 1)

    def about(self, problem: Problem) -> SetPosterior:
        return self if problem is self.problem else self.whole.about(problem)

    def measuring(self, output: int | None = None) -> QuantilePosterior:
        return self.whole.measuring(output)

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        return self.whole.deciding_outputs(designs)

    def value(self, designs: Tensor) -> Tensor:
        return self.whole.value(designs)

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        return self.whole.interval(designs, width)

    def draw_deciding(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        return self.whole.draw_deciding(designs, count, stream)

    def margin(self, designs: Tensor) -> Margin:
        """A simulated cost is one more component, whose limit is the incumbent's."""
        margin, simulated = self.whole.margin(designs), self.costs.simulated
        if simulated is None or not math.isfinite(self._bar):
            return margin
        region = margin.region
        limits = (-math.inf, self._bar) if self.costs.objective.sign > 0 else (-self._bar, math.inf)
        required = region.required + region.complement
        region = replace(region, limits=(*region.limits, limits), required=required, names=None)
        return Margin.side_by_side([margin, simulated.margin(designs)], region)

    def judged(self, designs: Tensor, ends: Callable[[Tensor], Tensor]) -> Tried:
        """By these bounds of `value`. A design that is not allowed has an infinite cost."""
        costs, sd = (torch.full_like(designs[:, 0], value) for value in (torch.inf, 0.0))
        if (allowed := self.problem.allowed(designs)).any():
            costs[allowed], sd[allowed] = self.costs.moments(designs[allowed])
        return Tried(designs, ends(designs) / self.scale, costs, sd)

    def _searched(self, first: Tried) -> Tried:
        """The `first` designs, and all that both populations try from the best of them."""
        tried, quick = [first], self._lone.quick_interval

        def ranks(unit: Tensor, _: Tensor) -> Tensor:
            tried.append(self.judged(self.space.from_unit(unit.flatten(0, 1)), quick))
            return self._ranks(tried[-1], _HOPE).view(2, -1, 2).diagonal(dim1=0, dim2=2).T

        best = self._ranks(first, _HOPE).T.argsort(stable=True)[:, :MEMBERS]
        evolve(ranks, self.space.to_unit(first.designs[best]), self.stream(0, 5))
        return Tried.joined(tried)

    def cheapest(
        self, starters: Tensor, bound: Score, sure: bool, stream: Stream, effort: float
    ) -> Tried:
        """Designs whose costly `bound` is at most 0, in order of a cost that is `sure` or hoped."""

        def judged(designs: Tensor, by: Score = bound) -> Tried:
            return self.judged(designs, lambda x: by(x)[:, None].expand(-1, 2))

        def ranks(unit: Tensor, bar: Tensor) -> Tensor:
            designs = self.space.from_unit(unit[0])
            own = self._ranks(judged(designs, lambda x: 0 * x[:, 0]), DOUBT)[:, int(sure)]
            if (cheaper := own < bar[0]).any():
                tried.append(judged(designs[cheaper]))
                own[cheaper] = self._ranks(tried[-1], DOUBT)[:, int(sure)]
            return own[None]

        tried = [judged(starters)]
        if not self.space.enumerable:
            # The best starters alone may all but coincide, and would then take no step.
            order = self._ranks(tried[0], DOUBT)[:, int(sure)].argsort(stable=True)
            members = starters[order[:: max(1, len(order) // (2 * MEMBERS))][:MEMBERS]]
            evolve(ranks, self.space.to_unit(members)[None], stream, effort, self._alike)
        return Tried.joined(tried).cheapest(sure)

    @property
    def _alike(self) -> float:
        """A difference of ranks that no longer counts. Discrete designs tie long before the end."""
        centre, spread = self._ruler
        size = abs(self._bar) / spread if self.costs.simulated is None else 0.0
        slope = 1 / math.hypot(1, (self._bar - centre) / spread)
        return 0.0 if self.space.stepped else _ALIKE * min(1.0, max(size, _LEAST_UNIT)) * slope

    def _ranks(self, tried: Tried, hope: float) -> Tensor:
        """With a simulated cost that might be less by `hope` standard deviations."""
        return tried.ranks(*self._ruler, hope)

    @cached_property
    def _ruler(self) -> tuple[float, float]:
        """The centre and the spread of the costs."""
        low, centre, high = self._quartiles.tolist()
        return centre, max(high - low, 1e-12 * abs(centre), 1e-300)

    @cached_property
    @no_autograd
    def _spread(self) -> Tried:
        stream = self.stream(0, 4)
        every = self.problem.every_design(stream)
        designs = self.spread(_FIRST, stream) if every is None else every[0]
        return self.judged(designs, self._lone.quick_interval)

    @cached_property
    def _quartiles(self) -> Tensor:
        costs = self._spread.costs
        return costs[costs.isfinite()].quantile(costs.new_tensor([0.25, 0.5, 0.75]))

    @cached_property
    @no_autograd
    def tried(self) -> Tried:
        if self.space.enumerable:
            return self._spread
        first = [self._spread]
        if len(self._seen):
            # A call tells a design as it was made, which need not be one that can be ordered.
            seen = self.space.from_unit(self.space.to_unit(self._seen).clamp(0, 1))
            first.append(self.judged(seen, self._lone.quick_interval))
        return self._searched(Tried.joined(first))

    @cached_property
    @no_autograd
    def incumbent(self) -> Tried:
        """Of one design, or of none."""
        if len((sure := self.tried.cheapest(sure=True).evenly(_CHECKED)).costs) == 0:
            return sure
        checked = self.judged(sure.designs, self._lone.interval)
        return checked.cheapest(sure=True).take(slice(1))

    @cached_property
    def _bar(self) -> float:
        """The cost to beat."""
        return min(self.incumbent.bounds()[:, 1].tolist(), default=math.inf)

    def gain(self, best: Tried, tried: Tried) -> tuple[float, float]:
        """How much better than the best a design might be: in the user's units, and relatively."""
        hoped = torch.cat([best.bounds()[:1, 0], tried.cheapest(sure=False).bounds()[:1, 0]]).min()
        ends = torch.cat([best.bounds()[:1, 1], hoped[None], self._quartiles[::2]])
        counted, hoped, low, high = self.costs.stated(ends).tolist()
        gain, spread = abs(counted - hoped), abs(high - low)
        unit = max(min(abs(counted), spread), _LEAST_UNIT * spread) or abs(counted)
        return gain, gain / unit if unit else math.inf if gain else 0.0

    @cached_property
    def rough_objective(self) -> float:  # type: ignore[override]
        return min(self.costs.stated(self.incumbent.costs).tolist(), default=math.nan)

    @cached_property
    def rough_error(self) -> float:
        return self.gain(self.incumbent, self.tried)[1] if math.isfinite(self._bar) else math.inf

    @cached_property
    @no_autograd
    def points(self) -> IntegrationPoints:
        tried, spread = self.tried, self._spread
        if len(tried.cheapest(sure=False).designs) == 0:
            return self.whole.points
        low, high = tried.ends.unbind(-1)
        log_chances = log_cdf(-DOUBT * (low + high) / (high - low).clamp_min(1e-300))
        worst = float(tried.costs[tried.costs.isfinite()].max() + self._quartiles.diff().sum())
        log_better, gains = _improvement(min(self._bar, worst) - tried.costs, tried.sd)
        # If none is better, the designs that qualify are still the ones to make sure of.
        gains = gains / gains.max().clamp_min(1e-300) + 1e-100 * tried.costs.isfinite().double()
        size, stream = PARTICLES, self.stream(0, 6)
        log_chances = log_chances + log_better
        if self.costs.simulated is not None:
            log_expected = gains.log() + log_chances
            gains = gains * (_GREED * (log_expected - log_expected.max())).exp()
        designs, weights = thinned(tried.designs, gains, size, stream, log_chances)
        each = torch.full_like(spread.costs, 1 / len(spread.costs))
        inside = float(each[spread.ends.sum(-1) <= 0].sum())
        volume = inside or float((low + high <= 0).any()) * float(each[0]) / 2
        kept = weights > 0
        return IntegrationPoints(
            designs[kept], weights[kept] / weights.sum(), spread.designs, each, volume, 0.0
        )

    def to_audit(self, inside: bool, size: int, stream: Stream) -> tuple[Tensor, Tensor]:
        """The incumbent, under other uncertain values; or designs that would be better."""
        if inside and self.problem.uncertainty is not None and math.isfinite(self._bar):
            return self.incumbent.designs, torch.ones_like(self.incumbent.costs)
        cloud, weights = self.whole.to_audit(False, size, stream)
        if self.costs.simulated is None:
            weights = weights * ((self.costs.moments(cloud)[0] < self._bar) + 1e-6)
        return cloud, weights


def _improvement(savings: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    """Of normal savings: the log chance that each is positive, and its mean if it is."""
    scores = (savings / sd.clamp_min(1e-300)).clamp(-30, 30)
    mean = savings.clamp_min(0).where(sd == 0, sd * (scores + 1 / mills_ratio(-scores)))
    return log_cdf(scores).where(sd > 0, 0.0), mean.maximum(savings)
