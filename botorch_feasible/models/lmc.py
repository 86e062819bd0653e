"""Fitting an LMC: the dense likelihood of all n p observations, with gradients by autograd.

The outputs' own GPs give the noise and the start: each term takes one of their kernels, and
each output begins in the term that suits it best.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_feasible.models.coregional import LMC, ICMKernel, LMCKernel, spherical_root
from botorch_feasible.models.families import Family, Parameter
from botorch_feasible.models.gp import InterpolatingGP
from botorch_feasible.models.kernels import FamilyKernel, centred
from botorch_feasible.models.likelihood import least_nugget, prior_of
from botorch_feasible.models.training import TrainingData
from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.optimize import ascend
from botorch_feasible.problems import Box

# The logarithm of a standardised output's scale in one term, and an angle of B.
_SCALE = Parameter(-16.0, 14.0, 0.0, 0.0, 10.0)
_ANGLE = Parameter(-math.pi, 2 * math.pi, math.pi / 2, 0.0, 10.0)
# An output's first scale in the terms that suit it less; at 0 its angles would have no gradient.
_ASIDE = 0.1
# The most evaluations of the likelihood, and the gain in nats of a step that ends the ascent.
_STEPS, _FLAT = 300, 1e-3


class DenseLikelihood:
    """Of `n x p` standardised `targets` with the variances `noise`, with a term for each family.

    The parameters are, for each term in turn: its family's, p log scales, and the angles.
    """

    def __init__(
        self,
        features: Tensor,
        targets: Tensor,
        noise: Tensor,
        families: Sequence[Family],
        restricted: bool,
    ) -> None:
        self.features, self.targets, self.noise = features, targets, noise
        self.families, self.restricted = families, restricted
        count, self.outputs = targets.shape
        self.floor = least_nugget(targets.numel())
        self._lower = torch.tril_indices(self.outputs, self.outputs, -1, device=targets.device)
        self._parts = [
            part
            for family in families
            for part in (family.parameters, [_SCALE] * self.outputs, [_ANGLE] * len(self._lower.T))
        ]
        self._columns = torch.cat(
            [torch.ones_like(targets[0]).diag().repeat(count, 1), targets.reshape(-1, 1)], dim=1
        )

    def terms(self, parameters: Tensor) -> list[tuple[Family, Tensor, Tensor]]:
        """Each term's family, its parameters, and the root of its B."""
        parts = parameters.split([len(part) for part in self._parts])
        blank, terms = parameters.new_zeros(self.outputs, self.outputs), []
        for i, family in enumerate(self.families):
            theta, log_scale, angles = parts[3 * i : 3 * i + 3]
            root = spherical_root(log_scale.exp(), blank.index_put(tuple(self._lower), angles))
            terms.append((family, theta, root))
        return terms

    def solve(self, parameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The negative log likelihood up to a constant, the p means, and the `n x p` nuggets."""
        covariance = torch.stack(
            [
                torch.kron(family(theta, self.features, self.features), root @ root.T)
                for family, theta, root in self.terms(parameters)
            ]
        ).sum(0)
        nugget = self.noise.flatten() + self.floor * covariance.diagonal()
        factor, failed = torch.linalg.cholesky_ex(add_diagonal(covariance, nugget))
        whitened = torch.linalg.solve_triangular(factor, self._columns, upper=False)
        ones, targets = whitened[:, :-1], whitened[:, -1]
        basis, upper = torch.linalg.qr(ones)
        constant = torch.linalg.solve_triangular(upper, (targets @ basis)[:, None], upper=True)[
            :, 0
        ]
        loss = factor.diagonal().log().sum() + (targets - ones @ constant).square().sum() / 2
        loss = loss + self.restricted * upper.diagonal().abs().log().sum()
        return torch.where(failed > 0, math.inf, loss), constant, nugget.view_as(self.targets)

    def maximise(self, start: Tensor) -> Tensor:
        """The parameters that ascent reaches from `start`."""
        priors = [prior_of(tuple(part), start.device) for part in self._parts]
        bounds, centre = (torch.cat([prior[i] for prior in priors], dim=-1) for i in (0, 1))
        precision = torch.block_diag(*(prior[2] for prior in priors))

        def log_posterior(parameters: Tensor) -> Tensor:
            offset = parameters - centre
            return -self.solve(parameters)[0] - offset @ precision @ offset / 2

        start = start.clamp(bounds[0], bounds[1])
        while not self.solve(start)[0].isfinite() and self.floor < 1:
            self.floor *= 10
        return ascend(log_posterior, start, bounds, _STEPS, _FLAT)


def fit_lmc(
    data: TrainingData,
    space: Box,
    separate: Sequence[InterpolatingGP],
    restricted: bool,
    terms: int,
) -> LMC:
    """A sum of so many `terms`, starting from the outputs' `separate` GPs."""
    ordered = sorted(separate, key=lambda gp: float(gp.covar_module.lengthscale.log().mean()))
    leaders = [ordered[(2 * i + 1) * len(ordered) // (2 * terms)] for i in range(terms)]
    noise = torch.stack([gp.noise * gp.noisy for gp in separate], dim=1) / data.spread**2
    targets, families = (
        (data.Y - data.centre) / data.spread,
        [gp.covar_module.family for gp in leaders],
    )
    likelihood = DenseLikelihood(centred(space, data.X), targets, noise, families, restricted)
    parameters = likelihood.maximise(_start(leaders, targets))
    _, constant, nugget = likelihood.solve(parameters)
    kernel = LMCKernel(
        [
            ICMKernel(FamilyKernel(family, theta), data.spread[:, None] * root)
            for family, theta, root in likelihood.terms(parameters)
        ]
    )
    constant, noisy = data.centre + constant * data.spread, any(gp.noisy for gp in separate)
    return LMC(data.X, data.Y, kernel, space, constant, nugget * data.spread**2, noisy)


def _start(leaders: Sequence[InterpolatingGP], targets: Tensor) -> Tensor:
    """Uncorrelated outputs, each mostly in the term whose leader's kernel makes it likeliest."""
    factors = torch.stack([gp.conditioned[0][0].factor / gp.outputscale.sqrt() for gp in leaders])
    whitened = torch.linalg.solve_triangular(factors, targets, upper=False)
    log_scales = whitened.square().mean(1).log() / 2
    losses = log_scales + factors.diagonal(dim1=1, dim2=2).log().mean(1, keepdim=True)
    angles = targets.new_full((math.comb(targets.shape[1], 2),), _ANGLE.centre)
    parts = []
    for i, gp in enumerate(leaders):
        # Terms that start equal would stay so; a repeated kernel gets shorter length scales.
        theta = gp.covar_module.theta.clone()
        theta[: gp.covar_module.family.dim] += leaders[:i].count(gp)
        aside = log_scales[i].clamp(max=math.log(_ASIDE))
        parts += [theta, log_scales[i].where(losses.argmin(0) == i, aside), angles]
    return torch.cat(parts)
