"""Which stock models can be treated exactly. Any other is refused, with the part at fault."""

import copy
from typing import Any, NoReturn

import torch
from botorch.models import KroneckerMultiTaskGP, MultiTaskGP, SingleTaskGP
from botorch.models.gpytorch import GPyTorchModel
from botorch.models.model import Model
from botorch.models.transforms.outcome import (
    Bilog,
    ChainedOutcomeTransform,
    Log,
    Power,
    Standardize,
)
from gpytorch import kernels, likelihoods
from gpytorch.likelihoods.hadamard_gaussian_likelihood import HadamardGaussianLikelihood
from gpytorch.models import ExactGP
from torch import Tensor
from torch.nn import Module

from botorch_feasible.inference.scale import IDENTITY, LOG, Scale
from botorch_feasible.inference.stock.features import given_inputs

_STOCK = (SingleTaskGP, MultiTaskGP, KroneckerMultiTaskGP)
_GAUSSIAN = (
    likelihoods.GaussianLikelihood,
    likelihoods.FixedNoiseGaussianLikelihood,
    likelihoods.MultitaskGaussianLikelihood,
    HadamardGaussianLikelihood,
)
_APPROXIMATE = (kernels.InducingPointKernel, kernels.GridKernel)
# Training points at which a model's own `forward` is compared with its mean and kernel.
_PROBES = 32


class UnsupportedModelError(TypeError, ValueError):
    """The model has a part that cannot be treated exactly."""


def refuse(model: Model, reason: str) -> NoReturn:
    raise UnsupportedModelError(
        f"The model, a {_name(model)}, cannot be treated exactly: {reason}."
    )


def _name(part: object) -> str:
    return type(part).__name__


def checked_copy(model: ExactGP) -> ExactGP:
    """A private copy of an exact GP, in float64 and eval mode."""
    _check_kind(model)
    _check_parts(model)
    model = copy.deepcopy(model, _stand_ins(model))
    model.to(torch.float64).eval().requires_grad_(False)
    rows = given_inputs(model)[:1].expand(2, -1)
    if model.transform_inputs(rows).shape[:-1] != (2,):
        refuse(model, f"its input transform {_name(model.input_transform)} is one-to-many")
    if not (model.train_targets.isfinite().all() and model.train_inputs[0].isfinite().all()):
        refuse(model, "its training data have a NaN or inf")
    if not any(type(model).forward is stock.forward for stock in _STOCK):
        _check_forward(model)
    return model


def _stand_ins(model: Module) -> dict[int, Any]:
    """For `deepcopy`, which fails on tensors that have a history: data may, and caches do."""
    memo: dict[int, Any] = {}
    for module in model.modules():
        if hasattr(module, "_memoize_cache"):
            memo[id(module._memoize_cache)] = {}
        inputs = getattr(module, "train_inputs", ())
        for value in (*vars(module).values(), *module.buffers(recurse=False), *inputs):
            if isinstance(value, Tensor) and not value.is_leaf:
                memo[id(value)] = value.detach().clone()
    return memo


def _check_kind(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a BoTorch model, got {_name(model)}.")
    if model._is_fully_bayesian or model._is_ensemble:
        refuse(model, "it is fully Bayesian or an ensemble, so its posterior is a mixture")
    if not isinstance(model, ExactGP):
        refuse(model, "it is not an exact GP (it may be variational or deterministic)")
    if not any(type(model).posterior is stock.posterior for stock in (*_STOCK, GPyTorchModel)):
        refuse(model, "it has a posterior of its own")
    if type(model).transform_inputs is not Model.transform_inputs:
        refuse(model, "it has a transform_inputs of its own")
    if model.batch_shape:
        refuse(model, f"it is batched, with batch shape {tuple(model.batch_shape)}")


def _check_parts(model: ExactGP) -> None:
    if type(model.likelihood) not in _GAUSSIAN:
        refuse(model, f"its likelihood {_name(model.likelihood)} is not plain Gaussian noise")
    if not (hasattr(model, "mean_module") and hasattr(model, "covar_module")):
        refuse(model, "it lacks a mean_module or a covar_module")
    batch = (model.num_outputs,) if isinstance(model, SingleTaskGP) else (1,)
    for part in model.modules():
        if isinstance(part, _APPROXIMATE):
            refuse(model, f"its kernel {_name(part)} approximates the posterior")
        shape = part.batch_shape if isinstance(part, kernels.Kernel) else ()
        if shape not in ((), (1,), batch):
            refuse(model, f"its kernel {_name(part)} is batched, with batch shape {tuple(shape)}")


def _check_forward(model: ExactGP) -> None:
    features = model.train_inputs[0][..., :_PROBES, :]
    prior = model.forward(features)
    if not (
        not isinstance(model, MultiTaskGP | KroneckerMultiTaskGP)
        and prior.mean.shape == features.shape[:-1]
        and _same(prior.mean, model.mean_module(features))
        and _same(prior.covariance_matrix, model.covar_module(features).to_dense())
    ):
        refuse(model, "its forward is not that of its mean_module and covar_module")


def _same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-12, atol=0)


def _outcome_transforms(model: ExactGP) -> list[Module]:
    def leaves(transform: Module | None) -> list[Module]:
        if isinstance(transform, ChainedOutcomeTransform):
            return [leaf for part in transform.values() for leaf in leaves(part)]
        return [] if transform is None else [transform]

    return leaves(getattr(model, "outcome_transform", None))


def outcome_scales(model: ExactGP) -> list[Scale]:
    """Each output's scale: that of the first outcome transform, if it is a monotone bend."""
    first: Any = next(iter(_outcome_transforms(model)), None)
    if type(first) is Power and first.power > 0:
        scale = Scale(power=float(first.power))
    else:
        scale = {Log: LOG, Bilog: Scale(bilog=1.0)}.get(type(first), IDENTITY)
    chosen = None if isinstance(model, MultiTaskGP) else getattr(first, "_outputs", None)
    count = model.num_outputs
    return [
        scale if chosen is None or i in [j % count for j in chosen] else IDENTITY
        for i in range(count)
    ]


def outcome_scaling(model: ExactGP) -> tuple[Tensor, Tensor]:
    """The shift and the factor, for each output or for all, from its targets to that scale."""
    shift, factor = model.train_targets.new_zeros(1), model.train_targets.new_ones(1)
    bent = any(scale.bent for scale in outcome_scales(model))
    for transform in _outcome_transforms(model)[bent:]:
        if type(transform) is not Standardize:
            refuse(
                model,
                f"its outcome transform {_name(transform)} is neither Standardize nor, in first "
                "place, Log, Bilog or a positive Power",
            )
        shift, factor = shift + factor * transform.means[0], factor * transform.stdvs[0]
    return shift, factor
