"""The volume of a set however small, and points that are uniform in it.

The product of subset simulation's shares can be off by a factor 2. Importance sampling from a
mixture fitted to its particles is unbiased, and tells its own error. Where that stays large
because the set is thin, a thicker one is measured, and narrowed.
"""

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.mixture import StudentMixture
from botorch_feasible.sampling.narrowing import narrowed
from botorch_feasible.sampling.subset import subset_simulation
from botorch_feasible.sampling.walk import Score, residual_resample
from botorch_feasible.sampling.weighted import WeightedSample

# Particles and moves per stage of the search, and its first, space-filling sample.
_PARTICLES, _MOVES, FIRST = 768, 5, 4096
# Draws per round of importance sampling, the most rounds, and the relative error that ends them.
_DRAWS, _ROUNDS, _PRECISION = 4096, 12, 0.02
# The mixture is fitted again to its own weighted draws, which are better mixed than particles.
_REFITS = 2
# The least share of the draws that is uniform in the cube, for islands that the search missed.
_UNIFORM = 0.05
# A volume gets up to so many rounds.
_PATIENT_ROUNDS = 64
# A set is thin if under this share of the draws hit it; the thicker one takes in the second.
_THIN, _THICK = 0.03, 0.25


def weigh(
    score: Score,
    particles: Tensor,
    stream: Stream,
    threshold: float = 0.0,
    precision: float = _PRECISION,
    rounds: int = _ROUNDS,
) -> WeightedSample:
    """The sample of {score <= threshold}, from particles in or near it."""
    uniform, dim, everywhere = _UNIFORM, particles.shape[1], True
    points: list[Tensor] = []
    weights: list[Tensor] = []
    for round_ in range(rounds):
        if round_ <= _REFITS:
            mixture, points, weights = StudentMixture(particles), [], []
        count = int(uniform * _DRAWS)
        draws = torch.cat([stream.sobol(count, dim), mixture.sample(_DRAWS - count, stream)])
        draws = draws[((draws >= 0) & (draws <= 1)).all(-1)]
        inside = score(draws) <= threshold
        draws, everywhere = draws[inside], everywhere and bool(inside.all())
        points.append(draws)
        weights.append(1 / (count + (_DRAWS - count) * mixture.density(draws)))
        shares = torch.cat(weights) / len(weights)
        volume = float(shares.sum())
        variance = float(shares.square().sum()) - volume**2 / (_DRAWS * len(weights))
        if volume > 0 and variance <= (precision * volume) ** 2:
            break
        if volume == 0 and round_ >= 1 and not (score(particles) <= threshold).any():
            break
        if round_ < _REFITS and len(draws) > 4 * dim:
            uniform = min(0.9, max(_UNIFORM, 2 * volume))
            particles = draws[residual_resample(shares.sqrt(), _DRAWS // 4, stream)]
    # A set that no draw misses is the whole cube, whose volume needs no estimate.
    return WeightedSample(
        score, torch.cat(points), shares / volume if everywhere else shares, threshold
    )


def measure(
    score: Score, particles: Tensor, stream: Stream, verdict: Score | None = None
) -> WeightedSample:
    """The sample of {score <= 0}, whatever its shape. A `verdict` has the last word on the sign."""
    verdict = verdict or score
    draws = StudentMixture(particles).sample(_DRAWS // 4, Stream(stream.device, 0))
    scores = score(draws[((draws >= 0) & (draws <= 1)).all(-1)])
    scores = scores[scores < torch.inf]
    if (scores <= 0).sum() >= _THIN * len(scores) or not (verdict(particles) <= 0).any():
        return weigh(verdict, particles, stream, rounds=_PATIENT_ROUNDS)
    thick = weigh(score, particles, stream, float(scores.quantile(_THICK)), rounds=_PATIENT_ROUNDS)
    thin = narrowed(thick, 0.0, stream)
    kept = verdict(thin.points) <= 0 if thin.volume else slice(0)
    return WeightedSample(verdict, thin.points[kept], thin.weights[kept])


def find(score: Score, start: tuple[Tensor, float], stream: Stream) -> Tensor:
    """Particles in {score <= 0}, or as near as they came; from a uniform `start`."""
    return subset_simulation(score, start, _PARTICLES, _MOVES, stream)[0].points


def locate(score: Score, dim: int, stream: Stream) -> WeightedSample:
    """The sample of {score <= 0} in the unit cube; it has no points if none is found."""
    return measure(score, find(score, (stream.sobol(FIRST, dim), 1.0), stream), stream)
