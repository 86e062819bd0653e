"""Correlated outputs: the intrinsic and the linear model of coregionalisation.

ICM gives the outputs the covariance k(x, x') B, and LMC a sum of such terms (Alvarez et al.,
2012). Each B is in the spherical parametrisation of Pinheiro and Bates (1996), in which any
correlation, negative ones too, is a choice of angles.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from gpytorch.kernels import IndexKernel, Kernel, LCMKernel, MultitaskKernel
from linear_operator.operators import LinearOperator, RootLinearOperator
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.inference import kernels
from botorch_feasible.inference.kernels.algebra import Leading, Lookup, Product, Sum
from botorch_feasible.inference.process import Prior, Process
from botorch_feasible.models.gp import FittedKernel, KernelGP
from botorch_feasible.problems import Box


def spherical_root(scale: Tensor, angles: Tensor) -> Tensor:
    """The lower triangular root of B, from p scales and the strictly lower of `p x p` angles."""
    angles = angles.tril(-1)
    sines = pad(angles.sin()[..., :-1], (1, 0), value=1.0).cumprod(-1)
    return scale[..., None] * angles.cos() * sines


class SphericalKernel(IndexKernel):
    """The covariance B among the outputs, by a `scale` for each and `angles` between them."""

    def __init__(self, root: Tensor) -> None:
        # Here and below, the parent's constructor would draw on the global random state.
        Kernel.__init__(self)
        beyond = pad(root.square().flip(-1).cumsum(-1).flip(-1)[:, 1:], (0, 1)).sqrt()
        self.scale = torch.nn.Parameter(root.norm(dim=-1), requires_grad=False)
        self.angles = torch.nn.Parameter(torch.atan2(beyond, root).tril(-1), requires_grad=False)

    @property
    def covar_factor(self) -> Tensor:
        return spherical_root(self.scale, self.angles)

    @property
    def covar_matrix(self) -> LinearOperator:
        return RootLinearOperator(self.covar_factor)

    def _eval_covar_matrix(self) -> Tensor:
        return self.covar_matrix.to_dense()


class ICMKernel(MultitaskKernel):
    """k(x, x') B, from a correlation and the lower triangular root of B."""

    def __init__(self, correlation: FittedKernel, root: Tensor) -> None:
        Kernel.__init__(self)
        self.data_covar_module, self.task_covar_module = correlation, SphericalKernel(root)
        self.num_tasks = len(root)


class LMCKernel(LCMKernel):
    """A sum of ICM terms."""

    def __init__(self, terms: Sequence[ICMKernel]) -> None:
        Kernel.__init__(self)
        self.covar_module_list = torch.nn.ModuleList(terms)


class CoregionalGP(KernelGP):
    """Correlated outputs, whose `covar_module` is in their units. `Surrogate.fit` builds one."""

    @property
    def output_covariance(self) -> Tensor:
        """The `p x p` prior covariance of the outputs at one input."""
        origin = self.train_X.new_zeros(1, sum(self.space.widths))
        return self.covar_module.forward(origin, origin).to_dense()

    @property
    def output_correlation(self) -> Tensor:
        """The `p x p` prior correlation of the outputs at one input."""
        sd = self.output_covariance.diagonal().sqrt()
        return self.output_covariance / sd / sd[:, None]


class ICM(CoregionalGP):
    """One term. Observation i has noise of covariance `noise[i]` times B.

    Along the axes of B's root the outputs are independent processes with one factor between
    them, so the cost is n^3 + p^3.
    """

    def _condition(self) -> tuple[list[Process], Tensor]:
        root = self.covar_module.task_covar_module.covar_factor
        rows = torch.cat([self.constant[None], self.train_Y]).T
        channels = torch.linalg.solve_triangular(root, rows, upper=False)
        kernel, space = self.covar_module.data_covar_module, self.space.to(root.device)
        features, future = space.centred(self.train_X), self.noise.quantile(0.5)
        processes: list[Process] = []
        for channel in channels:
            prior = kernel.prior(space, channel[0], root.new_ones(()))
            factor = processes[0].factor if processes else None
            processes.append(Process(prior, features, channel[1:], self.noise, future, factor))
        return processes, root


class LMC(CoregionalGP):
    """Any number of terms, and `n x p` variances of `noise`; the cost is (n p)^3."""

    def _condition(self) -> tuple[list[Process], Tensor]:
        # Channels of unit variance, so that the rounding of one output does not swamp another.
        sd = self.output_covariance.diagonal().sqrt()
        terms: list[Any] = [
            (t.data_covar_module, t.task_covar_module) for t in self.covar_module.covar_module_list
        ]
        tables = [
            Lookup(-1, tasks.covar_matrix.to_dense() / sd / sd[:, None]) for _, tasks in terms
        ]
        kernel = lmc_kernel([fitted.family for fitted, _ in terms], tables)
        theta = torch.cat([fitted.theta.detach() for fitted, _ in terms])
        transform = partial(by_output, self.space.to(sd.device), len(sd))
        mean = partial(_own_entry, self.constant / sd)
        prior = Prior(kernel, theta, sd.new_ones(()), mean, transform, False, len(sd))
        targets, noise = (self.train_Y / sd).flatten(), self.noise / sd**2
        future = noise.quantile(0.5, dim=0)
        process = Process(prior, prior.features(self.train_X), targets, noise.flatten(), future)
        return [process], sd.diag()


def lmc_kernel(correlations: Sequence[kernels.Kernel], tables: Sequence[Lookup]) -> Sum:
    """The sum of each correlation times its table B, on the features that `by_output` gives."""
    return Sum([Product([Leading(k), B]) for k, B in zip(correlations, tables, strict=True)])


def by_output(space: Box, outputs: int, inputs: Tensor, start: int = 0) -> Tensor:
    """A row of features for each input and output, with the output's index last."""
    rows = space.features(inputs).repeat_interleave(outputs, dim=-2)
    index = torch.arange(rows.shape[-2], device=rows.device) % outputs
    return torch.cat([rows, index[:, None].expand(*rows.shape[:-1], 1)], dim=-1)


def _own_entry(values: Tensor, features: Tensor) -> Tensor:
    return values[features[..., -1].long()]
