"""Stock BoTorch models, read as conditioned processes."""

import copy

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.models.process import Prior, Process


class StockPrior(Prior):
    def __init__(self, model: Model, shift: Tensor, scale: Tensor) -> None:
        self._model, self._shift, self.scale = model, shift, scale

    def features(self, inputs: Tensor, start: int = 0) -> Tensor:
        return self._model.transform_inputs(inputs)

    def mean(self, features: Tensor) -> Tensor:
        return self._model.mean_module(features) * self.scale.sqrt() + self._shift

    def correlation(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        return self._model.covar_module(f1, f2).to_dense()

    def variance(self, features: Tensor) -> Tensor:
        return self.scale * self._model.covar_module(features, diag=True)


def read_stock(model: Model) -> tuple[list[Process], Tensor | None, int]:
    """The model's processes, their mixing into its outputs, and its number of inputs."""
    model = copy.deepcopy(model).to(torch.float64).eval().requires_grad_(False)
    features = model.train_inputs[0]
    shift, sd = features.new_zeros(()), features.new_ones(())
    if hasattr(model, "outcome_transform"):
        shift, sd = model.outcome_transform.means.squeeze(), model.outcome_transform.stdvs.squeeze()
    noise = model.likelihood.noise * sd**2
    prior = StockPrior(model, shift, sd**2)
    process = Process(prior, features, model.train_targets * sd + shift, noise, noise.mean())
    return [process], None, features.shape[-1]
