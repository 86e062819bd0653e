"""What a strategy is given: the state of the study, and what has been learnt from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Observations, Problem


@dataclass(frozen=True, eq=False)
class Step:
    """A study when it asks for points. Inputs are a model's, on the device of `stream`.

    Attributes:
        observations: all that was told.
        pending: `m x D` inputs that were asked for and not yet told.
        stream: random numbers, which depend on the study's seed and its number of calls alone.
        memory: the strategy's own notes, which it may change. A journal stores them as JSON.
        fit: gives `model` and `posterior`, so that the initial design costs no fit.
    """

    problem: Problem
    observations: Observations
    pending: Tensor
    n_initial: int
    seed: int
    stream: Stream
    memory: dict[str, Any]
    fit: Callable[[], tuple[Model, SetPosterior]]

    @property
    def model(self) -> Model:
        """The BoTorch model of all results."""
        return self.fit()[0]

    @property
    def posterior(self) -> SetPosterior:
        """What that model, calibrated, says of the set. Criteria take it in place of a problem."""
        return self.fit()[1]

    @property
    def taken(self) -> Tensor:
        """Inputs that were told or are pending."""
        return torch.cat([self.observations.X, self.pending])

    @property
    def repeatable(self) -> bool:
        """Whether a second call at one point can teach anything: only if results are noisy."""
        calls, region = self.observations, self.problem.feasible
        seen = calls.scattered and calls.measured(region.limited) > 0
        return bool(region.random) or (seen and self.posterior.kriging.noisy)

    def adding(self, inputs: Tensor) -> Step:
        """The same step, with these inputs pending too."""
        return replace(self, pending=torch.cat([self.pending, inputs]))
