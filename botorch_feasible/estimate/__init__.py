"""What is known of a set: its designs, its size and its error."""

from botorch_feasible.estimate.estimate import Estimate
from botorch_feasible.estimate.optimum import Optimum
from botorch_feasible.estimate.reliability import Reliability

__all__ = ["Estimate", "Optimum", "Reliability"]
