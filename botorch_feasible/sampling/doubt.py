"""Weighted designs where a set is in doubt, however small the set or thin the doubt.

The band in doubt is {low <= 0 <= high}, where low and high are the hopeful and the wary margin.
Subset simulation reaches it through the wider bands {low <= c, -c <= high}. Late in a study it
is so thin that a walk would stick. Once a band straddles the boundary and is narrow, its
particles are therefore slid across it, into the true band, which scales their weights.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_feasible.inference import Belief
from botorch_feasible.inference.belief import DOUBT
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems.nodes import thin
from botorch_feasible.sampling.cloud import weigh
from botorch_feasible.sampling.subset import Descent, descend
from botorch_feasible.sampling.walk import Score

# Particles, moves per level (and one per 8 inputs), and the first sample: cost against coverage.
PARTICLES, _MOVES, _FIRST = 256, 3, 1024
# A GPU has room for this many times more.
_GPU_ROOM = 8
# A band straddles the boundary when each side has this share of its particles.
_STRADDLING = 0.35
# Levels after that: each makes the slide three times shorter, and the walk stickier.
_FURTHER_LEVELS = 2
# Secant steps of a slide.
_SLIDES = 3
# Levels of the search for the least sure design, when none is in doubt.
_UNSURE_LEVELS = 8


def room(device: torch.device) -> int:
    """By how much the default numbers of particles and candidates grow on this device."""
    return _GPU_ROOM if device.type == "cuda" else 1


@dataclass(frozen=True, eq=False)
class Survey:
    """Designs in the user's units, with weights that are shares of the box.

    Attributes:
        points, weights: for integrals of anything that vanishes where the verdict is sure.
        box_points, box_weights: for integrals over all allowed designs; dense near the set.
        inside: which of `box_points` the plug-in estimate contains.
        misclassified: the expected share of the box that it gets wrong, by the walk's margin.
        evidence: if no design is in doubt or in the set, by how many standard deviations the
            most hopeful one misses; else 0.
    """

    points: Tensor
    weights: Tensor
    box_points: Tensor
    box_weights: Tensor
    inside: Tensor
    misclassified: float
    evidence: float

    @property
    def volume(self) -> float:
        """Of the plug-in estimate, roughly."""
        return min(1.0, float(self.box_weights[self.inside].sum()))

    @property
    def error(self) -> float:
        """The misclassified share of the set, roughly."""
        return self.misclassified / self.volume if self.volume > 0 else math.inf


def on_cube(belief: Belief, function: Callable[[Tensor], Tensor]) -> Score:
    """A score of designs as one of the unit cube, infinite where designs are forbidden."""

    def score(unit: Tensor) -> Tensor:
        designs = belief.space.from_unit(unit)
        if belief.problem.constraint is None:
            return function(designs)
        return function(designs).masked_fill(~belief.problem.allowed(designs), torch.inf)

    return score


def allowed_start(belief: Belief, size: int, stream: Stream) -> tuple[Tensor, float]:
    """Points that are uniform among the allowed ones of the cube, and the share that is."""
    if belief.problem.constraint is None:
        return stream.sobol(size, belief.space.dim), 1.0
    return belief.problem.constraint.sample(size, stream)


def _distance(ends: Tensor) -> Tensor:
    return torch.maximum(ends[:, 0], -ends[:, 1])


def _sigmas(belief: Belief, designs: Tensor, careful: int, stream: Stream) -> Tensor:
    """Signed standard deviations from the boundary, by the full interval for some `careful` ones.

    These are drawn among the designs that are in the set or nearly so.
    """
    sigmas = _scores(belief.quick_interval(designs))
    priority = sigmas.clamp_min(DOUBT) + stream.uniform(len(sigmas))
    chosen = priority.topk(min(careful, len(sigmas)), largest=False)[1]
    return sigmas.index_put((chosen,), _scores(belief.interval(designs[chosen])))


def _scores(ends: Tensor) -> Tensor:
    """Signed standard deviations from the boundary, of `N x 2` intervals."""
    return DOUBT * ends.sum(-1) / ends.diff(dim=-1)[:, 0].clamp_min(1e-300)


@torch.no_grad()
def survey(
    belief: Belief, stream: Stream, size: int = PARTICLES, precision: float | None = None
) -> Survey:
    """Finds where the belief is in doubt.

    Args:
        size: about how many points.
        precision: the relative error wanted of the weights. By default they are good to a
            common factor of about 2, which no choice of candidates depends on.
    """
    size, moves = size * room(belief.device), _MOVES + belief.space.dim // 8
    score = on_cube(belief, lambda designs: _distance(belief.quick_interval(designs)))
    start, straddled = allowed_start(belief, max(_FIRST, 4 * size), stream), 0

    def narrow(unit: Tensor) -> bool:
        nonlocal straddled
        if straddled or _straddles(belief, unit):
            straddled += 1
        return straddled > _FURTHER_LEVELS

    descent = descend(score, start, size, moves, stream, narrow)
    band, weights = _band(descent, score, stream, precision)
    points = box = torch.cat([band, descent.shells])
    masses = box_weights = torch.cat([weights, descent.shell_weights])
    inside = belief.value(belief.space.from_unit(box)) <= 0
    if descent.level > 0 and straddled:
        slid, shrinkage = _slide(belief, band, descent.level)
        points = torch.cat([slid, descent.shells])
        masses = torch.cat([weights * shrinkage, descent.shell_weights])
    elif descent.level > 0:
        # Nothing is in doubt, so the least sure designs are the ones to learn about.
        unsure = on_cube(
            belief, lambda designs: _scores(belief.quick_interval(designs)).abs() - DOUBT
        )
        levels = iter(range(_UNSURE_LEVELS, 0, -1))
        other = descend(unsure, start, size, moves, stream, lambda _: next(levels) == 1)
        points = torch.cat([box, other.points, other.shells])
        masses = torch.cat([box_weights, other.weights, other.shell_weights]) / 2
    designs = belief.space.from_unit(points)
    sigmas = _sigmas(belief, designs, 3 * size, stream)
    evidence = float(sigmas.min())
    log_doubt = masses.log() + torch.special.log_ndtr(-sigmas.abs().clamp(max=1e6))
    kept, multiplicity = thinned((log_doubt - log_doubt.max()).exp() + 1e-200, size, stream)
    return Survey(
        designs[kept],
        masses[kept] * multiplicity,
        belief.space.from_unit(box),
        box_weights,
        inside,
        float(log_doubt.exp().sum()),
        evidence if evidence > DOUBT and not inside.any() else 0.0,
    )


def _straddles(belief: Belief, unit: Tensor) -> bool:
    share = float((belief.value(belief.space.from_unit(unit)) <= 0).double().mean())
    return min(share, 1 - share) >= _STRADDLING


def thinned(importance: Tensor, size: int, stream: Stream) -> tuple[Tensor, Tensor]:
    """`size` indices drawn by their importance, and how many points each one stands for."""
    return thin(importance, size, 1 - stream.uniform(len(importance)))


def _band(
    descent: Descent, score: Score, stream: Stream, precision: float | None
) -> tuple[Tensor, Tensor]:
    """Weighted points of the last band."""
    if precision is not None:
        count = len(descent.points)
        cloud = weigh(score, descent.points, stream, descent.level, precision)
        if len(cloud.points) >= count // 4:
            kept, multiplicity = thinned(cloud.weights, 2 * count, stream)
            return cloud.points[kept], cloud.weights[kept] * multiplicity
    return descent.points, descent.weights


def _slide(belief: Belief, unit: Tensor, level: float) -> tuple[Tensor, Tensor]:
    """Points moved down the gradient into the true band, and by how much that is thinner."""
    half = belief.quick_interval(belief.space.from_unit(unit)).diff(dim=-1)[:, 0] / 2
    shrinkage = half / (half + level)
    with torch.enable_grad():
        leaf = unit.detach().requires_grad_()
        value = belief.value(belief.space.from_unit(leaf))
        (gradient,) = torch.autograd.grad(value.sum(), leaf)
    # Where the model is vague, the band is already as wide as the doubt and nothing moves.
    target = value.detach() * shrinkage
    direction = gradient / gradient.square().sum(-1, keepdim=True).clamp_min(1e-300)
    best, least = unit, value.detach() - target
    step, miss, length = least, least, torch.zeros_like(least)
    for _ in range(_SLIDES):
        length = length + step
        moved = (unit - length[:, None] * direction).clamp(0, 1)
        following = on_cube(belief, belief.value)(moved) - target
        better = following.abs() < least.abs()
        best, least = torch.where(better[:, None], moved, best), following.where(better, least)
        secant = (step / (miss - following)).nan_to_num(1.0).clamp(0.2, 5.0)
        step, miss = (secant * following).nan_to_num(0.0, 0.0, 0.0), following
    return best, shrinkage
