"""Criteria that say where to simulate next, as BoTorch acquisition functions to be maximised."""

from botorch_feasible.acquisition.base import LookAheadCriterion
from botorch_feasible.acquisition.bernoulli import qLogBernoulliSUR

__all__ = ["LookAheadCriterion", "qLogBernoulliSUR"]
