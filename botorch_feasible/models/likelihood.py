"""The likelihood of a constant-mean Gaussian process, and its maximum.

For n observations of p outputs that share a correlation matrix R, the constant means and the
p x p covariance B of the outputs have closed forms. What is left to minimise is

    p log det R + (n - 1) log det B + p log(1' R^-1 1)

under restricted likelihood (ReML); plain maximum likelihood has n, and lacks the last term.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from botorch_feasible.models.families import Family, Parameter
from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.optimize import descend
from botorch_feasible.numerics.tensors import as_float64, block_size

# The logarithm of a learnt nugget, as a share of the process's variance.
_NOISE = Parameter(math.log(1e-12), math.log(1e2), math.log(1e-4), 8.0)
# The logarithm of the process's variance, which has no closed form once noise is given.
_VARIANCE = Parameter(-12.0, 24.0, 1.0, 10.0)
# Keeps B invertible when outputs are constant, or proportional to one another.
_RIDGE = 1e-12
# A step that gains fewer nats per observation ends the descent: it would change no decision.
_FLAT = 3e-4


def least_nugget(count: int) -> float:
    """The least relative nugget with which `count` nearly equal rows can be factorised."""
    return max(1e-14, 5e-16 * count)


@lru_cache(maxsize=64)
def prior_of(parameters: tuple[Parameter, ...], device: torch.device) -> tuple[Tensor, ...]:
    """The parameters' `2 x P` bounds, and the mean and the precision of their prior."""
    table = [[p.low, p.high, p.centre, p.scatter**2] for p in parameters]
    columns = as_float64(table, "parameters", device).T
    shared = [[p.spread**2 * (p == other) for other in parameters] for p in parameters]
    covariance = add_diagonal(as_float64(shared, "parameters", device), columns[3])
    return columns[:2], columns[2], torch.linalg.inv(covariance)


@dataclass(frozen=True)
class Hypothesis:
    """A family of kernels, for a simulator that is clean or has noise of unknown variance."""

    family: Family
    noisy: bool = False


@dataclass(frozen=True, eq=False)
class Solution:
    """All that follows from the parameters, for standardised outputs.

    The observations have the covariance `covariance` (x) (correlation + diag(`nugget`)).
    """

    loss: Tensor
    correlation: Tensor
    nugget: Tensor
    factor: Tensor
    constant: Tensor
    covariance: Tensor
    whitened_ones: Tensor
    innovations: Tensor


