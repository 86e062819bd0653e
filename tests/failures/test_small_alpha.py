"""Quantile sets far in a tail, on models that are nearly exact."""

from functools import cache

import pytest
import torch
from scipy import stats
from scipy.stats import norm

from botorch_feasible import Estimate, QuantileSet, Study, Surrogate, Tolerances, below, between
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.test_functions import RareLoad

QUICK = Surrogate(kernels=("quadratic",), warp=False)


def model_of(problem, function, calls):
    X = problem.spread(Stream(CPU, 0).sobol(calls, problem.unit_dim))
    return QUICK.fit(X, function(X), problem=problem)


@cache
def turning(loads, alpha):
    """Loads with the factors t, 1 - t, 1/2, 1/2 and so on, against the capacity c."""
    laws = {f"s{j}": norm() for j in range(loads)}
    problem = QuantileSet({"t": (0, 1), "c": (0, 12)}, laws, below(0), alpha)
    model = model_of(problem, lambda X: (factors(X, loads) * X[:, 2:]).sum(-1) - X[:, 1], 80)
    return Estimate(model, problem)


def factors(x, loads):
    return torch.column_stack([x[:, 0], 1 - x[:, 0], *[x[:, 0] * 0 + 0.5] * (loads - 2)])


def on_the_plane(loads, indices):
    x = torch.linspace(0, 1, len(indices)).double()[:, None]
    return torch.column_stack([x, x.new_tensor(indices) * factors(x, loads).norm(dim=-1)])


@pytest.mark.parametrize(("loads", "alpha"), [(3, 1e-7), (8, 1e-5)])
def test_the_boundary_lies_at_the_quantile_whichever_way_the_loads_turn(loads, alpha):
    estimate, index = turning(loads, alpha), norm.isf(alpha)
    assert estimate.contains(on_the_plane(loads, [index + 0.02] * 9)).all()
    assert not estimate.contains(on_the_plane(loads, [index - 0.02] * 9)).any()


@pytest.mark.parametrize("alpha", [0.05, 1e-7])
def test_a_failure_probability_is_good_far_from_alpha(alpha):
    indices = [0.5, 2.0, 3.5, 5.0, 6.0, 7.0]
    found, truth = turning(3, alpha).failure_probability(on_the_plane(3, indices)), norm.sf(indices)
    assert found.mean.numpy() == pytest.approx(truth, rel=0.06, abs=0)
    assert ((found.lower.numpy() <= truth) & (truth <= found.upper.numpy())).sum() >= 5
    assert (found.upper.numpy() < 1.3 * truth).all()


def test_both_tails_and_each_output_are_counted():
    laws, limits = (
        {"u": norm(), "v": norm(), "w": norm()},
        {"f": between(-5.5, 5.5), "g": below(5.5)},
    )
    problem = QuantileSet({"x": (0.5, 1.5)}, laws, limits, 1e-6)
    model = model_of(problem, lambda X: X[:, :1] * X[:, 1:3], 30)
    estimate, edge = Estimate(model, problem), 5.5 / norm.isf(1e-6 / 3)
    assert estimate.contains([[edge - 0.005], [edge + 0.005]]).tolist() == [True, False]
    each = estimate.failure_probability([1.0], by_output=True)
    found = [float(each[name].mean) for name in "fg"]
    assert found == pytest.approx([2 * norm.sf(5.5), norm.sf(5.5)], rel=0.06, abs=0)


def test_tolerances_may_fail_in_every_direction():
    errors = Tolerances(dict.fromkeys("abc", norm(0, 0.05)))
    problem = QuantileSet(dict.fromkeys("abc", (-0.4, 0.4)), errors, below(0.25), 1e-6)
    estimate = Estimate(model_of(problem, lambda X: X.square().sum(-1), 40), problem)
    x = problem.space.from_unit(Stream(CPU, 1).sobol(2048, 3))
    truth = torch.as_tensor(stats.ncx2.sf(100, 3, x.square().sum(-1).numpy() / 0.05**2) <= 1e-6)
    assert (estimate.contains(x) != truth).sum() <= 0.03 * truth.sum()


def test_a_design_that_fails_far_too_often_is_surely_out():
    case = RareLoad(3, 1e-7)
    X = case.problem.spread(Stream(CPU, 0).sobol(40, 5))
    model = Surrogate(kernels=("rbf",)).fit(
        X, case.function(X[:, :2], X[:, 2:]), problem=case.problem
    )
    x = Stream(CPU, 1).sobol(256, 2)
    posterior, far = SetPosterior.of(model, case.problem), x[case.margin(x) > 1]
    assert len(far) > 10
    assert posterior.probability(far).max() < 0.01


def test_a_study_calls_where_the_boundary_designs_fail():
    case = RareLoad(3, 1e-7)
    study = Study(case.problem, seed=0)
    study.run(case.simulator, 22, batch_size=4, progress=False)
    assert (study.X[14:, 2:].sum(-1) / 3**0.5).median() > 3.5


def test_an_alpha_beyond_the_limit_is_refused():
    with pytest.raises(ValueError, match="Take alpha >= 1e-07"):
        QuantileSet({"x": (0, 1)}, {"s": norm()}, below(1), 1e-8)
