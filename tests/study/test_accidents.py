"""Whatever ends a run, no finished call is dropped."""

import errno
import json
import os
import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest
import torch

from botorch_feasible.study import Study
from tests.study.doubles import PATIENCE, RandomLearner, bowl, one_output, outputs

pytestmark = pytest.mark.usefixtures("random_learner")


def one_then_three(ending, meanwhile=lambda: None):
    """A simulator of which one call returns while three are in flight, until the run ends."""
    together = threading.Barrier(4, meanwhile, PATIENCE)

    def simulator(x):
        assert together.wait() == 0 or ending.wait(PATIENCE)
        return bowl(x)

    return simulator


def run_four(study, simulator):
    with ThreadPoolExecutor(4) as pool:
        study.run(simulator, 20, batch_size=4, executor=pool, progress=False)


def no_space(descriptor):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("value", [None, "diverged", [1, 2], {"y": 1}, 10**400])
@pytest.mark.parametrize("first", [True, False])
def test_one_bad_value_among_threaded_calls_is_a_failed_call(value, first, path):
    study, others = Study(one_output(), path=path), threading.Event()
    bad = study.ask(8)[3].tolist()

    def simulator(x):
        if (x.tolist() == bad) == first:
            threading.Timer(0.1, others.set).start()
        else:
            others.wait(PATIENCE)
        return value if x.tolist() == bad else bowl(x)

    with ThreadPoolExecutor(8) as pool:
        study.run(simulator, 12, batch_size=8, executor=pool, progress=False)
    study = Study(one_output(), path=path)
    ((index, message),) = study.failures.items()
    assert (len(study.X), len(study.pending), study.X[index].tolist()) == (12, 0, bad)
    assert repr(value)[:9] in message


@pytest.mark.parametrize("fault", [ValueError, ArithmeticError, KeyboardInterrupt])
def test_calls_in_flight_outlive_a_fault_in_the_fit(fault, ending, path, monkeypatch):
    def verdict(self, state, tolerance):
        if len(state.observations):
            raise fault

    monkeypatch.setattr(RandomLearner, "verdict", verdict)
    with pytest.raises(fault):
        run_four(Study(one_output(), path=path), one_then_three(ending))
    study = Study(one_output(), path=path)
    assert (len(study.X), len(study.pending)) == (4, 0)
    assert torch.allclose(study.Y, outputs(study.X))


def test_results_outlive_a_full_disk(ending, path, monkeypatch):
    study = Study(one_output(), path=path)
    with monkeypatch.context() as disk, pytest.raises(OSError, match="No space") as caught:
        run_four(study, one_then_three(ending, lambda: disk.setattr(os, "fsync", no_space)))
    shown = [json.loads(line)["y"] for line in str(caught.value).splitlines()[2:]]
    assert (len(shown), shown, caught.value.errno) == (4, study.Y.tolist(), errno.ENOSPC)
    study.ask()
    assert torch.equal(Study(one_output(), path=path).Y, study.Y)


def test_results_outlive_a_journal_that_was_moved(ending, path):
    study, elsewhere = Study(one_output(), path=path), path.with_name("moved")
    with pytest.raises(RuntimeError, match=r"(?s)moved.*4 finished calls"):
        run_four(study, one_then_three(ending, lambda: path.rename(elsewhere)))
    elsewhere.rename(path)
    study.run(bowl, 5, progress=False)
    assert Study(one_output(), path=path).Y.isfinite().sum() == 5


def test_the_lines_that_an_error_shows_can_be_added_to_the_journal(path, monkeypatch):
    study = Study(one_output(), path=path)
    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", no_space)
        with pytest.raises(OSError, match="No space") as caught:
            study.tell([0, 200], 1)
    with path.open("a") as file:
        file.write(str(caught.value).splitlines()[-1])
    assert Study(one_output(), path=path).Y.tolist() == [[1]]
    study.ask()
    assert Study(one_output(), path=path).Y.tolist() == [[1]]


def test_a_tell_that_is_tried_again_counts_once(path, monkeypatch):
    study = Study(one_output(), path=path)
    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", no_space)
        for _ in range(2):
            with pytest.raises(OSError, match="No space"):
                study.tell([0, 200], 1)
    study.ask()
    study.tell([0, 200], 1)
    assert Study(one_output(), path=path).Y.tolist() == [[1]]
    study.tell([0, 200], 1)
    assert len(study.Y) == 2


def test_ctrl_c_with_futures_that_cannot_be_cancelled(ending, monkeypatch):
    class Stubborn(Future):
        def cancel(self):
            raise NotImplementedError

    class Pool(Executor):
        def submit(self, function, x):
            future = Stubborn()
            threading.Thread(target=lambda: future.set_result(function(x))).start()
            return future

    def verdict(self, state, tolerance):
        if len(state.observations):
            raise KeyboardInterrupt

    monkeypatch.setattr(RandomLearner, "verdict", verdict)
    study = Study(one_output())
    with pytest.raises(KeyboardInterrupt):
        study.run(one_then_three(ending), 9, batch_size=4, executor=Pool(), progress=False)
    assert (len(study.X), len(study.pending)) == (4, 0)


def test_a_row_that_is_told_or_cancelled_during_a_run_is_not_simulated():
    study = Study(one_output(), seed=0)
    X, seen = study.ask(3), []

    def simulator(x):
        if not seen:
            study.tell(X[1], 7)
            study.cancel(X[2])
        seen.append(x.tolist())
        return 1

    study.run(simulator, 4, progress=False)
    assert [x in seen for x in X.tolist()] == [True, False, False]


def test_another_thread_may_tell_during_a_run_but_not_run(path):
    study = Study(one_output(), path=path)

    def simulator(x):
        study.tell([0, 200], 7)
        with pytest.raises(RuntimeError, match="running already"):
            study.run(bowl, 9)
        return 1

    with ThreadPoolExecutor(1) as pool:
        study.run(simulator, 2, executor=pool, progress=False)
    assert Study(one_output(), path=path).Y.tolist() == [[7], [1]]


def test_a_row_of_a_running_batch_that_is_cancelled_is_not_simulated():
    study, cancelled = Study(one_output(), seed=0), []

    def simulator(x):
        if not cancelled:
            cancelled.append(study.pending[-1].tolist())
            study.cancel(cancelled)
        return bowl(x)

    study.run(simulator, 8, batch_size=4, progress=False)
    assert len(study.X) == 8
    assert cancelled[0] not in study.X.tolist()
