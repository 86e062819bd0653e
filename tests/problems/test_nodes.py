"""Nodes against the exact probabilities and moments of their laws."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.problems import MeanSet, QuantileSet, Scenarios, Tolerances, below
from botorch_feasible.problems.nodes import thin


def nodes_of(uncertain, alpha, size):
    if alpha is None:
        return MeanSet({"x": (0, 1)}, uncertain, below(0)).uncertainty.nodes(size, CPU)
    return QuantileSet({"x": (0, 1)}, uncertain, below(0), alpha).uncertainty.nodes(size, CPU)


def upper_quantile(values, weights, alpha):
    order = values.argsort(descending=True)
    return float(values[order][(weights[order].cumsum(0) > alpha).nonzero()[0]])


@pytest.mark.parametrize("alpha", [0.6, 0.05, 1e-3, 1e-4])
@pytest.mark.parametrize("law", [stats.norm(3, 2), stats.lognorm(1), stats.beta(7.5, 1.9)])
def test_both_quantiles_of_one_law_are_exact(law, alpha):
    nodes = nodes_of({"s": law}, alpha, 512)
    s = nodes.values[:, 0]
    assert upper_quantile(s, nodes.weights, alpha) == pytest.approx(law.isf(alpha))
    assert -upper_quantile(-s, nodes.weights, alpha) == pytest.approx(law.ppf(alpha))


@pytest.mark.parametrize(("alpha", "precision"), [(0.05, 0.01), (1e-3, 0.06), (1e-4, 0.12)])
@pytest.mark.parametrize("dim", [2, 3, 5])
def test_the_tail_of_a_sum_of_normals_has_its_probability(dim, alpha, precision):
    nodes = nodes_of({f"s{i}": stats.norm() for i in range(dim)}, alpha, 65536)
    beyond = nodes.values.sum(-1) > stats.norm.isf(alpha) * dim**0.5
    assert float(nodes.weights[beyond].sum()) == pytest.approx(alpha, rel=precision)


@pytest.mark.parametrize("alpha", [1e-3, 1e-4])
def test_the_corner_of_two_uniform_laws_has_its_probability(alpha):
    nodes = nodes_of({"s": stats.uniform(), "t": stats.uniform()}, alpha, 4096)
    beyond = nodes.values.sum(-1) > 2 - (2 * alpha) ** 0.5
    assert float(nodes.weights[beyond].sum()) == pytest.approx(alpha, rel=0.1)


def test_the_worst_case_sees_every_corner_and_the_interior():
    nodes = nodes_of({f"s{i}": stats.beta(5, 5) for i in range(3)}, 0, 256)
    on_face = (nodes.values == 0) | (nodes.values == 1)
    assert len(nodes.values[on_face.all(-1)].unique(dim=0)) == 8
    assert set(on_face.sum(-1).tolist()) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        (stats.gamma(3), 3),
        (stats.poisson(4), 4),
        (stats.Normal(mu=2, sigma=1), 2),
        (torch.distributions.Exponential(0.5), 2),
        (torch.distributions.LogNormal(0.0, 0.5), np.exp(0.125)),
        (torch.distributions.Uniform(1.0, 4.0), 2.5),
    ],
)
@pytest.mark.parametrize("others", [{}, {"t": stats.norm()}])
def test_means_of_scipy_and_torch_laws(law, mean, others):
    nodes = nodes_of({"s": law, **others}, None, 1024)
    assert nodes.values.dtype == torch.float64
    assert float(nodes.weights @ nodes.values[:, 0]) == pytest.approx(mean, rel=2e-3)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40).filter(any))
def test_a_short_list_is_its_own_nodes(weights):
    nodes = nodes_of(Scenarios(np.arange(len(weights)), weights), 0, 64)
    shares = (
        torch.zeros(len(weights)).double().index_add(0, nodes.values[:, 0].long(), nodes.weights)
    )
    assert nodes.exact
    assert (nodes.weights > 0).all()
    np.testing.assert_allclose(shares, np.array(weights) / sum(weights))


@pytest.mark.parametrize("alpha", [0.05, 1e-3])
def test_a_long_list_is_thinned_without_losing_its_tail(alpha):
    values = np.random.default_rng(0).standard_normal((100_000, 2))
    nodes = nodes_of(Scenarios(values), alpha, 4096)
    beyond = nodes.values[:, 0] > np.quantile(values[:, 0], 1 - alpha)
    assert (len(nodes), nodes.exact) == (4096, False)
    assert float(nodes.weights[beyond].sum()) == pytest.approx(alpha, rel=0.2)


def test_tolerances_and_weighted_scenarios_are_independent():
    uncertain = [Tolerances({"x": stats.norm(0, 0.1)}), Scenarios([1, 2, 3], [1, 1, 2])]
    nodes = nodes_of(uncertain, 0.05, 1024)
    error, scenario = nodes.values.T
    assert float(nodes.weights[(error > 0) & (scenario == 3)].sum()) == pytest.approx(
        0.25, abs=0.01
    )


@given(
    st.sampled_from([None, 0, 1e-4, 0.01, 0.05, 0.5, 0.99]),
    st.integers(1, 4),
    st.integers(16, 300),
)
def test_nodes_are_a_law_inside_the_input_box(alpha, dim, size):
    laws = {f"s{i}": stats.uniform(i, 2) if alpha == 0 else stats.t(3) for i in range(dim)}
    nodes = nodes_of(laws, alpha, size)
    posed = QuantileSet({"x": (0, 1)}, laws, below(0), 0.05 if alpha is None else alpha)
    low, high = posed.input_bounds[:, 1:]
    assert ((low <= nodes.values) & (nodes.values <= high)).all()
    assert (nodes.weights >= 0).all()
    assert float(nodes.weights.sum()) == pytest.approx(1)


def test_thinning_keeps_the_important_nodes_and_the_total():
    importance = torch.ones(4096, dtype=torch.float64)
    importance[-10:] = 1e3
    index, stands_for = thin(importance, 256)
    assert set(range(4086, 4096)) <= set(index[stands_for == 1].tolist())
    assert float(stands_for.sum()) == pytest.approx(4096, rel=0.01)
