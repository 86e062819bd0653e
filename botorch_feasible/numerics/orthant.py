"""The probability that a correlated normal vector lies in a box, to about 1%.

Only the rarer verdict is estimated, so that both log p and log(1 - p) keep their relative accuracy.
Inside, that is Genz's (1992) separation of variables. Outside, it is the sum over faces of the
chance to fail there, shared among the faces that fail together (Owen, Maximov and Chertkov, 2019).
Both run on fixed quasi-random points: the same input gives the same output.

Limits are standardised, `... x k`, and may be infinite; correlations are `... x k x k`.
"""

import math

import torch
from botorch.utils.safe_math import log1mexp
from torch import Tensor

from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.normal import (
    FAR,
    log_cdf,
    log_normal_mass,
    log_normal_tails,
    truncated_normal,
)
from botorch_feasible.numerics.quadrature import log_sum, quasi_random

# Quasi-random points per probability: time against accuracy.
_DRAWS = 256
# A component is dropped if it can change the rarer verdict's probability by less than this share.
_CERTAIN = 1e-4
# The outside counts as the rarer verdict when the faces' chances to fail add up to less than this.
_RARELY_OUTSIDE = 0.2
# The least conditional variance, which lets a correlation be singular.
_LEAST_PIVOT = 1e-12


def log_box_probabilities(
    lower: Tensor, upper: Tensor, correlation: Tensor
) -> tuple[Tensor, Tensor]:
    """log p and log(1 - p). Boxes are grouped by their number of uncertain sides, on the host."""
    shape, k = lower.shape[:-1], lower.shape[-1]
    correlation = correlation.expand(*shape, k, k).reshape(-1, k, k)
    lower, upper = (side.reshape(-1, k).clamp(-FAR, FAR) for side in (lower, upper))
    order, tails = by_doubt(lower, upper)
    lower, upper = lower.gather(-1, order), upper.gather(-1, order)
    correlation = submatrix(correlation, order)

    first = log_normal_mass(lower[:, 0], upper[:, 0])
    result = torch.stack([first, tails[:, 0]], -1)
    bar = torch.minimum(2 * first, tails[:, 0]) + math.log(_CERTAIN)
    counts = (tails > bar.unsqueeze(-1)).sum(-1)
    for count in counts[counts > 1].unique().tolist():
        rows = counts == count
        box = lower[rows, :count], upper[rows, :count], correlation[rows, :count, :count]
        result[rows] = in_chunks(_log_verdicts, *box, cost=_DRAWS * count)
    return result[:, 0].reshape(shape), result[:, 1].reshape(shape)


