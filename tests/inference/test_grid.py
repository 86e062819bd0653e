"""The shortcuts on designs x nodes, against computing and sorting every node."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import QuantileSet, Scenarios, Surrogate, Tolerances, below
from botorch_feasible.inference.process import Prior
from botorch_feasible.inference.stock import read_model
from botorch_feasible.numerics.cross import cross_pivots
from botorch_feasible.numerics.crossing import around_crossing
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.optimize import with_gradient
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Nodes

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


def errors_of(posterior, designs):
    """Of the grid's mean at each design, as shares of its spread over the nodes."""
    exact = posterior.kriging.mean(posterior.grid.inputs(designs, slice(None)))
    return (posterior.grid.mean(designs) - exact).square().mean(1).sqrt() / exact.std(1)


def test_a_smooth_mean_under_tolerances_takes_few_kernel_rows(monkeypatch):
    problem = QuantileSet(
        BOX, Tolerances(dict.fromkeys(BOX, stats.norm(0, 0.02))), below(0.5), 0.05
    )
    posterior = SetPosterior.of(fitted(problem, "rbf", lambda x: waves(x)[:, 0]), problem)
    fine = posterior.on(problem.uncertainty.nodes(4096, CPU))
    designs, sizes = problem.space.from_unit(Stream(CPU, 3).uniform(64, 3)), []
    assert errors_of(fine, designs).median() < 2e-3
    table = Prior.correlation

    def counted(*arguments):
        sizes.append((result := table(*arguments)).numel())
        return result

    monkeypatch.setattr(Prior, "correlation", counted)
    fine.widened(torch.tensor([2.0], dtype=torch.float64)).grid.mean(designs)
    assert 0 < sum(sizes) <= len(designs) * (40 + 128)


def test_detail_near_the_calls_is_not_interpolated_away():
    errors = Tolerances(dict.fromkeys(BOX, stats.norm(0, 0.005)))
    problem, stream = QuantileSet(BOX, errors, below(0.5), 0.05), Stream(CPU, 0)
    crowded = problem.space.from_unit(0.6 + 0.01 * stream.sobol(60, 3))
    inputs = torch.cat([problem.space.from_unit(stream.sobol(20, 3)), crowded])
    bump = 0.001 * (-(inputs - crowded.mean(0)).square().sum(-1) / 0.003**2).exp()
    surrogate = Surrogate(kernels=("matern52",), warp=False)
    model = surrogate.fit(inputs, inputs.sum(-1) + bump, torch.zeros(80), problem=problem)
    designs = problem.space.from_unit(0.6 + 0.01 * stream.uniform(32, 3))
    assert errors_of(SetPosterior.of(model, problem), designs).median() < 5e-3


def test_nodes_far_from_an_earlier_grids_are_not_extrapolated_to():
    problem = QuantileSet(
        BOX, Tolerances(dict.fromkeys(BOX, stats.norm(0, 0.01))), below(0.5), 0.05
    )
    posterior = SetPosterior.of(fitted(problem, "rbf", lambda x: waves(x)[:, 0]), problem)
    nodes = problem.uncertainty.nodes(1024, CPU)
    wide = posterior.on(Nodes(15 * nodes.values, nodes.weights))
    designs = problem.space.from_unit(Stream(CPU, 3).uniform(16, 3))
    assert errors_of(wide, designs).max() < 5e-3


def test_the_slope_of_a_bound_is_the_quantiles_and_not_one_nodes():
    laws = {"s": stats.norm(), "t": stats.norm()}
    problem = QuantileSet({"a": (-1, 1)}, laws, below(1.0), 0.3)
    model = fitted(problem, "quadratic", lambda x: x[:, 1] + x[:, 0] * x[:, 2])
    designs = torch.linspace(-0.9, 0.9, 40, dtype=torch.float64)[:, None]
    posterior = SetPosterior.of(model, problem)
    slopes = with_gradient(lambda x: posterior.upper_bound(x, 0.0), designs)[1]
    expected = stats.norm.isf(0.3) * designs / (1 + designs**2).sqrt()
    assert (slopes - expected).square().mean().sqrt() < 0.25  # one node's is off by about 0.9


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
