import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from botorch_feasible.study import Study
from botorch_feasible.worker import deadline, programs
from tests.study.doubles import PATIENCE, bowl, one_output

pytestmark = [
    pytest.mark.usefixtures("random_learner"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs signals, and a thread's children"),
]


def with_a_late_row():
    study = Study(one_output(), seed=0)
    return study, study.ask(2)[1].tolist()


def has_ended(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def sleep():
    time.sleep(PATIENCE)


def spin():
    end = time.monotonic() + PATIENCE
    while time.monotonic() < end:
        pass


def swallow():
    try:
        sleep()
    except BaseException:
        sleep()


@pytest.mark.parametrize("hang", [sleep, spin, swallow])
def test_a_late_call_is_interrupted_before_the_next_starts(hang, monkeypatch):
    monkeypatch.setattr(deadline, "_AGAIN", 0.1)
    (study, late), events = with_a_late_row(), []

    def simulator(x):
        events.append("start")
        try:
            if x.tolist() == late:
                hang()
                events.append("went on")
            return bowl(x)
        finally:
            events.append("end")

    study.run(simulator, 3, timeout=0.3, progress=False)
    assert events == ["start", "end"] * 3
    assert list(study.failures) == [1]
    assert "time limit of 0.3 s" in study.failures[1]


def shell(script, file, late, x):
    if x.tolist() == late:
        subprocess.run(["sh", "-c", script, "sh", file])
        if "wait" not in script:
            sleep()
    return bowl(x)


CHILD, ORPHAN = 'sleep 99 & echo $! >"$1"; wait', 'sleep 99 & echo $! >"$1"'


@pytest.mark.parametrize(
    ("where", "script"),
    [
        ("here", CHILD),
        ("here", ORPHAN),
        ("here", "trap '' TERM; " + CHILD),
        ("process", CHILD),
        ("process", ORPHAN),
        ("thread", CHILD),
    ],
)
def test_the_programs_of_a_late_call_are_ended(where, script, processes, tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_GRACE", 0.2)
    (study, late), file = with_a_late_row(), tmp_path / "pid"
    with subprocess.Popen(["sleep", "99"]) as server, ThreadPoolExecutor(1) as threads:
        executor = {"here": None, "process": processes, "thread": threads}[where]
        simulator = partial(shell, script, file, late)
        study.run(simulator, 3, timeout=1, executor=executor, progress=False)
        spared = server.poll() is None
        server.kill()
    assert spared
    assert has_ended(int(file.read_text()))
    assert list(study.failures) == [1]


def test_a_program_gets_the_time_to_return_its_licence(tmp_path):
    (study, late), file = with_a_late_row(), tmp_path / "returned"
    script = "trap 'sleep 0.3; touch \"$1\"; exit' TERM; sleep 99 & wait"
    study.run(partial(shell, script, file, late), 2, timeout=0.5, progress=False)
    assert file.exists()


def test_a_call_that_cannot_be_ended_keeps_its_place_even_into_the_next_run():
    (study, late), release, overlaps = with_a_late_row(), threading.Event(), []
    inside = threading.Lock()

    def simulator(x):
        overlaps.append(inside.locked())
        with inside:
            return release.wait(PATIENCE) if x.tolist() == late else bowl(x)

    with ThreadPoolExecutor(4) as pool:
        study.run(simulator, 2, timeout=0.2, executor=pool, progress=False)
        assert inside.locked()
        threading.Timer(0.5, release.set).start()
        study.run(simulator, 4, timeout=0.2, executor=pool, progress=False)
    assert overlaps == [False] * 4
    assert list(study.failures) == [1]


def test_time_in_a_queue_is_free():
    study = Study(one_output())
    with ThreadPoolExecutor(1) as pool:
        options = {"batch_size": 8, "executor": pool, "timeout": 1, "progress": False}
        study.run(lambda x: time.sleep(0.2) or 1, 8, **options)
    assert not study.failures


def test_a_limit_leaves_a_simulator_its_own_signals_state_and_handles():
    database, local, rung = sqlite3.connect(":memory:"), threading.local(), []
    local.offset, before, environment = 2, signal.getsignal(signal.SIGURG), dict(os.environ)

    def simulator(x):
        handler = signal.signal(signal.SIGALRM, lambda *_: rung.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(0.1)
        signal.signal(signal.SIGALRM, handler)
        return database.execute("select 1").fetchone()[0] + local.offset

    study = Study(one_output())
    study.run(simulator, 3, timeout=PATIENCE, progress=False)
    database.close()
    assert (study.Y.tolist(), rung) == ([[3]] * 3, [1] * 3)
    assert (signal.getsignal(signal.SIGURG), dict(os.environ)) == (before, environment)
