"""Gaussian-process models of one output, and of several independent ones."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from botorch_feasible.models.base import ProcessModel
from botorch_feasible.models.kernels import FamilyKernel, FamilyPrior
from botorch_feasible.models.process import Process
from botorch_feasible.problems import Box


class InterpolatingGP(ProcessModel):
    """One output, with a constant mean and no more noise than the data show.

    `Surrogate().fit` builds one.

    Attributes:
        covar_module: the correlation, on the box `space` scaled to unit width.
        constant, outputscale: the prior mean and variance, in the output's units.
        noise: the variance of each observation's noise; a rounding-sized one if it is clean.
        noisy: whether noise was given or learnt.
    """

    constant: Tensor
    outputscale: Tensor
    noise: Tensor
    # A new observation is taken to be as noisy as this quantile of the past ones.
    future_quantile = 0.5

    def __init__(
        self,
        train_X: Tensor,
        train_Y: Tensor,
        covar_module: FamilyKernel,
        space: Box,
        moments: tuple[Tensor, Tensor, Tensor],
        noisy: bool,
    ) -> None:
        super().__init__(train_X, train_Y)
        self.covar_module, self.space, self.noisy = covar_module, space, noisy
        for name, moment in zip(("constant", "outputscale", "noise"), moments, strict=True):
            self.register_buffer(name, moment)

    def _condition(self) -> tuple[list[Process], None]:
        space = self.space.to(self.train_X.device)
        prior = FamilyPrior(self.covar_module, space, self.constant, self.outputscale)
        features = prior.features(self.train_X)
        future = self.noise.quantile(self.future_quantile)
        return [Process(prior, features, self.train_Y[:, 0], self.noise, future)], None


class IndependentGPs(ProcessModel):
    """Several outputs, each with an `InterpolatingGP` of its own in `models`."""

    def __init__(self, train_X: Tensor, train_Y: Tensor, models: Sequence[InterpolatingGP]) -> None:
        super().__init__(train_X, train_Y)
        self.models = torch.nn.ModuleList(models)
        self.noisy = any(model.noisy for model in models)

    def _condition(self) -> tuple[list[Process], Tensor | None]:
        models = cast(Sequence[InterpolatingGP], self.models)
        return [model.conditioned[0][0] for model in models], None
