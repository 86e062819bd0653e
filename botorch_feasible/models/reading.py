"""What an output's numbers show by themselves: plateaus, rounding, and error codes.

A smooth output takes no value twice at unrelated designs, and no round value at all.
"""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from botorch_feasible.inference.scale import IDENTITY, Scale

# Rounding to less than this share of the range is left to the nugget.
_FINEST = 1e-4
# A multiple of a step is within this share of it; and so many distinct results must be one.
_ON_GRID, _GRID_EVIDENCE = 1e-5, 4
# A code has at most so many significant digits, unless they are all nines.
_ROUND = 3
# It lies so many ranges beyond the other results...
_FAR = 10.0
# ...and, in logarithms, so many times as far from them as they are from their median.
_FAR_IN_LOGS = 3.0
# Or it repeats, and results are so many times steeper to it than to one another: where it violates
# a limit, and where it does not, so that a mistake would cut the set.
_STEEP = {True: 3.0, False: 10.0}
# The most results that are compared in pairs.
_MOST = 1024


def read(
    unit: Tensor, y: Tensor, limits: tuple[float, float], plateaus: Collection[float]
) -> Scale:
    """The plateaus and the rounding of n results, NaN if not measured, at `n x d` unit inputs."""
    unit, y = unit[~y.isnan()], y[~y.isnan()]
    distinct, (low, high) = y.unique().tolist(), limits
    if len(distinct) < 2:
        return IDENTITY
    least, most = distinct[0], distinct[-1]
    flat = [v in plateaus or _repeats(unit[y == v]) for v in (least, most)]
    if len(distinct) == 2 and (low <= least <= high) != (low <= most <= high):
        one_sided = math.isinf(low) or math.isinf(high)
        if all(flat) or (one_sided and (any(flat) or {least, most} == {0, 1})):
            return Scale(floor=least, ceiling=most, step=most - least, origin=least)
    # Where a limit lies beyond a plateau, all that matters is whether the plateau holds everywhere.
    floor = least if flat[0] and high >= least else -math.inf
    ceiling = most if flat[1] and low <= most else math.inf
    # Inputs on a grid put exact results on one too.
    gridded = all(_step(column) or len(column.unique()) < _GRID_EVIDENCE for column in unit.T)
    step = 0.0 if gridded else _step(y)
    return Scale(floor=floor, ceiling=ceiling, step=step, origin=least if step else 0.0)


def _repeats(unit: Tensor) -> bool:
    """Whether equal results here are a plateau, rather than a symmetry or an idle input."""
    inner = unit[((unit > 1e-9) & (unit < 1 - 1e-9)).all(-1)]
    return bool((inner[:8, None] != unit).all(-1).any())


def _step(values: Tensor) -> float:
    """The step of a coarse grid that holds all the values, or 0 if there is none."""
    distinct = values.unique()
    if len(distinct) < _GRID_EVIDENCE:
        return 0.0
    offsets, least = distinct - distinct[0], float(distinct.diff().min())
    # The least gap is a whole number of steps.
    for parts in range(1, min(64, int(least / (_FINEST * float(offsets[-1])))) + 1):
        cells = offsets * (parts / least)
        if (cells - cells.round()).abs().max() < _ON_GRID:
            return float(offsets[-1] / cells[-1].round())
    return 0.0


def find_codes(
    unit: Tensor, y: Tensor, limits: tuple[float, float], plateaus: Collection[float]
) -> list[float]:
    """The extreme values that are detached from the other results, and so are no measurements."""
    unit, y = unit[~y.isnan()], y[~y.isnan()]
    distinct, codes = y.unique().tolist(), []

    def is_code(side: int) -> bool:
        *rest, value = (side * v for v in distinct[::side])
        at, others = y == side * value, (y >= distinct[0]) & (y <= distinct[-1])
        repeats, violates = _repeats(unit[at]), not limits[0] <= side * value <= limits[1]
        if side * value in plateaus or not (repeats or _is_round(value)):
            return False
        # Penalties of several sizes hide one another.
        body = [v for v in rest if not _is_round(v)]
        if _is_far(value, body if len(body) > 2 else rest):
            return True
        return repeats and _jumps(unit[others][-_MOST:], y[others][-_MOST:], side * value, violates)

    while len(distinct) > 3 and (side := next(filter(is_code, (1, -1)), 0)):
        codes.append(distinct.pop(-1 if side > 0 else 0))
    return codes


def _is_round(value: float) -> bool:
    digits = f"{abs(value):.6e}".split("e")[0].replace(".", "").rstrip("0")
    short = len(digits) <= _ROUND or set(digits) == {"9"}
    return (short and abs(value - float(f"{value:.6e}")) <= 1e-7 * abs(value)) or abs(value) > 1e30


def _is_far(value: float, rest: list[float]) -> bool:
    """Of a value above the sorted `rest`."""
    last, median = rest[-1], rest[len(rest) // 2]
    if value - last <= _FAR * (last - rest[0]):
        return False
    return not median > 0 or math.log(value / last) > _FAR_IN_LOGS * math.log(last / median)


def _jumps(unit: Tensor, y: Tensor, value: float, violates: bool) -> bool:
    """Whether at least two results are detached from this value.

    Of positive results, their logarithms must be too: a power law is steep at one end. For the same
    reason it hides a drop to zero, which shows as a jump to their least logarithm.
    """
    at, dim = y == value, unit.shape[1]
    if not at.any() or (~at).sum() < dim + 3 or _step(y):
        return False
    distance = torch.cdist(unit[~at], unit).clamp_min(1e-9)

    def detached(z: Tensor) -> bool:
        slopes = (z[~at, None] - z).abs() / distance
        return int((slopes[:, at].amax(1) > _STEEP[violates] * slopes[:, ~at].max()).sum()) >= 2

    if (y > 0).all():
        return detached(y) and detached(y.log())
    least = y[~at].min()
    return detached(y) or (violates and bool(least > 0) and detached(y.clamp_min(least).log()))
