"""Gaussian-process models that interpolate a clean simulator, and how they are fitted."""

from botorch_feasible.inference.model import ProcessModel
from botorch_feasible.models.coregional import ICM, LMC
from botorch_feasible.models.gp import IndependentGPs, InterpolatingGP
from botorch_feasible.models.linked import LinkedGPs
from botorch_feasible.models.surrogate import Surrogate

__all__ = [
    "ICM",
    "LMC",
    "IndependentGPs",
    "InterpolatingGP",
    "LinkedGPs",
    "ProcessModel",
    "Surrogate",
]
