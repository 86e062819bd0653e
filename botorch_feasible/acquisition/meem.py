"""Maximum expected estimator modification."""

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.acquisition.base import LookAheadCriterion
from botorch_feasible.acquisition.faces import depths
from botorch_feasible.inference import Margin
from botorch_feasible.numerics.normal import log_cdf
from botorch_feasible.numerics.verdicts import log_verdicts
from botorch_feasible.problems import Problem


class qLogMEEM(LookAheadCriterion):
    """Expected volume by which the plug-in estimate changes (Ait Abdelmalek-Lomenech, 2025).

    A design changes side when its future mean, of standard deviation r sd, crosses a face. For one
    face at h standard deviations, that has probability Phi(-|h| / r).

    Args:
        exact: On a `QuantileSet`, follow the quantile itself rather than its linearisation. The
            other sets have a Gaussian margin, for which the closed form is exact.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem,
        points: Tensor | None = None,
        weights: Tensor | None = None,
        X_pending: Tensor | None = None,
        exact: bool = True,
        *,
        output: int | str | None = None,
    ) -> None:
        super().__init__(model, problem, points, weights, X_pending, output=output)
        self.exact = exact

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        today = depths(margin)
        if today.shape[-1] == 1:
            return log_cdf(-today.abs() * explained.rsqrt())
        inside, outside = log_verdicts(today * explained.rsqrt())
        return torch.where((today >= 0).all(-1, keepdim=True), outside, inside)
