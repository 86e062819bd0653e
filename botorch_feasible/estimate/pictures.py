"""The picture that suits an estimate, and the arrays that it needs."""

import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from botorch_feasible import plots
from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.designs import nearest
from botorch_feasible.numerics.tensors import as_count
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.problems.box import Box

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Grid points along each axis of a curve and of a map; fewer where each needs sample paths.
_FINE, _COARSE = {1: 801, 2: 161}, {1: 401, 2: 61}
# A map zooms in on an input of which the set spans less than this share.
_NARROW = 0.15
# The room around the set, as a share of its extent: in a map, and in a corner plot.
_MAP_ROOM, _CORNER_ROOM = 0.5, 0.04
_DESIGNS = 1500
# A slice's title lists the other inputs, if they are no more than this.
_LISTED = 6


def picture(
    estimator: Estimator,
    calls: Observations | None,
    n_initial: int,
    ax: "Axes | None",
    inputs: Any,
    through: Any,
) -> "Figure":
    """See `Estimate.plot`."""
    assessment, space = estimator.assessment, estimator.assessment.coarse.space
    columns, volume = _columns(assessment.coarse.problem, inputs), estimator.sample.volume
    title = f"{estimator.title}: " + (f"{volume:.2g} of the box" if volume else "no design found")
    if through is not None:
        design = assessment.coarse.problem.check_designs(through, "through", space.bounds.device)
        if design.numel() != space.dim or not space.contains(design).all():
            raise ValueError("through must be one design within the bounds.")
        if inputs is not None and len(columns) > 2:
            raise ValueError(f"A slice shows one or two inputs, but inputs has {len(columns)}.")
        return _slice(estimator, columns[:2], design.reshape(-1), title, ax)
    labelled = [j for j in columns if j in space.choices]
    if set(columns) >= set(space.varying):
        if ax is None and len(labelled) == 1 < len(columns) <= 3:
            return _by_label(estimator, calls, n_initial, columns, labelled[0], title)
        if len(columns) <= 2:
            axes = _axes(space, _map_window(estimator, None), columns)
            field = _field(estimator, axes, columns, space.bounds[0])
            return plots.membership(axes, field, _calls(calls, n_initial, columns), title, ax)
    if volume == 0:
        title += "; the slice through the nearest"
        return _slice(
            estimator, columns[:2], nearest(assessment).design.to(space.bounds), title, ax
        )
    designs = space.from_unit(estimator.sample.draw(_DESIGNS, assessment.stream(14)))
    axes = _axes(space, _padded(estimator.extent, _CORNER_ROOM), columns)
    title += "\nprojections of designs drawn from it"
    # Side by side, so that the designs of one label do not hide one another.
    designs[:, labelled] += (assessment.stream(15).uniform(len(designs), len(labelled)) - 0.5) / 2
    return plots.corner(axes, designs[:, columns].cpu().numpy(), title, ax)


def _by_label(
    estimator: Estimator,
    calls: Observations | None,
    n_initial: int,
    columns: list[int],
    labelled: int,
    title: str,
) -> "Figure":
    """A map of the other columns for each label."""
    space, others = estimator.assessment.coarse.space, [j for j in columns if j != labelled]
    axes, labels = (
        _axes(space, _map_window(estimator, None), others),
        space.choices[labelled].labels,
    )
    for index, ax in enumerate(plots.panels(len(labels), (5.2, 2.6 * len(others)), title)):
        design = space.bounds[0].clone()
        design[labelled] = index
        own = calls and calls[calls.X[:, labelled] == index]
        field, name = (
            _field(estimator, axes, others, design),
            f"{space.names[labelled]}: {labels[index]}",
        )
        figure = plots.membership(axes, field, _calls(own, n_initial, others), name, ax)
    return figure


def _columns(problem: Problem, inputs: Any) -> list[int]:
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


