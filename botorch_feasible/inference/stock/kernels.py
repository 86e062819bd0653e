"""GPyTorch kernels as dense functions, taken apart into a scale and a product of factors.

GPyTorch's lazy wrappers cost more than the arithmetic, and its distances wait for the host. The
common kernels are therefore evaluated from their parameters, and any other by its `forward`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce

import torch
from gpytorch import kernels
from gpytorch.kernels import Kernel
from linear_operator import to_dense
from torch import Tensor

from botorch_feasible.models.families import RBF, Matern


class Factor(ABC):
    """A covariance function of features."""

    @abstractmethod
    def __call__(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        """`... x a x b`; where it splits, the part in the columns from `start` that `f1` has."""

    def diagonal(self, features: Tensor) -> Tensor:
        rows = features[..., None, :]
        return self(rows, rows)[..., 0, 0]

    def splits_at(self, column: int) -> bool:
        """Whether it is a product of correlations before this column and from it on."""
        return False


@dataclass(frozen=True, eq=False)
class Radial(Factor):
    """An RBF or Matern correlation in some `columns`; it has no `smoothness` if RBF."""

    columns: list[int]
    log_rate: Tensor
    centre: Tensor
    smoothness: float | None

    def __call__(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        held = [i for i, c in enumerate(self.columns) if start <= c < start + f1.shape[-1]]
        if not held:
            return f1.new_ones(())
        columns, blocks = [self.columns[i] - start for i in held], (len(held),)
        family = RBF(blocks) if self.smoothness is None else Matern(blocks, self.smoothness)
        # Distances come from a matrix product, which loses the digits of a common offset.
        centre = _take(self.centre, held)
        x1, x2 = _take(f1, columns) - centre, _take(f2, columns) - centre
        return family(_take(self.log_rate, held), x1, x2)

    def diagonal(self, features: Tensor) -> Tensor:
        return torch.ones_like(features[..., 0])

    def splits_at(self, column: int) -> bool:
        return self.smoothness is None or not min(self.columns) < column <= max(self.columns)


@dataclass(frozen=True, eq=False)
class Lookup(Factor):
    """The entries of `matrix` that one column's whole numbers index."""

    column: int
    matrix: Tensor

    def __call__(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        return self.matrix[f1[..., self.column, None].long(), f2[..., None, :, self.column].long()]


@dataclass(frozen=True, eq=False)
class Opaque(Factor):
    """Any kernel, in some `columns`; of a batch of kernels, the one of this `output`."""

    kernel: Kernel
    columns: list[int]
    output: int

    def __call__(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        batch = torch.broadcast_shapes(f1.shape[:-2], f2.shape[:-2])
        x1, x2 = (_take(f, self.columns).expand(*batch, -1, -1) for f in (f1, f2))
        if not self.kernel.batch_shape:
            return to_dense(self.kernel.forward(x1, x2))
        shape = (*batch, *self.kernel.batch_shape, -1, -1)
        tables = self.kernel.forward(*(x.unsqueeze(-3).expand(shape) for x in (x1, x2)))
        return of_output(to_dense(tables).movedim(-3, 0), self.output)


@dataclass(frozen=True, eq=False)
class Product(Factor):
    factors: list[Factor]

    def __call__(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        product = reduce(torch.mul, (factor(f1, f2, start) for factor in self.factors))
        # A block of columns that the kernel ignores has the factor 1.
        return (
            product if product.ndim else product * torch.ones_like(f1[..., :1] * f2.mT[..., :1, :])
        )

    def diagonal(self, features: Tensor) -> Tensor:
        return reduce(torch.mul, (factor.diagonal(features) for factor in self.factors))

    def splits_at(self, column: int) -> bool:
        return all(factor.splits_at(column) for factor in self.factors)


@dataclass(frozen=True, eq=False)
class Sum(Factor):
    terms: list[tuple[Tensor, Product]]

    def __call__(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        return reduce(torch.add, (scale * term(f1, f2) for scale, term in self.terms))

    def diagonal(self, features: Tensor) -> Tensor:
        return reduce(torch.add, (scale * term.diagonal(features) for scale, term in self.terms))


def read_kernel(kernel: Kernel, features: Tensor, output: int = 0) -> tuple[Tensor, Product]:
    """The scale and the rest of one output's kernel, for a model with these `n x F` features."""
    centre, one = features.mean(0), features.new_ones(())

    def called(kernel: Kernel, columns: list[int]) -> tuple[Tensor, Product]:
        if kernel.active_dims is not None:
            columns = [columns[i] for i in kernel.active_dims.reshape(-1).tolist()]
        return forward(kernel, columns)

    def forward(kernel: Kernel, columns: list[int]) -> tuple[Tensor, Product]:
        # Exact types, since a subclass may compute something else.
        kind = type(kernel)
        if kind is kernels.ScaleKernel:
            scale, product = forward(kernel.base_kernel, columns)
            return scale * of_output(kernel.outputscale.reshape(-1), output), product
        if kind is kernels.ProductKernel:
            scales, parts = zip(*(called(part, columns) for part in kernel.kernels), strict=True)
            return reduce(torch.mul, scales), Product(list(parts))
        if kind is kernels.AdditiveKernel:
            return one, Product([Sum([called(part, columns) for part in kernel.kernels])])
        if kind in (kernels.RBFKernel, kernels.MaternKernel):
            lengths = of_output(kernel.lengthscale.flatten(0, -2), output).expand(len(columns))
            nu = getattr(kernel, "nu", None)
            return one, Product([Radial(columns, -lengths.log(), centre[columns], nu)])
        if isinstance(kernel, kernels.IndexKernel) and not kernel.batch_shape:
            levels = torch.arange(kernel.raw_var.shape[-1], device=one.device)[:, None]
            return one, Product([Lookup(columns[0], to_dense(kernel.forward(levels, levels)))])
        return one, Product([Opaque(kernel, columns, output)])

    return called(kernel, list(range(features.shape[-1])))


def of_output(values: Tensor, output: int) -> Tensor:
    """One output's entry of `values`, which has one for each output or one for all."""
    return values[output % len(values)]


def _take(values: Tensor, columns: list[int]) -> Tensor:
    """Some columns, without sending their indices to the device."""
    first = columns[0]
    if columns == list(range(first, first + len(columns))):
        return values[..., first : first + len(columns)]
    return torch.stack([values[..., column] for column in columns], dim=-1)
