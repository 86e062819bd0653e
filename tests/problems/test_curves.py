import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

from botorch_feasible.problems import Curves, MeanSet, QuantileSet, below


def walks(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).cumsum(-1)


def pose(curves):
    return MeanSet({"x": (0, 1)}, curves, below(0))


def rows_of(values):
    values = torch.as_tensor(values, dtype=torch.float64).flatten(1)
    return torch.column_stack([torch.full((len(values),), 0.5), values])


@pytest.mark.parametrize("power", [1, 3])
def test_brownian_motion_has_its_known_eigenvalues_on_any_grid(power):
    times = np.linspace(0, 1, 400) ** power
    # These 2 x 399 curves have exactly Brownian motion's covariance, with no sampling error.
    steps = np.sqrt(399 * np.diff(times))[:, None] * np.triu(np.ones((399, 400)), 1)
    curves = Curves(np.vstack([steps, -steps]), times, n_components=5)
    exact = 1 / ((np.arange(5) + 0.5) * math.pi) ** 2
    np.testing.assert_allclose(curves.eigenvalues, exact, rtol=2e-3)
    assert curves.missed == pytest.approx(1 - exact.sum() / 0.5, rel=0.01)


@pytest.mark.parametrize("shape", [(40, 30), (300, 400)])
def test_coordinates_are_centred_and_uncorrelated_under_the_weights(shape):
    weights = np.random.default_rng(1).uniform(size=shape[0])
    curves = Curves(walks(*shape), weights=weights, n_components=6)
    z, w = curves.coordinates, curves.weights
    torch.testing.assert_close(w @ z, torch.zeros(6, dtype=torch.float64))
    torch.testing.assert_close((z.T * w) @ z, curves.eigenvalues.diag(), rtol=1e-6, atol=1e-6)


def test_all_the_coordinates_keep_the_distance_between_curves():
    values, times = walks(8, 20), np.sort(np.random.default_rng(1).uniform(0, 50, 20))
    z = Curves(values, times, n_components=8).coordinates
    squared = integrate.trapezoid((values[:, None] - values) ** 2, times)
    np.testing.assert_allclose((z[:, None] - z).square().sum(-1), squared, atol=1e-9)


def test_a_weight_of_two_is_a_repeated_curve():
    values = walks(10, 30)
    weighted, repeated = Curves(values, weights=[2] + [1] * 9), Curves(values[[*range(10), 0]])
    torch.testing.assert_close(weighted.coordinates, repeated.coordinates[:10])


def test_the_number_of_components_follows_the_data():
    shapes = np.sin(np.arange(1, 4)[:, None] * np.linspace(0, math.pi, 50))
    smooth = Curves(np.random.default_rng(0).standard_normal((60, 3)) @ shapes)
    rough = Curves(walks(60, 200))
    assert (smooth.n_components, smooth.missed) == (3, 0)
    assert rough.n_components == 12
    assert 0.005 < rough.missed < 0.05


def test_the_units_of_channels_do_not_matter():
    values = walks(30, 3, 20)
    values[:, 2] = 7
    scaled = values * np.array([1e6, 1e-6, 1])[:, None]
    torch.testing.assert_close(Curves(values).coordinates, Curves(scaled).coordinates)


def test_the_simulator_gets_an_original_curve_with_its_channels():
    values = walks(30, 2, 20)
    problem = pose(Curves(values, n_components=3))
    assert problem.input_bounds.shape == (2, 4)
    row = problem.decode(problem.input_bounds.mean(0))
    _, curve = problem.arguments(row)
    assert row.shape == (41,)
    assert any(np.array_equal(curve, listed) for listed in values)


@given(st.integers(1, 30), st.integers(1, 12), st.integers(1, 4), st.integers(0, 99))
def test_a_listed_curve_survives_the_round_trip(count, length, components, seed):
    # Curves of zeros and ones tie and repeat often.
    values = np.random.default_rng(seed).integers(0, 2, (count, length))
    curves = Curves(values, n_components=min(components, count, length))
    problem, rows = pose(curves), rows_of(values)
    torch.testing.assert_close(problem.encode(rows)[:, 1:], curves.coordinates, rtol=0, atol=1e-12)
    assert torch.equal(problem.decode(problem.encode(rows)), rows)


