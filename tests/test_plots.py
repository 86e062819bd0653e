"""Pictures: what is drawn, where, and that users' names and settings are left alone."""

import io
import math
import subprocess
import sys
from itertools import pairwise

import matplotlib
import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy import stats

from botorch_feasible import (
    Choice,
    Estimate,
    FeasibleSet,
    Integers,
    MeanSet,
    QuantileSet,
    Scenarios,
    Study,
    below,
    between,
    plots,
)
from tests.estimate.known import bowl, cube, sobol, stock, told

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _settings_are_kept():
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.fixture(scope="module")
def ball():
    return told(FeasibleSet(cube(3), below(0.04)), bowl, 64).estimate()


def rendered(figure):
    """Its first axes, once it has been drawn."""
    assert isinstance(figure, Figure)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes[0]


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def boundaries(ax):
    lines = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return [np.concatenate(line.allsegs[0]) for line in lines]


def scattered(ax, kind):
    """The calls of the legend's first kind, or a later one: the initial ones, and the others."""
    dots = [c.get_offsets() for c in ax.collections if isinstance(c, PathCollection)]
    return np.concatenate(dots[2 * kind : 2 * kind + 2])


def shading(ax):
    """By the name on the colour bar, or by number, the points of the edges between shades."""
    filled = ax.collections[0]
    edges = [np.concatenate([np.empty((0, 2)), *band]) for band in filled.allsegs]
    shared = [set(map(tuple, a)) & set(map(tuple, b)) for a, b in pairwise(edges)]
    names = [text.get_text() for text in ax.figure.axes[1].get_yticklabels()]
    keys = names if len(names) == len(shared) else range(len(shared))
    return {key: np.array(list(points)) for key, points in zip(keys, shared, strict=True)}


def outline(ax):
    (line,) = [line for line in ax.lines if line.get_marker() == "s"]
    return np.stack([line.get_xydata().min(0), line.get_xydata().max(0)]).tolist()


def test_a_map_shows_the_boundary_and_each_kind_of_call():
    study = told(FeasibleSet(cube(2), below(0.04)), lambda X: bowl(X, torch.tensor([0.3, 0.6])))
    study.tell([0.9, 0.1], math.nan)
    ax = rendered(study.estimate().plot())
    assert labels(ax) == ["boundary", "passing call", "violating call", "crashed call"]
    assert np.allclose(np.hypot(*(boundaries(ax)[0] - [0.3, 0.6]).T), 0.2, atol=0.003)
    passing, violating, crashed = (scattered(ax, marker) for marker in range(3))
    assert crashed.tolist() == [[0.9, 0.1]]
    assert len(passing) + len(violating) == 40
    assert (
        np.hypot(*(passing - [0.3, 0.6]).T).max()
        < 0.2
        < np.hypot(*(violating - [0.3, 0.6]).T).min()
    )
    bar = ax.figure.axes[1]
    assert "confidence" in bar.get_ylabel()
    assert not any(sign.isdigit() for text in bar.get_yticklabels() for sign in text.get_text())


def test_each_output_has_its_boundary_and_names_stay_text():
    names, outputs = ["cost $_{ $", r"$\nonsense$"], ["_lift", "$^$"]
    problem = FeasibleSet(dict.fromkeys(names, (0, 1)), below([0.3, 0.7]), output_names=outputs)
    ax = rendered(told(problem, torch.clone).estimate().plot())
    assert [ax.get_xlabel(), ax.get_ylabel()] == names
    assert labels(ax)[1:3] == outputs
    _, first, second = boundaries(ax)
    assert np.allclose(first[:, 0], 0.3, atol=0.003)
    assert np.allclose(second[:, 1], 0.7, atol=0.003)


def test_one_input_gives_a_curve_on_its_own_scale():
    bounds, law = {"rate": (1e-6, 1)}, {"s": stats.uniform(-1, 1)}
    problem = QuantileSet(bounds, law, below(-3), alpha=0.1, log_scale=["rate"])
    ax = rendered(told(problem, lambda X: X[:, 0].log10() + X[:, 1], 20).estimate().plot())
    x, probability = ax.lines[0].get_data()
    assert ax.get_xscale() == "log"
    assert np.log10(x[probability > 0.5].max()) == pytest.approx(-2.9, abs=0.03)
    assert {"0.001", "1"} <= {text.get_text() for text in ax.get_xticklabels()}


