"""Weighted points that stand for a set of the unit cube."""

from dataclasses import dataclass

from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.walk import Score, Walk, residual_resample

# Moves that make resampled points distinct.
_MOVES = 6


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
        # A walk learns its steps from the other particles, so it needs some company.
        count, walk = max(size, 128), Walk(self.score, stream)
        points, scores = self.resample(count, stream), self.weights.new_zeros(count)
        for _ in range(20):
            if len(points.unique(dim=0)) == count:
                break
            points, scores = walk.move(points, scores, self.threshold, _MOVES)
        return points[:size]
