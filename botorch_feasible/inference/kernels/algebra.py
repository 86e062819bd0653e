"""What a kernel is, and how kernels combine. A kernel is stateless: `theta` has its parameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar

import torch
from torch import Tensor


@dataclass(frozen=True)
class Parameter:
    """Bounds of one entry of `theta`, and the weak normal prior that steadies a small fit.

    Entries of one kind scatter about a level of their own, which is `spread` from `centre`. So an
    input is not declared idle, and never varied again, on the strength of a few observations.
    """

    low: float
    high: float
    centre: float
    spread: float
    scatter: float = 1.0


class Kernel(ABC):
    """A covariance function of features."""

    @property
    def parameters(self) -> list[Parameter]:
        """One for each column of `theta`, whose batch dimensions broadcast with the points'."""
        return []

    def cost(self, dim: int) -> int:
        """About how many numbers it holds at once for a pair of points with so many features."""
        return 1 + dim // 4

    def splits_at(self, column: int) -> bool:
        """Whether it is a product of a factor before this column and one from it on."""
        return False

    @abstractmethod
    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        """`... x a x b`; if it splits, the factor of the columns from `start` that `x1` has."""

    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        """The value at each of `... x d` points, paired with itself."""
        return self(theta, x[..., None, :], x[..., None, :], start)[..., 0, 0]


@dataclass(frozen=True, eq=False)
class Sum(Kernel):
    """Of `parts`, whose parameters follow one another."""

    parts: Sequence[Kernel]
    _join: ClassVar[Any] = torch.add

    @cached_property
    def parameters(self) -> list[Parameter]:
        return [parameter for part in self.parts for parameter in part.parameters]

    def each(self, theta: Tensor) -> Iterator[tuple[Kernel, Tensor]]:
        """The parts, with their own parameters."""
        own = theta.split([len(part.parameters) for part in self.parts], dim=-1)
        return zip(self.parts, own, strict=True)

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        return reduce(self._join, (part(own, x1, x2, start) for part, own in self.each(theta)))

    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        return reduce(self._join, (part.diagonal(own, x, start) for part, own in self.each(theta)))


class Product(Sum):
    _join = torch.mul

    def splits_at(self, column: int) -> bool:
        return all(part.splits_at(column) for part in self.parts)


@dataclass(frozen=True, eq=False)
class Lookup(Kernel):
    """The entries of a matrix that one column's whole numbers index."""

    column: int
    entries: Tensor

    def matrix(self, theta: Tensor) -> Tensor:
        return self.entries

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        rows, columns = x1[..., self.column, None].long(), x2[..., None, :, self.column].long()
        matrix = self.matrix(theta)
        if matrix.ndim == 2:
            return matrix[rows, columns]
        return matrix.take_along_dim(rows, -2).take_along_dim(columns, -1)


@dataclass(frozen=True, eq=False)
class Leading(Kernel):
    """A kernel of all columns but the last."""

    kernel: Kernel

    @property
    def parameters(self) -> list[Parameter]:
        return self.kernel.parameters

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        return self.kernel(theta, x1[..., :-1], x2[..., :-1])
