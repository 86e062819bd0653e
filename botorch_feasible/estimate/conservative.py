"""A set that lies wholly inside the true one with a stated probability (Azzimonti et al., 2021)."""

import math
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.estimate.caution import Caution
from botorch_feasible.estimate.estimators import Derived
from botorch_feasible.estimate.search import rim
from botorch_feasible.inference.gated import ungated
from botorch_feasible.inference.joint import capacity
from botorch_feasible.sampling import Cloud

# Rays that find the boundary, where a path breaks in first, and the points that watch the interior.
_RAYS, _INTERIOR = 768, 2048
# The plug-in cloud's points on which the volume of a thin layer is measured.
_LAYER = 64


class Conservative(Derived):
    """The largest wary set that holds; empty if none does."""

    level: float

    @torch.no_grad()
    def __init__(self, caution: Caution) -> None:
        super().__init__(caution.assessment)
        self.level, self._caution = caution.level, caution
        found = caution.calibrate(self._build)
        self._width = math.inf if found is None else found[1]

    def _build(self, width: float) -> tuple[Cloud, Tensor] | None:
        cloud, belief = self._caution.members(width), self._caution.belief
        if cloud.volume == 0:
            return None
        doubtful = belief.space.to_unit(self.assessment.doubt.points)
        found = rim(
            cloud, min(_RAYS, capacity(ungated(belief))), self.assessment.stream(10), doubtful
        )
        inner, outer, ends = map(belief.space.from_unit, found)
        # Outer points bracket the boundary from the safe side, unless a known constraint made it.
        edge = outer.where(belief.problem.allowed(outer)[:, None], inner)
        return cloud, torch.cat([edge, ends, belief.space.from_unit(cloud.points[:_INTERIOR])])

    @property
    def title(self) -> str:
        return f"Conservative estimate (level {self.level:g})"

    def value(self, designs: Tensor) -> Tensor:
        if math.isinf(self._width):
            return designs.new_ones(len(designs))
        return self._caution.value(designs, self._width)

    def contains(self, designs: Tensor) -> Tensor:
        return self.value(designs) <= 0

    @cached_property
    @torch.no_grad()
    def cloud(self) -> Cloud:
        if math.isinf(self._width):
            whole = self.assessment.cloud
            return Cloud(whole.score, whole.points[:0], whole.weights[:0])
        return self._caution.cloud(self._width)

    @cached_property
    @torch.no_grad()
    def misclassified(self) -> float:
        """The plug-in set's, changed by 2 p - 1 on the layer that is left out."""
        assessment, doubt = self.assessment, self.assessment.doubt
        left_out = assessment.belief.contains(doubt.points) & ~self.contains(doubt.points)
        wrong = float(doubt.weights @ (left_out * (1 - assessment.probabilities)))
        return assessment.misclassified + max(0.0, self._layer - 2 * wrong)

    @property
    def _layer(self) -> float:
        """Its volume. One that is too thin to hold points is scaled down from a thicker one."""
        whole, depths = self.assessment.cloud, self._caution.depths
        if int((depths < self._width).sum()) >= min(_LAYER, len(depths)):
            return whole.volume - self.cloud.volume
        thicker = float(depths.kthvalue(min(_LAYER, len(depths)))[0])
        scaled = float(whole.weights[depths <= thicker].sum()) * self._width / thicker
        # Where no design is in doubt there is no boundary, and so no layer.
        return scaled if self.assessment.misclassified > 1e-3 * scaled else 0.0
