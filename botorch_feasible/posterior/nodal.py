"""Posteriors that rest on nodes, and the one of a mean set.

A few hundred nodes serve to choose points, but a small set moves with them. For an answer, their
number is raised fourfold until the margin stops moving at designs on the boundary.
"""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.process import mix
from botorch_feasible.inference.scale import IDENTITY
from botorch_feasible.inference.stock import UnsupportedModelError
from botorch_feasible.numerics.tensors import Stream, in_chunks
from botorch_feasible.posterior.base import SetPosterior
from botorch_feasible.posterior.grid import Grid, Sums, is_separable
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.problems import MeanSet, Nodes, Problem
from botorch_feasible.problems.immutable import bare_copy
from botorch_feasible.problems.nodes import widening

# Nodes that suffice to choose points: on the one-product path, and on a line or the general path.
_MANY, _FEW = 512, 128
# A list up to this long is always used whole.
_WHOLE_LIST = 1024
# The variance of an average is taken over at most so many nodes, since it costs their square.
_FLUCTUATING = 1024, 128
# And over so many in a walk on the general path, where it is computed for every design anew.
_ROUGH = 8
# The least and the most nodes of an answer: on the one-product path, or not.
_REFINED = {True: (4096, 2**18), False: (512, 2**14)}
# Their table of correlations with the observations stays under this many elements.
_LARGEST_TABLE = 2**25
# On the general path: the averages that are drawn jointly, and the nodes that correlate them.
_SUMMED_DESIGNS, _AVERAGED = 256, 12


class NodalPosterior(SetPosterior):
    """A posterior in which weighted `nodes` stand for the uncertain inputs."""

    def __init__(
        self, kriging: Kriging, problem: Problem, seed: int, crashes: Kriging | None = None
    ) -> None:
        super().__init__(kriging, problem, seed, crashes)
        assert problem.uncertainty is not None
        self.uncertainty = uncertainty = problem.uncertainty
        self.separable = is_separable(self.kriging, uncertainty)
        size = _MANY if self.separable and uncertainty.unit_dim > 1 else _FEW
        if widening(uncertainty.alpha, 1) > 1:
            size *= 2
        if uncertainty.listed is not None:
            size = _WHOLE_LIST
        self._use(uncertainty.nodes(size, self.device))

    def _use(self, nodes: Nodes) -> None:
        self.nodes, self.grid = nodes, Grid.of(self.kriging, self.uncertainty, nodes)

    def on(self, nodes: Nodes) -> Self:
        """The same posterior, on other nodes."""
        other = bare_copy(self)
        other._use(nodes)
        return other

    def refined(
        self, pilots: Tensor, displaced: Callable[[float], float], negligible: float
    ) -> tuple[Self, float]:
        listed, (least, most) = self.uncertainty.listed, _REFINED[self.separable]
        most = min(most, _LARGEST_TABLE // (self.kriging.count * len(self.kriging.processes)))
        fine, before, error = self, self.value(pilots), 0.0
        while not fine.nodes.exact:
            size = 4 * len(fine.nodes) if listed is None else len(listed)
            fine = self.on(self.uncertainty.nodes(size, self.device))
            after = fine.value(pilots)
            # The step from a quarter of the nodes is about twice the error that is left.
            error = 0.0 if fine.nodes.exact else displaced(shift(before, after)) / 2
            before = after
            if error == 0 or (error <= negligible and size >= least) or 4 * size > most:
                break
        return fine, error


def shift(before: Tensor, after: Tensor) -> float:
    """The mean change of the margin; 0 if it is rounding, as when the pivot stays the same node."""
    change = (after - before).abs()
    return float(change.mean()) if change.max() > 1e-6 * before.abs().max() else 0.0


class MeanPosterior(NodalPosterior, of=MeanSet):
    """The margin is the weighted average of the model over the nodes: exactly Gaussian."""

    def _use(self, nodes: Nodes) -> None:
        if any(scale != IDENTITY for scale in self.kriging.scales):
            raise UnsupportedModelError(
                "The model cannot serve a MeanSet, which needs the mean in the outputs' own units: "
                "it has an outcome transform such as Log, or was fitted for another kind of set."
            )
        super()._use(nodes)
        size = _FLUCTUATING[0] if self.separable or nodes.exact else _FLUCTUATING[1]
        self._whole = self._average(self.grid)
        self._fluctuating = self._whole if len(nodes) <= size else self._average_of_first(size)
        self._rough = self._fluctuating if self.separable else self._average_of_first(_ROUGH)

    def _average(self, grid: Grid) -> Sums:
        index = torch.arange(len(grid.nodes), device=self.device)[None]
        channels = sum(process.prior.channels for process in self.kriging.processes)
        return grid.sums(index, grid.nodes.weights[None, :, None].expand(-1, -1, channels))

    def _average_of_first(self, size: int) -> Sums:
        return self._average(Grid.of(self.kriging, self.uncertainty, self.nodes.take(slice(size))))

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        def average(part: Tensor) -> Tensor:
            return mix(torch.cat([s.mean() for s in self._whole(part)], -1), self.kriging.mixing)

        cost = self.kriging.count if self.separable else len(self.nodes) * self.kriging.width
        return in_chunks(average, designs, cost=cost)

    def margin(self, designs: Tensor) -> Margin:
        return self._margin(designs, self._fluctuating)

    def _margin(self, designs: Tensor, sums: Sums) -> Margin:
        mean = None if sums is self._whole else self.deciding_outputs(designs)
        return Margin(sums(designs), self.kriging.mixing, self.region, mean)

    def quick_interval(self, designs: Tensor) -> Tensor:
        return self._ends(self._margin(designs, self._rough), DOUBT)

    @property
    def capacity(self) -> int:
        return super().capacity if self.separable else min(super().capacity, _SUMMED_DESIGNS)

    def falls(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        margin = self.margin(designs)
        drawn = (
            margin if self.separable else self.on(self.nodes.take(slice(_AVERAGED))).margin(designs)
        )
        return margin.depth() - margin.depth(drawn.draw(count, stream))
