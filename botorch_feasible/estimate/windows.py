"""Where a picture looks: the slice that suits a set, and the part of the unit cube in view."""

import torch
from torch import Tensor

from botorch_feasible import plots
from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.search import extent
from botorch_feasible.posterior.integration import on_cube
from botorch_feasible.problems import Box
from botorch_feasible.sampling import WeightedSample
from botorch_feasible.sampling.subset import subset_simulation

# A map zooms in on an input of which the set spans less than this share.
_NARROW = 0.15
# The room around the set, as a share of its extent: in a map, and in a corner plot.
_MAP_ROOM, _CORNER_ROOM = 0.5, 0.04
# A slice is halved, at most so often, until the set fills this share of it.
_HALVINGS, _VISIBLE = 20, 0.05
# Points that measure that share, and the particles and moves that find the set in a slice.
_POINTS, _PARTICLES, _MOVES = 1024, 256, 2
# The most values of a discrete input that each get a tick; of twice so many, every other does.
_TICKS = 12
# Steps along each input by which the most telling ones are found.
_STEPS = 17


def central(estimator: Estimator) -> Tensor:
    """The design of a set that is nearest to its centre of mass."""
    points, weights = estimator.sample.points, estimator.sample.weights
    offsets = (points - weights @ points / weights.sum()) / points.std(0, correction=0).clamp_min(
        1e-300
    )
    return estimator.assessment.coarse.space.from_unit(points[offsets.norm(dim=-1).argmin()])


def telling(estimator: Estimator, design: Tensor) -> list[int]:
    """The two inputs along which the margin changes most from a design, in their order."""
    posterior = estimator.assessment.posterior
    space, unit = posterior.space, posterior.space.to_unit(design)
    steps = torch.linspace(0, 1, _STEPS, dtype=unit.dtype, device=unit.device)
    lines = unit + (steps[:, None] - unit).diag_embed()[:, space.varying]
    values = posterior.value(space.from_unit(lines.flatten(0, 1))).view(_STEPS, -1)
    return sorted(space.varying[k] for k in values.std(0).argsort(descending=True)[:2].tolist())


def corner_window(estimator: Estimator, kept: Tensor) -> Tensor:
    """The set's extent, and `k x d` points that must be in view."""
    return _padded(_hull(_extent(estimator), kept), _CORNER_ROOM)


def map_window(estimator: Estimator, kept: Tensor) -> Tensor:
    """All of the cube, but for inputs in which the set and the `kept` points are narrow."""
    if estimator.sample.volume == 0:
        return _whole(kept)
    return _zoomed(_hull(_extent(estimator), kept))


def slice_window(estimator: Estimator, through: Tensor, columns: list[int], kept: Tensor) -> Tensor:
    """The same for the set within a slice. Of a thin one, the stretch next to `through`."""
    posterior, stream = estimator.assessment.posterior, estimator.assessment.stream(17)
    # A rule that needs sample paths is too slow to search, and its set is near the plug-in one.
    on_all = on_cube(posterior, estimator.value if estimator.effort == 1 else posterior.value)

    def lifted(points: Tensor) -> Tensor:
        whole = through.repeat(len(points), 1)
        whole[:, columns] = points
        return whole

    def score(points: Tensor) -> Tensor:
        return on_all(lifted(points))

    spread, own = stream.sobol(_POINTS, len(columns)), through[None, columns]
    found = torch.cat([own, spread])
    if (inside := score(found) <= 0).double().mean() < _VISIBLE and score(spread).isfinite().any():
        found = torch.cat(
            [own, subset_simulation(score, (spread, 1.0), _PARTICLES, _MOVES, stream)[0].points]
        )
        inside = score(found) <= 0
    if len(found := found[inside]) == 0:
        return map_window(estimator, kept)
    ends = extent(WeightedSample(score, found, found[:, 0]), stream, 0.5)
    window = _zoomed(_hull(lifted(ends), kept))
    focus = _hull(lifted(found[(found - own).norm(dim=-1).argmin(), None]), kept)
    core = _padded(focus, _MAP_ROOM)
    free = [j for j in columns if j not in posterior.space.discrete]
    for _ in range(_HALVINGS):
        if (
            score(window[0, columns].lerp(window[1, columns], spread)) <= 0
        ).double().mean() >= _VISIBLE:
            break
        half = (window.diff(dim=0) / 2).maximum(core.diff(dim=0)) / 2
        centre = core.mean(0).clamp(half, 1 - half)
        window[:, free] = torch.cat([centre - half, centre + half])[:, free]
    return window


def axes_of(space: Box, window: Tensor, columns: list[int]) -> list[plots.Axis]:
    low, high = space.from_unit(window).tolist()
    axes = []
    for j in columns:
        name, log, ticks = space.names[j], j in space.logged, ()
        if j in space.choices:
            labels = tuple(map(str, space.choices[j].labels))
            axes.append(plots.Axis(name, -0.5, len(labels) - 0.5, labels=labels))
            continue
        if j in space.discrete:  # one more value on either side, and room for half a step
            numbers = space.discrete[j].numbers
            first, last = torch.searchsorted(numbers, numbers.new_tensor([low[j], high[j]]))
            numbers = numbers[max(0, first - 1) : last + 2]
            scaled = numbers.log() if log else numbers
            ends = scaled[[0, -1]].lerp(scaled[[1, -2]], -0.49)
            low[j], high[j] = (ends.exp() if log else ends).tolist()
            if len(numbers) <= 2 * _TICKS:
                ticks = tuple(numbers[:: 1 + (len(numbers) > _TICKS)].tolist())
        axes.append(plots.Axis(name, low[j], high[j], log, ticks=ticks))
    return axes


def _extent(estimator: Estimator) -> Tensor:
    """That of the set's sample, unless it is so narrow that its tips are worth a search."""
    rough = _hull(estimator.sample.points)
    return estimator.extent if (rough.diff(dim=0) < _NARROW).any() else rough


def _whole(points: Tensor) -> Tensor:
    return torch.stack([points.new_zeros(points.shape[1]), points.new_ones(points.shape[1])])


def _hull(*points: Tensor) -> Tensor:
    return torch.stack(torch.cat(points).aminmax(dim=0))


def _zoomed(window: Tensor) -> Tensor:
    return _padded(window, _MAP_ROOM).where(window[1] - window[0] < _NARROW, _whole(window))


def _padded(window: Tensor, share: float) -> Tensor:
    room = share * (window[1] - window[0]).clamp_min(1e-12)
    return torch.stack([window[0] - room, window[1] + room]).clamp(0, 1)
