"""The kernels among which a fit chooses: correlations on the centred unit cube.

To add one, subclass `NamedKernel` here with a `name` and a `__call__`.
"""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.inference.kernels.algebra import Kernel, Parameter
from botorch_feasible.numerics.linalg import squared_distance

_LOG2E = math.log2(math.e)
#: By name.
KERNELS: dict[str, type[NamedKernel]] = {}

# Length scales from 1/200 of the box to 500 boxes: long ones make polynomials of the kernel.
_INVERSE_LENGTH = Parameter(-math.log(500), math.log(200), 0.0, 3.0, 1.0)
# The logit of an input's share in an ANOVA factor.
_SHARE = Parameter(-16.0, 8.0, 0.0, 5.0, 3.0)
# Logarithms of the sizes of an input's line and parabola, and the rest's variance and scale.
_SLOPE = Parameter(-13.0, 2.0, -1.0, 2.0, 1.5)
_CURVE = Parameter(-13.0, 2.0, -2.0, 2.0, 1.5)
_REST = Parameter(-30.0, 3.0, -7.0, 8.0)
_REST_INVERSE_LENGTH = Parameter(-2.0, 4.0, 0.5, 0.0)


def _decay(x: Tensor) -> Tensor:
    """exp(-x); exp2 is several times faster, unless it underflows."""
    return (x * -_LOG2E).clamp_min_(-400).exp2_()


def _scaled(
    log_factors: Tensor, x1: Tensor, x2: Tensor, start: int, by: float
) -> tuple[Tensor, Tensor]:
    """Both sets of points, times `by` and their columns' factors."""
    factors = log_factors[..., None, start : start + x1.shape[-1]].exp() * by
    first = x1 * factors
    return first, first if x2 is x1 else x2 * factors


def _gaps(x1: Tensor, x2: Tensor) -> Tensor:
    """`... x d x a x b` differences."""
    return x1.mT.contiguous()[..., None] - x2.mT.contiguous()[..., None, :]


class _Product(torch.autograd.Function):
    """Over the inputs. The derivative of `prod` looks for zeros, which waits for the host."""

    @staticmethod
    def forward(ctx: Any, factors: Tensor) -> Tensor:
        ctx.save_for_backward(factors, product := reduce(torch.mul, factors.unbind(-3)).clone())
        return product

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        factors, product = ctx.saved_tensors
        return (grad * product)[..., None, :, :] / (factors + 1e-300)


@dataclass(frozen=True)
class NamedKernel(Kernel):
    """A product of correlations over consecutive blocks of inputs, of the sizes in `blocks`.

    Its first parameters are the logarithms of the inverse length scales.

    Attributes:
        after: it is fitted only if one of these simpler kernels does well.
        rough: it is not tried with noise or a warp, from which the data could not tell it.
        radial: it is tried under a full metric, if it is `Stationary`.
    """

    blocks: tuple[int, ...]
    name: ClassVar[str]
    after: ClassVar[tuple[str, ...]] = ()
    rough: ClassVar[bool] = False
    radial: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("name"), str):
            KERNELS[cls.name] = cls

    @property
    def label(self) -> str:
        """What a journal calls it."""
        return self.name

    @property
    def dim(self) -> int:
        return sum(self.blocks)

    @property
    def parameters(self) -> list[Parameter]:
        return [_INVERSE_LENGTH] * self.dim

    def splits_at(self, column: int) -> bool:
        return column in accumulate(self.blocks)


class Stationary(NamedKernel):
    """A kernel that is 1 where two points meet, and falls with their differences."""

    def cost(self, dim: int) -> int:
        return 1 if self.radial else super().cost(dim)

    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        return x.new_ones(()).expand(x.shape[:-1])


class RBF(Stationary):
    """The squared exponential, whose radial and product forms are the same."""

    name = "rbf"

    def splits_at(self, column: int) -> bool:
        return True

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        return _decay(squared_distance(*_scaled(theta, x1, x2, start, math.sqrt(0.5))))


