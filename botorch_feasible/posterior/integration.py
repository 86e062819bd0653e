"""Weighted designs where a set is in doubt, however small the set or thin the doubt.

The band in doubt is {low <= 0 <= high}, where low and high are the margin's confidence bounds.
Subset simulation reaches it through the wider bands {low <= c, -c <= high}. Late in a study it
is so thin that a walk would stick. Once a band straddles the boundary and is narrow, its
particles are therefore slid across it, into the true band, which scales their weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from botorch_feasible.numerics.optimize import with_gradient
from botorch_feasible.numerics.tensors import Stream, no_autograd
from botorch_feasible.problems import Problem
from botorch_feasible.problems.nodes import thin
from botorch_feasible.sampling.importance import weigh
from botorch_feasible.sampling.subset import subset_simulation
from botorch_feasible.sampling.walk import Score
from botorch_feasible.sampling.weighted import WeightedSample

# Designs within so many standard deviations of the boundary are in doubt.
DOUBT = 2.0
# Standard deviations by which the nearest design must miss. Sets that exist have reached 7.
SURELY_EMPTY = 12.0
# Particles, moves per stage (and one per 8 inputs), and the first sample: cost against coverage.
PARTICLES, _MOVES, _FIRST = 256, 3, 1024
# A band straddles the boundary when each side has this share of its particles.
_STRADDLING = 0.35
# Stages after that: each makes the slide three times shorter, and the walk stickier.
_FURTHER_STAGES = 2
# Secant steps of a slide.
_SLIDES = 3
# Stages of the search for the least sure design, when none is in doubt.
_UNSURE_STAGES = 8
# Beyond so many standard deviations from the boundary, a design is sure.
_SURE = 3.0


class Chart(Protocol):
    """A map from the unit cube to designs, in which sets are sought and measured: see `Box`."""

    @property
    def dim(self) -> int: ...

    @property
    def stepped(self) -> bool: ...

    @property
    def negligible(self) -> float:
        """The measure under which nothing needs to be sought."""

    def from_unit(self, unit: Tensor) -> Tensor: ...

    def density(self, unit: Tensor) -> Tensor: ...


class Verdicts(Protocol):
    """What is used here of a `SetPosterior`."""

    device: torch.device

    @property
    def problem(self) -> Problem: ...

    @property
    def chart(self) -> Chart: ...

    def value(self, designs: Tensor) -> Tensor: ...

    def interval(self, designs: Tensor, width: float = ...) -> Tensor: ...

    def quick_interval(self, designs: Tensor) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class IntegrationPoints:
    """Designs in the user's units, with weights that are shares of the box.

    Attributes:
        designs, weights: for integrals of anything that vanishes where the verdict is sure.
        box_designs, box_weights: a sample of all allowed designs, dense near the set.
        volume: of the plug-in estimate, roughly.
        evidence: if no design is in doubt or in the set, by how many standard deviations the
            nearest one misses; else 0.
    """

    designs: Tensor
    weights: Tensor
    box_designs: Tensor
    box_weights: Tensor
    volume: float
    evidence: float

    def misclassified(self, inside: Tensor, probabilities: Tensor) -> float:
        """The expected share of the box on which a rule errs that takes the designs `inside`."""
        return float(self.weights @ (inside.double() - probabilities).abs())

    def whole_box(self, posterior: Verdicts, stream: Stream) -> tuple[Tensor, Tensor]:
        """The weighted designs in doubt, and as many again that stand for all the others."""
        doubtful = posterior.interval(self.designs, _SURE).sign().prod(-1) < 0
        sure = posterior.interval(self.box_designs, _SURE).sign().prod(-1) > 0
        rest = thinned(self.box_designs[sure], self.box_weights[sure], len(doubtful), stream)
        return torch.cat([self.designs[doubtful], rest[0]]), torch.cat(
            [self.weights[doubtful], rest[1]]
        )


def on_cube(posterior: Verdicts, function: Callable[[Tensor], Tensor]) -> Score:
    """A score of designs as one of the unit cube, infinite where designs are forbidden."""
    return partial(_score, posterior, function)


def verdict_on_cube(posterior: Verdicts, contains: Callable[[Tensor], Tensor]) -> Score:
    """The same of a set: -1 inside it, and 1 outside."""
    return on_cube(posterior, partial(_side, contains))


def _side(contains: Callable[[Tensor], Tensor], designs: Tensor) -> Tensor:
    return 1 - 2 * contains(designs).double()


def _score(posterior: Verdicts, function: Callable[[Tensor], Tensor], unit: Tensor) -> Tensor:
    designs = posterior.chart.from_unit(unit)
    if posterior.problem.constraint is None:
        return function(designs)
    return function(designs).masked_fill(~posterior.problem.allowed(designs), torch.inf)


def allowed_start(posterior: Verdicts, size: int, stream: Stream) -> tuple[Tensor, float]:
    """Points that are uniform among the allowed ones of the cube, and the share that is."""
    if posterior.problem.constraint is None:
        return stream.sobol(size, posterior.chart.dim), 1.0
    return posterior.problem.constraint.sample(size, stream, posterior.chart.dim)


def _distance(ends: Tensor) -> Tensor:
    return torch.maximum(ends[:, 0], -ends[:, 1])


def _sigmas(posterior: Verdicts, designs: Tensor, careful: int, stream: Stream) -> Tensor:
    """Signed standard deviations from the boundary, by the full interval for some `careful` ones.

    These are drawn among the designs that are in the set or nearly so.
    """
    sigmas = _scores(posterior.quick_interval(designs))
    priority = sigmas.clamp_min(DOUBT) + stream.uniform(len(sigmas))
    chosen = priority.topk(min(careful, len(sigmas)), largest=False)[1]
    return sigmas.index_put((chosen,), _scores(posterior.interval(designs[chosen])))


def _scores(ends: Tensor) -> Tensor:
    """Signed standard deviations from the boundary, of `N x 2` intervals."""
    return DOUBT * ends.sum(-1) / ends.diff(dim=-1)[:, 0].clamp_min(1e-300)


@no_autograd
def integration_points(
    posterior: Verdicts, stream: Stream, size: int = PARTICLES, precision: float | None = None
) -> IntegrationPoints:
    """Finds where the posterior is in doubt.

    Args:
        size: about how many points.
        precision: the relative error wanted of the weights. By default they are good to a
            common factor of about 2, which no choice of candidates depends on.
    """
    if (every := posterior.problem.every_design(stream)) is not None:
        box, box_weights = designs, weights = every
    else:
        (box, box_weights), (designs, weights) = _searched(posterior, stream, size, precision)
    inside = posterior.value(box) <= 0
    sigmas = _sigmas(posterior, designs, 3 * size, stream)
    log_doubt = torch.special.log_ndtr(-sigmas.abs().clamp(max=1e6))
    designs, weights = thinned(designs, weights, size, stream, log_doubt)
    volume, least = min(1.0, float(box_weights[inside].sum())), float(sigmas.min())
    evidence = least if least > DOUBT and not inside.any() else 0.0
    return IntegrationPoints(designs, weights, box, box_weights, volume, evidence)


def _searched(
    posterior: Verdicts, stream: Stream, size: int, precision: float | None
) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """Weighted designs of the whole box, twice: dense near the set, and dense where in doubt."""
    moves = _MOVES + posterior.chart.dim // 8
    score = on_cube(posterior, lambda designs: _distance(posterior.quick_interval(designs)))
    start, straddled = allowed_start(posterior, max(_FIRST, 4 * size), stream), 0

    def spent(unit: Tensor, volume: float) -> bool:
        least = posterior.chart.negligible
        return least > 0 and volume * float(posterior.chart.density(unit).mean()) < least

    def narrow(unit: Tensor, volume: float) -> bool:
        nonlocal straddled
        # A slide needs a gradient.
        if straddled or (not posterior.chart.stepped and _straddles(posterior, unit)):
            straddled += 1
        return straddled > _FURTHER_STAGES or spent(unit, volume)

    band, shells = subset_simulation(score, start, size, moves, stream, narrow)
    if precision is not None:
        weighed = weigh(score, band.points, stream, band.threshold, precision)
        if len(weighed.points) >= len(band.points) // 4:
            kept = thinned(weighed.points, weighed.weights, 2 * len(band.points), stream)
            band = WeightedSample(score, *kept, band.threshold)
    box = designs, weights = _joined(posterior, band, shells)
    if band.threshold > 0 and straddled:
        designs, weights = _joined(posterior, _slid(posterior, band), shells)
    elif band.threshold > 0:
        # Nothing is in doubt, so the least sure designs are the ones to learn about.
        unsure = on_cube(posterior, lambda x: _scores(posterior.quick_interval(x)).abs() - DOUBT)
        stages = iter(range(_UNSURE_STAGES, 0, -1))
        other = subset_simulation(
            unsure, start, size, moves, stream, lambda *stage: next(stages) == 1 or spent(*stage)
        )
        designs, weights = _joined(posterior, band, shells, *other)
        weights = weights / 2
    return box, (designs, weights)


def _joined(posterior: Verdicts, *samples: WeightedSample) -> tuple[Tensor, Tensor]:
    unit, chart = torch.cat([sample.points for sample in samples]), posterior.chart
    weights = torch.cat([sample.weights for sample in samples])
    return chart.from_unit(unit), weights * chart.density(unit)


def _straddles(posterior: Verdicts, unit: Tensor) -> bool:
    share = float((posterior.value(posterior.chart.from_unit(unit)) <= 0).double().mean())
    return min(share, 1 - share) >= _STRADDLING


def thinned(
    points: Tensor, weights: Tensor, size: int, stream: Stream, log_value: Tensor | float = 0.0
) -> tuple[Tensor, Tensor]:
    """`size` of the points, drawn by weight times value, and the weights that they then have."""
    importance = (weights.log() + log_value).softmax(0) + 1e-200
    kept, multiplicity = thin(importance, size, 1 - stream.uniform(len(points)))
    return points[kept], weights[kept] * multiplicity


def _slid(posterior: Verdicts, band: WeightedSample) -> WeightedSample:
    """Moved down the gradient into the true band, and lighter by as much as that is thinner."""
    unit = band.points
    half = posterior.quick_interval(posterior.chart.from_unit(unit)).diff(dim=-1)[:, 0] / 2
    shrinkage = half / (half + band.threshold)
    value, gradient = with_gradient(lambda x: posterior.value(posterior.chart.from_unit(x)), unit)
    # Where the model is vague, the band is already as wide as the doubt and nothing moves.
    target = value * shrinkage
    direction = gradient / gradient.square().sum(-1, keepdim=True).clamp_min(1e-300)
    best, least = unit, value - target
    step, miss, length = least, least, torch.zeros_like(least)
    for _ in range(_SLIDES):
        length = length + step
        moved = (unit - length[:, None] * direction).clamp(0, 1)
        following = on_cube(posterior, posterior.value)(moved) - target
        better = following.abs() < least.abs()
        best, least = torch.where(better[:, None], moved, best), following.where(better, least)
        secant = (step / (miss - following)).nan_to_num(1.0).clamp(0.2, 5.0)
        step, miss = (secant * following).nan_to_num(0.0, 0.0, 0.0), following
    return WeightedSample(band.score, best, band.weights * shrinkage)
