"""Rules that turn a belief into one set: the plug-in rule, and the Vorob'ev expectation."""

import math
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.estimate.search import draw, extent
from botorch_feasible.numerics.vorobev import vorobev_level
from botorch_feasible.problems import QuantileSet
from botorch_feasible.sampling import Cloud, survey
from botorch_feasible.sampling.doubt import on_cube

# Designs in doubt that set the Vorob'ev level, and the precision of their weights.
_DOUBTFUL, _PRECISION = 4096, 0.04
# The most points of the plug-in set that are judged again.
_JUDGED = 8192
# A probability nearer than this to 0 or 1 is beyond what sample paths resolve.
_RESOLVED = 1e-3
# The effort of a rule that needs sample paths at each design.
_PATH_EFFORT = 0.125


class Estimator:
    """The plug-in rule: the set of the posterior mean. The other rules override it.

    Designs are `N x d`, allowed, and in the user's units.

    Attributes:
        level: the probability by which another rule is defined.
        effort: the share of the usual searching that its `value` can afford.
    """

    level: float | None = None
    effort = 1.0

    def __init__(self, assessment: Assessment) -> None:
        self.assessment = assessment

    @property
    def title(self) -> str:
        return "Estimate"

    def value(self, designs: Tensor) -> Tensor:
        """N values that pass through 0 on the boundary, and are negative inside."""
        return self.assessment.belief.value(designs)

    def contains(self, designs: Tensor) -> Tensor:
        return self.assessment.belief.contains(designs)

    @property
    def cloud(self) -> Cloud:
        """Weighted points of the set, in the unit cube."""
        return self.assessment.cloud

    @property
    def misclassified(self) -> float:
        """The expected share of the box on which it is wrong, on the belief's nodes."""
        return self.assessment.misclassified

    @property
    def deviation(self) -> float:
        """The same, with what finer nodes could still move."""
        return self.misclassified + self.assessment.node_error * self.assessment.cloud.volume

    @property
    def expected_error(self) -> float:
        return self.assessment.expected_error

    @cached_property
    @torch.no_grad()
    def extent(self) -> Tensor:
        """The `2 x d` bounds of a set that is not empty, in the unit cube."""
        return extent(self.cloud, self.assessment.stream(5), self.effort)


class Derived(Estimator):
    """A rule whose set is another than the plug-in one, and so has an error of its own."""

    @property
    def expected_error(self) -> float:
        return self.deviation / self.cloud.volume if self.cloud.volume > 0 else math.inf


class Vorobev(Derived):
    """The likeliest designs, as many as make up the expected volume (Chevalier et al., 2013)."""

    level: float

    @torch.no_grad()
    def __init__(self, assessment: Assessment) -> None:
        super().__init__(assessment)
        if isinstance(assessment.belief.problem, QuantileSet):
            self.effort = _PATH_EFFORT
        size = int(self.effort * _DOUBTFUL)
        self._doubt = doubt = survey(assessment.belief, assessment.stream(6), size, _PRECISION)
        self._probabilities = p = assessment.belief.probability(doubt.points)
        # Sure designs count alike in both volumes, so those in doubt settle the level.
        level = vorobev_level(p, doubt.weights) if (p * (1 - p)).max() > _RESOLVED else 0.5
        self.level = min(max(level, _RESOLVED), 1 - _RESOLVED)

    @property
    def title(self) -> str:
        return f"Vorob'ev expectation (level {self.level:.2f})"

    def value(self, designs: Tensor) -> Tensor:
        return self.level - self.assessment.belief.probability(designs)

    def contains(self, designs: Tensor) -> Tensor:
        return self.value(designs) <= 0

    @cached_property
    @torch.no_grad()
    def cloud(self) -> Cloud:
        """The plug-in set's points that stay, and those in doubt that join them."""
        belief, whole, doubt = self.assessment.belief, self.assessment.cloud, self._doubt
        score = on_cube(belief, self.value)
        join = (self._probabilities >= self.level) & ~belief.contains(doubt.points)
        points, weights = belief.space.to_unit(doubt.points[join]), doubt.weights[join]
        if whole.volume > 0:
            judged = draw(whole, int(self.effort * _JUDGED), self.assessment.stream(7))
            stay = judged[score(judged) <= 0]
            each = weights.new_full((len(stay),), whole.volume / len(judged))
            points, weights = torch.cat([stay, points]), torch.cat([each, weights])
        return Cloud(score, points, weights)

    @property
    def misclassified(self) -> float:
        p = self._probabilities
        return float(self._doubt.weights @ torch.where(p >= self.level, 1 - p, p))
