"""A set along one or two inputs: its boundary, and the model's confidence or the yield."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter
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
_HATCHED = {"facecolor": "none", "edgecolor": "#404040", "hatch": "////", "linewidth": 0}
_CONTOUR: dict[str, Any] = {
    "colors": "#404040",
    "linewidths": 0.4,
    "linestyles": "-",
    "zorder": 1.2,
}
_COVERED = {"facecolor": "#8C8C8C", "linewidth": 0}
# Doubt that covers less than this share of a map hides under the boundary, so the legend says so.
_HAIRLINE = 0.005
# The grid points that a contour's label needs between it and the next contour.
_ROOM = 16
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
    axes: Sequence[Axis], field: Field, marks: Marks, title: str, ax: Axes | None = None
) -> Figure:
    """A curve for one axis, or a map for two."""
    figure, ax = canvas(ax, (7.2, 6.8) if len(axes) == 2 else (7.2, 4.8))
    entries = _map(ax, axes, field) if len(axes) == 2 else _curve(ax, axes[0], field)
    entries += marks.draw(ax, axes, list(range(len(axes))))
    ax.set_title(title, fontsize="medium", **PLAIN)
    legend(ax, entries, marks.note)
    return figure


def _areas(field: Field) -> Iterator[tuple[str, dict[str, Any], np.ndarray, float, float]]:
    """The name and style of what is to be covered: where the values lie between two levels."""
    low, *_, high = CONFIDENCE.levels
    share = ((low < field.confidence) & (field.confidence < high)).mean()
    if field.yields is not None and share > 0:
        name = "model in doubt" + " (a hairline)" * bool(share < _HAIRLINE)
        yield name, _HATCHED, field.confidence, low, high
    if field.forbidden.max() > 0:
        yield "forbidden", _COVERED, field.forbidden, 0.0, 2.0


def _map(ax: Axes, axes: Sequence[Axis], field: Field) -> Entries:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    grid = [axis.grid(size) for axis, size in zip(axes, field.value.shape, strict=True)]
    # A label's place and slant are read from the axes as they are.
    axes[0].apply(ax, "x")
    axes[1].apply(ax, "y")
    _shade(ax, grid, *field.yields or (field.confidence, CONFIDENCE))
    if field.yields is not None:
        _contours(ax, grid, field)
    lines: list[Any] = [("boundary", field.value, "-", "black", 1.8)]
    for (name, values), (dashes, colour) in zip(field.limits.items(), cycle(_LIMIT_STYLES)):
        lines.append((name, values, dashes, colour, 1.3))
    entries: Entries = []
    if 0 < field.value.min() < field.value.max() and _is_flat(field):
        # With no boundary to draw, these show where the limits are missed by the least.
        levels = np.unique(np.quantile(field.value, [0.01, 0.05, 0.15, 0.3, 0.5, 0.75]))
        ax.contour(*grid, field.value.T, levels, colors="grey", linewidths=0.6)
        miss = Line2D([], [], color="grey", linewidth=0.6)
        entries.append((miss, "equal miss (none qualifies)"))
    for name, values, dashes, colour, width in lines:
        if values.min() <= 0 < values.max():
            ax.contour(*grid, values.T, [0], colors=colour, linestyles=[dashes], linewidths=width)
            entries.append((Line2D([], [], color=colour, linestyle=dashes, linewidth=width), name))
    for name, style, values, *ends in _areas(field):
        fill = {"colors": style["facecolor"], "hatches": [style.get("hatch")], "zorder": 1.5}
        ax.contourf(*grid, values.T, ends, **fill).set(**style)
        entries.append((Patch(**style), name))
    return entries


def _is_flat(field: Field) -> bool:
    """Whether no contour of the yield is there to be seen."""
    return field.yields is None or field.yields[0].max() <= field.yields[1].levels[0]


def _shade(ax: Axes, grid: list[np.ndarray], scores: np.ndarray, shades: Shades) -> None:
    far = 1 + max(np.abs(scores).max(), np.abs(shades.levels).max())
    levels = np.array([-far, *shades.levels, far])
    filled = ax.contourf(*grid, scores.T, levels, colors=shades.colours)
    bar = ax.figure.colorbar(filled, ax=ax, label=shades.label)
    of_bands = len(shades.names) > len(shades.levels)
    ticks = (levels[1:] + levels[:-1]) / 2 if of_bands else levels[1:-1]
    bar.set_ticks(ticks.tolist(), labels=shades.names, fontsize="small", **PLAIN)


def _contours(ax: Axes, grid: list[np.ndarray], field: Field) -> None:
    """Of the yield, each named where it is furthest from the next, if there is room."""
    assert field.yields is not None
    scores, shades = field.yields
    slope = uniform_filter(np.hypot(*np.gradient(scores)), _ROOM)
    free = ~maximum_filter(field.forbidden > 0, 4 * _ROOM, mode="constant", cval=True)
    for level, name in zip(shades.levels, shades.names, strict=True):
        # The boundary stands for a required level.
        if level in shades.required or not scores.min() < level < scores.max():
            continue
        line = ax.contour(*grid, scores.T, [level], **_CONTOUR)
        gap = min(abs(level - other) for other in shades.levels if other != level)
        slopes = np.where(free & (np.abs(scores - level) < slope / 2), slope, np.inf)
        if slopes.min() * _ROOM < gap:
            i, j = np.unravel_index(slopes.argmin(), slopes.shape)
            place = [(grid[0][i], grid[1][j])]
            line.clabel(fmt={level: name}, fontsize="x-small", colors="black", manual=place)


def _curve(ax: Axes, axis: Axis, field: Field) -> Entries:
    x, entries = axis.grid(len(field.value)), Entries()
    axis.apply(ax, "x")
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
        names = [name.replace("\n", " ") for name in shades.names]
        ax.set_yticks(shades.levels, names, fontsize="small", **PLAIN)
        ax.grid(axis="y", linewidth=0.4)
        for level in shades.required:
            ax.axhline(level, color="black", linewidth=1)
    upright: dict[str, Any] = {"transform": ax.get_xaxis_transform()}
    if (inside := field.value <= 0).any():
        band = ax.fill_between(x, 0.12, 1, inside, color=BLUE, alpha=0.2, lw=0, **upright)
        entries.append((band, "estimate"))
    for (name, values), (dashes, colour) in zip(field.limits.items(), cycle(_LIMIT_STYLES)):
        if len(crossings := x[1:][np.diff(values <= 0)]):
            lines = ax.vlines(crossings, 0.12, 1, colors=colour, linestyles=dashes, **upright)
            entries.append((lines, name))
    for name, style, values, low, high in _areas(field):
        where = (low < values) & (values < high)
        entries.append((ax.fill_between(x, 0.12, 1, where, **style, **upright), name))
    return entries
