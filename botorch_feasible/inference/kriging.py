"""Any supported model as conditioned processes: means, variances and joint draws."""

from collections.abc import Sequence
from functools import cached_property

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.inference.stock import read_model
from botorch_feasible.models.process import Process, mix, readouts, seen_variance, select
from botorch_feasible.numerics.linalg import sampling_root


class Kriging:
    """Outputs that are `mixing @ channels` of independent processes, on `width` inputs."""

    def __init__(self, processes: Sequence[Process], mixing: Tensor | None, width: int) -> None:
        self.processes, self.mixing, self.width = list(processes), mixing, width
        self.readouts = readouts(processes, mixing)
        self.n_outputs = len(self.readouts[0])
        self.device = self.readouts[0].device
        self.count = max(len(process.features) for process in processes)

    @classmethod
    def of(cls, model: Model) -> "Kriging":
        """Reads one of our models or a stock one; refuses what cannot be treated exactly."""
        return cls(*read_model(model))

    def select(self, outputs: list[int]) -> "Kriging":
        """Some of the outputs, without the processes that do not enter them."""
        if len(outputs) == self.n_outputs:
            return self
        return Kriging(*select(self.processes, self.mixing, outputs), self.width)

    @cached_property
    def spread(self) -> Tensor:
        """A typical range of each output."""
        return seen_variance(self.processes, self.mixing).sqrt()

    def mean(self, inputs: Tensor) -> Tensor:
        """`... x p` posterior means at `... x D` inputs."""
        rows = inputs[..., None, :]
        means = [process.mean(process.prior.features(rows)) for process in self.processes]
        return mix(torch.cat(means, dim=-1), self.mixing)

    def draw(self, inputs: Tensor, normals: Sequence[Tensor]) -> Tensor:
        """`N x K x S x p` draws of the error of the mean, joint over each row's K inputs.

        Args:
            inputs: `N x K x D`.
            normals: for each process, `(K channels) x S` standard normal numbers.
        """
        errors = []
        for process, normal in zip(self.processes, normals, strict=True):
            covariance = process.covariance(process.prior.features(inputs))
            error = sampling_root(covariance, process.floor) @ normal
            errors.append(error.unflatten(-2, (inputs.shape[-2], -1)).mT)
        return mix(torch.cat(errors, dim=-1), self.mixing)
