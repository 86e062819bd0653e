"""How an estimate settled as the calls came in."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from botorch_feasible.plots.canvas import BLUE, RED, canvas, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Words(NamedTuple):
    """For the figure that a study is after, for its relative error, and for when it has none."""

    name: str
    error: str
    nothing: str


def progress(
    entries: np.ndarray, found: np.ndarray, words: Words, log: bool, ax: Axes | None = None
) -> Figure:
    """Rows of calls, the figure on the left axis, which may be in logs, and its error."""
    from matplotlib.ticker import MaxNLocator

    figure, ax = canvas(ax, (6.4, 4.2))
    (calls, figures, errors), lines = entries.T, []
    for side, values, colour, style, name, unit, logged in (
        (ax, figures, BLUE, "o-", words.name, "", log),
        (ax.twinx(), errors, RED, "s--", words.error, " (relative)", True),
    ):
        side.set_ylabel(name + unit, color=colour)
        if not (drawn := found & np.isfinite(values) & ((values > 0) | (not logged))).any():
            side.set_yticks([])
            continue
        (line,) = side.plot(calls, np.where(drawn, values, np.nan), style, color=colour, ms=4)
        if logged:
            # At least a decade, so that the noise of a settled figure does not look like change.
            side.set(yscale="log", ylim=(values[drawn].min() / 3.2, values[drawn].max() * 3.2))
        lines.append((line, name))
    if not found.all():
        floor = np.full((~found).sum(), 0.03)
        (marks,) = ax.plot(calls[~found], floor, "kx", transform=ax.get_xaxis_transform())
        lines.append((marks, words.nothing))
    ax.set(xlabel="simulator calls", xlim=(calls.min() - 1, calls.max() + 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax, lines)
    return figure
