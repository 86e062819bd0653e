"""What a forecast of a standard normal G is worth for the verdict that G lies in an interval.

The interval is given by `... x F` depths: the distance from 0 to each of its one or two faces,
positive on the inner side. The forecast explains a share r^2 of the variance, so the future mean is
r Z, and the future standard deviation is s = sqrt(1 - r^2). Shares and results are `... x 1`.
"""

import math
from statistics import NormalDist

import torch
from torch import Tensor

from botorch_feasible.numerics.normal import (
    FAR,
    cdf,
    log_cdf,
    log_density,
    log_normal_mass,
    log_normal_tails,
)
from botorch_feasible.numerics.quadrature import legendre_rule, log_sum, normal_rule
from botorch_feasible.numerics.splines import Splines

# Nodes per face: time against accuracy, which is about 1e-5 with these.
_VERDICT_NODES = 16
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
        #: The largest s^2 at which the future p can exceed the level: under 1 on a narrow band.
        self.room = torch.ones_like(depths[:, :1])
        if self.is_band:
            depths = torch.minimum(depths, _OUT_OF_REACH - depths.flip(-1).clamp_max(0))
            self.half = depths.sum(-1, keepdim=True).clamp_min(1 / FAR) / 2
            self.room = (self.half / NormalDist().inv_cdf((1 + level) / 2)).square().clamp_max(1)
        inside, outside = log_verdicts(depths)
        verdict = inside - outside > math.log(level / (1 - level))
        #: Log of the chance that today's verdict is wrong.
        self.log_wrong = torch.where(verdict, outside, inside)
        self.depths, self.sign = depths.sort(-1).values, 2 * verdict.to(depths.dtype) - 1
        # The curves run over the share of the room that is used, in which they are smooth.
        self._factors = Splines(self._factor, depths.numel() * _VERDICT_NODES, depths.device)
        if self.is_band:
            self._edges = Splines(self._edge, len(depths), depths.device)

    def __call__(self, explained: Tensor) -> tuple[Tensor, Tensor]:
        """A factor and a logarithm: the drop is factor * exp(logarithm)."""
        if self.is_band:
            used = (explained - (1 - self.room)) / self.room
            used, possible = used.clamp(1e-100, 1 - 1e-15), used > 0
            factor, edge = self._factors(used) * possible, self._edges(used)
        else:
            used, factor, edge = explained, self._factors(explained), self._edge(explained)
        start = self.sign * (self.depths[:, :1] - edge) * explained.rsqrt()
        return factor * used.sqrt(), log_density(start.clamp_min(0))

    def _edge(self, used: Tensor) -> Tensor:
        """The future mean's depth inside a face at which the future p equals the level."""
        s = (self.room * (1 - used)).sqrt()
        if not self.is_band:
            return s * self.quantile
        # Solve Phi(w - e) - Phi(-w - e) = level by Newton's method in e^2, which has a slope at 0.
        w = self.half / s
        e = (w - self.quantile).clamp_min(1e-8)
        for _ in range(_NEWTON_STEPS):
            mass = (cdf(w - e) - cdf(-w - e)).clamp_min(1e-300)
            slope = -log_density(w - e).exp() * torch.expm1(-2 * w * e) / (2 * e * mass)
            e = (e.square() + (mass / self.level).log() / slope).clamp_min(1e-16).sqrt()
        return s * (w - e)

    def _factor(self, used: Tensor) -> Tensor:
        """The drop, over sqrt(used) times the largest density of Z that overturns the verdict."""
        r, s = (1 - self.room + self.room * used).sqrt(), (self.room * (1 - used)).sqrt()
        edge, length = self._edge(used), torch.full_like(s, FAR)
        if self.is_band:
            # From outside, the overturning forecasts end at the band's middle.
            length = torch.where(self.sign > 0, FAR, (self.half - edge).clamp_min(0) / r)
        start = self.sign * (self.depths - edge) / r
        # The drop reaches 1 within a layer behind the edge; beyond it, only the mass is needed.
        layer = torch.minimum(length, (_REACH + abs(self.quantile)) * s / r)
        nodes, weights, log_layer = normal_rule(start, layer, _VERDICT_NODES)
        depth = (edge / s).unsqueeze(-1) - (self.sign * r / s).unsqueeze(-1) * nodes
        future = cdf(depth)
        if self.is_band:
            future = future - cdf(depth - (2 * self.half / s).unsqueeze(-1))
        log_scale = log_density(start[..., :1].clamp_min(0))
        within = self.sign * ((1 - 2 * future) * weights).sum(-1)
        within = within * (log_layer - log_scale).clamp_max(0).exp()
        beyond = (log_normal_mass(start + layer, start + length) - log_scale).clamp_max(1).exp()
        # Very far out, the logarithms agree to their last digit and the layer holds all the mass.
        beyond = beyond * (length > layer) * (start < _OUT_OF_REACH / layer)
        return (within + beyond).sum(-1, keepdim=True) / used.sqrt()
