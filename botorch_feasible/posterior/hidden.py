"""A hidden constraint: a set, less the designs at which the simulator crashes.

On a quantile set a crash is one more output that a node must pass, so that it counts towards alpha
together with the limits. On the others it cuts designs out of the set.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.posterior.base import PATHS, SetPosterior
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.posterior.quantile import QuantilePosterior
from botorch_feasible.problems import below

# A design has no mean if more of its calls crash: less cannot be told from the classifier's doubt.
_NO_MEAN = 0.01


def constrained(limits: SetPosterior, crashes: Kriging) -> SetPosterior:
    """The posterior of the designs that meet the limits, where `crashes` is not positive."""
    if limits.by_paths and not limits.region.complement:
        return _PerNode(limits.whole_kriging, limits.problem, limits.seed, crashes)
    return ConstrainedPosterior(limits, crashes)


class _PerNode(QuantilePosterior):
    crashes: Kriging

    def with_limits(self, limits: SetPosterior) -> SetPosterior:
        return constrained(limits, self.crashes)


class ConstrainedPosterior(SetPosterior):
    """Of the designs that meet the `limits`, and where the latent `crashes` is not positive.

    The two are independent. Its `margin` is that of the limits alone.
    """

    hidden: SetPosterior

    def __init__(self, limits: SetPosterior, crashes: Kriging) -> None:
        super().__init__(limits.whole_kriging, limits.problem, limits.seed)
        self._limits, self.by_paths, self.nodes = limits, limits.by_paths, limits.nodes
        self.crashes, runs = crashes, limits.problem.with_feasible(below(0))
        self.hidden = self.of(crashes, runs if runs.scale_free else runs.with_alpha(_NO_MEAN))
        # The latent output has unit variance; this gives it the scale of the violation.
        self._scale = limits.scale

    @property
    def limits(self) -> SetPosterior:
        return self._limits

    def with_limits(self, limits: SetPosterior) -> SetPosterior:
        return self if limits is self.limits else constrained(limits, self.hidden.kriging)

    def refined(
        self, pilots: Tensor, displaced: Callable[[float], float], negligible: float
    ) -> tuple[SetPosterior, float]:
        limits, error = self.limits.refined(pilots, displaced, negligible)
        return self.with_limits(limits), error

    def margin(self, designs: Tensor) -> Margin:
        return self.limits.margin(designs)

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        return self.limits.deciding_outputs(designs)

    def value(self, designs: Tensor) -> Tensor:
        return torch.maximum(self.limits.value(designs), self._scale * self.hidden.value(designs))

    def contains(self, designs: Tensor) -> Tensor:
        return self.limits.contains(designs) & self.hidden.contains(designs)

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        hidden = self._scale * self.hidden.interval(designs, width)
        return torch.maximum(self.limits.interval(designs, width), hidden)

    def quick_interval(self, designs: Tensor) -> Tensor:
        hidden = self._scale * self.hidden.quick_interval(designs)
        return torch.maximum(self.limits.quick_interval(designs), hidden)

    def probability(self, designs: Tensor, paths: int = PATHS) -> Tensor:
        return self.limits.probability(designs, paths) * self.hidden.probability(designs, paths)
