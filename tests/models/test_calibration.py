"""A model's variance follows its errors."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from botorch_feasible import Surrogate
from botorch_feasible.models.calibration import calibration
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Observations

X, TEST = Stream(CPU, 0).sobol(20, 2), Stream(CPU, 1).sobol(1024, 2)
DATA = Observations.of(X, (4 * X.sum(-1)).sin())


def fitted():
    return Surrogate("matern52").fit(DATA.X, DATA.Y)


def missing_by(data, deviations):
    """The data, with the last results so many standard deviations from their predictions."""
    misses = torch.full_like(data.Y, torch.nan)
    misses[len(data) - len(deviations) :, 0] = torch.tensor(deviations, dtype=torch.float64)
    return replace(data, predicted=data.Y - misses, predicted_variance=torch.ones_like(data.Y))


def test_left_out_errors_are_those_of_a_process_without_that_point():
    (process,) = fitted().kriging.processes
    rest = type(process)(
        process.prior,
        process.features[1:],
        process.targets[1:],
        process.noise[1:],
        process.future_noise,
    )
    first, (errors, variances) = process.features[:1], process.left_out()
    assert_close(errors[0], process.targets[0] - rest.mean(first), rtol=1e-4, atol=0)
    assert_close(variances[0], rest.covariance(first)[0], rtol=1e-4, atol=0)


def test_poor_predictions_widen_the_variance_and_leave_the_mean():
    model = fitted()
    before = model.posterior(TEST)
    mean, variance = before.mean, before.variance
    model.calibrate(calibration(model.kriging, missing_by(DATA, [5, -5] * 3), 1), False)
    assert_close(model.posterior(TEST).mean, mean)
    assert_close(model.posterior(TEST).variance, 25 * variance, rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("deviations", "batch", "factor"),
    [
        ([9] * 6 + [2] * 6, 1, 4),  # old errors are forgotten
        ([4] * 6 + [2] * 6, 12, 10),  # but not those of the last batch
        ([0] * 5 + [1e6], 1, 144 / 6),  # one wild error is capped
    ],
)
def test_which_predictions_count(deviations, batch, factor):
    found = calibration(fitted().kriging, missing_by(DATA, deviations), batch)
    assert float(found) == pytest.approx(factor)


def test_left_out_errors_widen_a_model_that_made_no_prediction():
    kriging = fitted().kriging
    errors, variances = kriging.processes[0].left_out()
    too_sure = kriging.scaled(X.new_tensor([0.01]), False)
    # Three parameters of the kernel, the mean and the variance were fitted to the 20 results.
    expected = 100 * (errors.square() / variances).mean() * (1 + 5 / 20) ** 2
    assert float(calibration(too_sure, DATA, 1)) == pytest.approx(float(expected))


def test_a_few_lucky_results_do_not_narrow_it():
    assert calibration(fitted().kriging, missing_by(DATA, [0] * 6), 1) >= 1


@pytest.mark.parametrize("Yvar", [None, 1e-30])
def test_an_exact_model_is_narrowed_unless_noise_was_given(Yvar):
    inputs = Stream(CPU, 0).sobol(256, 5)
    outputs = (inputs - 0.4).square().sum(-1, keepdim=True)
    model = Surrogate("rbf").fit(inputs[:50], outputs[:50])
    law, data = (
        model.posterior(inputs[50:56], observation_noise=True),
        Observations.of(inputs, outputs, Yvar),
    )
    data = replace(data[50:56], predicted=law.mean, predicted_variance=law.variance)
    model.calibrate(calibration(model.kriging, data, 1), False)
    posterior = model.posterior(inputs[56:])
    errors = (posterior.mean - outputs[56:]) / posterior.variance.sqrt()
    assert bool(model.calibration < 1) == (Yvar is None)
    assert errors.abs().max() < 4


def test_known_noise_is_never_rescaled():
    model = Surrogate("matern52").fit(DATA.X, DATA.Y, 0.01)
    far = model.posterior(TEST[:1] + 9).variance
    model.calibrate(X.new_tensor([100.0]), known_noise=True)
    latent, seen = (model.posterior(X, observation_noise=noise).variance for noise in (False, True))
    assert_close(seen - latent, torch.full_like(seen, 0.01))
    assert latent.max() <= 0.01
    assert_close(model.posterior(TEST[:1] + 9).variance, 100 * far, rtol=1e-3, atol=0)
