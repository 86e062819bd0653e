"""Problems: regions, uncertain inputs and the four kinds of set. Plain, immutable data."""

from botorch_feasible.problems.box import Box
from botorch_feasible.problems.copula import Correlated
from botorch_feasible.problems.curves import Curves
from botorch_feasible.problems.discrete import Choice, Integers, Values
from botorch_feasible.problems.failure import FailureSet
from botorch_feasible.problems.laws import Tolerances
from botorch_feasible.problems.nodes import Nodes
from botorch_feasible.problems.observations import Observations
from botorch_feasible.problems.regions import Region, above, below, between, passes
from botorch_feasible.problems.scenarios import Scenarios
from botorch_feasible.problems.sets import FeasibleSet, MeanSet, Problem, QuantileSet

__all__ = [
    "Box",
    "Choice",
    "Correlated",
    "Curves",
    "FailureSet",
    "FeasibleSet",
    "Integers",
    "MeanSet",
    "Nodes",
    "Observations",
    "Problem",
    "QuantileSet",
    "Region",
    "Scenarios",
    "Tolerances",
    "Values",
    "above",
    "below",
    "between",
    "passes",
]
