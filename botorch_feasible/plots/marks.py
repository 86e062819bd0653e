"""What is drawn on top of a set: calls, a box and a design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from botorch_feasible.plots.canvas import Axis, Entries

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAGENTA = "#A0128F"
# Each kind of call has a shape as well as a colour, and a row of its own under a curve.
_CALLS = {
    "passing": ("o", "#003F88", 28, 0.025),
    "violating": ("v", "#C81E00", 36, 0.06),
    "crashed": ("X", "black", 48, 0.095),
    "incomplete": ("s", "grey", 22, 0.095),
}
# How far a box reaches to either side of a label's tick.
_LABEL = 0.4


@dataclass(frozen=True)
class Marks:
    """Points have a column for each axis of the picture.

    Attributes:
        calls: under "passing", "violating", "crashed" or "incomplete": their n points, and which
            of them were initial calls, which are drawn hollow.
        box: its lows and highs.
        name: of the design.
        elsewhere: "box" or "design", if that is not in the plane shown, and only projected on it.
        note: how to read the calls.
    """

    calls: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    box: np.ndarray | None = None
    design: np.ndarray | None = None
    name: str = "design"
    elsewhere: frozenset[str] = frozenset()
    note: str = ""

    def draw(
        self, ax: Axes, axes: Sequence[Axis], columns: list[int], size: float = 1.0
    ) -> Entries:
        """Along one or two `columns`. With one, heights are shares of the axes."""
        flat = len(columns) == 1
        frame = ax.get_xaxis_transform() if flat else ax.transData
        entries: Entries = []
        for kind, (points, initial) in self.calls.items():
            marker, colour, area, height = _CALLS[kind]
            x, y = (
                points[:, columns[0]],
                np.full(len(points), height) if flat else points[:, columns[1]],
            )
            style: dict[str, Any] = {"marker": marker, "s": area * size, "linewidths": 0.8}
            style |= {"edgecolors": colour, "transform": frame, "zorder": 3, "clip_on": False}
            ax.scatter(x[initial], y[initial], facecolors="white", **style)
            filled = ax.scatter(x[~initial], y[~initial], facecolors=colour, label=kind, **style)
            entries.append((filled, f"{kind} call"))
        if self.box is not None:
            room = np.array([_LABEL * bool(axis.labels) for axis in axes])
            x, y, *_ = [*np.stack([self.box[0] - room, self.box[1] + room]).T[columns], (-1, 2)]
            # Its corners are marked, since a side may have no length.
            (outline,) = ax.plot(
                np.take(x, [0, 1, 1, 0, 0]),
                np.take(y, [0, 0, 1, 1, 0]),
                "s--" if "box" in self.elsewhere else "s-",
                color=_MAGENTA,
                linewidth=2 * size**0.5,
                markersize=4 * size**0.5,
                transform=frame,
                scaley=False,
                clip_on=flat,
                zorder=4,
            )
            entries.append((outline, self._named("box", "box")))
        if self.design is not None:
            x, y, *_ = [*self.design[columns], _CALLS["violating"][-1]]
            if flat:
                ax.axvline(x, color="black", linestyle=":", linewidth=1)
            face = "none" if "design" in self.elsewhere else "#FFD60A"
            style = {"edgecolors": "black", "transform": frame, "zorder": 5, "clip_on": False}
            star = ax.scatter(x, y, 240 * size, marker="*", facecolors=face, **style)
            entries.append((star, self._named("design", self.name)))
        return entries

    def _named(self, mark: str, name: str) -> str:
        return f"{name} (off this slice)" if mark in self.elsewhere else name
