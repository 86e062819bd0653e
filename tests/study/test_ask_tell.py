import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_feasible.problems import FeasibleSet, below
from botorch_feasible.study import Study
from botorch_feasible.study.inputs import MAX_BATCH, MAX_CALLS
from botorch_feasible.study.ledger import Ledger
from tests.study.doubles import BOUNDS, one_output, outputs, two_outputs

pytestmark = pytest.mark.usefixtures("random_learner")


def test_a_new_study_has_empty_tables_of_the_right_width():
    study = Study(two_outputs())
    assert study.X.shape == study.Y.shape == study.pending.shape == (0, 2)
    assert study.stop_reason is None


def test_rows_are_kept_in_the_order_told():
    study = Study(one_output(), seed=0)
    X = study.ask(3)
    study.tell(X[[2, 0]], [2, 0])
    study.tell([5, 1000], 7)
    assert study.X.tolist() == [X[2].tolist(), X[0].tolist(), [5, 1000]]
    assert study.Y.tolist() == [[2], [0], [7]]
    assert torch.equal(study.pending, X[1:2])
    assert "calls=3, failed=0, pending=1" in repr(study)


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        lambda v: np.array(v, dtype=np.float32),
        torch.tensor,
        lambda v: torch.tensor(v, dtype=torch.float32, requires_grad=True),
    ],
)
def test_any_numeric_form_becomes_float64(form):
    study = Study(two_outputs())
    study.tell(form([[0, 100], [1, 200]]), form([[1, 2], [3, 4]]))
    study.tell(form([1, 300]), form([5, 6]))
    assert study.X.dtype == study.Y.dtype == torch.float64
    assert study.Y.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_a_flat_list_is_a_column_when_there_is_one_input():
    study = Study(FeasibleSet({"a": (0, 1)}, below(0)))
    study.tell([0.25, 0.5, 0.75], [1, 2, 3])
    study.tell(1, 4)
    study.tell([], [])
    assert study.X.tolist() == [[0.25], [0.5], [0.75], [1]]


def test_no_tensor_is_shared_with_the_caller():
    study = Study(one_output(), seed=0)
    X = study.ask(2)
    Y, kept = outputs(X), X.clone()
    study.tell(X[:1], Y[:1])
    for tensor in (X, Y, study.X, study.Y, study.pending):
        tensor.zero_()
    assert torch.equal(torch.cat([study.X, study.pending]), kept)
    assert torch.equal(study.Y, outputs(kept[:1]))


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, None, np.ma.masked])
def test_a_gap_in_an_asked_row_is_a_failure_that_keeps_the_other_outputs(bad, path):
    study = Study(two_outputs(), path=path)
    study.tell(
        study.ask(2),
        np.ma.array([[1, 2], [3, 0]], mask=[[0, 0], [0, 1]])
        if bad is np.ma.masked
        else [[1, 2], [3, bad]],
        [[0.1, 0.2], [0.1, math.nan]],
    )
    for view in (study, Study(two_outputs(), path=path)):
        assert view.Y.nan_to_num(-1).tolist() == [[1, 2], [3, -1]]
        assert view.failures == {1: "The result was NaN or infinite in y2."}


@pytest.mark.parametrize(
    ("y", "failed"),
    [
        ([3, math.nan], False),
        ([3, math.inf], True),
        ([math.nan, math.nan], True),
        (np.ma.masked_equal([3, -999], -999), False),
        (np.ma.masked_equal([-999, -999], -999), False),
    ],
)
def test_a_gap_in_a_row_that_the_user_brings_was_not_measured(y, failed, path):
    Study(two_outputs(), path=path).tell([0, 100], y)
    study = Study(two_outputs(), path=path)
    assert study.Y[0, 1].isnan()
    assert bool(study.failures) == failed


def test_a_gap_in_an_output_without_a_limit_is_no_failure():
    study = Study(FeasibleSet(BOUNDS, below([0.5, math.inf])))
    study.run(lambda x: [1.0, math.nan], 3, progress=False)
    assert (study.failures, study.Y[:, 0].tolist()) == ({}, [1, 1, 1])


@pytest.mark.parametrize("result", [np.ma.masked, np.ma.masked_all(1), [np.ma.masked_all(1)]])
def test_a_masked_result_of_the_simulator_is_a_failed_call(result):
    study = Study(one_output())
    study.tell([0, 200], 1)
    study.run(lambda x: result, 2, progress=False)
    assert list(study.failures) == [1]
    assert study.Y[1].isnan()


def test_a_retracted_call_keeps_its_index_and_is_used_no_more(path):
    study = Study(one_output(), path=path)
    study.tell([[0, 100], [1, 200], [0, 300]], [1, math.nan, 3])
    study.retract(0)
    study.retract(1)
    for view in (study, Study(one_output(), path=path)):
        seen = view.estimate().data
        assert (view.retracted, len(view.X), view.Y[0]) == ([0, 1], 3, 1)
        assert seen.Y.nan_to_num(-1).flatten().tolist() == [-1, -1, 3]
        assert not seen.crashed.any()


