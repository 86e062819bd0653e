"""What makes one qualifying design better than another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream, as_float64, no_autograd
from botorch_feasible.problems.names import check_known
from botorch_feasible.problems.sets import Problem

Function = Callable[[Tensor], Any]

# Designs on which a function is tried at once, and by whose values a journal knows it again.
_PROBES = 16


@dataclass(frozen=True)
class Objective:
    """A cheap `function` of designs, or the index of a simulated `output`, whose mean counts.

    Attributes:
        sign: 1 to minimise it, and -1 to maximise it. Times that, it is a *cost*.
    """

    sign: float
    function: Function | None = None
    output: int | None = None
    name: str = "the given function"

    @classmethod
    def of(cls, problem: Problem, minimize: Any, maximize: Any) -> Objective | None:
        """From a user's arguments, checked; None if there is neither."""
        if minimize is None and maximize is None:
            return None
        if minimize is not None and maximize is not None:
            raise ValueError("Give minimize or maximize, not both.")
        name, sign = ("minimize", 1.0) if maximize is None else ("maximize", -1.0)
        given = minimize if maximize is None else maximize
        if problem.design_columns == 0:
            raise TypeError(f"{name} needs designs to choose among, and a FailureSet has none.")
        if isinstance(given, str):
            ordered = [n for j, n in enumerate(problem.names) if j not in problem.space.choices]
            known = [*problem.output_names, *ordered]
            check_known([given], known, name, "the outputs and the ordered design inputs")
            if given not in problem.output_names:
                column = partial(torch.select, dim=-1, index=problem.names.index(given))
                return cls(sign, column, name=given)
            return cls(sign, output=problem.output_names.index(given), name=given)
        if not callable(given):
            raise TypeError(
                f"{name} must be a function of n x d designs, or an output's name; got {given!r}."
            )
        if not any(map(torch.isfinite, (objective := cls(sign, given)).probed(problem))):
            raise ValueError(f"{name} must be finite, but is NaN or inf at every design tried.")
        return objective

    def needed_in(self, problem: Problem) -> Problem:
        """A call that gives no simulated objective has failed."""
        return problem if self.output is None else problem.needing(self.output)

    def costs(self, designs: Tensor) -> Tensor:
        """Of `N x d` designs, by the function; infinite where that is not finite."""
        assert self.function is not None
        return (self.sign * evaluated(self.function, designs)).nan_to_num(*[torch.inf] * 3)

    @no_autograd
    def probed(self, problem: Problem) -> Tensor:
        """Numbers that tell it from another."""
        if self.function is None:
            return problem.bounds.new_tensor([self.sign, self.output])
        stream, constraint = Stream(CPU, 0), problem.constraint
        unit = (
            constraint.sample(_PROBES, stream)[0]
            if constraint
            else stream.sobol(_PROBES, problem.dim)
        )
        return self.costs(problem.space.from_unit(unit)).float()

    def words(self, problem: Problem) -> str:
        averaged = "the mean of " * (self.output is not None and problem.uncertainty is not None)
        return f"{'minimize' if self.sign > 0 else 'maximize'} {averaged}{self.name}"


def evaluated(function: Function, designs: Tensor) -> Tensor:
    """The N values of a user's function, which gets a copy on the CPU."""
    result = function(designs.detach().cpu().clone())
    values = as_float64(result, "The objective's result", designs.device).detach()
    if values.shape not in ((len(designs),), (len(designs), 1)):
        raise ValueError(
            f"objective must return one number per design, shape ({len(designs)},), for a tensor "
            f"of shape {tuple(designs.shape)}; it returned shape {tuple(values.shape)}."
        )
    return values.reshape(-1)
