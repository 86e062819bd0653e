"""Pieces of Owen's T function, in logarithms.

Let G and a forecast of it be jointly normal, the forecast explaining a share r^2 of G's variance.
How much the forecast tells of the event G <= h is an integral of the form

    T(a, b) = (1 / pi) * integral from a to b of exp(-h^2 (1 + t^2) / 2) / (1 + t^2) dt.

The exponential's value at t = a is taken out in closed form, and the interval is cut where the rest
has died away. A short Gauss-Legendre rule then has the same relative accuracy for every h.
Results are differentiable in r^2 only.
"""

import math

import torch
from torch import Tensor

from botorch_feasible.numerics.normal import FAR
from botorch_feasible.numerics.quadrature import legendre, with_slope

# The interval ends where the exponential has fallen by this many nats; more would need more nodes.
_DECAY = 11.0
# Nodes for one face, and for a band, whose integrand has a second scale: time against accuracy.
_FACE_NODES = 6
_BAND_NODES = 14
_LOG2_E = math.log2(math.e)


def log_face_variance(h: Tensor, explained: Tensor) -> Tensor:
    """log Var P(G <= h | forecast) = log T(sqrt((1 - r^2) / (1 + r^2)), 1), for r^2 in (0, 1)."""
    h2 = h.square().clamp(1 / FAR, FAR**2)
    with torch.no_grad():
        base, start, _, span, width = _interval(h2, explained)
        rate, width2, zero = h2 * (-_LOG2_E / 2), width.square(), h2.new_zeros(())
        # The inner loop of every study: in place, and with exp2, which is faster than exp.
        total, rise, decay = torch.zeros_like(span), torch.empty_like(span), torch.empty_like(span)
        for node, weight in legendre(_FACE_NODES):
            torch.add(span, width2, alpha=node - 1, out=rise)  # (t^2 - a^2) / node
            torch.addcmul(zero, rise, rate, value=node, out=decay).exp2_()
            torch.add(base, rise, alpha=node, out=rise)  # 1 + t^2
            total.addcdiv_(decay, rise, value=weight / math.pi)
        total *= width
    return _log_variance(h2, explained, base, start, total, 1.0)


def log_band_variance(lower: Tensor, upper: Tensor, explained: Tensor) -> Tensor:
    """log Var P(lower <= G <= upper | forecast), for r^2 in (0, 1); a side may be open.

    The two faces' variances and their covariance nearly cancel on a narrow band. They are joined
    under the integral instead, as the nearer face's integrand times a factor that is a sum of
    positive terms.
    """
    lower, upper = lower.clamp(-FAR, FAR), upper.clamp(-FAR, FAR)
    h2 = torch.minimum(lower.square(), upper.square()).clamp_min(1 / FAR)
    gap = (upper - lower).clamp_min(1 / FAR)
    farther, apart = -gap * (upper + lower).abs() / 4, -gap.square() / 8

    with torch.no_grad():
        base, start, full, _, width = _interval(h2, explained)

        def integrand(offset: Tensor) -> Tensor:
            t = start + offset
            rise = offset * (start + t)
            scale = base + rise
            lack = -torch.expm1(farther * scale)
            parted = -torch.expm1(apart * (full - rise) * scale / t.square())
            factor = torch.addcmul(lack.square(), 1 - lack, parted, value=2)
            return (rise * (-h2 * _LOG2_E / 2)).exp2_() * factor / scale

        # The factor falls like (gap / t)^2 beyond t = gap, so space the nodes geometrically there.
        unit = start + gap / 4
        length = torch.log1p(width / unit).clamp_max(_DECAY)
        total = torch.zeros_like(width)
        for node, weight in legendre(_BAND_NODES):
            offset = unit * torch.expm1(length * node)
            total.addcmul_(integrand(offset), unit + offset, value=weight / math.pi)
        total = (total * length).clamp_min(1e-300)
        edge = integrand(start.new_zeros(())) * base
    return _log_variance(h2, explained, base, start, total, edge)


def _interval(h2: Tensor, explained: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """1 + a^2, a, 1 - a^2, b^2 - a^2 and b - a for the cut interval, free of cancellation."""
    base = (1 + explained).reciprocal_().mul_(2)
    full = explained * base
    start2 = (1 - explained).mul_(base).mul_(0.5)
    span = torch.minimum(full, 2 * _DECAY / h2)
    start = start2.sqrt()
    return base, start, full, span, span / (start2 + span).sqrt_().add_(start)


def _log_variance(
    h2: Tensor, explained: Tensor, base: Tensor, start: Tensor, total: Tensor, edge: Tensor | float
) -> Tensor:
    """Puts the exponential back into `total`; `edge` is the band's factor at t = a."""
    value = total.log().addcmul_(h2, base, value=-0.5)
    if not explained.requires_grad:
        return value
    return with_slope(value, explained, edge * base / (4 * math.pi * start * total))