def test_known_noise_reaches_the_learner_and_is_nan_elsewhere():
    study = Study(one_output())
    study.tell([[0, 100], [1, 200]], [1, 2], [0.5, 0])
    study.tell([[0, 150], [1, 250]], [1, 2], 0.25)
    study.tell([0, 120], 1)
    assert study.estimate().data.Yvar.nan_to_num(-1).flatten().tolist() == [0.5, 0, 0.25, 0.25, -1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s, X: s.ask(0), "q must be at least 1"),
        (lambda s, X: s.ask(1.5), "q must be an integer"),
        (lambda s, X: s.ask(MAX_BATCH + 1), f"q must be at most {MAX_BATCH}"),
        (lambda s, X: s.tell(X[:, :1], [1, 2]), "X must .*2"),
        (lambda s, X: s.tell([1, 2, 3], 1), "X must .*2"),
        (lambda s, X: s.tell([X[0].tolist(), [0, math.nan]], [1, 2]), "X must .*row 1"),
        (lambda s, X: s.tell(X, [1, 2, 3]), r"Y must have shape \(2, 1\)"),
        (lambda s, X: s.tell(X, [[1, 2]]), r"Y must have shape \(2, 1\)"),
        (lambda s, X: s.tell(X, ["1", "x"]), "Y must be real numbers"),
        (lambda s, X: s.tell(X, [1, 2], [1, -1]), "Yvar must .*row 1"),
        (lambda s, X: s.tell(X, [1, 2], [math.nan, 1]), "Yvar must .*row 0"),
        (lambda s, X: s.tell(X, [1, 2], [1, 1, 1]), "Yvar must have shape"),
        (lambda s, X: s.tell(X[[0] * MAX_CALLS], [1] * MAX_CALLS), "limit is 10,000"),
        (lambda s, X: s.retract(1), "one of the 1 calls"),
        (lambda s, X: s.retract(-1), "index must be at least 0"),
        (lambda s, X: s.cancel(X[[0, 0]]), "row 1 is not pending"),
        (lambda s, X: s.run("solver", 5), "simulator must be callable"),
        (lambda s, X: s.run(sum, 0), "max_calls must be at least 1"),
        (lambda s, X: s.run(sum, MAX_CALLS + 1), "max_calls must be at most 10,000"),
        (lambda s, X: s.run(sum, 5, batch_size=0), "batch_size"),
        (lambda s, X: s.run(sum, 5, tolerance=-1), "tolerance"),
        (lambda s, X: s.run(sum, 5, tolerance=math.nan), "tolerance"),
        (lambda s, X: s.run(sum, 5, timeout=0), "timeout"),
        (lambda s, X: s.run(sum, 5, executor=4), "executor must be"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(mistake, message, path):
    study = Study(one_output(), seed=0, path=path)
    study.tell([0, 200], 0)
    X = study.ask(2)
    journal = path.read_bytes()
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(study, X)
    assert torch.equal(study.pending, X)
    assert study.X.tolist() == [[0, 200]]
    assert path.read_bytes() == journal


@pytest.mark.parametrize(
    "arguments", [{"problem": "branin"}, {"seed": -1}, {"seed": 0.5}, {"path": 3}, {"path": "."}]
)
def test_bad_settings_are_named_and_create_no_file(arguments, path):
    with pytest.raises((ValueError, TypeError), match=f"{next(iter(arguments))} must"):
        Study(**{"problem": one_output(), "path": path, **arguments})
    assert not path.exists()


@given(st.floats(-1, 1), st.floats(100, 300), st.sampled_from(["{:.5g}", "{:.5f}"]))
def test_a_rounded_row_clears_its_pending_row_and_no_other(a, b, form):
    ledger = Ledger(one_output(), None, {})
    X = torch.tensor([[a + 0.001, b], [a, b], [a, b + 0.1]], dtype=torch.float64)
    ledger.ask(X, [{}] * len(X))
    rounded = X.new_tensor([[float(form.format(a)), float(form.format(b))]])
    for _ in range(2):
        ledger.tell(rounded, X.new_zeros(1, 1))
        assert torch.equal(ledger.book.pending, X[[0, 2]])


def test_of_two_close_pending_rows_the_nearer_is_cleared():
    ledger = Ledger(one_output(), None, {})
    X = torch.tensor([[0.5, 200.001], [0.5, 200.002]], dtype=torch.float64)
    ledger.ask(X, [{}] * len(X))
    ledger.cancel(X[1:])
    assert torch.equal(ledger.book.pending, X[:1])
