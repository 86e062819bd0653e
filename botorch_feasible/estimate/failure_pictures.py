"""The picture of a failure set, and the arrays that it needs."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from botorch_feasible import plots
from botorch_feasible.estimate.assessment import LEVEL
from botorch_feasible.estimate.failure_summary import leading_inputs, mode_text
from botorch_feasible.estimate.marked import Marked
from botorch_feasible.estimate.modes import FailureMode
from botorch_feasible.estimate.pictures import columns_of
from botorch_feasible.estimate.reliability import Reliability
from botorch_feasible.problems.scores import REACH

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Grid points along each axis of a curve and of a map, and the most ways that are drawn.
_GRID, _WAYS = {1: 801, 2: 201}, 6
# A map reaches this far beyond the furthest most likely point, in scores.
_BEYOND = 2


def failure_picture(
    whole: Reliability, modes: Sequence[FailureMode], n_initial: int, inputs: Any, ax: Axes | None
) -> Figure:
    """See `FailureEstimate.plot`."""
    problem, modes = whole.coarse.problem, modes[:_WAYS]
    columns, title = columns_of(problem, inputs), _title(whole)
    if inputs is not None and len(columns) > 2:
        raise ValueError(f"A map shows one or two inputs, but inputs has {len(columns)}.")
    if len(columns) > 2 and modes:
        columns = leading_inputs(modes)
        return plots.failure_bars(
            [problem.names[j] for j in columns], _ways(modes, columns), title, ax
        )
    columns, space = columns[:2], whole.coarse.space
    furthest = max((float(mode.scores.abs().max()) for mode in modes), default=REACH)
    reach = int(min(math.ceil(furthest) + _BEYOND, REACH))
    axes = [plots.Axis(problem.names[j], -reach, reach) for j in columns]
    through = modes[0].scores.to(space.bounds) if modes else torch.zeros_like(space.bounds[0])
    if len(columns) < problem.dim:
        where = "the most likely point of way 1" if modes else "the middle of the law"
        title, modes = f"{title}\nSlice through {where}", modes[:1]
    calls = whole.evidence and whole.evidence.calls
    scored = calls and replace(calls, X=space.scores(calls.X))
    marks = Marked(problem, space, scored, n_initial, None, None).seen(axes, columns, through)
    grid = _grid(whole, columns, through, reach)
    return plots.failure_map(axes, grid, _ways(modes, columns), marks, title, ax)


def _title(whole: Reliability) -> str:
    mean, _, lower, upper = map(float, whole.probability(LEVEL))
    found = f"Failure probability {mean:.2g}, from {lower:.2g} to {upper:.2g}"
    stated = textwrap.shorten(whole.coarse.problem.specification, 66, placeholder=" ...")
    return f"{stated}\n{found if whole.sample.volume else f'No failure found: at most {upper:.2g}'}"


def _ways(modes: Sequence[FailureMode], columns: list[int]) -> list[plots.Way]:
    return [
        plots.Way(f"way {i + 1}: {mode_text(mode)}", mode.scores[columns].numpy())
        for i, mode in enumerate(modes)
    ]


def _grid(whole: Reliability, columns: list[int], through: Tensor, reach: int) -> plots.Failures:
    posterior, space = whole.coarse, whole.coarse.space
    line = torch.linspace(-reach, reach, _GRID[len(columns)], device=through.device).to(through)
    mesh = torch.stack(torch.meshgrid([line] * len(columns), indexing="ij"), dim=-1)
    scores = through.repeat(mesh[..., 0].numel(), 1)
    scores[:, columns] = mesh.flatten(0, -2)
    precision = posterior.chart.law.dependence[columns][:, columns].pinverse().to(mesh)
    fields = (
        f(space.at(scores)).view(mesh.shape[:-1]) for f in (posterior.value, posterior.probability)
    )
    distance = ((mesh @ precision) * mesh).sum(-1).clamp_min(0).sqrt()
    marked = range(-reach + reach % 2, reach + 1, 2)
    values = space.at(through.new_tensor(marked)[:, None].expand(-1, space.dim))[:, columns]
    ticks = [dict(zip(marked, own, strict=True)) for own in values.T.tolist()]
    value, chance = (own.cpu().numpy() for own in fields)
    return plots.Failures(value, chance, distance.cpu().numpy(), ticks)
