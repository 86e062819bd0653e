"""The standard normal law in logarithms, with values and gradients that hold far in its tails."""

import math
from typing import Any

import torch
from botorch.utils.safe_math import log1mexp
from torch import Tensor

# Stands for an infinite limit: nothing lies beyond it, and its powers do not overflow.
FAR = 1e30
LOG_SQRT_2PI = math.log(2 * math.pi) / 2

# Below this change of the log-density across an interval, the midpoint rule (error 4e-12) is more
# accurate than a difference of distribution functions.
_NARROW = 1e-5
# Beyond this depth, treating the tail as exponential is right to 0.1%; Phi underflows at 37.
_DEEP = 30.0


def log_density(x: Tensor) -> Tensor:
    """log phi(x)."""
    return -x.square() / 2 - LOG_SQRT_2PI


def mills_ratio(x: Tensor) -> Tensor:
    """Phi(-x) / phi(x)."""
    return math.sqrt(math.pi / 2) * torch.special.erfcx(x / math.sqrt(2))


class _LogCdf(torch.autograd.Function):
    """torch's own derivative of `log_ndtr` cancels in the lower tail, and overflows near -1e9."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return torch.special.log_ndtr(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad / mills_ratio(-ctx.saved_tensors[0])


def log_cdf(x: Tensor) -> Tensor:
    """log Phi(x), finite for every x."""
    return _LogCdf.apply(x.clamp(-FAR, FAR))


def log_normal_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """log(Phi(upper) - Phi(lower)), finite for all limits, infinite or equal ones too."""
    lower, upper = lower.clamp(-FAR, FAR), upper.clamp(-FAR, FAR)
    middle, width = (lower + upper) / 2, (upper - lower).clamp_min(1e-300)
    # Phi keeps its relative accuracy on the left, so mirror the intervals that lie to the right.
    right = middle > 0
    small = log_cdf(torch.where(right, -upper, lower))
    large = log_cdf(torch.where(right, -lower, upper))
    wide = large + log1mexp((small - large).clamp_max(-_NARROW / 10))
    narrow = width * (1 + middle.abs()) < _NARROW
    return torch.where(narrow, log_density(middle) + width.log(), wide)


def log_normal_tails(lower: Tensor, upper: Tensor) -> Tensor:
    """log(Phi(lower) + Phi(-upper)): the mass outside an interval."""
    return torch.logaddexp(log_cdf(lower), log_cdf(-upper))


def cdf(x: Tensor) -> Tensor:
    """Phi(x), with full relative accuracy down to x = -37, which `torch.special.ndtr` lacks."""
    return torch.erfc(x * -math.sqrt(0.5)) / 2


def truncated_normal(lower: Tensor, upper: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
    """Quantiles of the normal law cut to finite limits, and the log of the mass between them."""
    sign = torch.copysign(lower.new_ones(()), -(lower + upper).detach())
    far, near = torch.minimum(lower, -upper), torch.minimum(upper, -lower)
    # Where Phi would underflow the tail is exponential, so it is a stretched copy of a nearer one.
    end = near.clamp_min(-_DEEP)
    stretch = (near / -_DEEP).clamp_min(1)
    below = cdf((end - (near - far) * stretch).clamp_min(-_DEEP - 5))
    mass = (cdf(end) - below).clamp_min(1e-280)
    quantile = torch.special.ndtri(below + mass * (0.5 + sign * (level - 0.5)))
    log_mass = (mass / stretch).log() + (end.square() - near.square()) / 2
    return sign * (near + (quantile - end) / stretch), log_mass
