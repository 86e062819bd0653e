"""Estimates under uncertain inputs, against sample paths and closed forms."""

import numpy as np
import pytest
import torch
from scipy import stats

from botorch_feasible import Estimate, QuantileSet, Scenarios, below, between
from tests.estimate.known import about, cube, grid, paths, sobol, stock, told


def on_scenarios(designs, values):
    return torch.cat(
        [designs[:, None].expand(-1, len(values), -1), values.expand(len(designs), -1, -1)], -1
    )


def total(X):
    return X.sum(-1)


@pytest.fixture(scope="module", params=["one face", "two outputs", "many scenarios"])
def vague(request):
    """An estimate, designs, and their failure probabilities along independent paths."""
    X, designs = sobol(24, 3), grid(41, 1)
    values = sobol(400 if request.param == "many scenarios" else 40, 2, seed=1)
    Y = torch.stack([2 * X[:, 0] + X[:, 1] * X[:, 2] - 1, X[:, 1] - X[:, 2] - X[:, 0] / 3], -1)
    region = between([-9, -1], [0.7, 0.8]) if request.param == "two outputs" else below(0.7)
    model = stock(X, Y[:, : region.n_outputs], length=0.8)
    estimate = Estimate(model, QuantileSet(cube(1), Scenarios(values), region, alpha=0.1))
    good = region.contains(paths(model, on_scenarios(designs, values), 1500))
    return estimate, designs, 1 - good.double().mean(-1)


def test_probability_and_expected_error_agree_with_sample_paths(vague):
    estimate, designs, failing = vague
    p, inside = (failing <= 0.1 + 1e-9).double().mean(0), estimate.contains(designs).double()
    assert ((p > 0.1) & (p < 0.9)).sum() >= 2
    assert (estimate.probability(designs) - p).abs().max() < 0.08
    assert estimate.expected_error == about((inside - p).abs().sum() / inside.sum(), rel=0.3)


def test_failure_probability_agrees_with_sample_paths(vague):
    estimate, designs, failing = vague
    mean, sd, lower, upper = estimate.failure_probability(designs, level=0.9)
    # Of 400 scenarios about a hundred are drawn, which measure a share to about 0.04.
    assert (mean - failing.mean(0)).abs().max() < 0.04
    assert (sd - failing.std(0)).abs().max() < 0.03
    assert (lower - failing.quantile(0.05, dim=0)).abs().max() < 0.06
    assert (upper - failing.quantile(0.95, dim=0)).abs().max() < 0.06


def test_weighted_scenarios_count_exactly():
    scenarios = Scenarios([[0.0], [0.2], [0.4], [0.7]], weights=[0.5, 0.45, 0.03, 0.02])
    for alpha, edge in [(0.05, 0.8), (0.049, 0.6), (0.02, 0.6), (0, 0.3)]:
        estimate = told(QuantileSet(cube(1), scenarios, below(1), alpha), total, 16).estimate()
        assert estimate.contains([[edge - 0.002], [edge + 0.002]]).tolist() == [True, False]
        assert estimate.volume == about(edge, rel=0.06)
        failure = estimate.failure_probability([[0.1], [0.5], [0.7], [0.9]])
        assert failure.mean.tolist() == pytest.approx([0, 0.02, 0.05, 0.5], abs=1e-9)


def test_a_hundred_thousand_scenarios_give_their_own_quantile():
    values = np.random.default_rng(0).beta(2, 5, size=(100_000, 2)) / 2
    problem = QuantileSet(cube(1), Scenarios(values), below(1), alpha=0.05)
    estimate = told(problem, total, 32).estimate()
    edge = 1 - np.quantile(values.sum(-1), 0.95)
    assert estimate.contains([[edge - 2e-4], [edge + 2e-4]]).tolist() == [True, False]
    assert estimate.volume == about(edge, rel=0.06)
    failure = estimate.failure_probability([0.8])
    assert failure.mean == about((values.sum(-1) > 0.2).mean(), abs=1e-3)


def test_alpha_zero_is_the_worst_corner():
    law = stats.uniform(0, 0.25)
    problem = QuantileSet(cube(1), {"a": law, "b": law}, below(1), alpha=0)
    estimate = told(problem, total, 32).estimate()
    assert estimate.contains([[0.498], [0.502]]).tolist() == [True, False]
    assert 0.48 < estimate.box()[1] <= 0.5
    assert 0.48 < estimate.conservative().sample(500).max() <= 0.5
    # The sum of the two is triangular, whatever nodes the worst case needed.
    failure = estimate.failure_probability([[0.4], [0.625], [0.75]])
    assert failure.mean.tolist() == pytest.approx([0, 0.125, 0.5], abs=0.01)


def test_failure_probability_of_a_continuous_law_keeps_shapes_and_the_box():
    problem = QuantileSet(cube(1), {"s": stats.norm(0, 0.2)}, below(1), alpha=0.05)
    estimate = told(problem, total, 24).estimate()
    x = grid(6, 1).view(2, 3, 1)
    failure = estimate.failure_probability(x)
    assert np.allclose(failure.mean, stats.norm.sf(1, x[..., 0], 0.2), atol=2e-3)
    assert (failure.lower <= failure.upper).all()
    assert estimate.failure_probability(x[:0]).sd.shape == (0, 3)
    with pytest.raises(ValueError, match="within the bounds"):
        estimate.failure_probability([1.5])
