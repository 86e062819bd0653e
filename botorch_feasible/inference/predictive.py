"""Conditioned processes as a BoTorch posterior."""

from functools import cached_property

import torch
from botorch.posteriors import GPyTorchPosterior
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from linear_operator.operators import CholLinearOperator, TriangularLinearOperator
from torch import Tensor

from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.process import Process, mix
from botorch_feasible.inference.scale import IDENTITY
from botorch_feasible.numerics.linalg import add_diagonal, jittered_cholesky


class Fantasy(Process):
    """A process given `batch x a` further observations, which gradients can pass through.

    It has a `mean` and a `covariance`, with these batch dimensions, and no factor of its own.
    """

    def __init__(self, process: Process, features: Tensor, targets: Tensor, noise: Tensor) -> None:
        vars(self).update(vars(process))
        self._process, self._features = process, features
        self._whitened = process.whitened(features)
        covariance = process.covariance(features, self._whitened) + noise.diag_embed()
        self._root = jittered_cholesky(covariance, process.floor)
        self._innovations = self._solve((targets - process.mean(features))[..., None])

    def _solve(self, columns: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._root, columns, upper=False)

    def _loadings(self, features: Tensor) -> Tensor:
        prior = self.prior.scale * self.prior.correlation(self._features, features)
        return self._solve(prior - self._whitened @ self.whitened(features).mT)

    def mean(self, features: Tensor) -> Tensor:
        return self._process.mean(features) + (self._loadings(features) * self._innovations).sum(-2)

    def covariance(self, features: Tensor, whitened: Tensor | None = None) -> Tensor:
        loadings = self._loadings(features)
        return self._process.covariance(features, whitened) - loadings.mT @ loadings


class ProcessPosterior(GPyTorchPosterior):
    """Of the latent outputs. It builds the joint covariance only when that is asked for."""

    def __init__(self, kriging: Kriging, X: Tensor, noise: bool | Tensor = False) -> None:
        self._parts = list(zip(kriging.processes, kriging.readouts, strict=True))
        self._kriging, self._X, self._noise, self._is_mt = kriging, X, noise, kriging.n_outputs > 1
        self._floor = kriging.floor

    @property
    def device(self) -> torch.device:
        return self._X.device

    @property
    def dtype(self) -> torch.dtype:
        return self._X.dtype

    @cached_property
    def mean(self) -> Tensor:
        count = self._X.shape[-2]
        means = [
            process.mean(process.prior.features(self._X)).unflatten(-1, (count, readout.shape[1]))
            for process, readout in self._parts
        ]
        return mix(torch.cat(means, dim=-1), self._kriging.mixing)

    @cached_property
    def variance(self) -> Tensor:
        # The points go first, where they do not meet a fantasy's batch dimensions.
        points = self._X.movedim(-2, 0)[..., None, :]
        variance = self._total("...igih,ag,ah->...a", points).movedim(0, -2)
        variance = (variance.clamp_min(0) + self._floor).expand_as(self.mean)
        return variance + self._noise if isinstance(self._noise, Tensor) else variance

    @cached_property
    def distribution(self) -> MultivariateNormal:  # type: ignore[override]
        covariance, floor = self._covariance()
        if isinstance(self._noise, Tensor):
            covariance = add_diagonal(covariance, self._noise.expand_as(self.mean).flatten(-2))
        root = jittered_cholesky(covariance, floor)
        operator = CholLinearOperator(TriangularLinearOperator(root))
        if self._is_mt:
            return MultitaskMultivariateNormal(self.mean, operator)
        return MultivariateNormal(self.mean[..., 0], operator)

    def _covariance(self) -> tuple[Tensor, Tensor]:
        """Among all points and outputs, and the least variance of each."""
        covariance = self._total("...igjh,ag,bh->...iajb", self._X).flatten(-2).flatten(-3, -2)
        floor = self._floor.repeat(self._X.shape[-2])
        return covariance.expand(*self.mean.shape[:-2], -1, -1), floor

    def _total(self, formula: str, X: Tensor) -> Tensor:
        """The sum over the processes of their covariances at X, read out by an einsum."""
        count, total = X.shape[-2], X.new_zeros(())
        for process, readout in self._parts:
            covariance = process.covariance(process.prior.features(X))
            if self._noise is True:
                covariance = add_diagonal(covariance, process.future_noise.repeat(count))
            shape = count, process.prior.channels
            blocks = covariance.unflatten(-1, shape).unflatten(-3, shape)
            total = total + torch.einsum(formula, blocks, readout, readout)
        return total


class UserPosterior(ProcessPosterior):
    """In the user's units: their own means and variances, with the latent correlations."""

    def __init__(self, kriging: Kriging, X: Tensor, noise: bool | Tensor = False) -> None:
        super().__init__(kriging, X, noise)
        self._latent = ProcessPosterior(kriging, X, noise is True)

    @cached_property
    def _moments(self) -> list[Tensor]:
        columns = self._latent.mean.unbind(-1), self._latent.variance.unbind(-1)
        pairs = zip(self._kriging.scales, *columns, strict=True)
        each = (law if scale == IDENTITY else scale.moments(*law) for scale, *law in pairs)
        return [torch.stack(moment, dim=-1) for moment in zip(*each, strict=True)]

    @cached_property
    def mean(self) -> Tensor:
        return self._moments[0]

    @cached_property
    def variance(self) -> Tensor:
        return self._moments[1] + (self._noise if isinstance(self._noise, Tensor) else 0)

    def _covariance(self) -> tuple[Tensor, Tensor]:
        ratio = (self._moments[1] / self._latent.variance).flatten(-2)
        covariance, floor = self._latent._covariance()
        return covariance * ratio.sqrt()[..., None] * ratio.sqrt()[..., None, :], floor * ratio
