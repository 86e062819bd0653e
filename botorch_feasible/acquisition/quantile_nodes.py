"""The nodes that can still change side at each design, and how an observation moves them."""

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.posterior import QuantilePosterior
from botorch_feasible.posterior.paths import Unsettled

# Sums of weights carry this much rounding, which must not decide a verdict when alpha is 0.
_ROUNDING = 1e-13


class MovingNodes:
    """For each of N designs, K of the given nodes: all within `reach` deviations of a limit.

    Attributes:
        index, weights: `N x K`.
        means: `N x p x K`.
        bar: for each design, the weight of these nodes outside the box of limits up to which it
            is in the set, or for a complement out of it.
        depth: how many of these nodes always outweigh the bar, or else K.
        update: how observations move the means: see `Grid.update`.
    """

    def __init__(
        self, posterior: QuantilePosterior, designs: Tensor, nodes: Unsettled, reach: float
    ) -> None:
        self._posterior, self._designs = posterior, designs
        low, high = posterior.node_intervals(designs, nodes.index, reach).unbind(-1)
        overlap, violations = torch.minimum(-low, high), posterior.faces.violation(nodes.means)
        kept = overlap.topk(max(1, int((overlap >= 0).sum(-1).max())))[1]
        # Break points come nearly in the order of the violations, which makes them quick to rank.
        kept = kept.gather(1, violations.gather(1, kept).argsort(descending=True))
        self.index, self.weights = nodes.index.gather(1, kept), nodes.weights.gather(1, kept)
        self.means = nodes.means.take_along_dim(kept[..., None], 1).mT.contiguous()

        violating = (nodes.weights * (violations > 0)).scatter(1, kept, 0.0).sum(-1)
        allowed = posterior.allowance + _ROUNDING - nodes.settled - violating
        self.bar = self.weights.sum(-1) - allowed if posterior.region.complement else allowed
        lightest = self.weights.sort()[0].cumsum(-1)
        self.depth = min(kept.shape[1], 1 + int((lightest <= self.bar[:, None]).sum(-1).max()))

        self.update = posterior.grid.update(designs, self.index, posterior.region)

    def covariance(self) -> Tensor:
        """`N x (p K) x (p K)`, among the errors of each design's `means`."""
        kriging, size = self._posterior.kriging, self.index.shape[1]
        sizes = [size * process.prior.channels for process in kriging.processes]
        basis = torch.eye(sum(sizes), dtype=torch.float64, device=kriging.device).split(sizes)

        def square(inputs: Tensor) -> Tensor:
            root = kriging.draw(kriging.covariances(inputs), basis).movedim(-1, 1).flatten(1, 2)
            return root @ root.mT

        inputs = self._posterior.grid.inputs(self._designs, self.index)
        return in_chunks(square, inputs, cost=sum(sizes) ** 2)
