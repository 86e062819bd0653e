"""A model on designs x nodes.

Where the kernel is a product over the design block and the uncertain block, the mean on the
whole grid is one matrix product, and the nodes' factor is computed once. Any other kernel takes a
general path in chunks. Tolerances mix the blocks, and take that of a `Skeleton` where they can.
"""

from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor

from botorch_feasible.inference.functionals import Functionals, NodeSums, PointSums, SplitSums
from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.process import Process, mix
from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.posterior.skeleton import Skeleton
from botorch_feasible.problems import Nodes, Region
from botorch_feasible.problems.uncertainty import Uncertainty

Sums = Callable[[Tensor], list[Functionals]]
Factors = tuple[Tensor, Process, Tensor, Tensor]


def is_separable(kriging: Kriging, uncertainty: Uncertainty) -> bool:
    """Whether the one-product path serves this model and these uncertain inputs."""
    splits = all(process.prior.splits_at(uncertainty.space.dim) for process in kriging.processes)
    return splits and uncertainty.tolerances is None


class Grid:
    """The general path. `Grid.of` takes a faster one where it can."""

    def __init__(self, kriging: Kriging, uncertainty: Uncertainty, nodes: Nodes) -> None:
        self.kriging, self.uncertainty, self.nodes = kriging, uncertainty, nodes

    @staticmethod
    def of(
        kriging: Kriging, uncertainty: Uncertainty, nodes: Nodes, earlier: Grid | None = None
    ) -> Grid:
        """It takes over what it can from an `earlier` grid of the same means."""
        if is_separable(kriging, uncertainty):
            return SplitGrid(kriging, uncertainty, nodes)
        if uncertainty.tolerances is None:
            return Grid(kriging, uncertainty, nodes)
        anchored = earlier if isinstance(earlier, AnchoredGrid) else None
        return AnchoredGrid(kriging, uncertainty, nodes, anchored)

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

    def mean_at(self, designs: Tensor, index: Tensor) -> Tensor:
        """`N x K x p` posterior means at `N x K` nodes."""
        return self.kriging.mean(self.inputs(designs, index))

    def prepared(self, designs: Tensor) -> Tensor:
        """The designs, with any further columns that spare work in the methods for moments."""
        return designs

    def sums(self, index: Tensor, coefficients: Tensor) -> Sums:
        """From designs to each process's sums, for `R x K` nodes and `R x K x G` coefficients.

        R is the number of designs, or 1 if they share the nodes. G counts all the channels.
        """
        return partial(self._point_sums, index, coefficients)

    def _point_sums(
        self, index: Tensor, coefficients: Tensor, designs: Tensor
    ) -> list[Functionals]:
        processes, inputs = self.kriging.processes, self.inputs(designs, index)
        parts = coefficients.split([process.prior.channels for process in processes], dim=-1)
        return [PointSums(p, inputs, part) for p, part in zip(processes, parts, strict=True)]

    def law(self, designs: Tensor, index: Tensor, region: Region) -> Margin:
        """The outputs' own law at `N x K` nodes, flattened to N K rows."""
        inputs = self.inputs(designs, index).flatten(0, 1)[:, None]
        parts = [PointSums(process, inputs, None) for process in self.kriging.processes]
        return Margin(parts, self.kriging.mixing, region)

    def moments(self, designs: Tensor, index: Tensor, region: Region) -> tuple[Tensor, Tensor]:
        """The `N x K x p` means and standard deviations of that law."""
        law = self.law(designs, index, region)
        return law.mean.view(*index.shape, -1), law.sd.view(*index.shape, -1)

    def covariances(self, designs: Tensor, index: Tensor) -> list[Tensor]:
        """Of each process, among each design's K of `N x K` nodes."""
        return self.kriging.covariances(self.inputs(designs, index))

    def update(self, designs: Tensor, index: Tensor, region: Region) -> Callable[[Tensor], Tensor]:
        """From `b x q x D` inputs to `N x b x Q x p x K` moves of these means, per unit of Z."""
        return partial(self._moves, self.law(designs, index, region), index.shape)

    def _moves(self, law: Margin, shape: torch.Size, inputs: Tensor) -> Tensor:
        return (law.rho(inputs) * law.sd[..., None]).unflatten(1, shape).permute(1, 0, 4, 3, 2)


