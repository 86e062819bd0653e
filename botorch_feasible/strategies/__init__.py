"""From a model to the next points."""

from botorch_feasible.strategies.base import SpaceFilling, Strategy
from botorch_feasible.strategies.criteria import LookAhead, Pointwise

__all__ = ["LookAhead", "Pointwise", "SpaceFilling", "Strategy"]
