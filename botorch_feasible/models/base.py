"""What makes conditioned processes a BoTorch model."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from botorch.posteriors import GPyTorchPosterior, Posterior
from gpytorch.distributions import MultitaskMultivariateNormal, MultivariateNormal
from linear_operator.operators import CholLinearOperator, TriangularLinearOperator
from torch import Tensor

from botorch_feasible.models.process import Process, mix, readouts
from botorch_feasible.models.selection import Memory
from botorch_feasible.numerics.linalg import jittered_cholesky
from botorch_feasible.numerics.tensors import as_float64


class ProcessModel(Model):
    """A model in the user's units, whose outputs are a fixed mix of independent processes.

    It answers from its own factor, since GPyTorch's posterior rounds small variances up.
    """

    train_X: Tensor
    train_Y: Tensor
    noisy: bool

    def __init__(self, train_X: Tensor, train_Y: Tensor) -> None:
        super().__init__()
        self.register_buffer("train_X", train_X)
        self.register_buffer("train_Y", train_Y)
        self.register_load_state_dict_post_hook(_forget)
        self.training = False
        self.memory: Memory = {}

    @abstractmethod
    def _condition(self) -> tuple[list[Process], Tensor | None]:
        """The processes given the data, and the `p x channels` mixing, or None for the identity."""

    @cached_property
    def conditioned(self) -> tuple[list[Process], Tensor | None]:
        """The result of `_condition`, kept until the model's state changes."""
        with torch.no_grad():
            return self._condition()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        _forget(self)
        return super()._apply(fn, recurse)

    @property
    def num_outputs(self) -> int:
        return self.train_Y.shape[-1]

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size()

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Posterior:
        """The joint posterior at `batch x q x d` inputs."""
        X = as_float64(X, "X", self.train_X.device)
        if X.ndim < 2 or X.shape[-1] != self.train_X.shape[-1]:
            raise ValueError(f"X must be q x {self.train_X.shape[-1]}, got {tuple(X.shape)}.")
        processes, mixing = self.conditioned
        if output_indices is not None:
            mixing = torch.cat(readouts(processes, mixing), dim=-1)[output_indices]
        posterior = ProcessPosterior(processes, mixing, X, observation_noise)
        return posterior if posterior_transform is None else posterior_transform(posterior)


def _forget(model: ProcessModel, *_: Any) -> None:
    vars(model).pop("conditioned", None)


class ProcessPosterior(GPyTorchPosterior):
    """A Gaussian posterior that builds the joint covariance only when it is asked for."""

    def __init__(
        self, processes: list[Process], mixing: Tensor | None, X: Tensor, noise: bool | Tensor
    ) -> None:
        self._processes, self._mixing, self._X, self._noise = processes, mixing, X, noise
        self._is_mt = len(readouts(processes, mixing)[0]) > 1

    @cached_property
    def mean(self) -> Tensor:
        means = [
            process.mean(process.prior.features(self._X)).unflatten(-1, (self._X.shape[-2], -1))
            for process in self._processes
        ]
        return mix(torch.cat(means, dim=-1), self._mixing)

    @cached_property
    def variance(self) -> Tensor:
        covariance, floor = self._covariance(self._X[..., None, :])
        variance = covariance.diagonal(dim1=-2, dim2=-1).clamp_min(0) + floor
        return variance + self._noise if isinstance(self._noise, Tensor) else variance

    @cached_property
    def distribution(self) -> MultivariateNormal:
        covariance, floor = self._covariance(self._X)
        if isinstance(self._noise, Tensor):
            covariance = covariance + self._noise.expand_as(self.mean).flatten(-2).diag_embed()
        root = TriangularLinearOperator(jittered_cholesky(covariance, floor))
        if self._is_mt:
            return MultitaskMultivariateNormal(self.mean, CholLinearOperator(root))
        return MultivariateNormal(self.mean[..., 0], CholLinearOperator(root))

    def _covariance(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Among the outputs at `... x q x d` inputs, output varying fastest; and its rounding."""
        count, parts, floors = X.shape[-2], [], []
        for process, readout in zip(
            self._processes, readouts(self._processes, self._mixing), strict=True
        ):
            covariance = process.covariance(process.prior.features(X))
            if self._noise is True:
                covariance = covariance + process.future_noise.repeat(count).diag_embed()
            blocks = covariance.unflatten(-1, (count, -1)).unflatten(-3, (count, -1))
            parts.append(torch.einsum("...igjh,ag,bh->...iajb", blocks, readout, readout))
            floors.append(process.floor * readout.square().sum(-1))
        total = torch.stack(parts).sum(0).flatten(-2).flatten(-3, -2)
        return total, torch.stack(floors).sum(0).repeat(count)
