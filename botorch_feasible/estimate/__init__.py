"""What is known of a set: its designs, its size and its error."""

from botorch_feasible.estimate.estimate import Estimate
from botorch_feasible.estimate.failure import FailureEstimate

__all__ = ["Estimate", "FailureEstimate"]
