"""Correlated laws, against the closed forms of normal and lognormal ones."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import Correlated, MeanSet, QuantileSet, Study, below
from botorch_feasible.numerics.devices import CPU

BOUNDS = {"x": (0, 1)}
THREE = dict.fromkeys("abc", stats.norm())


def pair(rho, first, second=None):
    return Correlated({"a": first, "b": second or first}, [[1, rho], [rho, 1]])


def pose(uncertain, alpha):
    if alpha is None:
        return MeanSet(BOUNDS, uncertain, below(0))
    return QuantileSet(BOUNDS, uncertain, below(0), alpha)


def nodes_of(uncertain, alpha, size):
    return pose(uncertain, alpha).uncertainty.nodes(size, CPU)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (0.5, r"3 x 3.*shape \(\)"),
        (np.eye(2), r"3 x 3.*\['a', 'b', 'c'\].*shape \(2, 2\)"),
        ([[1, 0, 0], [0, 1], [0, 0, 1]], "row 1 has shape"),
        ([[1, 0, 0], [0, 1, math.nan], [0, 0, 1]], "finite.*'b' with 'c'"),
        ([[1, 0, 0], [0.4, 1, 0], [0, 0, 1]], "symmetric.*'a' with 'b' is 0, and 0.4"),
        ([[1, 0, 0], [0, 4, 2], [0, 2, 9]], "covariance.*'b' with 'b' is 4"),
        ([[1, 0, 40], [0, 1, 0], [40, 0, 1]], "between -1 and 1.*'a' with 'c' is 40"),
        ([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], "semi-definite.*-0.8"),
        (1.51 * np.eye(3) - 0.51, "semi-definite.*-0.02"),
    ],
)
def test_what_is_no_correlation_matrix_is_refused_with_the_reason(matrix, message):
    with pytest.raises(ValueError, match=message):
        Correlated(THREE, matrix)


def test_a_frame_is_read_by_its_names():
    matrix = np.array([[1, 0.1, 0.2, 0], [0.1, 1, 0.3, 0], [0.2, 0.3, 1, 0], [0, 0, 0, 1]])
    frame = pd.DataFrame(matrix, index=list("abcz"), columns=list("abcz"))
    shuffled = frame.loc[list("czab"), list("czab")]
    unlabelled = pd.DataFrame(matrix[:3, :3])
    for table in (shuffled[list("bazc")], shuffled.reset_index(drop=True), unlabelled):
        np.testing.assert_allclose(Correlated(THREE, table).correlation, matrix[:3, :3])
    for table in (frame.drop(columns="b"), frame.rename(index={"z": "a"})):
        with pytest.raises(ValueError, match=r"one row and one column for each of \['a', 'b', 'c'"):
            Correlated(THREE, table)


def test_a_singular_matrix_may_be_typed_with_two_decimals():
    typed = [[1, 0, 0.71], [0, 1, 0.71], [0.71, 0.71, 1]]
    a, b, c = nodes_of(Correlated(THREE, typed), 0.05, 256).values.T
    np.testing.assert_allclose(c, (a + b) / math.sqrt(2), atol=0.01)


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 5))
def test_the_scores_of_nodes_have_the_matrix_of_any_rank(seed, count, rank):
    factor = np.random.default_rng(seed).standard_normal((count, rank))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    source = Correlated({f"v{j}": stats.expon() for j in range(count)}, factor @ factor.T)
    problem = pose(source, 0.05)
    values = problem.uncertainty.nodes(4096, CPU).values
    scores = stats.norm.ppf(stats.expon.cdf(values))
    assert source.unit_dim == min(count, rank)
    np.testing.assert_allclose(scores.T @ scores / len(scores), factor @ factor.T, atol=0.01)


@pytest.mark.parametrize(("alpha", "precision"), [(0.05, 0.01), (1e-3, 0.03), (1e-4, 0.06)])
@pytest.mark.parametrize("rho", [-1, -0.9, 0, 0.9, 1])
def test_the_tail_of_a_product_of_lognormals_has_its_probability(rho, alpha, precision):
    problem = pose(pair(rho, stats.lognorm(0.5), stats.lognorm(0.2)), alpha)
    nodes = problem.uncertainty.nodes(65536, CPU)
    sd = math.sqrt(0.5**2 + 0.2**2 + 2 * rho * 0.5 * 0.2)
    beyond = nodes.values.prod(-1) > stats.lognorm(sd).isf(alpha)
    low, high = problem.input_bounds[:, 1:]
    assert float(nodes.weights[beyond].sum()) == pytest.approx(alpha, rel=precision)
    assert ((low <= nodes.values) & (nodes.values <= high)).all()


@pytest.mark.parametrize("rho", [-0.9, 0.9, 1])
def test_the_mean_of_a_product_of_lognormals(rho):
    nodes = nodes_of(pair(rho, stats.lognorm(0.5)), None, 4096)
    mean = float(nodes.weights @ nodes.values.prod(-1))
    assert mean == pytest.approx(math.exp(0.25 * (1 + rho)), rel=3e-3)


def test_discrete_laws_keep_their_values_and_follow_the_copula():
    nodes = nodes_of(pair(0.6, stats.bernoulli(0.5)), 0.05, 4096)
    assert nodes.values.unique().tolist() == [0, 1]
    both = float(nodes.weights @ nodes.values.prod(-1))
    assert both == pytest.approx(1 / 4 + math.asin(0.6) / (2 * math.pi), abs=2e-3)


def test_a_worst_case_holds_the_rare_corners_too():
    source = pair(0.99, stats.uniform())
    assert nodes_of(source, 0, 64).values[:4].tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
    measuring = pose(source, 0).with_alpha(0.05).uncertainty.nodes(64, CPU)
    assert np.corrcoef(measuring.values.T)[0, 1] > 0.98
    with pytest.raises(ValueError, match="singular"):
        pose(pair(1, stats.uniform()), 0)


def test_a_multivariate_normal_is_a_source():
    mean, covariance = [1e3, -2e-3], [[4e4, -0.1], [-0.1, 1e-6]]
    problem = pose(stats.multivariate_normal(mean, np.array(covariance), allow_singular=True), None)
    values = problem.uncertainty.nodes(4096, CPU).values
    assert problem.row_names == ("x", "s1", "s2")
    np.testing.assert_allclose(values.mean(0), mean, rtol=1e-3)
    np.testing.assert_allclose(np.cov(values.T), covariance, rtol=1e-2)


def test_a_study_calls_where_the_law_is_and_finds_the_risk():
    # The difference is what fails, so the corners that the law excludes are the most tempting.
    problem = QuantileSet(BOUNDS, pair(0.98, stats.norm(5, 1)), below(0.8), 0.05)
    study = Study(problem, seed=0)
    study.run(lambda x, s: x[0] + s[0] - s[1], 16, tolerance=0, progress=False)
    difference, estimate = stats.norm(0, 0.2), study.estimate()
    assert (study.X[:, 1] - study.X[:, 2]).abs().max() < difference.isf(1e-5)
    assert estimate.volume == pytest.approx(0.8 - difference.isf(0.05), abs=0.01)
    risk = estimate.failure_probability(torch.tensor([[0.6]]))
    assert float(risk.mean) == pytest.approx(difference.sf(0.2), rel=0.05)
