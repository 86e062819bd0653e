import pytest

from tests.study.doubles import RandomLearner


@pytest.fixture
def random_learner(monkeypatch):
    """Studies propose at random, so that tests of bookkeeping fit no model."""
    monkeypatch.setattr("botorch_feasible.study.study.Learner", RandomLearner)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.jsonl"
