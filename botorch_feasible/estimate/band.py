"""A simultaneous band: how far to keep from the boundary, for a whole set to be right.

A design's *depth* is the number of standard deviations between its margin and the boundary. The
*inner set* of a width holds the designs that are at least so deep. A promise about all of them at
once needs a larger width than one about each, and by how much depends on how the model's errors
are correlated along the boundary. Joint posterior paths tell. All of it is
of the model as its record widens it.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.numerics.progress import stage
from botorch_feasible.posterior.integration import on_cube, verdict_on_cube
from botorch_feasible.problems.observations import firsts
from botorch_feasible.sampling import WeightedSample
from botorch_feasible.sampling.importance import weigh
from botorch_feasible.sampling.subset import subset_simulation

# A promise about a set fails at any of about so many independent places: along an input,
# and in all.
_PLACES_PER_INPUT, _PLACES = 7, 50
# Joint paths: and about how well they give a width at level 0.95.
_PATHS, _RESOLUTION = 2048, 0.05
# Designs this near in the unit cube share one error, which the paths' jitter would hide.
_ALIKE = 2e-3
# A quantile of the paths is read where at least so many lie beyond it, and extrapolated further.
_TAIL = 20
# The shallowest designs, which are always drawn.
_SHALLOWEST = 32
# A width this near the least that holds is accepted; and the most widths that are tried.
_TOLERANCE, _TRIALS = 0.15, 7
# So is one within this share of it, by which the needed width varies from one trial to the next.
_NOISE = 0.06
# An inner set with this share of the plug-in set is measured on that one's points.
_REUSED = 0.3
# With discrete inputs, the error of the nodes is taken to be at most so many times the model's.
_MOST_NODE_FACTOR = 10.0
# Particles that start the search for a smaller one, and the members that spare it.
_STARTERS, _ENOUGH = 1024, 128
# That search's particles and moves per stage, and the relative error of the set's volume.
_PARTICLES, _MOVES, _PRECISION = 512, 4, 0.03


class SimultaneousBand:
    """The inner sets for promises at `level`, about a set or a `lone` design.

    Designs are `N x d`, in the user's units.
    """

    def __init__(self, assessment: Assessment, level: float, lone: bool = False) -> None:
        self.assessment, self.level = assessment, level
        places = 1 if lone else min(_PLACES_PER_INPUT**assessment.coarse.space.dim, _PLACES)
        self.posterior = assessment.posterior.widened(assessment.caution(level, places))
        self.depth = self.posterior.depth
        self._complete = self.posterior.space.enumerable  # whether the sample has every design

    def upper_bound(self, designs: Tensor, width: float) -> Tensor:
        """At most 0 on the inner set. It is in spreads of the outputs, so smoother than `depth`."""
        return self.posterior.upper_bound(designs, width) / self.posterior.scale

    def value(self, designs: Tensor, width: float) -> Tensor:
        """`upper_bound`, made positive wherever the plug-in estimate says no, or is shunned."""
        bound = self.upper_bound(designs, width)
        return bound.where(self._taken(designs), bound.clamp_min(1e-300))

    def contains(self, designs: Tensor, width: float) -> Tensor:
        """Whether `value` is at most 0. The bound costs most, so it is asked last."""
        if (taken := self._taken(designs)).any():
            taken[taken.clone()] = self.upper_bound(designs[taken], width) <= 0
        return taken

    def _taken(self, designs: Tensor) -> Tensor:
        return self.posterior.contains(designs) & self.assessment.shunned.clear(designs)

    @cached_property
    def depths(self) -> Tensor:
        """Of the plug-in sample's points."""
        points = self.assessment.sample.points
        return self.depth(self.posterior.space.from_unit(points)) if len(points) else points[:, 0]

    def sample(self, width: float) -> WeightedSample:
        """Weighted points of the inner set."""
        whole = self.assessment.sample
        score = verdict_on_cube(self.posterior, partial(self.contains, width=width))
        clear = self.assessment.shunned.clear(self.posterior.space.from_unit(whole.points))
        kept = (self.depths >= width) & clear
        if self._complete or whole.weights[kept].sum() >= _REUSED * whole.volume:
            return WeightedSample(score, whole.points[kept], whole.weights[kept])
        stream = self.assessment.stream(8)
        return weigh(
            score, self.members(width).resample(_STARTERS, stream), stream, 0.0, _PRECISION
        )

    def members(self, width: float) -> WeightedSample:
        """The same with rough weights, and without the plug-in verdict: far cheaper."""
        sampled = self.assessment.sample.volume > 0 and not self._complete
        if sampled and (self._known[2] >= width).sum() < _ENOUGH:
            self._deepen(width)
        points, weights, depths = self._known
        score = on_cube(self.posterior, partial(self.upper_bound, width=width))
        return WeightedSample(score, points[depths >= width], weights[depths >= width])

    @cached_property
    def _known(self) -> tuple[Tensor, Tensor, Tensor]:
        """Points of the plug-in set, with their weights and depths. Each search adds to them."""
        return self.assessment.sample.points, self.assessment.sample.weights, self.depths

    def _deepen(self, width: float) -> None:
        """Replaces the deepest known points by those of a search that goes on from them."""
        (points, weights, depths), stream = self._known, self.assessment.stream(8, 1)
        # Observations make narrow peaks of depth, which a search by `value` would not climb.
        deeper = on_cube(self.posterior, lambda designs: width - self.depth(designs))
        deep, rest = depths.argsort(descending=True).tensor_split([_STARTERS])
        starters = WeightedSample(deeper, points[deep], weights[deep])
        start = starters.resample(_STARTERS, stream), starters.volume
        found, shells = subset_simulation(deeper, start, _PARTICLES, _MOVES, stream)
        added = torch.cat([found.points, shells.points])
        self._known = (
            torch.cat([added, points[rest]]),
            torch.cat([found.weights, shells.weights, weights[rest]]),
            torch.cat([width - deeper(added), depths[rest]]),
        )

    def calibrate[Shape](
        self, build: Callable[[float], tuple[Shape, Tensor] | None]
    ) -> tuple[Shape, float] | None:
        """The largest of a family of shapes that is wholly in the set at `level`.

        Args:
            build: from a width to a shape in that inner set and the designs at which it would
                first fail; None if it finds no shape.

        Returns:
            The shape and its width, or None if none holds.
        """
        least = low = lone_width(self.level)
        high, best, width = math.inf, None, least + 1
        for trial in range(_TRIALS):
            built = build(width)
            needed = low if built is None else max(least, self._needed(built[1], width))
            near = max(_TOLERANCE, _NOISE * needed)
            if needed > width:
                low = width
            else:
                high, best = width, best if built is None else (built[0], width)
                if built is not None and width <= needed + near:
                    break
            if high - low < near:
                break
            # The needed width is noisy, so each miss aims further beyond it.
            width = needed + (trial + 1) * near / 2
            if built is None or not low < width < high:
                width = (low + high) / 2
        return best

    def holds(self, designs: Tensor) -> bool:
        """Whether these designs are in the set together at `level`, as far as paths resolve it.

        Paths tell only what the others add to the shallowest, so that their noise cancels.
        """
        ranked = designs[self.depth(designs).argsort()]
        unit = self.posterior.space.to_unit(ranked)
        cells = ((unit - unit[0]) / _ALIKE).round().unique(dim=0, return_inverse=True)[1]
        designs, depths, falls = self._drawn(ranked[firsts(cells).unique()])
        own = depths[0].minimum(torch.special.ndtri(self.posterior.probability(designs[:1])[0]))
        added = self._together(falls - (depths - depths[0])) - _worst(falls[:, :1], self.level)
        # A quantile's falls can be far larger than its unit of depth.
        added *= self._node_factor / max(1.0, float(falls[:, 0].std()))
        return lone_width(self.level) + added <= float(own) + _RESOLUTION

    def _needed(self, designs: Tensor, width: float) -> float:
        """The width at which these designs of the inner set of `width` would hold together."""
        _, depths, falls = self._drawn(designs)
        return self._together(falls - (depths - width).clamp_min(0)) * self._node_factor

    @stage("drawing sample paths")
    def _drawn(self, designs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The N designs that joint paths afford, shallowest first, their depths, `S x N` falls."""
        posterior, stream = self.posterior, self.assessment.stream(9)
        depths, order = posterior.depth(designs).sort()
        count = min(len(designs), posterior.capacity)
        shuffled = stream.permutation(max(0, count - _SHALLOWEST)) + _SHALLOWEST
        drawn = torch.cat([torch.arange(count - len(shuffled), device=posterior.device), shuffled])
        designs = designs[order[drawn]]
        return designs, depths[drawn], posterior.falls(designs, _PATHS, stream)

    def _together(self, falls: Tensor) -> float:
        """The fall that none of the designs exceeds at `level`, those not drawn included."""
        needed = _worst(falls, self.level)
        # What three quarters of the designs add to the first, those never drawn may add again.
        unseen = needed - _worst(falls[:, : max(_SHALLOWEST, falls.shape[1] // 4)], self.level)
        return needed + unseen

    @cached_property
    def _node_factor(self) -> float:
        """By how much the error of the nodes widens that of the model."""
        assessment = self.assessment
        moved = assessment.node_error * assessment.sample.volume
        # Between discrete values there may be no design in doubt, by which to measure the model.
        least = moved / _MOST_NODE_FACTOR if self.posterior.space.stepped else 1e-300
        return math.hypot(1, moved / max(assessment.misclassified, least)) if moved else 1.0


def lone_width(level: float) -> float:
    """The width that one design needs by itself. An inner set never exceeds the plug-in one."""
    return max(0.0, float(ndtri(level)))


def _worst(falls: Tensor, level: float) -> float:
    """The `level` quantile, over the paths, of the largest of their `S x N` falls."""
    resolved = min(level, 1 - _TAIL / len(falls))
    return float(falls.amax(-1).quantile(resolved)) + float(ndtri(level) - ndtri(resolved))
