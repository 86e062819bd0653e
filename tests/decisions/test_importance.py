"""Shapley effects, against their definition: in closed form on planes, and by brute force."""

import math
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from scipy.stats import norm

from benchmarks.failures import FURTHER
from botorch_feasible import (
    Correlated,
    Estimate,
    FailureSet,
    FeasibleSet,
    MeanSet,
    QuantileSet,
    Scenarios,
    Surrogate,
    Tolerances,
    below,
)
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream

QUICK = Surrogate(kernels=("quadratic",), warp=False)
SLOPES = np.array([2.0, -1.0, 0.5, 0.0])
LAWS = dict.fromkeys("abcd", norm())
DEPENDENT = np.array([[1, 0.6, 0, 0.8], [0.6, 1, -0.3, 0.4], [0, -0.3, 1, 0], [0.8, 0.4, 0, 1]])


def known(problem, function, calls=30, surrogate=QUICK):
    X = problem.spread(Stream(CPU, 0).sobol(calls, problem.unit_dim))
    return Estimate(surrogate.fit(X, function(X), problem=problem), problem)


def shapley(worth, dim):
    """By its formula, from the worth of every group."""
    groups = {g: worth(list(g)) for k in range(dim + 1) for g in combinations(range(dim), k)}
    effects = np.zeros(dim)
    for group, value in groups.items():
        for j in set(range(dim)) - set(group):
            gain = groups[tuple(sorted((*group, j)))] - value
            effects[j] += gain / math.comb(dim - 1, len(group))
    return effects / effects.sum()


def beyond_a_plane(slopes, correlation, index):
    """A group that explains the share r of the load is worth a bivariate normal's excess tail."""

    def worth(group):
        known = (correlation @ slopes)[group]
        explained = known @ np.linalg.solve(correlation[np.ix_(group, group)], known)
        angle = math.asin(min(1, explained / (slopes @ correlation @ slopes)))
        return integrate.quad(lambda t: math.exp(-(index**2) / (1 + math.sin(t))), 0, angle)[0]

    return shapley(worth, len(slopes))


def in_order(shares, names):
    assert sum(shares.values()) == pytest.approx(1)
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    return [shares[name] for name in names]


@pytest.mark.parametrize("index", [1.0, 5.0])
@pytest.mark.parametrize("correlation", [np.eye(4), DEPENDENT], ids=["independent", "correlated"])
def test_the_effects_on_a_failure_set_are_those_of_the_closed_form(correlation, index):
    limit = index * math.sqrt(SLOPES @ correlation @ SLOPES)
    problem = FailureSet(Correlated(LAWS, correlation), below(limit))
    shares = known(problem, lambda s: s @ s.new_tensor(SLOPES)).importance()
    assert in_order(shares, "abcd") == pytest.approx(
        beyond_a_plane(SLOPES, correlation, index), abs=0.02
    )


def test_a_list_has_the_effects_of_the_law_that_it_was_drawn_from():
    rows = stats.multivariate_normal(cov=DEPENDENT, seed=0).rvs(20_000)
    limit = 1.5 * math.sqrt(SLOPES @ DEPENDENT @ SLOPES)
    problem = FailureSet(Scenarios(rows, names=list("abcd")), below(limit))
    shares = known(problem, lambda s: s @ s.new_tensor(SLOPES)).importance()
    assert in_order(shares, "abcd") == pytest.approx(
        beyond_a_plane(SLOPES, DEPENDENT, 1.5), abs=0.025
    )


@pytest.mark.parametrize("kind", [MeanSet, lambda *given: QuantileSet(*given, 0.01)])
def test_at_a_design_the_effects_are_its_own_and_a_tolerance_has_its_inputs_name(kind):
    uncertain = [Tolerances({"x": norm(0, 0.5)}), {"load": norm()}]
    problem = kind({"x": (0, 5), "gain": (0, 2)}, uncertain, below(0))
    estimate = known(problem, lambda X: X[:, 1] * X[:, 2] - X[:, 0])
    for gain in (0.25, 1.0):
        truth = beyond_a_plane(np.array([0.5, gain]), np.eye(2), 3 / math.hypot(0.5, gain))
        shares = estimate.importance({"gain": gain, "x": 3})
        assert in_order(shares, ["x", "load"]) == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize("limit", [0.6, 2.0])
def test_the_effects_on_a_set_are_those_on_a_grid(limit):
    problem = FeasibleSet({"u": (0, 1), "v": (0, 1), "idle": (0, 1), "fixed": 3.0}, below(limit))
    estimate = known(problem, lambda x: 2 * x[:, 0] ** 2 + x[:, 1])
    u, v = np.meshgrid(*[(np.arange(500) + 0.5) / 500] * 2, indexing="ij")
    inside = 2 * u**2 + v <= limit
    truth = shapley(lambda group: inside.mean(tuple({0, 1} - set(group))).var(), 2)
    assert in_order(estimate.importance(), problem.names) == pytest.approx([*truth, 0, 0], abs=0.02)
    assert "Leading inputs  u (" in str(estimate)


def test_the_effects_on_a_truss_are_those_by_brute_force():
    case = FURTHER["truss"]
    shares = known(
        case.problem,
        lambda s: torch.as_tensor(case.reserve(*s.T.numpy())),
        120,
        Surrogate(kernels=("rbf",)),
    ).importance()
    # The simulator's own failures among plain draws, each paired with a fresh draw for every group.
    random = np.random.default_rng(0)
    draws = np.stack([law.rvs(2**21, random_state=random) for law in case.laws])
    failures = draws[:, case.reserve(*draws) < 0]
    fresh = draws[:, : failures.shape[1]]

    def worth(group):
        return (
            case.reserve(*np.where(np.isin(range(10), group)[:, None], failures, fresh)) < 0
        ).mean()

    assert in_order(shares, case.problem.names) == pytest.approx(shapley(worth, 10), abs=0.02)


@pytest.mark.parametrize("limit", [-1, 5])
def test_nothing_is_important_to_a_set_that_is_empty_or_whole(limit):
    estimate = known(FeasibleSet({"u": (0, 1), "v": (0, 1)}, below(limit)), lambda x: x.sum(-1))
    with pytest.raises(ValueError, match="empty, or holds everything"):
        estimate.importance()
    assert "Leading" not in str(estimate)
