"""Stock models with fixed hyperparameters, and their futures by refitting from scratch."""

import json
import sys
from functools import cache
from pathlib import Path

import torch
from botorch.models import KroneckerMultiTaskGP, SingleTaskGP
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood, MultitaskGaussianLikelihood
from scipy.stats import qmc
from torch.overrides import TorchFunctionMode

from botorch_feasible import acquisition
from botorch_feasible.problems import FeasibleSet
from tests.numerics.definitions import tensor

KRIGINV = json.loads((Path(__file__).parents[1] / "data" / "kriginv_2d.json").read_text())
X, Y = tensor(KRIGINV["train_X"]), tensor(KRIGINV["train_Y"]).unsqueeze(-1)
POINTS = tensor(KRIGINV["integration_points"])
CANDIDATES, BATCHES = tensor(KRIGINV["candidates"]).unsqueeze(-2), tensor(KRIGINV["batches"])
BOUNDS = tensor([[0, 0], [1, 1]])
CLEAN = 1e-9

POINTWISE = [
    acquisition.LogExpectedFeasibility,
    acquisition.LogContourImprovement,
    acquisition.LogMisclassification,
    acquisition.LogTargetedMSE,
    acquisition.LogVectorExpectedFeasibility,
]
LOOK_AHEAD = [
    acquisition.qLogBernoulliSUR,
    acquisition.qLogMisclassificationSUR,
    acquisition.qLogEntropySUR,
    acquisition.qLogBichonSUR,
    acquisition.qLogTargetedIMSE,
    acquisition.qLogIMSE,
    acquisition.qLogVolumeSUR,
    acquisition.qVorobevSUR,
    acquisition.qLogMEEM,
]


def build(criterion, model, region, points=POINTS, bounds=BOUNDS, **options):
    if criterion in LOOK_AHEAD:
        options["points"] = points
    return criterion(model, FeasibleSet(bounds, region), **options)


def matern():
    first, second = (MaternKernel(active_dims=[i]).double() for i in range(2))
    first.lengthscale, second.lengthscale = tensor(KRIGINV["model"]["lengthscales"])
    return first * second


def single(noise=CLEAN, X=X, Y=Y, mean=55.0, variance=2500.0, **transforms):
    """KrigInv's model, unless told otherwise."""
    model = SingleTaskGP(
        X,
        Y,
        likelihood=GaussianLikelihood(noise_constraint=GreaterThan(0.0)),
        covar_module=ScaleKernel(matern()),
        **({"outcome_transform": None} | transforms),
    )
    model.likelihood.noise, model.covar_module.outputscale = tensor(noise), tensor(variance)
    model.mean_module.constant = tensor(mean)
    return model.eval()


def coregionalised(Y, covariance, noise):
    """An ICM model of mean 0 with the given covariance and noise variances of the outputs."""
    p = Y.shape[-1]
    likelihood = MultitaskGaussianLikelihood(
        p, has_global_noise=False, noise_constraint=GreaterThan(0.0)
    )
    model = KroneckerMultiTaskGP(
        X, Y, likelihood=likelihood, data_covar_module=matern(), outcome_transform=None
    )
    model.likelihood.task_noises = noise
    tasks = model.covar_module.task_covar_module
    tasks.covar_factor.data = torch.linalg.cholesky(covariance)
    tasks.raw_var.data.fill_(-50)
    return model.eval()


@cache
def normal_draws(size, dim):
    return torch.special.ndtri(tensor(qmc.Sobol(dim, rng=1).random(size)))


class Refit:
    """Plain kriging with the kernel `matern()` times `covariance`; it shares no code with ours."""

    def __init__(self, Y, covariance, noise, mean=0.0):
        self.Y, self.covariance, self.noise, self.mean = Y, covariance, noise, mean

    @torch.no_grad()
    def _kernel(self, A, B):
        return torch.kron(matern()(A, B).to_dense().contiguous(), self.covariance)

    def _fit(self, inputs, values, at):
        """Means `... x N p` and their joint covariance, for `... x n p` observed values."""
        gram = self._kernel(inputs, inputs) + self.noise.repeat(len(inputs)).diag()
        cross = self._kernel(inputs, at)
        weights = torch.linalg.solve(gram, cross)
        return self.mean + (values - self.mean) @ weights, self._kernel(at, at) - cross.T @ weights

    def today(self, at):
        return self._fit(X, self.Y.flatten(), at)

    def future(self, batch, at, size):
        mean, covariance = self.today(batch)
        factor = torch.linalg.cholesky(covariance + self.noise.repeat(len(batch)).diag())
        observed = mean + normal_draws(size, len(mean)) @ factor.T
        values = torch.cat([self.Y.flatten().expand(size, -1), observed], -1)
        return self._fit(torch.cat([X, batch]), values, at)


class DeviceRules(TorchFunctionMode):
    """Rejects, in this package's code, what would stall a GPU or land on the wrong device."""

    waits = frozenset({"item", "tolist", "nonzero", "unique", "__bool__", "__float__", "__int__"})
    factories = frozenset({"tensor", "as_tensor", "arange", "eye", "zeros", "ones", "rand", "full"})

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if sys._getframe(1).f_globals["__name__"].startswith("botorch_feasible"):
            assert function.__name__ not in self.waits
            assert function.__name__ not in self.factories or "device" in kwargs
        return function(*args, **(kwargs or {}))
