"""Weighted points that stand for a set of the unit cube."""

from dataclasses import dataclass

from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.walk import Score, Walk, residual_resample

# Moves that make resampled points distinct.
_MOVES = 6
# The least particles of a walk, which learns its steps from them.
_COMPANY = 128


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """Points in {score <= threshold}, with the volume that each stands for."""

    score: Score
    points: Tensor
    weights: Tensor
    threshold: float = 0.0

    @property
    def volume(self) -> float:
        total = float(self.weights.sum())
        return 1.0 if total > 1 - 1e-12 else total

    def resample(self, size: int, stream: Stream) -> Tensor:
        """`size` of its own points, by weight and in no order. They may repeat."""
        return self.points[residual_resample(self.weights, size, stream)[stream.permutation(size)]]

    def draw(self, size: int, stream: Stream) -> Tensor:
        """`size` distinct points, uniform in the set."""
        count, walk = max(size, _COMPANY), Walk(self.score, stream)
        points, scores = self.resample(count, stream), self.weights.new_zeros(count)
        for _ in range(20):
            _, copy_of, copies = points.unique(dim=0, return_inverse=True, return_counts=True)
            if not (repeated := copies[copy_of] > 1).any():
                break
            repeated[:_COMPANY] = True
            moved = walk.move(points[repeated], scores[repeated], self.threshold, _MOVES)
            points[repeated], scores[repeated] = moved
        return points[:size]