def test_curves_that_tie_in_the_kept_coordinates_stay_apart():
    values = [[0, a, b, 0] for a in (-9, 9) for b in (-1, 0, 1)]
    curves = Curves(values, n_components=1)
    problem, rows = pose(curves), rows_of(values)
    assert torch.equal(problem.decode(problem.encode(rows)), rows)
    assert torch.pdist(curves.coordinates).min() > 1e-8


def test_a_rounded_curve_is_the_listed_one_and_a_new_curve_is_not():
    values = walks(20, 30)
    curves = Curves(values)
    rounded = torch.tensor(
        [[float(f"{v:.5g}") for v in row] for row in values], dtype=torch.float64
    )
    assert torch.equal(curves.encode(rounded), curves.coordinates)
    for offset in (0, 1e7):
        between = torch.tensor(values[:2].mean(0) + offset)
        curves = Curves(values + offset)
        torch.testing.assert_close(curves.encode(between), curves.coordinates[:2].mean(0))


def test_decode_takes_the_curve_that_is_nearest_as_a_function():
    curves = Curves(walks(50, 40))
    wanted = torch.tensor(np.random.default_rng(1).standard_normal((20, 12)))
    nearest = torch.cdist(wanted, curves.coordinates).argmin(-1)
    assert torch.equal(curves.decode(wanted), curves.values[nearest])


@pytest.mark.parametrize(
    "values",
    [np.tile(walks(1, 9), (7, 1)), np.full((7, 9), 0.1), np.arange(7)[:, None] * np.ones(9)],
    ids=["identical", "all one number", "each constant"],
)
@pytest.mark.parametrize("n_components", [None, 3])
def test_identical_or_constant_curves_work(values, n_components):
    curves = Curves(values, n_components=n_components)
    problem = QuantileSet({"x": (0, 1)}, curves, below(0), alpha=0)
    low, high = problem.input_bounds
    assert (low < high).all()
    assert (curves.n_components, curves.missed) == (n_components or 1, 0)
    assert (curves.coordinates[:, 1:] == 0).all()
    assert torch.equal(problem.decode(problem.encode(rows_of(values))), rows_of(values))


def test_a_curve_of_weight_zero_is_never_proposed():
    values = walks(5, 9)
    curves = Curves(values, weights=[0, 1, 1, 1, 1])
    first = torch.tensor(values[0])
    assert not torch.equal(curves.decode(curves.encode(first)), first)


def test_neither_the_values_nor_the_random_state_are_touched():
    values = torch.tensor(walks(300, 300))
    before, state = values.clone(), torch.get_rng_state()
    curves = Curves(values)
    assert torch.equal(values, before)
    assert torch.equal(torch.get_rng_state(), state)
    values.zero_()
    assert torch.equal(curves.values, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [[1, 2, 3], [1, 2, 3], [1, 2]]}, r"row 2 has shape \(2,\)"),
        ({"values": [[1, 2], [1, 2, 3], [1, 2, 3]]}, "row 0"),
        ({"values": np.array([np.ones(3), np.ones(2), np.ones(3)], dtype=object)}, "row 1"),
        ({"values": [[[1, 2], [3, 4]], [[1, 2], [3]]]}, "row 1 is ragged"),
        ({"values": [[1, 2], [1, math.nan]]}, "row 1 has a NaN"),
        ({"values": [[[1, 2], [3, 4]], [[1, 2], [3, math.inf]]]}, "row 1"),
        ({"values": [1, 2, 3]}, "N x T"),
        ({"values": np.empty((0, 3))}, "N x T"),
        ({"times": [0, 1, 1]}, "increase; row 2"),
        ({"times": [0, math.nan, 1]}, "increase; row 1"),
        ({"times": [0, 1]}, "times needs one entry"),
        ({"weights": [1, -1, 1, 1]}, "row 1"),
        ({"n_components": 0}, "n_components"),
        ({"n_components": 4}, "at most 3"),
    ],
)
def test_bad_curves_are_refused_with_the_fault(arguments, message):
    with pytest.raises(ValueError, match=message):
        Curves(**{"values": walks(4, 3), **arguments})


def test_a_told_curve_of_the_wrong_length_is_refused_with_its_row():
    problem = pose(Curves(walks(4, 3)))
    with pytest.raises(ValueError, match=r"row 1 has shape \(3,\), not \(4,\)"):
        problem.check_rows([[0.5, 1, 2, 3], [0.5, 1, 2], [0.5, 1, 2]])
    with pytest.raises(ValueError, match=r"4 columns \(1 for the design.*row 0 has 3"):
        problem.check_rows(np.ones((2, 3)))
