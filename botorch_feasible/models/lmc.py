"""Fitting an LMC: all n p observations as those of one process, with a mean for each output.

The outputs' own GPs give the noise and the start: each term takes one of their kernels, and
each output begins in the term that suits it best.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_feasible.inference.kernels import Parameter
from botorch_feasible.inference.kernels.algebra import Lookup
from botorch_feasible.models.coregional import (
    LMC,
    ICMKernel,
    LMCKernel,
    by_output,
    lmc_kernel,
    spherical_root,
)
from botorch_feasible.models.gp import FittedKernel, InterpolatingGP
from botorch_feasible.models.likelihood import EXTRA, Hypothesis, Likelihood
from botorch_feasible.models.selection import Selection
from botorch_feasible.models.targets import Targets
from botorch_feasible.numerics.linalg import upper_triangle
from botorch_feasible.problems import Observations

# The logarithm of a standardised output's scale in one term, and an angle of B.
_SCALE = Parameter(-16.0, 14.0, 0.0, 0.0, 10.0)
_ANGLE = Parameter(-math.pi, 2 * math.pi, math.pi / 2, 0.0, 10.0)
# An output's first scale in the terms that suit it less; at 0 its angles would have no gradient.
_ASIDE = 0.1
# The noise of a constant output, without which it would stretch every length scale.
_CONSTANT = 1e-10
# The most evaluations of the likelihood, and the gain in nats of a step that ends the fit.
_STEPS, _FLAT = 300, 1e-3


class Spherical(Lookup):
    """A matrix B of the shape of `entries`, from p log scales and then the angles."""

    @property
    def parameters(self) -> list[Parameter]:
        return [_SCALE] * len(self.entries) + [_ANGLE] * math.comb(len(self.entries), 2)

    def root(self, theta: Tensor) -> Tensor:
        size = len(self.entries)
        return spherical_root(
            theta[..., :size].exp(), upper_triangle(theta[..., size:], size, size).mT
        )

    def matrix(self, theta: Tensor) -> Tensor:
        return (root := self.root(theta)) @ root.mT


def fit_lmc(
    data: Observations, selection: Selection, separate: Sequence[InterpolatingGP], terms: int
) -> LMC:
    """A sum of so many `terms`, starting from the outputs' `separate` GPs."""
    ordered = sorted(separate, key=lambda gp: float(gp.covar_module.lengthscale.log().mean()))
    leaders = [ordered[(2 * i + 1) * len(ordered) // (2 * terms)] for i in range(terms)]
    noise = torch.stack([gp.noise * gp.noisy for gp in separate], dim=1) / data.spread**2
    targets, identity = data.standardised, torch.ones_like(data.spread).diag()
    noise = noise + _CONSTANT * (targets.std(0, correction=0) < 0.5)
    features, table = by_output(selection.space, len(identity), data.X), Spherical(-1, identity)
    correlations, trend = [gp.covar_module.family for gp in leaders], identity.repeat(len(data), 1)
    hypothesis = Hypothesis(lmc_kernel(correlations, [table] * terms))
    flat = Targets.exact(features, trend, targets.reshape(-1, 1), noise.flatten())
    likelihood = Likelihood([flat], [hypothesis], selection.restricted)
    start = _start(leaders, targets)
    likelihood.solve(start)  # which raises the nugget's floor, if the start needs it
    ((theta, _),) = likelihood.maximise([start], _STEPS, lambda _: _FLAT)
    solution = likelihood.solve(theta)
    sd, parts = data.spread * solution.covariance[0].sqrt(), []
    for kernel, (_, own) in zip(
        correlations, hypothesis.kernel.each(sd.new_tensor(theta[:-EXTRA])), strict=True
    ):
        root = sd[:, None] * table.root(own[len(kernel.parameters) :])
        parts.append(ICMKernel(FittedKernel(kernel, own), root))
    constant = data.centre + solution.coefficients[:, 0] * data.spread
    noise, noisy = solution.nugget.view_as(targets) * sd**2, any(gp.noisy for gp in separate)
    return LMC(data, LMCKernel(parts), selection.space, noisy, constant=constant, noise=noise)


def _start(leaders: Sequence[InterpolatingGP], targets: Tensor) -> list[float]:
    """Uncorrelated outputs, each mostly in the term whose leader's kernel makes it likeliest."""
    factors = torch.stack(
        [gp.kriging.processes[0].factor / gp.outputscale.sqrt() for gp in leaders]
    )
    whitened = torch.linalg.solve_triangular(factors, targets, upper=False)
    log_scales = (whitened.square().mean(1).log() / 2).clamp(_SCALE.low, _SCALE.high)
    losses = log_scales + factors.diagonal(dim1=1, dim2=2).log().mean(1, keepdim=True)
    angles = targets.new_full((math.comb(targets.shape[1], 2),), _ANGLE.centre)
    parts = []
    for i, gp in enumerate(leaders):
        # Terms that start equal would stay so; a repeated kernel gets shorter length scales.
        theta = gp.covar_module.theta.clone()
        theta[: gp.covar_module.family.dim] += leaders[:i].count(gp)
        aside = log_scales[i].clamp(max=math.log(_ASIDE))
        parts += [theta, log_scales[i].where(losses.argmin(0) == i, aside), angles]
    return torch.cat(parts).tolist() + [0.0] * EXTRA
