from math import inf

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_feasible.numerics.forecast import BoxForecast
from botorch_feasible.numerics.orthant import log_box_probabilities
from botorch_feasible.numerics.owen import log_band_variance
from tests.numerics.definitions import log_verdicts, tensor


def one_factor(loadings):
    return tensor(np.outer(loadings, loadings) + np.diag(1 - np.square(loadings)))


def exact_probability(lower, upper, loadings):
    """With one common factor, the box's probability is an integral over that factor."""
    z = np.linspace(-9, 9, 20_001)[:, None]
    sd = np.sqrt(1 - np.square(loadings))
    inside, _ = log_verdicts((lower - z * loadings) / sd, (upper - z * loadings) / sd)
    weights = np.exp(-(z[:, 0] ** 2) / 2)
    return np.exp(inside.sum(-1)) @ weights / weights.sum()


@pytest.mark.parametrize("k", [1, 2, 3, 13])
@pytest.mark.parametrize("depth", [0.5, 2.0, 5.0])
def test_both_verdicts_match_quadrature(k, depth):
    rng = np.random.default_rng(k)
    loadings, upper = rng.uniform(-0.9, 0.9, k), depth + rng.uniform(0, 1, k)
    lower = np.where(np.arange(k) % 3 == 1, -upper - 0.5, -inf)
    p = exact_probability(lower, upper, loadings)
    found = log_box_probabilities(tensor(lower), tensor(upper), one_factor(loadings))
    assert [value.item() for value in found] == pytest.approx(np.log([p, 1 - p]), abs=0.02)


@pytest.mark.parametrize("h", [-1e9, -40.0, 40.0])
def test_far_tails_of_independent_components(h):
    inside, outside = log_verdicts(-inf, h)
    found = log_box_probabilities(tensor([-inf] * 2), tensor([h] * 2), one_factor([0, 0]))
    exact = 2 * inside if h < 0 else np.log(2) + outside
    assert min(found).item() == pytest.approx(exact, rel=1e-5)


def test_singular_correlation():
    found = log_box_probabilities(tensor([-inf] * 2), tensor([1.0, 0.5]), one_factor([1, -1]))[0]
    assert found.item() == pytest.approx(log_verdicts(-0.5, 1.0)[0], abs=0.01)


@given(st.integers(0, 1000))
def test_a_box_does_not_depend_on_its_batch(seed):
    upper = tensor(np.random.default_rng(seed).normal(3, 4, (2, 3, 4)))
    lower, correlation = upper - 9, one_factor([0.9, -0.5, 0.3, 0.7])
    together = log_box_probabilities(lower, upper, correlation)[0]
    alone = log_box_probabilities(lower[1, 2], upper[1, 2], correlation)[0]
    assert together[1, 2].item() == pytest.approx(alone.item())


@pytest.mark.parametrize(("lower", "upper"), [(-inf, -2.0), (-inf, 2.5), (0.2, 0.9)])
@pytest.mark.parametrize("share", [1e-6, 0.4, 0.99])
def test_forecast_of_one_output_matches_the_closed_form(lower, upper, share):
    lower, upper = tensor([[lower]] * 8), tensor([[upper]] * 8)
    forecast = BoxForecast(lower, upper, torch.ones(8, 1, 1, dtype=torch.float64))
    found = forecast.log_variance(share * forecast.correlation[None]).exp().mean().log()
    exact = log_band_variance(lower[0], upper[0], tensor([share]))
    assert found.item() == pytest.approx(exact.item(), abs=0.02)
