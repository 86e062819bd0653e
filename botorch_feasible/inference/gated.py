"""A set, less the designs at which the simulator fails."""

import torch
from torch import Tensor

from botorch_feasible.inference.belief import DOUBT, Belief
from botorch_feasible.inference.margin import Margin


class GatedBelief(Belief):
    """The intersection of two independent beliefs. Its `margin` is that of the `limits` alone."""

    def __init__(self, limits: Belief, gate: Belief) -> None:
        super().__init__(limits.whole_kriging, limits.problem)
        self.limits, self.gate = limits, gate
        # The gate's latent output has unit variance; this gives it the scale of the violation.
        self._scale = limits.scale

    def margin(self, designs: Tensor) -> Margin:
        return self.limits.margin(designs)

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        return self.limits.deciding_outputs(designs)

    def value(self, designs: Tensor) -> Tensor:
        return torch.maximum(self.limits.value(designs), self._scale * self.gate.value(designs))

    def contains(self, designs: Tensor) -> Tensor:
        return self.limits.contains(designs) & self.gate.contains(designs)

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        gate = self._scale * self.gate.interval(designs, width)
        return torch.maximum(self.limits.interval(designs, width), gate)

    def quick_interval(self, designs: Tensor) -> Tensor:
        gate = self._scale * self.gate.quick_interval(designs)
        return torch.maximum(self.limits.quick_interval(designs), gate)

    def probability(self, designs: Tensor, rough: bool = False) -> Tensor:
        return self.limits.probability(designs, rough) * self.gate.probability(designs, rough)


def gated(limits: Belief, gate: Belief | None) -> Belief:
    return limits if gate is None else GatedBelief(limits, gate)


def ungated(belief: Belief) -> Belief:
    return belief.limits if isinstance(belief, GatedBelief) else belief
