"""What an engineer reads."""

import math
import re
from html.parser import HTMLParser

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import Estimate, FeasibleSet, QuantileSet, Study, above, below, between
from botorch_feasible.estimate.report import Report
from tests.estimate.known import bowl, cube, sobol, stock, told


def facts(estimate):
    """The printed lines by their first words, with wrapped lines joined."""
    lines = re.sub(r"\n {8,}", " ", str(estimate)).splitlines()[1:]
    return {cells[0]: cells[1:] for line in lines if (cells := re.split(r" {2,}", line.strip()))}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_it_gives_the_size_the_error_and_each_extent():
    bounds = {"span": (0, 1), "chord": (0, 1), "twist": (0, 1), "sweep": (0, 1)}
    estimate = told(FeasibleSet(bounds, below(0.1)), lambda X: X.sum(-1)).estimate()
    said = facts(estimate)
    assert f"{estimate.volume:.2g} of the design box" in said["Volume"][0]
    assert "%" in said["Expected error"][0]
    assert "projection, not a safe box" in str(estimate)
    for name in bounds:
        # A sample alone would stop well short of the simplex's tips.
        assert [float(end) for end in said[name][:2]] == pytest.approx([0, 0.1], abs=0.004)


def test_the_ends_of_a_narrow_extent_differ():
    problem = FeasibleSet({"gap": (1000, 1001)}, between(0.5, 0.501))
    low, high, _ = facts(told(problem, lambda X: X - 1000, 8).estimate())["gap"]
    assert [float(low), float(high)] == pytest.approx([1000.5, 1000.501], abs=5e-5)


def test_it_names_the_limits_that_bind():
    region = between([0.2, -math.inf, -math.inf], [9, 0.6, 5])
    problem = FeasibleSet(cube(2), region, output_names=["lift", "drag", "noise"])
    study = told(problem, lambda X: torch.cat([X, bowl(X)[:, None]], -1))
    said = facts(study.estimate())
    assert sorted(re.findall(r"\w+ [<>]= [\d.]+", said["Binding limits"][0])) == [
        "drag <= 0.6",
        "lift >= 0.2",
    ]
    assert said["Not binding"] == ["lift <= 9, noise <= 5"]
    assert facts(study.estimate(output="drag"))["Specification"] == ["drag <= 0.6"]


def test_it_states_the_specification():
    law = {"s": stats.uniform(0, 0.1)}
    problem = QuantileSet(cube(1), law, ~between(0.3, 0.6), alpha=0.001, output_names=["f"])
    said = facts(told(problem, lambda X: X.sum(-1), 16).estimate())
    assert said["Specification"] == ["f <= 0.3 or f >= 0.6, with probability at least 99.9%"]


def test_it_says_when_the_set_is_the_whole_box():
    said = facts(told(FeasibleSet(cube(2), above(-1)), bowl).estimate())
    assert (said["Volume"], said["Binding limits"]) == (["the whole design box"], ["none"])


def test_none_exists_and_none_found_yet_are_different_answers():
    study = Study(FeasibleSet(cube(2), below(-0.5)), seed=0)
    early = study.run(lambda x: sum((x - 0.5) ** 2), 9, tolerance=0, progress=False)
    assert "found yet" in facts(early)["Volume"][0]
    assert "budget" in facts(early)["Calls"][0]
    late = facts(study.run(lambda x: sum((x - 0.5) ** 2), 80, progress=False))
    assert study.stop_reason == "empty"
    assert "none exists" in late["Volume"][0]
    assert "misses the limit -0.5 on y1 by 0.5" in late["Nearest design"][0]
    assert float(late["x1"][0]) == pytest.approx(0.5, abs=0.02)


def test_it_tells_accidents_from_a_region_that_fails():
    problem = FeasibleSet(cube(2), below(0.16))
    region = told(problem, lambda X: bowl(X).masked_fill(X[:, 0] > 0.55, math.nan), 64)
    said = facts(region.estimate())
    assert said["Failed calls"] == [
        f"{len(region.failures)}; the region where calls fail is left out of the set"
    ]
    assert "failing calls" in said["Binding limits"][0]
    accident = told(problem, bowl)
    accident.tell([0.5, 0.5], math.nan)
    assert "1; they look like accidents" in facts(accident.estimate())["Failed calls"][0]


def test_it_warns_of_a_rough_estimate_and_names_each_kind():
    X = sobol(6, 2)
    estimate = Estimate(stock(X, 2 * X[:, 0] - 0.5, 0.2), FeasibleSet(cube(2), below(0.1)))
    assert "only roughly known" in facts(estimate)["Expected error"][0]
    assert "Calls" not in facts(estimate)
    assert str(estimate.vorobev()).startswith("Vorob'ev expectation (level 0.")
    assert str(estimate.conservative(0.9)).startswith("Conservative estimate (level 0.9)")


def test_names_stay_text_in_a_notebook():
    name, output = "<b>t</b> & <i>", "<img src=x>"
    study = told(FeasibleSet({name: (0, 1)}, below(0.1), output_names=[output]), bowl, 12)
    for shown in (study, study.estimate()):
        page = Page(shown._repr_html_())
        assert name in page.text
        assert output in page.text
        assert not page.tags & {"i", "img"}


def test_a_study_without_results_can_be_shown():
    assert "calls0" in Page(Study(FeasibleSet(cube(2), below(0)))._repr_html_()).text


@given(st.text(st.sampled_from("<>&\"'/ab$_ "), min_size=1))
def test_any_text_survives_a_report(text):
    page = Page(Report(text, [(text, text)], text, [[text], [text]]).html())
    assert page.text == 6 * text
    assert page.tags == {"div", "p", "b", "table", "tr", "th", "td"}
