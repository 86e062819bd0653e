"""Functions of the designs along one or two inputs, as fine as a picture, from few evaluations.

A coarse grid is halved again and again. A new point is interpolated, unless the function bends so
much there that a contour could pass on the wrong side of it.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.ndimage import maximum_filter
from torch import Tensor

from botorch_feasible.plots import Axis
from botorch_feasible.problems import Box

Function = Callable[[Tensor], Tensor]

# The first grid's cells along each axis of a curve and of a map; it is halved so many times.
_CELLS, _HALVINGS = {1: 128, 2: 40}, 4
# The most evaluations at each halving: more keep an edge sharp where the function jumps.
_EVALUATIONS = 3000
# The error of interpolation is taken to be at most this share of the second difference.
_BEND = 0.6
# A discrete input with up to so many values in view is evaluated at each, and never between.
_STEPS = 64


class Plane:
    """The designs that differ from `design` in the `columns` alone, within the `axes`."""

    def __init__(
        self, space: Box, design: Tensor, columns: list[int], axes: Sequence[Axis]
    ) -> None:
        self._space, self._design, self._columns, self._axes = space, design, columns, axes
        self._cells = _CELLS[len(axes)]
        self._steps: dict[int, np.ndarray] = {}
        for k, (j, axis) in enumerate(zip(columns, axes, strict=True)):
            if j in space.discrete:
                numbers = space.discrete[j].numbers.numpy()
                numbers = numbers[(axis.low <= numbers) & (numbers <= axis.high)]
                if len(numbers) <= _STEPS:
                    self._steps[k] = numbers
        self._smooth = [k for k in range(len(axes)) if k not in self._steps]

    def trace(
        self,
        function: Function,
        levels: Sequence[float] = (),
        effort: float = 1.0,
        rough: bool = False,
    ) -> np.ndarray:
        """A finite function on the finest grid of the axes, true to its contours at `levels`.

        Args:
            effort: the share of the usual evaluations near contours that it can afford.
            rough: whether to start from a grid half as fine, for a costly and smooth function.
        """
        first = -1 if rough else 0
        shape = [len(line) for line in self._lines(first)]
        values = self._at(function, first, np.indices(shape).reshape(len(shape), -1)).reshape(shape)
        for halving in range(first + 1, _HALVINGS + 1):
            if not (levels and self._smooth):
                values = self._halved(values)
                continue
            error = self._halved(_BEND * self._bend(values))
            values, known = self._halved(values), self._halved(np.zeros_like(values), 1.0) == 0
            gap = np.min([np.abs(values - level) for level in levels], axis=0)
            doubtful = np.flatnonzero((gap < error) & ~known)
            urgent = np.argsort(gap.flat[doubtful] / error.flat[doubtful], kind="stable")
            if len(chosen := doubtful[urgent[: int(effort * _EVALUATIONS)]]):
                values.flat[chosen] = self._at(
                    function, halving, np.unravel_index(chosen, gap.shape)
                )
        for k, numbers in self._steps.items():
            axis = self._axes[k]
            middles = (
                np.sqrt(numbers[1:] * numbers[:-1])
                if axis.log
                else numbers[:-1] + np.diff(numbers) / 2
            )
            values = values.take(np.searchsorted(middles, axis.grid(self._size(_HALVINGS))), k)
        return values

    def _size(self, halvings: int) -> int:
        return int(self._cells * 2**halvings) + 1

    def _lines(self, halvings: int) -> list[np.ndarray]:
        size = self._size(halvings)
        return [self._steps.get(k, axis.grid(size)) for k, axis in enumerate(self._axes)]

    def _at(
        self, function: Function, halvings: int, index: Sequence[np.ndarray] | np.ndarray
    ) -> np.ndarray:
        points = np.stack(
            [line[i] for line, i in zip(self._lines(halvings), index, strict=True)], 1
        )
        designs = self._design.repeat(len(points), 1)
        designs[:, self._columns] = self._design.new_tensor(points)
        return function(self._space.snapped(designs, torch.inf)).cpu().numpy()

    def _halved(self, values: np.ndarray, added: float = 0.0) -> np.ndarray:
        """With the mean of each two neighbours, and something `added`, between them."""
        for k in self._smooth:
            rows = np.moveaxis(values, k, 0)
            finer = rows.repeat(2, 0)[:-1]
            finer[1::2] = (rows[1:] + rows[:-1]) / 2 + added
            values = np.moveaxis(finer, 0, k)
        return values

    def _bend(self, values: np.ndarray) -> np.ndarray:
        """The largest second difference near each point."""
        bend = np.zeros_like(values)
        for k in self._smooth:
            np.moveaxis(bend, k, 0)[1:-1] += np.abs(np.diff(np.moveaxis(values, k, 0), 2, axis=0))
        return maximum_filter(bend, [3 if k in self._smooth else 1 for k in range(values.ndim)])