def risk_of(name):
    number = name.split("\n")[0]
    return 1 - float(number[:-1]) / 100 if number.endswith("%") else float(number[4:])


LINE = np.linspace(-7, 7, 1001)
NORMAL = {"s": stats.norm()}
WEIGHTED = Scenarios(LINE[:, None], stats.norm.pdf(LINE) / stats.norm.pdf(LINE).sum())


@pytest.mark.parametrize(("law", "alpha"), [(NORMAL, 0.05), (WEIGHTED, 1e-7), (NORMAL, None)])
def test_the_contours_of_the_yield_are_where_the_law_puts_them(law, alpha):
    parts = cube(2), law, below(1.4)
    problem = MeanSet(*parts) if alpha is None else QuantileSet(*parts, alpha)
    estimate = told(problem, lambda X: X[:, 0] + X[:, 1] + X[:, 2] / 10, 16).estimate()
    ax = rendered(estimate.plot(show="yield"))
    contours = {risk_of(name): points for name, points in shading(ax).items()}
    for risk, points in contours.items():
        assert np.allclose((1.4 - points.sum(1)) * 10, stats.norm.isf(risk), atol=0.05)
    assert "y1 <= 1.4" in ax.get_title()
    if alpha:
        assert min(contours) < alpha / 2
        assert f"(alpha={alpha:g})" in ax.get_title()
        assert [risk_of(n) for n in shading(ax) if "required" in n] == [pytest.approx(alpha)]


