"""Strategies that maximise one criterion."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from botorch_feasible.acquisition import qLogBernoulliSUR
from botorch_feasible.acquisition.base import Criterion, LookAheadCriterion
from botorch_feasible.inference import Belief
from botorch_feasible.sampling import Survey, survey
from botorch_feasible.strategies.base import Strategy
from botorch_feasible.strategies.search import Search, objective_of
from botorch_feasible.strategies.step import Knowledge, Step


def kind_of(criterion: Callable[..., Criterion]) -> type:
    """The class that a criterion's class, or a `functools.partial` of it, builds."""
    kind = criterion.func if isinstance(criterion, partial) else criterion
    if not (isinstance(kind, type) and issubclass(kind, Criterion)):
        raise TypeError(
            "criterion must be a class from botorch_feasible.acquisition, or a functools.partial "
            f"of one to set its options; got {criterion!r}."
        )
    return kind


def target_of(step: Step, knowledge: Knowledge, joint: bool) -> tuple[Belief, Survey]:
    """The belief that a criterion works on, and where it is in doubt."""
    if not joint or knowledge.problem.uncertainty is None:
        return knowledge.belief, knowledge.survey
    belief = Belief.of(knowledge.model, knowledge.problem.joint())
    return belief, survey(belief, step.stream)


@dataclass(frozen=True)
class LookAhead(Strategy):
    """Observes where the expected reduction of the set's uncertainty is largest. The default.

    Args:
        criterion: a look-ahead criterion's class, or a `functools.partial` of one.
        joint: learns the feasible set of `problem.joint()`, as the joint-space baselines do.
    """

    criterion: Callable[..., Criterion] = qLogBernoulliSUR
    joint: bool = False

    def __post_init__(self) -> None:
        if not issubclass(kind_of(self.criterion), LookAheadCriterion):
            raise TypeError(f"criterion {self.criterion!r} is pointwise: use Pointwise for it.")

    def choose(self, step: Step, q: int) -> Tensor:
        knowledge = step.learn()
        belief, found = target_of(step, knowledge, self.joint)
        points, weights = found.points, found.weights
        if kind_of(self.criterion).whole_box:
            points, weights = found.box_points, found.box_weights
        if knowledge.gate is not None and belief is knowledge.belief:
            weights = weights * knowledge.gate.probability(points).clamp_min(1e-12)
        criterion = self.criterion(knowledge.model, belief.problem, points=points, weights=weights)
        search = Search(step, belief)
        candidates = search.candidates(found.points)
        return search.batch(objective_of(criterion), candidates, q, jointly=True)


@dataclass(frozen=True)
class Pointwise(Strategy):
    """Maximises a pointwise criterion; a batch conditions the variance on its earlier points.

    With uncertain inputs, it learns the feasible set of `problem.joint()`.

    Args:
        criterion: a pointwise criterion's class, or a `functools.partial` of one.
    """

    criterion: Callable[..., Criterion]

    def __post_init__(self) -> None:
        if issubclass(kind_of(self.criterion), LookAheadCriterion):
            raise TypeError(f"criterion {self.criterion!r} looks ahead: use LookAhead for it.")

    def choose(self, step: Step, q: int) -> Tensor:
        knowledge = step.learn()
        belief, found = target_of(step, knowledge, joint=True)
        objective = objective_of(self.criterion(knowledge.model, belief.problem))
        search = Search(step, belief)
        return search.batch(objective, search.candidates(found.points), q)
