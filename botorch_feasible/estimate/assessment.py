"""Rules that turn a posterior into one set, and the plug-in one: the set of the posterior mean."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import median_low
from typing import ClassVar, NamedTuple

from torch import Tensor

from botorch_feasible.estimate.search import extent
from botorch_feasible.estimate.shunned import Shunned
from botorch_feasible.models.record import Record
from botorch_feasible.numerics.progress import stage
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.posterior import IntegrationPoints, SetPosterior
from botorch_feasible.posterior.base import PATHS, PILOTS
from botorch_feasible.posterior.integration import (
    allowed_start,
    integration_points,
    on_cube,
    thinned,
    verdict_on_cube,
)
from botorch_feasible.problems import Observations
from botorch_feasible.sampling import WeightedSample
from botorch_feasible.sampling.importance import FIRST, find, measure

#: Of the claims in a summary, and of the best design by which a study stops.
LEVEL = 0.95
# Nodes are refined until they displace this share of the model's own error, or of the set.
_NODE_SHARE, _NEGLIGIBLE = 0.1, 1e-4
# Designs in doubt over which the expected error is summed, and the precision of their weights.
_DOUBTFUL, _PRECISION = 256, 0.07
# A volume may take far more points than these, which are enough for all that follows.
_MOST_POINTS = 8192
# Weighted designs on which the volume of a thin layer is measured.
LAYER = 64
# The share of a crash's standard deviation that a promise counts. A normal law doubts even the
# calls that ran, so all of it would leave little of the set; this holds about design by design.
_CRASH_DOUBT = 0.6


class Evidence(NamedTuple):
    """What a study knows besides its model.

    Attributes:
        scores: `k x p` errors of the newest predictions, in the model's standard deviations.
        errors: the rough expected errors of the last few fits before this one.
    """

    calls: Observations
    suspects: list[int]
    scores: Tensor
    errors: Sequence[float] = ()


class Estimator(ABC):
    """A rule's set, measured. Designs are `N x d`, allowed, and in the user's units.

    Each figure is computed on first use, from a random stream of its own.

    Attributes:
        level: the probability by which the rule is defined, if it has one.
        effort: the share of the usual searching that its `value` can afford.
    """

    assessment: Assessment
    title = "Estimate"
    level: float | None = None
    effort = 1.0

    @abstractmethod
    def value(self, designs: Tensor) -> Tensor:
        """N values that pass through 0 on the boundary, and are negative inside."""

    def contains(self, designs: Tensor) -> Tensor:
        return self.value(designs) <= 0

    @cached_property
    @abstractmethod
    def sample(self) -> WeightedSample:
        """Of the set, in the unit cube."""

    @cached_property
    @abstractmethod
    def misclassified(self) -> float:
        """The expected share of the box on which it is wrong, on the posterior's nodes."""

    @property
    def deviation(self) -> float:
        """The same, with what finer nodes could still move and what one fit may overlook."""
        whole = self.assessment
        return self.misclassified + (whole.node_error + whole.luck) * whole.sample.volume

    @property
    def expected_error(self) -> float:
        """That as a share of the set; infinite if no design is found."""
        return self.deviation / self.sample.volume if self.sample.volume > 0 else math.inf

    @cached_property
    @stage("finding the extent of the set")
    def extent(self) -> Tensor:
        """The `2 x d` bounds of a set that is not empty, in the unit cube."""
        return extent(self.sample, self.assessment.stream(5), self.effort)


