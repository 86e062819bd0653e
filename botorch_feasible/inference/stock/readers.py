"""Each kind of stock model, as conditioned processes and their mixing into its outputs."""

from typing import cast

import torch
from botorch.models import KroneckerMultiTaskGP, ModelList, ModelListGP, MultiTaskGP
from botorch.models.model import Model
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from gpytorch.means import ConstantMean, MultitaskMean, ZeroMean
from gpytorch.models import ExactGP
from torch import Tensor

from botorch_feasible.inference.stock.kernels import of_output, read_kernel
from botorch_feasible.inference.stock.priors import StockPrior, TaskPrior, Tasks, first_input
from botorch_feasible.inference.stock.support import checked_copy, outcome_scaling, refuse
from botorch_feasible.models import ProcessModel
from botorch_feasible.models.process import Process, readouts

Reading = tuple[list[Process], Tensor | None, int]

_CONSTANT = (ConstantMean, ZeroMean)


@torch.no_grad()
def read_model(model: Model) -> Reading:
    """The model's processes, their mixing into its outputs, and its number of inputs.

    They are a snapshot: the model is neither changed nor read again.
    """
    if isinstance(model, ProcessModel):
        if model.batch_shape:
            refuse(model, f"it is batched, with batch shape {tuple(model.batch_shape)}")
        return *model.conditioned, model.train_X.shape[-1]
    if isinstance(model, ModelList):
        return _read_list(model)
    model = checked_copy(model)
    width = first_input(model).shape[-1]
    if isinstance(model, KroneckerMultiTaskGP):
        return *_read_kronecker(model), width
    if isinstance(model, MultiTaskGP):
        return [_read_tasks(model)], None, width - 1
    return [_read_output(model, i) for i in range(model.num_outputs)], None, width


def _read_list(model: ModelList) -> Reading:
    if type(model).posterior not in (ModelList.posterior, ModelListGP.posterior):
        refuse(model, "it has a posterior of its own")
    parts = [read_model(cast(Model, part)) for part in model.models]
    widths = sorted({width for _, _, width in parts})
    if len(widths) != 1:
        refuse(model, f"its models must have the same number of inputs, but have {widths}")
    processes = [process for part in parts for process in part[0]]
    if all(mixing is None for _, mixing, _ in parts):
        return processes, None, widths[0]
    blocks = (torch.cat(readouts(own, mixing), dim=-1) for own, mixing, _ in parts)
    return processes, torch.block_diag(*blocks), widths[0]


def _noise(model: ExactGP, features: Tensor) -> Tensor:
    """The noise variances that the likelihood gives to observations at `features`."""
    noise = model.likelihood._shaped_noise_covar(features.shape[:-1], features)
    return noise.diagonal(dim1=-2, dim2=-1).expand(features.shape[:-1])


def _read_output(model: ExactGP, output: int) -> Process:
    """One output of a `SingleTaskGP`, whose modules hold the outputs as a batch."""
    inputs, count = model.train_inputs[0], model.train_targets.shape[-1]
    features = of_output(inputs.reshape(-1, *inputs.shape[-2:]), output)
    shift, sd = (of_output(moment, output) for moment in outcome_scaling(model))

    def mean(rows: Tensor) -> Tensor:
        means = model.mean_module(rows.expand(*inputs.shape[:-2], -1, -1))
        return shift + sd * of_output(torch.atleast_2d(means), output)

    scale, kernel = read_kernel(model.covar_module, features, output)
    constant = type(model.mean_module) in _CONSTANT
    prior = StockPrior(model, mean(features)[0] if constant else mean, scale * sd**2, kernel)
    targets = shift + sd * model.train_targets.reshape(-1, count)[output]
    noise = sd**2 * _noise(model, inputs).reshape(-1, count)[output]
    return Process(prior, features, targets, noise, noise.mean())


def _read_tasks(model: ExactGP) -> Process:
    """One process, since the tasks may be observed at different inputs."""
    inputs, tasks = model.train_inputs[0], Tasks(model)
    features, column = tasks.label(inputs), tasks.column
    shift, sd = (moment[0] for moment in outcome_scaling(model))

    def mean(rows: Tensor) -> Tensor:
        if not isinstance(model.mean_module, MultitaskMean):
            return shift + sd * model.mean_module(rows[:, :-1])
        means = model.mean_module(torch.cat([rows[:, :column], rows[:, column + 1 : -1]], dim=-1))
        return shift + sd * means.gather(-1, rows[:, column, None].long())[:, 0]

    noise = _noise(model, inputs)
    if isinstance(model.likelihood, FixedNoiseGaussianLikelihood):
        own = inputs[:, column] == tasks.outputs[:, None]
        future = torch.where(own.any(-1), (own * noise).sum(-1) / own.sum(-1), noise.mean())
    else:
        future = _noise(model, tasks.spread(inputs[:1, 1:]))  # Only the task matters.
    scale, kernel = read_kernel(model.covar_module, features[:, :-1])
    prior = TaskPrior(model, mean, scale * sd**2, kernel)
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
    means = getattr(model.mean_module, "base_means", [model.mean_module])
    constant = all(type(mean) in _CONSTANT for mean in means)

    def channel(row: Tensor) -> Process:
        def mean(rows: Tensor) -> Tensor:
            return (model.mean_module(rows) + shift / sd) @ row

        variance, error = scale * (row @ signal @ row), (row @ noise @ row).clamp_min(0)
        prior = StockPrior(model, mean(features)[0] if constant else mean, variance, kernel)
        return Process(prior, features, (model.train_targets + shift / sd) @ row, error, error)

    return [channel(row) for row in mixing.inverse()], sd[:, None] * mixing
