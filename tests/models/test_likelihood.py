import math

import pytest
import torch
from gpytorch.kernels import MaternKernel, RBFKernel
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from botorch_feasible.inference.kernels import NamedKernel
from botorch_feasible.inference.kernels.extensions import FullMetric, Warped, WithOwnEffect
from botorch_feasible.inference.kernels.standard import KERNELS
from botorch_feasible.models import Surrogate
from botorch_feasible.models.coregional import by_output, lmc_kernel
from botorch_feasible.models.icm import left_out_loss
from botorch_feasible.models.likelihood import Hypothesis, Likelihood
from botorch_feasible.models.lmc import Spherical
from botorch_feasible.models.targets import Targets
from botorch_feasible.numerics.linalg import leave_one_out
from botorch_feasible.problems import Box
from tests.models.samples import columns, design, normal, ripple, wave

X = design(12, 3) - 0.5
X[:4, 2] = X[0, 2]  # A listed row that was simulated several times.
Y = columns(wave(X), ripple(X))
EVERY = [KERNELS[name](blocks) for name in KERNELS for blocks in ((3,), (2, 1), (1, 1, 1))]
EVERY.append(WithOwnEffect((2, 1), KERNELS["matern52"]((2, 1)), 2))
EVERY += [Warped((2, 1), KERNELS[name]((2, 1))) for name in ("matern52", "rbf", "anova")]
EVERY += [FullMetric(blocks, KERNELS["matern52"](blocks)) for blocks in ((3,), (2, 1))]
EVERY.append(FullMetric((2, 1), KERNELS["rbf"]((2, 1))))
KNOWN = torch.tensor([0.01, 0.2, math.nan] * 4, dtype=torch.float64)
every_kernel = pytest.mark.parametrize("kernel", EVERY, ids=lambda f: f"{f.name}{f.blocks}")


def parameters(count, seed=0):
    return 0.5 + 0.3 * normal(count, seed=seed)


@pytest.mark.parametrize("name", ["matern12", "matern32", "matern52", "rbf"])
def test_a_kernel_is_gpytorchs_kernel(name):
    theta = parameters(3)
    stock = RBFKernel if name == "rbf" else lambda **k: MaternKernel(int(name[-2]) / 2, **k)
    blocks = [stock(ard_num_dims=len(d), active_dims=d).double() for d in ([0, 1], [2])]
    blocks[0].lengthscale, blocks[1].lengthscale = (-theta).exp().split([2, 1])
    expected = (blocks[0] * blocks[1])(X[:5], X[5:]).to_dense()
    assert_close(KERNELS[name]((2, 1))(theta, X[:5], X[5:]), expected)


@every_kernel
@given(seed=st.integers(0, 1000))
def test_a_kernel_is_a_correlation_and_splits_where_it_says(kernel, seed):
    theta = 2 * normal(len(kernel.parameters), seed=seed).clamp(max=1.5)
    table = kernel(theta, X, X)
    assert_close(table.diagonal(), kernel.diagonal(theta, X))
    assert kernel.name == "quadratic" or (kernel.diagonal(theta, X) == 1).all()
    assert torch.linalg.eigvalsh(table)[0] > -1e-11 * table.max()
    for column in filter(kernel.splits_at, (1, 2)):
        before, after = X[:, :column], X[:, column:]
        assert_close(kernel(theta, before, before) * kernel(theta, after, after, column), table)


def targets_of(outputs=1, known=None):
    blank = torch.full_like(KNOWN, math.nan)
    return Targets.exact(
        X, torch.ones_like(Y[:, :1]), Y[:, :outputs], blank if known is None else known
    )


def assert_gradient(likelihood, theta):
    """Against central differences."""
    steps = 1e-6 * torch.eye(len(theta), dtype=theta.dtype)
    expected = [
        likelihood.solve((theta + h).tolist()).loss - likelihood.solve((theta - h).tolist()).loss
        for h in steps
    ]
    gradient = likelihood.loss_and_gradient(theta[None], [0])[1][0]
    assert_close(gradient, torch.stack(expected) / 2e-6, rtol=1e-3, atol=1e-3)


