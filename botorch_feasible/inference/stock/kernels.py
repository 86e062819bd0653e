"""GPyTorch kernels, taken apart into a scale and one of our kernels.

GPyTorch's lazy wrappers cost more than the arithmetic, and its distances wait for the host. The
common kernels are therefore evaluated from their parameters, and any other by its `forward`.
"""

from dataclasses import dataclass
from functools import reduce

import torch
from gpytorch import kernels
from linear_operator import to_dense
from torch import Tensor

from botorch_feasible.inference.kernels import KERNELS, Kernel
from botorch_feasible.inference.kernels.algebra import Lookup, Product, Sum


@dataclass(frozen=True, eq=False)
class Radial(Kernel):
    """A named kernel of some `columns`, with its `own`, fixed parameters."""

    name: str
    columns: list[int]
    own: Tensor
    centre: Tensor

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        held = [i for i, c in enumerate(self.columns) if start <= c < start + x1.shape[-1]]
        if not held:
            return self.diagonal(theta, x1)[..., None] * self.diagonal(theta, x2)[..., None, :]
        # Distances come from a matrix product, which loses the digits of a common offset.
        columns, centre = [self.columns[i] - start for i in held], _take(self.centre, held)
        x1, x2 = _take(x1, columns) - centre, _take(x2, columns) - centre
        return KERNELS[self.name]((len(held),))(_take(self.own, held), x1, x2)

    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        return torch.ones_like(x[..., 0])

    def splits_at(self, column: int) -> bool:
        return self.name == "rbf" or not min(self.columns) < column <= max(self.columns)


@dataclass(frozen=True, eq=False)
class Opaque(Kernel):
    """Any kernel, in some `columns`; of a batch of kernels, the one of this `output`."""

    module: kernels.Kernel
    columns: list[int]
    output: int

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        batch = torch.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
        x1, x2 = (_take(x, self.columns).expand(*batch, -1, -1) for x in (x1, x2))
        if not self.module.batch_shape:
            return to_dense(self.module.forward(x1, x2))
        shape = (*batch, *self.module.batch_shape, -1, -1)
        tables = self.module.forward(*(x.unsqueeze(-3).expand(shape) for x in (x1, x2)))
        return of_output(to_dense(tables).movedim(-3, 0), self.output)


@dataclass(frozen=True, eq=False)
class Constant(Kernel):
    value: Tensor

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        return self.value.view(1, 1)


def read_kernel(module: kernels.Kernel, features: Tensor, output: int = 0) -> tuple[Tensor, Kernel]:
    """The scale and the rest of one output's kernel, for a model with these `n x F` features."""
    centre, one = features.mean(0), features.new_ones(())

    def called(module: kernels.Kernel, columns: list[int]) -> tuple[Tensor, Kernel]:
        if module.active_dims is not None:
            columns = [columns[i] for i in module.active_dims.reshape(-1).tolist()]
        return forward(module, columns)

    def forward(module: kernels.Kernel, columns: list[int]) -> tuple[Tensor, Kernel]:
        # Exact types, since a subclass may compute something else.
        kind = type(module)
        if kind is kernels.ScaleKernel:
            scale, kernel = forward(module.base_kernel, columns)
            return scale * of_output(module.outputscale.reshape(-1), output), kernel
        if kind is kernels.ProductKernel:
            scales, parts = zip(*(called(part, columns) for part in module.kernels), strict=True)
            return reduce(torch.mul, scales), Product(parts)
        if kind is kernels.AdditiveKernel:
            terms = (called(part, columns) for part in module.kernels)
            return one, Sum([Product([term, Constant(scale)]) for scale, term in terms])
        if kind in (kernels.RBFKernel, kernels.MaternKernel):
            lengths = of_output(module.lengthscale.flatten(0, -2), output).expand(len(columns))
            name = "rbf" if kind is kernels.RBFKernel else f"matern{round(2 * module.nu)}2"
            return one, Radial(name, columns, -lengths.log(), centre[columns])
        if isinstance(module, kernels.IndexKernel) and not module.batch_shape:
            levels = torch.arange(module.raw_var.shape[-1], device=one.device)[:, None]
            return one, Lookup(columns[0], to_dense(module.forward(levels, levels)))
        return one, Opaque(module, columns, output)

    return called(module, list(range(features.shape[-1])))


def of_output(values: Tensor, output: int) -> Tensor:
    """One output's entry of `values`, which has one for each output or one for all."""
    return values[output % len(values)]


def _take(values: Tensor, columns: list[int]) -> Tensor:
    """Some columns, without sending their indices to the device."""
    first = columns[0]
    if columns == list(range(first, first + len(columns))):
        return values[..., first : first + len(columns)]
    return torch.stack([values[..., column] for column in columns], dim=-1)
