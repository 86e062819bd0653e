"""Space-filling designs, subset simulation with its walks, and importance sampling."""

from botorch_feasible.sampling.designs import farthest, maximin_latin_hypercube
from botorch_feasible.sampling.importance import locate
from botorch_feasible.sampling.weighted import WeightedSample

__all__ = ["WeightedSample", "farthest", "locate", "maximin_latin_hypercube"]
