"""Fixed quadrature rules, and sums and derivatives of what they give."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

# A term this many nats under the largest is lost in rounding; `exp` is slow where it underflows.
_LOST = 50.0


@cache
def legendre(size: int) -> tuple[tuple[float, float], ...]:
    """Gauss-Legendre (node, weight) pairs on [0, 1], as Python numbers that suit any device."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return tuple(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def log_sum(terms: Tensor, dim: int = -1) -> Tensor:
    """`logsumexp`, several times faster when most terms are negligible."""
    largest = terms.detach().amax(dim, keepdim=True)
    return (terms - largest).clamp_min(-_LOST).exp().sum(dim).log() + largest.squeeze(dim)


def log_product_excess(log_excess: Tensor) -> Tensor:
    """log(prod(1 + e) - 1) over the last dimension, from log e, however small or large e is."""
    # Tiny terms just add up, so they can be scaled into the range of `exp` and back.
    shift = (log_excess.detach().amax(-1, keepdim=True) + _LOST).clamp_max(0)
    scaled = (log_excess - shift).clamp_min(-2 * _LOST)
    total = torch.nn.functional.softplus(scaled, threshold=_LOST).sum(-1)
    return total + (-torch.expm1(-total)).log() + shift.squeeze(-1)


def with_slope(value: Tensor, x: Tensor, slope: Tensor) -> Tensor:
    """`value`, with `slope` as its derivative in `x`.

    An integral's derivative in its limit is the integrand, so autograd need not record the nodes.
    """
    return torch.addcmul(value, x - x.detach(), slope)
