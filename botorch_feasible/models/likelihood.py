"""The likelihood of a Gaussian process about a linear trend F, and its maximum.

For n observations of p outputs that share a correlation matrix R, the r coefficients of each
one's trend and their p x p covariance B have closed forms. What is left to minimise is

    p log det R + (n - r) log det B + p log det(F' R^-1 F)

under restricted likelihood (ReML); plain maximum likelihood has n, and lacks the last term.
Its derivative in R has a closed form too, and autograd takes that back to the parameters.
A bent scale adds its Jacobian, and intervals enter by expectation propagation.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.inference.kernels import Kernel, Parameter
from botorch_feasible.models.propagation import propagate
from botorch_feasible.models.targets import Targets
from botorch_feasible.numerics.devices import block_size
from botorch_feasible.numerics.linalg import add_diagonal, leave_one_out
from botorch_feasible.numerics.normal import FAR, cdf
from botorch_feasible.numerics.optimize import minimise
from botorch_feasible.numerics.tensors import as_float64

# The logarithm of a learnt nugget, as a share of the process's variance.
NOISE = Parameter(math.log(1e-12), math.log(1e2), math.log(1e-4), 8.0)
# The same for an outcome of two values. A few dozen of them often look sharper than they are.
CHANCE = Parameter(math.log(1e-4), math.log(1e2), math.log(0.1), 0.0)
# The logarithm of the process's variance, which has no closed form once noise is given.
_VARIANCE = Parameter(-12.0, 24.0, 1.0, 10.0)
# The logarithm of a bend's reach: see `Output.scale`.
_BEND = Parameter(-60.0, 4.0, 0.0, 0.0, 20.0)
# Keeps B invertible when outputs are constant, or proportional to one another.
_RIDGE = 1e-12
# Stands for a parameter that a hypothesis lacks.
_FIXED = Parameter(0.0, 0.0, 0.0, 0.0)

#: The parameters after the kernel's: the nugget, the variance and the bend.
EXTRA = 3

Theta = list[float]


@lru_cache(maxsize=256)
def _prior(parameters: tuple[Parameter, ...], device: torch.device) -> Tensor:
    """`(3 + P) x P`: the parameters' bounds, and the mean and the precision of their prior."""
    table = [[p.low, p.high, p.centre, p.scatter**2] for p in parameters]
    columns = as_float64(table, "parameters", device).T
    shared = [[p.spread**2 * (p == other) for other in parameters] for p in parameters]
    covariance = add_diagonal(as_float64(shared, "parameters", device), columns[3])
    return torch.cat([columns[:3], torch.linalg.inv(covariance)])


@dataclass(frozen=True)
class Hypothesis[K: Kernel]:
    """A kernel, for a simulator that is clean or has noise of unknown variance.

    Attributes:
        bend: the name of the output's scale; none for the identity.
        logged: whether positive inputs enter by their logarithms.
    """

    kernel: K
    noisy: bool = False
    bend: str = ""
    logged: bool = False


class Solution(NamedTuple):
    """What follows from the parameters. The covariance is `covariance` (x) `factor` `factor`'.

    Attributes:
        loss: infinite if the matrix cannot be factorised.
        values, marks: standardised, with a site's value for each interval.
        nugget, sites: what was added to the correlation's diagonal, and the sites' part of that.
        coefficients: `r x p`, of the trend.
    """

    loss: Tensor
    values: Tensor
    marks: Tensor
    nugget: Tensor
    sites: Tensor
    factor: Tensor
    coefficients: Tensor
    covariance: Tensor


