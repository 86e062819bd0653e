import math

import pytest
import torch
from gpytorch.kernels import MaternKernel, RBFKernel
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from botorch_feasible.models.extensions import Sheared, Warped, WithOwnEffect
from botorch_feasible.models.families import KERNELS, make_family
from botorch_feasible.models.icm import left_out_loss
from botorch_feasible.models.likelihood import Hypothesis, Likelihood
from botorch_feasible.models.lmc import DenseLikelihood
from tests.models.samples import columns, design, normal, ripple, wave

X = design(12, 3) - 0.5
X[:4, 2] = X[0, 2]  # A listed row that was simulated several times.
Y = columns(wave(X), ripple(X))
FAMILIES = [make_family(name, blocks) for name in KERNELS for blocks in ((3,), (2, 1), (1, 1, 1))]
FAMILIES.append(WithOwnEffect((2, 1), make_family("matern52", (2, 1)), 2))
FAMILIES += [Warped((2, 1), make_family(name, (2, 1))) for name in ("matern52", "rbf", "anova")]
FAMILIES += [Sheared(blocks, make_family("matern52", blocks)) for blocks in ((3,), (2, 1))]
FAMILIES.append(Sheared((2, 1), make_family("rbf", (2, 1))))
KNOWN = torch.tensor([0.01, 0.2, math.nan] * 4, dtype=torch.float64)
every_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda f: f"{f.name}{f.blocks}")


def parameters(count, seed=0):
    return 0.5 + 0.3 * normal(count, seed=seed)


@pytest.mark.parametrize("name", ["matern12", "matern32", "matern52", "rbf"])
def test_a_family_is_gpytorchs_kernel(name):
    theta = parameters(3)
    kernel = RBFKernel if name == "rbf" else lambda **k: MaternKernel(int(name[-2]) / 2, **k)
    blocks = [kernel(ard_num_dims=len(d), active_dims=d).double() for d in ([0, 1], [2])]
    blocks[0].lengthscale, blocks[1].lengthscale = (-theta).exp().split([2, 1])
    expected = (blocks[0] * blocks[1])(X[:5], X[5:]).to_dense()
    assert_close(make_family(name, (2, 1))(theta, X[:5], X[5:]), expected)


@every_family
@given(seed=st.integers(0, 1000))
def test_a_family_is_a_correlation_and_splits_where_it_says(family, seed):
    theta = 2 * normal(len(family.parameters), seed=seed).clamp(max=1.5)
    table = family(theta, X, X)
    assert_close(table.diagonal(), family.diagonal(theta, X))
    assert family.name == "quadratic" or (family.diagonal(theta, X) == 1).all()
    assert torch.linalg.eigvalsh(table)[0] > -1e-11 * table.max()
    for column in filter(family.splits_at, (1, 2)):
        before, after = X[:, :column], X[:, column:]
        assert_close(family(theta, before, before) * family(theta, after, after, column), table)


@every_family
@pytest.mark.parametrize("restricted", [True, False])
@pytest.mark.parametrize("noisy", [True, False])
@pytest.mark.parametrize(("outputs", "known"), [(1, None), (2, None), (1, KNOWN)])
def test_the_gradient_is_autograds(family, restricted, noisy, outputs, known):
    likelihood = Likelihood(X, Y[:, :outputs], known, restricted)
    hypothesis = Hypothesis(family, noisy)
    theta = parameters(len(likelihood.parameters(hypothesis))).requires_grad_()
    (expected,) = torch.autograd.grad(likelihood.solve(hypothesis, theta).loss, theta)
    gradient = likelihood.loss_and_gradient(hypothesis, theta.detach())[1]
    assert_close(gradient, expected, rtol=1e-6, atol=1e-6)


def definition(covariance, targets, restricted):
    """Minus the log density of all the targets: of their contrasts, or about the best means."""
    y, (count, outputs) = targets.flatten(), targets.shape
    ones = torch.eye(outputs, dtype=y.dtype).repeat(count, 1)
    if restricted:
        contrasts = torch.linalg.qr(ones, mode="complete")[0][:, outputs:]
        y, covariance = contrasts.T @ y, contrasts.T @ covariance @ contrasts
    else:
        weighted = torch.linalg.solve(covariance, ones).T
        y = y - ones @ torch.linalg.solve(weighted @ ones, weighted @ y)
    loss = -MultivariateNormal(0 * y, (covariance + covariance.T) / 2).log_prob(y)
    return loss + (restricted * outputs * math.log(count) - len(y) * math.log(2 * math.pi)) / 2


@pytest.mark.parametrize("restricted", [True, False])
@pytest.mark.parametrize(("outputs", "known"), [(1, None), (2, None), (1, KNOWN)])
def test_the_loss_is_the_dense_one_at_the_best_covariance(restricted, outputs, known):
    targets, hypothesis = Y[:, :outputs], Hypothesis(make_family("matern52", (3,)), noisy=True)
    likelihood = Likelihood(X, targets, known, restricted)
    theta = parameters(len(likelihood.parameters(hypothesis)))
    solution = likelihood.solve(hypothesis, theta)
    noise = theta[3].exp().expand(len(X))
    if known is not None:
        noise = torch.where(known.isnan(), noise, known / theta[4].exp())
    matrix = hypothesis.family(theta[:3], X, X) + noise.diag()
    B = solution.covariance.clone().requires_grad_()
    loss = definition(torch.kron(matrix, B), targets, restricted)
    assert_close(solution.loss, loss)
    if known is None:
        assert torch.autograd.grad(loss, B)[0].abs().max() < 1e-6


@pytest.mark.parametrize("restricted", [True, False])
def test_the_lmc_loss_is_the_dense_one(restricted):
    families = [make_family(name, (3,)) for name in ("rbf", "matern32")]
    noise = 0.1 * design(len(X))
    theta, covariance = parameters(12), noise.flatten().diag()
    for family, own in zip(families, theta.split(6), strict=True):
        sd, rho = own[3:5].exp(), own[5].cos()
        B = sd * sd[:, None] * (rho + (1 - rho) * torch.eye(2))
        covariance = covariance + torch.kron(family(own[:3], X, X), B)
    loss = DenseLikelihood(X, Y, noise, families, restricted).solve(theta)[0]
    assert_close(loss, definition(covariance, Y, restricted))


def test_the_left_out_loss_is_that_of_refitting():
    matrix, scores, variances = make_family("matern52", (3,))(parameters(3), X, X), [], []
    for left in torch.eye(len(X), dtype=torch.bool):
        weights = torch.linalg.solve(matrix[~left][:, ~left], matrix[~left][:, left])[:, 0]
        variances.append(1 - matrix[left][0, ~left] @ weights)
        scores.append((Y[left][0] - weights @ Y[~left]) ** 2 / variances[-1])
    expected = (len(X) * torch.stack(scores).mean(0).log() + torch.stack(variances).log().sum()) / 2
    assert_close(left_out_loss(torch.linalg.cholesky(7 * matrix), Y), expected)
