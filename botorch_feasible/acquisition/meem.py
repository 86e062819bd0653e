"""Maximum expected estimator modification."""

import torch
from torch import Tensor

from botorch_feasible.acquisition.quantile import QuantileCriterion
from botorch_feasible.acquisition.quantile_lines import log_step_mean
from botorch_feasible.numerics.normal import log_cdf
from botorch_feasible.numerics.verdicts import log_verdicts
from botorch_feasible.posterior import Margin


class qLogMEEM(QuantileCriterion):
    """Expected volume by which the plug-in estimate changes (Ait Abdelmalek-Lomenech, 2025).

    A design changes side when its future mean, of standard deviation r sd, crosses a face. For one
    face at h standard deviations, that has probability Phi(-|h| / r).

    On a `QuantileSet` this is QSI-MEEM. Each node changes side at its own value of the
    observation, and the design does where the violating weight crosses alpha.

    Args:
        exact: On a `QuantileSet`, follow the nodes rather than the linearised quantile. The other
            sets have a Gaussian margin, for which the closed form is exact.
    """

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        today = margin.face_depths
        if today.shape[-1] == 1:
            return log_cdf(-today.abs() * explained.rsqrt())
        inside, outside = log_verdicts(today * explained.rsqrt())
        return torch.where((today >= 0).all(-1, keepdim=True), outside, inside)

    def log_line_gain(self, rows: Tensor, loadings: Tensor, lines: Tensor) -> Tensor:
        breaks, verdicts = self.verdicts(rows, *self.means_on(rows, loadings, lines))
        today = (self.margin.mean[rows, :, None, None] <= 0) != self.posterior.region.complement
        return log_step_mean(breaks, (verdicts - today.to(verdicts)).abs())
