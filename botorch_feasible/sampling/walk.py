"""Residual resampling, and a random walk that stays where a score is under a threshold.

The walk runs on the normal scores of the unit cube. There a set that is squeezed into a corner
is about as round as any other, and no move leaves the cube. Most moves are autoregressive steps
about a normal law fitted to the particles: with a long step they are fresh draws, so the walk
does not slow down as the dimension grows. The others are differences of two particles, which
have the shape of a component when both are in it, and carry particles between components when
not. Metropolis's rule keeps the law uniform. Nothing here synchronises with the host.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.tensors import Stream

Score = Callable[[Tensor], Tensor]

# The share of accepted moves that each kind of step is tuned towards.
_ACCEPTANCE = 0.25
# The shares of the moves that are differences, and of those taken whole, as a jump needs.
_DIFFERENCES, _JUMPS = 0.3, 0.08
# The fitted law is this much wider than the particles, which have not quite filled the set.
_WIDER = 1.1
# A particle's law is fitted to the other folds: one that knew the particle would bias its moves.
_FOLDS = 4
# About this share of the particles that a fit sees are independent of one another.
_DISTINCT = 0.15
# The particles that a fit sees at most: more would cost time, and move it little.
_MOST_FITTED = 4096
# Normal scores beyond this are on the cube's face, to rounding.
_EDGE = 8.0


def residual_resample(weights: Tensor, size: int, stream: Stream) -> Tensor:
    """`size` indices: the whole part of each one's expected count, and the rest at random."""
    expected = weights * (size / weights.sum())
    whole, slots = expected.floor(), torch.arange(size, device=weights.device).to(weights)
    certain, residual = whole.cumsum(0), (expected - whole).cumsum(0)
    fixed = torch.searchsorted(certain, slots, right=True)
    drawn = torch.searchsorted(residual, stream.uniform(size) * residual[-1], right=True)
    return torch.where(slots < certain[-1], fixed, drawn).clamp(max=len(weights) - 1)


def _fit_to_others(z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each particle's `N x d` centre, and each fold's root of a covariance and its inverse.

    Folds are runs of consecutive particles, so the copies of one ancestor share theirs.
    """
    count, dim = z.shape
    fold = torch.arange(count, device=z.device) // -(-count // _FOLDS)
    every = -(-count // _MOST_FITTED)
    z, count = z[::every], count // every
    others = (fold[::every] != torch.arange(_FOLDS, device=z.device)[:, None]).to(z)
    others = others / others.sum(-1, keepdim=True)
    centre = others @ z
    gaps = z - centre[:, None]
    covariance = gaps.mT @ (gaps * others[..., None])
    variance = covariance.diagonal(dim1=-2, dim2=-1) + 1e-18
    identity = torch.eye(dim, dtype=z.dtype, device=z.device)

    def factors(matrix: Tensor) -> tuple[Tensor, Tensor]:
        root = torch.linalg.cholesky_ex(add_diagonal(matrix, 1e-9 * variance + 1e-18))[0]
        return root, torch.linalg.solve_triangular(root, identity, upper=False)

    # Correlations that chance could explain are shrunk, but never so far as to fatten a ridge.
    squares = (covariance.square() / (variance[..., None] * variance[:, None])).sum((-2, -1))
    chance = dim * (dim - 1) / (_DISTINCT * count) / (squares - dim).clamp_min(1e-9)
    thinnest = 1 / (factors(covariance)[1].square().sum(-2) * variance).amax(-1)
    shrinkage = (chance.clamp(max=1) * thinnest)[:, None, None]
    return centre[fold], *factors(_WIDER**2 * covariance.lerp(variance.diag_embed(), shrinkage))


def _times(matrices: Tensor, rows: Tensor) -> Tensor:
    """Each of `... x N x d` rows times its fold's matrix."""
    if lacking := -rows.shape[-2] % _FOLDS:
        return _times(matrices, pad(rows, (0, 0, 0, lacking)))[..., :-lacking, :]
    return (rows.unflatten(-2, (_FOLDS, -1)) @ matrices.mT).flatten(-3, -2)


def _excess(a: Tensor, b: Tensor) -> Tensor:
    """a^2 - b^2."""
    return a.square().addcmul_(b, b, value=-1)


class Walk:
    """A constrained walk in the unit cube, which keeps its step from one stage to the next."""

    def __init__(self, score: Score, stream: Stream) -> None:
        self.score, self.stream = score, stream
        self._log_steps = torch.tensor([0.0, -0.7], dtype=torch.float64, device=stream.device)

    def move(
        self, points: Tensor, scores: Tensor, threshold: Tensor | float, moves: int
    ) -> tuple[Tensor, Tensor]:
        """`N x d` particles and their scores, after `moves` steps within score <= `threshold`."""
        (count, dim), stream = points.shape, self.stream
        z = torch.special.ndtri(points).clamp(-_EDGE, _EDGE)
        centre, root, inverse = _fit_to_others(z)
        white = _times(inverse, z - centre)
        first, second = stream.integers(count, 2, moves, count)
        noises, kinds = stream.normal(moves, count, dim), stream.uniform(moves, count, 1)
        differences = _times(inverse, z[first] - z[second]) + 0.05 * noises
        fitted, jumps = (kinds > _DIFFERENCES).double(), (kinds < _JUMPS).double()
        tuned = torch.cat([fitted, 1 - fitted - jumps], dim=-1)
        # Components of different sizes need different steps, so the length varies too.
        lengths = tuned * (0.5 * stream.normal(moves, count, 1)).exp()
        bars = 2 * stream.uniform(moves, count).log()
        votes = 2 * tuned / tuned.sum(1, keepdim=True).clamp_min(1)
        ways = noises.where(kinds > _DIFFERENCES, differences)
        for way, is_fitted, jump, length, bar, vote in zip(
            ways, fitted, jumps, lengths, bars, votes, strict=True
        ):
            # A fitted move turns towards its way, and any other strides along it.
            angle, stride = (length * self._log_steps.exp()).split(1, dim=1)
            angle = angle.clamp(max=math.pi / 2)
            proposed = torch.addcmul(white * angle.cos(), way, angle.sin() + stride + jump)
            moved = centre + _times(root, proposed)
            odds = _excess(z, moved).addcmul_(is_fitted, _excess(proposed, white)).sum(-1)
            proposals = torch.special.ndtr(moved)
            values = self.score(proposals)
            accepted = (values <= threshold) & (odds > bar)
            scores, rows = values.where(accepted, scores), accepted[:, None]
            z, white = moved.where(rows, z), proposed.where(rows, white)
            points = proposals.where(rows, points)
            rates = (vote * rows).sum(0) - 2 * _ACCEPTANCE
            self._log_steps = (self._log_steps + rates).clamp(max=0.7)
        return points, scores

    def renew(
        self, points: Tensor, scores: Tensor, threshold: Tensor | float, size: int, moves: int
    ) -> tuple[Tensor, Tensor]:
        """`size` particles under `threshold`, from those that are: resampled, then moved."""
        index = residual_resample((scores <= threshold).double(), size, self.stream).sort()[0]
        return self.move(points[index], scores[index], threshold, moves)
