import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import (
    Curves,
    FeasibleSet,
    MeanSet,
    QuantileSet,
    Scenarios,
    Tolerances,
    below,
)

BOUNDS = {"a": (1, 2), "b": (10, 30)}


def pose(**changes):
    arguments = {"bounds": BOUNDS, "uncertain": {"s": stats.norm(0, 1)}, "alpha": 0.05}
    return QuantileSet(**{**arguments, "feasible": below(0), **changes})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bounds": {"a": (2, 1)}}, "bounds of 'a'"),
        ({"bounds": {"a": (1, 1)}}, "bounds of 'a'"),
        ({"bounds": {"a": (0, math.inf)}}, "bounds of 'a'"),
        ({"bounds": {"a": (0, math.nan)}}, "bounds of 'a'"),
        ({"bounds": {"a": (0, 1, 2)}}, "bounds of 'a'"),
        ({"bounds": {"a": ("0", "1")}}, r"bounds\['a'\]"),
        ({"bounds": {1: (0, 1)}}, "strings"),
        ({"bounds": {}}, "no input"),
        ({"bounds": [[0, 1], [2, 3]]}, "dict.*2 x d tensor.*both ways"),
        ({"bounds": np.array([[0, 1], [2, 3]])}, "both ways"),
        ({"bounds": torch.zeros(3, 2)}, r"shape \(3, 2\)"),
        ({"bounds": torch.arange(202).view(2, 101)}, "limit is 100"),
        ({"feasible": 2.65}, "feasible must be a Region"),
        ({"alpha": 1}, r"alpha.*\[0, 1\)"),
        ({"alpha": -0.1}, "alpha"),
        ({"alpha": math.nan}, "alpha"),
        ({"alpha": "5%"}, "alpha must be a number"),
        ({"alpha": 0}, r"\['s'\] is unbounded"),
        ({"alpha": 0, "uncertain": {"s": stats.expon()}}, "unbounded"),
        ({"alpha": 0, "uncertain": {"s": stats.poisson(3)}}, "unbounded"),
        ({"alpha": 0, "uncertain": {"s": torch.distributions.Cauchy(0.0, 1.0)}}, "unbounded"),
        ({"alpha": 1e-8}, "too small"),
        ({"uncertain": {"s": stats.norm}}, r"uncertain\['s'\] must be a frozen"),
        ({"uncertain": {"s": torch.distributions.Normal}}, "frozen"),
        ({"uncertain": {"s": (0, 1)}}, r"uncertain\['s'\]"),
        ({"uncertain": {"s": torch.distributions.Beta(1.0, 2.0)}}, "icdf"),
        ({"uncertain": {"s": stats.multivariate_normal([0, 0])}}, r"uncertain\['s'\]"),
        ({"uncertain": {"s": stats.norm([0, 1], 1)}}, "one number"),
        ({"uncertain": {"s": stats.norm(0, -1)}}, "invalid parameters"),
        ({"uncertain": {}}, "at least one"),
        ({"uncertain": None}, "uncertain must be"),
        ({"uncertain": stats.norm()}, "uncertain must be"),
        ({"uncertain": np.ones((5, 2))}, "Scenarios"),
        ({"uncertain": [Scenarios([1, 2]), 3]}, "a list of these; got int"),
        ({"uncertain": {"a": stats.norm()}}, r"\['a'\] appear twice"),
        ({"uncertain": Tolerances({"c": stats.norm()})}, r"Tolerances name \['c'\]"),
        ({"log_scale": ["c"]}, r"log_scale names \['c'\]"),
        ({"bounds": {"a": (0, 1)}, "log_scale": ["a"]}, "positive range, but 'a'"),
        ({"uncertain": Tolerances({"a": stats.norm()}), "log_scale": "a"}, "positive range"),
        ({"output_names": ["y", "z"]}, "output_names needs 1"),
        ({"constraint": 3}, "constraint must be a function"),
        ({"constraint": lambda x: x > 0}, "constraint must return one boolean per design"),
        ({"constraint": lambda x: True}, "constraint must return one boolean per design"),
        ({"constraint": lambda x: x[:, 0] - 1.5}, "constraint must return booleans"),
        ({"constraint": lambda x: x[:, 0] > 5}, "constraint allows none"),
    ],
)
def test_a_bad_problem_is_refused_by_name(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pose(**changes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, -1]), "weights.*row 1"),
        (([1, 2], [1, math.nan]), "weights.*row 1"),
        (([1, 2], [0, 0]), "all be zero"),
        (([1, 2], [1]), "one entry per row"),
        (([[1, 2], [3, math.nan]],), "row 1"),
        (([[1, 2], [3, 4], [5]],), "row 2"),
        (([],), "N x m"),
        ((np.ones((2, 2, 2)),), "N x m"),
        ((np.ones((2, 101)),), "limit is 100"),
    ],
)
def test_bad_scenarios_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Scenarios(*arguments)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 20]], "3 columns"),
        ([[1, 20, 0], [1, math.nan, 0]], "row 1"),
        ([[1, 20, 0], [1, 20]], "row 1"),
        (np.ones((2, 2, 3)), "table of rows"),
        ([[1, 20, 0], [0, 20, 0]], "log-scaled input 'a'; row 1"),
    ],
)
def test_bad_rows_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        pose(log_scale=["a"]).check_rows(X)


