"""The likelihood of a Gaussian process about a linear trend F, and its maximum.

For n observations of p outputs that share a correlation matrix R, the r coefficients of each
one's trend and their p x p covariance B have closed forms. What is left to minimise is

    p log det R + (n - r) log det B + p log det(F' R^-1 F)

under restricted likelihood (ReML); plain maximum likelihood has n, and lacks the last term.
Its derivative in R has a closed form too, and autograd takes that back to the parameters.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar, cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.inference.kernels import Kernel, Parameter
from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.optimize import minimise
from botorch_feasible.numerics.tensors import as_float64, block_size

# The logarithm of a learnt nugget, as a share of the process's variance.
_NOISE = Parameter(math.log(1e-12), math.log(1e2), math.log(1e-4), 8.0)
# The logarithm of the process's variance, which has no closed form once noise is given.
_VARIANCE = Parameter(-12.0, 24.0, 1.0, 10.0)
# Keeps B invertible when outputs are constant, or proportional to one another.
_RIDGE = 1e-12
# Stands for a parameter that a hypothesis lacks.
_FIXED = Parameter(0.0, 0.0, 0.0, 0.0)

K = TypeVar("K", bound=Kernel)


@lru_cache(maxsize=256)
def _prior(parameters: tuple[Parameter, ...], device: torch.device) -> Tensor:
    """`(3 + P) x P`: the parameters' bounds, and the mean and the precision of their prior."""
    table = [[p.low, p.high, p.centre, p.scatter**2] for p in parameters]
    columns = as_float64(table, "parameters", device).T
    shared = [[p.spread**2 * (p == other) for other in parameters] for p in parameters]
    covariance = add_diagonal(as_float64(shared, "parameters", device), columns[3])
    return torch.cat([columns[:3], torch.linalg.inv(covariance)])


@dataclass(frozen=True)
class Hypothesis(Generic[K]):
    """A kernel, for a simulator that is clean or has noise of unknown variance."""

    kernel: K
    noisy: bool = False

    def parameters(self, known_noise: bool) -> list[Parameter]:
        """The kernel's, then the nugget, if it is learnt, and the variance, if noise is known."""
        extra = [_NOISE if self.noisy else _FIXED, _VARIANCE if known_noise else _FIXED]
        return self.kernel.parameters + extra


class Targets(NamedTuple):
    """`n x p` standardised `values` at `n x d` `features`, about an `n x r` `trend`.

    Attributes:
        known_noise: n variances, NaN where not given; for one output only.
    """

    features: Tensor
    trend: Tensor
    values: Tensor
    known_noise: Tensor


class Solution(NamedTuple):
    """What follows from the parameters. The covariance is `covariance` (x) `factor` `factor`'.

    Attributes:
        loss: infinite if the matrix cannot be factorised.
        nugget: what was added to the correlation's diagonal.
        coefficients: `r x p`, of the trend.
    """

    loss: Tensor
    nugget: Tensor
    factor: Tensor
    coefficients: Tensor
    covariance: Tensor


