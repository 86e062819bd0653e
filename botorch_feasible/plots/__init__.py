"""Pictures: arrays in, figures out. Matplotlib is imported on first use, and no setting changes."""

from botorch_feasible.plots.canvas import Axis, panels
from botorch_feasible.plots.corner import corner
from botorch_feasible.plots.maps import Field, membership
from botorch_feasible.plots.progress import progress

__all__ = ["Axis", "Field", "corner", "membership", "panels", "progress"]
