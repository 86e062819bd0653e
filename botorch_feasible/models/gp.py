"""Gaussian-process models of one output, and of several independent ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from botorch_feasible.inference import kernels
from botorch_feasible.inference.kernels import NamedKernel
from botorch_feasible.inference.model import ProcessModel
from botorch_feasible.inference.process import Prior, Process
from botorch_feasible.problems import Box, Observations


@dataclass(frozen=True, eq=False)
class Encoded(kernels.Kernel):
    """A kernel of the features of a `space`, as one of its centred inputs, column by column."""

    kernel: NamedKernel
    space: Box

    def splits_at(self, column: int) -> bool:
        return self.kernel.splits_at(sum(self.space.widths[:column]))

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        first = self.space.encoded(x1, start)
        second = first if x2 is x1 else self.space.encoded(x2, start)
        return self.kernel(theta, first, second, sum(self.space.widths[:start]))

    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        features = self.space.encoded(x, start)
        return self.kernel.diagonal(theta, features, sum(self.space.widths[:start]))


class FittedKernel(Kernel):
    """One of our kernels, the `family`, at its parameters `theta`, as a GPyTorch kernel."""

    def __init__(self, family: NamedKernel, theta: Tensor) -> None:
        super().__init__()
        self.family = family
        self.theta = torch.nn.Parameter(theta[: len(family.parameters)], requires_grad=False)

    @property
    def lengthscale(self) -> Tensor:
        """`1 x d` length scales, in widths of the box."""
        return (-self.theta[None, : self.family.dim]).exp()

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if diag:
            return self.family(self.theta, x1[..., None, :], x2[..., None, :])[..., 0, 0]
        return self.family(self.theta, x1, x2)

    def prior(self, space: Box, constant: Tensor, scale: Tensor) -> Prior:
        """With a constant mean, and `scale` times this kernel on the box `space`."""
        space = space.to(scale.device)
        kernel = Encoded(self.family, space) if space.discrete else self.family
        return Prior(kernel, self.theta.detach(), scale, constant, space.centred)


class KernelGP(ProcessModel):
    """A model of `data` with constant means, and a kernel on the box `space`, made unit.

    Attributes:
        constant: the prior means.
        noise: the variance of each observation's noise; a rounding-sized one if it is clean.
    """

    constant: Tensor
    noise: Tensor

    def __init__(
        self, data: Observations, kernel: Kernel, space: Box, noisy: bool, **moments: Tensor
    ) -> None:
        super().__init__(data.X, data.Y)
        self.covar_module, self.space, self.noisy = kernel, space, noisy
        for name, moment in moments.items():
            self.register_buffer(name, moment)


class InterpolatingGP(KernelGP):
    """One output. `Surrogate().fit` builds one.

    Attributes:
        outputscale: the prior variance. Like all the moments, it is on the latent scale.
        targets: the latent results; with `noise`, the Gaussian that stands for each interval.
        factor: the Cholesky factor of their covariance, which the fit leaves, until a state loads.
    """

    outputscale: Tensor
    targets: Tensor
    future_noise: Tensor
    factor: Tensor | None

    def __init__(self, *arguments: Any, factor: Tensor, **moments: Any) -> None:
        super().__init__(*arguments, **moments)
        self.register_buffer("factor", factor, persistent=False)
        self.register_load_state_dict_post_hook(InterpolatingGP._drop_factor)

    def _drop_factor(self, *_: Any) -> None:
        self.factor = None

    def _condition(self) -> tuple[list[Process], None]:
        prior = self.covar_module.prior(self.space, self.constant, self.outputscale)
        features = prior.features(self.train_X)
        data = features, self.targets, self.noise, self.future_noise, self.factor
        return [Process(prior, *data, scale=self.scales[0])], None


class IndependentGPs(ProcessModel):
    """Several outputs, each with an `InterpolatingGP` of its own in `models`."""

    def __init__(self, train_X: Tensor, train_Y: Tensor, models: Sequence[InterpolatingGP]) -> None:
        super().__init__(train_X, train_Y)
        self.models = torch.nn.ModuleList(models)
        self.noisy = any(model.noisy for model in models)
        self.scales = [model.scales[0] for model in models]

    def _condition(self) -> tuple[list[Process], Tensor | None]:
        models = cast(Sequence[InterpolatingGP], self.models)
        return [model.kriging.processes[0] for model in models], None
