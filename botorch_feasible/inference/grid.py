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
from botorch_feasible.inference.margin import Margin
from botorch_feasible.models.process import Process, mix
from botorch_feasible.numerics.tensors import in_chunks
from botorch_feasible.problems import Nodes, Region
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

    def law(self, designs: Tensor, index: Tensor, region: Region) -> Margin:
        """The outputs' own law at `N x K` nodes, flattened to N K rows."""
        inputs = self.inputs(designs, index).flatten(0, 1)[:, None]
        parts = [PointSums(process, inputs, None) for process in self.kriging.processes]
        return Margin(parts, self.kriging.mixing, region)

    def moments(self, designs: Tensor, index: Tensor, region: Region) -> tuple[Tensor, Tensor]:
        """The `N x K x p` means and standard deviations of that law."""
        law = self.law(designs, index, region)
        return law.mean.view(*index.shape, -1), law.sd.view(*index.shape, -1)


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
            factor = self._design_factor(process, designs) * process.weights
            means.append(torch.addmm(process.prior.constant, factor, observed.T))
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

    def moments(self, designs: Tensor, index: Tensor, region: Region) -> tuple[Tensor, Tensor]:
        means, variances, mixing = [], [], self.kriging.mixing
        for process, _, observed in self._factors:
            prior = process.prior
            correlation = self._design_factor(process, designs)[:, None] * observed[index]
            means.append(prior.constant + correlation @ process.weights)
            variance = prior.scale - process.whiten(correlation).square().sum(-1)
            variances.append(variance.clamp_min(process.floor))
        variance = mix(torch.stack(variances, -1), None if mixing is None else mixing.square())
        return mix(torch.stack(means, -1), mixing), variance.sqrt()

    def _design_factor(self, process: Process, designs: Tensor) -> Tensor:
        features = process.prior.features(designs)
        return process.prior.table(features, process.features[:, : self._start])
