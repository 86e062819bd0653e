"""How the numbers that a simulator returns stand to the Gaussian process behind them.

A monotone map of an output leaves its set as it is, once the limits are mapped too. So the process
lives on a *latent* scale, where the output is simplest, and each result is an interval on it:

    a number                    itself
    on a plateau                at or beyond the plateau
    rounded                     its rounding cell
    one of two values           one side of their middle: two plateaus, a step apart
    not measured                everything
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.numerics.normal import cdf, log_cdf, log_density
from botorch_feasible.numerics.optimize import with_gradient
from botorch_feasible.numerics.quadrature import legendre_rule
from botorch_feasible.numerics.tensors import as_float64

# Standard deviations over which moments are integrated, and the nodes for it.
_REACH, _NODES = 9.0, 64
# A limit that a plateau keeps every result within moves so many spreads away.
_OUT_OF_REACH = 1e6


@dataclass(frozen=True)
class Scale:
    """Of one output. The default is the identity, with every number exact.

    Attributes:
        centre, width: the map is asinh((y - centre) / width), which is a logarithm far from the
            centre on either side, and straight near it.
        anchor: where the latent value is 0 and has the slope 1, so that it is in the user's units.
        floor, ceiling: the values of plateaus.
        step, origin: results are rounded to the origin plus multiples of the step.
        power, bilog: in place of that map, those of BoTorch's `Power` and `Bilog`.
        blur: the standard deviation of the noise on the latent scale, if the set is of the mean.
    """

    centre: float = 0.0
    width: float = math.inf
    anchor: float = 0.0
    floor: float = -math.inf
    ceiling: float = math.inf
    step: float = 0.0
    origin: float = 0.0
    blur: float = 0.0
    power: float = 0.0
    bilog: float = 0.0

    @property
    def bent(self) -> bool:
        return self.width < math.inf or bool(self.power or self.bilog)

    @property
    def censored(self) -> bool:
        """Whether some results are intervals."""
        return self.floor > -math.inf or self.ceiling < math.inf or self.step > 0

    @property
    def two_valued(self) -> bool:
        return self.ceiling - self.floor < 1.5 * self.step

    def as_json(self) -> dict[str, float]:
        """The fields that differ from the identity's."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}

    @property
    def _unit(self) -> float:
        return math.hypot(self.width, self.anchor - self.centre)

    @property
    def _zero(self) -> float:
        return math.asinh((self.anchor - self.centre) / self.width)

    def latent(self, y: Tensor) -> Tensor:
        if self.power or self.bilog:
            return y.sign() * (y.abs().log1p() if self.bilog else y.abs() ** self.power)
        if not self.bent:
            return y
        return (((y - self.centre) / self.width).asinh() - self._zero) * self._unit

    def user(self, z: Tensor) -> Tensor:
        """The inverse of `latent`, before any plateau or rounding."""
        if self.power or self.bilog:
            return z.sign() * (z.abs().expm1() if self.bilog else z.abs() ** (1 / self.power))
        if not self.bent:
            return z
        return self.centre + self.width * (z / self._unit + self._zero).clamp(-700, 700).sinh()

    def slope(self, y: Tensor) -> Tensor:
        """Of `latent`."""
        if not self.bent:
            return torch.ones_like(y)
        return with_gradient(self.latent, y)[1].clamp(1e-150, 1e150)

    def interval(self, y: Tensor) -> Tensor:
        """`... x 2`: in the user's units, where a result says that the smooth output lies."""
        low = (y - self.step / 2).where(y > self.floor, -math.inf)
        return torch.stack([low, (y + self.step / 2).where(y < self.ceiling, math.inf)], dim=-1)

    def limits(self, low: float, high: float, spread: float) -> tuple[float, float]:
        """The latent limits within which the results, or their mean under noise, meet these."""
        far = _OUT_OF_REACH * spread
        lower, upper = self._limit(low, -1), self._limit(high, 1)
        if -math.inf < low <= self.floor:
            lower = self._edge(self.floor) - far
        return lower, self._edge(self.ceiling) + far if math.inf > high >= self.ceiling else upper

    def _edge(self, y: float) -> float:
        return float(self.latent(as_float64(y, "y"))) if self.bent else y

    def _limit(self, limit: float, side: int) -> float:
        if math.isinf(limit):
            return limit
        if self.two_valued and self.blur and 0 < (chance := (limit - self.floor) / self.step) < 1:
            return self.floor + self.step / 2 + self.blur * float(ndtri(chance))
        if self.step and (self.two_valued or not self.blur):
            cells = math.floor(side * (limit - self.origin) / self.step + 1e-6) + 0.5
            return self.origin + side * cells * self.step
        if self.bent and self.blur:
            limit = self.centre + (limit - self.centre) * math.exp(
                -((self.blur / self._unit) ** 2) / 2
            )
        return self._edge(limit)

    def moments(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance in the user's units, of a normal latent value."""
        sd, (nodes, weights) = variance.sqrt()[..., None], legendre_rule(_NODES, mean.device)
        low, high = (((end - mean[..., None]) / sd).clamp(-_REACH, _REACH) for end in self._ends)
        scores = low + (high - low) * nodes
        weights = torch.cat(
            [cdf(low), (high - low) * weights * log_density(scores).exp(), cdf(-high)], -1
        )
        values = self.user(mean[..., None] + sd * torch.cat([low, scores, high], dim=-1))
        if self.floor > -math.inf:
            values = torch.cat([torch.full_like(low, self.floor), values[..., 1:]], dim=-1)
        if self.ceiling < math.inf:
            values = torch.cat([values[..., :-1], torch.full_like(low, self.ceiling)], dim=-1)
        weights = weights / weights.sum(-1, keepdim=True)
        centre = (weights * values).sum(-1, keepdim=True)
        return centre[..., 0], (weights * (values - centre).square()).sum(-1).clamp(1e-300, 1e300)

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """The latent values between which a result is on no plateau."""
        low, high = self._edge(self.floor + self.step / 2), self._edge(self.ceiling - self.step / 2)
        return max(low, -1e150), min(high, 1e150)

    def lost(self, mean: Tensor, variance: Tensor) -> Tensor:
        """The noise with which a number would tell as much of a normal latent value as a result.

        A result tells the variance of the conditional mean: of two values, at most 2 / pi of all.
        """
        sd, (low, high) = variance.sqrt(), self._ends
        share = 1 - _hidden((low - mean) / sd) - _hidden((mean - high) / sd)
        if self.step:
            cells = (mean - self.origin) / self.step
            edge = (cells - cells.detach().floor() - 0.5) * self.step / sd
            bit = 1 - _hidden(edge) - _hidden(-edge)
            share = share.minimum(bit.maximum(variance / (variance + self.step**2 / 12)))
        return variance * (1 / share.clamp(1e-9, 1) - 1)


def _hidden(h: Tensor) -> Tensor:
    """P(Z < h) Var(Z | Z < h), for a standard normal Z."""
    h = h.clamp(-8, 8)
    return cdf(h) - log_density(h).exp() * (h + (log_density(h) - log_cdf(h)).exp())


IDENTITY = Scale()
LOG = Scale(width=1e-60, anchor=1.0)
