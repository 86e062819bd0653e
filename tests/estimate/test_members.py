"""Volumes and samples on known sets, and the manners of every member."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import Estimate, FeasibleSet, above, below, between
from tests.estimate.known import about, bowl, cube, grid, sobol, stock, told


@pytest.fixture(scope="module")
def disc():
    return told(FeasibleSet(cube(2), below(0.09)), bowl).estimate()


@pytest.fixture(scope="module", params=["plug-in", "vorobev", "conservative"])
def any_kind(request, disc):
    return disc if request.param == "plug-in" else getattr(disc, request.param)()


@pytest.mark.parametrize(("dim", "radius"), [(2, 0.3), (3, 0.01), (5, 0.03)])
def test_a_ball_is_measured_and_sampled_uniformly(dim, radius):
    def bump(X):
        return (-bowl(X) / 0.2).exp()

    study = told(FeasibleSet(cube(dim), above(math.exp(-(radius**2) / 0.2))), bump, 16 * dim)
    near = 0.5 + 2 * radius * (sobol(8 * dim, dim, 1) - 0.5)
    study.tell(near, bump(near))
    estimate = study.estimate()
    volume = math.pi ** (dim / 2) / math.gamma(dim / 2 + 1) * radius**dim
    assert estimate.volume == about(volume, rel=0.08)
    designs = estimate.sample(2000)
    assert estimate.contains(designs).all()
    assert len(designs.unique(dim=0)) == 2000
    enclosed = (bowl(designs).sqrt() / radius) ** dim
    assert stats.kstest(enclosed, "uniform").statistic < 0.06
    assert (designs.mean(0) - 0.5).abs().max() < 0.06 * radius


def test_separate_components_are_sampled_by_their_volumes():
    def wells(X):
        return ((X[:, 0] - 0.2) * (X[:, 0] - 0.8) * (0.5 + 2 * X[:, 0])).square() + bowl(X[:, 1:])

    estimate = told(FeasibleSet(cube(2), below(4e-4)), wells, 128).estimate()
    # Each well is an ellipse, whose width along x1 is set by the slope of the product there.
    areas = [math.pi * 4e-4 / (0.6 * (0.5 + 2 * x)) for x in (0.2, 0.8)]
    assert estimate.volume == about(sum(areas), rel=0.08)
    left = (estimate.sample(3000)[:, 0] < 0.5).double().mean()
    assert left == about(areas[0] / sum(areas), abs=0.04)


def test_a_log_scaled_input_is_measured_in_logs():
    problem = FeasibleSet({"rate": (1e-6, 1)}, below(-4), log_scale=["rate"])
    estimate = told(problem, torch.log10, 12).estimate()
    assert estimate.volume == about(1 / 3, rel=0.06)
    assert estimate.sample(2000).log10().median() == about(-5, abs=0.12)


@pytest.mark.parametrize("region", [below(0.2), between(-0.3, 0.4), ~between(-0.3, 0.4)])
def test_a_stock_model_gives_its_own_probabilities_and_error(region):
    X, points = sobol(20, 2), grid(101, 2)
    model = stock(X, (6 * X[:, 0]).sin() * X[:, 1])
    estimate = Estimate(model, FeasibleSet(cube(2), region))
    with torch.no_grad():
        posterior = model.posterior(points[:, None])
    law = stats.norm(posterior.mean.flatten(), posterior.variance.sqrt().flatten())
    p = torch.as_tensor(law.cdf(region.limits[0][1]) - law.cdf(region.limits[0][0]))
    p, inside = 1 - p if region.complement else p, region.contains(posterior.mean[:, 0])
    assert torch.equal(estimate.contains(points), inside)
    assert torch.allclose(estimate.probability(points), p, atol=1e-5)
    assert estimate.volume == about(inside.double().mean(), rel=0.06)
    error = (inside.double() - p).abs().sum() / inside.sum()
    assert estimate.expected_error == about(error, rel=0.25)


def test_a_set_may_fill_the_box():
    estimate = told(FeasibleSet(cube(3), above(-5)), bowl).estimate()
    for kind in (estimate, estimate.vorobev(), estimate.conservative()):
        assert kind.volume == about(1, abs=0.04)
        assert kind.expected_error < 1e-6
    assert torch.allclose(estimate.box(), estimate.problem.bounds, atol=1e-3)


def test_an_empty_estimate_has_no_designs_but_a_nearest():
    problem = FeasibleSet(cube(3), below(-0.25), output_names=["drag"])
    estimate = told(problem, lambda X: bowl(X, 0.3)).estimate()
    for kind in (estimate, estimate.vorobev(), estimate.conservative()):
        assert (kind.volume, kind.expected_error) == (0.0, math.inf)
        assert not kind.contains(sobol(64, 3)).any()
        for call in (lambda e: e.sample(1), Estimate.safest, Estimate.box):
            with pytest.raises(ValueError, match="empty"):
                call(kind)
    design, output, limit, miss = estimate.nearest()
    assert (output, limit, miss) == ("drag", -0.25, pytest.approx(0.25, abs=1e-3))
    assert (design - 0.3).abs().max() < 0.01


@given(st.lists(st.integers(0, 3), max_size=3))
def test_results_have_the_shape_of_the_designs(any_kind, shape):
    x = torch.full((*shape, 2), 0.5)
    inside, probability = any_kind.contains(x), any_kind.probability(x)
    assert (inside.shape, inside.dtype) == (tuple(shape), torch.bool)
    assert (probability.shape, probability.dtype) == (tuple(shape), torch.float64)
    assert inside.all()


def test_designs_may_be_lists_arrays_or_outside_the_box():
    estimate = told(FeasibleSet(cube(2), above(0.09)), bowl).estimate()
    rows = [[0, 1], [0.5, 0.5], [1.01, 0]]
    for x in (rows, np.float32(rows), torch.tensor(rows, requires_grad=True)):
        assert estimate.contains(x).tolist() == [True, False, False]
        assert estimate.probability(x).round().tolist() == [1, 0, 0]


def test_samples_are_in_their_estimate_and_repeat_by_seed(any_kind):
    state = torch.get_rng_state()
    designs = any_kind.sample(300)
    assert any_kind.contains(designs).all()
    assert torch.equal(designs, any_kind.sample(300))
    assert not torch.equal(designs, any_kind.sample(300, seed=1))
    assert any_kind.sample(1).shape == (1, 2)
    assert torch.equal(state, torch.get_rng_state())


def test_an_estimate_cannot_be_changed(any_kind):
    for name in ("volume", "problem", "level", "other"):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(any_kind, name, 1)


def test_an_estimate_outlives_changes_to_its_study_and_model():
    problem, X = FeasibleSet(cube(2), below(0.09)), sobol(30, 2)
    study, model = told(problem, bowl), stock(X, bowl(X))
    estimates = study.estimate(), Estimate(model, problem)
    study.tell([0.5, 0.5], 7.0)
    model.set_train_data(X, bowl(X) + 7)
    model.covar_module.lengthscale = 1e-3
    for estimate in estimates:
        assert estimate.volume == about(math.pi * 0.09, rel=0.08)


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda e: e.contains([0.1, 0.2, 0.3]), ValueError, "x must have 2 columns"),
        (lambda e: e.probability([[0.1, math.nan]]), ValueError, "x must be finite"),
        (lambda e: e.contains("ab"), TypeError, "x must"),
        (lambda e: e.sample(0), ValueError, "n must"),
        (lambda e: e.sample(2.5), TypeError, "n must"),
        (lambda e: e.conservative(95), ValueError, "level"),
        (lambda e: e.box(level=1), ValueError, "level"),
        (lambda e: e.safest(level=math.nan), ValueError, "level"),
        (lambda e: e.safest(0.9), TypeError, "objective"),
        (lambda e: e.safest(lambda x: x.sum()), ValueError, "objective must return one number"),
        (lambda e: e.safest(lambda x: x[:, 0] / 0), ValueError, "objective must be finite"),
        (lambda e: e.failure_probability([0.5, 0.5]), TypeError, "QuantileSet"),
    ],
)
def test_bad_input_is_refused_by_name(disc, call, error, named):
    with pytest.raises(error, match=named):
        call(disc)
