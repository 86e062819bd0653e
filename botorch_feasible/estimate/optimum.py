"""The best design that qualifies, and how much might still be gained."""

import math
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import LEVEL, Assessment, Evidence
from botorch_feasible.estimate.band import lone_width
from botorch_feasible.estimate.retreat import ever_deeper, way_between
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.posterior import OptimumPosterior, SetPosterior
from botorch_feasible.posterior.base import PILOTS
from botorch_feasible.posterior.optimum import Tried
from botorch_feasible.sampling import WeightedSample

# The search finds wherever the model is too hopeful, so its promise may fail at so many places.
_PLACES = 4
# The designs of the rough search from which the careful one starts, and that one's effort.
_STARTERS, _EFFORT = 192, 1.5
# Of the designs that it finds, so many have their depth taken.
_SOUNDED = 256
# Standard deviations to spare, since those of a model that is nearly exact are partly rounding.
_SPARE = 0.3


class Best(NamedTuple):
    """A design, its objective, and by how much a design that might qualify is better.

    Attributes:
        doubt: the objective's standard deviation, if it is simulated.
        gain, share: in the objective's units, and as the stop rule takes it.
    """

    design: Tensor
    objective: float
    doubt: float
    gain: float
    share: float


class Optimum(Assessment, of=OptimumPosterior):
    """Its error is the best design's. What is known of the rest of the set is in `whole`."""

    coarse: OptimumPosterior

    def __init__(self, coarse: OptimumPosterior, evidence: Evidence | None = None) -> None:
        super().__init__(coarse, evidence)
        self._found: dict[float, Best | None] = {}

    @cached_property
    @no_autograd
    def whole(self) -> Assessment:
        return self.about(self.coarse.whole.aimed_at_doubt())

    @cached_property
    def sample(self) -> WeightedSample:
        return self.whole.sample

    @property
    def expected_error(self) -> float:
        return math.inf if (best := self.best(LEVEL)) is None else best.share

    @property
    def deviation(self) -> float:
        if self.sample.volume == 0:
            return self.whole.deviation
        return self.expected_error * self.sample.volume

    @cached_property
    @no_autograd
    def _refined(self) -> tuple[SetPosterior, float]:
        near = self.coarse.tried.cheapest(sure=True).spaced(PILOTS).designs
        designs = torch.cat([near, self.coarse.points.designs[: 2 * PILOTS]])
        calls = self.evidence and self.evidence.calls
        seen = designs[:0] if calls is None else calls.X[calls.answered]
        shuffled = designs[self.stream(1).permutation(len(designs))]
        return self.coarse.whole.refined_near(shuffled, seen), 0.0

    @no_autograd
    def best(self, level: float) -> Best | None:
        """None if no design is known to qualify with this probability."""
        if level not in self._found:
            self._found[level] = self._search(level)
        return self._found[level]

    def promises(self, designs: Tensor) -> Tensor:
        """Which designs are far enough inside for the usual level."""
        return self._bound(self._cautious(LEVEL), LEVEL, designs) <= 0

    def _cautious(self, level: float) -> SetPosterior:
        return self.posterior.widened(self.caution(level, _PLACES))

    def _bound(self, cautious: SetPosterior, level: float, designs: Tensor) -> Tensor:
        high = cautious.upper_bound(designs, lone_width(level) + _SPARE)
        return high.where(self.shunned.clear(designs), torch.inf)

    def _likely(self, cautious: SetPosterior, level: float, sure: Tried) -> Tried:
        """Some of these designs that reach the level, among them about the first that does."""
        if len(sure.designs) == 0:
            return sure
        sure = sure.take(ever_deeper(cautious.depth(sure.designs)))
        designs = sure.designs
        return sure.take(
            (cautious.probability(designs) >= level) & self.posterior.contains(designs)
        )

    def _search(self, level: float) -> Best | None:
        coarse, rough = self.coarse, self.coarse.tried
        if len(rough.cheapest(sure=False).designs) == 0:
            return None
        cautious, starters = self._cautious(level), rough.designs
        if not coarse.space.enumerable:
            near = [rough.cheapest(sure).spaced(_STARTERS).designs for sure in (False, True)]
            starters = torch.cat([*near, starters[:_STARTERS]])
        bound = partial(self._bound, cautious, level)
        sure = coarse.cheapest(starters, bound, True, self.stream(11), _EFFORT).evenly(_SOUNDED)
        if len((likely := self._likely(cautious, level, sure)).designs) == 0:
            return None
        if not torch.equal(likely.designs[0], sure.designs[0]):
            way = way_between(coarse.space, sure.designs[0], likely.designs[0])
            nearer = coarse.cheapest(way, bound, True, self.stream(11), 0.0)
            likely = Tried.joined([likely, self._likely(cautious, level, nearer)]).cheapest(True)
        hoped = coarse.cheapest(starters, self.posterior.lower_bound, False, self.stream(12), 1.0)
        mean, high = coarse.costs.stated(
            torch.stack([likely.costs[0], likely.bounds()[0, 1]])
        ).tolist()
        return Best(likely.designs[0], mean, abs(high - mean), *coarse.gain(likely, hoped))


class NearBest(Assessment):
    """The whole set, on the nodes and with the caution by which the best design was promised."""

    def __init__(self, optimum: Optimum) -> None:
        super().__init__(optimum.whole.coarse, optimum.whole.evidence)
        self._optimum = optimum

    @cached_property
    def _refined(self) -> tuple[SetPosterior, float]:
        return self._optimum.posterior, 0.0

    def caution(self, level: float | None, places: int = 1) -> Tensor:
        return self._optimum.caution(level, _PLACES)
