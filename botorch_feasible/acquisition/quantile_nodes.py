"""The nodes that can still change side at each design, and how an observation moves them."""

import torch
from torch import Tensor

from botorch_feasible.inference import QuantileBelief
from botorch_feasible.inference.paths import Unsettled
from botorch_feasible.models.process import Process
from botorch_feasible.numerics.tensors import in_chunks

# Sums of weights carry this much rounding, which must not decide a verdict when alpha is 0.
_ROUNDING = 1e-13


def all_nodes(belief: QuantileBelief, designs: Tensor) -> Unsettled:
    """Every node at every design, none of them settled."""
    index = torch.arange(len(belief.nodes), device=belief.device).expand(len(designs), -1)
    weights, settled = belief.nodes.weights.expand_as(index), designs.new_zeros(len(designs))
    return Unsettled(index, weights, belief.grid.mean(designs), settled)


class MovingNodes:
    """For each of N designs, K of the given nodes: all within `reach` deviations of a limit.

    Attributes:
        index, weights: `N x K`.
        means: `N x p x K`.
        bar: for each design, the weight of these nodes outside the box of limits up to which it
            is in the set, or for a complement out of it.
        depth: how many of these nodes always outweigh the bar, or else K.
    """

    def __init__(
        self, belief: QuantileBelief, designs: Tensor, nodes: Unsettled, reach: float
    ) -> None:
        self._belief, self._designs = belief, designs
        low, high = belief.node_intervals(designs, nodes.index, reach).unbind(-1)
        overlap, violations = torch.minimum(-low, high), belief.faces.violation(nodes.means)
        kept = overlap.topk(max(1, int((overlap >= 0).sum(-1).max())))[1]
        # Break points come nearly in the order of the violations, which makes them quick to rank.
        kept = kept.gather(1, violations.gather(1, kept).argsort(descending=True))
        self.index, self.weights = nodes.index.gather(1, kept), nodes.weights.gather(1, kept)
        self.means = nodes.means.take_along_dim(kept[..., None], 1).mT.contiguous()

        failing = (nodes.weights * (violations > 0)).scatter(1, kept, 0.0).sum(-1)
        allowed = belief.allowance + _ROUNDING - nodes.settled - failing
        self.bar = self.weights.sum(-1) - allowed if belief.region.complement else allowed
        lightest = self.weights.sort()[0].cumsum(-1)
        self.depth = min(kept.shape[1], 1 + int((lightest <= self.bar[:, None]).sum(-1).max()))

        if belief.separable:
            self._tables = [
                _Table(p, designs, belief.nodes.values) for p in belief.kriging.processes
            ]
        else:
            self._law = belief.grid.law(designs, self.index, belief.region)

    def loadings(self, U: Tensor) -> Tensor:
        """`N x b x Q x p x K`: observing `b x q x D` inputs moves the means by these times Z."""
        if not self._belief.separable:
            loadings = self._law.rho(U) * self._law.sd[..., None]
            return loadings.unflatten(1, self.index.shape).permute(1, 0, 4, 3, 2)
        index = self.index[:, None, None].expand(-1, *U.shape[:2], -1)
        parts = [table.loadings(U).gather(-1, index).unsqueeze(-2) for table in self._tables]
        kriging = self._belief.kriging
        if len(parts) == 1 and kriging.mixing is None:
            return parts[0]
        return torch.cat([part * a for part, a in zip(parts, kriging.readouts, strict=True)], 2)

    def covariance(self) -> Tensor:
        """`N x (p K) x (p K)`, among the errors of each design's `means`."""
        kriging, size = self._belief.kriging, self.index.shape[1]
        sizes = [size * process.prior.channels for process in kriging.processes]
        basis = torch.eye(sum(sizes), dtype=torch.float64, device=kriging.device).split(sizes)

        def square(inputs: Tensor) -> Tensor:
            root = kriging.draw(inputs, basis).movedim(-1, 1).flatten(1, 2)
            return root @ root.mT

        inputs = self._belief.grid.inputs(self._designs, self.index)
        return in_chunks(square, inputs, cost=sum(sizes) ** 2)


class _Table:
    """A process on N designs x M nodes, where its kernel is a product of the two blocks.

    The change of its mean is a sum of kernels at the old and new inputs, hence one matrix product.
    """

    def __init__(self, process: Process, designs: Tensor, nodes: Tensor) -> None:
        self._process, self._start = process, designs.shape[1]
        self._designs = process.prior.features(designs)
        self._nodes = process.prior.features(nodes, self._start)
        self._observed = self._factors(process.features)

    def _factors(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """`... x N` and `... x M` correlations with `... x F` features."""
        prior, start = self._process.prior, self._start
        return (
            prior.table(features[..., :start], self._designs),
            prior.table(features[..., start:], self._nodes, start),
        )

    def loadings(self, U: Tensor) -> Tensor:
        """`N x b x q x M`, for `b x q x D` inputs."""
        process, features = self._process, self._process.prior.features(U)
        whitened, inverse_root = process.innovation(features)
        kriged = torch.linalg.solve_triangular(
            process.factor, whitened.flatten(0, 1), upper=False, left=False
        )
        coefficients = torch.cat([-inverse_root @ kriged.view_as(whitened), inverse_root], -1)
        design_factor, node_factor = (
            torch.cat([old.expand(len(U), -1, -1), new], 1)
            for old, new in zip(self._observed, self._factors(features), strict=True)
        )
        left = (process.prior.scale * coefficients)[:, None] * design_factor.mT[:, :, None]
        return (left.flatten(1, 2) @ node_factor).unflatten(1, left.shape[1:3]).transpose(0, 1)
