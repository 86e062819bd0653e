"""Bichon's criterion for several outputs, taken one output at a time (Duhamel et al., 2025).

Both strategies learn each output's own set. With uncertain inputs, they do so in `problem.joint()`.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from botorch_feasible.acquisition import LogExpectedFeasibility
from botorch_feasible.numerics.tensors import as_scale
from botorch_feasible.problems import Problem
from botorch_feasible.strategies.base import Strategy
from botorch_feasible.strategies.criteria import Pointwise, boundaries, check_joint, joint_posterior
from botorch_feasible.strategies.search import Objective, Search, objective_of
from botorch_feasible.strategies.step import Step


@dataclass(frozen=True)
class _Bichon(Strategy):
    kappa: float = 1.0
    serves_objectives = False

    def __post_init__(self) -> None:
        vars(self).update(kappa=as_scale(self.kappa, "kappa"))

    def check(self, problem: Problem) -> None:
        check_joint(problem)


class AlternatingBichon(_Bichon):
    """Maximises the expected feasibility of each output that has a limit, in turn.

    Args:
        kappa: half the width of the target band around a limit, in standard deviations.
    """

    def choose(self, step: Step, q: int) -> Tensor:
        outputs = step.posterior.outputs
        for _ in range(q):
            output = outputs[(len(step.taken) + 1) % len(outputs)]
            turn = Pointwise(LogExpectedFeasibility, kappa=self.kappa, output=output)
            step = step.adding(turn.choose(step, 1))
        return step.pending[-q:]


class ParetoBichon(_Bichon):
    """Observes where the outputs' expected feasibilities come nearest to their own maxima.

    Each is divided by its output's spread, so that the distance does not depend on units.

    Args:
        kappa: half the width of the target band around a limit, in standard deviations.
    """

    def choose(self, step: Step, q: int) -> Tensor:
        posterior = joint_posterior(step)
        criteria = [
            objective_of(LogExpectedFeasibility(step.model, posterior, self.kappa, output=output))
            for output in posterior.outputs
        ]
        doubtful = boundaries(step, posterior)
        for _ in range(q):
            search = Search(step, posterior)
            best = [
                search.batch(criterion, search.candidates(own), 1)
                for criterion, own in zip(criteria, doubtful, strict=True)
            ]
            pairs = zip(criteria, best, strict=True)
            ideal = torch.cat([criterion(point, step.pending) for criterion, point in pairs])
            nearness = partial(_nearness, criteria, ideal, posterior.kriging.spread[: len(ideal)])
            candidates = search.candidates(torch.cat(best + doubtful))
            step = step.adding(search.batch(nearness, candidates, 1))
        return step.pending[-q:]


def _nearness(
    criteria: list[Objective], ideal: Tensor, spread: Tensor, inputs: Tensor, pending: Tensor
) -> Tensor:
    """log(|I|^2 - |I - E|^2), for the values E and the `ideal` point I, given as logarithms.

    That is the sum of E (2 I - E), which keeps its digits where every E is tiny.
    """
    values = torch.stack([criterion(inputs, pending) for criterion in criteria], -1)
    shares = (values - ideal).clamp(max=0).exp()
    return (values + ideal + (2 - shares).log() - 2 * spread.log()).logsumexp(-1)
