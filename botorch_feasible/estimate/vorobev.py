"""The likeliest designs, as many as make up the expected volume (Chevalier et al., 2013)."""

from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment, Estimator
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.numerics.vorobev import vorobev_level
from botorch_feasible.posterior.integration import integration_points, on_cube
from botorch_feasible.sampling import WeightedSample

# Designs in doubt that set the level, and the precision of their weights.
_DOUBTFUL, _PRECISION = 4096, 0.04
# The most points of the plug-in set that are judged again.
_JUDGED = 8192
# A probability nearer than this to 0 or 1 is beyond what sample paths resolve.
_RESOLVED = 1e-3
# The effort if each design needs sample paths.
_PATH_EFFORT = 1 / 16


class Vorobev(Estimator):
    level: float

    @no_autograd
    def __init__(self, assessment: Assessment) -> None:
        self.assessment, posterior = assessment, assessment.posterior
        self.effort = _PATH_EFFORT if posterior.by_paths else 1.0
        self._points = points = (
            assessment.points
            if posterior.by_paths
            else integration_points(posterior, assessment.stream(6), _DOUBTFUL, _PRECISION)
        )
        self._probabilities = p = posterior.probability(points.designs)
        # Sure designs count alike in both volumes, so those in doubt settle the level.
        level = vorobev_level(p, points.weights) if (p * (1 - p)).max() > _RESOLVED else 0.5
        self.level = min(max(level, _RESOLVED), 1 - _RESOLVED)
        self.title = f"Vorob'ev expectation (level {self.level:.2f})"

    def value(self, designs: Tensor) -> Tensor:
        return self.level - self.assessment.posterior.probability(designs)

    @cached_property
    @no_autograd
    def sample(self) -> WeightedSample:
        """The plug-in set's points that stay, and those in doubt that join them."""
        posterior, whole, doubtful = self.assessment.posterior, self.assessment.sample, self._points
        score = on_cube(posterior, self.value)
        join = (self._probabilities >= self.level) & ~posterior.contains(doubtful.designs)
        points, weights = posterior.space.to_unit(doubtful.designs[join]), doubtful.weights[join]
        if whole.volume > 0:
            judged = whole.resample(int(self.effort * _JUDGED), self.assessment.stream(7))
            stay = judged[score(judged) <= 0]
            each = weights.new_full((len(stay),), whole.volume / len(judged))
            points, weights = torch.cat([stay, points]), torch.cat([each, weights])
        return WeightedSample(score, points, weights)

    @cached_property
    def misclassified(self) -> float:
        return self._points.misclassified(self._probabilities >= self.level, self._probabilities)
