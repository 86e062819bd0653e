"""The shortcuts on designs x nodes, against computing and sorting every node."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import QuantileSet, Scenarios, Surrogate, Tolerances, below
from botorch_feasible.inference.stock import read_model
from botorch_feasible.numerics.cross import cross_pivots
from botorch_feasible.numerics.crossing import around_crossing
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior

BOX = {"a": (0.2, 1), "b": (0, 1), "c": (0, 1)}


def fitted(problem, kernel, function):
    space = problem.input_space
    inputs = space.from_unit(Stream(CPU, 0).sobol(40, space.dim))
    return Surrogate(kernels=(kernel,)).fit(inputs, function(inputs), problem=problem)


def waves(x):
    return torch.stack([(3 * x.sum(-1)).sin(), 1e6 * x[:, 0].log() * x[:, 1]], -1)


@pytest.mark.parametrize("kernel", ["rbf", "anova", "matern52", "matern12"])
@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("function", [waves, lambda x: torch.ones_like(x[:, :2])])
def test_the_mean_under_tolerances_is_that_of_the_model(kernel, relative, function):
    errors = Tolerances(dict.fromkeys("ab", stats.norm(0, 0.02)), relative=relative)
    problem = QuantileSet(BOX, errors, below([0.5, 0.0]), 0.05)
    model = fitted(problem, kernel, function)
    posterior = SetPosterior.of(model, problem).on(problem.uncertainty.nodes(2048, CPU))
    designs = problem.space.from_unit(Stream(CPU, 3).uniform(16, 3))
    exact = read_model(model).mean(posterior.grid.inputs(designs, slice(None)))
    error = (posterior.grid.mean(designs) - exact).square().mean(1).sqrt()
    assert (error <= 5e-3 * exact.std(1).amax(0) + 1e-9).all()


@given(st.integers(1, 6), st.integers(0, 1000))
def test_a_table_is_rebuilt_from_as_many_pivots_as_its_rank(rank, seed):
    stream = Stream(CPU, seed)
    table = stream.normal(12, rank) @ stream.normal(rank, 9)
    rows, columns = cross_pivots(table, 1e-9, 9)
    rebuilt = table[:, columns] @ torch.linalg.solve(table[rows][:, columns], table[rows])
    assert len(rows) == rank
    assert torch.allclose(rebuilt, table)


@pytest.mark.parametrize("alpha", [0.05, 0.25, 0.6, 0.999])
@pytest.mark.parametrize("unevenness", [0, 1, 1000])
def test_the_nodes_around_the_pivot_are_those_of_a_full_sort(alpha, unevenness):
    stream = Stream(CPU, 1)
    scenarios = Scenarios(stream.uniform(400, 1), 1 + unevenness * stream.uniform(400))
    problem = QuantileSet(BOX, scenarios, below(0.0), alpha)
    posterior = SetPosterior.of(fitted(problem, "rbf", lambda x: x.sum(-1)), problem)
    violations = stream.normal(20, 400)
    order = violations.argsort(descending=True)
    pivot = (posterior.nodes.weights[order].cumsum(-1) <= alpha + 1e-12).sum(-1, keepdim=True)
    expected = order.gather(1, (pivot + torch.arange(-3, 4)).clamp(0, 399))
    assert torch.equal(posterior.ranked(violations, 3), expected)


@given(st.integers(0, 1000), st.sampled_from([0, 1e-6, 0.02, 0.5, 0.9999]), st.integers(0, 9))
def test_histograms_find_the_ranks_of_a_full_sort(seed, allowed, reach):
    stream = Stream(CPU, seed)
    weights = (3 * stream.normal(700)).softmax(0)
    normal = stream.normal(3, 700)
    gap = normal + 40 * (normal > 0.3)
    values = torch.cat(
        [normal, (2 * normal).exp(), -normal.exp(), gap, 1e9 + normal, 1e-30 * normal]
    )
    order = values.argsort(descending=True)
    pivot = (weights[order].cumsum(-1) <= allowed).sum(-1, keepdim=True)
    ranks = (pivot + torch.arange(-reach, reach + 1)).clamp(0, 699)
    found = around_crossing(values, weights, allowed, reach)
    assert torch.equal(values.gather(1, found), values.gather(1, order.gather(1, ranks)))


@pytest.mark.parametrize("levels", [[0.0], [7.0], [-1.0, 0.0, 2.0]])
def test_histograms_find_a_quantile_among_ties(levels):
    values = torch.tensor(levels, dtype=torch.float64).repeat(300)[None]
    weights = torch.full_like(values[0], 1 / values.numel())
    assert values[0, around_crossing(values, weights, 0.5, 2)[0, 2]] == values.median()
