import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from botorch_feasible.inference.kernels.standard import KERNELS
from botorch_feasible.models import Surrogate
from tests.models.samples import columns, design, errors, kink, normal, ripple, wave

X, TEST = design(25), design(200, seed=1)
Y = columns(wave(X), ripple(X) - wave(X))
OUTPUTS = ["auto", "independent", "icm", "lmc"]
every_structure = pytest.mark.parametrize(
    "surrogate", [Surrogate(("matern52", "rbf"), outputs=name) for name in OUTPUTS], ids=OUTPUTS
)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("form", "method"), [("radial", "reml"), ("product", "ml")])
def test_clean_data_are_reproduced(kernel, form, method):
    model = Surrogate(kernel, form, method).fit(X, wave(X))
    # A wave suits the quadratic kernel least: it needs a huge variance, and the nugget follows.
    atol = 3e-5 if kernel == "quadratic" else 1e-5
    posterior = model.posterior(X)
    assert not model.noisy
    assert_close(posterior.mean[:, 0], wave(X), rtol=0, atol=atol)
    assert posterior.variance.max() < 10 * atol**2


def test_the_kernel_follows_the_shape():
    inputs = design(50)
    smooth, rough = (Surrogate().fit(inputs, f) for f in (wave(inputs), kink(inputs)))
    assert smooth.covar_module.family.name in ("rbf", "anova", "quadratic")
    assert rough.covar_module.family.name.startswith("matern")
    assert errors(smooth, TEST, wave(TEST)[:, None]) < 1e-3


@every_structure
def test_several_outputs_are_reproduced_and_predicted(surrogate):
    model = surrogate.fit(X, Y)
    assert_close(model.posterior(X).mean, Y, rtol=0, atol=1e-4)
    assert errors(model, TEST, columns(wave(TEST), ripple(TEST) - wave(TEST))).max() < 0.02


@every_structure
def test_units_do_not_matter(surrogate):
    # An LMC's likelihood has many optima in the maps' parameters, and rounding picks among them.
    surrogate = replace(surrogate, warp=surrogate.outputs != "lmc")
    scale = Y.new_tensor([1e6, 1e-6])
    plain = surrogate.fit(X, Y).posterior(TEST)
    scaled = surrogate.fit(1e6 + 1e3 * X, scale * (Y + 5)).posterior(1e6 + 1e3 * TEST)
    assert ((scaled.mean / scale - 5 - plain.mean).abs() < plain.variance.sqrt() + 1e-4).all()
    assert (scaled.variance / scale**2 / plain.variance).median(0)[0].log().abs().max() < 0.7


@every_structure
def test_a_point_told_17_times_changes_nothing(surrogate):
    index = [*range(len(X)), *[3] * 16]
    repeated, once = surrogate.fit(X[index], Y[index]), surrogate.fit(X, Y)
    assert_close(repeated.posterior(TEST).mean, once.posterior(TEST).mean)


@every_structure
@pytest.mark.parametrize("level", [0.0, 3e8])
def test_a_constant_output_is_known_and_harms_no_other(surrogate, level):
    posterior = surrogate.fit(X, columns(wave(X), 0 * wave(X) + level)).posterior(TEST)
    assert (posterior.mean[:, 1] - level).abs().max() <= 1e-9 * max(level, 1)
    assert posterior.variance[:, 1].sqrt().max() <= 1e-4 * max(level, 1)
    assert (posterior.mean[:, 0] - wave(TEST)).square().mean().sqrt() < 0.01


@every_structure
@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_points_are_enough(surrogate, count):
    model = surrogate.fit(X[:count], Y[:count])
    assert_close(model.posterior(X[:count]).mean, Y[:count], rtol=0, atol=1e-5)
    assert model.posterior(TEST[:5]).variance.gt(0).all()
    assert model.posterior(TEST[:5]).distribution.covariance_matrix.isfinite().all()


def test_points_that_nearly_meet_are_fitted():
    inputs = torch.cat([X, X[:5] + 1e-9])
    assert errors(Surrogate().fit(inputs, wave(inputs)), TEST, wave(TEST)[:, None]) < 0.01


@every_structure
def test_noise_is_noticed(surrogate):
    inputs = design(60)
    model = surrogate.fit(inputs, columns(wave(inputs), ripple(inputs)) + 0.1 * normal(60, 2))
    noise = model.posterior(TEST, observation_noise=True).variance - model.posterior(TEST).variance
    assert model.noisy
    assert ((noise.sqrt() - 0.1).abs() < 0.04).all()


def test_two_results_at_one_point_are_noise():
    model = Surrogate().fit(torch.cat([X, X[:4]]), torch.cat([wave(X), wave(X[:4]) + 0.1]))
    assert model.noisy


@every_structure
def test_given_noise_is_used_point_by_point(surrogate):
    told, Yvar = Y.clone(), torch.zeros_like(Y)
    told[0, 1], Yvar[0, 1] = 10.0, 100.0
    model = surrogate.fit(X, told, Yvar)
    assert model.noisy
    assert_close(model.posterior(X[1:]).mean, Y[1:], rtol=0, atol=1e-4)
    assert_close(model.posterior(X[:1]).mean, Y[:1], rtol=0, atol=0.1)


@every_structure
def test_a_warm_start_is_as_good_and_leaves_its_source_alone(surrogate):
    first = surrogate.fit(X[:22], Y[:22])
    starts = copy.deepcopy(first.starts)
    truth = columns(wave(TEST), ripple(TEST) - wave(TEST))
    assert errors(surrogate.fit(X, Y, warm=first), TEST, truth).max() < 0.02
    assert first.starts == starts


@every_structure
def test_the_global_random_state_is_left_alone(surrogate):
    state = torch.get_rng_state()
    surrogate.fit(X[:8], Y[:8]).posterior(X)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("convert", [torch.Tensor.float, torch.Tensor.tolist, np.asarray])
def test_any_numbers_are_taken_as_float64(convert):
    mean = Surrogate("matern52").fit(convert(X), convert(Y)).posterior(X.float()).mean
    assert_close(mean, Y, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "value"),
    [("kernels", "cubic"), ("form", "sum"), ("method", "map"), ("outputs", "ICM"), ("terms", 0)],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        Surrogate(**{name: value})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("X", (X[0], Y)),
        ("X", (X * math.nan, Y)),
        ("Y", (X, Y[1:])),
        ("Y", (X, Y * math.inf)),
        ("Yvar", (X, Y, -1.0)),
        ("Yvar", (X, Y, Y[:3].abs())),
    ],
)
def test_bad_data_are_named(name, data):
    with pytest.raises(ValueError, match=f"^{name} must"):
        Surrogate().fit(*data)
