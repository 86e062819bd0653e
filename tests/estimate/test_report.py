"""The page for a reviewer says what the estimate does, as text, and leaves nothing behind."""

import pickle
import re
from html import unescape
from importlib.metadata import version

import matplotlib
import pytest
import torch
from matplotlib import pyplot
from scipy import stats

from botorch_feasible import (
    Choice,
    Estimate,
    FailureSet,
    FeasibleSet,
    MeanSet,
    QuantileSet,
    Scenarios,
    Study,
    Surrogate,
    below,
    between,
    plots,
)
from botorch_feasible.estimate.page import signoff
from botorch_feasible.problems import Box
from tests.estimate.known import about, cube, sobol, stock, told

QUICK = Surrogate(kernels=["rbf"], warp=False)
NAME = "<script>$x^$ & y"
LOAD = {"load": stats.norm(0, 0.05)}


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def quick(monkeypatch):
    """Spares the pictures, and the box, whose search takes seconds."""

    def refuse(*arguments):
        raise ValueError("No box is wholly known to be in the set.")

    monkeypatch.setattr(plots, "as_png", lambda draw: b"")
    monkeypatch.setattr(Estimate, "box", refuse)


def written(estimate, page):
    assert estimate.report(page) == page
    return unescape(page.read_text(encoding="utf-8"))


def rows(text, header):
    """Of the table that has this column."""
    table = next(
        own for own in re.findall("<table>.*?</table>", text, re.S) if f">{header}</th>" in own
    )
    return [re.findall("<td.*?>(.*?)</td>", row, re.S) for row in table.split("</tr>")[1:-1]]


def test_a_page_has_the_answer_the_evidence_and_nothing_from_outside(page):
    def simulator(x):
        if x[0] > 0.85:
            raise RuntimeError("mesh <img src=//host> \x1b[31mdiverged")
        return x[0] ** 2

    problem = FeasibleSet({NAME: (0, 1)}, {"<b>": below(0.25)})
    study = Study(problem, surrogate=QUICK, n_initial=6, seed=4321)
    estimate = study.run(simulator, 8, progress=False)
    figures, settings = pyplot.get_fignums(), dict(matplotlib.rcParams)
    text, raw = written(estimate, page), page.read_text(encoding="utf-8")
    assert (pyplot.get_fignums(), dict(matplotlib.rcParams)) == (figures, settings)
    assert re.findall('<img [^>]*src="([^,]*)', raw) == ["data:image/png;base64"] * 3
    assert not re.search(r"<(script|b|link|img src)\b|url\(|href=|\x1b", raw)
    ((name, *numbers),) = rows(text, "box to")
    design, low, high = map(float, numbers)
    assert name == NAME
    assert 0 <= low <= design <= high <= 0.5 < high + 0.1
    calls = rows(text, "call")
    assert [row[2] for row in calls] == list(study.to_frame().status)
    assert [float(row[4]) for row in calls] == pytest.approx(study.X[:, 0].tolist(), rel=1e-5)
    assert rows(text, "why")[0][1:] == ["failed", "RuntimeError: mesh <img src=//host> diverged"]
    for words in ("before signing off", "<dd>4321</dd>", f"torch {version('torch')}"):
        assert words in text


@pytest.mark.usefixtures("quick")
def test_a_page_is_of_the_study_as_it_was_and_survives_pickling(page):
    study = Study(FeasibleSet(cube(1), below(0.3)), surrogate=QUICK, seed=0)
    estimate = study.run(lambda x: x[0], 40, tolerance=0.1, progress=False)
    clone = pickle.loads(pickle.dumps(estimate))
    before = written(clone, page)
    assert "The study has converged." in before
    assert "No box of ranges around it can be promised" in before
    study.retract(0)
    study.ask()
    study.tell([0.123], [0.123])
    assert written(estimate, page) == before
    after = written(study.estimate(), page)
    for words in ("not known to have converged", "1 retracted", "Pending calls: 1."):
        assert words in after
        assert words not in before


