import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import Curves, FeasibleSet, MeanSet, QuantileSet, Scenarios, Study, below
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import Quantization
from botorch_feasible.strategies.quantization import Quantizer
from botorch_feasible.test_functions import Catalyst, error

CURVES = np.random.default_rng(0).standard_normal((30, 20)).cumsum(1) / 20
PROBLEM = MeanSet({"x": (0, 1)}, Curves(CURVES), below(0.5))
EDGE = 0.5 - CURVES.mean()


def simulator(x, curve):
    return x[0] + curve.mean()


def results(rows):
    return rows[:, 0] + rows[:, 1:].mean(-1)


def study_of(problem=PROBLEM, **options):
    return Study(problem, strategy=Quantization(), seed=0, **options)


def greedy_rows(quantizer, count):
    used = quantizer.candidates.values[:0]
    for _ in range(count):
        used = torch.cat([used, quantizer.greedy(used)[None]])
    return used


def test_greedy_rows_and_voronoi_weights_by_hand():
    scenarios = Scenarios([0, 1, 2, 10, 11], weights=[1, 3, 1, 1, 2])
    quantizer = Quantizer(MeanSet({"x": (0, 1)}, scenarios, below(0)), CPU)
    used = greedy_rows(quantizer, 3)
    assert used[:, 0].tolist() == [2, 11, 1]
    assert quantizer.means(used, used)[:, 0].tolist() == pytest.approx([2, 43 / 8, 39 / 8])


@given(st.lists(st.floats(0.1, 10), min_size=2, max_size=12), st.integers(0, 99))
def test_with_every_curve_the_mean_is_exact(weights, seed):
    curves = Curves(np.random.default_rng(seed).standard_normal((len(weights), 6)), None, weights)
    quantizer = Quantizer(MeanSet({"x": (0, 1)}, curves, below(0)), CPU)
    used = greedy_rows(quantizer, len(curves))
    outputs = curves.decode(used).exp()
    torch.testing.assert_close(
        quantizer.means(used, outputs)[-1], curves.weights @ curves.values.exp()
    )
    assert (quantizer.variance(used, outputs) == 0).all()


def test_greedy_curves_give_a_better_mean_than_random_subsets():
    case = Catalyst()
    source, quantizer = case.problem.source, Quantizer(case.problem, CPU)
    designs = 0.6 * Stream(CPU, 0).sobol(16, 2)
    outputs = case.function(designs, source.values[:, None])[..., 0]
    used = greedy_rows(quantizer, 23)
    greedy = quantizer.means(used, outputs[source.nearest(used)])[-1]
    random = torch.stack([outputs[Stream(CPU, i).permutation(100)[:23]].mean(0) for i in range(99)])
    errors = (random - outputs.mean(0)).norm(dim=-1)
    assert (greedy - outputs.mean(0)).norm() < errors.square().mean().sqrt() / 2


def test_the_catalyst_is_learnt_and_its_error_is_owned():
    case = Catalyst()
    study = study_of(case.problem)
    estimate = study.run(case.simulator, 510, batch_size=6, tolerance=0, progress=False)
    assert len(study.X) == 510
    assert 15 <= len(study.X[:, :2].unique(dim=0)) <= 35
    assert error(estimate, case) < min(0.06, 3 * estimate.expected_error)


def test_every_call_is_a_listed_curve_and_none_is_repeated():
    study = study_of(n_initial=3)
    estimate = study.run(simulator, 90, batch_size=7, tolerance=0, progress=False)
    assert len(study.X.unique(dim=0)) == 90
    assert (study.X[:, None, 1:] == torch.tensor(CURVES)).all(-1).any(-1).all()
    assert len(study.X[:3, 0].unique()) == 3
    assert estimate.volume == pytest.approx(EDGE, rel=0.05)
    assert study.model.posterior(torch.tensor([[EDGE]])).mean.item() == pytest.approx(0.5, abs=0.02)


def test_a_large_first_batch_has_no_repeat():
    assert len(study_of().ask(60).unique(dim=0)) == 60


def test_an_output_that_ignores_the_curve_needs_few_of_them():
    study = study_of(n_initial=3)
    study.run(lambda x, curve: x[0], 28, tolerance=0, progress=False)
    # An audit can run beside another design, so the budget may end within the last two.
    counts = [int((study.X[:, 0] == x).sum()) for x in study.X[:20, 0].unique()]
    assert counts == [4] * 6


def test_an_audit_is_judged_by_its_mean_so_that_a_run_can_stop():
    study = study_of(n_initial=3)
    study.run(lambda x, curve: x[0] + 0.05 * curve.mean(), 200, batch_size=8, progress=False)
    assert study.stop_reason == "converged"


def test_rows_told_rounded_stay_one_design():
    study = study_of(n_initial=3)
    for _ in range(4):
        rows = torch.tensor([[float(f"{v:.5g}") for v in row] for row in study.ask(3).tolist()])
        study.tell(rows, results(rows))
    assert len(study.pending) == 0
    assert len(study.X[:, 0].unique()) == 3
    assert len(study.X.unique(dim=0)) == 12


def test_a_resumed_study_goes_on_with_the_same_calls(tmp_path):
    whole = study_of(n_initial=3)
    whole.run(simulator, 20, tolerance=0, progress=False)
    for calls in (10, 20):
        resumed = study_of(n_initial=3, path=tmp_path / "study.jsonl")
        resumed.run(simulator, calls, tolerance=0, progress=False)
    assert torch.equal(resumed.X, whole.X)


def test_a_design_that_always_fails_is_given_up():
    study = study_of()
    estimate = study.run(
        lambda x, curve: math.nan if x[0] > 0.8 else simulator(x, curve),
        130,
        batch_size=3,
        tolerance=0,
        progress=False,
    )
    failed = study.X[study.Y[:, 0].isnan(), 0]
    assert failed.unique(return_counts=True)[1].max() == 3
    assert estimate.volume == pytest.approx(EDGE, rel=0.1)


def test_several_outputs_and_a_constraint():
    problem = MeanSet(
        {"x": (0, 1)}, Curves(CURVES), below([0.5, -0.1]), constraint=lambda x: x[:, 0] < 0.9
    )
    study = study_of(problem, n_initial=4)
    estimate = study.run(lambda x, s: [simulator(x, s), -x[0]], 90, tolerance=0, progress=False)
    assert (study.X[:, 0] < 0.9).all()
    assert estimate.volume == pytest.approx(EDGE - 0.1, rel=0.08)


def test_it_does_not_stop_before_the_set_is_known():
    study = study_of()
    estimate = study.run(simulator, 400, progress=False)
    assert study.stop_reason == "converged"
    assert estimate.contains([[EDGE * 0.96], [EDGE * 1.04]]).tolist() == [True, False]


@pytest.mark.parametrize(
    "problem",
    [
        FeasibleSet({"x": (0, 1)}, below(0)),
        QuantileSet({"x": (0, 1)}, Curves(CURVES), below(0), 0.1),
        MeanSet({"x": (0, 1)}, {"s": stats.norm()}, below(0)),
    ],
)
def test_other_problems_are_refused_before_any_call(problem):
    with pytest.raises(ValueError, match="MeanSet over Curves or Scenarios"):
        study_of(problem)


@pytest.mark.parametrize("setting", [{"tolerance": 0}, {"tolerance": "1%"}, {"patience": 0}])
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        Quantization(**setting)
