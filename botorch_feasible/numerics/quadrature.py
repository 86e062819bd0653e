"""Fixed quadrature rules, and sums and derivatives of what they give."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.numerics.normal import log_density
from botorch_feasible.numerics.tensors import Stream

# A term this many nats under the largest is lost in rounding; `exp` is slow where it underflows.
_LOST = 50.0
# `normal_rule` ends where the density has fallen by this many nats; more would need more nodes.
_DECAY = 18.0


@cache
def legendre(size: int) -> tuple[tuple[float, float], ...]:
    """Gauss-Legendre (node, weight) pairs on [0, 1], as Python numbers that suit any device."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return tuple(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


@cache
@torch.inference_mode(False)
def legendre_rule(size: int, device: torch.device) -> tuple[Tensor, ...]:
    """The same nodes and weights as two tensors."""
    return torch.tensor(legendre(size), dtype=torch.float64, device=device).T.contiguous().unbind()


@cache
@torch.inference_mode(False)
def quasi_random(size: int, dim: int, device: torch.device) -> Tensor:
    """Fixed `size x dim` Sobol points; each column holds the midpoints of `size` equal cells."""
    return ((Stream(device, 0).sobol(size, dim) * size).floor() + 0.5) / size


def normal_rule(start: Tensor, length: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """A rule for the integral of f(t) phi(start + t) over [0, length], however far in the tail.

    Returns:
        Nodes t and weights, `... x size`, and the log of the largest density, of shape `...`.
        The integral is that density times the weighted sum of f(t).
    """
    peak = torch.minimum((-start).clamp_min(0), length)
    nearest = start + peak
    reach = 2 * _DECAY / (nearest.abs() + (nearest.square() + 2 * _DECAY).sqrt())
    back, ahead = torch.minimum(reach, peak), torch.minimum(reach, length - peak)
    nodes, weights = legendre_rule(size, start.device)
    width = (back + ahead).unsqueeze(-1)
    step = width * nodes - back.unsqueeze(-1)
    density = (step * torch.add(-nearest.unsqueeze(-1), step, alpha=-0.5)).exp()
    return peak.unsqueeze(-1) + step, density * width * weights, log_density(nearest)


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
