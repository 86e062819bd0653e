"""What all the pictures share: colours, axes, and text that stays text."""

import io
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From the palette of Okabe and Ito, which readers with any colour vision can tell apart.
BLUE, ORANGE, RED, GREEN, PURPLE = "#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7"
# A user's name is never typeset, whatever signs it holds.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_PANELS_PER_ROW = 3
# Ticks on a log axis, by the most decades that it spans; with fewer, they are evenly spaced.
_EVEN, _MULTIPLES = 0.7, ((2.4, (1.0, 2.0, 5.0)), (math.inf, (1.0,)))
# The characters that fit in a row of the legend, and those that an entry's handle takes.
_ROW, _HANDLE = 90, 6
# Dots per inch of a picture in a file: sharp on paper, against the file's size.
_DPI = 160
# Whether new figures are kept from pyplot, which would show them, and hold them until closed.
_OFFSCREEN = ContextVar("offscreen", default=False)

Entries = list[tuple[Any, str]]


@dataclass(frozen=True)
class Axis:
    """A named input, and the range of it that is shown.

    Attributes:
        labels: of a choice; they stand at 0, 1 and so on.
        ticks: the values to mark, if it takes only these.
    """

    name: str
    low: float
    high: float
    log: bool = False
    labels: tuple[str, ...] = ()
    ticks: tuple[float, ...] = ()

    def grid(self, size: int) -> np.ndarray:
        given = self.low, self.high, size
        return np.geomspace(*given) if self.log else np.linspace(*given)

    def apply(self, ax: Axes, side: Literal["x", "y"], labelled: bool = True) -> None:
        ax.set(**{f"{side}scale": "log" if self.log else "linear"})
        ax.set(**{f"{side}lim": (self.low, self.high)})
        if self.labels:
            getattr(ax, f"set_{side}ticks")(range(len(self.labels)), self.labels, **PLAIN)
        elif self.ticks:
            getattr(ax, f"set_{side}ticks")(self.ticks, list(map(_plain, self.ticks)))
            getattr(ax, f"set_{side}ticks")([], minor=True)
        elif self.log:
            self._log_ticks(getattr(ax, f"{side}axis"))
        else:
            ax.ticklabel_format(axis=side, useOffset=False, scilimits=(-3, 6))
            ax.locator_params(axis=side, nbins=5)
        if labelled:
            getattr(ax, f"set_{side}label")(self.name, **PLAIN)
        else:
            ax.tick_params(axis=side, which="both", labelbottom=False, labelleft=False)
            getattr(ax, f"{side}axis").get_offset_text().set_visible(False)

    def _log_ticks(self, axis: Any) -> None:
        """Plain numbers, where Matplotlib would write powers of ten."""
        from matplotlib import ticker

        decades = math.log10(self.high / self.low)
        multiples = next(own for most, own in _MULTIPLES if decades <= most)
        logarithmic = ticker.LogLocator(subs=multiples, numticks=8)
        axis.set_major_locator(
            ticker.MaxNLocator(5, steps=[1, 2, 5, 10]) if decades < _EVEN else logarithmic
        )
        axis.set_major_formatter(ticker.FuncFormatter(lambda number, _: _plain(number)))
        axis.set_minor_formatter(ticker.NullFormatter())


def _plain(number: float) -> str:
    return (
        f"{number:.10g}" if abs(number) < 1e7 else np.format_float_scientific(number, 9, trim="-")
    )


def as_png(draw: Callable[[], Figure]) -> bytes:
    """The figure that this makes. No window shows it, and nothing is left of it."""
    token, file = _OFFSCREEN.set(True), io.BytesIO()
    try:
        draw().savefig(file, format="png", dpi=_DPI, bbox_inches="tight")
    finally:
        _OFFSCREEN.reset(token)
    return file.getvalue()


def _figure(size: tuple[float, float]) -> Figure:
    from matplotlib import figure, pyplot

    new: Any = figure.Figure if _OFFSCREEN.get() else pyplot.figure
    return new(figsize=size, layout="constrained")


def canvas(ax: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    """The user's axes and their figure, or new ones."""
    from matplotlib.axes import Axes

    if ax is None:
        ax = _figure(size).add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, got {type(ax).__name__}.")
    figure: Any = ax.figure
    return figure.figure, ax  # the root, if the axes are in a subfigure


def panels(count: int, size: tuple[float, float], title: str) -> list[Axes]:
    """In a new figure, each of this size."""
    columns = min(count, _PANELS_PER_ROW)
    rows = -(-count // columns)
    figure = _figure((size[0] * columns, size[1] * rows))
    figure.suptitle(title, **PLAIN)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], note: str = "", **place: Any) -> None:
    """Under the axes, where it hides nothing, unless another `place` is given."""
    from matplotlib.transforms import offset_copy

    if not entries:
        return
    under: dict[str, Any] = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "bbox_transform": offset_copy(ax.transAxes, ax.figure.figure, y=-34, units="points"),
        "ncols": max(1, min(5, _ROW // (_HANDLE + max(len(label) for _, label in entries)))),
    }
    # Matplotlib reads meaning into a label's leading underscore, so the text is set afterwards.
    box = ax.legend(
        [handle for handle, _ in entries],
        ["-"] * len(entries),
        fontsize="small",
        frameon=False,
        title=note or None,
        title_fontsize="x-small",
        **under | place,
    )
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)
