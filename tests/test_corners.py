"""Odd corners of the public interface, on problems whose sets are known in closed form."""

import numpy as np
import pytest
import torch
from scipy import stats

from botorch_feasible import FeasibleSet, QuantileSet, Scenarios, Study, below

LINE, SQUARE = {"x": (0, 1)}, {"a": (0, 1), "b": (0, 1)}


def told(problem, function, count):
    """A study that knows `function` of a whole row, at `count` space-filling rows."""
    study = Study(problem, seed=0, n_initial=count)
    rows = study.ask(count)
    study.tell(rows, function(rows))
    return study


def edge(estimate):
    """Where a set [0, edge] of the line ends."""
    return float(estimate.contains(np.linspace(0, 1, 2001)[:, None]).double().mean())


def test_a_discrete_law_decodes_to_its_nearest_value():
    law = stats.rv_discrete(values=([0.1, 0.25, 0.7], [0.5, 0.3, 0.2]))()
    problem = QuantileSet(LINE, {"s": law}, below(0), 0.1)
    inputs = [[0, s] for s in (-3, 0.1, 0.17, 0.18, 0.25, 0.4, 0.6, 0.7, 9)]
    assert problem.decode(inputs)[:, 1].tolist() == [0.1] * 3 + [0.25] * 3 + [0.7] * 3


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_scipys_newer_laws_are_told_apart():
    laws = {"count": stats.Binomial(n=5, p=0.3), "load": stats.Normal()}
    problem = QuantileSet(LINE, laws, below(0), 0.1)
    decoded = problem.decode([[0, count, 1.3] for count in (-1, 0, 1.3, 1.6, 3, 7)])
    assert decoded[:, 1:].tolist() == [[count, 1.3] for count in (0, 0, 1, 2, 3, 5)]


def test_a_gumbel_law_has_no_worst_case():
    with pytest.raises(ValueError, match="unbounded"):
        QuantileSet(LINE, {"s": torch.distributions.Gumbel(0.0, 1.0)}, below(0), 0)


def test_a_float32_weight_equal_to_alpha_may_fail():
    scenarios = Scenarios([0, 0.1, 2], torch.tensor([0.5, 0.4, 0.1], dtype=torch.float32))
    study = told(QuantileSet(LINE, scenarios, below(0.6), 0.1), lambda rows: rows.sum(-1), 12)
    assert edge(study.estimate()) == pytest.approx(0.5, abs=0.01)


def test_a_set_that_fills_the_box_has_volume_one():
    study = told(FeasibleSet(SQUARE, below(5)), lambda rows: rows.sum(-1), 8)
    assert study.estimate().volume == 1.0


@pytest.mark.parametrize("results", [[0.0], [0.4], [0.4, 0.41], [100.0], [100.0, 101.0]])
def test_one_or_two_results_promise_nothing(results):
    study = Study(FeasibleSet(SQUARE, below(0.5)), seed=0)
    study.tell([[0.2, 0.3], [0.7, 0.3]][: len(results)], results)
    estimate = study.estimate()
    assert estimate.expected_error > 0.05
    assert 0.05 < estimate.probability([0.9, 0.9]) < 0.95


def test_a_worst_case_between_the_nodes_is_found():
    problem = QuantileSet(LINE, {name: stats.uniform() for name in "stuv"}, below(0.3), 0)
    study = told(problem, lambda rows: rows[:, 0] - 4 * (rows[:, 1:] - 0.37).square().sum(-1), 50)
    assert edge(study.estimate()) == pytest.approx(0.3, abs=0.002)


def test_a_worst_case_that_moves_with_the_design_counts_in_the_error():
    def function(rows):
        return rows[:, 0] - 4 * (rows[:, 2:] - 0.2 - 0.6 * rows[:, 1:2]).square().sum(-1)

    problem = QuantileSet(SQUARE, {name: stats.uniform() for name in "stu"}, below(0.3), 0)
    estimate = told(problem, function, 60).estimate()
    designs = torch.quasirandom.SobolEngine(2, True, 0).draw(8192, dtype=torch.float64)
    error = (estimate.contains(designs) != (designs[:, 0] <= 0.3)).double().mean() / 0.3
    assert error < min(0.01, 3 * estimate.expected_error + 0.001)
