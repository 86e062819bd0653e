"""Stock BoTorch models, read exactly as conditioned processes, or else refused."""

from botorch_feasible.inference.stock.readers import read_model
from botorch_feasible.inference.stock.support import UnsupportedModelError

__all__ = ["UnsupportedModelError", "read_model"]
