"""Designs of a set, seen along every pair of inputs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, cycle
from typing import TYPE_CHECKING

import numpy as np

from botorch_feasible.plots.canvas import (
    BLUE,
    GREEN,
    ORANGE,
    PLAIN,
    PURPLE,
    RED,
    Axis,
    Entries,
    canvas,
    legend,
)
from botorch_feasible.plots.marks import Marks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Inches per panel, the least and the most for a figure, and the gap as a share of a panel.
_PANEL, _SMALLEST, _LARGEST, _GAP = 1.5, 5.0, 15.0, 0.1
_BINS = 20
# The area of a mark in a panel, as a share of that on a map.
_MARK = 0.45


def corner(
    axes: Sequence[Axis], designs: np.ndarray, marks: Marks, title: str, ax: Axes | None = None
) -> Figure:
    """Histograms of `n x d` designs on the diagonal, and their pairs below it, within `ax`.

    Each label of the first input that has any gets a colour.
    """
    count = len(axes)
    side = min(_LARGEST, max(_SMALLEST, _PANEL * count + 1))
    figure, ax = canvas(ax, (side, side))
    ax.set_axis_off()
    ax.set_title(title, fontsize="medium", **PLAIN)
    groups = _groups(axes, designs)
    entries: Entries = []
    size = 1 / (count + (count - 1) * _GAP)
    for column, row in combinations_with_replacement(range(count), 2):
        left, bottom = (place * size * (1 + _GAP) for place in (column, count - 1 - row))
        panel = ax.inset_axes((left, bottom, size, size))
        axes[column].apply(panel, "x", labelled=row == count - 1)
        if row == column:
            for own, colour in groups:
                _histogram(panel, axes[column], own[:, column], colour)
            entries += replace(marks, calls={}).draw(panel, axes, [column], _MARK) * (count == 1)
            panel.set(yticks=[], ylim=(0, None))
            panel.spines[["left", "right", "top"]].set_visible(False)
        else:
            for own, colour in groups:
                x, y = own[:, column], own[:, row]
                panel.plot(x, y, ".", color=colour, markersize=2, alpha=0.5, markeredgewidth=0)
            entries += marks.draw(panel, axes, [column, row], _MARK)
            axes[row].apply(panel, "y", labelled=column == 0)
        for name, axis in (("x", axes[column]), ("y", axes[row])):
            if not (axis.log or axis.labels or axis.ticks) and (name == "x" or row > column):
                panel.locator_params(axis=name, nbins=4, prune="both")  # type: ignore[arg-type]
        panel.tick_params(which="both", labelsize="x-small")
        panel.tick_params(axis="x", which="both", labelrotation=45)
    distinct = {label: handle for handle, label in entries}
    # The upper triangle is free.
    place = {"loc": "upper right", "bbox_to_anchor": (1, 1), "bbox_transform": ax.transAxes}
    note = marks.note if count > 1 else ""
    legend(ax, [(handle, label) for label, handle in distinct.items()], note, ncols=1, **place)
    return figure


def _histogram(panel: Axes, axis: Axis, values: np.ndarray, colour: str) -> None:
    numbers, counts = np.unique(values, return_counts=True)
    if axis.ticks and len(numbers) <= _BINS:
        panel.vlines(numbers, 0, counts, colors=colour, linewidths=4, alpha=0.6)
        return
    edges = axis.grid(1 + (len(axis.labels) or _BINS))
    panel.stairs(np.histogram(values, edges)[0], edges, fill=True, color=colour, alpha=0.6)


def _groups(axes: Sequence[Axis], designs: np.ndarray) -> list[tuple[np.ndarray, str]]:
    """Designs and their colour, to which that input's own histogram is the key."""
    for j, axis in enumerate(axes):
        if axis.labels:
            colours = zip(
                range(len(axis.labels)), cycle([BLUE, ORANGE, GREEN, PURPLE, RED, "black"])
            )
            return [(designs[designs[:, j].round() == i], colour) for i, colour in colours]
    return [(designs, BLUE)]
