"""How the probability of a box moves when a correlated normal vector is partly observed."""

import math

import torch
from botorch.utils.safe_math import log1mexp
from torch import Tensor

from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.normal import FAR
from botorch_feasible.numerics.orthant import clamped_cholesky, draw_inside, draw_rarer
from botorch_feasible.numerics.quadrature import log_sum, quasi_random
from botorch_feasible.numerics.tensors import Stream

# Draws for all boxes together, and the least and most for one: time against accuracy (about 1%).
_BUDGET, _LEAST_DRAWS, _MOST_DRAWS = 2**14, 16, 1024
# The correlation is shrunk by this share, so that it has an inverse.
_SHRINK = 1e-8
# An estimate is raised to this share of (r^2 p (1 - p))^2, the size of the second-order term.
_FLOOR = 1e-3


def shifted_levels(boxes: int, size: int, dim: int, device: torch.device) -> Tensor:
    """`boxes x size x dim` quasi-random levels, shifted per box so that errors cancel in a sum."""
    shifts = Stream(device, 0).uniform(boxes, 1, dim)
    return (quasi_random(size, dim, device) + shifts).frac_().clamp_(1e-9, 1 - 1e-9)


class BoxForecast:
    """The variance of the future probability of `N` boxes with `N x k` standardised limits.

    Let G and G' be independent given the observation. Then Var p_next = P(both inside) - p^2, and
    their cross-covariance is the covariance that the observation explains. G is drawn once, given
    the rarer verdict. The chance that G' agrees is estimated by Genz's method, on the same points
    with and without the observation, so that a small difference keeps its digits.
    """

    def __init__(self, lower: Tensor, upper: Tensor, correlation: Tensor) -> None:
        (boxes, k), device = lower.shape, lower.device
        size = min(max(2 ** round(math.log2(_BUDGET / boxes)), _LEAST_DRAWS), _MOST_DRAWS)
        levels = shifted_levels(boxes, size, 2 * k + 2, device)
        lower, upper = lower.clamp(-FAR, FAR), upper.clamp(-FAR, FAR)
        self.correlation = correlation.lerp(torch.eye(k, dtype=lower.dtype, device=device), _SHRINK)
        draws, log_weights, outside = draw_rarer(lower, upper, self.correlation, levels[..., k:])
        precision = torch.cholesky_inverse(clamped_cholesky(self.correlation))
        boxes_data = lower[:, None], upper[:, None], self.correlation, draws @ precision
        draws_data = levels[..., :k], log_weights - math.log(size), outside[:, None]
        self._data = [part.unsqueeze(1) for part in (*boxes_data, *draws_data)]
        #: Elements that one cross-covariance of every box needs.
        self.cost = draws.numel()
        self._log_square = self._log_agreement(torch.zeros_like(self.correlation[None]))
        log_drawn = log_sum(log_weights) - math.log(size)
        self._log_floor = 2 * (log_drawn + log1mexp(log_drawn.clamp_max(-1e-16))) + math.log(_FLOOR)

    def log_variance(self, explained: Tensor) -> Tensor:
        """`b x N x 1` logs, from the `b x N x k x k` explained parts of the correlation."""
        log_both = self._log_agreement(explained * (1 - 2 * _SHRINK))
        excess = log_both - self._log_square
        estimate = log_both + log1mexp(-excess.clamp_min(1e-100))
        share = explained.diagonal(0, -2, -1).mean(-1).clamp_min(1e-60)
        floor = self._log_floor + 2 * share.log()
        return torch.where(excess > 1e-13, torch.maximum(estimate, floor), floor).unsqueeze(-1)

    def _log_agreement(self, cross: Tensor) -> Tensor:
        cost = len(cross) * self.cost // cross.shape[1]
        return in_chunks(_log_agreement, cross.transpose(0, 1), *self._data, cost=cost).T


def _log_agreement(
    cross: Tensor,
    lower: Tensor,
    upper: Tensor,
    correlation: Tensor,
    scores: Tensor,
    levels: Tensor,
    log_weights: Tensor,
    outside: Tensor,
) -> Tensor:
    """log P(G and G' both have the drawn verdict); `scores` are the draws times the precision."""
    whitened = torch.linalg.solve_triangular(clamped_cholesky(correlation), cross, upper=False)
    factor = clamped_cholesky(correlation - whitened.mT @ whitened)
    mean = scores @ cross
    _, inside = draw_inside(lower - mean, upper - mean, factor, levels)
    agrees = torch.where(outside, (-torch.expm1(inside)).clamp_min(1e-300).log(), inside)
    return log_sum(log_weights + agrees)
