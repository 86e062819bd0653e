"""Criteria that judge a design by the model's prediction there alone."""

from typing import ClassVar

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.acquisition.base import Criterion
from botorch_feasible.numerics.normal import log_density
from botorch_feasible.numerics.proximity import PROXIMITY_NODES, log_proximity
from botorch_feasible.numerics.tensors import as_scale, no_autograd
from botorch_feasible.numerics.verdicts import log_verdicts
from botorch_feasible.posterior import Margin, SetPosterior
from botorch_feasible.problems import Problem


class PointwiseCriterion(Criterion):
    """A criterion for one design at a time, on `batch x 1 x d` candidates.

    A subclass implements `log_score`.

    Args:
        model: A fitted Gaussian process on the designs.
        problem: A `FeasibleSet`.
        X_pending: `m x d` designs that are being simulated. The variance is conditioned on them,
            and the mean is left as it is.
        output: Learn the set of this output's limits alone.
    """

    @no_autograd
    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        X_pending: Tensor | None = None,
        *,
        output: int | str | None = None,
    ) -> None:
        super().__init__(model, problem, X_pending, output=output)
        if (given := self.posterior.problem).uncertainty is not None:
            raise TypeError(
                f"problem must be a FeasibleSet for {type(self).__name__}, got a "
                f"{type(given).__name__}. Use a look-ahead criterion, or problem.joint()."
            )
        self._check_outputs()
        self.prepare()

    def log_score(self, depths: Tensor, sd: Tensor) -> Tensor:
        """`N` values, from `N x F` standardised depths inside the faces and `N x 1` deviations."""
        raise NotImplementedError(f"{type(self).__name__} must implement log_score or evaluate.")

    def forward(self, X: Tensor) -> Tensor:
        if X.ndim >= 2 and X.shape[-2] > 1:
            raise ValueError(
                f"{type(self).__name__} scores one point at a time, but X has q = {X.shape[-2]}. "
                "Pass sequential=True to optimize_acqf, or use a look-ahead criterion."
            )
        return super().forward(X)

    def evaluate(self, U: Tensor) -> Tensor:
        margin = self.readable(self.posterior.margin(U[:, 0]))
        shrink = self.shrinkage(margin)
        return self.log_score(margin.face_depths / shrink, margin.sd * shrink)

    def shrinkage(self, margin: Margin) -> Tensor:
        """`N x k` factors by which the pending points will shrink the standard deviations."""
        if self.X_pending is None:
            return torch.ones_like(margin.sd)
        return (1 - margin.explained(self.X_pending[None])[0]).clamp_min(1e-15).sqrt()

    def cost(self, q: int) -> int:
        return 2 * PROXIMITY_NODES + q


class LogExpectedFeasibility(PointwiseCriterion):
    """log E (kappa sd - |c - Z|)+, added over the faces c (Bichon et al., 2008).

    Args:
        kappa: Half the width of the target band around a face, in standard deviations.
    """

    power: ClassVar[int] = 1

    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        kappa: float = 1.0,
        X_pending: Tensor | None = None,
        *,
        output: int | str | None = None,
    ) -> None:
        super().__init__(model, problem, X_pending, output=output)
        self.kappa = as_scale(kappa, "kappa")

    def log_score(self, depths: Tensor, sd: Tensor) -> Tensor:
        faces = log_proximity(depths, self.kappa, self.power) + self.power * sd.log()
        return faces.logsumexp(-1)


class LogContourImprovement(LogExpectedFeasibility):
    """log E (kappa^2 sd^2 - (c - Z)^2)+, added over the faces c (Ranjan et al., 2008)."""

    power = 2


class LogMisclassification(PointwiseCriterion):
    """log min(p, 1 - p) (Bryan et al., 2005). It ranks designs as U does (Echard et al., 2011)."""

    def log_score(self, depths: Tensor, sd: Tensor) -> Tensor:
        return torch.minimum(*log_verdicts(depths)).squeeze(-1)


class LogTargetedMSE(PointwiseCriterion):
    """log of sd^2 times the N(mean, sd^2 + epsilon^2) density at the faces (Picheny et al., 2010).

    Args:
        epsilon: Widens the target around a face, in the output's units.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        epsilon: float = 0.0,
        X_pending: Tensor | None = None,
        *,
        output: int | str | None = None,
    ) -> None:
        super().__init__(model, problem, X_pending, output=output)
        self.epsilon = as_scale(epsilon, "epsilon", zero=True)

    def log_score(self, depths: Tensor, sd: Tensor) -> Tensor:
        return log_targeted_mse(depths, sd, self.epsilon).squeeze(-1)


def log_targeted_mse(depths: Tensor, sd: Tensor, epsilon: float) -> Tensor:
    """`N x 1` logs of the targeted mean squared error."""
    ratio = (1 + (epsilon / sd).square()).rsqrt()
    return log_density(depths * ratio).logsumexp(-1, keepdim=True) + (sd * ratio).log()
