"""Subset simulation: particles that descend a score, level by level, to where it is at most 0.

Each level keeps the best 30% of the particles, resamples them, and moves them under the new
level. The particles that a level leaves behind are uniform in the shell between two levels,
so with the last ones they make a weighted sample of the whole cube (Au and Beck, 2001).
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.walk import Score, Walk

# The share of the particles that a level keeps.
KEPT = 0.3
# No set is looked for under this share of the cube.
_LEAST_VOLUME = 1e-30
# A descent has stalled when the way left is this many times the last level's gain.
_STALLED = 200.0


@dataclass(frozen=True, eq=False)
class Descent:
    """Where a subset simulation ended.

    Attributes:
        points, scores: particles that are uniform in {score <= level}.
        level: 0 if the set was reached.
        volume: of {score <= level}, as a product of the levels' shares; good to a factor 2.
        shells, shell_weights: the particles left behind, and the volume that each stands for.
    """

    points: Tensor
    scores: Tensor
    level: float
    volume: float
    shells: Tensor
    shell_weights: Tensor

    @property
    def weights(self) -> Tensor:
        """The volume that each of the last particles stands for."""
        return torch.full_like(self.scores, self.volume / len(self.scores))


def descend(
    score: Score,
    start: tuple[Tensor, float],
    size: int,
    moves: int,
    stream: Stream,
    enough: Callable[[Tensor], bool] | None = None,
) -> Descent:
    """Runs until level 0, a stall, or until `enough` says so of a level's particles.

    Args:
        start: uniform points, and the share of the cube in which they are uniform.
        size, moves: particles, and steps of the walk, per level.
    """
    (points, volume), walk, level = start, Walk(score, stream), torch.inf
    scores = score(points)
    shells, weights = [points[:0]], [scores[:0]]
    while level > 0 and volume > _LEAST_VOLUME:
        # A large first sample can afford a larger step, as long as enough of it is left.
        rank = max(1, int(KEPT * min(size, len(points))))
        following = max(float(scores.kthvalue(rank)[0]), 0.0)
        if not following < level or following > _STALLED * (level - following):
            break
        level, kept = following, scores <= following
        shells.append(points[~kept])
        weights.append(scores.new_full((len(shells[-1]),), volume / len(points)))
        volume *= 1 - len(shells[-1]) / len(points)
        if len(points) - len(shells[-1]) >= size:
            points, scores = points[kept][:size], scores[kept][:size]
        else:
            points, scores = walk.renew(points, scores, level, size, moves)
        if enough is not None and enough(points):
            break
    return Descent(points, scores, level, volume, torch.cat(shells), torch.cat(weights))
