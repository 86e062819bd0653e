"""A pointwise criterion for all outputs at once."""

import torch
from torch import Tensor

from botorch_feasible.acquisition.pointwise import LogExpectedFeasibility
from botorch_feasible.numerics.normal import FAR
from botorch_feasible.numerics.orthant import clamped_cholesky
from botorch_feasible.numerics.proximity import (
    PROXIMITY_DRAWS,
    log_nearest_proximity,
    log_pair_proximity,
)
from botorch_feasible.posterior import Margin


class LogVectorExpectedFeasibility(LogExpectedFeasibility):
    """log of det(Cov)^(1 / 2p) E (kappa - min over faces of |c_i - Z_i| / sd_i)+ (Duhamel, 2025).

    It is exact for one or two outputs, and estimated to about 0.5% for more.

    Args:
        kappa: Half the width of the target band around a face, in standard deviations.
    """

    several_outputs = True

    def prepare(self) -> None:
        limits = self.posterior.region.lower, self.posterior.region.upper
        self._faces = torch.cat(limits).isfinite().nonzero().squeeze(-1).to(self.posterior.device)

    def evaluate(self, U: Tensor) -> Tensor:
        margin = self.posterior.margin(U[:, 0])
        shrink = self.shrinkage(margin)
        correlation = self._correlation(margin, shrink)
        outputs = self._faces % shrink.shape[-1]
        limits = torch.cat([margin.lower, margin.upper], -1)[:, self._faces].clamp(-FAR, FAR)
        limits = limits / shrink[:, outputs]
        proximity = log_pair_proximity if shrink.shape[-1] <= 2 else log_nearest_proximity
        pivots = clamped_cholesky(correlation).diagonal(0, -2, -1)
        log_scale = (margin.sd * shrink * pivots).log().mean(-1)
        return log_scale + proximity(limits, outputs, correlation, self.kappa)

    def cost(self, q: int) -> int:
        return len(self._faces) ** 2 * PROXIMITY_DRAWS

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