class Likelihood:
    """Of B hypotheses, each for its own targets of one shape, as a batch.

    `theta` is `B x P`: each kernel's parameters, then zeros, and the `EXTRA` ones last.

    Args:
        unit_variance: for results of two values, which say nothing of the variance.
    """

    def __init__(
        self,
        targets: Sequence[Targets],
        hypotheses: Sequence[Hypothesis],
        restricted: bool,
        unit_variance: bool = False,
    ) -> None:
        self.hypotheses, self.restricted = hypotheses, restricted
        self._all = stacked = Targets(*map(torch.stack, zip(*targets, strict=True)))
        known, self._inexact = stacked.known_noise, stacked.marks[..., 0] < stacked.marks[..., 1]
        noisy = known.new_tensor([hypothesis.noisy for hypothesis in hypotheses])
        self._learnt, self._known = known.isnan() * noisy[:, None], known.nan_to_num()
        self._censored = bool(self._inexact.any())
        self._given = self._censored or not known.isnan().all()
        self._noise = CHANCE if unit_variance else NOISE
        self._variance = _VARIANCE if self._given and not unit_variance else _FIXED
        self.count, self.outputs = stacked.values.shape[1:]
        self.freedom = max(self.count - restricted * stacked.trend.shape[2], 1)
        # The least relative nugget with which so many nearly equal rows can be factorised.
        self.floor = max(1e-14, 5e-16 * self.count)
        self._sizes = [len(hypothesis.kernel.parameters) for hypothesis in hypotheses]
        # Each propagation starts from the hypothesis's last sites.
        self._sites = torch.full_like(known, torch.nan), self._inexact.double()

    def padded(self, thetas: Sequence[Theta]) -> Tensor:
        width = max(self._sizes) + EXTRA
        rows = [[*t[:-EXTRA], *[0.0] * (width - len(t)), *t[-EXTRA:]] for t in thetas]
        return self._known.new_tensor(rows)

    def _correlations(self, theta: Tensor, which: list[int], features: Tensor) -> Tensor:
        """One call for each run of equal kernels; a large matrix by blocks of its lower half."""
        runs = [list(run) for _, run in groupby(which, lambda i: self.hypotheses[i].kernel)]
        sizes, tables, n = list(map(len, runs)), [], self.count
        for (i, *_), own, x in zip(runs, theta.split(sizes), features.split(sizes), strict=True):
            kernel = partial(self.hypotheses[i].kernel, own[:, : self._sizes[i]])
            if (rows := max(8, block_size(x.device) // x[0].numel())) >= n:
                tables.append(kernel(x, x))
            else:
                blocks = (kernel(x[:, j : j + rows], x[:, : j + rows]) for j in range(0, n, rows))
                tables.append(torch.cat([pad(b, (0, n - b.shape[2])) for b in blocks], dim=1))
        return tables[0] if len(tables) == 1 else torch.cat(tables)

    def _bent(self, theta: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The standardised values and marks, and minus the logarithm of the Jacobian."""
        table = torch.cat([self._all.values[index], self._all.marks[index]], dim=2)
        side, widths = self._all.bend[index, :, None, None].unbind(1)
        far, bent = table.abs() >= FAR, widths > 0
        mapped = (widths * torch.addcmul(side, table, (-theta[:, -1:, None]).exp())).asinh()
        mapped = mapped.where(bent, table)
        sd, centre = torch.std_mean(mapped[..., :1], dim=1, correction=0, keepdim=True)
        mapped = ((mapped - centre) / sd.where(bent, 1.0)).where(~far, table)
        gaps = (mapped[..., 4] - mapped[..., 3]).clamp_min(1e-300)
        jacobian = (self._all.weights[index] * gaps.log()).sum(1) * bent[:, 0, 0]
        return mapped[..., :1], mapped[..., 1:], -jacobian

    def _solve(self, theta: Tensor, which: list[int]) -> tuple[Solution, Tensor]:
        """For some of the hypotheses; with the gradient, if `theta` requires one."""
        index, variance = torch.tensor(which, device=theta.device), theta[:, -2:-1].exp()
        matrix = self._correlations(theta, which, self._all.features[index])
        nugget = self.floor * matrix.diagonal(dim1=1, dim2=2)
        nugget = torch.addcmul(nugget, self._learnt[index], theta[:, -3:-2].exp())
        if bent := any(self.hypotheses[i].bend for i in which):
            values, marks, extra = self._bent(theta, index)
        else:
            values, marks, extra = self._all.values[index], self._all.marks[index], 0 * theta[:, 0]
        sites = self._known[index] * 0
        if self._given:
            nugget = nugget + self._known[index] / variance
        if self._censored:
            values, sites, correction = self._propagate(
                add_diagonal(matrix, nugget), variance, values, marks, index
            )
            nugget, extra = nugget + (sites := sites / variance), extra + correction
        with torch.no_grad():
            # Without a gradient to take, the matrix is spent: a large one must not be copied.
            total = matrix.clone() if theta.requires_grad else matrix
            total.diagonal(dim1=1, dim2=2).add_(nugget)
            factor, failed = torch.linalg.cholesky_ex(total)
            columns = torch.cat([self._all.trend[index], values], dim=2)
            trend, residuals = _solved(factor, columns).tensor_split([-self.outputs], dim=2)
            basis, upper = _orthonormal(trend)
            projection = basis.mT @ residuals
            residuals = residuals - basis @ projection
            covariance = variance[..., None] if self._given else self._profiled(residuals)
            root = torch.linalg.cholesky_ex(covariance)[0]
            innovations = _solved(root, residuals.mT).mT
            misfit = innovations.square().sum((1, 2)) / 2
            loss = self.outputs * (_log_det(factor) + self.restricted * _log_det(upper)) + extra
            loss = (loss + self.freedom * _log_det(root) + misfit).masked_fill(failed > 0, math.inf)
            coefficients = _solved(upper, projection, True)
            solution = Solution(
                loss, values, marks, nugget, sites, factor, coefficients, covariance
            )
            if not theta.requires_grad:
                return solution, theta
            spent = torch.cat([basis * (self.restricted * self.outputs**0.5), innovations], dim=2)
            spent = _solved(factor.mT, spent, True)
            # The derivative in the matrix, of which only the lower half is read.
            inverse = torch.cholesky_inverse(factor.where(failed[:, None, None] == 0, 1.0))
            slope = torch.baddbmm(inverse, spent, spent.mT, beta=self.outputs, alpha=-1).tril_()
            slopes = [(matrix, slope), (nugget, slope.diagonal(dim1=1, dim2=2).div_(2))]
            if bent:
                slopes += [(values, spent[..., -1:] / root), (extra, torch.ones_like(loss))]
        parts, seeds = zip(*slopes, strict=True)
        (gradient,) = torch.autograd.grad(parts, theta, seeds)
        gradient[:, -2] += self._given * (self.freedom / 2 - misfit)
        return solution, gradient

    def _profiled(self, residuals: Tensor) -> Tensor:
        covariance = residuals.mT @ residuals / self.freedom
        return add_diagonal(covariance, _RIDGE * (1 + covariance.diagonal(dim1=1, dim2=2)))

    def _propagate(
        self, matrix: Tensor, variance: Tensor, values: Tensor, marks: Tensor, index: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The values with their sites, the sites' noise, and what the evidence lacks of theirs."""
        inexact, ends, (last, noise) = self._inexact[index], marks[..., :2], self._sites
        with torch.no_grad():
            start = last[index].where(inexact & ~last[index].isnan(), values[..., 0])
            sites = propagate(matrix, variance, ends, inexact, (start, noise[index]))
            last[index], noise[index] = sites[:2]
        correction = (sites.log_density() - sites.log_chance(ends)).where(inexact, 0.0).sum(1)
        return sites.values[..., None].where(inexact[..., None], values), sites.noise, correction

    def _in_chunks(self, theta: Tensor, which: list[int]) -> Iterator[tuple[Solution, Tensor]]:
        cost = self.count**2 * (4 + self._all.features.shape[2])
        size = max(1, 8 * block_size(theta.device) // cost)
        for i in range(0, len(which), size):
            yield self._solve(theta[i : i + size], which[i : i + size])

    def losses(self, thetas: Sequence[Theta]) -> list[float]:
        """The negative log likelihoods, up to a constant, at each hypothesis's own parameters."""
        parts = self._in_chunks(self.padded(thetas), list(range(len(thetas))))
        return torch.cat([solution.loss for solution, _ in parts]).nan_to_num(math.inf).tolist()

    def brier_scores(self, thetas: Sequence[Theta]) -> list[float]:
        """The mean squared errors of the left-out chances that a result is under a threshold."""
        scores = []
        for solution, _ in self._in_chunks(self.padded(thetas), list(range(len(thetas)))):
            factor = solution.factor.where(solution.loss.isfinite()[:, None, None], torch.nan)
            errors, total = leave_one_out(factor, solution.values - solution.coefficients)
            variance = (total - solution.sites[..., None]) * solution.covariance
            sd = variance.clamp_min(1e-300).sqrt()
            low, high, thresholds = (solution.marks[..., i, None] for i in (0, 1, 4))
            under, over = high <= thresholds.mT, low > thresholds.mT
            chance = cdf((thresholds.mT - solution.values + errors) / sd)
            scores.append(((chance - under.double()).square() * (under | over)).mean((1, 2)))
        return torch.cat(scores).nan_to_num(math.inf).tolist()

    def loss_and_gradient(self, theta: Tensor, which: list[int]) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            leaf = theta.detach().requires_grad_()
            parts = [(solution.loss, slope) for solution, slope in self._in_chunks(leaf, which)]
        return torch.cat([loss for loss, _ in parts]), torch.cat([slope for _, slope in parts])

    def solve(self, theta: Theta) -> Solution:
        """Of one hypothesis, with the nugget's floor raised until the matrix can be factorised."""
        row = self.padded([theta])
        while not (solution := self._solve(row, [0])[0]).loss.isfinite() and self.floor < 1:
            self.floor *= 10
        return Solution(*(part[0] for part in solution))

    def maximise(
        self, starts: Sequence[Theta], steps: int, gain: Callable[[np.ndarray], np.ndarray | float]
    ) -> list[tuple[Theta, float]]:
        """The parameters that descents reach, and their losses with the prior's.

        Args:
            gain: from all the losses, the nats that a step must gain for its descent to go on.
        """
        priors, width = [], max(self._sizes)
        for h, size in zip(self.hypotheses, self._sizes, strict=True):
            extra = self._noise if h.noisy else _FIXED, self._variance, _BEND if h.bend else _FIXED
            own = *h.kernel.parameters, *[_FIXED] * (width - size), *extra
            priors.append(_prior(own, self._known.device))
        prior = torch.stack(priors)

        def objective(theta: Tensor, which: list[int]) -> tuple[Tensor, Tensor]:
            (loss, gradient), own = self.loss_and_gradient(theta, which), prior[which]
            offset = theta - own[:, 2]
            pull = (own[:, 3:] * offset[:, None]).sum(-1)
            return loss + (pull * offset).sum(-1) / 2, gradient + pull

        bounds = prior[:, :2].transpose(0, 1)
        ends, losses = minimise(objective, self.padded(starts), bounds, steps, gain, 0.5)
        rows = zip(ends.tolist(), self._sizes, losses.tolist(), strict=True)
        return [(end[:size] + end[-EXTRA:], loss) for end, size, loss in rows]


def _solved(triangle: Tensor, columns: Tensor, upper: bool = False) -> Tensor:
    return torch.linalg.solve_triangular(triangle, columns, upper=upper)


def _orthonormal(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Q and R. A GPU would take the matrices of a batch one by one, and one column is its norm."""
    if columns.shape[2] > 1:
        return torch.linalg.qr(columns)
    length = columns.norm(dim=1, keepdim=True)
    return columns / length, length


def _log_det(triangle: Tensor) -> Tensor:
    return triangle.diagonal(dim1=1, dim2=2).abs().log().sum(-1)
