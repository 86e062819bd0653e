"""What every strategy does: the initial design first, and learning where calls fail."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_feasible.models.training import TrainingData
from botorch_feasible.problems import Problem
from botorch_feasible.strategies.failures import probe_failures
from botorch_feasible.strategies.filling import fill, random_inputs
from botorch_feasible.strategies.step import Step

# Initial points per input, and on top. Fewer leave more calls to the criterion, whose first
# choices explore anyway; more guard against a first model that is sure of the wrong thing.
_PER_INPUT, _EXTRA_INITIAL = 2, 4


def enough_results(problem: Problem, n_initial: int) -> int:
    """The fewest results from which a model is trusted to tell how the outputs vary."""
    return max(2, min(n_initial, problem.input_space.dim + 2))


class Strategy(ABC):
    """From a model to the next points. It holds settings only, so one can serve many studies."""

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Raises if the strategy cannot serve this problem, before any call is spent."""

    def initial_size(self, problem: Problem) -> int:
        """The default size of the initial design."""
        return _PER_INPUT * problem.input_space.dim + _EXTRA_INITIAL

    def training(self, problem: Problem, data: TrainingData) -> tuple[Problem, TrainingData]:
        """What the model is fitted to, given the successful calls, and its problem."""
        return problem, data

    def ask(self, step: Step, q: int) -> Tensor:
        """`q x D` model inputs: what is left of the initial design, then chosen points."""
        results = int(step.outputs.isfinite().all(-1).sum())
        enough = enough_results(step.problem, step.n_initial)
        left = q if results < enough else min(q, max(0, step.n_initial - len(step.taken)))
        first = fill(step.problem, step.taken, left, step.n_initial, step.seed, step.stream)
        if left < q and results < len(step.outputs):
            first = torch.cat([first, probe_failures(step.adding(first), q - left)])
        if len(first) == q:
            return first
        return torch.cat([first, self.choose(step.adding(first), q - len(first))])

    @abstractmethod
    def choose(self, step: Step, q: int) -> Tensor:
        """`q x D` model inputs, once a model can be fitted."""


@dataclass(frozen=True)
class SpaceFilling(Strategy):
    """The baseline that ignores the results.

    Args:
        random: draws points from the box and the law, rather than far from those already taken.
    """

    random: bool = False

    def choose(self, step: Step, q: int) -> Tensor:
        if self.random:
            return random_inputs(step.problem, q, step.stream)
        return fill(step.problem, step.taken, q, step.n_initial, step.seed, step.stream)
