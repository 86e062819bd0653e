"""Families that add something to another: a map of the inputs, or an effect of each listed row."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_feasible.models.families import ByDistance, Family, Parameter, differences, make_family

# The logit of the share of the variance that is particular to one listed row.
_OWN = Parameter(-28.0, 0.0, -8.0, 8.0)
# By how much the logarithm of a length scale changes from one end of its input to the other.
_BEND = Parameter(-5.0, 5.0, 0.0, 0.0, 1.0)
# How much of one input is added to another.
_SHEAR = Parameter(-6.0, 6.0, 0.0, 0.0, 0.8)


@dataclass(frozen=True)
class Extension(ByDistance):
    """A `base` family, whose parameters come first."""

    base: ByDistance

    @property
    def name(self) -> str:
        return self.base.name


@dataclass(frozen=True)
class WithOwnEffect(Extension):
    """Another family, times 1 - g + g [the last block's coordinates are the same].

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
        correlation = self.base(theta[:-1], x1, x2, start)
        if start + x1.shape[-1] <= self.first:
            return correlation
        # One number tells rows apart, and costs less to compare than all the coordinates.
        mix = torch.arange(2, self.dim - self.first + 2, device=x1.device).to(x1).sqrt()
        key1, key2 = x1[..., self.first - start :] @ mix, x2[..., self.first - start :] @ mix
        differ = (key1[..., None] - key2[..., None, :]).abs() > 1e-10
        return correlation * (1 - theta[-1].sigmoid() * differ)

    def log_jacobian(self, theta: Tensor, gaps: Tensor) -> Tensor:
        differ = gaps[self.first :].sum(0, keepdim=True) > 1e-20
        return torch.cat([self.base.log_jacobian(theta[:-1], gaps), -theta[-1].sigmoid() * differ])


@dataclass(frozen=True)
class Mapped(Extension):
    """Another family on mapped inputs. With its parameters at 0, the map is the identity."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many parameters the map has."""

    @abstractmethod
    def _map(self, own: Tensor, x: Tensor, start: int) -> Tensor: ...

    @abstractmethod
    def _slopes(self, own: Tensor, x: Tensor, mapped: Tensor) -> tuple[Tensor, Tensor]:
        """The one column that each parameter moves, and the `n x size` derivatives of these."""

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        first = self._map(theta[-self.size :], x1, start)
        second = first if x2 is x1 else self._map(theta[-self.size :], x2, start)
        return self.base(theta[: -self.size], first, second, start)

    def log_jacobian(self, theta: Tensor, gaps: Tensor) -> Tensor:
        """In the base's parameters, for the squared differences of mapped points."""
        return self.base.log_jacobian(theta[: -self.size], gaps)

    def gradient(self, theta: Tensor, points: Tensor, pairs: Tensor, weights: Tensor) -> Tensor:
        mapped = self._map(theta[-self.size :], points, 0)
        apart = differences(mapped, pairs)
        jacobian = self.log_jacobian(theta, apart.square())
        # Stretching a difference by some share does what raising the rate by that share does.
        pull = (jacobian[: self.dim] / apart).nan_to_num(0.0, 0.0, 0.0) * weights
        forces = torch.zeros_like(points.T).index_add(1, pairs[0], pull)
        forces = forces.index_add(1, pairs[1], pull, alpha=-1)
        columns, slopes = self._slopes(theta[-self.size :], points, mapped)
        return torch.cat([jacobian @ weights, (forces[columns] * slopes.T).sum(-1)])


@dataclass(frozen=True)
class Warped(Mapped):
    """On the inputs (exp(c_j x_j) - 1) / c_j, with a learnt bend c_j for each.

    Physical responses often vary fast at one end of a range and level off at the other, as
    ratios, roots and logarithms do.
    """

    @property
    def size(self) -> int:
        return self.dim

    @property
    def parameters(self) -> list[Parameter]:
        return [*self.base.parameters, *[_BEND] * self.size]

    def splits_at(self, column: int) -> bool:
        return self.base.splits_at(column)

    @staticmethod
    def _nonzero(bends: Tensor) -> Tensor:
        return torch.add(bends + 1e-7, bends.sign(), alpha=1e-6)

    def _map(self, own: Tensor, x: Tensor, start: int) -> Tensor:
        bends = self._nonzero(own[start : start + x.shape[-1]])
        return (bends * x).clamp(max=30).expm1() / bends

    def _slopes(self, own: Tensor, x: Tensor, mapped: Tensor) -> tuple[Tensor, Tensor]:
        columns = torch.arange(self.dim, device=x.device)
        return columns, x * mapped + (x - mapped) / self._nonzero(own)


@dataclass(frozen=True)
class Sheared(Mapped):
    """With the first block's inputs mixed by a unit triangular matrix.

    Together with the length scales this is any metric, so a valley need not follow an axis.
    """

    @property
    def size(self) -> int:
        return self.blocks[0] * (self.blocks[0] - 1) // 2

    @property
    def parameters(self) -> list[Parameter]:
        return [*self.base.parameters, *[_SHEAR] * self.size]

    def splits_at(self, column: int) -> bool:
        return column >= self.blocks[0] and self.base.splits_at(column)

    def _entries(self, device: torch.device) -> Tensor:
        return torch.triu_indices(self.blocks[0], self.blocks[0], 1, device=device)

    def _map(self, own: Tensor, x: Tensor, start: int) -> Tensor:
        if start > 0:
            return x
        identity = torch.eye(x.shape[-1], dtype=x.dtype, device=x.device)
        return x @ identity.index_put(tuple(self._entries(x.device)), own)

    def _slopes(self, own: Tensor, x: Tensor, mapped: Tensor) -> tuple[Tensor, Tensor]:
        source, target = self._entries(x.device)
        return target, x[:, source]


def renamed(family: Family, name: str) -> Family:
    """Another kernel, on the same blocks and with the same extensions."""
    if isinstance(family, Extension):
        base = renamed(family.base, name)
        return replace(family, base=base) if isinstance(base, ByDistance) else base
    return make_family(name, family.blocks)
