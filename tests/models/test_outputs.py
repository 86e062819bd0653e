import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from botorch_feasible.inference.kernels.standard import KERNELS
from botorch_feasible.inference.stock import read_model
from botorch_feasible.models import ICM, LMC, IndependentGPs, LinkedGPs, Surrogate
from botorch_feasible.models.coregional import SphericalKernel
from tests.models.samples import columns, correlation, design, errors, kink, normal, ripple, wave

X, TEST = design(30), design(200, seed=1)


@given(outputs=st.integers(1, 6), seed=st.integers(0, 1000))
def test_angles_and_scales_give_any_covariance(outputs, seed):
    square = normal(outputs, outputs + 2, seed=seed)
    root = torch.linalg.cholesky(square @ square.T) * 10 ** (3 * normal(outputs, 1, seed=seed))
    kernel = SphericalKernel(root)
    sd, index = root.norm(dim=-1, keepdim=True), torch.arange(outputs)[:, None]
    assert_close(kernel(index).to_dense() / sd / sd.T, root @ root.T / sd / sd.T)


@pytest.mark.parametrize(("outputs", "terms"), [("icm", 1), ("lmc", 2), ("lmc", 3)])
def test_the_posterior_is_dense_kriging_with_the_gpytorch_kernel(outputs, terms):
    Y = columns(wave(X), 100 * (ripple(X) - wave(X)), kink(X))[:15]
    model = Surrogate("matern32", outputs=outputs, terms=terms).fit(X[:15], Y)
    assert type(model) is (ICM if outputs == "icm" else LMC)
    prior = model.covar_module(model.space.centred(torch.cat([X[:15], TEST[:4]]))).to_dense()
    weights = torch.linalg.solve(prior[:45, :45], prior[:45, 45:])
    posterior = model.posterior(TEST[:4])
    mean = model.constant + ((Y - model.constant).flatten() @ weights).view(4, 3)
    covariance = prior[45:, 45:] - prior[45:, :45] @ weights
    sd = covariance.diagonal().sqrt()
    assert_close(posterior.mean / Y.std(0), mean / Y.std(0), rtol=0, atol=1e-5)
    ours = posterior.distribution.covariance_matrix
    assert_close(ours / sd / sd[:, None], covariance / sd / sd[:, None], rtol=0, atol=1e-3)
    assert_close(read_model(model).spread, Y.std(0, correction=0), rtol=1e-4, atol=0)


def test_an_icm_has_one_factor_of_size_n():
    model = Surrogate("rbf", outputs="icm").fit(X, columns(wave(X), ripple(X), kink(X)))
    first, *others = model.kriging.processes
    assert first.factor.shape == (len(X), len(X))
    assert [process.factor is first.factor for process in others] == [True, True]


@pytest.mark.parametrize("outputs", ["auto", "icm", "lmc"])
@pytest.mark.parametrize("gap", [0.0, 0.02])
def test_opposite_outputs_have_a_correlation_near_minus_one(outputs, gap):
    model = Surrogate(outputs=outputs).fit(X[:20], columns(wave(X), gap * ripple(X) - wave(X))[:20])
    assert correlation(model, TEST) < -0.95


def test_draws_from_an_icm_give_it_back():
    inputs = design(60)
    table = KERNELS["matern52"]((2,))(inputs.new_tensor([1.0, 0.5]), inputs, inputs)
    expected = inputs.new_tensor([[1, -0.8, 0.3], [-0.8, 1, 0], [0.3, 0, 1]])
    Y = torch.linalg.cholesky(table) @ normal(60, 3) @ torch.linalg.cholesky(expected).T
    model = Surrogate().fit(inputs, Y * Y.new_tensor([1, 1e9, 1e-3]))
    assert type(model) is ICM
    assert_close(model.output_correlation, expected, rtol=0, atol=0.25)


@pytest.mark.parametrize(
    ("second", "kind"),
    [
        (lambda x: 1e9 * kink(x), IndependentGPs),
        (lambda x: (20 * x[:, 1]).sin(), IndependentGPs),
        (lambda x: 0.3 * kink(x) - wave(x), LinkedGPs),
    ],
)
def test_an_output_of_another_shape_costs_no_accuracy(second, kind):
    Y, truth = (columns(second(x), wave(x)) for x in (X, TEST))
    model = Surrogate(outputs="linked" if kind is LinkedGPs else "auto").fit(X, Y)
    separate = Surrogate(outputs="independent").fit(X, Y)
    assert type(model) is kind
    assert (errors(model, TEST, truth) <= 1.01 * errors(separate, TEST, truth)).all()
    assert_close(model.posterior(X).mean / Y.std(0), Y / Y.std(0), rtol=0, atol=1e-3)


def test_an_exact_copy_is_linked_beside_an_unrelated_output():
    model = Surrogate(outputs="linked").fit(X, columns(wave(X), 3e-6 - 2e-6 * wave(X), kink(X)))
    assert not model.noisy
    assert correlation(model, TEST) < -0.95


def test_an_lmc_serves_two_shapes_that_an_icm_cannot():
    Y, truth = (columns(wave(x), kink(x)) for x in (X, TEST))
    lmc, icm = (errors(Surrogate(outputs=o).fit(X, Y), TEST, truth) for o in ("lmc", "icm"))
    assert lmc[0] < icm[0] / 5


def test_a_forced_icm_does_not_mistake_different_shapes_for_noise():
    model = Surrogate(outputs="icm").fit(X, columns(wave(X), 0.3 * kink(X) - wave(X)))
    assert not model.noisy


def test_more_outputs_than_points():
    Y = (X[:6] @ normal(2, 20) * 2 + normal(20)).sin()
    assert type(Surrogate("matern52").fit(X[:6], Y)) is IndependentGPs
    forced = Surrogate("matern52", outputs="icm").fit(X[:6], Y)
    assert_close(forced.posterior(X[:6]).mean, Y, rtol=0, atol=1e-4)
