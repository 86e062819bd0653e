"""A set along one or two inputs: its boundary, and the model's confidence or the yield."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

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
from botorch_feasible.plots.shades import CONFIDENCE, Shades

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LIMIT_STYLES: list[Any] = list(
    product(["--", ":", "-.", (0, (6, 2, 1, 2, 1, 2))], [RED, GREEN, PURPLE, ORANGE])
)
_DOUBT, _FORBIDDEN = "model in doubt", "forbidden"
_AREAS: dict[str, dict[str, Any]] = {
    _DOUBT: {"facecolor": "none", "edgecolor": "#404040", "hatch": "////", "linewidth": 0},
    _FORBIDDEN: {"facecolor": "#8C8C8C", "linewidth": 0},
}
# The normal scores that a curve of the yield shows beyond its outermost levels.
_MARGIN = 0.6


@dataclass(frozen=True)
class Field:
    """Values on an even grid of the axes, one array dimension for each.

    Attributes:
        value: negative in the set, and 0 on its boundary.
        limits: the same, for each named output's own set.
        forbidden: positive where the known constraint allows no design.
        confidence: the normal score of the probability of being in the set.
        yields: that of the yield, with its shades, if it is to be shown.
    """

    value: np.ndarray
    limits: Mapping[str, np.ndarray]
    forbidden: np.ndarray
    confidence: np.ndarray
    yields: tuple[np.ndarray, Shades] | None = None


def set_map(
    axes: Sequence[Axis], field: Field, marks: Marks, title: str, ax: "Axes | None" = None
) -> "Figure":
    """A curve for one axis, or a map for two."""
    figure, ax = canvas(ax, (7.2, 6.8) if len(axes) == 2 else (7.2, 4.8))
    entries = _map(ax, axes, field) if len(axes) == 2 else _curve(ax, axes[0], field)
    entries += marks.draw(ax, axes, list(range(len(axes))))
    axes[0].apply(ax, "x")
    ax.set_title(title, fontsize="medium", **PLAIN)
    legend(ax, entries, marks.note)
    return figure


def _areas(field: Field) -> list[tuple[str, np.ndarray, float, float]]:
    """Those that are to be covered: where the values lie between two levels."""
    areas = [(_FORBIDDEN, field.forbidden, 0.0, 2.0)]
    if field.yields is not None:
        areas.insert(0, (_DOUBT, field.confidence, CONFIDENCE.levels[0], CONFIDENCE.levels[-1]))
    return [area for area in areas if ((area[2] < area[1]) & (area[1] < area[3])).any()]


def _map(ax: "Axes", axes: Sequence[Axis], field: Field) -> Entries:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    grid = [axis.grid(size) for axis, size in zip(axes, field.value.shape, strict=True)]
    _shade(ax, grid, *field.yields or (field.confidence, CONFIDENCE))
    lines: list[Any] = [("boundary", field.value, "-", "black", 1.8)]
    for (name, values), (dashes, colour) in zip(field.limits.items(), cycle(_LIMIT_STYLES)):
        lines.append((name, values, dashes, colour, 1.3))
    entries: Entries = []
    if 0 < field.value.min() < field.value.max():
        # With no boundary to draw, these show where the limits are missed by the least.
        levels = np.unique(np.quantile(field.value, [0.01, 0.05, 0.15, 0.3, 0.5, 0.75]))
        ax.contour(*grid, field.value.T, levels, colors="grey", linewidths=0.6)
        entries.append((Line2D([], [], color="grey", linewidth=0.6), "equal miss"))
    for name, values, dashes, colour, width in lines:
        if values.min() <= 0 < values.max():
            ax.contour(*grid, values.T, [0], colors=colour, linestyles=[dashes], linewidths=width)
            entries.append((Line2D([], [], color=colour, linestyle=dashes, linewidth=width), name))
    for name, values, *ends in _areas(field):
        style = _AREAS[name]
        area = ax.contourf(*grid, values.T, ends, hatches=[style.get("hatch")])
        area.set(**style)
        entries.append((Patch(**style), name))
    axes[1].apply(ax, "y")
    return entries


def _shade(ax: "Axes", grid: list[np.ndarray], scores: np.ndarray, shades: Shades) -> None:
    far = 1 + max(np.abs(scores).max(), np.abs(shades.levels).max())
    levels = np.array([-far, *shades.levels, far])
    filled = ax.contourf(*grid, scores.T, levels, colors=shades.colours)
    bar = ax.figure.colorbar(filled, ax=ax, label=shades.label)
    of_bands = len(shades.names) > len(shades.levels)
    ticks = (levels[1:] + levels[:-1]) / 2 if of_bands else levels[1:-1]
    bar.set_ticks(ticks.tolist(), labels=shades.names, fontsize="small", **PLAIN)


def _curve(ax: "Axes", axis: Axis, field: Field) -> Entries:
    x, entries = axis.grid(len(field.value)), Entries()
    # The calls have the lowest part of the axes.
    if field.yields is None:
        ax.plot(x, ndtr(field.confidence), color=BLUE)
        ax.set(ylim=(-0.16, 1.05), ylabel=CONFIDENCE.label)
        ax.set_yticks([0, 0.5, 1], CONFIDENCE.names[::2], fontsize="small")
    else:
        scores, shades = field.yields
        low, high = shades.levels[0] - _MARGIN, shades.levels[-1] + _MARGIN
        ax.plot(x, scores.clip(low, high), color=GREEN, linewidth=2)
        ax.set(ylim=(low - 0.16 * (high - low), high + 0.05 * (high - low)), ylabel=shades.label)
        ax.set_yticks(shades.levels, shades.names, fontsize="small", **PLAIN)
        ax.grid(axis="y", linewidth=0.4)
        for level in shades.required:
            ax.axhline(level, color="black", linewidth=1)
    upright = {"transform": ax.get_xaxis_transform()}
    if (inside := field.value <= 0).any():
        band = ax.fill_between(x, 0.12, 1, inside, color=BLUE, alpha=0.2, lw=0, **upright)
        entries.append((band, "estimate"))
    for (name, values), (dashes, colour) in zip(field.limits.items(), cycle(_LIMIT_STYLES)):
        if len(crossings := x[1:][np.diff(values <= 0)]):
            lines = ax.vlines(crossings, 0.12, 1, colors=colour, linestyles=dashes, **upright)
            entries.append((lines, name))
    for name, values, low, high in _areas(field):
        where = (low < values) & (values < high)
        entries.append((ax.fill_between(x, 0.12, 1, where, **_AREAS[name], **upright), name))
    return entries
