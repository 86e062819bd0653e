"""Models whose sets are known, and sample paths that owe nothing to the package."""

import pytest
import torch
from botorch.models import ModelListGP, SingleTaskGP
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import MaternKernel
from gpytorch.likelihoods import GaussianLikelihood
from scipy.stats import qmc

from botorch_feasible import Study

NUGGET = 1e-8


def cube(dim):
    return {f"x{i + 1}": (0, 1) for i in range(dim)}


def sobol(count, dim, seed=0):
    return torch.as_tensor(qmc.Sobol(dim, rng=seed).random_base2(16)[:count])


def grid(size, dim):
    line = torch.linspace(0, 1, size, dtype=torch.float64)
    return torch.cartesian_prod(*[line] * dim).view(-1, dim)


def matern(length):
    kernel = MaternKernel().double().requires_grad_(False)
    kernel.lengthscale = length
    return kernel


def stock(X, Y, length=0.5):
    """BoTorch's own GP with a known prior: mean 0, variance 1, and independent outputs."""

    def single(y):
        likelihood = GaussianLikelihood(noise_constraint=GreaterThan(0.0)).double()
        likelihood.noise = torch.tensor(NUGGET, dtype=torch.float64)
        parts = {"likelihood": likelihood, "covar_module": matern(length)}
        return SingleTaskGP(X, y[:, None], outcome_transform=None, **parts).eval()

    models = [single(y) for y in Y.view(len(X), -1).T]
    return models[0] if len(models) == 1 else ModelListGP(*models)


def normal_draws(covariance, count, seed):
    """`count x ... x n`."""
    root = torch.linalg.cholesky(covariance + 1e-10 * torch.eye(covariance.shape[-1]))
    generator = torch.Generator().manual_seed(seed)
    normal = torch.randn(*root.shape[:-1], count, generator=generator, dtype=torch.float64)
    return (root @ normal).movedim(-1, 0)


@torch.no_grad()
def paths(model, points, count=2000):
    """`count x ... x n x p` posterior paths of a `stock` model, by the textbook formulas."""

    def single(gp, seed):
        (X,), kernel = gp.train_inputs, gp.covar_module.forward
        cross = kernel(points, X)
        gain = cross @ torch.linalg.inv(kernel(X, X) + NUGGET * torch.eye(len(X)))
        covariance = kernel(points, points) - gain @ cross.mT
        return gain @ gp.train_targets + normal_draws(covariance, count, seed)

    gps = getattr(model, "models", [model])
    return torch.stack([single(gp, seed) for seed, gp in enumerate(gps)], dim=-1)


def told(problem, function, count=40):
    """A study that was told `function` of `count` well-spread rows."""
    space = problem.input_space
    X = space.from_unit(sobol(count, space.dim))
    study = Study(problem, seed=0)
    study.tell(X, function(X))
    return study


def bowl(X, centre=0.5):
    return (X - centre).square().sum(-1)


def about(expected, **tolerance):
    return pytest.approx(float(expected), **tolerance)


def with_rim(estimate, size):
    """The estimate's points of a grid, and of its boundary where that crosses the grid's lines."""
    dim = estimate.problem.dim
    points = grid(size, dim)
    inner = points[estimate.contains(points)]
    steps = torch.cat([torch.eye(dim), -torch.eye(dim)]).double() / (size - 1)
    outer = (inner[:, None] + steps).clamp(0, 1).flatten(0, 1)
    crossed = ~estimate.contains(outer)
    rim, outer = inner.repeat_interleave(2 * dim, 0)[crossed], outer[crossed]
    for _ in range(12):
        inside = estimate.contains(middle := (rim + outer) / 2)[:, None]
        rim, outer = middle.where(inside, rim), outer.where(inside, middle)
    return torch.cat([inner, rim])
