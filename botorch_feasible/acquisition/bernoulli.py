"""The default criterion: expected reduction of the integrated Bernoulli variance."""

import copy
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.acquisition.base import LookAheadCriterion, negligible
from botorch_feasible.numerics.forecast import BoxForecast
from botorch_feasible.numerics.normal import log_normal_mass, log_normal_tails
from botorch_feasible.numerics.orthant import submatrix
from botorch_feasible.numerics.owen import log_band_variance, log_face_variance
from botorch_feasible.numerics.quadrature import log_product_excess, log_sum, quasi_random
from botorch_feasible.numerics.splines import COARSE, Splines
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.posterior import Margin

# Candidates of each kind, and points, on which correlated outputs are checked for a common r^2.
_PROBES, _PROBED_POINTS = 4, 64
# How far they may depart from it, as a share of r^2; the estimate itself is good to about 1%.
_PROPORTIONAL = 5e-3


class qLogBernoulliSUR(LookAheadCriterion):
    """Expected drop in p (1 - p), which is the variance of the future p (Chevalier et al., 2014).

    With several outputs, p is the probability that all meet their limits: the integrated
    Bernoulli variance of Fossum et al. (2021). It is exact for independent outputs, and estimated
    to about 1% for correlated ones.
    """

    several_outputs = True

    def prepare(self) -> None:
        self._forecast: BoxForecast | None = None
        self._splines: Splines | None = None
        if self.margin.correlation is not None:
            self._prepare_correlated(self.margin.correlation)
        elif self.margin.mean.shape[1] > 1 and self.margin.factorises:
            self._drop_idle_outputs()

    def _drop_idle_outputs(self) -> None:
        """Those that are sure to meet their limits wherever the others might: often most."""
        margin, (inside, outside) = self.margin, self.margin.log_probability()
        gains = (self.log_weights + inside)[:, None] + log_normal_tails(margin.lower, margin.upper)
        idle = (gains < negligible(inside + outside, self.weights)).all(0)
        if 0 < int(idle.sum()) < len(idle):
            masses = log_normal_mass(margin.lower[:, idle], margin.upper[:, idle])
            self.log_weights = self.log_weights + 2 * masses.sum(-1)
            self.margin = margin.components((~idle).nonzero()[:, 0].tolist())

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        if self._splines is not None:
            share = explained.mean(-1, keepdim=True)
            return self._splines(share) + share.log()
        if margin.region.has_band:
            gains = log_band_variance(margin.lower, margin.upper, explained)
        else:
            gains = log_face_variance(torch.minimum(-margin.lower, margin.upper), explained)
        if gains.shape[-1] == 1:
            return gains
        # For independent outputs, E[p_next^2] is the product of their own p^2 + gain.
        squares = 2 * self._log_masses
        return (log_product_excess(gains - squares) + squares.sum(-1)).unsqueeze(-1)

    def evaluate(self, U: Tensor) -> Tensor:
        if self._forecast is None:
            return super().evaluate(U)
        rho = self.margin.rho(U).take_along_dim(self._outputs[None, :, :, None], -2)
        return log_sum(self._forecast.log_variance(rho @ rho.mT).squeeze(-1) + self.log_weights)

    def cost(self, q: int) -> int:
        return max(super().cost(q), 0 if self._forecast is None else self._forecast.cost)

    def stand_in(self) -> qLogBernoulliSUR | None:
        """For correlated outputs without a common r^2, the closed form for independent ones."""
        if self._forecast is None:
            return None
        rough = copy.copy(self)
        rough._forecast = None
        return rough

    @cached_property
    def _log_masses(self) -> Tensor:
        return log_normal_mass(self.margin.lower, self.margin.upper)

    @no_autograd
    def _prepare_correlated(self, correlation: Tensor) -> None:
        margin = self.margin
        self._outputs = outputs = margin.least_certain(self.weights)
        box = margin.lower.gather(-1, outputs), margin.upper.gather(-1, outputs)
        forecast = BoxForecast(*box, submatrix(correlation, outputs))
        if not self._is_proportional(correlation):
            self._forecast = forecast
            return

        def log_rate(share: Tensor) -> Tensor:
            return forecast.log_variance(share.unsqueeze(-1) * forecast.correlation) - share.log()

        self._splines = Splines(log_rate, forecast.cost, self.posterior.device, COARSE)

    def _is_proportional(self, correlation: Tensor) -> bool:
        """Whether an observation explains one share r^2 of the whole covariance of the outputs.

        It does under ICM, unless the noise or the observed points differ by output. Each point's
        gain is then a function of one number, and can be tabulated.
        """
        device, count = self.posterior.device, len(self.points)
        low, high = self.posterior.problem.input_bounds.to(device)
        probes = low + (high - low) * quasi_random(2 * _PROBES, self.width, device)
        probed = torch.arange(0, count, -(-count // _PROBED_POINTS), device=device)
        # Noise matters most where the variance is least, so half the probes sit on the points.
        near = probed[torch.arange(_PROBES, device=device) * len(probed) // _PROBES]
        probes[:_PROBES, : self.points.shape[-1]] = self.points[near]
        rho = self.margin[probed].rho(probes.unsqueeze(-2))
        share = rho.square().sum(-1).mean(-1)
        departure = (rho @ rho.mT - share[..., None, None] * correlation[probed]).abs()
        return bool((departure.amax((-2, -1)).sum(-1) <= _PROPORTIONAL * share.sum(-1)).all())