class Assessment(Estimator):
    """The plug-in set of a posterior whose `coarse` nodes serve to find it."""

    _kinds: ClassVar[dict[type[SetPosterior], type[Assessment]]] = {}

    def __init_subclass__(cls, of: type[SetPosterior] | None = None) -> None:
        if of is not None:
            Assessment._kinds[of] = cls

    @staticmethod
    def of(coarse: SetPosterior, evidence: Evidence | None = None) -> Assessment:
        """Of the subclass for this kind of posterior, if it has one."""
        kinds = (kind for of, kind in Assessment._kinds.items() if isinstance(coarse, of))
        return next(kinds, Assessment)(coarse, evidence)

    #: The most that outputs could add to the set, of which the model knows nothing.
    blind = 0.0

    def __init__(self, coarse: SetPosterior, evidence: Evidence | None = None) -> None:
        self.coarse, self.stream, self.assessment = coarse, coarse.stream, self
        self.evidence = evidence

    def about(self, posterior: SetPosterior) -> Assessment:
        """Of another posterior of the same model, to which the earlier errors do not belong."""
        return Assessment.of(posterior, self.evidence and self.evidence._replace(errors=()))

    @cached_property
    def shunned(self) -> Shunned:
        if self.evidence is None:
            return Shunned.nothing(self.coarse.space)
        return Shunned.among(self.evidence.calls, self.evidence.suspects, self.posterior)

    @cached_property
    @no_autograd
    def _records(self) -> list[list[Record]]:
        """For each process: of its left-out errors, which flatter it, and of its predictions.

        One of two values has none: a normal law doubts even the results that it has seen.
        """
        kriging, records = self.coarse.kriging, []
        for i, (process, scores) in enumerate(
            zip(kriging.processes, kriging.left_out_scores, strict=True)
        ):
            own = [] if process.scale.two_valued else [scores]
            if own and self.evidence is not None and len(self.evidence.scores):
                foreseen = self.evidence.scores[:, self.coarse.outputs]
                own.append(foreseen.flatten() if kriging.coupled else foreseen[:, i])
            records.append(list(map(Record, own)))
        return records

    def caution(self, level: float | None, places: int = 1) -> Tensor:
        """Each process's `Record.widening`, by the worse of its records.

        That is for a promise at `level` which may fail at any of so many independent `places`.
        """
        tail = None if level is None else (1 - level) / places
        factors = [max((r.widening(tail) for r in own), default=1.0) for own in self._records]
        if self.coarse.crashes is not None and level is not None:
            factors[-1] = _CRASH_DOUBT
        return self.coarse.kriging.spread.new_tensor(factors)

    @cached_property
    @no_autograd
    @stage("refining the uncertain inputs")
    def _refined(self) -> tuple[SetPosterior, float]:
        if self.coarse.nodes.exact:
            return self.coarse, 0.0
        rough = self.coarse.points
        distance = self.coarse.value(rough.box_designs).abs()
        thickness = float(distance.kthvalue(min(LAYER, len(distance)))[0])

        def displaced(shift: float) -> float:
            layer = max(shift, thickness, 1e-300)
            both_sides = float(rough.box_weights[distance <= layer].sum()) * shift / layer
            return both_sides / 2 / max(rough.volume, both_sides / 2, 1e-300)

        negligible = max(_NEGLIGIBLE, _NODE_SHARE * self.coarse.rough_error if rough.volume else 0)
        doubtful = rough.designs[self.stream(1).permutation(len(rough.designs))]
        fine, error = self.coarse.refined(doubtful, displaced, negligible)
        if self.evidence is not None:
            calls = self.evidence.calls
            error += displaced(fine.extrapolated(doubtful[:PILOTS], calls.X[calls.answered]))
        return fine, error

    @property
    def posterior(self) -> SetPosterior:
        """On nodes fine enough for an answer."""
        return self._refined[0]

    @property
    def node_error(self) -> float:
        """The share of the set that finer nodes could still move."""
        return self._refined[1]

    @property
    def luck(self) -> float:
        """By how much this fit claims less error than the last few: one is often too sure."""
        if self.evidence is None or not self.evidence.errors or self.sample.volume == 0:
            return 0.0
        own = self.misclassified / self.sample.volume + self.node_error
        return max(0.0, median_low([*self.evidence.errors, own]) - own)

    def value(self, designs: Tensor) -> Tensor:
        return self.posterior.value(designs)

    def contains(self, designs: Tensor) -> Tensor:
        return self.posterior.contains(designs)

    @cached_property
    @no_autograd
    @stage("measuring the set")
    def sample(self) -> WeightedSample:
        stream, coarse, fine = self.stream(2), self.coarse, self.posterior
        verdict = verdict_on_cube(fine, fine.contains)
        if (every := coarse.problem.every_design(stream)) is not None:
            (designs, weights), inside = every, fine.contains(every[0])
            return WeightedSample(verdict, coarse.space.to_unit(designs[inside]), weights[inside])
        start = allowed_start(coarse, FIRST, stream)
        particles = find(on_cube(coarse, coarse.value), start, stream)
        if fine is not coarse and (verdict(particles) <= 0).double().mean() < 0.2:
            # The set has moved with the nodes, or exists only on the finer ones.
            particles = find(on_cube(fine, fine.value), start, stream)
        found = measure(on_cube(fine, fine.value), particles, stream, verdict)
        if len(found.points) <= _MOST_POINTS:
            return found
        points, weights = thinned(found.points, found.weights, _MOST_POINTS, stream)
        return replace(found, points=points, weights=weights * found.volume / weights.sum())

    @cached_property
    @stage("finding what is in doubt")
    def points(self) -> IntegrationPoints:
        """Of the fine posterior, with weights that can be trusted."""
        return integration_points(self.posterior, self.stream(3), _DOUBTFUL, _PRECISION)

    @cached_property
    @no_autograd
    @stage("weighing what is in doubt")
    def probabilities(self) -> Tensor:
        """Of being in the set, at `points`; fewer paths will do for a sum."""
        return self.posterior.widened(self.caution(None)).probability(
            self.points.designs, PATHS // 8
        )

    @cached_property
    @no_autograd
    def misclassified(self) -> float:
        return self.points.misclassified(self.contains(self.points.designs), self.probabilities)
