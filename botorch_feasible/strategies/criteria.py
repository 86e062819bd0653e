"""Strategies that maximise one criterion."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.acquisition import (
    LookAheadCriterion,
    PointwiseCriterion,
    qLogBernoulliSUR,
    qLogMEEM,
    qLogMisclassificationSUR,
    qLogQuantileSUR,
    qLogVolumeSUR,
)
from botorch_feasible.acquisition.base import Criterion
from botorch_feasible.inference import Belief
from botorch_feasible.models import Surrogate
from botorch_feasible.numerics.tensors import CPU, Stream
from botorch_feasible.problems import Problem, QuantileSet
from botorch_feasible.sampling import Survey, survey
from botorch_feasible.sampling.doubt import PARTICLES, room, thinned
from botorch_feasible.strategies.base import Strategy
from botorch_feasible.strategies.filling import fill
from botorch_feasible.strategies.search import Search, objective_of
from botorch_feasible.strategies.step import SURELY_EMPTY, Step

# Arguments of a criterion that change at every step, so that the strategy gives them.
_SUPPLIED = ("model", "problem", "points", "weights", "X_pending")
# Designs over which a costly criterion is summed: time against noise in its choice.
_COSTLY_POINTS = 64
# Under this expected error, a missed component is a larger risk than the known boundary.
_SETTLED = 1e-4
# Beyond so many standard deviations from the boundary, a design is sure.
_SURE = 3.0
# The least number of designs sought on each output's boundary, when several share the particles.
_PER_OUTPUT = 48


@dataclass(frozen=True, init=False, repr=False)
class CriterionStrategy(Strategy):
    """A criterion's class and its options, from which the criterion is built at each step."""

    criterion: type[Criterion]
    options: dict[str, Any] = field(hash=False)
    joint: bool
    _family: ClassVar[type[Criterion]]

    def __init__(self, criterion: Callable[..., Criterion], joint: bool, **options: Any) -> None:
        if isinstance(criterion, partial) and not criterion.args:
            options, criterion = criterion.keywords | options, criterion.func
        if not (isinstance(criterion, type) and issubclass(criterion, Criterion)):
            raise TypeError(
                "criterion must be a class from botorch_feasible.acquisition, with its options as "
                f"further keywords; got {criterion!r}."
            )
        if not issubclass(criterion, self._family):
            other = "LookAhead" if issubclass(criterion, LookAheadCriterion) else "Pointwise"
            raise TypeError(f"criterion {criterion.__name__} is one for the strategy {other}.")
        if supplied := [name for name in options if name in _SUPPLIED]:
            raise TypeError(f"{supplied[0]} is no option here: the strategy sets it at each step.")
        if not isinstance(joint, bool):
            raise TypeError(f"joint must be True or False, got {joint!r}.")
        vars(self).update(criterion=criterion, options=dict(sorted(options.items())), joint=joint)

    def __repr__(self) -> str:
        options = {"joint": True} if self.joint and self._family is LookAheadCriterion else {}
        settings = "".join(f", {key}={value!r}" for key, value in (options | self.options).items())
        return f"{type(self).__name__}({self.criterion.__name__}{settings})"

    def check(self, problem: Problem) -> None:
        if self == LookAhead():
            return
        # The criterion knows best what it refuses, so it is built once, on made-up results.
        stream, space = Stream(CPU, 0), problem.input_space
        inputs, outputs = space.from_unit(stream.sobol(4, space.dim)), problem.n_outputs
        surrogate = Surrogate(kernels=("rbf",), outputs="independent")
        model = surrogate.fit(inputs, stream.normal(4, outputs), problem=problem)
        target = problem.joint() if self.joint else problem
        points = {"points": target.bounds} if self._family is LookAheadCriterion else {}
        self.build(model, target, **points)

    def build(self, model: Model, problem: Problem, **arguments: Any) -> Criterion:
        """The criterion, with its options."""
        return self.criterion(model, problem, **arguments, **self.options)


