"""Stepwise uncertainty reduction for the other measures that are a sum over designs."""

from functools import cached_property

import torch
from botorch.models.model import Model
from botorch.utils.safe_math import log1mexp
from torch import Tensor

from botorch_feasible.acquisition.base import LookAheadCriterion, significant
from botorch_feasible.acquisition.pointwise import log_targeted_mse
from botorch_feasible.numerics.proximity import PROXIMITY_NODES, log_proximity
from botorch_feasible.numerics.splines import COARSE, Splines
from botorch_feasible.numerics.tensors import as_scale
from botorch_feasible.numerics.verdicts import (
    ENTROPY_NODES,
    VerdictChange,
    log_entropy,
    log_future_entropy,
)
from botorch_feasible.posterior import Margin, SetPosterior
from botorch_feasible.problems import Problem

# Where no observation can overturn a verdict the gain is 0. Its logarithm is then this many nats,
# over r^2, under any real gain: finite, and still rising with r^2.
_HOPELESS = 1e3


class qLogMisclassificationSUR(LookAheadCriterion):
    """Expected drop in min(p, 1 - p) (Chevalier et al., 2014)."""

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        factor, log_scale = self._change(explained)
        gain = factor.clamp_min(1e-100).log() + log_scale
        if not self._change.is_band:
            return gain
        return torch.where(factor > 0, gain, (2 * self._change.log_wrong - _HOPELESS) / explained)

    @cached_property
    def _change(self) -> VerdictChange:
        return VerdictChange(self.margin.face_depths, 0.5)


class qLogEntropySUR(LookAheadCriterion):
    """Expected drop in the Bernoulli entropy of p, in nats (Marques et al., 2018)."""

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        return self._splines(explained) + explained.log()

    @cached_property
    def _splines(self) -> Splines:
        faces = self.margin.face_depths
        today = log_entropy(faces)

        def log_rate(explained: Tensor) -> Tensor:
            return _log_drop(today, log_future_entropy(faces, explained)) - explained.log()

        return Splines(log_rate, faces.numel() * ENTROPY_NODES, faces.device, COARSE)


class qLogBichonSUR(LookAheadCriterion):
    """Expected drop in the expected feasibility, added over the faces (Duhamel et al., 2023).

    Args:
        kappa: Half the width of the target band around a face, in standard deviations.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        points: Tensor | None = None,
        weights: Tensor | None = None,
        X_pending: Tensor | None = None,
        kappa: float = 1.0,
        *,
        output: int | str | None = None,
    ) -> None:
        self.kappa = as_scale(kappa, "kappa")
        super().__init__(model, problem, points, weights, X_pending, output=output)

    def select(self, margin: Margin, weights: Tensor) -> Tensor:
        faces = log_proximity(margin.face_depths, self.kappa) + (margin.sd / margin.sd.max()).log()
        return significant(faces.logsumexp(-1), weights)

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        return self._splines(explained) + explained.log()

    @cached_property
    def _splines(self) -> Splines:
        faces, sd = self.margin.face_depths, self.margin.sd
        today = log_proximity(faces, self.kappa)

        def log_rate(explained: Tensor) -> Tensor:
            # Averaged over the observation, only the band's width differs from today's.
            future = log_proximity(faces, self.kappa * (1 - explained).sqrt())
            return _log_drop(today, future).logsumexp(-1, keepdim=True) + (sd / explained).log()

        return Splines(log_rate, faces.numel() * PROXIMITY_NODES, faces.device)


class qLogTargetedIMSE(LookAheadCriterion):
    """Expected drop in variance, weighted by today's density at the faces (Picheny et al., 2010).

    Args:
        epsilon: Widens the target around a face, in the margin's units.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        points: Tensor | None = None,
        weights: Tensor | None = None,
        X_pending: Tensor | None = None,
        epsilon: float = 0.0,
        *,
        output: int | str | None = None,
    ) -> None:
        self.epsilon = as_scale(epsilon, "epsilon", zero=True)
        super().__init__(model, problem, points, weights, X_pending, output=output)

    def select(self, margin: Margin, weights: Tensor) -> Tensor:
        at_face = log_targeted_mse(torch.zeros_like(margin.sd), margin.sd, self.epsilon)
        today = log_targeted_mse(margin.face_depths, margin.sd, self.epsilon)
        return significant((today - at_face.max()).squeeze(-1), weights)

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        return log_targeted_mse(margin.face_depths, margin.sd, self.epsilon) + explained.log()


class qLogIMSE(LookAheadCriterion):
    """Expected drop in the margin's variance, wherever the faces are (Sacks et al., 1989)."""

    whole_box = True

    def evaluate(self, U: Tensor) -> Tensor:
        return (self.explained(U).squeeze(-1) @ (self.weights * self.margin.sd[:, 0] ** 2)).log()


def _log_drop(log_today: Tensor, log_future: Tensor) -> Tensor:
    return log_today + log1mexp((log_future - log_today).clamp_max(-1e-12))