def test_rows_come_in_any_numeric_form():
    expected = torch.tensor([[1, 20, 0]], dtype=torch.float64)
    for X in ([1, 20, 0], [(1, 20, 0)], expected.float(), expected.int().numpy(), [*expected]):
        torch.testing.assert_close(pose().check_rows(X), expected)
    assert pose().check_rows([]).shape == (0, 3)
    assert FeasibleSet({"x": (0, 1)}, below(0)).check_rows([0.1, 0.2]).shape == (2, 1)


def test_both_forms_of_bounds_give_the_same_box():
    tensor = pose(bounds=torch.tensor([[1, 10], [2, 30]]))
    assert tensor.bounds.dtype == torch.float64
    assert torch.equal(tensor.bounds, pose().bounds)
    assert tensor.names == ("x1", "x2")


def test_a_problem_cannot_be_changed():
    bounds, values = torch.tensor([[0.0], [1.0]], dtype=torch.float64), torch.ones(3, 1).double()
    problem = pose(bounds=bounds, uncertain=Scenarios(values), alpha=0)
    before = problem.input_bounds
    for tensor in (bounds, values, problem.bounds, problem.input_bounds, problem.source.values):
        tensor.add_(5)
    assert torch.equal(problem.input_bounds, before)
    assert problem.bounds.tolist() == [[0], [1]]
    assert (problem.source.values == 1).all()
    with pytest.raises(AttributeError, match="immutable"):
        problem.alpha = 0.5


@pytest.mark.parametrize(
    "uncertain",
    [{"s": stats.norm()}, Scenarios([1, 2]), Curves(np.eye(3)), Tolerances({"a": stats.norm()})],
    ids=lambda uncertain: type(uncertain).__name__,
)
def test_a_problem_can_be_pickled(uncertain):
    problem = pose(uncertain=uncertain, alpha=0.5)
    copy = pickle.loads(pickle.dumps(problem))
    assert repr(copy) == repr(problem)
    assert torch.equal(copy.input_bounds, problem.input_bounds)


@pytest.mark.parametrize("alpha", [0.05, 1e-4])
def test_an_unbounded_law_is_cut_far_beyond_alpha(alpha):
    low, high = pose(alpha=alpha).input_bounds[:, 2]
    assert 0 < stats.norm.cdf(low) + stats.norm.sf(high) < alpha / 100


def test_a_bounded_law_keeps_its_support():
    assert pose(uncertain={"s": stats.beta(2, 5, 3, 4)}).input_bounds[:, 2].tolist() == [3, 7]


def test_the_joint_problem_keeps_scales_and_the_constraint():
    problem = pose(log_scale=["a"], constraint=lambda x: x.sum(-1) < 20)
    joint = problem.joint()
    assert isinstance(joint, FeasibleSet)
    assert torch.equal(joint.bounds, problem.input_bounds)
    assert (joint.names, joint.space.logged) == (("a", "b", "s"), (0,))
    assert joint.allowed(torch.tensor([[1, 15, 9.0], [1, 25, -9]])).tolist() == [True, False]


def test_only_listed_scenarios_and_whole_counts_are_proposed():
    listed = pose(uncertain=Scenarios([[0, 0], [1, 1000], [0.4, 400]], weights=[1, 1, 0]), alpha=0)
    assert listed.decode([[1, 20, 0.1, 550], [1, 20, 0.9, 450]])[:, 2].tolist() == [0, 1]
    counts = pose(uncertain={"n": stats.binom(5, 0.5)})
    assert counts.decode([[1, 20, n] for n in (-3, 1.4, 1.6, 9)])[:, 2].tolist() == [0, 1, 2, 5]


def test_tolerances_widen_the_box_and_add_no_input():
    law = stats.uniform(-0.1, 0.3)
    absolute = pose(uncertain=Tolerances({"b": law}))
    relative = pose(uncertain=Tolerances({"b": law}, relative=True), bounds={"b": (-10, 30)})
    np.testing.assert_allclose(absolute.input_bounds, [[1, 9.9], [2, 30.2]])
    np.testing.assert_allclose(relative.input_bounds, [[-12], [36]])
    assert len(absolute.arguments(absolute.bounds[0])) == 1


def test_tolerances_go_to_their_own_inputs_beside_other_uncertain_ones():
    errors = Tolerances({"b": stats.norm(0, 0.1), "a": stats.norm(0, 0.01)})
    problem = MeanSet(BOUNDS, [{"load": stats.norm(5, 1)}, errors], below(0))
    made = problem.uncertainty.combine(problem.bounds[0], torch.tensor([[0.5, 0.25, 7.0]]))
    assert made.tolist() == [[1.25, 10.5, 7]]
    assert problem.row_names == ("a", "b", "load")


@given(st.floats(1e-9, 1e3), st.floats(1.001, 1e6), st.booleans())
def test_the_unit_cube_maps_into_the_box_and_back(low, ratio, logged):
    space = FeasibleSet({"x": (low, low * ratio)}, below(0), log_scale=["x"] * logged).space
    unit = torch.tensor([[0.0], [0.5], [1.0]], dtype=torch.float64)
    x = space.from_unit(unit)
    assert space.contains(x).all()
    assert float(x[1]) == pytest.approx(low * (math.sqrt(ratio) if logged else (1 + ratio) / 2))
    torch.testing.assert_close(space.to_unit(x), unit)


def test_a_constraint_is_sampled_with_its_share():
    problem = pose(constraint=lambda x: np.asarray(x[:, 0] < 1.01))
    unit, share = problem.constraint.sample(100, Stream(CPU, 0))
    assert problem.allowed(problem.space.from_unit(unit)).all()
    assert len(unit.unique(dim=0)) == 100
    assert share == pytest.approx(0.01, rel=0.02)