class LookAhead(CriterionStrategy):
    """Observes where the expected reduction of the set's uncertainty is largest. The default.

    Args:
        criterion: a look-ahead criterion's class, or a `functools.partial` of one.
        joint: learns the feasible set of `problem.joint()`, as the joint-space baselines do.
        options: for the criterion, as in `LookAhead(qLogBichonSUR, kappa=2)`.
    """

    _family = LookAheadCriterion

    def __init__(
        self,
        criterion: Callable[..., Criterion] = qLogBernoulliSUR,
        joint: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(criterion, joint, **options)

    def choose(self, step: Step, q: int) -> Tensor:
        belief, found = target_of(step, self.joint, self.options.get("output"))
        points, weights = found.points, found.weights
        if getattr(self.criterion, "whole_box", False):
            points, weights = _whole_box(belief, found, step.stream)
        # Once the model has nothing left to ask, every other point fills the box: a component
        # that left no trace in the data can only be found so.
        idle = found.error < _SETTLED or found.evidence > SURELY_EMPTY
        count = (q + len(step.taken) % 2) // 2 if idle else 0
        filling = fill(step.problem, step.taken, count, step.n_initial, step.seed, step.stream)
        if count == q:
            return filling
        chosen = self.choose_for(
            step.adding(filling), q - count, belief, points, weights, found.points
        )
        return torch.cat([filling, chosen])

    def choose_for(
        self, step: Step, q: int, belief: Belief, points: Tensor, weights: Tensor, doubtful: Tensor
    ) -> Tensor:
        """`q x D` inputs that teach most about weighted `points`, sought near the `doubtful`."""
        knowledge, problem = step.learn(), belief.problem
        if knowledge.gate is not None and not (self.joint and knowledge.problem.uncertainty):
            weights = weights * knowledge.gate.probability(points).clamp_min(1e-12)
        search, cheap = Search(step, belief), self._stand_in(problem)
        candidates = search.candidates(doubtful)
        if cheap is None:
            criterion = self.build(knowledge.model, problem, points=points, weights=weights)
            if (rough := criterion.stand_in()) is None:
                return search.batch(objective_of(criterion), candidates, q, jointly=True)
            screen = objective_of(rough)
            return search.batch(
                objective_of(criterion), candidates, q, screen=screen, polish=screen
            )
        screen = objective_of(cheap(knowledge.model, problem, points, weights))
        points, weights = most_doubtful(belief, points, weights, _COSTLY_POINTS, step.stream)
        costly = objective_of(self.build(knowledge.model, problem, points=points, weights=weights))
        return search.batch(costly, candidates, q, screen=screen, polish=screen)

    def _stand_in(self, problem: Problem) -> Callable[..., Criterion] | None:
        """A cheap criterion that ranks candidates much as this one does, if this one is costly."""
        if issubclass(self.criterion, qLogQuantileSUR):
            return qLogMisclassificationSUR
        if issubclass(self.criterion, qLogVolumeSUR):
            return qLogBernoulliSUR
        exact = issubclass(self.criterion, qLogMEEM) and self.options.get("exact", True)
        return (
            partial(qLogMEEM, exact=False) if exact and isinstance(problem, QuantileSet) else None
        )


class Pointwise(CriterionStrategy):
    """Maximises a pointwise criterion; a batch conditions the variance on its earlier points.

    With uncertain inputs, it learns the feasible set of `problem.joint()`.

    Args:
        criterion: a pointwise criterion's class, or a `functools.partial` of one.
        options: for the criterion, as in `Pointwise(LogExpectedFeasibility, kappa=2)`.
    """

    _family = PointwiseCriterion

    def __init__(self, criterion: Callable[..., Criterion], **options: Any) -> None:
        super().__init__(criterion, joint=True, **options)

    def choose(self, step: Step, q: int) -> Tensor:
        belief = joint_belief(step, self.options.get("output"))
        criterion = self.build(step.learn().model, belief.problem)
        search = Search(step, belief)
        candidates = search.candidates(torch.cat(boundaries(step, belief)))
        return search.batch(objective_of(criterion), candidates, q)


def joint_belief(step: Step, output: int | str | None = None) -> Belief:
    """The belief about the feasible set in the box of all that the model sees."""
    knowledge = step.learn()
    if knowledge.problem.uncertainty is None and output is None:
        return knowledge.belief
    return Belief.of(knowledge.model, knowledge.problem.joint(), output)


def target_of(step: Step, joint: bool, output: int | str | None) -> tuple[Belief, Survey]:
    """The belief that a criterion works on, and where it is in doubt."""
    knowledge = step.learn()
    belief = knowledge.belief
    if joint:
        belief = joint_belief(step, output)
    elif output is not None:
        belief = Belief.of(knowledge.model, knowledge.problem, output)
    return belief, knowledge.survey if belief is knowledge.belief else survey(belief, step.stream)


def boundaries(step: Step, belief: Belief) -> list[Tensor]:
    """For each output that has a limit, designs at which it is in doubt whether that is met."""
    model, size = step.learn().model, max(_PER_OUTPUT, PARTICLES // len(belief.outputs))
    if belief is step.learn().belief and len(belief.outputs) == 1:
        return [step.learn().survey.points]
    each = (Belief.of(model, belief.problem, output) for output in belief.outputs)
    return [survey(own, step.stream, size).points for own in each]


def most_doubtful(
    belief: Belief, points: Tensor, weights: Tensor, size: int, stream: Stream
) -> tuple[Tensor, Tensor]:
    """About `size` of the weighted points, drawn by their doubt, and the weights they then have."""
    log_doubt = weights.log() + sum(belief.margin(points).log_probability())
    kept, multiplicity = thinned(log_doubt.softmax(0) + 1e-200, size * room(belief.device), stream)
    return points[kept], weights[kept] * multiplicity


def _whole_box(belief: Belief, found: Survey, stream: Stream) -> tuple[Tensor, Tensor]:
    """The designs in doubt, and as many again that stand for all the others."""
    doubtful, sure = (
        belief.interval(points, _SURE).sign().prod(-1) == side
        for points, side in ((found.points, -1), (found.box_points, 1))
    )
    points, weights = found.box_points[sure], found.box_weights[sure]
    kept, multiplicity = thinned(weights, len(found.points), stream)
    return (
        torch.cat([found.points[doubtful], points[kept]]),
        torch.cat([found.weights[doubtful], weights[kept] * multiplicity]),
    )
