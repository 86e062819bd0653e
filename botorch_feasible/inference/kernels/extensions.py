"""Kernels that add something to another: a map of the inputs, or an effect of each listed row."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_feasible.inference.kernels.algebra import Parameter
from botorch_feasible.inference.kernels.standard import KERNELS, NamedKernel, Stationary
from botorch_feasible.numerics.linalg import upper_triangle

# The logit of the share of the variance that is particular to one listed row.
_OWN = Parameter(-28.0, 0.0, -8.0, 8.0)
# By how much the logarithm of a length scale changes from one end of its input to the other.
_BEND = Parameter(-5.0, 5.0, 0.0, 0.0, 1.0)
# How much of one input is added to another.
_MIX = Parameter(-6.0, 6.0, 0.0, 0.0, 0.8)


@dataclass(frozen=True)
class Extension(Stationary):
    """A `base` kernel, whose parameters come first."""

    base: Stationary

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.base.name

    @property
    def label(self) -> str:
        return f"{self.base.label} {type(self).__name__}"

    def cost(self, dim: int) -> int:
        return self.base.cost(dim)


@dataclass(frozen=True)
class WithOwnEffect(Extension):
    """Another kernel, times 1 - g + g [the last block's coordinates are the same].

    A curve is more than its few coordinates. What they miss is an effect of that curve alone,
    which varies with the design and is unknown until the curve is simulated.
    """

    first: int

    @property
    def parameters(self) -> list[Parameter]:
        return [*self.base.parameters, _OWN]

    def splits_at(self, column: int) -> bool:
        return column <= self.first and self.base.splits_at(column)

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        correlation = self.base(theta[..., :-1], x1, x2, start)
        if start + x1.shape[-1] <= self.first:
            return correlation
        # One number tells rows apart, and costs less to compare than all the coordinates.
        mix = torch.arange(2, self.dim - self.first + 2, device=x1.device).to(x1).sqrt()
        key1, key2 = x1[..., self.first - start :] @ mix, x2[..., self.first - start :] @ mix
        differ = (key1[..., None] - key2[..., None, :]).abs() > 1e-10
        return correlation * (1 - theta[..., -1:, None].sigmoid() * differ)


class Mapped(Extension):
    """Another kernel on mapped inputs. With its `own` parameters at 0, the map is the identity."""

    @abstractmethod
    def _map(self, own: Tensor, start: int, count: int) -> Callable[[Tensor], Tensor]:
        """Of so many columns, from `start` on."""

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        theta, own = theta.tensor_split([len(self.base.parameters)], dim=-1)
        mapped = self._map(own, start, x1.shape[-1])
        first = mapped(x1)
        return self.base(theta, first, first if x2 is x1 else mapped(x2), start)


class Warped(Mapped):
    """On the inputs (exp(c_j x_j) - 1) / c_j, with a learnt bend c_j for each.

    Physical responses often vary fast at one end of a range and level off at the other, as
    ratios, roots and logarithms do.
    """

    @property
    def parameters(self) -> list[Parameter]:
        return [*self.base.parameters, *[_BEND] * self.dim]

    def splits_at(self, column: int) -> bool:
        return self.base.splits_at(column)

    def _map(self, own: Tensor, start: int, count: int) -> Callable[[Tensor], Tensor]:
        bends = own[..., None, start : start + count]
        bends = bends + own.new_full((), 1e-6).copysign(bends.detach())
        return lambda x: (bends * x).clamp(max=30).expm1() / bends


class FullMetric(Mapped):
    """With the first block's inputs mixed by a unit triangular matrix.

    Together with the length scales this is any metric, so a valley need not follow an axis.
    """

    @property
    def parameters(self) -> list[Parameter]:
        return [*self.base.parameters, *[_MIX] * math.comb(self.blocks[0], 2)]

    def splits_at(self, column: int) -> bool:
        return column >= self.blocks[0] and self.base.splits_at(column)

    def _map(self, own: Tensor, start: int, count: int) -> Callable[[Tensor], Tensor]:
        if start > 0:
            return lambda x: x
        matrix = upper_triangle(own, self.blocks[0], count)
        return lambda x: x + x @ matrix


def renamed(kernel: NamedKernel, name: str) -> NamedKernel:
    """Another kernel, on the same blocks and with the same extensions."""
    if isinstance(kernel, Extension):
        base = renamed(kernel.base, name)
        return replace(kernel, base=base) if isinstance(base, Stationary) else base
    return KERNELS[name](kernel.blocks)
