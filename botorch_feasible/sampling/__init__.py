"""Space-filling designs, and subset simulation with its walks."""

from botorch_feasible.sampling.cloud import Cloud, locate
from botorch_feasible.sampling.designs import farthest, maximin_latin_hypercube
from botorch_feasible.sampling.doubt import Survey, survey

__all__ = ["Cloud", "Survey", "farthest", "locate", "maximin_latin_hypercube", "survey"]
