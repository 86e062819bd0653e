"""The picture that suits an estimate, and its title."""

import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from botorch_feasible import plots
from botorch_feasible.estimate import windows
from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.designs import nearest, one_design
from botorch_feasible.estimate.fields import Yield, alphas, field
from botorch_feasible.estimate.marked import Marked
from botorch_feasible.estimate.plane import Plane
from botorch_feasible.numerics.tensors import as_count
from botorch_feasible.problems import Observations, Problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The designs of a corner plot.
_DESIGNS = 1500
# A slice's title lists the other inputs, if they are no more than this.
_LISTED = 6
# The characters in a line of a title, and the most lines of the specification.
_WIDTH, _LINES = 66, 4


class Picture:
    """See `Estimate.plot`."""

    def __init__(
        self,
        estimator: Estimator,
        calls: Observations | None,
        n_initial: int,
        show: Any,
        box: Any,
        design: Any,
    ) -> None:
        if not isinstance(show, str) or show not in ("confidence", "yield"):
            raise ValueError(f'show must be "confidence" or "yield", got {show!r}.')
        self._estimator, self._assessment = estimator, estimator.assessment
        self._problem, self._space = self._assessment.coarse.problem, self._assessment.coarse.space
        self._marked = Marked.of(self._assessment, calls, n_initial, box, design)
        self._yield = Yield(self._assessment.posterior) if show == "yield" else None

    def draw(self, ax: Axes | None, inputs: Any, through: Any) -> Figure:
        space, columns = self._space, columns_of(self._problem, inputs)
        if through is None and set(columns) >= set(space.varying):
            labelled = [j for j in columns if j in space.choices]
            if ax is None and len(labelled) == 1 < len(columns) <= 3:
                return self._by_label(columns, labelled[0])
            if len(columns) <= 2:
                axes = self._whole_axes(columns)
                marks = self._marked.seen(axes, columns)
                return self._map(axes, columns, space.bounds[0], marks, self._title(), ax)
        if through is None and self._yield is None:
            if self._estimator.sample.volume > 0:
                return self._corner(columns, ax)
        elif inputs is not None and len(columns) > 2:
            raise ValueError(f"A slice shows one or two inputs, but inputs has {len(columns)}.")
        if through is not None:
            return self._slice(
                columns[:2], one_design(self._assessment, through, "through"), "design", ax
            )
        design, name = self._telling_design()
        if inputs is None:
            columns = windows.telling(self._estimator, design)
        return self._slice(columns[:2], design, name, ax)

    def _telling_design(self) -> tuple[Tensor, str]:
        """The one to slice through if the user names none, and what to call it."""
        space, marked = self._space, self._marked
        if marked.design is not None:
            return marked.design, marked.name
        if marked.box is not None:
            return space.from_unit(marked.unit.mean(0)).clamp(*marked.box), "centre of the box"
        if self._estimator.sample.volume > 0:
            return windows.central(self._estimator), "a central design"
        return nearest(self._assessment).design.to(space.bounds), "the nearest design"

    def _title(self) -> str:
        """The specification with its alphas, then the size of the set."""
        problem, volume = self._problem, self._estimator.sample.volume
        stated = [own.specification for own in problem.parts or [problem]]
        for i, alpha in enumerate(alphas(problem)):
            stated[i] += f" (alpha={alpha:g})"
        # A long one is broken between its limits and how often they must be met.
        parts = [text.rsplit(", ", int(len(text) > _WIDTH)) for text in stated]
        lines = [line for own in parts for text in own for line in textwrap.wrap(text, _WIDTH)]
        if len(lines) > _LINES:
            each = sorted(set(alphas(problem)))
            limits = f"{len(problem.face_labels)} limits on {len(problem.feasible.limited)} outputs"
            span = " to ".join(f"{alpha:g}" for alpha in each[:1] + each[1:][-1:])
            lines = [limits + f" (alpha={span})" * bool(each)]
        size = f"{volume:.2g} of the design space" if volume else "no design found"
        return "\n".join([*lines, f"{self._estimator.title}: {size}"])

    def _whole_axes(self, columns: list[int]) -> list[plots.Axis]:
        window = windows.map_window(self._estimator, self._marked.unit)
        return windows.axes_of(self._space, window, columns)

    def _map(
        self,
        axes: list[plots.Axis],
        columns: list[int],
        through: Tensor,
        marks: plots.Marks,
        title: str,
        ax: Axes | None,
    ) -> Figure:
        values = field(self._estimator, Plane(self._space, through, columns, axes), self._yield)
        return plots.set_map(axes, values, marks, title, ax)

    def _by_label(self, columns: list[int], labelled: int) -> Figure:
        """A map of the other columns for each label."""
        space, others = self._space, [j for j in columns if j != labelled]
        axes, labels = self._whole_axes(others), space.choices[labelled].labels
        size = 6.6, 2.4 + 1.8 * len(others)
        for index, ax in enumerate(plots.panels(len(labels), size, self._title())):
            through = space.bounds[0].clone()
            through[labelled] = index
            marks = self._marked.seen(axes, others, through)
            # What has another label is in that one's panel.
            marks = replace(marks, **dict.fromkeys(marks.elsewhere))  # type: ignore[arg-type]
            name = f"{space.names[labelled]}: {labels[index]}"
            figure = self._map(axes, others, through, marks, name, ax)
        return figure

    def _slice(self, columns: list[int], through: Tensor, name: str, ax: Axes | None) -> Figure:
        space, marked, title = self._space, self._marked.with_design(through, name), self._title()
        window = windows.slice_window(self._estimator, space.to_unit(through), columns, marked.unit)
        axes = windows.axes_of(space, window, columns)
        fixed = [
            f"{space.names[j]}={space.text(j, float(through[j]), 4)}"
            for j in space.varying
            if j not in columns
        ]
        where = ", ".join(fixed) if len(fixed) <= _LISTED else f"{len(fixed)} other inputs fixed"
        zoomed = (window.diff(dim=0)[0, columns] < 1).any()
        if words := [f"Slice at {where}"] * bool(fixed) + ["zoomed in"] * bool(zoomed):
            title += "\n" + textwrap.fill("; ".join(words), _WIDTH)
        return self._map(axes, columns, through, marked.seen(axes, columns, through), title, ax)

    def _corner(self, columns: list[int], ax: Axes | None) -> Figure:
        space, estimator, stream = self._space, self._estimator, self._assessment.stream
        designs = space.from_unit(estimator.sample.draw(_DESIGNS, stream(14)))
        kept = torch.cat([self._marked.unit, space.to_unit(designs)])
        axes = windows.axes_of(space, windows.corner_window(estimator, kept), columns)
        # Side by side, so that the designs of one label do not hide one another.
        labelled = [j for j in columns if j in space.choices]
        designs[:, labelled] += (stream(15).uniform(len(designs), len(labelled)) - 0.5) / 2
        title = self._title() + "\nProjections of designs drawn from the set"
        marks = self._marked.seen(axes, columns)
        return plots.corner(axes, designs[:, columns].cpu().numpy(), marks, title, ax)


def columns_of(problem: Problem, inputs: Any) -> list[int]:
    if inputs is None:
        return problem.space.varying
    given = [inputs] if isinstance(inputs, str | int) else list(inputs)
    names = {name: i for i, name in enumerate(problem.names)}
    columns = [
        names.get(i, problem.dim) if isinstance(i, str) else as_count(i, "inputs", 0) for i in given
    ]
    if not columns or max(columns) >= problem.dim or len(set(columns)) < len(columns):
        raise ValueError(
            f"inputs must be distinct names or indices of {list(problem.names)}, got {given}."
        )
    if fixed := [problem.names[j] for j in columns if j not in problem.space.varying]:
        raise ValueError(f"inputs must vary, but {fixed} are fixed.")
    return columns