def test_the_yield_of_many_inputs_is_of_all_limits_on_a_telling_slice():
    laws, alpha = {"s": stats.norm(), "t": stats.norm()}, {"a": 0.1, "b": 0.01}
    problem = QuantileSet(cube(3), laws, {"a": below(0.7), "b": below(0.7)}, alpha)
    estimate = told(problem, lambda X: X[:, 1:3] + X[:, 3:] / 10, 20).estimate()
    ax = rendered(estimate.plot(show="yield"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x2", "x3")
    assert all(f"(alpha={own})" in ax.get_title() for own in alpha.values())
    assert estimate.contains([0.5, *ax.collections[-1].get_offsets()[0]])
    for name, points in shading(ax).items():
        risks = 1 - stats.norm.cdf((0.7 - points) * 10).prod(1)
        assert np.allclose(stats.norm.isf(risks), stats.norm.isf(risk_of(name)), atol=0.1)


def test_the_doubt_about_the_edge_is_where_the_probability_is_unsettled():
    X, problem = sobol(16, 3), QuantileSet(cube(2), Scenarios([[0.1], [0.5], [0.9]]), below(0.2), 0)
    estimate = Estimate(stock(X, X[:, 0] + X[:, 1] + X[:, 2] / 3 - 1, 2.0), problem)
    ax = rendered(estimate.plot(show="yield"))
    (hatched,) = [c for c in ax.collections if c.get_hatch()]
    rim = np.concatenate(hatched.allsegs[0])
    chances = estimate.probability(rim[((rim > 0) & (rim < 1)).all(1)][::20])
    assert "model in doubt" in labels(ax)
    assert chances.min() < 0.1 < 0.9 < chances.max()
    assert ((chances - 0.5).abs() - 0.45).abs().mean() < 0.015


def test_the_shading_of_a_sure_quantile_set_has_no_staircase():
    problem = QuantileSet(cube(2), Scenarios([[0.0], [0.01]]), below(0.1), 0)
    estimate = told(problem, lambda X: bowl(X[:, :2]) + X[:, 2]).estimate()
    for points in shading(rendered(estimate.plot())).values():
        assert np.allclose(np.hypot(*(points - 0.5).T), 0.3, atol=0.002)


def test_a_curve_of_the_yield_marks_a_box_and_a_design():
    problem = QuantileSet(cube(1), NORMAL, below(0.7), 0.05)
    estimate = told(problem, lambda X: X[:, 0] + X[:, 1] / 10, 12).estimate()
    ax = rendered(estimate.plot(show="yield", box={"x1": (0.1, 0.4)}, design=[0.3]))
    x, scores = ax.lines[0].get_data()
    middle = (x > 0.5) & (x < 0.8)
    assert np.allclose(scores[middle], (0.7 - x[middle]) * 10, atol=0.05)
    assert [end[0] for end in outline(ax)] == [0.1, 0.4]
    assert ax.collections[-1].get_offsets()[0, 0] == 0.3


def test_a_box_and_a_design_are_drawn_and_said_to_be_off_a_slice(ball):
    box, design = [[0.4, 0.45, 0.42], [0.6, 0.55, 0.58]], {"x3": 0.52, "x1": 0.5, "x2": 0.48}
    for x3, suffix in ((0.52, ""), (0.65, " (off this slice)")):
        ax = rendered(ball.plot(through=[0.5, 0.5, x3], box=box, design=design))
        assert labels(ax)[-2:] == ["box" + suffix, "design" + suffix]
        assert outline(ax) == [[0.4, 0.45], [0.6, 0.55]]
        assert ax.collections[-1].get_offsets().tolist() == [[0.5, 0.48]]
    panel = rendered(ball.plot(box=box, design=[0.95, 0.5, 0.52])).child_axes[2]
    assert outline(panel) == [[0.4, 0.42], [0.6, 0.58]]
    assert panel.collections[-1].get_offsets().tolist() == [[0.95, 0.52]]
    assert panel.get_xlim()[1] > 0.95


def test_a_label_has_its_own_marks_and_whole_numbers_their_own_cells():
    problem = FeasibleSet(
        {"n": Integers(1, 9), "x": (0, 1), "kind": Choice(["a", "b"])}, below(4.2)
    )
    estimate = told(problem, lambda X: X[:, 0] + X[:, 1] / 10 + 2 * X[:, 2], 24).estimate()
    figure = estimate.plot(design=[2, 0.5, "b"])
    first, second = (ax for ax in rendered(figure).figure.axes if ax.get_title())
    assert ["design" in labels(ax) for ax in (first, second)] == [False, True]
    for ax, edge in ((first, 4.5), (second, 2.5)):
        assert np.allclose(boundaries(ax)[0][:, 0], edge, atol=0.02)


def test_a_call_that_lacks_an_output_is_judged_only_if_the_others_settle_it():
    study = told(FeasibleSet(cube(2), below([0.5, 0.5])), torch.clone, 12)
    study.tell([[0.2, 0.3], [0.8, 0.3]], np.ma.masked_array([[0.2, 0], [0.8, 0]], [[0, 1]] * 2))
    ax = rendered(study.estimate().plot())
    assert labels(ax)[-3:] == ["passing call", "violating call", "incomplete call"]
    assert [0.8, 0.3] in scattered(ax, 1).tolist()
    assert scattered(ax, 2).tolist() == [[0.2, 0.3]]


def test_a_slice_zooms_in_on_a_set_that_is_small_only_within_it():
    estimate = told(
        FeasibleSet(cube(3), below(4e-4)), lambda X: bowl(X[:, :2], X[:, 2:])
    ).estimate()
    ax = rendered(estimate.plot(through=[0.9, 0.9, 0.9]))
    assert np.allclose([ax.get_xlim(), ax.get_ylim()], [0.86, 0.94], atol=0.005)
    assert "zoomed in" in ax.get_title()


def test_a_slice_zooms_in_on_a_stretch_of_a_thin_band():
    estimate = told(
        FeasibleSet(cube(3), between(1.4995, 1.5005)), lambda X: X.sum(-1), 12
    ).estimate()
    ax = rendered(estimate.plot(through=[0.3, 0.7, 0.5]))
    for (low, high), centre in ((ax.get_xlim(), 0.3), (ax.get_ylim(), 0.7)):
        assert centre - 0.02 < low < centre - 0.002 < centre + 0.002 < high < centre + 0.02
    assert np.allclose(np.abs(boundaries(ax)[0].sum(1) - 1), 5e-4, atol=5e-5)


@pytest.mark.parametrize("ends", [(100, 4700), (0.47, 3.3), (1010, 1030), (1e-9, 1e9)])
def test_log_axes_have_plain_numbers(ends):
    figure, ax = pyplot.subplots()
    plots.Axis("R", *ends, log=True).apply(ax, "x")
    ticks = [t for t in rendered(figure).get_xticklabels(which="both") if t.get_text()]
    shown = [t for t in ticks if ends[0] <= t.get_position()[0] <= ends[1]]
    assert 3 <= len(shown) <= 9
    assert [float(t.get_text()) for t in shown] == pytest.approx(
        [t.get_position()[0] for t in shown]
    )


def test_a_corner_plot_is_zoomed_to_a_tiny_set():
    names = {f"$x_{i}^^$": (0, 1) for i in range(4)}
    estimate = told(FeasibleSet(names, below(0.02)), lambda X: X.sum(-1)).estimate()
    panels = rendered(estimate.plot()).child_axes
    assert estimate.volume < 1e-8
    assert len(panels) == 10
    assert {panel.get_xlabel() for panel in panels} == {"", *names}
    assert all(0.018 < panel.get_xlim()[1] < 0.023 for panel in panels)


def test_a_slice_goes_through_its_design(ball):
    ax = rendered(ball.plot(inputs=["x3", 0], through=[0.4, 0.62, 0.55]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x3", "x1")
    assert "x2=0.62" in ax.get_title()
    assert ax.collections[-1].get_offsets().tolist() == [[0.55, 0.4]]
    assert np.allclose(np.hypot(*(boundaries(ax)[0] - 0.5).T), 0.16, atol=0.003)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_an_empty_set_is_drawn_and_called_so(dim):
    ax = rendered(told(FeasibleSet(cube(dim), below(-1)), bowl).estimate().plot())
    assert "no design found" in ax.get_title()
    assert "boundary" not in labels(ax)


@pytest.mark.parametrize("options", [{}, {"inputs": "x2"}, {"through": [0.5] * 3}])
def test_it_draws_in_the_axes_given(ball, options):
    figure, (mine, other) = pyplot.subplots(1, 2)
    assert ball.conservative().plot(ax=mine, **options) is figure
    assert "Conservative" in rendered(figure).get_title()
    assert not other.has_data()
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize(
    ("options", "error", "named"),
    [
        ({"inputs": ["x9"]}, ValueError, "inputs"),
        ({"inputs": [0, "x1"]}, ValueError, "inputs"),
        ({"inputs": [0, 1, 2], "through": [0.5] * 3}, ValueError, "one or two inputs"),
        ({"through": [0.5] * 2}, ValueError, "through"),
        ({"through": [0.5, 0.5, 2]}, ValueError, "through"),
        ({"show": "risk"}, ValueError, "show must be"),
        ({"show": "yield"}, ValueError, "uncertain inputs"),
        ({"design": [0.5, 0.5, 2]}, ValueError, "design must .* 'x3' is 2"),
        ({"box": [0.5] * 3}, ValueError, "box must be 2 x 3"),
        ({"box": [[0.6, 0, 0], [0.5, 1, 1]]}, ValueError, "lows first.*x1"),
        ({"ax": "left"}, TypeError, "ax"),
    ],
)
def test_bad_input_is_refused_by_name(ball, options, error, named):
    with pytest.raises(error, match=named):
        ball.plot(**options)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("tolerance", [0, 1e-9], ids=["refitted", "recorded"])
def test_a_study_plots_its_progress_and_stays_on_course(tolerance):
    study, twin = (Study(FeasibleSet(cube(2), below(0.09)), seed=0) for _ in range(2))
    for each in (study, twin):
        each.run(lambda x: sum((x - 0.5) ** 2), 14, tolerance=tolerance, progress=False)
    figure = study.plot()
    calls, volumes = rendered(figure).lines[0].get_data()
    assert len(calls) >= 4
    assert (np.diff(calls) > 0).all()
    assert (calls[-1], volumes[-1]) == (14, study.estimate().volume)
    assert figure.axes[1].lines[0].get_ydata()[-1] == study.estimate().expected_error
    assert torch.equal(study.ask(), twin.ask())


def test_progress_marks_the_steps_without_a_design():
    study = told(FeasibleSet(cube(2), below(-1)), bowl, 11)
    assert labels(rendered(study.plot())) == ["no design found"]


def test_matplotlib_is_imported_on_first_use():
    code = "import sys, botorch_feasible; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
