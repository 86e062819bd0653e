"""The default criterion: expected reduction of the integrated Bernoulli variance."""

from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.acquisition.base import LookAheadCriterion
from botorch_feasible.inference import Margin
from botorch_feasible.numerics.normal import log_normal_mass
from botorch_feasible.numerics.owen import log_band_variance, log_face_variance
from botorch_feasible.numerics.quadrature import log_product_excess


class qLogBernoulliSUR(LookAheadCriterion):
    """Expected drop in p (1 - p), which is the variance of the future p (Chevalier et al., 2014).

    With several outputs, p is the probability that all meet their limits: the integrated
    Bernoulli variance of Fossum et al. (2021).
    """

    several_outputs = True

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        if (margin.region.lower.isfinite() & margin.region.upper.isfinite()).any():
            gains = log_band_variance(margin.lower, margin.upper, explained)
        else:
            nearest = torch.minimum(margin.lower.abs(), margin.upper.abs())
            gains = log_face_variance(nearest, explained)
        if gains.shape[-1] == 1:
            return gains
        # For independent outputs, E[p_next^2] is the product of their own p^2 + gain.
        squares = 2 * self._log_masses
        return (log_product_excess(gains - squares) + squares.sum(-1)).unsqueeze(-1)

    @cached_property
    def _log_masses(self) -> Tensor:
        return log_normal_mass(self.margin.lower, self.margin.upper)