class Likelihood:
    """Of B hypotheses, each for its own targets of one shape, as a batch.

    `theta` is `B x P`: each kernel's parameters, then zeros, and the other two last.
    """

    def __init__(
        self, targets: Sequence[Targets], hypotheses: Sequence[Hypothesis], restricted: bool
    ) -> None:
        self.hypotheses, self.restricted = hypotheses, restricted
        self._features, self._trend, self._values, known = map(
            torch.stack, zip(*targets, strict=True)
        )
        noisy = known.new_tensor([hypothesis.noisy for hypothesis in hypotheses])
        self._learnt, self._known = known.isnan() * noisy[:, None], known.nan_to_num()
        self._given = not known.isnan().all()
        self.count, self.outputs = self._values.shape[1:]
        self.freedom = max(self.count - restricted * self._trend.shape[2], 1)
        # The least relative nugget with which so many nearly equal rows can be factorised.
        self.floor = max(1e-14, 5e-16 * self.count)
        self._sizes = [len(hypothesis.kernel.parameters) for hypothesis in hypotheses]

    def _padded(self, thetas: Sequence[Tensor]) -> Tensor:
        width = max(self._sizes)
        return torch.stack(
            [torch.cat([t[:-2], t.new_zeros(width + 2 - len(t)), t[-2:]]) for t in thetas]
        )

    def _correlations(self, theta: Tensor, which: list[int], index: Tensor) -> Tensor:
        """One call for each run of equal kernels; a large matrix by blocks of its lower half."""
        runs = [list(run) for _, run in groupby(which, lambda i: self.hypotheses[i].kernel)]
        sizes, tables, count = list(map(len, runs)), [], self.count
        for (i, *_), own, x in zip(
            runs, theta.split(sizes), self._features[index].split(sizes), strict=True
        ):
            kernel, own = self.hypotheses[i].kernel, own[:, : self._sizes[i]]
            rows = max(8, block_size(x.device) // x[0].numel())
            if rows >= count:
                tables.append(kernel(own, x, x))
                continue
            blocks = (
                kernel(own, x[:, j : j + rows], x[:, : j + rows]) for j in range(0, count, rows)
            )
            tables.append(
                torch.cat([pad(block, (0, count - block.shape[2])) for block in blocks], 1)
            )
        return torch.cat(tables)

    def _solve(self, theta: Tensor, which: list[int]) -> tuple[Solution, Tensor | None]:
        """For some of the hypotheses; with the gradient, if `theta` requires one."""
        index = torch.tensor(which, device=theta.device)
        matrix, values = self._correlations(theta, which, index), self._values[index]
        diagonal = matrix.diagonal(dim1=1, dim2=2)
        nugget = torch.addcmul(self.floor * diagonal, self._learnt[index], theta[:, -2:-1].exp())
        if self._given:
            nugget = nugget + self._known[index] / theta[:, -1:].exp()
        with torch.no_grad():
            factor, failed = torch.linalg.cholesky_ex(add_diagonal(matrix, nugget))
            columns = torch.cat([self._trend[index], values], dim=2)
            trend, residuals = _solved(factor, columns).tensor_split([-self.outputs], dim=2)
            basis, upper = torch.linalg.qr(trend)
            projection = basis.mT @ residuals
            residuals = residuals - basis @ projection
            covariance = residuals.mT @ residuals / self.freedom
            covariance = add_diagonal(
                covariance, _RIDGE * (1 + covariance.diagonal(dim1=1, dim2=2))
            )
            covariance = theta[:, -1:, None].exp() if self._given else covariance
            root = torch.linalg.cholesky_ex(covariance)[0]
            innovations = _solved(root, residuals.mT).mT
            misfit = innovations.square().sum((1, 2)) / 2
            loss = self.outputs * (_log_det(factor) + self.restricted * _log_det(upper))
            loss = (loss + self.freedom * _log_det(root) + misfit).masked_fill(failed > 0, math.inf)
            solution = Solution(loss, nugget, factor, _solved(upper, projection, True), covariance)
            if not theta.requires_grad:
                return solution, None
            spent = torch.cat([basis * (self.restricted * self.outputs**0.5), innovations], dim=2)
            spent = _solved(factor.mT, spent, True)
            # The derivative in the matrix, of which only the lower half is read.
            inverse = torch.cholesky_inverse(factor.where(failed[:, None, None] == 0, 1.0))
            slope = torch.baddbmm(inverse, spent, spent.mT, beta=self.outputs, alpha=-1).tril_()
            slopes = slope, slope.diagonal(dim1=1, dim2=2).div_(2)
        (gradient,) = torch.autograd.grad((matrix, nugget), theta, slopes)
        gradient[:, -1] += self._given * (self.freedom / 2 - misfit)
        return solution, gradient

    def _in_chunks(self, theta: Tensor, which: list[int]) -> Iterator[tuple[Tensor, list[int]]]:
        size = max(
            1, 8 * block_size(theta.device) // (self.count**2 * (4 + self._features.shape[2]))
        )
        return ((theta[i : i + size], which[i : i + size]) for i in range(0, len(which), size))

    def losses(self, thetas: Sequence[Tensor]) -> Tensor:
        """The negative log likelihoods, up to a constant, at each hypothesis's own parameters."""
        chunks = self._in_chunks(self._padded(thetas), list(range(len(thetas))))
        return torch.cat([self._solve(*chunk)[0].loss for chunk in chunks]).nan_to_num(math.inf)

    def loss_and_gradient(self, theta: Tensor, which: list[int]) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            parts = [
                self._solve(t.detach().requires_grad_(), w)
                for t, w in self._in_chunks(theta, which)
            ]
        return torch.cat([s.loss for s, _ in parts]), torch.cat([cast(Tensor, g) for _, g in parts])

    def solve(self, theta: Tensor) -> Solution:
        """Of one hypothesis, with the nugget's floor raised until the matrix can be factorised."""
        while not (solution := self._solve(theta[None], [0])[0]).loss.isfinite() and self.floor < 1:
            self.floor *= 10
        return Solution(*(part[0] for part in solution))

    def maximise(
        self, starts: Sequence[Tensor], steps: int, flat: float
    ) -> list[tuple[Tensor, float]]:
        """The parameters that descents reach, and their losses with the prior's.

        Args:
            flat: a step that gains fewer nats per observation ends a descent.
        """
        priors, width = [], max(self._sizes)
        for hypothesis, size in zip(self.hypotheses, self._sizes, strict=True):
            own = hypothesis.parameters(self._given)
            priors.append(
                _prior((*own[:size], *[_FIXED] * (width - size), *own[size:]), starts[0].device)
            )
        prior = torch.stack(priors)

        def objective(theta: Tensor, which: list[int]) -> tuple[Tensor, Tensor]:
            (loss, gradient), own = self.loss_and_gradient(theta, which), prior[which]
            offset = theta - own[:, 2]
            pull = (own[:, 3:] * offset[:, None]).sum(-1)
            return loss + (pull * offset).sum(-1) / 2, gradient + pull

        bounds = prior[:, :2].transpose(0, 1)
        ends, losses = minimise(
            objective, self._padded(starts), bounds, steps, flat * self.count, 0.5
        )
        thetas = (
            torch.cat([end[:size], end[-2:]]) for end, size in zip(ends, self._sizes, strict=True)
        )
        return list(zip(thetas, losses.tolist(), strict=True))


def _solved(triangle: Tensor, columns: Tensor, upper: bool = False) -> Tensor:
    return torch.linalg.solve_triangular(triangle, columns, upper=upper)


def _log_det(triangle: Tensor) -> Tensor:
    return triangle.diagonal(dim1=1, dim2=2).abs().log().sum(-1)