def by_doubt(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """The components, from the likeliest to fail to the safest, and their log chances to fail."""
    tails = log_normal_tails(lower, upper)
    odds = tails - log_normal_mass(lower, upper)
    order = odds.argsort(dim=-1, descending=True, stable=True)
    return order, tails.gather(-1, order)


def submatrix(matrix: Tensor, index: Tensor) -> Tensor:
    """Rows and columns `index` (`... x m`) of each `... x k x k` matrix."""
    rows = matrix.take_along_dim(index.unsqueeze(-1), -2)
    return rows.take_along_dim(index.unsqueeze(-2), -1)


def clamped_cholesky(covariance: Tensor) -> Tensor:
    """Lower factors of small matrices on the scale of a correlation; it never fails."""
    columns = []
    for j in range(covariance.shape[-1]):
        pivot = covariance[..., :1, 0].clamp_min(_LEAST_PIVOT).sqrt()
        # Rounding can break Cauchy-Schwarz where the matrix is singular.
        bound = covariance.diagonal(0, -2, -1)[..., 1:].clamp_min(_LEAST_PIVOT).sqrt()
        rest = (covariance[..., 1:, 0] / pivot).clamp(-bound, bound)
        covariance = covariance[..., 1:, 1:] - rest.unsqueeze(-1) * rest.unsqueeze(-2)
        columns.append(torch.nn.functional.pad(torch.cat([pivot, rest], -1), (j, 0)))
    return torch.stack(columns, -1)


def draw_inside(
    lower: Tensor, upper: Tensor, factor: Tensor, levels: Tensor
) -> tuple[Tensor, Tensor]:
    """Draws in the box, one component given the last, and log weights whose mean estimates p.

    The finite limits and the uniform `levels` broadcast to `... x S x k`, as do the draws;
    `factor` is the `... x k x k` Cholesky factor of the covariance.
    """
    draws, log_weights = [], lower.new_zeros(())
    means = torch.zeros_like(factor[..., :1])  # Of the components still to draw, as rows.
    for j in range(lower.shape[-1]):
        mean, sd = means[..., 0, :], factor[..., j, j, None]
        limits = (lower[..., j] - mean) / sd, (upper[..., j] - mean) / sd
        normal, log_mass = truncated_normal(*limits, levels[..., j])
        means = torch.addcmul(
            means[..., 1:, :], factor[..., j + 1 :, j, None], normal[..., None, :]
        )
        draws.append(torch.addcmul(mean, sd, normal))
        log_weights = log_weights + log_mass
    return torch.stack(draws, -1), log_weights


def draw_outside(
    lower: Tensor, upper: Tensor, factor: Tensor, levels: Tensor
) -> tuple[Tensor, Tensor]:
    """The same outside `N x 1 x k` boxes, for 1 - p, from `N x S x (k + 2)` levels."""
    k = lower.shape[-1]
    faces = torch.cat([lower, -upper], -1).squeeze(-2)
    tails = log_cdf(faces)
    shares = tails.softmax(-1).cumsum(-1)
    face = torch.searchsorted(shares, levels[..., 0].contiguous()).clamp_max(2 * k - 1)
    limit = faces.gather(-1, face)
    beyond, _ = truncated_normal(torch.full_like(limit, -2 * FAR), limit, levels[..., 1])
    failing, value = (face % k).unsqueeze(-1), torch.where(face < k, beyond, -beyond).unsqueeze(-1)
    # A free draw, corrected by regression on the failing component, has the conditional law.
    free = torch.special.ndtri(levels[..., 2:]) @ factor.mT
    slopes = (factor @ factor.mT).take_along_dim(failing, -2)
    draws = free + slopes * (value - free.gather(-1, failing))
    failures = ((draws < lower) | (draws > upper)).sum(-1, dtype=draws.dtype).clamp_min(1)
    return draws, tails.logsumexp(-1, keepdim=True) - failures.log()


def rarely_outside(lower: Tensor, upper: Tensor) -> Tensor:
    """Whether `draw_outside` suits a box better than `draw_inside` does."""
    return log_normal_tails(lower, upper).logsumexp(-1) < math.log(_RARELY_OUTSIDE)


def draw_rarer(
    lower: Tensor, upper: Tensor, correlation: Tensor, levels: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For each of `N` boxes: draws and log weights of one verdict, and whether it is "outside"."""
    outside, factor = rarely_outside(lower, upper), clamped_cholesky(correlation)
    draws, log_weights = torch.empty_like(levels[..., 2:]), torch.empty_like(levels[..., 0])
    for rows, draw in ((outside, draw_outside), (~outside, draw_inside)):
        box = lower[rows, None], upper[rows, None], factor[rows]
        draws[rows], log_weights[rows] = draw(*box, levels[rows])
    return draws, log_weights, outside


def _log_verdicts(lower: Tensor, upper: Tensor, correlation: Tensor) -> Tensor:
    levels = quasi_random(_DRAWS, lower.shape[-1] + 2, lower.device).expand(len(lower), -1, -1)
    _, log_weights, outside = draw_rarer(lower, upper, correlation, levels)
    drawn = (log_sum(log_weights) - math.log(_DRAWS)).clamp_max(-1e-16)
    both = torch.stack([drawn, log1mexp(drawn)], -1)
    return torch.where(outside.unsqueeze(-1), both.flip(-1), both)