class Likelihood:
    """Of `n x p` standardised `targets` at `n x d` `features`.

    Args:
        known_noise: n variances, NaN where not given; for one output only.
        restricted: ReML, or else plain maximum likelihood.
    """

    def __init__(
        self, features: Tensor, targets: Tensor, known_noise: Tensor | None, restricted: bool
    ) -> None:
        self.features, self.known_noise, self.restricted = features, known_noise, restricted
        self.count, self.outputs = targets.shape
        self.freedom = max(self.count - restricted, 1)
        self.floor = least_nugget(self.count)
        self._columns = torch.cat([torch.ones_like(targets[:, :1]), targets], dim=1)
        self._unknown = torch.ones_like(targets[:, 0])
        if known_noise is not None:
            self._unknown, self.known_noise = known_noise.isnan().double(), known_noise.nan_to_num()

    @property
    def has_unknown_noise(self) -> bool:
        return bool(self._unknown.any())

    def parameters(self, hypothesis: Hypothesis) -> list[Parameter]:
        """The kernel's, then the nugget if it is learnt, then the variance if noise is given."""
        extra = [_NOISE] * hypothesis.noisy + [_VARIANCE] * (self.known_noise is not None)
        return hypothesis.family.parameters + extra

    def solve(self, hypothesis: Hypothesis, theta: Tensor) -> Solution:
        """The closed-form parts. The loss is infinite if the matrix cannot be factorised."""
        size = len(theta) - hypothesis.noisy - (self.known_noise is not None)
        correlation = self._correlation(hypothesis.family, theta[:size])
        nugget = self.floor + self._unknown * (theta[size].exp() if hypothesis.noisy else 0.0)
        if self.known_noise is not None:
            nugget = nugget + self.known_noise / theta[-1].exp()
        factor, failed = torch.linalg.cholesky_ex(add_diagonal(correlation, nugget))
        whitened = torch.linalg.solve_triangular(factor, self._columns, upper=False)
        ones, targets = whitened[:, :1], whitened[:, 1:]
        precision = ones.square().sum()
        constant = ones.T @ targets / precision
        residuals = targets - ones * constant
        if self.known_noise is None:
            covariance = residuals.T @ residuals / self.freedom
            covariance = add_diagonal(covariance, _RIDGE * (1 + covariance.diagonal()))
        else:
            covariance = theta[-1].exp().view(1, 1)
        root = torch.linalg.cholesky_ex(covariance)[0]
        innovations = torch.linalg.solve_triangular(root, residuals.T, upper=False).T
        loss = (
            self.outputs * factor.diagonal().log().sum()
            + self.freedom * root.diagonal().log().sum()
            + innovations.square().sum() / 2
            + (self.restricted * self.outputs / 2) * precision.log()
        )
        loss = torch.where(failed > 0, math.inf, loss)
        ones = ones * precision.rsqrt()
        return Solution(
            loss, correlation, nugget, factor, constant[0], covariance, ones, innovations
        )

    def _correlation(self, family: Family, theta: Tensor) -> Tensor:
        """Among the observations; a large matrix is built from blocks of its lower triangle."""
        points, count = self.features, self.count
        rows = max(8, block_size(points.device) // points.numel())
        if rows >= count:
            return family(theta, points, points)
        lower = points.new_zeros(count, count)
        for first in range(0, count, rows):
            last = first + rows
            lower[first:last, :last] = family(theta, points[first:last], points[:last])
        return lower.tril() + lower.tril(-1).T

    def solve_surely(self, hypothesis: Hypothesis, theta: Tensor) -> Solution:
        """`solve`, with the nugget's floor raised until the matrix can be factorised."""
        while not (solution := self.solve(hypothesis, theta)).loss.isfinite() and self.floor < 1:
            self.floor *= 10
        return solution

    def maximise(self, hypothesis: Hypothesis, start: Tensor, steps: int) -> tuple[Tensor, float]:
        """The parameters that descent reaches from `start`, and their loss."""
        parameters = tuple(self.parameters(hypothesis))
        bounds, centre, precision = prior_of(parameters, start.device)

        def objective(theta: Tensor) -> tuple[Tensor, Tensor]:
            loss, gradient = self.loss_and_gradient(hypothesis, theta)
            pull = precision @ (theta - centre)
            return loss + pull @ (theta - centre) / 2, gradient + pull

        return descend(
            objective, start.clamp(bounds[0], bounds[1]), bounds, steps, _FLAT * self.count
        )

    def loss_and_gradient(self, hypothesis: Hypothesis, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The negative log likelihood, up to a constant, and its gradient."""
        solution = self.solve(hypothesis, theta)
        if not solution.loss.isfinite():
            return solution.loss, torch.zeros_like(theta)
        ones = solution.whitened_ones * (self.restricted * math.sqrt(self.outputs))
        spent = torch.linalg.solve_triangular(
            solution.factor.T, torch.cat([ones, solution.innovations], dim=1), upper=True
        )
        # Twice the derivative of the loss in the observations' correlation matrix.
        inverse = torch.cholesky_inverse(solution.factor)
        slope = torch.addmm(inverse, spent, spent.T, beta=self.outputs, alpha=-1)
        size = len(theta) - hypothesis.noisy - (self.known_noise is not None)
        weighted = add_diagonal(slope, -slope.diagonal() / 2).mul_(solution.correlation).reshape(-1)
        parts = [
            hypothesis.family.gradient(theta[:size], self.features, pairs, weighted[flat])
            for pairs, flat in self._pairs
        ]
        gradient = [torch.stack(parts).sum(0)]
        if hypothesis.noisy:
            gradient.append(slope.diagonal() @ self._unknown * theta[size, None].exp() / 2)
        if self.known_noise is not None:
            shared = self.freedom - solution.innovations.square().sum()
            gradient.append((shared - slope.diagonal() @ self.known_noise / theta[-1:].exp()) / 2)
        return solution.loss, torch.cat(gradient)

    @cached_property
    def _pairs(self) -> list[tuple[Tensor, Tensor]]:
        """Blocks of `2 x P` pairs of observations, with their indices in a flattened matrix."""
        device, dim = self.features.device, self.features.shape[1]
        pairs = torch.triu_indices(self.count, self.count, device=device)
        blocks = pairs.split(block_size(device) // (2 * dim), dim=1)
        return [(block.contiguous(), block[0] * self.count + block[1]) for block in blocks]
