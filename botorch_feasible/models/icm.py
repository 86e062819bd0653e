"""Fitting an ICM, and deciding whether the data support one.

With every output observed at every point, an ICM's means are those of GPs that share their
kernel. Correlation alone can win it the likelihood while that kernel serves some output badly,
so it must also predict each output about as well as the output's own GP does.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from botorch_feasible.models.contest import Fit, price
from botorch_feasible.models.coregional import ICM, ICMKernel
from botorch_feasible.models.gp import FittedKernel, InterpolatingGP
from botorch_feasible.models.likelihood import Solution
from botorch_feasible.models.selection import Selection
from botorch_feasible.numerics.linalg import leave_one_out
from botorch_feasible.problems import Observations

# Observations per output under which outputs look correlated by chance.
LEAST_PER_OUTPUT = 3
# A combination of the outputs that varies less than this, relatively, is taken to be constant.
_DEPENDENT = 1e-6
# Unless two outputs' errors are this correlated, an ICM has too little to gain for its fit.
_CORRELATED = 0.5
# Outputs whose own kernels are tried as the shared one; each try costs n^3.
_TRIED = 3


def fit_icm(data: Observations, selection: Selection) -> ICM:
    """The likeliest ICM, for data without known noise."""
    fit = _shared_kernel(data, selection)
    return _model(data, selection, fit, selection.solve(data, fit))


def supported_icm(
    data: Observations, selection: Selection, separate: Sequence[InterpolatingGP], own: list[Fit]
) -> ICM | None:
    """An ICM that beats the `separate` GPs on score and costs no output its accuracy, if any."""
    left_out = [gp.kriging.processes[0].left_out() for gp in separate]
    errors, variances = (torch.cat(columns, dim=1) for columns in zip(*left_out, strict=True))
    if torch.corrcoef((errors / variances.sqrt()).T).nan_to_num().triu(1).abs().max() < _CORRELATED:
        return None
    # A kernel fitted to one output flatters it, by about a nat for each parameter.
    allowed = left_out_loss(errors, variances) + errors.new_tensor([fit.size for fit in own])
    kernels = list(dict.fromkeys(fit.hypothesis.kernel for fit in own))
    # The joint optimum dwells on what tells near-equal outputs apart; their own kernels do not.
    for fit in [_shared_kernel(data, replace(selection, kernels=kernels)), *own[:_TRIED]]:
        # The correlations count; separate GPs have variances and means too.
        penalty = (fit.size + math.comb(len(own), 2)) * price(fit.count)
        if selection.solve(data, fit, thinned=True).loss + penalty < sum(f.score for f in own):
            solution = selection.solve(data, fit)
            residuals = data.Y - data.centre - solution.coefficients * data.spread
            if (left_out_loss(*leave_one_out(solution.factor, residuals)) <= allowed).all():
                return _model(data, selection, fit, solution)
    return None


def left_out_loss(errors: Tensor, variances: Tensor) -> Tensor:
    """Minus the log density of each column of left-out errors, at the best scale of `variances`."""
    return ((errors.square() / variances).mean(0) * variances).log().sum(0) / 2


def _shared_kernel(data: Observations, selection: Selection) -> Fit:
    # The likelihood is the same for any basis of the outputs, but has no maximum if B is singular:
    # constant or repeated outputs, and those that the data are too few for, are left out.
    basis, sizes, _ = torch.linalg.svd(data.standardised, full_matrices=False)
    rank = max(1, min(int((sizes > _DEPENDENT * sizes[0]).sum()), len(basis) // LEAST_PER_OUTPUT))
    reduced = Observations.of(data.X, (basis * sizes)[:, :rank])
    (fits,) = selection.rank({"icm": selection.plain(reduced)})
    # Outputs of different shapes pass for noisy ones, unless their main component is asked alone.
    if fits[0].hypothesis.noisy:
        (main,) = selection.rank({"main": selection.plain(reduced.output(0))})
        return next(fit for fit in fits if main[0].hypothesis.noisy or not fit.hypothesis.noisy)
    return fits[0]


def _model(data: Observations, selection: Selection, fit: Fit, solution: Solution) -> ICM:
    root = data.spread[:, None] * torch.linalg.cholesky(solution.covariance)
    constant = data.centre + solution.coefficients[0] * data.spread
    kernel = ICMKernel(FittedKernel(fit.hypothesis.kernel, root.new_tensor(fit.theta)), root)
    noisy = fit.hypothesis.noisy
    return ICM(data, kernel, selection.space, noisy, constant=constant, noise=solution.nugget)
