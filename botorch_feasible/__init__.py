"""Learn which designs meet a specification, from as few simulator calls as possible."""

from botorch_feasible.estimate import Estimate
from botorch_feasible.models import Surrogate
from botorch_feasible.problems import (
    Curves,
    FeasibleSet,
    MeanSet,
    QuantileSet,
    Region,
    Scenarios,
    Tolerances,
    above,
    below,
    between,
)
from botorch_feasible.study import Study

__all__ = [
    "Curves",
    "Estimate",
    "FeasibleSet",
    "MeanSet",
    "QuantileSet",
    "Region",
    "Scenarios",
    "Study",
    "Surrogate",
    "Tolerances",
    "above",
    "below",
    "between",
]
