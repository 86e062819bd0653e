"""From a model to the next points."""

from botorch_feasible.strategies.base import SpaceFilling, Strategy
from botorch_feasible.strategies.bichon import AlternatingBichon, ParetoBichon
from botorch_feasible.strategies.criteria import LookAhead, Pointwise
from botorch_feasible.strategies.multilevel import MultilevelMEEM
from botorch_feasible.strategies.quantization import Quantization

__all__ = [
    "AlternatingBichon",
    "LookAhead",
    "MultilevelMEEM",
    "ParetoBichon",
    "Pointwise",
    "Quantization",
    "SpaceFilling",
    "Strategy",
]
