"""Residual resampling, and a random walk that stays where a score is under a level.

Its proposals are symmetric, so accepting all that stay inside leaves the uniform law unchanged.
Half follow the particles' covariance. Half are differences of two particles, which have the
shape of a component when both are in it, and carry particles between components when not.
Nothing here synchronises with the host.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.tensors import Stream

Score = Callable[[Tensor], Tensor]

# The share of accepted moves that the step is tuned towards.
_ACCEPTANCE = 0.25
# The share of difference moves that are taken whole, as a jump between components needs.
_JUMPS = 0.2


def residual_resample(weights: Tensor, size: int, stream: Stream) -> Tensor:
    """`size` indices: the whole part of each one's expected count, and the rest at random."""
    expected = weights * (size / weights.sum())
    whole, slots = expected.floor(), torch.arange(size, device=weights.device).to(weights)
    certain, residual = whole.cumsum(0), (expected - whole).cumsum(0)
    fixed = torch.searchsorted(certain, slots, right=True)
    drawn = torch.searchsorted(residual, stream.uniform(size) * residual[-1], right=True)
    return torch.where(slots < certain[-1], fixed, drawn).clamp(max=len(weights) - 1)


class Walk:
    """A constrained walk in the unit cube, which keeps its step from one level to the next."""

    def __init__(self, score: Score, stream: Stream) -> None:
        self.score, self.stream = score, stream
        self._log_step: Tensor | float = 0.0

    def move(
        self, points: Tensor, scores: Tensor, level: Tensor | float, moves: int
    ) -> tuple[Tensor, Tensor]:
        """`N x d` particles and their scores, after `moves` steps within score <= `level`."""
        (count, dim), stream = points.shape, self.stream
        centred = points - points.mean(0)
        covariance = centred.T @ centred / count
        ridge = 1e-6 * covariance.diagonal() + 1e-18
        root = torch.linalg.cholesky_ex(add_diagonal(covariance, ridge))[0]
        first, second = stream.integers(count, 2, moves, count)
        kind = stream.uniform(moves, count, 1)
        gaussian = stream.normal(moves, count, dim) @ root.T
        differences = points[first] - points[second] + 0.05 * gaussian
        steps = torch.where(kind < 0.5, gaussian, differences * math.sqrt(0.5))
        # Components of different sizes need different steps, so the length varies too.
        steps = steps * (2.4 / math.sqrt(dim) * (0.5 * stream.normal(moves, count, 1)).exp())
        jumps = kind > 1 - _JUMPS / 2
        for step, difference, jump in zip(steps, differences, jumps, strict=True):
            scale = torch.as_tensor(self._log_step, device=points.device).exp()
            proposals = points + torch.where(jump, difference, step * scale)
            inside = proposals.clamp(0, 1)
            proposed = self.score(inside)
            accepted = (proposed <= level) & (inside == proposals).all(-1)
            points = torch.where(accepted[:, None], proposals, points)
            scores = torch.where(accepted, proposed, scores)
            self._log_step = self._log_step + 2 * (accepted.double().mean() - _ACCEPTANCE)
        return points, scores

    def renew(
        self, points: Tensor, scores: Tensor, level: Tensor | float, size: int, moves: int
    ) -> tuple[Tensor, Tensor]:
        """`size` particles under `level`, from those that are: resampled, then moved."""
        index = residual_resample((scores <= level).double(), size, self.stream)
        return self.move(points[index], scores[index], level, moves)
