"""Families of correlation functions on the unit cube, with their derivatives.

A family is stateless: `theta` holds its parameters on an unbounded scale, the logarithms of the
inverse length scales first. A fit evaluates thousands of them, so the derivatives are by formula.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from botorch_feasible.numerics.linalg import squared_distance

_LOG2E = math.log2(math.e)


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


# Length scales from 1/200 of the box to 500 boxes: long ones make polynomials of the kernel.
_RATE = Parameter(-math.log(500), math.log(200), 0.0, 3.0, 1.0)
# The logit of an input's share in an ANOVA factor.
_SHARE = Parameter(-16.0, 8.0, 0.0, 5.0, 3.0)
# Logarithms of the sizes of an input's line and parabola, and of the variance and rate of the rest.
_SLOPE = Parameter(-13.0, 2.0, -1.0, 2.0, 1.5)
_CURVE = Parameter(-13.0, 2.0, -2.0, 2.0, 1.5)
_REST = Parameter(-30.0, 3.0, -7.0, 8.0)
_REST_RATE = Parameter(-2.0, 4.0, 0.5, 0.0)


def _decay(x: Tensor) -> Tensor:
    """exp(-x); exp2 is several times faster, unless it underflows."""
    return (x * -_LOG2E).clamp_min(-400).exp2()


def differences(points: Tensor, pairs: Tensor) -> Tensor:
    """`d x P`, within each of `2 x P` pairs of `n x d` points."""
    return (points.index_select(0, pairs[0]) - points.index_select(0, pairs[1])).T.contiguous()


@dataclass(frozen=True)
class Family(ABC):
    """A product of correlations over consecutive blocks of inputs, of the sizes in `blocks`."""

    blocks: tuple[int, ...]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def dim(self) -> int:
        return sum(self.blocks)

    @property
    def parameters(self) -> list[Parameter]:
        return [_RATE] * self.dim

    def splits_at(self, column: int) -> bool:
        """Whether it is a product of a factor before this column and one from it on."""
        return column in accumulate(self.blocks)

    @abstractmethod
    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        """`... x a x b` correlations; the factor of the columns from `start` that `x1` has."""

    @abstractmethod
    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        """The value at each of `... x d` points, paired with itself."""

    @abstractmethod
    def gradient(self, theta: Tensor, points: Tensor, pairs: Tensor, weights: Tensor) -> Tensor:
        """Of the weighted sum of log(correlation) over `2 x P` pairs of `n x d` points."""


@dataclass(frozen=True)
class ByDistance(Family):
    """A family that is 1 where two points meet, and falls with their differences."""

    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        return x.new_ones(()).expand(x.shape[:-1])

    @abstractmethod
    def log_jacobian(self, theta: Tensor, gaps: Tensor) -> Tensor:
        """d log(correlation) / d theta, for pairs with the `d x P` squared differences `gaps`."""

    def gradient(self, theta: Tensor, points: Tensor, pairs: Tensor, weights: Tensor) -> Tensor:
        return self.log_jacobian(theta, differences(points, pairs).square()) @ weights


@dataclass(frozen=True)
class Matern(ByDistance):
    """Matern of smoothness 1/2, 3/2 or 5/2, radial within each block."""

    smoothness: float

    @property
    def name(self) -> str:
        return f"matern{round(2 * self.smoothness)}2"

    def _distance(self, squared: Tensor) -> Tensor:
        # The floor keeps the gradient finite where two points meet.
        squared = (squared * (2 * self.smoothness)).clamp_min(1e-36)
        return squared * squared.rsqrt()

    def _polynomial(self, r: Tensor) -> Tensor | float:
        if self.smoothness == 0.5:
            return 1.0
        return 1 + r if self.smoothness == 1.5 else torch.addcmul(1 + r, r, r, value=1 / 3)

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        stop = start + x1.shape[-1]
        rate = theta[start:stop].exp()
        x1, x2, factors = x1 * rate, x2 * rate, []
        for first, last in pairwise(accumulate(self.blocks, initial=0)):
            if start <= first < stop:
                a, b = x1[..., first - start : last - start], x2[..., first - start : last - start]
                if self.smoothness == 0.5:
                    # The kink at 0 would turn the product's rounding error into its square root.
                    squared = (a[..., None, :] - b[..., None, :, :]).square().sum(-1)
                else:
                    squared = squared_distance(a, b)
                r = self._distance(squared)
                factors.append(_decay(r) * self._polynomial(r))
        return reduce(torch.mul, factors)

    def log_jacobian(self, theta: Tensor, gaps: Tensor) -> Tensor:
        rows = []
        for scaled in (gaps * (2 * theta).exp()[:, None]).split(self.blocks):
            r = self._distance(scaled.sum(0))
            slope = (
                1 / r if self.smoothness == 0.5 else 1 if self.smoothness == 1.5 else (1 + r) / 3
            )
            rows.append(scaled * (-2 * self.smoothness * slope / self._polynomial(r)))
        return torch.cat(rows)


@dataclass(frozen=True)
class RBF(ByDistance):
    """The squared exponential, whose radial and product forms are the same."""

    name = "rbf"

    def splits_at(self, column: int) -> bool:
        return True

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        rate = theta[start : start + x1.shape[-1]].exp() * math.sqrt(0.5)
        return _decay(squared_distance(x1 * rate, x2 * rate))

    def log_jacobian(self, theta: Tensor, gaps: Tensor) -> Tensor:
        return gaps * -(2 * theta).exp()[:, None]


@dataclass(frozen=True)
class ANOVA(RBF):
    """The product over inputs of 1 - w_j + w_j RBF_j. Small shares w_j favour few interactions."""

    name = "anova"

    @property
    def parameters(self) -> list[Parameter]:
        return [_RATE] * self.dim + [_SHARE] * self.dim

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        log_rate, logit = theta.view(2, -1)[:, start : start + x1.shape[-1]]
        rate, share = log_rate.exp() * math.sqrt(_LOG2E / 2), logit.sigmoid()[:, None, None]
        rows, columns = (x1 * rate).mT.contiguous(), (x2 * rate).mT.contiguous()
        gap = rows[..., None] - columns[..., None, :]
        decay = torch.addcmul(gap.new_zeros(()), gap, gap, value=-1).exp2_()
        # The derivative of `prod` looks for zeros, which synchronises with the host.
        return reduce(torch.mul, torch.addcmul(1 - share, share, decay).unbind(-3))

    def log_jacobian(self, theta: Tensor, gaps: Tensor) -> Tensor:
        log_rate, logit = theta.view(2, -1, 1)
        scaled = gaps * -(2 * log_rate).exp()
        # The share of each factor that varies: w RBF / (1 - w + w RBF).
        varying = torch.add(logit, scaled, alpha=0.5).sigmoid_()
        return torch.cat([scaled * varying, varying - logit.sigmoid()])


@dataclass(frozen=True)
class Quadratic(Family):
    """The product over inputs of 1 + a_j x x' + b_j p(x) p(x') + c RBF_j, with p a parabola.

    In the other families, a steep slope implies curvature, and curvature implies cubic terms.
    Here each has its own weight, so an input that acts linearly costs the data of a line.
    """

    name = "quadratic"

    @property
    def parameters(self) -> list[Parameter]:
        return [_SLOPE] * self.dim + [_CURVE] * self.dim + [_REST, _REST_RATE]

    def splits_at(self, column: int) -> bool:
        return True

    def _basis(self, theta: Tensor, x: Tensor, start: int) -> Tensor:
        """`... x d x a x 3`: the constant, the line and the parabola, scaled."""
        slope, curve = theta[:-2].view(2, -1, 1)[:, start : start + x.shape[-1]].exp()
        x = x.mT
        return torch.stack([torch.ones_like(x), slope * x, curve * (3 * x * x - 0.25)], dim=-1)

    def __call__(self, theta: Tensor, x1: Tensor, x2: Tensor, start: int = 0) -> Tensor:
        rate = theta[-1].exp() * math.sqrt(_LOG2E)
        gap = (x1 * rate).mT.contiguous()[..., None] - (x2 * rate).mT.contiguous()[..., None, :]
        rest = torch.addcmul(theta[-2] * _LOG2E, gap, gap, value=-1).exp2_()
        factors = self._basis(theta, x1, start) @ self._basis(theta, x2, start).mT
        return reduce(torch.mul, factors.add_(rest).unbind(-3))

    def diagonal(self, theta: Tensor, x: Tensor, start: int = 0) -> Tensor:
        factors = self._basis(theta, x[..., None, :], start).square().sum((-2, -1))
        return reduce(torch.mul, (factors + theta[-2].exp()).unbind(-1))

    def gradient(self, theta: Tensor, points: Tensor, pairs: Tensor, weights: Tensor) -> Tensor:
        basis = self._basis(theta, points, 0)[..., 1:].permute(1, 2, 0).contiguous()
        terms = basis.index_select(0, pairs[0]) * basis.index_select(0, pairs[1])
        scaled = points * theta[-1].exp()
        gaps = (scaled.index_select(0, pairs[0]) - scaled.index_select(0, pairs[1])).square()
        rest = ((theta[-2] - gaps) * _LOG2E).exp2_()
        shares = (weights[:, None] / (terms[:, 0] + terms[:, 1] + rest + 1)).nan_to_num(0, 0, 0)
        rest = rest * shares
        own = 2 * (terms * shares[:, None]).sum(0).reshape(-1)
        return torch.cat([own, torch.stack([rest.sum(), -2 * (rest * gaps).sum()])])


KERNELS = ("matern12", "matern32", "matern52", "rbf", "anova", "quadratic")
ROUGH = KERNELS[:2]


def make_family(name: str, blocks: tuple[int, ...]) -> Family:
    """The family of one of `KERNELS`."""
    if name.startswith("matern"):
        return Matern(blocks, int(name[-2]) / 2)
    return {"rbf": RBF, "anova": ANOVA, "quadratic": Quadratic}[name](blocks)
