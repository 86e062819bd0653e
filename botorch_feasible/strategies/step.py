"""What a strategy is given: the state of the study, and what has been learnt from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.inference import Belief
from botorch_feasible.inference.gated import gated
from botorch_feasible.models import ProcessModel
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Problem, below
from botorch_feasible.sampling import Survey, survey

# Standard deviations by which the most hopeful design must miss. Sets that exist have reached 7.
SURELY_EMPTY = 12.0


@dataclass(frozen=True, eq=False)
class Knowledge:
    """A fitted model and what follows from it, each computed once.

    Attributes:
        problem: the one that the model speaks of; see `Strategy.training`.
        failures: a model that is positive where calls fail, if failures follow a pattern.
    """

    problem: Problem
    model: ProcessModel
    failures: ProcessModel | None
    seed: int

    @cached_property
    def belief(self) -> Belief:
        return Belief.of(self.model, self.problem)

    @cached_property
    def gate(self) -> Belief | None:
        """The belief about the designs at which calls succeed."""
        if self.failures is None:
            return None
        return Belief.of(self.failures, self.problem.with_feasible(below(0)))

    @cached_property
    def survey(self) -> Survey:
        """Where it is in doubt whether a design both meets the limits and can be simulated."""
        return survey(gated(self.belief, self.gate), Stream(self.belief.device, self.seed))


@dataclass(frozen=True, eq=False)
class Step:
    """The state of a study when it asks for points. Inputs are a model's, on its device.

    Attributes:
        inputs, outputs: all that was told; a failed call's outputs are NaN.
        pending: inputs that were asked for and not yet told.
        learn: fits the model, or returns the fit already made.
        memory: the strategy's own notes, which it may change. They are stored as JSON.
    """

    problem: Problem
    inputs: Tensor
    outputs: Tensor
    pending: Tensor
    n_initial: int
    seed: int
    stream: Stream
    learn: Callable[[], Knowledge]
    memory: dict[str, Any]

    @property
    def taken(self) -> Tensor:
        """Inputs that were told or are pending."""
        return torch.cat([self.inputs, self.pending])

    def adding(self, inputs: Tensor) -> "Step":
        """The same step, with these inputs pending too."""
        return replace(self, pending=torch.cat([self.pending, inputs]))
