"""The line that a slow answer shows."""

import io
import sys
from functools import partial

import pytest

from botorch_feasible import FeasibleSet, Study, below
from botorch_feasible.numerics import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def study():
    study = Study(FeasibleSet({"a": (-1, 1), "b": (-1, 1)}, below(0.5)), seed=0)
    study.run(lambda x: (x**2).sum(), 12, progress=False)
    return study


def shown(monkeypatch, stream, delay, work):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "_DELAY", delay)
    monkeypatch.setattr(progress, "tqdm", partial(progress.tqdm, mininterval=0))
    work()
    return stream.getvalue()


def test_a_slow_answer_names_its_stages_on_one_line_and_clears_it(monkeypatch, study):
    text = shown(monkeypatch, Terminal(), 1e-9, lambda: study.estimate().box())
    assert "Box: 00:0" in text
    assert text.index("fitting a box") < text.index("drawing sample paths")
    assert "\n" not in text
    assert text.split("\r")[-2].isspace()


@pytest.mark.parametrize(("stream", "delay"), [(Terminal, 1e6), (io.StringIO, 1e-9)])
def test_a_quick_answer_and_a_log_get_no_line(monkeypatch, study, stream, delay):
    assert shown(monkeypatch, stream(), delay, lambda: study.estimate().vorobev()) == ""


def test_a_refusal_closes_its_line(monkeypatch, study):
    def work():
        with pytest.raises(ValueError, match="around"):
            study.estimate().box(around=[1.0, 1.0])
        study.estimate().vorobev()

    assert "Vorob'ev expectation: " in shown(monkeypatch, Terminal(), 1e-9, work)


def test_the_environment_can_hide_the_line(monkeypatch, study):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    assert shown(monkeypatch, Terminal(), 1e-9, lambda: study.estimate().vorobev()) == ""
