"""Whatever has names is read by them."""

import functools
import io
import json
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import (
    Choice,
    Curves,
    FeasibleSet,
    Integers,
    MeanSet,
    QuantileSet,
    Scenarios,
    Study,
    Surrogate,
    Tolerances,
    Values,
    above,
    below,
    between,
    passes,
)
from botorch_feasible.acquisition import qLogBernoulliSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import SpaceFilling

BOX = {"w": (0, 1), "h": (0, 10)}
BEAM = FeasibleSet(BOX, {"mass": below(3), "life": above(2)})
PARTS = FeasibleSet({"n": Integers(1, 9), "metal": Choice(["tin", "zinc"]), "t": 20}, below(1))


def table(count=16):
    w, h = BEAM.space.from_unit(Stream(CPU, 0).sobol(count, 2)).numpy().T
    return pd.DataFrame({"w": w, "h": h, "mass": w * h, "life": w + h, "note": "ok"})


def told(*arguments, problem=BEAM):
    study = Study(problem, seed=0)
    study.tell(*arguments)
    return study


@pytest.fixture(scope="module")
def estimate():
    return told(table()).estimate()


FORMS = [
    lambda frame: frame,
    lambda frame: frame.to_dict("list"),
    lambda frame: frame.to_dict("series"),
    lambda frame: frame.to_dict("records"),
    lambda frame: frame.to_records(),
    lambda frame: list(frame.itertuples()),
    lambda frame: frame.convert_dtypes(),
    lambda frame: pd.read_csv(io.StringIO(frame.to_csv())),
]


@given(st.permutations(list(table())), st.sampled_from(FORMS), st.booleans())
def test_the_order_of_a_tables_columns_changes_nothing(columns, form, apart):
    frame = table(3)
    study = told(*[form(frame[list(columns)])] * (1 + apart))
    np.testing.assert_allclose(torch.cat([study.X, study.Y], 1), frame.iloc[:, :4], rtol=1e-12)


def test_one_row_is_a_series_or_a_mapping():
    row = {"life": 4.0, "h": 2.0, "mass": 1.0, "w": 0.5}
    variances = {"life": 0.2, "mass": 0.1}
    for kind in (dict, pd.Series):
        study = told(kind(row), kind(row), kind(variances))
        assert (study.X.tolist(), study.Y.tolist()) == ([[0.5, 2]], [[1, 4]])
        assert study._ledger.state.observations.Yvar.tolist() == [[0.1, 0.2]]


def test_a_variance_by_name_serves_all_rows():
    study = told(table(2), None, {"life": 0.2, "mass": 0.1})
    assert study._ledger.state.observations.Yvar.tolist() == [[0.1, 0.2]] * 2


def test_a_gap_in_a_nullable_column_is_not_measured():
    frame = table(3).convert_dtypes()
    frame.loc[1, "life"] = pd.NA
    study = told(frame)
    assert study.Y.isnan().nonzero().tolist() == [[1, 1]]
    assert not study.failures


