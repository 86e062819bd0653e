import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest

from botorch_feasible.study.simulators import PooledCalls
from tests.study.doubles import RandomLearner


@pytest.fixture
def random_learner(monkeypatch):
    """Studies propose at random, so that tests of bookkeeping fit no model."""
    monkeypatch.setattr("botorch_feasible.study.study.Learner", RandomLearner)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.jsonl"


@pytest.fixture
def processes():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        yield pool


@pytest.fixture
def ending(monkeypatch):
    """An event that is set once a run is on its way out."""
    event, finish = threading.Event(), PooledCalls.finish
    monkeypatch.setattr(PooledCalls, "finish", lambda *given: (event.set(), finish(*given)))
    return event
