"""Nodes are refined until the set stops moving, and what is left counts as error."""

import pytest
import torch
from scipy import stats

from botorch_feasible import Estimate, MeanSet, QuantileSet, Surrogate, below
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior


def linear_estimate(problem):
    """Of x + the sum of the uncertain inputs, which the model reproduces to rounding."""
    X = problem.input_space.from_unit(Stream(CPU, 0).sobol(64, problem.input_space.dim))
    model = Surrogate("quadratic").fit(X, X.sum(-1), problem=problem)
    return Estimate(model, problem), SetPosterior.of(model, problem)


def edge(contains):
    x = torch.linspace(0, 1, 20_001, dtype=torch.float64)[:, None]
    return float(contains(x).double().mean())


@pytest.mark.parametrize(("alpha", "slack"), [(0.05, 0.002), (1e-3, 0.004), (1e-4, 0.008)])
def test_the_quantile_of_three_normal_inputs_is_found_on_fine_nodes(alpha, slack):
    laws = {name: stats.norm(0, 3**-0.5) for name in "rst"}
    problem = QuantileSet({"x": (0, 1)}, laws, below(0.5 + stats.norm.isf(alpha)), alpha)
    estimate, coarse = linear_estimate(problem)
    miss = abs(edge(estimate.contains) - 0.5)
    assert miss < slack
    assert miss < abs(edge(coarse.contains) - 0.5)
    assert estimate.expected_error > miss / 0.5 / 5


def test_a_monotone_simulator_of_one_input_is_exact_on_few_nodes():
    law = stats.gamma(2)
    problem = QuantileSet({"x": (0, 1)}, {"s": law}, below(0.3 + law.isf(0.07)), 0.07)
    assert edge(linear_estimate(problem)[1].contains) == pytest.approx(0.3, abs=1e-3)


def test_the_mean_of_skewed_inputs_is_found_on_fine_nodes():
    problem = MeanSet({"x": (0, 1)}, {"s": stats.expon(), "t": stats.expon()}, below(2.4))
    assert edge(linear_estimate(problem)[0].contains) == pytest.approx(0.4, abs=1e-3)
