"""A model on designs x nodes.

Where the kernel is a product over the design block and the uncertain block, the mean on the
whole grid is one matrix product, and the nodes' factor is computed once. Any other kernel, and
tolerances, which mix the blocks, take a general path in chunks.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.inference.functionals import Functionals, NodeSums, PointSums, SplitSums
from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.models.process import Process
from botorch_feasible.numerics.tensors import in_chunks
from botorch_feasible.problems import Nodes
from botorch_feasible.problems.uncertainty import Uncertainty

Sums = Callable[[Tensor], list[Functionals]]


def is_separable(kriging: Kriging, uncertainty: Uncertainty) -> bool:
    """Whether the one-product path serves this model and these uncertain inputs."""
    splits = all(process.prior.splits_at(uncertainty.space.dim) for process in kriging.processes)
    return splits and uncertainty.tolerances is None


class Grid:
    """The general path. `Grid.of` takes the faster one where it can."""

    def __init__(self, kriging: Kriging, uncertainty: Uncertainty, nodes: Nodes) -> None:
        self.kriging, self.uncertainty, self.nodes = kriging, uncertainty, nodes

    @staticmethod
    def of(kriging: Kriging, uncertainty: Uncertainty, nodes: Nodes) -> "Grid":
        kind = SplitGrid if is_separable(kriging, uncertainty) else Grid
        return kind(kriging, uncertainty, nodes)

    def inputs(self, designs: Tensor, index: Tensor | slice) -> Tensor:
        """`N x K x D` model inputs, for `N x K` nodes or for K that all designs share."""
        return self.uncertainty.combine(designs[:, None], self.nodes.values[index])

    def mean(self, designs: Tensor) -> Tensor:
        """`N x M x p` posterior means."""
        return in_chunks(
            lambda part: self.kriging.mean(self.inputs(part, slice(None))),
            designs,
            cost=len(self.nodes) * self.kriging.width,
        )

    def sums(self, index: Tensor, coefficients: Tensor) -> Sums:
        """From designs to each process's sums, for `R x K` nodes and `R x K x G` coefficients.

        R is the number of designs, or 1 if they share the nodes. G counts all the channels.
        """
        processes = self.kriging.processes
        parts = coefficients.split([process.prior.channels for process in processes], dim=-1)

        def at(designs: Tensor) -> list[Functionals]:
            inputs = self.inputs(designs, index)
            return [PointSums(p, inputs, part) for p, part in zip(processes, parts, strict=True)]

        return at

    def values(self, designs: Tensor, index: Tensor) -> list[Functionals]:
        """Each process's values at N designs, each at its own one of N nodes."""
        inputs = self.inputs(designs, index[:, None])
        return [PointSums(process, inputs, None) for process in self.kriging.processes]


class SplitGrid(Grid):
    """The one-product path."""

    def __init__(self, kriging: Kriging, uncertainty: Uncertainty, nodes: Nodes) -> None:
        super().__init__(kriging, uncertainty, nodes)
        self._start = uncertainty.space.dim
        self._factors = [self._node_factor(process) for process in kriging.processes]

    def _node_factor(self, process: Process) -> tuple[Process, Tensor, Tensor]:
        features = process.prior.features(self.nodes.values, self._start)
        observed = process.prior.table(features, process.features[:, self._start :], self._start)
        return process, features, observed

    def mean(self, designs: Tensor) -> Tensor:
        means = []
        for process, _, observed in self._factors:
            prior = process.prior
            factor = prior.table(prior.features(designs), process.features[:, : self._start])
            means.append(torch.addmm(prior.constant, factor * process.weights, observed.T))
        # Each output's table stays contiguous, which is how it is read.
        tables = means[0][None] if len(means) == 1 else torch.stack(means)
        if self.kriging.mixing is not None:
            tables = torch.tensordot(self.kriging.mixing, tables, dims=1)
        return tables.movedim(0, -1)

    def sums(self, index: Tensor, coefficients: Tensor) -> Sums:
        shared = [
            NodeSums(process, self._start, features, observed, index, part.contiguous())
            for (process, features, observed), part in zip(
                self._factors, coefficients.unbind(-1), strict=True
            )
        ]
        return lambda designs: [SplitSums(designs, sums) for sums in shared]

    def values(self, designs: Tensor, index: Tensor) -> list[Functionals]:
        ones = designs.new_ones(len(designs), 1, len(self._factors))
        return self.sums(index[:, None], ones)(designs)