def test_what_has_no_name_is_taken_in_order():
    frame = table(3)
    plain = told(pd.DataFrame(frame[["w", "h"]].to_numpy()), frame[["mass", "life"]].to_numpy())
    unnamed = FeasibleSet(BEAM.bounds, below([3, 2]))
    assert told(frame[["w", "h"]], frame[["mass", "life"]], problem=unnamed).Y.equal(plain.Y)
    lone = told(frame, frame["life"].rename(index=str), problem=FeasibleSet(BOX, {"v": below(1)}))
    assert lone.Y.equal(plain.Y[:, 1:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((table().drop(columns="h"),), r"X lacks \['h'\]: it needs the names \['w', 'h'\]"),
        ((table().drop(columns="life"),), r"X lacks \['life'\]"),
        ((table().rename(columns=str.upper), table()), r"X lacks \['w', 'h'\].*'W'"),
        ((table(), table().rename(columns={"note": "mass"})), r"Y repeats \['mass'\]"),
        ((table().assign(h="wide"),), r"X\['h'\] must be real numbers"),
        ((table(), table()[::-1]), "same index in different orders"),
        (({"w": [0, 1], "h": [1, 2, 3]}, table(2)), "columns of equal length"),
        (([[0.5, 2], {"w": 1}], table(2)), r"X lacks \['h'\]"),
        (([[0.5, 2]],), "Y must be given"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        told(*arguments)


def test_every_taker_of_points_reads_names(estimate):
    frame = table(8)
    swapped, X = frame[["life", "h", "mass", "w"]], torch.tensor(frame[["w", "h"]].to_numpy())
    assert 0 < estimate.contains(X).sum() < 8
    assert estimate.contains(swapped).equal(estimate.contains(X))
    assert estimate.probability(swapped.iloc[2]) == estimate.probability(X[2])
    assert BEAM.encode(swapped).equal(X)
    assert BEAM.decode(swapped).equal(X)
    assert BEAM.feasible.contains(swapped).tolist() == list(frame.eval("mass <= 3 and life >= 2"))
    model = Surrogate().fit(swapped, swapped, problem=BEAM)
    assert model.train_X.equal(X)
    assert qLogBernoulliSUR(model, BEAM, X_pending=swapped).X_pending.equal(X)
    study = Study(BEAM)
    study.cancel(BEAM.to_frame(study.ask(2))[["h", "w"]])
    assert len(study.pending) == 0


@pytest.mark.parametrize(
    "feasible",
    [
        {"b": above(2), "c": None, "a": between(0, 1)},
        between({"b": 2, "a": 0, "c": -np.inf}, pd.Series({"c": np.inf, "a": 1, "b": np.inf})),
        [between(0, 1), above(2), None],
    ],
)
def test_limits_follow_their_names(feasible):
    problem = FeasibleSet(BOX, feasible, output_names=["a", "b", "c"])
    assert problem.feasible.limits == ((0, 1), (2, np.inf), (-np.inf, np.inf))


def test_limits_name_the_outputs():
    assert FeasibleSet(BOX, below({"b": 1, "a": 2})).specification == "b <= 1 and a <= 2"
    problem = FeasibleSet(BOX, {"b": passes(0.9), "a": below(1)}, output_names=["a", "b"])
    assert problem.feasible.random == (1,)


@pytest.mark.parametrize(
    ("pose", "message"),
    [
        (lambda: FeasibleSet(BOX, {"a": below(1)}, output_names="b"), r"names \['a'\], but.*'b'"),
        (lambda: FeasibleSet(BOX, below({"a": 1}), output_names=["a", "b"]), r"lacks \['b'\]"),
        (lambda: FeasibleSet(BOX, {"a": below([1, 2])}), "region of one output"),
        (lambda: FeasibleSet(BOX, {"a": None}), "must be a Region"),
        (lambda: FeasibleSet(BOX, [below({"a": 1}), below(2)]), "name all or none"),
        (lambda: between({"a": 0, "b": 0}, [1, 2]), "the other side's names"),
        (lambda: between({"a": 0}, {"a": 1, "b": 1}), r"names \['b'\]"),
        (lambda: FeasibleSet(BOX, below(1), constraint=lambda x: x.sum(-1) == 1), "one share out"),
    ],
)
def test_limits_that_do_not_fit_are_refused(pose, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pose()


def test_scenarios_keep_their_names():
    frame = pd.DataFrame({"wind": [1.0, 2], "site": "A", "snow": [3.0, 4]})
    assert Scenarios(frame.drop(columns="site")).names == ("wind", "snow")
    assert Scenarios(frame, names=["snow", "wind"]).values.tolist() == [[3, 1], [4, 2]]
    assert Scenarios(frame[["wind", "snow"]], names=["a", "b"]).values.tolist() == [[1, 3], [2, 4]]
    assert Scenarios(frame["snow"]).names == ("snow",)
    with pytest.raises(ValueError, match="different orders"):
        Scenarios(frame["snow"], frame["wind"][::-1])


def test_a_version_1_journal_opens_though_it_numbered_the_names_of_tables(tmp_path):
    header = {"format": "botorch_feasible journal", "version": 1, "seed": 0}
    header |= {"inputs": ["w", "h", "s1"], "outputs": ["y1"]}
    lines = header, {"event": "result", "x": [0.5, 2, 1], "y": [3]}
    (path := tmp_path / "old.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    problem = MeanSet(BOX, Scenarios(pd.DataFrame({"wind": [1, 2]})), below(pd.Series({"mass": 1})))
    assert Study(problem, path=path).to_frame()[["wind", "mass"]].values.tolist() == [[1, 3]]


def test_a_study_as_a_frame(tmp_path):
    study = Study(PARTS, path=tmp_path / "study.jsonl")
    study.tell([[2, "zinc", 20], [3, 0, 20], [4, "tin", 20]], [1.5, np.nan, 2.5])
    study.retract(2)
    frame = study.to_frame()
    assert frame.iloc[0].tolist() == [2, "zinc", 20, 1.5, "ok", ""]
    assert frame["status"].tolist() == ["ok", "failed", "retracted"]
    assert frame["n"].dtype == int
    assert told(frame, problem=PARTS).X.equal(study.X[:2])
    assert list(Study(PARTS).to_frame()) == list(frame)


def test_a_failed_call_stays_failed_in_another_study():
    study = run(BEAM, lambda w, h: (w, h if w > 0.5 else np.nan))
    assert 0 < len(study.failures) < 3
    assert list(told(study.to_frame()).failures) == list(study.failures)


def test_a_number_that_is_a_label_and_an_index_is_refused():
    problem = FeasibleSet({"n": Choice([1, 2, 4]), "x": (0, 1)}, below(1))
    assert problem.check_rows([[4, 0], [0, 0]])[:, 0].tolist() == [2, 0]
    assert problem.check_rows({"n": [1, 2.0], "x": 0})[:, 0].tolist() == [0, 1]
    with pytest.raises(ValueError, match="a label, and the index of another"):
        problem.check_rows([[1, 0]])


def test_catalogue_values_survive_four_digits():
    bounds = {"v": Values([1 / 3, 1.23456, 10.126, 0.1 + 0.2, 0.3]), "pi": np.pi, "x": (0, 1)}
    study = Study(FeasibleSet(bounds, below(1)), seed=0)
    text = study.problem.to_frame(X := study.ask(8)).assign(y1=0).to_csv(float_format="%.4g")
    study.tell(pd.read_csv(io.StringIO(text)))
    assert study.X[:, :2].equal(X[:, :2])
    assert (len(study.pending), len(bounds["v"])) == (0, 4)


def test_designs_and_rows_as_frames():
    problem = MeanSet(BOX, {"load": stats.norm()}, below(1))
    assert list(problem.to_frame([0, 1])) == ["w", "h"]
    assert list(problem.to_frame(torch.ones(3, 3))) == ["w", "h", "load"]


@pytest.mark.parametrize("digits", ["%.4g", "%.4f", "%.5g"])
def test_results_with_few_digits_clear_their_rows(digits):
    study = Study(FeasibleSet({"w": (1e-3, 2e-2), "h": (100, 160)}, below(1)), n_initial=32, seed=0)
    text = study.problem.to_frame(study.ask(32)).assign(y1=0.0).to_csv(float_format=digits)
    study.tell(pd.read_csv(io.StringIO(text)))
    assert len(study.pending) == 0


def run(problem, simulator):
    study = Study(problem, strategy=SpaceFilling(), seed=0)
    study.run(simulator, 3, tolerance=0, progress=False)
    return study


def decorated(function):
    return functools.wraps(function)(lambda *given, **named: function(*given, **named))


@pytest.mark.parametrize(
    "simulator",
    [
        lambda x: {"life": x[1], "extra": "text", "mass": x[0]},
        lambda h, w: pd.Series({"life": h, "mass": w}),
        lambda h=0, w=0: namedtuple("Result", ["life", "mass"])(h, w),
        lambda **inputs: (inputs["w"], inputs["h"]),
        decorated(lambda h, w: {"life": np.array([h]), "mass": torch.tensor(w, dtype=float)}),
        lambda h, **rest: (rest["w"], h),
        lambda x, **options: x,
    ],
)
def test_a_simulator_takes_and_returns_names(simulator):
    study = run(BEAM, simulator)
    assert study.Y.equal(study.X)


def test_a_simulator_by_name_gets_python_numbers_and_labels():
    seen = []
    run(PARTS, lambda metal, t, n: seen.append((metal, t, n)) or n)
    assert {tuple(map(type, row)) for row in seen} == {(str, int, int)}
    made = MeanSet({"n": Integers(1, 9)}, Tolerances({"n": stats.norm(0, 0.1)}), below(1))
    assert (run(made, lambda *, n: n).Y % 1 > 0).all()
    curves = MeanSet({"metal": Choice(["a", "b"])}, Curves(np.eye(3) + 1), below(1))
    assert (run(curves, lambda metal, curve: curve.sum()).Y == 4).all()


@pytest.mark.parametrize(
    ("problem", "simulator", "message"),
    [
        (PARTS, lambda x: 1, r"names \['n', 'metal', 't'\], since the problem has labels"),
        (BEAM, lambda w, depth: 1, r"simulator\(x\).*or else with the names \['w', 'h'\]"),
        (BEAM, lambda x: {"mass": 1, "lief": 2}, r"lacks \['life'\].*'lief'"),
        (
            QuantileSet({"width": (0, 1)}, {"load": stats.norm()}, below(1), 0.1),
            lambda load, width: 1,
            r"as simulator\(width, load\)",
        ),
    ],
)
def test_a_simulator_that_does_not_fit_is_refused(problem, simulator, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(problem, simulator)
