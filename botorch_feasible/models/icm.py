"""Fitting an ICM, and deciding whether the data support one.

With every output observed at every point, an ICM's means are those of GPs that share their
kernel. Correlation alone can win it the likelihood while that kernel serves some output badly,
so it must also predict each output about as well as the output's own GP does.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_feasible.models.coregional import ICM, ICMKernel
from botorch_feasible.models.families import Family
from botorch_feasible.models.gp import InterpolatingGP
from botorch_feasible.models.kernels import FamilyKernel
from botorch_feasible.models.likelihood import Hypothesis, Likelihood, Solution
from botorch_feasible.models.selection import Memory, choose, chosen
from botorch_feasible.models.training import TrainingData
from botorch_feasible.problems import Box

# Observations per output under which outputs look correlated by chance.
LEAST_PER_OUTPUT = 3
# A combination of the outputs that varies less than this, relatively, is taken to be constant.
_DEPENDENT = 1e-6
# Unless two outputs' errors are this correlated, an ICM has too little to gain for its fit.
_CORRELATED = 0.5
# Outputs whose own kernels are tried as the shared one; each try costs n^3.
_TRIED = 3


def fit_icm(
    data: TrainingData, space: Box, families: Sequence[Family], restricted: bool, memory: Memory
) -> ICM:
    """The likeliest ICM, for data without known noise."""
    hypothesis, theta = _shared_kernel(data, space, families, restricted, memory)
    solution = data.likelihood(space, restricted).solve_surely(hypothesis, theta)
    return _model(data, space, hypothesis, theta, solution)


def supported_icm(
    data: TrainingData,
    space: Box,
    separate: Sequence[InterpolatingGP],
    restricted: bool,
    memory: Memory,
) -> ICM | None:
    """An ICM that beats the `separate` GPs by BIC and costs no output its accuracy, if any does."""
    errors = torch.stack([gp.conditioned[0][0].left_out_errors() for gp in separate])
    if torch.corrcoef(errors).nan_to_num().triu(1).abs().max() < _CORRELATED:
        return None
    own = [chosen(memory[output]) for output in range(len(separate))]
    families = list(dict.fromkeys(hypothesis.family for hypothesis, _ in own))
    # The joint optimum dwells on what tells near-equal outputs apart; their own kernels do not.
    kernels = [_shared_kernel(data, space, families, restricted, memory)]
    kernels += [(hypothesis, fit.theta) for hypothesis, fit in own[:_TRIED]]
    fitted = data.likelihood(space, restricted, thinned=True)
    to_beat, whole = sum(fit.score for _, fit in own), data.likelihood(space, restricted)
    # A kernel fitted to one output flatters it, by about a nat for each parameter.
    allowed = torch.cat(
        [_own_loss(gp) + len(fit.theta) for gp, (_, fit) in zip(separate, own, strict=True)]
    )
    for hypothesis, theta in kernels:
        if _score(fitted, hypothesis, theta) < to_beat:
            solution = whole.solve_surely(hypothesis, theta)
            residuals = data.Y - data.centre - solution.constant * data.spread
            if (left_out_loss(solution.factor, residuals) <= allowed).all():
                return _model(data, space, hypothesis, theta, solution)
    return None


def left_out_loss(factor: Tensor, residuals: Tensor) -> Tensor:
    """For each column, minus the log density of its leave-one-out predictions, up to a constant.

    The closed form is Dubrule's (1983). The variance is profiled out, so that only the shape of
    the covariance matrix, whose Cholesky `factor` this is, counts.
    """
    inverse = torch.cholesky_inverse(factor)
    precision = inverse.diagonal()[:, None]
    squares = torch.cholesky_solve(residuals, factor).square() / precision
    return (squares.mean(0) / precision).log().sum(0) / 2


def _own_loss(model: InterpolatingGP) -> Tensor:
    return left_out_loss(model.conditioned[0][0].factor, model.train_Y - model.constant)


def _score(likelihood: Likelihood, hypothesis: Hypothesis, theta: Tensor) -> Tensor:
    """Half the BIC, counting the correlations; separate GPs have variances and means too."""
    size = len(theta) + math.comb(likelihood.outputs, 2)
    return likelihood.solve(hypothesis, theta).loss + size * math.log(likelihood.count) / 2


def _shared_kernel(
    data: TrainingData, space: Box, families: Sequence[Family], restricted: bool, memory: Memory
) -> tuple[Hypothesis, Tensor]:
    # The likelihood is the same for any basis of the outputs, but has no maximum if B is singular:
    # constant or repeated outputs, and those that the data are too few for, are left out.
    basis, sizes, _ = torch.linalg.svd((data.Y - data.centre) / data.spread, full_matrices=False)
    rank = max(1, min(int((sizes > _DEPENDENT * sizes[0]).sum()), len(basis) // LEAST_PER_OUTPUT))
    reduced = TrainingData(data.X, (basis * sizes)[:, :rank], data.Yvar[:, :rank])

    def best_for(part: TrainingData, key: str) -> Hypothesis:
        likelihood = part.likelihood(space, restricted, thinned=True)
        best, memory[key] = choose(likelihood, families, memory.get(key, {}))
        return best

    best = best_for(reduced, "icm")
    # Outputs of different shapes pass for noisy ones, unless their main component is asked alone.
    if best.noisy and not best_for(reduced.output(0), "main component").noisy:
        best = chosen({h: fit for h, fit in memory["icm"].items() if not h.noisy})[0]
    return best, memory["icm"][best].theta


def _model(
    data: TrainingData, space: Box, hypothesis: Hypothesis, theta: Tensor, solution: Solution
) -> ICM:
    correlation = FamilyKernel(hypothesis.family, theta[: len(hypothesis.family.parameters)])
    root = data.spread[:, None] * torch.linalg.cholesky(solution.covariance)
    constant = data.centre + solution.constant * data.spread
    kernel = ICMKernel(correlation, root)
    return ICM(data.X, data.Y, kernel, space, constant, solution.nugget, hypothesis.noisy)