def _slice(
    estimator: Estimator, columns: list[int], design: Tensor, title: str, ax: "Axes | None"
) -> "Figure":
    space = estimator.assessment.coarse.space
    axes = _axes(space, _map_window(estimator, space.to_unit(design)), columns)
    fixed = [
        f"{space.names[j]}={space.text(j, float(design[j]), 4)}"
        for j in space.varying
        if j not in columns
    ]
    if fixed:
        where = ", ".join(fixed) if len(fixed) <= _LISTED else f"{len(fixed)} other inputs fixed"
        title += "\n" + textwrap.fill(f"at {where}", 60)
    marked = {"design": design[None, columns].cpu().numpy()}
    return plots.membership(axes, _field(estimator, axes, columns, design), marked, title, ax)


def _map_window(estimator: Estimator, unit: Tensor | None) -> Tensor:
    """The part of the cube to show: all of it, but for inputs in which the set is narrow."""
    space = estimator.assessment.coarse.space
    whole = space.to_unit(space.bounds)
    if estimator.sample.volume == 0:
        return whole
    low, high = estimator.extent
    if unit is not None:
        low, high = low.minimum(unit), high.maximum(unit)
    return _padded(torch.stack([low, high]), _MAP_ROOM).where(high - low < _NARROW, whole)


def _padded(window: Tensor, share: float) -> Tensor:
    room = share * (window[1] - window[0]).clamp_min(1e-12)
    return torch.stack([window[0] - room, window[1] + room]).clamp(0, 1)


def _axes(space: Box, window: Tensor, columns: list[int]) -> list[plots.Axis]:
    low, high = space.from_unit(window).tolist()
    axes = []
    for j in columns:
        name, own = space.names[j], space.discrete.get(j)
        if j in space.choices:
            labels = tuple(map(str, space.choices[j].labels))
            axes.append(plots.Axis(name, -0.5, len(labels) - 0.5, labels=labels))
            continue
        if own is not None:  # one more value on either side
            first, last = torch.searchsorted(own.numbers, own.numbers.new_tensor([low[j], high[j]]))
            low[j], high[j] = own.numbers[max(0, first - 1) : last + 2][[0, -1]].tolist()
        axes.append(plots.Axis(name, low[j], high[j], j in space.logged))
    return axes


def _field(
    estimator: Estimator, axes: Sequence[plots.Axis], columns: list[int], design: Tensor
) -> plots.Field:
    posterior = estimator.assessment.posterior
    problem, fine = posterior.problem, _FINE[len(axes)]
    coarse = _COARSE[len(axes)] if posterior.by_paths else fine

    def on_grid(function: Callable[[Tensor], Tensor], size: int) -> np.ndarray:
        mesh = torch.meshgrid([design.new_tensor(a.grid(size)) for a in axes], indexing="ij")
        designs = design.repeat(size ** len(axes), 1)
        designs[:, columns] = torch.stack(mesh, dim=-1).flatten(0, -2)
        return (
            function(posterior.space.snapped(designs, torch.inf)).view(mesh[0].shape).cpu().numpy()
        )

    def value(designs: Tensor) -> Tensor:
        values = estimator.value(designs)
        return values.where(problem.allowed(designs), values.abs() + 1e-300)

    limits = {}
    for output in posterior.outputs * (len(posterior.outputs) > 1):
        own = posterior.of(posterior.whole_kriging, problem.only(output))
        limits[problem.output_names[output]] = on_grid(own.value, fine)
    return plots.Field(
        on_grid(lambda designs: posterior.probability(designs) * problem.allowed(designs), coarse),
        on_grid(value, fine if estimator.effort == 1 else coarse),
        limits,
    )


def _calls(calls: Observations | None, n_initial: int, columns: list[int]) -> dict[str, np.ndarray]:
    if calls is None:
        return {}
    rows, crashed = calls.X[:, columns].cpu().numpy(), calls.crashed.cpu().numpy()
    initial = calls.number.cpu().numpy() < n_initial
    return {
        "initial": rows[initial & ~crashed],
        "chosen": rows[~initial & ~crashed],
        "failed": rows[crashed],
    }
