"""A model's variance follows its errors, and failures cut the set only if they have a pattern."""

import pytest
import torch
from torch.testing import assert_close

from botorch_feasible import FeasibleSet, Surrogate, below
from botorch_feasible.models.calibration import calibrate, surprises
from botorch_feasible.models.failures import fit_failures
from botorch_feasible.numerics.tensors import CPU, Stream

X, TEST = Stream(CPU, 0).sobol(64, 2), Stream(CPU, 1).sobol(1024, 2)
PROBLEM = FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0))


def fitted(count=20):
    return Surrogate("matern52").fit(X[:count], (4 * X[:count].sum(-1)).sin())


def test_left_out_errors_are_those_of_a_process_without_that_point():
    (process,), _ = fitted().conditioned
    rest = type(process)(
        process.prior,
        process.features[1:],
        process.targets[1:],
        process.noise[1:],
        process.future_noise,
    )
    first = process.features[:1]
    expected = (process.targets[0] - rest.mean(first)) / rest.covariance(first).sqrt()
    assert_close(process.left_out_errors()[0], expected[0, 0], rtol=1e-4, atol=0)


def test_surprising_results_widen_the_variance_and_leave_the_mean():
    model = fitted()
    before = model.posterior(TEST)
    mean, variance = before.mean, before.variance
    recent = surprises(model, TEST[:6], mean[:6] + 5 * variance[:6].sqrt())
    calibrate(model, recent, may_narrow=True)
    after = model.posterior(TEST)
    assert_close(after.mean, mean)
    assert_close(after.variance, 25 * variance, rtol=1e-3, atol=0)


def test_a_few_lucky_results_do_not_narrow_it():
    model = fitted()
    calibrate(model, X.new_zeros(6, 1), may_narrow=True)
    assert model.calibration >= 1


@pytest.mark.parametrize("may_narrow", [True, False])
def test_an_exact_model_is_narrowed_unless_noise_was_given(may_narrow):
    inputs = Stream(CPU, 0).sobol(256, 5)
    outputs = (inputs - 0.4).square().sum(-1, keepdim=True)
    model = Surrogate("rbf").fit(inputs[:50], outputs[:50])
    calibrate(model, surprises(model, inputs[50:56], outputs[50:56]), may_narrow)
    posterior = model.posterior(inputs[56:])
    errors = (posterior.mean - outputs[56:]) / posterior.variance.sqrt()
    assert bool(model.calibration < 1) == may_narrow
    assert errors.abs().max() < 4


@pytest.mark.parametrize("accidents", [0.0, 0.08])
def test_a_region_that_fails_is_found_among_accidents(accidents):
    failed = (X.sum(-1) > 1.3) | (Stream(CPU, 2).uniform(len(X)) < accidents)
    predicted = fit_failures(X, failed, PROBLEM).posterior(TEST).mean[:, 0] > 0
    assert (predicted != (TEST.sum(-1) > 1.3)).double().mean() < 0.06


@pytest.mark.parametrize("seed", range(5))
def test_accidents_alone_carve_no_hole(seed):
    model = fit_failures(X, Stream(CPU, seed).uniform(len(X)) < 0.12, PROBLEM)
    assert model is None or not (model.posterior(TEST).mean > 0).any()


def test_one_failure_is_an_accident():
    assert fit_failures(X, torch.arange(len(X)) == 7, PROBLEM) is None
