"""Calls that test a model where it is sure, and the stop that waits for them."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import stats

from botorch_feasible import FeasibleSet, QuantileSet, Study, below
from botorch_feasible.strategies import SpaceFilling
from botorch_feasible.test_functions import CrashOrViolate, Island
from tests.estimate.known import cube, sobol


def plane(x):
    return x[0] + 0.3 * x[1]


def new(**options):
    return Study(FeasibleSet(cube(2), below(0.8)), seed=0, **options)


def audits(study):
    return study._ledger.state.observations.audit


def step(study, q=1, simulator=plane):
    X = study.ask(q)
    study.tell(X, [simulator(x) for x in X.numpy()])


def test_a_loop_by_hand_stops_where_a_run_does(tmp_path):
    run, path = new(), tmp_path / "study.jsonl"
    run.run(plane, 60, batch_size=4, progress=False)
    while not (study := new(path=path)).check():
        step(study, 4)
    assert study.check() == run.stop_reason == "converged"
    assert torch.equal(study.X, run.X)
    assert audits(study).sum() >= 12
    study.ask()
    assert study.check() is None


def test_data_alone_never_converge_and_a_check_asks_for_nothing():
    study, X = new(), sobol(64, 2)
    study.tell(X, plane(X.T))
    assert study.estimate().expected_error < 1e-3
    assert study.check() is None
    assert len(study.pending) == 0
    for _ in range(3):
        step(study, 4)
    assert study.check() == "converged"


def test_a_run_on_an_executor_is_audited():
    study = new(tolerance=0.05)
    with ThreadPoolExecutor(4) as pool:
        study.run(plane, 60, batch_size=4, executor=pool, progress=False)
    assert study.stop_reason == "converged"
    assert audits(study).sum() >= 12


def test_a_run_that_spends_its_budget_gets_its_share():
    def rough(x):
        return np.sin(20 * x[0]) * np.cos(17 * x[1]) + 0.8

    study = new(tolerance=0)
    study.run(rough, 40, batch_size=8, progress=False)
    assert (study.stop_reason, int(audits(study).sum())) == ("budget", 2)
    baseline = new(tolerance=0, strategy=SpaceFilling())
    baseline.run(rough, 40, batch_size=8, progress=False)
    assert not audits(baseline).any()


def test_the_audit_finds_a_violation_deep_in_the_set():
    def bump(x):
        return plane(x) + 2 * np.exp(-((x[0] - 0.2) ** 2 + (x[1] - 0.5) ** 2) / 0.005)

    study, X = new(), sobol(64, 2)
    X = X[(X - torch.tensor([0.2, 0.5])).norm(dim=-1) > 0.33]
    study.tell(X, [bump(x) for x in X.numpy()])
    assert study.estimate().contains([0.2, 0.5])
    estimate = study.run(bump, len(X) + 12, progress=False)
    assert study.stop_reason == "budget"
    assert not estimate.conservative().contains([0.2, 0.5])


def test_the_audit_finds_a_small_second_component():
    case = Island()
    estimate = Study(case.problem, seed=36).run(case.simulator, 60, batch_size=2, progress=False)
    assert estimate.contains([0.8, 0.75])


def test_a_lone_crash_outside_the_set_is_followed_up():
    case = CrashOrViolate()
    estimate = Study(case.problem, seed=11).run(case.simulator, 30, progress=False)
    assert not estimate.contains([0.5, 0.9])


def test_a_worst_case_searches_its_law_and_says_how_narrow_a_peak_is_left():
    problem = QuantileSet(cube(2), {"s": stats.uniform()}, below(0.9), alpha=0)
    study = Study(problem, seed=0)
    estimate = study.run(lambda x, s: plane(x) + 0.1 * s[0], 60, batch_size=2, progress=False)
    widest = torch.cat([study.X[:, 2], torch.tensor([0.0, 1.0])]).sort()[0].diff().max()
    stated = re.search(r"a peak in s up to ([\d.]+) wide", " ".join(str(estimate).split()))
    assert study.stop_reason == "converged"
    assert widest < 0.1
    assert float(stated[1]) == pytest.approx(float(widest), rel=0.06)


@pytest.mark.parametrize("tolerance", [-1, float("inf"), float("nan")])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(ValueError, match="tolerance must be finite and not negative"):
        new(tolerance=tolerance)
