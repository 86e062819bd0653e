"""A large box inside a set with discrete inputs, which give no gradient to follow.

Boxes start as points of the set, and push out one side after another, each at a pace of its own.
A side that would take in a point outside the set stays, and halves its step. The best box is then
probed thoroughly; the points that it should not hold are barred, and it grows again.
"""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Box
from botorch_feasible.problems.nodes import extremes

# Boxes side by side, those that grow again, the pushes of each side, and the most attempts.
_BOXES, _KEPT, _PUSHES, _ATTEMPTS = 16, 3, 14, 7
# Probes of a side that moves, and of the best box.
_FEW, _THOROUGH = 32, 4096
# The share by which continuous sides draw back, which doubles with each attempt.
_CLEARANCE = 2e-3


class Inflater:
    """Boxes of `space`, each with one label of every `Choice`.

    Args:
        holds: whether each of `N x d` designs is in the set.
        barred: whether each of `B x 2 x d` boxes is ruled out for another reason.
    """

    def __init__(
        self,
        space: Box,
        holds: Callable[[Tensor], Tensor],
        barred: Callable[[Tensor], Tensor],
        stream: Stream,
    ) -> None:
        self._space, self._holds, self._barred, self._stream = space, holds, barred, stream
        self._outside = space.bounds[:0]
        self._few = stream.uniform(_FEW, space.dim).round()
        self._few[: _FEW // 4] = stream.uniform(_FEW // 4, space.dim)
        self._slices = torch.zeros_like(space.bounds[0])  # the width of one value in the cube
        for j, values in space.discrete.items():
            self._slices[j] = 1 / len(values)

    def largest(self, points: Tensor, anchor: Tensor | None = None) -> tuple[Tensor, Tensor] | None:
        """The `2 x d` box and designs of it, from points of the cube that are in the set.

        With an `anchor`, every box starts there, and so holds it.
        """
        space, stream = self._space, self._stream
        seeds = space.to_unit(space.from_unit(points if anchor is None else anchor[None]))
        seeds = seeds[~self._barred(space.from_unit(torch.stack([seeds, seeds], dim=1)))]
        if len(seeds) == 0:
            return None
        seeds = seeds[stream.integers(len(seeds), _BOXES)]
        spread = points.std(0, correction=0).maximum(self._slices)
        steps = spread / 2 * (stream.normal(_BOXES, 2, space.dim) / 2).exp()
        steps[..., list(space.choices)] = 0
        for attempt in range(_ATTEMPTS):
            boxes = self._grown(seeds, steps.clone())
            best = self._log_volumes(boxes).argsort(descending=True)[:_KEPT]
            box, seeds, steps = boxes[best[0]], seeds[best], steps[best]
            inner = (box > 0) & (box < 1) & (self._slices == 0)
            box = box.lerp(seeds[0].expand_as(box), _CLEARANCE * 2**attempt * inner.double())
            if (held := self._holds(probes := self._probes(box))).all():
                return space.from_unit(box), probes
            self._outside = torch.cat([self._outside, probes[~held]])
        return None

    def _grown(self, seeds: Tensor, steps: Tensor) -> Tensor:
        boxes, space = torch.stack([seeds, seeds], dim=1), self._space
        moving = [j for j in space.varying if j not in space.choices]
        for _, j, end in product(range(_PUSHES), moving, (0, 1)):
            trial = boxes.clone()
            trial[:, end, j] = (boxes[:, end, j] + (2 * end - 1) * steps[:, end, j]).clamp(0, 1)
            ends = space.from_unit(trial)
            low, high = ends[:, :, None].unbind(1)
            fits = ~((low <= self._outside) & (self._outside <= high)).all(-1).any(-1)
            fits &= ~self._barred(ends)
            if (probed := fits & (ends != space.from_unit(boxes))[:, end, j]).any():
                side = trial[probed, :1].lerp(trial[probed, 1:], self._few)
                side[..., j] = trial[probed, end, j, None]
                designs, index = (
                    space.from_unit(side).flatten(0, 1).unique(dim=0, return_inverse=True)
                )
                fits[probed] = self._holds(designs)[index].view(-1, _FEW).all(-1)
            boxes[fits] = trial[fits]
            steps[~fits, end, j] /= 2
        return boxes

    def _probes(self, box: Tensor) -> Tensor:
        """All the designs of a box, if the space has few; else its corners, and many others."""
        space, ends = self._space, self._space.from_unit(box)
        if (unit := space.lattice(self._stream)) is None:
            shares = extremes(_THOROUGH, space.dim)[0].to(box)
            return space.from_unit(box[0].lerp(box[1], shares)).unique(dim=0)
        designs = space.from_unit(unit)
        return designs[((ends[0] <= designs) & (designs <= ends[1])).all(-1)]

    def _log_volumes(self, boxes: Tensor) -> Tensor:
        sides = self._space.to_unit(self._space.from_unit(boxes)).diff(dim=1)[:, 0]
        return (sides + self._slices).clamp_min(1e-300).log().sum(-1)
