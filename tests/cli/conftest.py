import pytest

from botorch_feasible.cli import main
from tests.study.doubles import RandomLearner


class Unsuspecting(RandomLearner):
    def __init__(self, problem, strategy, surrogate, n_initial, *others, **options):
        super().__init__(problem, strategy, surrogate, n_initial, None, (), ())

    def suspects(self, state):
        return []


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_model(monkeypatch):
    """Studies propose at random, so that tests of bookkeeping fit nothing."""
    monkeypatch.setattr("botorch_feasible.study.study.Learner", Unsuspecting)


@pytest.fixture
def command(capsys):
    """Runs one that must succeed, and gives what it printed."""

    def run(line):
        status, (out, err) = main(line.split()), capsys.readouterr()
        assert status == 0, err
        return out

    return run


@pytest.fixture
def refused(capsys):
    """Runs one that must fail, and gives its one line."""

    def run(line):
        status, (out, err) = main(line.split()), capsys.readouterr()
        assert (status, out, len(err.splitlines())) == (1, "", 1), err
        return err

    return run
