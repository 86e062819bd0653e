import math
import signal

import numpy as np
import pytest
import torch
from scipy import stats

from botorch_feasible.problems import QuantileSet, below
from botorch_feasible.study import Study
from botorch_feasible.study.journal import Journal
from tests.study.doubles import BOUNDS, RandomLearner, bowl, one_output, outputs, two_outputs

pytestmark = pytest.mark.usefixtures("random_learner")


@pytest.mark.parametrize("batch_size", [1, 3, 20])
def test_the_budget_is_the_studys_total(batch_size):
    study = Study(one_output(), seed=0)
    study.tell([[0, 200], [1, 200]], [0, math.nan])
    for budget, total in [(7, 7), (5, 7), (11, 11)]:
        estimate = study.run(bowl, budget, batch_size=batch_size, progress=False)
        assert (len(study.X), len(study.pending)) == (total, 0)
        assert study.stop_reason == estimate.reason == "budget"
    assert torch.allclose(study.Y[2:], outputs(study.X[2:]))


def test_pending_rows_run_first_and_only_within_the_budget():
    study = Study(one_output(), seed=0)
    X = study.ask(3)
    study.run(bowl, 2, batch_size=4, progress=False)
    assert torch.equal(study.pending, X[2:])
    study.run(bowl, 5, progress=False)
    assert torch.equal(study.X[:3], X)


def test_the_simulator_gets_arrays_that_it_may_overwrite():
    def simulator(x, s):
        assert (x.shape, s.shape, x.dtype, s.dtype) == ((2,), (1,), np.float64, np.float64)
        y = x[1] + s[0]
        x[:] = s[:] = 0
        return y

    study = Study(QuantileSet(BOUNDS, {"s": stats.uniform()}, below(0), 0.1), seed=0)
    study.run(simulator, 3, progress=False)
    assert study.X[:, 1].min() >= 100
    assert torch.equal(study.Y[:, 0], study.X[:, 1] + study.X[:, 2])


@pytest.mark.parametrize(
    "value",
    [
        (1, 2),
        np.array([[1, 2]], dtype=np.float32),
        torch.tensor([1.0, 2.0], requires_grad=True),
        [torch.tensor(1.0, requires_grad=True), np.float32(2)],
    ],
)
def test_the_simulator_may_return_any_numeric_form(value):
    study = Study(two_outputs())
    study.run(lambda x: value, 1, progress=False)
    assert study.Y.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("value", "message"),
    [([1, 2, 3], "return 2 output.*returned 3"), (1.0, "returned 1"), (None, "simulator's result")],
)
def test_wrong_outputs_are_an_error_that_leaves_the_study_as_it_was(value, message):
    study = Study(two_outputs(), seed=0)
    asked = study.ask()
    with pytest.raises((ValueError, TypeError), match=message):
        study.run(lambda x: value, 8, progress=False)
    assert torch.equal(study.pending, asked)
    study.cancel(asked)
    with pytest.raises((ValueError, TypeError), match=message):
        study.run(lambda x: value, 8, batch_size=3, progress=False)
    assert len(study.X) == len(study.pending) == 0


def test_failed_calls_keep_their_messages_and_the_run_goes_on(path):
    values = iter([[1, 2], ValueError("bad mesh\nat node 7"), math.nan, [1, math.inf], [3, 4]])

    def simulator(x):
        if isinstance(value := next(values), Exception):
            raise value
        return value

    Study(two_outputs(), path=path).run(simulator, 5, progress=False)
    study = Study(two_outputs(), path=path)
    assert study.Y.isnan().sum(-1).tolist() == [0, 2, 2, 1, 0]
    assert study.failures[1].endswith("ValueError: bad mesh\nat node 7")
    assert "nan" in study.failures[2]
    assert "inf" in study.failures[3]


@pytest.mark.parametrize(("budget", "calls"), [(50, 4), (2, 2)])
def test_a_simulator_that_always_fails_raises_with_the_first_traceback(budget, calls):
    numbers = iter(range(50))

    def misspelt(x):
        raise NameError(f"call {next(numbers)}")

    study = Study(one_output(), n_initial=4)
    with pytest.raises(RuntimeError, match=r"(?s)Traceback.*in misspelt.*NameError: call 0$"):
        study.run(misspelt, budget, progress=False)
    assert len(study.X) == calls
    study.run(bowl, calls + 3, progress=False)
    assert study.Y[calls:].isfinite().sum() == 3


@pytest.mark.parametrize(
    ("tolerance", "budget", "calls", "reason"),
    [(0.02, 9, 6, "converged"), (0.02, 6, 6, "converged"), (0, 9, 9, "budget")],
)
def test_the_learners_verdict_ends_a_run(tolerance, budget, calls, reason, monkeypatch):
    def verdict(self, data, tolerance):
        return "converged" if len(data.observations) >= 6 else None

    monkeypatch.setattr(RandomLearner, "verdict", verdict)
    study = Study(one_output())
    study.run(bowl, budget, tolerance=tolerance, progress=False)
    assert (len(study.X), study.stop_reason) == (calls, reason)
    study.tell([0, 200], 0)
    assert study.stop_reason is None


def test_the_bar_shows_calls_volume_and_error(capsys):
    Study(one_output()).run(bowl, 3)
    shown = capsys.readouterr().err
    assert "volume 0.25, expected error 50.0%" in shown
    assert "3/3" in shown.split("\r")[-1]
    assert "volume 0.12, expected error 1.0%" in shown.split("\r")[-1]


def test_without_a_bar_nothing_is_printed_or_computed_for_it(capsys, monkeypatch):
    monkeypatch.delattr(RandomLearner, "check")
    Study(one_output()).run(bowl, 3, progress=False)
    assert capsys.readouterr() == ("", "")


@pytest.fixture
def _ctrl_c():
    """Python's own handler, which a shell takes away from background jobs."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c")
def test_ctrl_c_while_a_result_is_written_keeps_it_once(path, monkeypatch):
    append = Journal.append

    def interrupted(self, records):
        written = append(self, records)
        if records[0].get("event") == "result":
            signal.raise_signal(signal.SIGINT)
        return written

    monkeypatch.setattr(Journal, "append", interrupted)
    study = Study(one_output(), path=path)
    with pytest.raises(KeyboardInterrupt):
        study.run(bowl, 9, batch_size=3, progress=False)
    for view in (study, Study(one_output(), path=path)):
        assert (len(view.X), len(view.pending), view.stop_reason) == (1, 2, None)


@pytest.mark.usefixtures("_ctrl_c")
def test_workers_that_a_run_forks_still_hear_ctrl_c(processes):
    Study(one_output()).run(bowl, 1, executor=processes, progress=False)
    error = processes.submit(signal.raise_signal, signal.SIGINT).exception()
    assert isinstance(error, KeyboardInterrupt)


@pytest.mark.parametrize("simulator", [lambda: 0.0, lambda a, c: 0.0, lambda x, *, mesh: 0.0])
def test_a_simulator_with_the_wrong_arguments_is_refused_before_any_call(simulator):
    study = Study(two_outputs(), seed=0)
    with pytest.raises(TypeError, match=r"called as simulator\(x\)"):
        study.run(simulator, 8, progress=False)
    assert len(study.X) == len(study.pending) == 0
