"""The probability of being in a set along one or two inputs, with boundaries and calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np

from botorch_feasible.plots.canvas import (
    BLUE,
    GREEN,
    ORANGE,
    PLAIN,
    PURPLE,
    RED,
    Axis,
    canvas,
    legend,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PROBABILITY = "probability of being in the set"
_MARKERS: dict[str, dict[str, Any]] = {
    "initial": {"marker": "s", "s": 22, "facecolors": "white", "edgecolors": "black"},
    "chosen": {"marker": "o", "s": 26, "facecolors": ORANGE, "edgecolors": "black"},
    "failed": {"marker": "X", "s": 50, "facecolors": RED, "edgecolors": "white"},
    "design": {"marker": "*", "s": 190, "facecolors": ORANGE, "edgecolors": "black"},
}
_LIMIT_STYLES: list[Any] = list(
    product(["--", ":", "-.", (0, (6, 2, 1, 2, 1, 2))], [RED, GREEN, PURPLE, ORANGE])
)

Entries = list[tuple[Any, str]]


@dataclass(frozen=True)
class Field:
    """Values on even grids of the axes, one array dimension for each. Sizes may differ.

    Attributes:
        value: negative in the set, and 0 on its boundary.
        limits: the same, for each named output's own set.
    """

    probability: np.ndarray
    value: np.ndarray
    limits: Mapping[str, np.ndarray]


def membership(
    axes: Sequence[Axis],
    field: Field,
    points: Mapping[str, np.ndarray],
    title: str,
    ax: "Axes | None" = None,
) -> "Figure":
    """A curve for one axis, or a map for two.

    Args:
        points: `n x len(axes)` arrays, under "initial", "chosen", "failed" or "design".
    """
    figure, ax = canvas(ax, (6.4, 5.8) if len(axes) == 2 else (6.4, 4.0))
    entries = _map(ax, axes, field) if len(axes) == 2 else _curve(ax, axes[0], field)
    for kind, rows in points.items():
        shown = np.all([(a.low <= x) & (x <= a.high) for a, x in zip(axes, rows.T, strict=True)], 0)
        if shown.any():
            x, y = (
                rows[shown].T if len(axes) == 2 else (rows[shown, 0], np.full(shown.sum(), -0.06))
            )
            style = {"linewidths": 0.6, "zorder": 3, "clip_on": False, **_MARKERS[kind]}
            entries.append((ax.scatter(x, y, **style), kind))
    axes[0].apply(ax, "x")
    ax.set_title(title, fontsize="medium", **PLAIN)
    legend(ax, entries)
    return figure


def _map(ax: "Axes", axes: Sequence[Axis], field: Field) -> Entries:
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.lines import Line2D

    def on_grid(values: np.ndarray) -> tuple[np.ndarray, ...]:
        return axes[0].grid(values.shape[0]), axes[1].grid(values.shape[1]), values.T

    shades = LinearSegmentedColormap.from_list("membership", ["white", "#56B4E9"])
    filled = ax.contourf(*on_grid(field.probability.clip(0, 1)), np.linspace(0, 1, 11), cmap=shades)
    ax.figure.colorbar(filled, ax=ax, label=_PROBABILITY)
    lines: list[Any] = [("boundary", field.value, "-", "black", 1.6)]
    for (name, values), (dashes, colour) in zip(field.limits.items(), cycle(_LIMIT_STYLES)):
        lines.append((name, values, dashes, colour, 1.2))
    entries: Entries = []
    if 0 < field.value.min() < field.value.max():
        # With no boundary to draw, these show where the limits are missed by the least.
        levels = np.unique(np.quantile(field.value, [0.01, 0.05, 0.15, 0.3, 0.5, 0.75]))
        ax.contour(*on_grid(field.value), levels, colors="grey", linewidths=0.6)
        entries.append((Line2D([], [], color="grey", linewidth=0.6), "equal miss"))
    for name, values, dashes, colour, width in lines:
        if values.min() <= 0 < values.max():
            ax.contour(*on_grid(values), [0], colors=colour, linestyles=[dashes], linewidths=width)
            entries.append((Line2D([], [], color=colour, linestyle=dashes, linewidth=width), name))
    axes[1].apply(ax, "y")
    return entries


def _curve(ax: "Axes", axis: Axis, field: Field) -> Entries:
    ax.plot(axis.grid(len(field.probability)), field.probability, color=BLUE)
    ax.set(ylim=(-0.12, 1.05), ylabel=_PROBABILITY)
    entries: Entries = []
    if (inside := field.value <= 0).any():
        band = ax.fill_between(axis.grid(len(inside)), 0, 1, inside, color=BLUE, alpha=0.2, lw=0)
        entries.append((band, "estimate"))
    for (name, values), (dashes, colour) in zip(field.limits.items(), cycle(_LIMIT_STYLES)):
        if len(crossings := axis.grid(len(values))[1:][np.diff(values <= 0)]):
            entries.append((ax.vlines(crossings, 0, 1, colors=colour, linestyles=dashes), name))
    return entries
