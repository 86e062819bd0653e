"""Lists of sources: their order, their names, and their joint law."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import Correlated, Curves, QuantileSet, Scenarios, Study, Tolerances, below
from botorch_feasible.numerics.devices import CPU

UNIT = stats.uniform()
# Each source, and the range of each of its values.
SOURCES = [
    ({"p": stats.uniform(10, 1)}, {"p": 10}),
    ({"q": stats.randint(20, 22), "r": stats.uniform(30, 1)}, {"q": 20, "r": 30}),
    (Correlated({"t": UNIT, "u": stats.uniform(40, 1)}, [[1, 0.5], [0.5, 1]]), {"t": 0, "u": 40}),
    (Scenarios([[50, 61], [51, 60]], names=["v", "w"]), {"v": 50, "w": 60}),
    (Scenarios([70, 70.5, 71], names="y"), {"y": 70}),
    (Tolerances({"x": UNIT}), {}),
    (Tolerances({"x": UNIT}, relative=True), {}),
]


def pose(uncertain, alpha=0.05, bounds=(0, 1), limit=0):
    return QuantileSet({"x": bounds}, uncertain, below(limit), alpha)


@given(st.permutations(SOURCES), st.integers(1, 7), st.sampled_from([0, 0.2, 0.6]))
def test_any_sources_stand_side_by_side_in_their_order(order, count, alpha):
    problem = pose([source for source, _ in order[:count]], alpha)
    lows = {name: low for _, own in order[:count] for name, low in own.items()}
    inputs = problem.combine(problem.bounds[1], problem.uncertainty.nodes(64, CPU).values)
    above = inputs[:, 1:] - torch.tensor(list(lows.values()))
    assert problem.row_names == ("x", *lows)
    assert ((above >= 0) & (above <= 1)).all()
    assert problem.input_space.contains(inputs).all()
    assert problem.decode(inputs).equal(inputs)
    assert problem.with_alpha(0.5).row_names == problem.row_names


def test_each_source_snaps_its_own_columns():
    problem = pose([source for source, _ in SOURCES[1:5]])
    row = problem.decode([0.5, 20.8, 30.3, 0.1, 40.2, 50.9, 60.2, 70.4])
    assert problem.arguments(row)[1].tolist() == [21, 30.3, 0.1, 40.2, 51, 60, 70.5]


def test_default_names_count_on_past_the_given_ones():
    normal = stats.multivariate_normal([0, 0])
    problem = pose([Scenarios([1, 2]), {"s2": UNIT}, normal, Scenarios([3, 4])])
    assert problem.row_names == ("x", "s1", "s2", "s3", "s4", "s5")


@pytest.mark.parametrize(
    ("uncertain", "alpha", "message"),
    [
        ([], 0.05, "uncertain must be"),
        ([{"s1": UNIT}, {"s1": UNIT}], 0.05, r"\['s1'\] appear twice"),
        ([Scenarios([1, 2], names="v")] * 2, 0.5, r"\['v'\] appear twice"),
        ([Curves(np.eye(3)), {"p": UNIT}], 0.05, "beside Tolerances only"),
        ([Scenarios([1, 2]), Curves(np.eye(3))], 0.5, "beside Tolerances only"),
        ([Scenarios(np.arange(2000)), {"p": UNIT}], 0, "2,000 listed rows"),
        ([Scenarios(np.arange(2000))] * 2, 1e-8, "too small"),
    ],
)
def test_lists_that_cannot_serve_are_refused(uncertain, alpha, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pose(uncertain, alpha)


def test_short_lists_give_every_combination_its_exact_share():
    problem = pose([Scenarios([1, 2], [1, 3]), Scenarios([5, 6, 7], [1, 1, 2])], 0.1)
    nodes = problem.uncertainty.nodes(64, CPU)
    shares = dict(zip(map(tuple, nodes.values.tolist()), nodes.weights.tolist(), strict=True))
    expected = zip(itertools.product([1, 2], [5, 6, 7]), [1, 1, 2, 3, 3, 6], strict=True)
    assert nodes.exact
    assert shares == {row: share / 16 for row, share in expected}


@pytest.mark.parametrize("alpha", [0.05, 1e-3])
@pytest.mark.parametrize("listed", [False, True])
def test_a_law_or_a_long_list_is_independent_of_a_list(listed, alpha):
    values = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    second = Scenarios(values) if listed else {"p": stats.norm()}
    nodes = pose([Scenarios(values), second], alpha).uncertainty.nodes(65536, CPU)
    beyond = nodes.values.sum(-1) > stats.norm(0, 2**0.5).isf(alpha)
    assert float(nodes.weights[beyond].sum()) == pytest.approx(alpha, rel=0.1)


def test_a_worst_case_has_every_row_at_every_corner():
    rows = Scenarios(np.arange(300), [1e-9] + [1] * 299)
    uncertainty = pose([{"p": UNIT}, rows, {"q": UNIT}], 0).uncertainty
    nodes = set(map(tuple, uncertainty.nodes(uncertainty.least_nodes, CPU).values.tolist()))
    assert nodes >= set(itertools.product([0, 1], range(300), [0, 1]))


@pytest.mark.parametrize("order", [1, -1])
def test_absolute_and_relative_errors_add_up_on_one_input(order):
    relative = Tolerances({"x": stats.uniform(-0.1, 0.3)}, relative=True)
    problem = pose([Tolerances({"x": stats.uniform(-1, 3)}), relative][::order], bounds=(-10, 30))
    made = problem.combine(problem.bounds[1], torch.tensor([2.0, 0.125][::order]))
    assert made.tolist() == [30 * 1.125 + 2]
    np.testing.assert_allclose(problem.input_bounds, [[-10 * 1.2 - 1], [30 * 1.2 + 2]])


def test_a_study_of_mixed_sources_survives_its_journal(tmp_path):
    def problem():
        errors = [Tolerances({"x": stats.norm(0, 0.05)}, relative) for relative in (False, True)]
        return pose([Scenarios([0, 0.3], [9, 1]), *errors, {"p": stats.norm(0, 0.1)}], limit=0.9)

    study = Study(problem(), seed=0, path=tmp_path / "journal.jsonl")
    study.run(lambda x, s: x[0] + s.sum(), 16, tolerance=0, progress=False)
    edge = study.estimate().volume
    law = stats.norm(edge, np.linalg.norm([0.05, 0.05 * edge, 0.1]))
    assert 0.9 * law.sf(0.9) + 0.1 * law.sf(0.6) == pytest.approx(0.05, rel=0.1)
    assert set(study.X[:, 1].tolist()) == {0, 0.3}
    assert Study(problem(), path=tmp_path / "journal.jsonl").X.equal(study.X)


def test_a_worst_case_with_tolerances_misses_no_light_row():
    rows = Scenarios([0.0] * 99 + [0.2], [1] * 99 + [1e-6])
    problem = pose([Tolerances({"x": stats.uniform(0, 0.1)}), rows], 0, limit=0.85)
    study = Study(problem, seed=0)
    X = torch.cartesian_prod(torch.linspace(0, 1.1, 8), torch.tensor([0, 0.2])).double()
    study.tell(X, X.sum(-1))
    assert study.estimate().volume == pytest.approx(0.55, rel=0.05)
