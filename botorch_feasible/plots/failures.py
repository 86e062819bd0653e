"""The ways in which a design fails. Inputs are drawn by their normal scores."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple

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

_COLOURS = (ORANGE, BLUE, GREEN, PURPLE, RED, "grey")
_CHANCE = "model's confidence that the design fails here"


class Way(NamedTuple):
    """Its name, and the scores of its most likely point along each axis."""

    name: str
    scores: np.ndarray


class Failures(NamedTuple):
    """On an even grid of the axes.

    Attributes:
        value, chance: negative where the design fails, and the model's probability of that.
        distance: from the middle of the law, in its standard deviations.
        ticks: for each axis, the input's own value at some scores.
    """

    value: np.ndarray
    chance: np.ndarray
    distance: np.ndarray
    ticks: Sequence[dict[int, float]]


def failure_map(
    axes: Sequence[Axis],
    grid: Failures,
    ways: Sequence[Way],
    marks: Marks,
    title: str,
    ax: Axes | None,
) -> Figure:
    """A curve for one axis, or a map for two."""
    from matplotlib.lines import Line2D

    figure, ax = canvas(ax, (7.2, 7.0) if len(axes) == 2 else (7.2, 4.8))
    lines = [axis.grid(size) for axis, size in zip(axes, grid.value.shape, strict=True)]
    if len(axes) == 2:
        shaded = ax.contourf(
            *lines, grid.chance.clip(0, 1).T, np.linspace(0, 1, 6), cmap="Reds", alpha=0.55
        )
        figure.colorbar(shaded, ax=ax, label=_CHANCE)
        if grid.value.min() <= 0 < grid.value.max():
            ax.contour(*lines, grid.value.T, [0], colors="black", linewidths=1.8)
        rings = ax.contour(*lines, grid.distance.T, [2, 4, 6, 8], colors="grey", linewidths=0.6)
        rings.clabel(fmt="%g sd", fontsize="x-small")
        entries: Entries = [(Line2D([], [], color="grey", linewidth=0.6), "equally likely values")]
    else:
        ax.plot(lines[0], grid.chance, color=RED)
        law = ax.fill_between(
            lines[0], np.exp(-(grid.distance**2) / 2) / 2, color="grey", alpha=0.3
        )
        ax.set(ylim=(-0.16, 1.05), ylabel=_CHANCE)
        entries = [(law, "the law")]
    for side, axis, ticks in zip(("x", "y"), axes, grid.ticks, strict=False):
        axis.apply(ax, side)  # type: ignore[arg-type]
        getattr(ax, f"set_{side}ticks")(list(ticks), [f"{v:.4g}" for v in ticks.values()], **PLAIN)
    entries += marks.draw(ax, axes, list(range(len(axes))))
    for way, colour in zip(ways, cycle(_COLOURS)):
        x, y, *_ = [*way.scores, 0.5]
        entries.append(
            (ax.scatter(x, y, 260, colour, marker="*", edgecolors="black", zorder=5), way.name)
        )
    ax.set_title(title, fontsize="medium", **PLAIN)
    legend(ax, entries, marks.note)
    return figure


def failure_bars(names: Sequence[str], ways: Sequence[Way], title: str, ax: Axes | None) -> Figure:
    """How far out each input lies at each way's most likely point."""
    height = 2.6 + len(names) * (0.12 + 0.14 * len(ways))
    figure, ax = canvas(ax, (7.2, height))
    rows, thickness, entries = np.arange(len(names)), 0.8 / len(ways), []
    for i, (way, colour) in enumerate(zip(ways, cycle(_COLOURS))):
        places = rows + (i - (len(ways) - 1) / 2) * thickness
        entries.append((ax.barh(places, way.scores, thickness, color=colour), way.name))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(rows, names, **PLAIN)
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel="normal score at the most likely point")
    ax.set_title(title, fontsize="medium", **PLAIN)
    legend(ax, entries)
    return figure
