import itertools
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from botorch_feasible import FeasibleSet, Study, below
from botorch_feasible.strategies import SpaceFilling
from botorch_feasible.test_functions import Diode, error
from tests.study.doubles import PATIENCE, bowl, distinct, one_output


def licence():
    raise OSError("no licence")


def until(calls, simulator, then=licence):
    """It works for so many calls. The second result lists them all."""
    seen, count = [], itertools.count()
    return (
        lambda x: seen.append(x.tolist()) or (simulator(x) if next(count) < calls else then()),
        seen,
    )


@pytest.mark.parametrize("then", [licence, lambda: math.nan, lambda: None, lambda: -999.0])
def test_an_outage_stops_the_run_and_spoils_nothing(then, path):
    case = Diode()
    simulator, seen = until(9, case.simulator, then)
    study = Study(case.problem, seed=0, path=path, codes=[-999])
    with pytest.raises(RuntimeError, match="fails wherever"):
        study.run(simulator, 50, progress=False)
    assert len(seen) <= 16
    assert seen[-1] in seen[:9]
    study = Study(case.problem, path=path, codes=[-999])
    assert (len(study.X), study.failures) == (9, {})
    estimate = study.run(case.simulator, 24, batch_size=3, progress=False)
    assert all(x in study.X.tolist() for x in seen)
    assert error(estimate, case) < 0.02


@pytest.mark.usefixtures("random_learner")
@pytest.mark.parametrize(("workers", "batch_size"), [(0, 8), (4, 4), (16, 16)])
def test_an_outage_in_batches_costs_no_budget(workers, batch_size):
    study, (simulator, seen) = Study(one_output(), seed=0), until(20, bowl)
    with ThreadPoolExecutor(workers or 1) as pool:
        options = {"batch_size": batch_size, "executor": pool if workers else None}
        with pytest.raises(RuntimeError, match=r"(?s)fails wherever.*no licence"):
            study.run(simulator, 200, progress=False, **options)
    assert (len(study.X), study.failures) == (20, {})
    assert len(seen) < 30 + 3 * batch_size
    study.run(bowl, 200, progress=False)
    assert {*map(tuple, seen)} <= {*map(tuple, study.X.tolist())}
    assert distinct(study.X)


@pytest.mark.usefixtures("random_learner")
def test_a_slow_success_does_not_clear_the_failures_that_it_overtook():
    study, release, count = Study(one_output(), seed=0), threading.Event(), itertools.count()
    study.run(bowl, 20, progress=False)

    def simulator(x):
        if (number := next(count)) == 0:
            return release.wait(PATIENCE)
        if number == 3:
            release.set()
        licence()

    with ThreadPoolExecutor(2) as pool, pytest.raises(RuntimeError, match="fails wherever"):
        study.run(simulator, 99, batch_size=2, executor=pool, progress=False)
    assert (len(study.X), study.failures) == (21, {})


@pytest.mark.usefixtures("random_learner")
def test_an_outage_that_takes_the_last_batch_is_noticed():
    study, (simulator, _) = Study(one_output(), seed=0), until(20, bowl)
    study.run(simulator, 20, progress=False)
    with ThreadPoolExecutor(8) as pool, pytest.raises(RuntimeError, match="fails wherever"):
        study.run(simulator, 28, batch_size=8, executor=pool, progress=False)
    assert (len(study.X), len(study.pending)) == (20, 8)


@pytest.mark.usefixtures("random_learner")
def test_designs_that_fail_in_a_row_cost_one_control():
    study = Study(one_output(), seed=0)
    X = study.ask(20)
    study.run(lambda x: math.nan if x.tolist() in X[10:15].tolist() else 1.0, 21, progress=False)
    assert torch.equal(study.X[list(study.failures)], X[10:15])
    assert len(study.X.unique(dim=0)) == 20


@pytest.mark.usefixtures("random_learner")
@pytest.mark.parametrize("rate", [0.1, 0.3, 0.6])
def test_a_flaky_cluster_is_no_outage(rate):
    for seed in range(5):
        study, draw = (
            Study(one_output(), seed=seed, n_initial=20),
            np.random.default_rng(seed).random,
        )
        study.run(lambda x, draw=draw: math.nan if draw() < rate else 1.0, 100, progress=False)
        assert len(study.X.unique(dim=0)) >= 92


@pytest.mark.usefixtures("random_learner")
def test_an_outage_in_which_the_last_calls_hang_is_noticed():
    study = Study(one_output(), seed=0)
    study.run(bowl, 20, progress=False)
    options = {"batch_size": 4, "timeout": 0.05, "progress": False}
    with ThreadPoolExecutor(4) as pool, pytest.raises(RuntimeError, match=r"(?s)wherever.*Timed"):
        study.run(lambda x: time.sleep(1.2), 24, executor=pool, **options)
    assert (len(study.X), study.failures) == (20, {})


def test_an_outage_in_a_new_box_stops_the_run(path):
    study = Study(FeasibleSet({"a": (0, 1)}, below(0.5)), seed=0, path=path)
    study.run(sum, 6, progress=False)
    study = Study(FeasibleSet({"a": (1.1, 2)}, below(0.5)), path=path)
    with pytest.raises(RuntimeError, match=r"(?s)initial calls.*no licence"):
        study.run(lambda x: licence(), 50, progress=False)
    assert len(study.X) == 12


def test_an_outage_brings_back_no_forbidden_row(path):
    study = Study(FeasibleSet({"a": (0, 1)}, below(0.5)), n_initial=30, seed=0, path=path)
    study.run(until(20, sum)[0], 22, progress=False)
    high = float(study.X[20:].max()) - 0.01
    study = Study(FeasibleSet({"a": (0, high)}, below(0.5)), path=path)
    with pytest.raises(RuntimeError, match="fails wherever"):
        study.run(lambda x: licence(), 50, progress=False)
    assert study.pending.max() <= high


def test_error_codes_in_flight_do_not_count_once_an_outage_is_proved(ending):
    study, count = Study(one_output(), strategy=SpaceFilling(), seed=0), itertools.count()
    study.run(bowl, 20, tolerance=0, progress=False)

    def simulator(x):
        assert next(count) > 0 or ending.wait(PATIENCE)
        return -999.0

    with ThreadPoolExecutor(2) as pool, pytest.raises(RuntimeError, match="fails wherever"):
        study.run(simulator, 99, batch_size=2, tolerance=0, executor=pool, progress=False)
    assert len(study.X) == 20
    assert len(study.pending) >= 3


def test_a_simulator_that_returns_only_a_code_does_not_spend_the_budget():
    study = Study(one_output(), seed=0, n_initial=5, codes=[-999])
    with pytest.raises(RuntimeError, match=r"(?s)All 5 initial calls.*error code"):
        study.run(lambda x: -999, 50, progress=False)
