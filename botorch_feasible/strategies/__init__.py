"""From a model to the next points."""

from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Observations
from botorch_feasible.strategies.base import SpaceFilling, Strategy
from botorch_feasible.strategies.bichon import AlternatingBichon, ParetoBichon
from botorch_feasible.strategies.criteria import LookAhead, Pointwise, maximise
from botorch_feasible.strategies.filling import fill
from botorch_feasible.strategies.multilevel import MultilevelMEEM
from botorch_feasible.strategies.quantization import Quantization
from botorch_feasible.strategies.step import Step

__all__ = [
    "AlternatingBichon",
    "LookAhead",
    "MultilevelMEEM",
    "Observations",
    "ParetoBichon",
    "Pointwise",
    "Quantization",
    "SetPosterior",
    "SpaceFilling",
    "Step",
    "Strategy",
    "fill",
    "maximise",
]
