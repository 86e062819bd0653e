"""Designs of a set, seen along every pair of inputs."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from botorch_feasible.plots.canvas import BLUE, PLAIN, Axis, canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Inches per panel, the least and the most for a figure, and the gap as a share of a panel.
_PANEL, _SMALLEST, _LARGEST, _GAP = 1.5, 5.0, 15.0, 0.1
_BINS = 20


def corner(
    axes: Sequence[Axis], designs: np.ndarray, title: str, ax: "Axes | None" = None
) -> "Figure":
    """Histograms of `n x d` designs on the diagonal, and their pairs below it, within `ax`."""
    count = len(axes)
    side = min(_LARGEST, max(_SMALLEST, _PANEL * count + 1))
    figure, ax = canvas(ax, (side, side))
    ax.set_axis_off()
    ax.set_title(title, fontsize="medium", **PLAIN)
    size = 1 / (count + (count - 1) * _GAP)
    for column, row in combinations_with_replacement(range(count), 2):
        left, bottom = (place * size * (1 + _GAP) for place in (column, count - 1 - row))
        panel = ax.inset_axes((left, bottom, size, size))
        axes[column].apply(panel, "x", labelled=row == count - 1)
        if row == column:
            counts, edges = np.histogram(designs[:, column], axes[column].grid(_BINS + 1))
            panel.stairs(counts, edges, fill=True, color=BLUE, alpha=0.6)
            panel.set_yticks([])
            panel.spines[["left", "right", "top"]].set_visible(False)
        else:
            x, y = designs[:, column], designs[:, row]
            panel.plot(x, y, ".", color=BLUE, markersize=2, alpha=0.5, markeredgewidth=0)
            axes[row].apply(panel, "y", labelled=column == 0)
        for name, axis in (("x", axes[column]), ("y", axes[row])):
            if not axis.log and (name == "x" or row > column):
                panel.locator_params(axis=name, nbins=4, prune="both")  # type: ignore[arg-type]
        panel.tick_params(which="both", labelsize="x-small")
        panel.tick_params(axis="x", which="both", labelrotation=45)
    return figure
