"""The posterior of a failure set: a feasible set's, with its sides swapped and another measure.

The margin stays that of the good outputs, since the criteria value both sides alike.
"""

import math
from dataclasses import replace
from functools import cached_property

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream, no_autograd
from botorch_feasible.posterior.base import PATHS, FeasiblePosterior
from botorch_feasible.posterior.charts import ShiftedChart, WideChart
from botorch_feasible.posterior.integration import IntegrationPoints, integration_points, on_cube
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.problems import FailureSet, Problem
from botorch_feasible.problems.failure import LEAST_PROBABILITY, radius_of
from botorch_feasible.problems.immutable import bare_copy
from botorch_feasible.problems.scores import REACH, ScoreBox
from botorch_feasible.sampling.likeliest import Ascent, best_apart, distinct
from botorch_feasible.sampling.subset import subset_simulation

# A way to fail matters if it has this share of the probability. No call goes much further out.
_MATTERS = 0.02
# A careful search's first sample, its particles, and its moves per stage.
_FIRST, _PARTICLES, _MOVES = 4096, 768, 5
# A sample that must reach the doubt, and its best, from which so many ascents start otherwise.
_PROBES, _SHORTLIST, _ASCENTS = 512, 64, 16
# Their steps and longest stride; and the shares of the way to their ends at which centres lie,
# since a little doubt in the law's bulk can outweigh all of it in a tail.
_STEPS, _STRIDE, _WAY = 3, 2.0, (0.0, 0.5, 1.0)
# Results that no criterion chose, for each input and once more.
_PER_INPUT = 4
# One call of two values leaves 1.3 deviations to its limit. So from the first number on, such a
# margin is moved away by the second times the square of the rest.
_IN_DOUBT, _FIRMNESS = 1.0, 40.0
# A covariance is rounded by about so many floors.
_FLOORS = 4.0
# Paths behind a rough error.
_ROUGH_PATHS = 128


