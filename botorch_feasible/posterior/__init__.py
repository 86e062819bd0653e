"""From a model to the law of a set: the margin, sample paths and integration points."""

from botorch_feasible.posterior.base import SetPosterior
from botorch_feasible.posterior.failure import FailurePosterior
from botorch_feasible.posterior.integration import IntegrationPoints
from botorch_feasible.posterior.intersection import IntersectionPosterior
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.posterior.mean import MeanPosterior
from botorch_feasible.posterior.optimum import OptimumPosterior
from botorch_feasible.posterior.quantile import QuantilePosterior

__all__ = [
    "FailurePosterior",
    "IntegrationPoints",
    "IntersectionPosterior",
    "Margin",
    "MeanPosterior",
    "OptimumPosterior",
    "QuantilePosterior",
    "SetPosterior",
]
