import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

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
