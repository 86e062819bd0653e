"""Subset simulation: particles that descend a score, stage by stage, to where it is at most 0.

Each stage keeps the best 30% of the particles, resamples them, and moves them under a lower
threshold. The particles that a stage leaves behind are uniform in the shell between two of these,
so with the last ones they make a weighted sample of the whole cube (Au and Beck, 2001).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.walk import Score, Walk
from botorch_feasible.sampling.weighted import WeightedSample

# The share of the particles that a stage keeps.
KEPT = 0.3
# No set is looked for under this share of the cube.
_LEAST_VOLUME = 1e-30
# A descent has stalled when the way left is this many times the last stage's gain.
_STALLED = 200.0


def subset_simulation(
    score: Score,
    start: tuple[Tensor, float],
    size: int,
    moves: int,
    stream: Stream,
    enough: Callable[[Tensor, float], bool] | None = None,
) -> tuple[WeightedSample, WeightedSample]:
    """Runs until the threshold 0, a stall, or until a stage's particles and volume are `enough`.

    Args:
        start: uniform points, and the share of the cube in which they are uniform.
        size, moves: particles, and steps of the walk, per stage.

    Returns:
        The last particles, whose volume is good to a factor 2, and those that were left behind.
    """
    (points, volume), walk, threshold = start, Walk(score, stream), torch.inf
    scores = score(points)
    shells, weights = [points[:0]], [scores[:0]]
    while threshold > 0 and volume > _LEAST_VOLUME:
        # A large first sample can afford a larger step, as long as enough of it is left.
        rank = max(1, int(KEPT * min(size, len(points))))
        following = max(float(scores.kthvalue(rank)[0]), 0.0)
        if not following < threshold or following > _STALLED * (threshold - following):
            break
        threshold, kept = following, scores <= following
        shells.append(points[~kept])
        weights.append(scores.new_full((len(shells[-1]),), volume / len(points)))
        volume *= 1 - len(shells[-1]) / len(points)
        if len(points) - len(shells[-1]) >= size:
            points, scores = points[kept][:size], scores[kept][:size]
        else:
            points, scores = walk.renew(points, scores, threshold, size, moves)
        if enough is not None and enough(points, volume):
            break
    last = WeightedSample(score, points, torch.full_like(scores, volume / len(scores)), threshold)
    return last, WeightedSample(score, torch.cat(shells), torch.cat(weights), torch.inf)
