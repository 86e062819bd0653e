"""Each kind of stock model, as conditioned processes and their mixing into its outputs."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
from botorch.models import KroneckerMultiTaskGP, ModelList, ModelListGP, MultiTaskGP
from botorch.models.model import Model
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from gpytorch.means import ConstantMean, Mean, MultitaskMean, ZeroMean
from gpytorch.models import ExactGP
from torch import Tensor

from botorch_feasible.inference.kernels import Kernel
from botorch_feasible.inference.kriging import Kriging, side_by_side
from botorch_feasible.inference.model import ProcessModel
from botorch_feasible.inference.process import Prior, Process
from botorch_feasible.inference.stock.features import Features, Tasks, given_inputs
from botorch_feasible.inference.stock.kernels import of_output, read_kernel
from botorch_feasible.inference.stock.support import (
    checked_copy,
    outcome_scales,
    outcome_scaling,
    refuse,
)
from botorch_feasible.numerics.tensors import no_autograd

_CONSTANT = (ConstantMean, ZeroMean)


@no_autograd
def read_model(model: Model) -> Kriging:
    """A snapshot of one of our models or a stock one, which is neither changed nor read again."""
    if isinstance(model, ProcessModel):
        if model.batch_shape:
            refuse(model, f"it is batched, with batch shape {tuple(model.batch_shape)}")
        return model.kriging
    if isinstance(model, ModelList):
        return _read_list(model)
    model = checked_copy(model)
    called, scales = given_inputs(model), outcome_scales(model)
    if isinstance(model, KroneckerMultiTaskGP):
        return Kriging(*_read_kronecker(model), called, scales=scales)
    if isinstance(model, MultiTaskGP):
        before, _, after = called.tensor_split([(task := Tasks(model).column), task + 1], -1)
        return Kriging([_read_tasks(model)], None, torch.cat([before, after], -1), scales=scales)
    return Kriging(
        [_read_output(model, i) for i in range(model.num_outputs)], None, called, scales=scales
    )


def _read_list(model: ModelList) -> Kriging:
    if type(model).posterior not in (ModelList.posterior, ModelListGP.posterior):
        refuse(model, "it has a posterior of its own")
    parts = [read_model(cast(Model, part)) for part in model.models]
    widths = sorted({part.width for part in parts})
    if len(widths) != 1:
        refuse(model, f"its models must have the same number of inputs, but have {widths}")
    return side_by_side(parts)


def _prior(
    model: ExactGP, scale: Tensor, kernel: Kernel, mean: Callable[[Tensor], Tensor], rows: Tensor
) -> Prior:
    """Of one channel, whose `mean` is a function of such `rows` of features, or a constant."""
    means, features = getattr(model.mean_module, "base_means", [model.mean_module]), Features(model)
    trend = mean(rows)[0] if all(type(part) in _CONSTANT for part in means) else mean
    return Prior(kernel, rows[0, :0], scale, trend, features, features.columnwise)


def _output_mean(
    module: Mean, batch: torch.Size, output: int, shift: Tensor, sd: Tensor, rows: Tensor
) -> Tensor:
    return shift + sd * of_output(torch.atleast_2d(module(rows.expand(*batch, -1, -1))), output)


def _task_mean(module: Mean, column: int, shift: Tensor, sd: Tensor, rows: Tensor) -> Tensor:
    if not isinstance(module, MultitaskMean):
        return shift + sd * module(rows[:, :-1])
    means = module(torch.cat([rows[:, :column], rows[:, column + 1 : -1]], dim=-1))
    return shift + sd * means.gather(-1, rows[:, column, None].long())[:, 0]


def _axis_mean(module: Mean, offset: Tensor, axis: Tensor, rows: Tensor) -> Tensor:
    return (module(rows) + offset) @ axis


def _noise(model: ExactGP, features: Tensor) -> Tensor:
    """The noise variances that the likelihood gives to observations at `features`."""
    noise = model.likelihood._shaped_noise_covar(features.shape[:-1], features)
    return noise.diagonal(dim1=-2, dim2=-1).expand(features.shape[:-1])


def _read_output(model: ExactGP, output: int) -> Process:
    """One output of a `SingleTaskGP`, whose modules hold the outputs as a batch."""
    inputs, count = model.train_inputs[0], model.train_targets.shape[-1]
    features = of_output(inputs.reshape(-1, *inputs.shape[-2:]), output)
    shift, sd = (of_output(moment, output) for moment in outcome_scaling(model))
    mean = partial(_output_mean, model.mean_module, inputs.shape[:-2], output, shift, sd)
    scale, kernel = read_kernel(model.covar_module, features, output)
    prior = _prior(model, scale * sd**2, kernel, mean, features)
    targets = shift + sd * model.train_targets.reshape(-1, count)[output]
    noise = sd**2 * _noise(model, inputs).reshape(-1, count)[output]
    return Process(prior, features, targets, noise, noise.mean())


def _read_tasks(model: ExactGP) -> Process:
    """One process, since the tasks may be observed at different inputs."""
    inputs, tasks = model.train_inputs[0], Tasks(model)
    features, column = tasks.label(inputs), tasks.column
    shift, sd = (moment[0] for moment in outcome_scaling(model))
    noise = _noise(model, inputs)
    if isinstance(model.likelihood, FixedNoiseGaussianLikelihood):
        own = inputs[:, column] == tasks.outputs[:, None]
        future = torch.where(own.any(-1), (own * noise).sum(-1) / own.sum(-1), noise.mean())
    else:
        future = _noise(model, tasks.spread(inputs[:1, 1:]))  # Only the task matters.
    scale, kernel = read_kernel(model.covar_module, features[:, :-1])
    mean = partial(_task_mean, model.mean_module, column, shift, sd)
    prior = Prior(kernel, noise[:0], scale * sd**2, mean, tasks, False, model.num_outputs)
    return Process(prior, features, shift + sd * model.train_targets, sd**2 * noise, sd**2 * future)


def _read_kronecker(model: ExactGP) -> tuple[list[Process], Tensor]:
    """A process for each axis along which the tasks' covariance and their noise are diagonal."""
    features, (shift, sd) = model.train_inputs[0], outcome_scaling(model)
    signal = model.covar_module.task_covar_module.covar_matrix.to_dense()
    noise = model.likelihood._shaped_noise_covar(model.train_targets[:1].shape).to_dense()
    root = torch.linalg.cholesky(signal + noise)
    axes = torch.linalg.eigh(torch.linalg.solve(root, torch.linalg.solve(root, noise).T))[1]
    mixing = root @ axes
    scale, kernel = read_kernel(model.covar_module.data_covar_module, features)

    def channel(row: Tensor) -> Process:
        mean = partial(_axis_mean, model.mean_module, shift / sd, row)
        variance, error = scale * (row @ signal @ row), (row @ noise @ row).clamp_min(0)
        prior = _prior(model, variance, kernel, mean, features)
        return Process(prior, features, (model.train_targets + shift / sd) @ row, error, error)

    return [channel(row) for row in mixing.inverse()], sd[:, None] * mixing
