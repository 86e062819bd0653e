"""Criteria that say where to simulate next, as BoTorch acquisition functions to be maximised."""

from botorch_feasible.acquisition.base import LookAheadCriterion
from botorch_feasible.acquisition.bernoulli import qLogBernoulliSUR
from botorch_feasible.acquisition.constructors import register
from botorch_feasible.acquisition.meem import qLogMEEM
from botorch_feasible.acquisition.optimum import qLogBestDesignSUR
from botorch_feasible.acquisition.pointwise import (
    LogContourImprovement,
    LogExpectedFeasibility,
    LogMisclassification,
    LogTargetedMSE,
    PointwiseCriterion,
)
from botorch_feasible.acquisition.quantile import qLogQuantileSUR
from botorch_feasible.acquisition.sur import (
    qLogBichonSUR,
    qLogEntropySUR,
    qLogIMSE,
    qLogMisclassificationSUR,
    qLogTargetedIMSE,
)
from botorch_feasible.acquisition.vector import LogVectorExpectedFeasibility
from botorch_feasible.acquisition.volume import qLogVolumeSUR
from botorch_feasible.acquisition.vorobev import qVorobevSUR

__all__ = [
    "LogContourImprovement",
    "LogExpectedFeasibility",
    "LogMisclassification",
    "LogTargetedMSE",
    "LogVectorExpectedFeasibility",
    "LookAheadCriterion",
    "PointwiseCriterion",
    "qLogBernoulliSUR",
    "qLogBestDesignSUR",
    "qLogBichonSUR",
    "qLogEntropySUR",
    "qLogIMSE",
    "qLogMEEM",
    "qLogMisclassificationSUR",
    "qLogQuantileSUR",
    "qLogTargetedIMSE",
    "qLogVolumeSUR",
    "qVorobevSUR",
]

register(*(globals()[name] for name in __all__ if not name.endswith("Criterion")))
