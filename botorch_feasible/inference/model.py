"""What makes conditioned processes a BoTorch model."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from botorch.posteriors import Posterior
from botorch.sampling import MCSampler
from torch import Tensor

from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.predictive import Fantasy, ProcessPosterior, UserPosterior
from botorch_feasible.inference.process import Process
from botorch_feasible.inference.scale import IDENTITY
from botorch_feasible.numerics.tensors import as_float64, as_points, no_autograd


class ProcessModel(Model):
    """A model in the user's units, whose outputs are a fixed mix of independent processes.

    It answers from its own factor, since GPyTorch's posterior rounds small variances up.

    Attributes:
        noisy: whether noise was given or learnt.
        calibration: for each output, the factor on all its variances; one for all if coupled.
        known_noise: whether that factor spares the noise, since it was given.
        scales: each output's latent scale, which is the process's. Users see their own units.
        starts: where the fits behind it ended, and the next ones start.
    """

    train_X: Tensor
    train_Y: Tensor
    calibration: Tensor
    noisy: bool
    known_noise = _supports_cache_root = False

    def __init__(self, train_X: Tensor, train_Y: Tensor) -> None:
        super().__init__()
        self.register_buffer("train_X", train_X)
        self.register_buffer("train_Y", train_Y)
        self.register_buffer("calibration", train_Y.new_ones(train_Y.shape[-1]))
        self.register_load_state_dict_post_hook(ProcessModel.forget)
        self.training, self.scales = False, [IDENTITY] * train_Y.shape[-1]
        self.starts: dict[str, list[float]] = {}

    @abstractmethod
    def _condition(self) -> tuple[list[Process], Tensor | None]:
        """The processes given the data, and the `p x channels` mixing, or None for the identity."""

    @cached_property
    @no_autograd
    def kriging(self) -> Kriging:
        """The result of `_condition`, calibrated, and kept until the model's state changes."""
        kriging = Kriging(*self._condition(), self.train_X, self.noisy, self.scales)
        if (self.calibration == 1).all():
            return kriging
        return kriging.scaled(self.calibration, self.known_noise)

    def calibrate(self, factors: Tensor, known_noise: bool) -> None:
        self.calibration, self.known_noise = factors.clone(), known_noise
        self.forget()

    def forget(self, *_: Any) -> None:
        """Drops the cached factors, after a change of state."""
        vars(self).pop("kriging", None)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def keep_dtype(tensor: Tensor) -> Tensor:
            # An interpolating model cannot be factorised in less than float64.
            moved = fn(tensor)
            return moved if moved.dtype == tensor.dtype else tensor.to(moved.device)

        self.forget()
        return super()._apply(keep_dtype, recurse)

    @property
    def num_outputs(self) -> int:
        return self.train_Y.shape[-1]

    @property
    def batch_shape(self) -> torch.Size:
        return self.train_Y.shape[:-2]

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Posterior:
        """The joint posterior at `batch x q x d` inputs."""
        kriging = self.kriging if output_indices is None else self.kriging.select(output_indices)
        kind = ProcessPosterior if set(kriging.scales) == {IDENTITY} else UserPosterior
        posterior = kind(kriging, self._padded(X := self._inputs(X)), observation_noise)
        return posterior if posterior_transform is None else posterior_transform(posterior, X=X)

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> ProcessModel:
        """The model given `batch x q x p` more results, with the same parameters.

        Args:
            noise: their variances; by default, those of a typical observation.
        """
        X, Y = self._inputs(X), as_points(Y, "Y", self.num_outputs, self.train_X.device)
        if Y.shape[-2:-1] != X.shape[-2:-1]:
            raise ValueError(f"Y must have the {X.shape[-2]} rows of X, got {tuple(Y.shape)}.")
        columns = list(zip(self.scales, Y.unbind(-1), strict=True))
        latent = torch.stack([scale.latent(y) for scale, y in columns], dim=-1)
        if noise is not None and any(scale.bent for scale in self.scales):
            slopes = torch.stack([scale.slope(y) for scale, y in columns], dim=-1)
            stretch = slopes.square().reshape(-1, *Y.shape[-2:]).mean(0)
            noise = as_float64(noise, "noise", X.device) * stretch
        return self._given(X, Y, latent, noise)

    def _given(self, X: Tensor, Y: Tensor, latent: Tensor, noise: Tensor | None) -> ProcessModel:
        matrix = torch.cat(self.kriging.readouts, dim=-1)
        if len(matrix) != matrix.shape[1]:
            raise ValueError("Correlated outputs are observed together: condition, then subset.")
        if noise is None:
            noise = torch.cat([process.future_noise for process in self.kriging.processes])
        elif matrix.count_nonzero() > len(matrix):
            raise ValueError("noise cannot be given by output, since this model's is correlated.")
        else:
            noise = as_float64(noise, "noise", X.device) @ matrix.square().inverse().T
        return ConditionedModel(self, X, Y, latent @ matrix.inverse().T, noise)

    def fantasize(
        self, X: Tensor, sampler: MCSampler, observation_noise: Tensor | None = None, **kwargs: Any
    ) -> ProcessModel:
        """A batch of models, each given one of `sampler`'s draws of the results at X."""
        if observation_noise is not None:
            Y = sampler(self.posterior(X, observation_noise=observation_noise))
            return self.condition_on_observations(X, Y, observation_noise)
        latent = sampler(ProcessPosterior(self.kriging, self._padded(X := self._inputs(X)), True))
        columns = [scale.user(z) for scale, z in zip(self.scales, latent.unbind(-1), strict=True)]
        return self._given(X, torch.stack(columns, dim=-1), latent, None)

    def subset_output(self, idcs: list[int]) -> ProcessModel:
        """The model of some outputs, which still knows what the others told about them."""
        return SubsetModel(copy.deepcopy(self), idcs)

    def _padded(self, X: Tensor) -> Tensor:
        return X[(None,) * (len(self.batch_shape) + 2 - X.ndim)]

    def _inputs(self, X: Tensor) -> Tensor:
        X = as_float64(X, "X", self.train_X.device)
        if X.ndim < 2 or X.shape[-1] != self.train_X.shape[-1]:
            raise ValueError(f"X must be q x {self.train_X.shape[-1]}, got {tuple(X.shape)}.")
        return X


