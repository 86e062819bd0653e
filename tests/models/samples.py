"""Small seeded data sets."""

import torch
from scipy.stats import qmc


def design(count, dim=2, seed=0):
    return torch.tensor(qmc.LatinHypercube(dim, rng=seed).random(count))


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def wave(X):
    return (5 * X[..., 0]).sin() + (3 * X[..., 1]).cos() * X[..., 0]


def ripple(X):
    return (4 * X[..., 1] + 2 * X[..., 0]).cos()


def kink(X):
    return (X[..., 0] - 0.5).abs()


def columns(*outputs):
    return torch.stack(outputs, dim=-1)


def errors(model, X, truth):
    """Each output's root mean squared error, as a share of its spread."""
    return (model.posterior(X).mean - truth).square().mean(0).sqrt() / truth.std(0)


def correlation(model, X):
    """The median posterior correlation of the first two outputs."""
    covariance = model.posterior(X[:, None]).distribution.covariance_matrix
    return (covariance[:, 0, 1] / (covariance[:, 0, 0] * covariance[:, 1, 1]).sqrt()).median()
