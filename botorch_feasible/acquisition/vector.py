"""A pointwise criterion for all outputs at once."""

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.acquisition.base import as_scale
from botorch_feasible.acquisition.pointwise import PointwiseCriterion
from botorch_feasible.inference import Margin
from botorch_feasible.numerics.normal import FAR
from botorch_feasible.numerics.orthant import clamped_cholesky
from botorch_feasible.numerics.proximity import (
    PROXIMITY_DRAWS,
    log_nearest_proximity,
    log_pair_proximity,
)
from botorch_feasible.problems import Problem


class LogVectorExpectedFeasibility(PointwiseCriterion):
    """log of det(Cov)^(1 / 2p) E (kappa - min over faces of |c_i - Z_i| / sd_i)+ (Duhamel, 2025).

    It is exact for one or two outputs, and estimated to about 0.5% for more.

    Args:
        kappa: Half the width of the target band around a face, in standard deviations.
    """

    several_outputs = True

    def __init__(
        self,
        model: Model,
        problem: Problem,
        kappa: float = 1.0,
        X_pending: Tensor | None = None,
        *,
        output: int | str | None = None,
    ) -> None:
        super().__init__(model, problem, X_pending, output=output)
        self.kappa = as_scale(kappa, "kappa")
        region = self.belief.region
        finite = torch.cat([region.lower, region.upper]).isfinite()
        self.faces = finite.nonzero().squeeze(-1).to(self.belief.device)
        self.outputs = self.faces % region.n_outputs

    def evaluate(self, U: Tensor) -> Tensor:
        margin = self.belief.margin(U[:, 0])
        shrink = self.shrinkage(margin)
        correlation = self._correlation(margin, shrink)
        limits = torch.cat([margin.lower, margin.upper], -1)[:, self.faces].clamp(-FAR, FAR)
        limits = limits / shrink[:, self.outputs]
        proximity = log_pair_proximity if shrink.shape[-1] <= 2 else log_nearest_proximity
        pivots = clamped_cholesky(correlation).diagonal(0, -2, -1)
        log_scale = (margin.sd * shrink * pivots).log().mean(-1)
        return log_scale + proximity(limits, self.outputs, correlation, self.kappa)

    def cost(self, q: int) -> int:
        return len(self.faces) ** 2 * PROXIMITY_DRAWS

    def _correlation(self, margin: Margin, shrink: Tensor) -> Tensor:
        """`N x p x p` correlations of the outputs, given the pending points."""
        identity = torch.ones_like(shrink).diag_embed()
        if margin.correlation is None:
            return identity
        if self.X_pending is None:
            return margin.correlation
        rho = margin.rho(self.X_pending[None])[0]
        left = (margin.correlation - rho @ rho.mT) / (shrink.unsqueeze(-1) * shrink.unsqueeze(-2))
        return left.clamp(-1, 1).lerp(identity, identity)