class SubsetModel(ProcessModel):
    """Some `outputs` of a `model`."""

    def __init__(self, model: ProcessModel, outputs: Sequence[int]) -> None:
        super().__init__(model.train_X, model.train_Y[..., outputs])
        self.model, self.outputs, self.noisy = model, list(outputs), model.noisy
        self.scales = [model.scales[i] for i in outputs]

    def _condition(self) -> tuple[list[Process], Tensor | None]:
        kriging = self.model.kriging.select(self.outputs)
        return list(kriging.processes), kriging.mixing


class ConditionedModel(ProcessModel):
    """A `model` given Y at X, which is `targets` with the variances `noise` in its channels."""

    targets: Tensor
    noise: Tensor

    def __init__(
        self, model: ProcessModel, X: Tensor, Y: Tensor, targets: Tensor, noise: Tensor
    ) -> None:
        inputs = _joined(model.train_X, X)
        super().__init__(inputs, _joined(model.train_Y, Y, inputs.shape[:-2]))
        self.noisy, self.scales = model.noisy, model.scales
        noise = noise * torch.ones_like(X[..., :1]) * targets.new_ones(targets.shape[-1])
        if isinstance(model, ConditionedModel):
            targets, noise = _joined(model.targets, targets), _joined(model.noise, noise)
            model = model.model
        self.model: ProcessModel = model
        self.register_buffer("targets", targets)
        self.register_buffer("noise", noise)

    @cached_property
    def kriging(self) -> Kriging:
        # A look-ahead criterion differentiates through its fantasies.
        return Kriging(*self._condition(), self.train_X, self.noisy, self.scales)

    def _condition(self) -> tuple[list[Process], Tensor | None]:
        processes, mixing = self.model.kriging.processes, self.model.kriging.mixing
        X = self.train_X[..., self.model.train_X.shape[-2] :, :]
        sizes = [process.prior.channels for process in processes]
        parts = zip(
            processes, self.targets.split(sizes, -1), self.noise.split(sizes, -1), strict=True
        )
        update = Fantasy if self.batch_shape else Process.extended
        return [
            update(process, process.prior.features(X), targets.flatten(-2), noise.flatten(-2))
            for process, targets, noise in parts
        ], mixing


def _joined(first: Tensor, second: Tensor, batch: Sequence[int] = ()) -> Tensor:
    """The rows of both, with their batch dimensions broadcast."""
    batch = torch.broadcast_shapes(first.shape[:-2], second.shape[:-2], tuple(batch))
    return torch.cat([rows.expand(*batch, -1, -1) for rows in (first, second)], dim=-2)
