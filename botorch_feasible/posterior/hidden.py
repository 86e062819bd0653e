"""A hidden constraint: a set, less the designs at which the simulator crashes."""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.posterior.base import PATHS, SetPosterior
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.problems import Problem, below


class ConstrainedPosterior(SetPosterior):
    """Of the designs that meet the `limits`, and where the latent `crashes` is not positive.

    The two are independent. Its `margin` is that of the limits alone.
    """

    hidden: SetPosterior

    def __init__(self, limits: SetPosterior, crashes: Kriging) -> None:
        super().__init__(limits.whole_kriging, limits.problem, limits.seed)
        self._limits, self.by_paths, self.nodes = limits, limits.by_paths, limits.nodes
        self.hidden = self.of(crashes, limits.problem.with_feasible(below(0)))
        # The latent output has unit variance; this gives it the scale of the violation.
        self._scale = limits.scale

    @property
    def limits(self) -> SetPosterior:
        return self._limits

    def _with(self, limits: SetPosterior) -> SetPosterior:
        return self if limits is self.limits else ConstrainedPosterior(limits, self.hidden.kriging)

    def about(self, problem: Problem) -> SetPosterior:
        return self._with(self.limits.about(problem))

    def refined(
        self, pilots: Tensor, displaced: Callable[[float], float], negligible: float
    ) -> tuple[SetPosterior, float]:
        limits, error = self.limits.refined(pilots, displaced, negligible)
        return self._with(limits), error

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