class FailurePosterior(FeasiblePosterior):
    """Its designs are values of the uncertain inputs, and its volumes are probabilities."""

    problem: FailureSet
    space: ScoreBox

    @staticmethod
    def serves(problem: Problem) -> bool:
        return isinstance(problem, FailureSet)

    @cached_property
    def chart(self) -> WideChart:
        return WideChart(self.problem.source)

    def margin(self, designs: Tensor) -> Margin:
        """Of an outcome of two values, the doubt that no call could remove does not count.

        A normal law doubts even the calls that passed, and the law's bulk outweighs any tail.
        """
        margin = super().margin(designs)
        two_valued = [scale.two_valued and not scale.blur for scale in self.kriging.scales]
        if not any(two_valued):
            return margin
        above = -torch.where(margin.upper.isfinite(), margin.upper, margin.lower)
        beyond = (above.abs() - _IN_DOUBT).clamp(0, 1) * above.new_tensor(two_valued)
        return margin.moved(_FIRMNESS * beyond.square() * above.sign())

    def value(self, designs: Tensor) -> Tensor:
        return -self.in_blocks(super().value, designs)

    def qualifies(self, designs: Tensor) -> Tensor:
        return ~self.contains(designs)

    def _ends(self, margin: Margin, width: float) -> Tensor:
        return -super()._ends(margin, width).flip(-1)

    def probability(self, designs: Tensor, paths: int = PATHS) -> Tensor:
        return self.in_blocks(lambda part: self.margin(part).log_probability()[1].exp(), designs)

    def depth(self, designs: Tensor) -> Tensor:
        return -super().depth(designs)

    def changes(self, designs: Tensor, weights: Tensor, count: int, stream: Stream) -> Tensor:
        """By how much each of `count` paths moves the probability, at these weighted points."""
        margin = self.margin(designs)
        # Near its rounding floor a covariance has lost its correlations, and errors would cancel.
        lost = (_FLOORS * self.kriging.floor / margin.sd.square()).clamp(max=1)
        common = stream.normal(count, 1, lost.shape[1]) * lost.sqrt()
        today, along = (
            margin.depth(),
            margin.depth(margin.draw(count, stream) * (1 - lost).sqrt() + common),
        )
        return ((along < 0).double() - (today < 0).double()) @ weights

    def scouted(self, stream: Stream) -> tuple[Tensor, Tensor]:
        """Weighted scores of the whole law, dense towards the failures and where they may be."""
        score = on_cube(self, lambda designs: self.interval(designs)[:, 0])
        start = stream.sobol(_FIRST, self.chart.dim), 1.0
        samples = subset_simulation(score, start, _PARTICLES, _MOVES, stream)
        unit = torch.cat([sample.points for sample in samples])
        weights = torch.cat([sample.weights for sample in samples]) * self.chart.density(unit)
        return self.chart.scores(unit), weights

    @cached_property
    def _found(self) -> IntegrationPoints:
        searched = bare_copy(self)
        searched.chart = self._chart_with_doubt(self.stream(0, 3))
        return integration_points(searched, self.stream(0))

    @no_autograd
    def _chart_with_doubt(self, stream: Stream) -> WideChart:
        """The wide one if a sample of it may fail; else shifted to the likeliest such points."""
        law = self.chart.law

        def violation(scores: Tensor) -> Tensor:
            return -self.interval(law.from_scores(scores))[:, 0]

        if not any(law.smooth):
            return self.chart
        scores = self.chart.scores(stream.sobol(_PROBES, self.chart.dim))
        worst, index = violation(scores).topk(_SHORTLIST)
        if worst[0] >= 0:
            return self.chart
        starts = best_apart(scores[index], worst[None], _ASCENTS)[0]
        smooth = starts.new_tensor(law.smooth)
        ends = Ascent(violation, starts, smooth).turned(1).settled(_STEPS, _STRIDE).points * smooth
        ends = ends[ends.norm(dim=-1).argsort()]
        ends = ends.renorm(2, 0, -float(ndtri(self.chart.negligible)))
        ends = ends[distinct(ends, 1.0, _ASCENTS)]
        return ShiftedChart(law, torch.cat([share * ends for share in _WAY]))

    @cached_property
    @no_autograd
    def _change(self) -> float:
        """The mean size of a path's."""
        found = self._found
        return float(
            self.changes(found.designs, found.weights, _ROUGH_PATHS, self.stream(0, 2)).abs().mean()
        )

    @cached_property
    def points(self) -> IntegrationPoints:
        found = self._found
        if found.volume >= LEAST_PROBABILITY:
            return replace(found, evidence=0.0)
        sure = self._change < LEAST_PROBABILITY
        return replace(found, volume=0.0, evidence=math.inf if sure else 0.0)

    @cached_property
    def rough_error(self) -> float:
        """Of the probability, in which errors along the boundary partly cancel."""
        return self._change / self.points.volume if self.points.volume else math.inf

    @cached_property
    def reach(self) -> float:
        """The length of the scores within which failures matter."""
        probability = max(self.points.volume, self._change, LEAST_PROBABILITY)
        return radius_of(-float(ndtri(_MATTERS * min(probability, 1.0))), self.chart.dim)

    @property
    def least_spread(self) -> int:  # type: ignore[override]
        """They need to cover directions only, of which few inputs have few."""
        return min(FeasiblePosterior.least_spread, _PER_INPUT * (self.problem.dim + 1))

    def design_at(self, unit: Tensor) -> Tensor:
        scores = (unit - 0.5) * (2 * REACH)
        free = scores * scores.new_tensor(self.problem.continuous)
        beyond = (free.square().sum(-1, keepdim=True) / self.reach**2).clamp_min(1)
        return self.space.at(scores + free * (beyond.rsqrt() - 1))

    def spread(self, size: int, stream: Stream) -> Tensor:
        return self._shell(0.0, 1.0, size, stream)

    def to_audit(self, inside: bool, size: int, stream: Stream) -> tuple[Tensor, Tensor]:
        """Only where no failure is foreseen: in the bulk of the law, or as far out as matters."""
        cloud = self._shell(*((0.0, 0.75) if inside else (0.85, 1.0)), size, stream)
        return cloud, self.qualifies(cloud).double() + 1e-6

    def _shell(self, inner: float, outer: float, size: int, stream: Stream) -> Tensor:
        """Values whose scores lie between these shares of the reach."""
        directions = torch.nn.functional.normalize(stream.normal(size, self.chart.dim), dim=-1)
        lengths = (inner**2 + (outer**2 - inner**2) * stream.uniform(size, 1)).sqrt()
        return self.chart.law.from_scores(self.reach * lengths * directions)
