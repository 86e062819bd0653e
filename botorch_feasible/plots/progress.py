"""How an estimate settled as the calls came in."""

from typing import TYPE_CHECKING

import numpy as np

from botorch_feasible.plots.canvas import BLUE, RED, canvas, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def progress(
    calls: np.ndarray, volumes: np.ndarray, errors: np.ndarray, ax: "Axes | None" = None
) -> "Figure":
    """Volume on the left axis and expected error on the right; a volume of 0 is marked."""
    from matplotlib.ticker import MaxNLocator

    figure, ax = canvas(ax, (6.4, 4.2))
    found, right = volumes > 0, ax.twinx()
    entries = []
    for side, values, colour, style, name, unit in (
        (ax, volumes, BLUE, "o-", "volume", "share of the box"),
        (right, errors, RED, "s--", "expected error", "share of the volume"),
    ):
        side.set_ylabel(f"{name} ({unit})", color=colour)
        if not (drawn := found & (values > 0)).any():
            side.set_yticks([])
            continue
        (line,) = side.plot(calls, np.where(drawn, values, np.nan), style, color=colour, ms=4)
        # At least a decade, so that the noise of a settled figure does not look like change.
        side.set(yscale="log", ylim=(values[drawn].min() / 3.2, values[drawn].max() * 3.2))
        entries.append((line, name))
    if not found.all():
        floor = np.full((~found).sum(), 0.03)
        (marks,) = ax.plot(calls[~found], floor, "kx", transform=ax.get_xaxis_transform())
        entries.append((marks, "no design found"))
    ax.set(xlabel="simulator calls", xlim=(calls.min() - 1, calls.max() + 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax, entries)
    return figure
