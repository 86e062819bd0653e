"""A set that lies wholly inside the true one with a stated probability (Azzimonti et al., 2021)."""

import math
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import LAYER, Estimator
from botorch_feasible.estimate.band import SimultaneousBand
from botorch_feasible.estimate.search import rim
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.sampling import WeightedSample

# Rays that find the boundary, where a path breaks in first, and the points that watch the interior.
_RAYS, _INTERIOR = 768, 2048


class Conservative(Estimator):
    """The largest inner set that holds; empty if none does."""

    level: float

    @no_autograd
    def __init__(self, band: SimultaneousBand) -> None:
        self.assessment, self.level, self._band = band.assessment, band.level, band
        self.title = f"Conservative estimate (level {self.level:g})"
        found = band.calibrate(self._build)
        self._width = math.inf if found is None else found[1]

    def _build(self, width: float) -> tuple[WeightedSample, Tensor] | None:
        sample, posterior = self._band.members(width), self._band.posterior
        if sample.volume == 0:
            return None
        doubtful = posterior.space.to_unit(self.assessment.points.designs)
        found = rim(sample, min(_RAYS, posterior.capacity), self.assessment.stream(10), doubtful)
        inner, outer, ends = map(posterior.space.from_unit, found)
        # Outer points bracket the boundary from the safe side, unless a known constraint made it.
        edge = outer.where(posterior.problem.allowed(outer)[:, None], inner)
        return sample, torch.cat([edge, ends, posterior.space.from_unit(sample.points[:_INTERIOR])])

    def value(self, designs: Tensor) -> Tensor:
        if math.isinf(self._width):
            return designs.new_ones(len(designs))
        return self._band.value(designs, self._width)

    def contains(self, designs: Tensor) -> Tensor:
        if math.isinf(self._width):
            return super().contains(designs)
        return self._band.contains(designs, self._width)

    @cached_property
    @no_autograd
    def sample(self) -> WeightedSample:
        if math.isinf(self._width):
            whole = self.assessment.sample
            return WeightedSample(whole.score, whole.points[:0], whole.weights[:0])
        return self._band.sample(self._width)

    @cached_property
    @no_autograd
    def misclassified(self) -> float:
        """The plug-in set's, changed by 2 p - 1 on the layer that is left out."""
        assessment, points = self.assessment, self.assessment.points
        left_out = assessment.contains(points.designs) & ~self.contains(points.designs)
        wrong = float(points.weights @ (left_out * (1 - assessment.probabilities)))
        return assessment.misclassified + max(0.0, self._layer - 2 * wrong)

    @property
    def _layer(self) -> float:
        """Its volume. One that is too thin to hold points is scaled down from a thicker one."""
        whole, depths = self.assessment.sample, self._band.depths
        if int((depths < self._width).sum()) >= min(LAYER, len(depths)):
            return whole.volume - self.sample.volume
        thicker = float(depths.kthvalue(min(LAYER, len(depths)))[0])
        scaled = float(whole.weights[depths <= thicker].sum()) * self._width / thicker
        # Where no design is in doubt there is no boundary, and so no layer.
        return scaled if self.assessment.misclassified > 1e-3 * scaled else 0.0