@pytest.mark.usefixtures("quick")
def test_each_output_has_its_own_risk_and_alpha(page):
    limits, alphas = {"a": below(0.75), "b": below(-0.3)}, {"b": 0.2, "a": 0.01}
    X = torch.cartesian_prod(torch.linspace(0, 1, 6), torch.linspace(-0.3, 0.3, 4)).double()
    model = stock(X, torch.stack([X.sum(-1), -X.sum(-1)], -1), length=2.0)
    loads = torch.linspace(-0.25, 0.25, 100).double()
    text = written(Estimate(model, QuantileSet(cube(1), Scenarios(loads), limits, alphas)), page)
    a, b, _ = rows(text, "allowed")
    ((_, design),) = rows(text, "design")
    assert (a[0], a[-1], b[0], b[-1]) == ("a <= 0.75", "0.01", "b <= -0.3", "0.2")
    assert float(b[1]) == about((float(design) + loads < 0.3).double().mean(), abs=0.015)
    assert "No study stands behind this report." in text


@pytest.mark.usefixtures("quick")
def test_the_best_design_is_signed_off_and_the_rest_is_not(page):
    X = sobol(16, 2) - torch.tensor([0, 0.5])
    problem = MeanSet(cube(1), LOAD, below(0.6))
    estimate = Estimate(stock(X, X.sum(-1), 2.0), problem, maximize=lambda x: x[:, 0])
    text = written(estimate, page)
    assert float(rows(text, "design")[0][1]) == pytest.approx(float(estimate.best()), abs=1e-7)
    assert "The rest of the set was not studied." in text
    assert rows(text, "law") == [["load", "norm", "-0.11632", "0", "0.11632"]]


@pytest.mark.usefixtures("quick")
def test_a_failure_set_has_ways_to_fail_and_no_design(page):
    X = 8 * sobol(16, 1) - 4
    estimate = Estimate(stock(X, X / 4, 8.0), FailureSet({"wind": stats.norm()}, below(0.5)))
    text = written(estimate, page)
    assert "about 1 in 44" in text
    assert "100% of the failures; breaks y1 <= 0.5" in text
    assert "sign off" not in text


@pytest.mark.usefixtures("quick")
def test_an_empty_set_and_a_young_study_promise_nothing(page):
    X = sobol(8, 1)
    text = written(Estimate(stock(X, X + 5), FeasibleSet(cube(1), below(1))), page)
    assert "No design that meets the specification has been found." in text
    assert "not for signing off: it misses the limit 1 on y1" in text
    young = told(FeasibleSet(cube(2), between(0.55, 0.6)), lambda X: X[:, 0], 2)
    text = written(young.estimate(), page)
    assert "It is too young" in text
    assert "There is no design to sign off." in text


@pytest.mark.usefixtures("quick")
def test_a_page_says_which_set_it_is_of(page):
    study = Study(FeasibleSet(cube(1), below([0.6, 0.8])), surrogate=QUICK, n_initial=8, seed=0)
    study.tell(X := sobol(8, 1), X.repeat(1, 2))
    text = written(study.estimate(1).conservative(0.99), page)
    assert "conservative estimate: with 99% confidence" in text
    assert "This report covers one output only." in text


@pytest.mark.parametrize(
    ("bounds", "value", "ends", "shown"),
    [
        ((0, 1), 0.2345611, [0.2345611, 0.9876599], ["0.23457", "0.23457", "0.98765"]),
        ((0, 1), 0.5, [1e-14, 1 - 1e-14], ["0.5", "0", "1"]),
        ((1e6, 1e6 + 1), 1e6 + 0.123456789, None, ["1000000.12345679", "", ""]),
        ((-1, 1), -0.25, [-0.25, -0.25], ["-0.25"] * 3),
        (Choice(["tin", "zinc"]), 1.0, [1.0, 1.0], ["zinc"] * 3),
    ],
)
def test_a_box_is_rounded_inwards_and_holds_its_design(bounds, value, ends, shown):
    assert signoff._values(Box.parse({"x": bounds}), 0, value, ends) == shown


def test_a_file_is_written_whole_or_not_at_all(page, tmp_path, monkeypatch):
    journal = tmp_path / "study.jsonl"
    study = Study(FeasibleSet(cube(1), below(0.5)), surrogate=QUICK, path=journal, seed=0)
    study.tell(X := sobol(4, 1), X)
    estimate = study.estimate()
    page.write_text("as before")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path, error, cause in (
        (tmp_path, ValueError, "no plain file"),
        (journal, ValueError, "is the journal"),
        (tmp_path / "none" / "page.html", FileNotFoundError, "page.html"),
        (None, TypeError, "path must name"),
    ):
        with pytest.raises(error, match=cause):
            estimate.report(path)
    monkeypatch.setattr(signoff, "section", lambda *given: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        estimate.report(page)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
