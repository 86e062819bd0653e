"""Beliefs that rest on nodes, and the one about a mean set."""

import copy
from typing import Self

import torch
from torch import Tensor

from botorch_feasible.inference.belief import DOUBT, Belief
from botorch_feasible.inference.grid import Grid, Sums, is_separable
from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.margin import Margin
from botorch_feasible.models.process import mix
from botorch_feasible.numerics.tensors import in_chunks
from botorch_feasible.problems import MeanSet, Nodes, Problem
from botorch_feasible.problems.nodes import widening

# Nodes that suffice to choose points: on the one-product path, and on a line or the general path.
_MANY, _FEW = 512, 128
# A list up to this long is always used whole.
_WHOLE_LIST = 1024
# The variance of an average is taken over at most so many nodes, since it costs their square.
_FLUCTUATING = 1024, 128
# And over so many in a walk on the general path, where it is computed for every design anew.
_ROUGH = 8


class NodalBelief(Belief):
    """A belief in which weighted `nodes` stand for the uncertain inputs."""

    def __init__(self, kriging: Kriging, problem: Problem) -> None:
        super().__init__(kriging, problem)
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
        """The same belief, on other nodes."""
        other = copy.copy(self)
        other._use(nodes)
        return other


class MeanBelief(NodalBelief, of=MeanSet):
    """The margin is the weighted average of the model over the nodes: exactly Gaussian."""

    def _use(self, nodes: Nodes) -> None:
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
