"""The fitted correlation as a GPyTorch kernel, and the prior that it defines."""

from typing import Any

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from botorch_feasible.models.families import Family
from botorch_feasible.models.process import Prior
from botorch_feasible.problems import Box


class FamilyKernel(Kernel):
    """A Matern, RBF or ANOVA correlation on the unit cube, with its parameters `theta`."""

    def __init__(self, family: Family, theta: Tensor) -> None:
        super().__init__()
        self.family = family
        self.theta = torch.nn.Parameter(theta, requires_grad=False)

    @property
    def lengthscale(self) -> Tensor:
        """`1 x d` length scales, in widths of the box."""
        return (-self.theta[None, : self.family.dim]).exp()

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if diag:
            return self.family(self.theta, x1[..., None, :], x2[..., None, :])[..., 0, 0]
        return self.family(self.theta, x1, x2)


def centred(space: Box, inputs: Tensor, start: int = 0) -> Tensor:
    """Inputs in the cube [-1/2, 1/2], where distances by a matrix product round least."""
    return space.to_unit(inputs, start) - 0.5


class FamilyPrior(Prior):
    """A constant mean, and `scale` times a kernel on the box `space`."""

    def __init__(self, kernel: FamilyKernel, space: Box, constant: Tensor, scale: Tensor) -> None:
        self._family, self._theta, self._space = kernel.family, kernel.theta.detach(), space
        self.constant, self.scale = constant, scale

    def features(self, inputs: Tensor, start: int = 0) -> Tensor:
        return centred(self._space, inputs, start)

    def mean(self, features: Tensor) -> Tensor:
        return self.constant.expand(features.shape[:-1])

    def correlation(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        return self._family(self._theta, f1, f2, start)

    def variance(self, features: Tensor) -> Tensor:
        return self.scale * self.diagonal(features)

    def diagonal(self, features: Tensor, start: int = 0) -> Tensor:
        return self._family.diagonal(self._theta, features, start)

    def splits_at(self, column: int) -> bool:
        return self._family.splits_at(column)
