"""What a forecast of a standard normal G is worth for the verdict that G lies in an interval.

The interval is given by `... x F` depths: the distance from 0 to each of its one or two faces,
positive on the inner side. The forecast explains a share r^2 of the variance, so the future mean is
r Z, and the future standard deviation is s = sqrt(1 - r^2). Shares and results are `... x 1`.
"""

import math
from statistics import NormalDist

import torch
from torch import Tensor

from botorch_feasible.numerics.curves import Curves
from botorch_feasible.numerics.normal import (
    FAR,
    cdf,
    log_cdf,
    log_density,
    log_normal_mass,
    log_normal_tails,
)
from botorch_feasible.numerics.quadrature import legendre_rule, log_sum, normal_rule

# Nodes per face: time against accuracy, which is about 1e-5 with these.
VERDICT_NODES = 16
ENTROPY_NODES = 24
# Standard deviations after which an integrand that falls like a normal density is left out.
_REACH = 6.0
# A band's face that is this deep never matters; moving it here keeps the other face's digits.
_OUT_OF_REACH = 1e3
_NEWTON_STEPS = 5


def log_verdicts(depths: Tensor) -> tuple[Tensor, Tensor]:
    """log p and log(1 - p)."""
    if depths.shape[-1] == 1:
        return log_cdf(depths), log_cdf(-depths)
    limits = -depths[..., :1], depths[..., 1:]
    return log_normal_mass(*limits), log_normal_tails(*limits)


def log_entropy(depths: Tensor) -> Tensor:
    """Log of the verdict's entropy in nats."""
    one_face = depths.shape[-1] == 1
    log_rarer = log_cdf(-depths.abs()) if one_face else torch.minimum(*log_verdicts(depths))
    rarer = log_rarer.clamp_min(-100).exp()
    return log_rarer + (-log_rarer - (1 - rarer) * torch.log1p(-rarer) / rarer).log()


def log_future_entropy(depths: Tensor, explained: Tensor) -> Tensor:
    """Log of the expected entropy after the forecast.

    Around a face at c the entropy is close to a normal bump, and its product with the law of Z is
    close to a normal density of mean c r and standard deviation s. The nodes are put there.
    """
    r, s = explained.sqrt(), (1 - explained).sqrt()
    inward = torch.ones_like(depths).cumsum(-1) * 2 - 3  # -1 for the first face, 1 for the second.
    centres = r * inward * depths
    # Where a band's two windows overlap, each ends halfway to the other's centre.
    gap = r * depths.sum(-1, keepdim=True) / 2 if depths.shape[-1] == 2 else _REACH * s
    width = _REACH * s + torch.minimum(gap, _REACH * s)
    nodes, weights = legendre_rule(ENTROPY_NODES, depths.device)
    steps = (_REACH * s).unsqueeze(-1) - width.unsqueeze(-1) * nodes
    z = (centres.unsqueeze(-1) + inward.unsqueeze(-1) * steps).flatten(-2).unsqueeze(-1)
    future = (depths.unsqueeze(-2) - (r * inward).unsqueeze(-2) * z) / s.unsqueeze(-1)
    terms = (log_entropy(future) + log_density(z)).squeeze(-1)
    return (log_sum(terms + weights.log().repeat(depths.shape[-1]))).unsqueeze(-1) + width.log()


class VerdictChange:
    """Expected drop in the chance that the verdict "inside if p > level" is wrong.

    Only forecasts that overturn today's verdict count, each with the drop 1 - 2 P(today's verdict
    is right | Z). They lie beyond an edge near each face, where the future p equals the level.
    At level 1/2 every such drop is positive.
    """

    def __init__(self, depths: Tensor, level: float) -> None:
        self.level, self.quantile = level, NormalDist().inv_cdf(level)
        self.is_band = depths.shape[-1] == 2
        if self.is_band:
            depths = torch.minimum(depths, _OUT_OF_REACH - depths.flip(-1).clamp_max(0))
        inside, outside = log_verdicts(depths)
        verdict = inside - outside > math.log(level / (1 - level))
        #: Log of the chance that today's verdict is wrong.
        self.log_wrong = torch.where(verdict, outside, inside)
        self.depths, self.sign = depths, 2 * verdict.to(depths.dtype) - 1
        # A band's edges can meet and vanish, which no spline would follow.
        if not self.is_band:
            cost = len(depths) * VERDICT_NODES
            self.curves = Curves(lambda r2: self._integrate(r2)[0] / r2.sqrt(), cost, depths.device)

    def __call__(self, explained: Tensor) -> tuple[Tensor, Tensor]:
        """A factor and a logarithm: the drop is factor * exp(logarithm)."""
        if self.is_band:
            return self._integrate(explained)
        r, s = explained.sqrt(), (1 - explained).sqrt()
        start = self.sign * (self.depths - s * self.quantile) / r
        return self.curves(explained) * r, log_density(start.clamp_min(0))

    def _integrate(self, explained: Tensor) -> tuple[Tensor, Tensor]:
        r, s = explained.sqrt(), (1 - explained).sqrt()
        edge, length = torch.full_like(s, self.quantile), torch.full_like(s, FAR)
        if self.is_band:
            half = self.depths.sum(-1, keepdim=True) / (2 * s)
            reach = self._reach(half)
            # From outside, the overturning forecasts end at the band's middle.
            edge, length = half - reach, torch.where(self.sign > 0, FAR, reach * s / r)
        start = self.sign * (self.depths - s * edge) / r
        # The drop reaches 1 within a layer behind the edge; beyond it, only the mass is needed.
        layer = torch.minimum(length, (_REACH + abs(self.quantile)) * s / r)
        nodes, weights, log_layer = normal_rule(start, layer, VERDICT_NODES)
        depth = edge.unsqueeze(-1) - (self.sign * r / s).unsqueeze(-1) * nodes
        future = cdf(depth) - cdf(depth - 2 * half.unsqueeze(-1)) if self.is_band else cdf(depth)
        within = self.sign * ((1 - 2 * future) * weights).sum(-1)
        log_beyond = log_normal_mass(start + layer, start + length)
        log_scale = log_density(torch.minimum(start.clamp_min(0), start + length))
        log_scale = log_scale.amax(-1, keepdim=True)
        beyond = (log_beyond - log_scale).clamp_max(1).exp() * (length > layer)
        factor = within * (log_layer - log_scale).clamp_max(0).exp() + beyond
        return factor.sum(-1, keepdim=True), log_scale

    def _reach(self, half: Tensor) -> Tensor:
        """The e >= 0 with Phi(half - e) - Phi(-half - e) = level, or 0 where there is none."""
        reach = (half - self.quantile).clamp_min(1e-8)
        for step in range(_NEWTON_STEPS, 0, -1):
            # Newton's method in e^2, where the mass has a slope even at 0. At the root, the last
            # step alone carries the derivative.
            with torch.set_grad_enabled(step == 1 and torch.is_grad_enabled()):
                reach = reach.detach()
                mass = (cdf(half - reach) - cdf(-half - reach)).clamp_min(1e-300)
                slope = -log_density(half - reach).exp() * torch.expm1(-2 * half * reach) / reach
                change = 2 * mass * (mass / self.level).log() / slope.detach().clamp_min(1e-100)
                reach = (reach.square() + change).clamp_min(1e-16).sqrt()
        return reach * (reach > 2e-8)
