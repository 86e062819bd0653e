"""Gaussian-process models that interpolate a clean simulator, and how they are fitted."""

from botorch_feasible.models.base import ProcessModel
from botorch_feasible.models.gp import IndependentGPs, InterpolatingGP
from botorch_feasible.models.surrogate import Surrogate

__all__ = ["IndependentGPs", "InterpolatingGP", "ProcessModel", "Surrogate"]
