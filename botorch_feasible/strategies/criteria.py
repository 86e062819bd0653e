"""Strategies that maximise one criterion."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.acquisition import LookAheadCriterion, PointwiseCriterion, qLogBernoulliSUR
from botorch_feasible.acquisition.base import Criterion
from botorch_feasible.models import Surrogate
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.integration import PARTICLES, integration_points
from botorch_feasible.problems import Problem
from botorch_feasible.strategies.base import Strategy
from botorch_feasible.strategies.search import Search, objective_of
from botorch_feasible.strategies.step import Step

# Arguments of a criterion that change at every step, so that the strategy gives them.
_SUPPLIED = ("model", "problem", "points", "weights", "X_pending")
# The least number of designs sought on each output's boundary, when several share the particles.
_PER_OUTPUT = 48


@dataclass(frozen=True, init=False, repr=False)
class CriterionStrategy(Strategy):
    """A criterion's class and its options, from which the criterion is built at each step."""

    criterion: type[Criterion]
    options: dict[str, Any] = field(hash=False)
    joint: bool
    _kind: ClassVar[type[Criterion]]

    def __init__(self, criterion: Callable[..., Criterion], joint: bool, **options: Any) -> None:
        if isinstance(criterion, partial) and not criterion.args:
            options, criterion = criterion.keywords | options, criterion.func
        if not (isinstance(criterion, type) and issubclass(criterion, Criterion)):
            raise TypeError(
                "criterion must be a class from botorch_feasible.acquisition, with its options as "
                f"further keywords; got {criterion!r}."
            )
        if not issubclass(criterion, self._kind):
            other = "LookAhead" if issubclass(criterion, LookAheadCriterion) else "Pointwise"
            raise TypeError(f"criterion {criterion.__name__} is one for the strategy {other}.")
        if supplied := [name for name in options if name in _SUPPLIED]:
            raise TypeError(f"{supplied[0]} is no option here: the strategy sets it at each step.")
        if not isinstance(joint, bool):
            raise TypeError(f"joint must be True or False, got {joint!r}.")
        vars(self).update(criterion=criterion, options=dict(sorted(options.items())), joint=joint)

    def __repr__(self) -> str:
        options = {"joint": True} if self.joint and self._kind is LookAheadCriterion else {}
        settings = "".join(f", {key}={value!r}" for key, value in (options | self.options).items())
        return f"{type(self).__name__}({self.criterion.__name__}{settings})"

    @property
    def serves_objectives(self) -> bool:
        return not self.joint and "output" not in self.options

    def check(self, problem: Problem) -> None:
        if self == LookAhead():
            return
        if self.joint:
            check_joint(problem)
        # The criterion knows best what it refuses, so it is built once, on made-up results.
        stream, space = Stream(CPU, 0), problem.input_space
        inputs, outputs = space.from_unit(stream.sobol(4, space.dim)), problem.n_outputs
        surrogate = Surrogate(kernels=("rbf",), outputs="independent")
        model = surrogate.fit(inputs, stream.normal(4, outputs), problem=problem)
        target = problem.joint() if self.joint else problem
        points = {"points": target.bounds} if self._kind is LookAheadCriterion else {}
        self.build(model, target, **points)

    def build(self, model: Model, problem: Problem | SetPosterior, **arguments: Any) -> Any:
        """The criterion, with its options."""
        return self.criterion(model, problem, **arguments, **self.options)


class LookAhead(CriterionStrategy):
    """Observes where the expected reduction of the set's uncertainty is largest. The default.

    Args:
        criterion: a look-ahead criterion's class, or a `functools.partial` of one.
        joint: learns the feasible set of `problem.joint()`, as the joint-space baselines do.
        options: for the criterion, as in `LookAhead(qLogBichonSUR, kappa=2)`.
    """

    _kind = LookAheadCriterion

    def __init__(
        self,
        criterion: Callable[..., Criterion] = qLogBernoulliSUR,
        joint: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(criterion, joint, **options)

    def choose(self, step: Step, q: int) -> Tensor:
        posterior = joint_posterior(step) if self.joint else step.posterior
        posterior = posterior.only(self.options.get("output"))
        return maximise(step, self.build(step.model, posterior), q)


class Pointwise(CriterionStrategy):
    """Maximises a pointwise criterion; a batch conditions the variance on its earlier points.

    With uncertain inputs, it learns the feasible set of `problem.joint()`.

    Args:
        criterion: a pointwise criterion's class, or a `functools.partial` of one.
        options: for the criterion, as in `Pointwise(LogExpectedFeasibility, kappa=2)`.
    """

    _kind = PointwiseCriterion

    def __init__(self, criterion: Callable[..., Criterion], **options: Any) -> None:
        super().__init__(criterion, joint=True, **options)

    def choose(self, step: Step, q: int) -> Tensor:
        posterior = joint_posterior(step).only(self.options.get("output"))
        doubtful = torch.cat(boundaries(step, posterior))
        return maximise(step, self.build(step.model, posterior), q, doubtful)


def maximise(step: Step, criterion: Criterion, q: int, doubtful: Tensor | None = None) -> Tensor:
    """The `q x D` new inputs that a criterion values most, given those that are pending.

    Args:
        doubtful: designs near which to look most; by default, the integration points.
    """
    search, rough = Search(step, criterion.posterior), criterion.stand_in()
    candidates = search.candidates(
        criterion.posterior.points.designs if doubtful is None else doubtful
    )
    if not isinstance(criterion, LookAheadCriterion):
        return search.batch(objective_of(criterion), candidates, q)
    if rough is None:
        return search.batch(objective_of(criterion), candidates, q, together=True)
    thinned = objective_of(criterion.thinned(step.stream))
    return search.batch(thinned, candidates, q, objective_of(rough))


def check_joint(problem: Problem) -> None:
    """Refuses a problem in which not all of the box that a model sees can be made."""
    stepped = [j for j, own in problem.space.discrete.items() if len(own) > 1]
    if names := [problem.names[j] for j in stepped if j not in problem.input_space.discrete]:
        raise ValueError(
            f"A strategy on problem.joint() would propose parts between the values of {names}, "
            "which have tolerances. The default strategy serves every problem."
        )


def joint_posterior(step: Step) -> SetPosterior:
    """Of the feasible set in the box of all that the model sees."""
    return step.posterior.about(step.posterior.problem.joint())


def boundaries(step: Step, posterior: SetPosterior) -> list[Tensor]:
    """For each output that has a limit, designs at which it is in doubt whether that is met."""
    if len(posterior.outputs) == 1:
        return [posterior.points.designs]
    size = max(_PER_OUTPUT, PARTICLES // len(posterior.outputs))
    each = map(posterior.only, posterior.outputs)
    return [integration_points(own, step.stream, size).designs for own in each]
