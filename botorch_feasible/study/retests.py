"""Calls that are made again, since only that can settle what they mean."""

import torch
from torch import Tensor

from botorch_feasible.models.crashes import TRIES, persistent
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.study.fitting import Fitted

# The newest crashes that are looked at.
_CRASHES = 64


def retests(fitted: Fitted, calls: Observations, pending: Tensor, problem: Problem) -> Tensor:
    """The inputs of suspects, of crashes that no pattern explains, and of a test for noise."""
    posterior, space = fitted.assessment.coarse, problem.input_space.to(calls.X.device)
    crashes = calls.number[calls.crashed][-_CRASHES:].tolist()
    if not (numbers := fitted.suspects + _noise_test(fitted) + crashes):
        return pending[:0]
    doubted = calls[numbers]
    same = space.separation(doubted.X, calls.X) <= 1
    times = same.sum(-1)
    # A crash matters only where it would cut the set.
    lone = posterior.qualifies(doubted.X[:, : problem.dim])
    if (pattern := posterior.crashes) is not None:
        lone &= pattern.mean(doubted.X[:, : pattern.width])[:, 0] <= 0
    # Two crashes in a row can pass for a pattern, and are often an accident all the same.
    unsettled = (lone | (times == 2)) & ~(same & ~calls.crashed).any(-1) & (times < TRIES[1])
    unsettled &= ~persistent(calls.X, calls.crashed)[numbers]
    due = torch.where(doubted.crashed, unsettled, times == 1)
    due &= (same.int().argmax(-1) == doubted.number) & (
        space.separation(doubted.X, pending) > 1
    ).all(-1)
    return doubted.X[due & space.contains(doubted.X) & problem.allowed(doubted.X)]


def _noise_test(fitted: Fitted) -> list[int]:
    """The first call that was chosen, if what the fit takes for noise may be roughness."""
    data, exact = fitted.data, not all(scale.censored for scale in fitted.raw.scales)
    if not (fitted.raw.noisy and exact) or data.has_known_noise:
        return []
    # A finite space may end with its initial design.
    chosen = ~data.predicted.isnan().all(-1) | fitted.assessment.coarse.problem.finite
    return data.number[chosen][:1].tolist()
