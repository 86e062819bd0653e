"""From a model to the next points."""

from botorch_feasible.strategies.base import SpaceFilling, Strategy
from botorch_feasible.strategies.criteria import LookAhead, Pointwise
from botorch_feasible.strategies.quantization import Quantization

__all__ = ["LookAhead", "Pointwise", "Quantization", "SpaceFilling", "Strategy"]
