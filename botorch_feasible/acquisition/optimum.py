"""The default criterion, for the best design in place of the whole set."""

from collections.abc import Callable
from typing import Any

from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.acquisition.bernoulli import qLogBernoulliSUR
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.posterior import OptimumPosterior, SetPosterior
from botorch_feasible.problems import Problem
from botorch_feasible.problems.objective import Objective


class qLogBestDesignSUR(qLogBernoulliSUR):
    """Expected drop in the sum of g p (1 - p), over designs that might beat the best sure one.

    Here p is the probability that a design qualifies and is better, and g is by how much it then
    is. A simulated objective is one more output with a limit, as in Picheny (2014).

    Args:
        minimize, maximize: a cheap function of `n x d` designs, or the name of an output.
    """

    @no_autograd
    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        X_pending: Tensor | None = None,
        *,
        minimize: Callable[[Tensor], Any] | str | None = None,
        maximize: Callable[[Tensor], Any] | str | None = None,
    ) -> None:
        given = (
            problem if isinstance(problem, SetPosterior) else SetPosterior.unaimed(model, problem)
        )
        if (objective := Objective.of(given.problem, minimize, maximize)) is not None:
            given = OptimumPosterior(
                given.whole if isinstance(given, OptimumPosterior) else given, objective
            )
        elif not isinstance(given, OptimumPosterior):
            raise TypeError("qLogBestDesignSUR needs minimize or maximize.")
        super().__init__(model, given, X_pending=X_pending)
