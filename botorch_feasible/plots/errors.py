"""How far a model's predictions were off, call by call."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from botorch_feasible.plots.canvas import BLUE, GREEN, ORANGE, PURPLE, Entries, canvas, legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLES = (("o", BLUE), ("s", ORANGE), ("^", GREEN), ("D", PURPLE))
# The axis is in logs beyond the band, and ends here: one wild error would flatten the rest.
_WILDEST = 100


def prediction_errors(calls: np.ndarray, scores: Mapping[str, np.ndarray], band: float) -> Figure:
    """Named errors in standard deviations, with NaN for none, and the `band` that most stay in."""
    from matplotlib.ticker import MaxNLocator

    figure, ax = canvas(None, (6.4, 3.6))
    entries: Entries = [(ax.axhspan(-band, band, color="0.9"), f"within {band:g}")]
    for (name, own), (marker, colour) in zip(scores.items(), cycle(_STYLES)):
        shown = own.clip(-_WILDEST, _WILDEST)
        (marks,) = ax.plot(calls, shown, marker, color=colour, markersize=4, alpha=0.8)
        entries.append((marks, name))
    reach = 1.5 * np.nanmax(np.abs([*scores.values()])).clip(2 * band, _WILDEST)
    ticks = [tick for size in (0, band, 5, 20, _WILDEST) for tick in {-size, size}]
    ax.set_yscale("symlog", linthresh=band)
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set(ylim=(-reach, reach), xlabel="call", ylabel="error, in standard deviations")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(ax, entries)
    return figure
