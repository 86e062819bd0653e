"""Pictures: arrays in, figures out. Matplotlib is imported on first use, and no setting changes."""

from botorch_feasible.plots.canvas import Axis, as_png, panels
from botorch_feasible.plots.corner import corner
from botorch_feasible.plots.errors import prediction_errors
from botorch_feasible.plots.failures import Failures, Way, failure_bars, failure_map
from botorch_feasible.plots.maps import Field, set_map
from botorch_feasible.plots.marks import Marks
from botorch_feasible.plots.progress import Words, progress
from botorch_feasible.plots.shades import CONFIDENCE, Shades, yield_shades

__all__ = [
    "CONFIDENCE",
    "Axis",
    "Failures",
    "Field",
    "Marks",
    "Shades",
    "Way",
    "Words",
    "as_png",
    "corner",
    "failure_bars",
    "failure_map",
    "panels",
    "prediction_errors",
    "progress",
    "set_map",
    "yield_shades",
]