@every_kernel
@pytest.mark.parametrize(("restricted", "noisy"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize(("outputs", "known"), [(1, None), (2, None), (1, KNOWN)])
def test_the_gradient_is_that_of_the_loss(kernel, restricted, noisy, outputs, known):
    likelihood = Likelihood([targets_of(outputs, known)], [Hypothesis(kernel, noisy)], restricted)
    assert_gradient(likelihood, parameters(len(kernel.parameters) + 3))


@pytest.mark.parametrize("block", [2**17, 64], ids=["whole", "in blocks"])
def test_a_batch_is_each_of_its_hypotheses_alone(block, monkeypatch):
    hypotheses = [Hypothesis(kernel, noisy) for kernel in EVERY[::3] for noisy in (False, True)]
    targets = [targets_of()._replace(values=Y[:, i % 2, None]) for i in range(len(hypotheses))]
    thetas = [parameters(len(h.kernel.parameters) + 3, i) for i, h in enumerate(hypotheses)]
    alone = [
        Likelihood([t], [h], True).loss_and_gradient(theta[None], [0])
        for t, h, theta in zip(targets, hypotheses, thetas, strict=True)
    ]
    monkeypatch.setattr("botorch_feasible.models.likelihood.block_size", lambda device: block)
    batch = Likelihood(targets, hypotheses, True)
    losses, gradients = batch.loss_and_gradient(
        batch.padded([t.tolist() for t in thetas]), list(range(len(thetas)))
    )
    assert_close(losses, torch.cat([loss for loss, _ in alone]))
    assert_close(gradients, batch.padded([gradient[0].tolist() for _, gradient in alone]))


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
    targets, hypothesis = Y[:, :outputs], Hypothesis(KERNELS["matern52"]((3,)), noisy=True)
    theta = parameters(6)
    solution = Likelihood([targets_of(outputs, known)], [hypothesis], restricted).solve(
        theta.tolist()
    )
    noise = theta[3].exp().expand(len(X))
    if known is not None:
        noise = torch.where(known.isnan(), noise, known / theta[4].exp())
    matrix = hypothesis.kernel(theta[:3], X, X) + noise.diag()
    B = solution.covariance.clone().requires_grad_()
    loss = definition(torch.kron(matrix, B), targets, restricted)
    assert_close(solution.loss, loss)
    if known is None:
        assert torch.autograd.grad(loss, B)[0].abs().max() < 1e-6


@pytest.mark.parametrize("restricted", [True, False])
def test_the_lmc_loss_is_the_dense_one(restricted):
    kernels = [KERNELS[name]((3,)) for name in ("rbf", "matern32")]
    noise = 0.1 * design(len(X))
    theta, covariance = parameters(12), noise.flatten().diag()
    for kernel, own in zip(kernels, theta.split(6), strict=True):
        sd, rho = own[3:5].exp(), own[5].cos()
        B = sd * sd[:, None] * (rho + (1 - rho) * torch.eye(2))
        covariance = covariance + torch.kron(kernel(own[:3], X, X), B)
    space, identity = Box.parse(dict.fromkeys("abc", (-0.5, 0.5))), torch.eye(2).double()
    features, trend = by_output(space, 2, X), identity.repeat(len(X), 1)
    flat = Targets.exact(features, trend, Y.reshape(-1, 1), noise.flatten())
    hypothesis = Hypothesis(lmc_kernel(kernels, [Spherical(-1, identity)] * 2))
    likelihood, theta = (
        Likelihood([flat], [hypothesis], restricted),
        torch.cat([theta, 0 * theta[:3]]),
    )
    assert_gradient(likelihood, theta)
    loss = likelihood.solve(theta.tolist()).loss
    assert_close(loss, definition(covariance, Y, restricted))


def test_the_left_out_loss_is_that_of_refitting():
    matrix, scores, variances = KERNELS["matern52"]((3,))(parameters(3), X, X), [], []
    for left in torch.eye(len(X), dtype=torch.bool):
        weights = torch.linalg.solve(matrix[~left][:, ~left], matrix[~left][:, left])[:, 0]
        variances.append(1 - matrix[left][0, ~left] @ weights)
        scores.append((Y[left][0] - weights @ Y[~left]) ** 2 / variances[-1])
    expected = (len(X) * torch.stack(scores).mean(0).log() + torch.stack(variances).log().sum()) / 2
    assert_close(left_out_loss(*leave_one_out(torch.linalg.cholesky(7 * matrix), Y)), expected)


def test_a_new_kernel_needs_only_its_formula(monkeypatch):
    monkeypatch.setitem(KERNELS, "cauchy", None)  # so that the test leaves no trace

    class Cauchy(NamedKernel):
        name = "cauchy"

        def __call__(self, theta, x1, x2, start=0):
            gaps = x1[..., None, :] - x2[..., None, :, :]
            return 1 / (1 + (gaps * theta[..., None, None, :].exp()).square().sum(-1))

    inputs, test = design(40), design(100, seed=1)
    model = Surrogate("cauchy").fit(inputs, wave(inputs))
    assert model.covar_module.family.name == "cauchy"
    assert (model.posterior(test).mean[:, 0] - wave(test)).abs().mean() < 0.01
