"""Expectation propagation (Minka, 2001): a Gaussian *site* stands for each interval.

A site is a made-up result with a noise of its own. It gives the latent value the mean and the
variance that the interval gives it, when all the other results are known: the *cavity*. At the
fixed point, the evidence has the gradient of the sites' Gaussian likelihood.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.numerics.linalg import add_diagonal, cholesky
from botorch_feasible.numerics.normal import FAR, log_density, log_normal_mass

# The variance by which an interval's ends are blurred, standardised: less converges slowly.
BLUR = 1e-7
# The most sweeps, the share of each that is taken, and the change of a log chance that ends them.
_SWEEPS, _DAMPING, _SETTLED = 20, 0.7, 0.05
# A site removes at least this share of its cavity's variance, which keeps that one's digits.
_LEAST = 1e-6
# One that should remove less than this share should not move the mean either.
_IDLE = 1e-3
# Narrower than this, in standard deviations, an interval holds a uniform law.
_NARROW = 1e-2


class Sites(NamedTuple):
    """`B x n` made-up results with their noise variances, and the laws of the cavities."""

    values: Tensor
    noise: Tensor
    mean: Tensor
    variance: Tensor

    def log_chance(self, ends: Tensor) -> Tensor:
        """Of each interval, under its cavity."""
        return log_normal_mass(*_scores(ends, self.mean, (self.variance + BLUR).sqrt()))

    def log_density(self) -> Tensor:
        """Of each site, likewise. The evidence is the sites' own, with chances for these."""
        total = self.variance + self.noise
        return log_density((self.values - self.mean) * total.rsqrt()) - total.log() / 2


def propagate(
    matrix: Tensor,
    scale: Tensor,
    ends: Tensor,
    inexact: Tensor,
    start: tuple[Tensor, Tensor],
    log_odds: Tensor | None = None,
) -> Sites:
    """The fixed point, for B processes with an unknown constant mean.

    Args:
        matrix, scale: the `B x n x n` correlations of the results, and their `B x 1` variance.
        ends, inexact: `B x n x 2`, and the `B x n` rows that they speak of.
        start: the sites' values and noise; an exact result and 0 elsewhere.
        log_odds: with which each result may have come by accident. The mean is then 0.
    """
    (values, noise), before = start, torch.full_like(start[0], torch.inf)
    for sweep in range(_SWEEPS + 1):
        mean, spread = _cavities(matrix, scale, values, noise, log_odds is None)
        sd = (spread + BLUR).sqrt()
        shift, share, chance = _truncated(*_scores(ends, mean, sd))
        if log_odds is not None:
            true, chance = (chance - log_odds).sigmoid(), chance.logaddexp(log_odds)
            shift, share = true * shift, (true * (share - (1 - true) * shift**2)).clamp_min(_LEAST)
        # An interval that is surely met has the chance 1, even while its site still drags.
        drags = (share < _IDLE) & ((values - mean).square() > noise + spread)
        if sweep == _SWEEPS or not (inexact & (drags | ((chance - before).abs() > _SETTLED))).any():
            break
        before = chance
        wanted = sd.square() / share - spread
        precision = torch.lerp(1 / noise, 1 / wanted, _DAMPING)
        pull = torch.lerp(values / noise, (mean + sd * shift / share) / wanted, _DAMPING)
        taken = inexact & (pull / precision).isfinite()
        values, noise = (pull / precision).where(taken, values), (1 / precision).where(taken, noise)
    return Sites(values, noise, mean, spread)


def _scores(ends: Tensor, mean: Tensor, sd: Tensor) -> tuple[Tensor, ...]:
    return ((ends - mean[..., None]) / sd[..., None]).clamp(-FAR, FAR).unbind(-1)


def _cavities(
    matrix: Tensor, variance: Tensor, values: Tensor, noise: Tensor, free: bool
) -> tuple[Tensor, Tensor]:
    """Left-out laws of the latent values, about a constant mean that is `free`, or 0."""
    factor, failed = cholesky(add_diagonal(matrix, noise / variance))
    inverse = torch.cholesky_inverse(factor.masked_fill(failed[:, None, None], torch.nan))
    ones = inverse.sum(-1)
    shares = ones * (free / ones.sum(-1, keepdim=True))
    precision = inverse.diagonal(dim1=1, dim2=2) - ones * shares
    pull = (inverse * values[:, None]).sum(-1) - ones * (shares * values).sum(-1, keepdim=True)
    return values - pull / precision, (variance / precision - noise).clamp_min(1e-4 * BLUR)


def _truncated(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A standard normal law between these ends: its mean, the variance removed, its log mass."""
    log_mass, narrow = log_normal_mass(low, high), high - low < _NARROW
    at_low, at_high = ((log_density(end) - log_mass).exp() for end in (low, high))
    shift = torch.where(narrow, (low + high) / 2, at_low - at_high)
    share = torch.where(
        narrow, 1 - (high - low).square() / 12, shift.square() - low * at_low + high * at_high
    )
    return shift, share.clamp(_LEAST, 1 - 1e-12), log_mass