class ANOVA(RBF):
    """The product over inputs of 1 - w_j + w_j RBF_j. Small shares w_j favour few interactions."""

    name, radial = "anova", False

    @property
    def parameters(self) -> list[Parameter]:
        return [_INVERSE_LENGTH] * self.dim + [_SHARE] * self.dim

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        share = theta[..., self.dim + start : self.dim + start + x1.shape[-1], None, None].sigmoid()
        gap = _gaps(*_scaled(theta, x1, x2, start, math.sqrt(_LOG2E / 2)))
        decay = torch.addcmul(gap.new_zeros(()), gap, gap, value=-1).exp2_()
        return _Product.apply(torch.addcmul(1 - share, share, decay))


class Quadratic(NamedKernel):
    """The product over inputs of 1 + a_j x x' + b_j p(x) p(x') + c RBF_j, with p a parabola.

    In the other kernels, a steep slope implies curvature, and curvature implies cubic terms.
    Here each has its own weight, so an input that acts linearly costs the data of a line.
    """

    name = "quadratic"

    @property
    def parameters(self) -> list[Parameter]:
        return [_SLOPE] * self.dim + [_CURVE] * self.dim + [_REST, _REST_INVERSE_LENGTH]

    def splits_at(self, column: int) -> bool:
        return True

    def _variances(self, theta: Tensor, start: int, count: int) -> Tensor:
        """`... x d x 1 x 3`: of each input's constant, line and parabola."""
        logs = theta[..., :-2].unflatten(-1, (2, -1))[..., start : start + count].mT
        return pad(2 * logs, (1, 0)).exp()[..., None, :]

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        gap = _gaps(*_scaled(theta[..., -1:], x1, x2, 0, math.sqrt(_LOG2E)))
        rest = torch.addcmul(theta[..., -2, None, None, None] * _LOG2E, gap, gap, value=-1).exp2_()
        first = _polynomials(x1)
        second = first if x2 is x1 else _polynomials(x2)
        second = second * self._variances(theta, start, x1.shape[-1])
        return _Product.apply((first @ second.mT).add_(rest))

    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        _, line, parabola = self._variances(theta, start, x.shape[-1])[..., 0, :].unbind(-1)
        squares = x.square()
        factors = torch.addcmul(1 + theta[..., -2:-1].exp(), line, squares)
        factors = torch.addcmul(factors, parabola, _parabola(squares).square())
        return _Product.apply(factors[..., None, None])[..., 0, 0]


def _parabola(squares: Tensor) -> Tensor:
    """Its mean over the cube is 0."""
    return 3 * squares - 0.25


def _polynomials(x: Tensor) -> Tensor:
    """`... x d x a x 3`: the constant, the line and the parabola, at `... x a x d` points."""
    return torch.stack([torch.ones_like(x.mT), x.mT, _parabola(x.mT.square())], dim=-2).mT


class Matern(Stationary):
    """Matern of smoothness 1/2, 3/2 or 5/2, radial within each block."""

    smoothness: ClassVar[float]

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        same, factors = x2 is x1, []
        x1, x2 = _scaled(theta, x1, x2, start, math.sqrt(2 * self.smoothness))
        for first, last in pairwise(accumulate(self.blocks, initial=-start)):
            if 0 <= first < x1.shape[-1]:
                a = x1[..., first:last]
                b = a if same else x2[..., first:last]
                # A kink at 0 would turn the rounding error of a product into its square root.
                kinked = self.smoothness == 0.5
                squared = _gaps(a, b).square().sum(-3) if kinked else squared_distance(a, b)
                # The floor keeps the gradient finite where two points meet.
                squared = squared.clamp_min(1e-36)
                r = squared * squared.rsqrt()
                factors.append(_decay(r))
                if not kinked:
                    factors.append(1 + (r.add(squared, alpha=1 / 3) if self.smoothness > 2 else r))
        return reduce(torch.mul, factors)


class Matern52(Matern):
    name, smoothness = "matern52", 2.5


class Matern32(Matern):
    name, smoothness, after, rough = "matern32", 1.5, ("matern52",), True


class Matern12(Matern):
    name, smoothness, after, rough, radial = "matern12", 0.5, ("matern32",), True, False