class AnchoredGrid(Grid):
    """Each process's means from a `Skeleton`, or by the general path if it has none that holds."""

    def __init__(
        self, kriging: Kriging, uncertainty: Uncertainty, nodes: Nodes, earlier: AnchoredGrid | None
    ) -> None:
        super().__init__(kriging, uncertainty, nodes)
        self._earlier = earlier

    def mean(self, designs: Tensor) -> Tensor:
        tables = []
        for process, (skeleton, matrix) in zip(self.kriging.processes, self._parts, strict=True):
            if matrix is None:
                own = Grid(
                    Kriging([process], None, self.kriging.called), self.uncertainty, self.nodes
                )
                tables.append(own.mean(designs).movedim(-1, 0))
            else:
                tables.append(skeleton.mean(designs, matrix))
        return self.kriging.mixed(tables)

    @cached_property
    def _parts(self) -> list[tuple[Skeleton, Tensor | None]]:
        earlier, values = self._earlier, self.nodes.values
        if earlier is not None and earlier.nodes is self.nodes:
            return earlier._parts
        parts = []
        for i, process in enumerate(self.kriging.processes):
            matrix = None
            if earlier is not None:
                skeleton = earlier._parts[i][0]
                matrix = skeleton.matrix(values, False)
            if matrix is None:
                skeleton = Skeleton(process, self.uncertainty, values, self.kriging.called)
                matrix = skeleton.matrix(values, True)
            parts.append((skeleton, matrix))
        return parts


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
        for factor, process, _, observed in self._with_factors(designs):
            means.append(torch.addmm(process.constant, factor * process.weights, observed.T)[None])
        return self.kriging.mixed(means)

    def mean_at(self, designs: Tensor, index: Tensor) -> Tensor:
        def at(part: Tensor, nodes: Tensor) -> Tensor:
            means = [
                process.constant + observed[nodes] @ (factor * process.weights)[..., None]
                for factor, process, _, observed in self._with_factors(part)
            ]
            return mix(torch.cat(means, -1), self.kriging.mixing)

        return in_chunks(at, designs, index, cost=index.shape[1] * self.kriging.count, least=32)

    def prepared(self, designs: Tensor) -> Tensor:
        if designs.shape[1] > self._start:
            return designs
        return torch.cat([designs, *(factor for factor, *_ in self._with_factors(designs))], -1)

    def sums(self, index: Tensor, coefficients: Tensor) -> Sums:
        shared = [
            NodeSums(process, self._start, features, observed, index, part.contiguous())
            for (process, features, observed), part in zip(
                self._factors, coefficients.unbind(-1), strict=True
            )
        ]
        return partial(self._split_sums, shared)

    def _split_sums(self, shared: list[NodeSums], designs: Tensor) -> list[Functionals]:
        return [SplitSums(designs, sums) for sums in shared]

    def moments(self, designs: Tensor, index: Tensor, region: Region) -> tuple[Tensor, Tensor]:
        means, variances, mixing = [], [], self.kriging.mixing
        for factor, process, features, observed in self._with_factors(designs):
            prior, correlation = process.prior, factor[:, None] * observed[index]
            means.append(process.constant + correlation @ process.weights)
            own = self._variance(process, designs) * prior.diagonal(features[index], self._start)
            variance = own - process.whiten(correlation).square().sum(-1)
            variances.append(variance.clamp_min(process.floor))
        variance = mix(torch.stack(variances, -1), None if mixing is None else mixing.square())
        return mix(torch.stack(means, -1), mixing), variance.sqrt()

    def covariances(self, designs: Tensor, index: Tensor) -> list[Tensor]:
        tables = []
        for factor, process, features, observed in self._with_factors(designs):
            own, whitened = features[index], process.whiten(factor[:, None] * observed[index])
            prior = process.prior.correlation(own, own, self._start)
            prior = prior * self._variance(process, designs)[..., None]
            tables.append(torch.baddbmm(prior, whitened, whitened.mT, alpha=-1))
        return tables

    def _variance(self, process: Process, designs: Tensor) -> Tensor:
        """`N x 1`: the prior's, but for the nodes' factor."""
        prior = process.prior
        return prior.diagonal(prior.features(designs[:, : self._start]))[:, None] * prior.scale

    def update(self, designs: Tensor, index: Tensor, region: Region) -> Callable[[Tensor], Tensor]:
        return partial(self._split_moves, designs, self._with_factors(designs), index)

    def _split_moves(
        self, designs: Tensor, factors: list[Factors], index: Tensor, inputs: Tensor
    ) -> Tensor:
        """A move is a sum of kernels at the old and new inputs, hence one matrix product."""
        parts, start, count = [], self._start, len(inputs)
        index = index[:, None, None].expand(-1, *inputs.shape[:2], -1)
        for factor, process, nodes, observed in factors:
            prior, new = process.prior, process.prior.features(inputs)
            by_design = prior.table(new[..., :start], prior.features(designs))
            left = torch.cat([factor.T.expand(count, -1, -1), by_design], 1)
            right = torch.cat(
                [observed.T.expand(count, -1, -1), prior.table(new[..., start:], nodes, start)], 1
            )
            left = process.update_weights(new)[:, None] * left.mT[:, :, None]
            moves = (left.flatten(1, 2) @ right).unflatten(1, left.shape[1:3]).transpose(0, 1)
            parts.append(moves.gather(-1, index).unsqueeze(-2))
        if len(parts) == 1 and self.kriging.mixing is None:
            return parts[0]
        return torch.cat(
            [part * a for part, a in zip(parts, self.kriging.readouts, strict=True)], 2
        )

    def _with_factors(self, designs: Tensor) -> list[Factors]:
        """For each process, the designs' `N x n` correlations with its data, and the nodes'."""
        processes, start = self.kriging.processes, self._start
        if designs.shape[1] > start:
            factors = list(designs[:, start:].split([len(p.features) for p in processes], dim=1))
        else:
            factors = [
                p.prior.table(p.prior.features(designs), p.features[:, :start]) for p in processes
            ]
        return [(factor, *side) for factor, side in zip(factors, self._factors, strict=True)]
