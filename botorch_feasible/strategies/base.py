"""What every strategy does: the initial design first, and then its own choice."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import as_float64
from botorch_feasible.problems import Observations, Problem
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

    @property
    def serves_objectives(self) -> bool:
        """Whether it can take `step.posterior` of a study that minimises or maximises."""
        return True

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Raises if the strategy cannot serve this problem, before any call is spent."""

    def initial_size(self, problem: Problem) -> int:
        """The default size of the initial design."""
        return _PER_INPUT * problem.input_space.dim + _EXTRA_INITIAL

    def training(self, problem: Problem, data: Observations) -> tuple[Problem, Observations]:
        """What the model is fitted to, given the successful calls, and its problem."""
        return problem, data

    def unfinished(self, step: Step) -> bool:
        """Whether an audit needs further calls to give a result, for which the next must wait."""
        return False

    def ask(self, step: Step, q: int) -> Tensor:
        """`q x D` model inputs: what is left of the initial design, then chosen points."""
        calls, limited = step.observations, step.problem.feasible.limited
        # Results that are all equal give a model nothing to go by.
        blind = (
            calls.measured(step.problem.needed) < enough_results(step.problem, step.n_initial)
            or not calls.varied(limited).any()
        )
        left = q if blind else min(q, max(0, step.n_initial - len(step.taken)))
        first = fill(step, left)
        if len(first) == q:
            return first
        shape = q - len(first), first.shape[1]
        chosen = as_float64(self.choose(step.adding(first), shape[0]), "The choice", first.device)
        if chosen.shape != shape:
            raise ValueError(f"choose must return the shape {shape}, got {tuple(chosen.shape)}.")
        return torch.cat([first, chosen])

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
        return random_inputs(step.problem, q, step.stream) if self.random else fill(step, q)
