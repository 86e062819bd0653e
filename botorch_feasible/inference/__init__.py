"""From a model to the law of a set: the cached kriging update, and the margin."""

from botorch_feasible.inference.belief import Belief
from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.margin import Margin
from botorch_feasible.inference.nodal import MeanBelief, NodalBelief
from botorch_feasible.inference.quantile import QuantileBelief

__all__ = ["Belief", "Kriging", "Margin", "MeanBelief", "NodalBelief", "QuantileBelief"]
