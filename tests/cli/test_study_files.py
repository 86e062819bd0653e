import re
from pathlib import Path

import pytest
import torch

from botorch_feasible import Choice, FeasibleSet, Integers, MeanSet, Study, Values, below, passes
from botorch_feasible.files.studyfile import StudyFile

ROOT = Path(__file__).parents[2]
FILTER = (ROOT / "examples" / "filter" / "study.toml").read_text()
BASE = "[design]\nx = { low = 1, high = 2 }\n[limits]\ny = { high = 1 }\n"


def read(text):
    Path("s.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return StudyFile("s.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_as_windows_saves_it(encoding, tmp_path, monkeypatch):
    read(FILTER.replace("slow", "très lent").replace("\n", "\r\n").encode(encoding))
    monkeypatch.chdir(tmp_path.parent)
    study = Study.from_file(tmp_path / "s.toml", tolerance=0.1)
    assert "'R1': Values([4.7, 5.6, 6.8]), 'opamp': Choice(['très lent'," in repr(study.problem)
    assert (study.problem.alpha, study.problem.space.logged) == (0.05, (0,))
    assert (study.seed, study.tolerance, (tmp_path / "s.jsonl").exists()) == (0, 0.1, True)


def test_inputs_and_limits_of_every_kind():
    file = read("""
        [design]
        a = { low = 1, high = 5, integer = true }
        b = { integers = [2, 3] }
        c = { values = [1, 10], log = true }
        d = { choice = [true, false] }
        e = 3.5
        f = { fixed = "steel" }
        [limits]
        y = { high = 1 }
        ok = { passes = 0.9 }
        cost = {}
        [study]
        codes = -999
        journal = "kept/calls.jsonl"
    """)
    bounds = {"a": Integers(1, 5), "b": Integers(2, 3), "c": Values([1, 10])}
    bounds |= {"d": Choice([True, False]), "e": 3.5, "f": "steel"}
    same = FeasibleSet(bounds, {"y": below(1), "ok": passes(0.9), "cost": None})
    assert (repr(file.problem), file.problem.space.logged) == (repr(same), (2,))
    assert (file.options["codes"], file.options["path"]) == ([-999], Path("kept/calls.jsonl"))
    assert read(BASE + "[study]\ncomplement = true").problem.feasible == ~below(1)


@pytest.mark.parametrize(
    ("law", "mean", "sd"),
    [
        *[
            (f'"{name}", mean = 5, sd = 1', 5, 1)
            for name in ("normal", "lognormal", "gumbel", "weibull", "gamma")
        ],
        ('"beta", mean = 5, sd = 1, low = 2, high = 9', 5, 1),
        ('"normal", mean = 1, sd = 2, low = 1', 2.596, 1.206),
        ('"uniform", low = 2, high = 8', 5, 3**0.5),
        ('"loguniform", low = 1, high = 2', 1.443, 0.2875),
        ('"triangular", low = 1, mode = 1, high = 4', 2, 0.5**0.5),
        ('"exponential", mean = 5', 5, 5),
        ('"poisson", mean = 4', 4, 2),
    ],
)
def test_a_law_has_the_moments_that_it_is_given(law, mean, sd):
    problem = read(f"{BASE}[uncertain]\ns = {{ law = {law} }}\n[study]\nmean = true").problem
    own = problem.uncertain[0]["s"]
    assert isinstance(problem, MeanSet)
    assert (own.mean(), own.std()) == pytest.approx((mean, sd), rel=1e-3)


def test_sources_side_by_side_and_an_alpha_for_each_output():
    Path("cases.csv").write_text("Seasons\nT;share;note\n-20,5;1;cold\n40;3;hot\n")
    problem = read(f"""{BASE}
        z = {{ low = 0, alpha = 0.01 }}
        [tolerances]
        x = {{ law = "normal", sd = 0.01, relative = true }}
        [uncertain]
        wind = {{ law = "gumbel", mean = 20, sd = 4 }}
        snow = {{ law = "uniform", low = 0, high = 1 }}
        gear = {{ values = [1, 2], weights = [1, 4] }}
        [correlations]
        snow.wind = 0.4
        [scenarios]
        file = "cases.csv"
        weights = "share"
        [study]
        alpha = 0.1
    """).problem
    errors, loads, gears, seasons = problem.uncertain
    assert problem.row_names == ("x", "wind", "snow", "gear", "T")
    assert (problem.alpha, errors.relative) == ({"y": 0.1, "z": 0.01}, True)
    assert (loads.correlation[0, 1], gears.weights[1]) == (0.4, 0.8)
    assert (seasons.values.tolist(), seasons.weights.tolist()) == ([[-20.5], [40]], [0.25, 0.75])


def test_curves_are_the_columns_of_a_file_for_each_channel():
    Path("a.csv").write_text("Drives\nt,city,road\n0,1,4\n1,2,5\n3,3,7\n")
    Path("b.csv").write_text("t,road,city\n0,40,10\n1,50,20\n3,70,30\n")
    text = BASE + '[study]\nmean = true\n[curves]\ntimes = "t"\nfile = '
    assert read(text + '"a.csv"').problem.source.values.tolist() == [[1, 2, 3], [4, 5, 7]]
    values = read(text + '["a.csv", "b.csv"]').problem.source.values
    assert torch.equal(values[:, 0] * 10, values[:, 1])
    Path("b.csv").write_text("t,road,city\n0,40,10\n2,50,20\n3,70,30\n")
    with pytest.raises(ValueError, match=r"no column \['rail'\]"):
        read(text + '"a.csv"\ncolumns = ["city", "rail"]')
    with pytest.raises(ValueError, match="same curves and times"):
        read(text + '["a.csv", "b.csv"]')


def test_an_objective_is_an_output_or_a_design_input():
    file = read(BASE + '[study]\nminimize = "cost"')
    assert (file.problem.output_names, file.options["minimize"]) == (("y", "cost"), "cost")
    assert read(BASE + '[study]\nmaximize = "x"').options["maximize"] == "x"


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("[limits]", "[limit]", "unknown section 'limit'; the nearest is 'limits'"),
        ("high = 3.3", "hihg = 3.3", "[design] C1: unknown key 'hihg'; the nearest is 'high'"),
        ("high = 3.3", "max = 3.3", "'max'; the nearest is 'high'"),
        ("low = 5.8", "min = 5.8", "'min'; the nearest is 'low'"),
        ("seed = 0", 'minimize = "load"', "names the uncertain input 'load'"),
        ("values", "valeus", "'valeus'; the nearest is 'values'"),
        ("sd =", "std =", "[uncertain] load: unknown key 'std'; the nearest is 'sd'"),
        ("law =", "lw =", "'lw'; the nearest is 'law'"),
        ("lognormal", "log-normal", "unknown law 'log-normal'; the nearest is 'lognormal'"),
        ("alpha", "alhpa", "'alhpa'; the nearest is 'alpha'"),
        ("templates", "template", "'template'; the nearest is 'templates'"),
        ("seed = 0", 'minimize = "gian"', "'gian'; the nearest is 'gain'"),
        ("seed = 0", "timeout = 5", "'timeout' belongs in [simulator]"),
        ("alpha = 0.05", "", "need either alpha"),
        ("seed = 0", "mean = true", "need either alpha"),
        ("load =", "# load =", "alpha needs both"),
        ("log = true", 'log = "false"', "log must be true or false"),
        ("mean = 5", 'mean = "2 + 3"', "mean must be a number"),
        ("sd = 1", "sd = 0", "sd must be positive"),
        (", sd = 1", "", "the key 'sd' is missing"),
        ("{ values", "{ low = 1, values", "low cannot stand beside values"),
        ("{ values = [4.7, 5.6, 6.8] }", "[4.7, 6.8]", "R1 is a bare list"),
        ("low = 5.8", "low = 7", "[limits] gain: low must be less than high"),
        ("peak =", "load =", "both an input and an output"),
        ("timeout = 60", "timeout = 0", "timeout must be a positive"),
        ("0.05", "0,05", "line 18, column 10): alpha = 0,05"),
    ],
)
def test_a_slip_is_named(right, wrong, message):
    with pytest.raises(ValueError, match=rf"^s\.toml.*{re.escape(message)}"):
        read(FILTER.replace(right, wrong))


def test_the_manuals_file_is_read():
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    problem = read(re.search(r"(?s)```toml\n(.*?)```", page)[1]).problem
    assert repr(problem) == repr(read(FILTER).problem)


def test_passing_with_a_probability_of_one_is_passing():
    one, true = (read(BASE + f"ok = {{ passes = {own} }}").problem for own in ("1", "true"))
    assert one.feasible == true.feasible


def test_a_design_that_is_all_fixed_is_to_be_dropped():
    with pytest.raises(ValueError, match=r"drop \[design\]"):
        read(BASE.replace("{ low = 1, high = 2 }", "1") + "[uncertain]\ns = { values = [1, 2] }")
