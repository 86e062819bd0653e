"""Pictures: what is drawn, where, and that users' names and settings are left alone."""

import io
import math
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy import stats

from botorch_feasible import FeasibleSet, QuantileSet, Study, below
from tests.estimate.known import bowl, cube, told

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


def test_a_map_shows_the_boundary_and_each_kind_of_call():
    study = told(FeasibleSet(cube(2), below(0.04)), lambda X: bowl(X, torch.tensor([0.3, 0.6])))
    study.tell([0.9, 0.1], math.nan)
    ax = rendered(study.estimate().plot())
    assert labels(ax) == ["boundary", "initial", "chosen", "failed"]
    assert np.allclose(np.hypot(*(boundaries(ax)[0] - [0.3, 0.6]).T), 0.2, atol=0.003)
    assert ax.collections[-1].get_offsets().tolist() == [[0.9, 0.1]]
    assert sum(len(points.get_offsets()) for points in ax.collections[-3:]) == 41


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
