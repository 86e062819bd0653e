"""The volume of a set however small, and points that are uniform in it.

The product of subset simulation's shares can be off by a factor 2. Importance sampling from a
mixture fitted to its particles is unbiased, and tells its own error.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.mixture import StudentMixture
from botorch_feasible.sampling.subset import descend
from botorch_feasible.sampling.walk import Score, Walk, residual_resample

# Particles and moves per level of the search, and its first, space-filling sample.
_PARTICLES, _MOVES, FIRST = 768, 5, 4096
# Draws per round of importance sampling, the most rounds, and the relative error that ends them.
_DRAWS, _ROUNDS, _PRECISION = 4096, 12, 0.02
# The mixture is fitted again to its own weighted draws, which are better mixed than particles.
_REFITS = 2
# The least share of the draws that is uniform in the cube, for islands that the search missed.
_UNIFORM = 0.05
# Moves that make resampled points distinct.
_SAMPLE_MOVES = 6


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points of the unit cube in {score <= level}, with the volume that each stands for."""

    score: Score
    points: Tensor
    weights: Tensor
    level: float = 0.0

    @property
    def volume(self) -> float:
        total = float(self.weights.sum())
        return 1.0 if total > 1 - 1e-12 else total

    def sample(self, size: int, stream: Stream) -> Tensor:
        """`size` distinct points, uniform in the set."""
        # A walk learns its steps from the other particles, so it needs some company.
        count, walk = max(size, 128), Walk(self.score, stream)
        index = residual_resample(self.weights, count, stream)[stream.permutation(count)]
        points, scores = self.points[index], self.weights.new_zeros(count)
        for _ in range(20):
            if len(points.unique(dim=0)) == count:
                break
            points, scores = walk.move(points, scores, self.level, _SAMPLE_MOVES)
        return points[:size]


def weigh(
    score: Score,
    particles: Tensor,
    stream: Stream,
    level: float = 0.0,
    precision: float = _PRECISION,
) -> Cloud:
    """The cloud of {score <= level}, from particles in or near it."""
    uniform, dim, everywhere = _UNIFORM, particles.shape[1], True
    points: list[Tensor] = []
    weights: list[Tensor] = []
    for round_ in range(_ROUNDS):
        if round_ <= _REFITS:
            mixture, points, weights = StudentMixture(particles), [], []
        count = int(uniform * _DRAWS)
        draws = torch.cat([stream.sobol(count, dim), mixture.sample(_DRAWS - count, stream)])
        draws = draws[((draws >= 0) & (draws <= 1)).all(-1)]
        inside = score(draws) <= level
        draws, everywhere = draws[inside], everywhere and bool(inside.all())
        points.append(draws)
        weights.append(1 / (count + (_DRAWS - count) * mixture.density(draws)))
        cloud = Cloud(score, torch.cat(points), torch.cat(weights) / len(weights), level)
        variance = float(cloud.weights.square().sum()) - cloud.volume**2 / (_DRAWS * len(weights))
        if cloud.volume > 0 and variance <= (precision * cloud.volume) ** 2:
            break
        if cloud.volume == 0 and round_ >= 1 and not (score(particles) <= level).any():
            break
        if round_ < _REFITS and len(draws) > 4 * dim:
            uniform = min(0.9, max(_UNIFORM, 2 * cloud.volume))
            particles = cloud.points[residual_resample(cloud.weights.sqrt(), _DRAWS // 4, stream)]
    # A set that no draw misses is the whole cube, whose volume needs no estimate.
    return replace(cloud, weights=cloud.weights / cloud.weights.sum()) if everywhere else cloud


def find(score: Score, start: tuple[Tensor, float], stream: Stream) -> Tensor:
    """Particles in {score <= 0}, or as near as they came; `start` is as for `descend`."""
    return descend(score, start, _PARTICLES, _MOVES, stream).points


def locate(score: Score, dim: int, stream: Stream) -> Cloud:
    """The cloud of {score <= 0} in the unit cube; it has no points if none is found."""
    return weigh(score, find(score, (stream.sobol(FIRST, dim), 1.0), stream), stream)
