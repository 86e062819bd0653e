"""Correlated outputs: the intrinsic and the linear model of coregionalisation.

ICM gives the outputs the covariance k(x, x') B, and LMC a sum of such terms (Alvarez et al.,
2012). Each B is in the spherical parametrisation of Pinheiro and Bates (1996), in which any
correlation, negative ones too, is a choice of angles.
"""

from collections.abc import Sequence
from functools import reduce

import torch
from gpytorch.kernels import IndexKernel, Kernel, LCMKernel, MultitaskKernel
from linear_operator.operators import LinearOperator, RootLinearOperator
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.models.base import ProcessModel
from botorch_feasible.models.kernels import FamilyKernel, FamilyPrior, centred
from botorch_feasible.models.process import Prior, Process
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

    def __init__(self, correlation: FamilyKernel, root: Tensor) -> None:
        Kernel.__init__(self)
        self.data_covar_module, self.task_covar_module = correlation, SphericalKernel(root)
        self.num_tasks = len(root)


class LMCKernel(LCMKernel):
    """A sum of ICM terms."""

    def __init__(self, terms: Sequence[ICMKernel]) -> None:
        Kernel.__init__(self)
        self.covar_module_list = torch.nn.ModuleList(terms)


class CoregionalGP(ProcessModel):
    """Correlated outputs with constant means. `Surrogate(outputs=...).fit` builds one.

    Attributes:
        covar_module: the covariance in the outputs' units, on the box `space` scaled to unit width.
        constant: the p prior means.
    """

    constant: Tensor
    noise: Tensor

    def __init__(
        self,
        train_X: Tensor,
        train_Y: Tensor,
        covar_module: ICMKernel | LMCKernel,
        space: Box,
        constant: Tensor,
        noise: Tensor,
        noisy: bool,
    ) -> None:
        super().__init__(train_X, train_Y)
        self.covar_module, self.space, self.noisy = covar_module, space, noisy
        self.register_buffer("constant", constant)
        self.register_buffer("noise", noise)

    @property
    def output_covariance(self) -> Tensor:
        """The `p x p` prior covariance of the outputs at one input."""
        origin = torch.zeros_like(self.train_X[:1])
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
        features, future = centred(space, self.train_X), self.noise.quantile(0.5)
        processes: list[Process] = []
        for channel in channels:
            prior = FamilyPrior(kernel, space, channel[0], root.new_ones(()))
            factor = processes[0].factor if processes else None
            processes.append(Process(prior, features, channel[1:], self.noise, future, factor))
        return processes, root


class LMC(CoregionalGP):
    """Any number of terms, and `n x p` variances of `noise`; the cost is (n p)^3."""

    def _condition(self) -> tuple[list[Process], Tensor]:
        # Channels of unit variance, so that the rounding of one output does not swamp another.
        sd = self.output_covariance.diagonal().sqrt()
        prior = _LMCPrior(self.covar_module, self.space.to(sd.device), self.constant, sd)
        targets, noise = (self.train_Y / sd).flatten(), self.noise / sd**2
        future = noise.quantile(0.5, dim=0)
        process = Process(prior, prior.features(self.train_X), targets, noise.flatten(), future)
        return [process], sd.diag()


class _LMCPrior(Prior):
    """Of the outputs divided by their prior `sd`. The last feature is the output's index."""

    def __init__(self, kernel: Kernel, space: Box, constant: Tensor, sd: Tensor) -> None:
        self.channels, self.scale = len(sd), sd.new_ones(())
        self._space, self._means = space, constant / sd
        self._terms = [
            (
                term.data_covar_module,
                term.task_covar_module.covar_matrix.to_dense() / sd / sd[:, None],
            )
            for term in kernel.covar_module_list
        ]

    def features(self, inputs: Tensor, start: int = 0) -> Tensor:
        rows = centred(self._space, inputs).repeat_interleave(self.channels, dim=-2)
        index = torch.arange(rows.shape[-2], device=rows.device) % self.channels
        return torch.cat([rows, index[:, None].expand(*rows.shape[:-1], 1)], dim=-1)

    def mean(self, features: Tensor) -> Tensor:
        return self._means[features[..., -1].long()]

    def correlation(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        pairs = f1[..., -1:].long(), f2[..., None, :, -1].long()
        terms = (k.forward(f1[..., :-1], f2[..., :-1]) * B[pairs] for k, B in self._terms)
        return reduce(torch.add, terms)

    def variance(self, features: Tensor) -> Tensor:
        rows = features[..., None, :]
        return self.scale * self.correlation(rows, rows)[..., 0, 0]
