"""Maximising a criterion: screen many candidates, polish the best, and build a batch greedily.

A *candidate* is a nominal design and, if there are uncertain inputs, the values of a node, scaled
to the unit cube. Known constraints see the design, and listed scenarios stay as they are.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from botorch_feasible.acquisition.base import Criterion
from botorch_feasible.inference.predictive import ProcessPosterior
from botorch_feasible.numerics.normal import log_cdf
from botorch_feasible.numerics.optimize import maximise
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems.box import hull
from botorch_feasible.strategies.step import Step

# From `b x q x D` inputs and `m x D` pending ones, to b values.
Objective = Callable[[Tensor, Tensor], Tensor]

# Space-filling candidates, besides three for each design in doubt.
_SPREAD = 256
# Candidates that are polished, evaluations for it, and the gain in the logarithm that ends it.
_POLISHED, _STEPS, _FLAT = 3, 14, 6e-3
# Its first step, in the unit cube: a longer one would leave a small set far behind.
_FIRST = 0.05
# Candidates scored again with pending points, times those points: keeps large batches affordable.
_RESCREENED = 384
# Candidates that a costly criterion scores, after a cheap one has ranked them all.
_SHORTLIST = 32
# A larger batch is not polished as one: each of its points matters too little.
_MOST_TOGETHER = 12
# The first points of a batch that are polished one by one. It takes most of their time.
_MOST_POLISHED = 64
# Nearer than this share of rounding, a second call to a clean simulator teaches nothing.
_REPEAT = 1e-2


def objective_of(criterion: Criterion) -> Objective:
    """The logarithm of a criterion, as a function of candidates and pending points."""

    def value(inputs: Tensor, pending: Tensor) -> Tensor:
        criterion.set_X_pending(pending)
        values = criterion(inputs)
        return values if criterion._log else values.clamp_min(1e-300).log()

    return value


class Search:
    """The candidates of one step. Where calls crash, each counts by its chance to run."""

    def __init__(self, step: Step, posterior: SetPosterior) -> None:
        self.posterior, self.stream, self._pending = posterior, step.stream, step.pending
        problem, calls = posterior.problem, step.observations
        self.dim, self._space = problem.dim, problem.input_space.to(posterior.device)
        self._taken = calls.X[calls.crashed] if step.repeatable else calls.X
        low, high = hull(posterior.nodes.values)
        self._origin, self._width = low, high - low
        self._free = low.new_tensor(problem.continuous).bool()

    def inputs(self, candidates: Tensor) -> Tensor:
        """The model's inputs for `... x C` candidates."""
        designs = self.posterior.design_at(candidates[..., : self.dim])
        values = torch.addcmul(self._origin, candidates[..., self.dim :], self._width)
        return self.posterior.problem.combine(designs, values)

    def candidates(self, doubtful: Tensor) -> Tensor:
        """The designs in doubt with their deciding nodes, others near them, and spread ones."""
        posterior, stream = self.posterior, self.stream
        unit = posterior.space.to_unit(doubtful)
        others = unit[stream.integers(len(unit), len(unit))]
        # On a line through two of them, between or beyond: a smooth model learns from afar.
        near = (unit + (others - unit) * 0.6 * stream.normal(len(unit), 1)).clamp(0, 1)
        near = near.where(self._free[: self.dim], others)
        spread = posterior.space.to_unit(posterior.spread(_SPREAD, stream))
        deciding = posterior.draw_deciding(doubtful, 2, stream)
        designs = torch.cat([torch.cat([unit, near])[: len(deciding)], unit, near, spread])
        others = stream.integers(len(posterior.nodes), len(designs) - len(deciding))
        values = torch.cat([deciding, posterior.nodes.values[others]])
        return torch.cat([designs, ((values - self._origin) / self._width).clamp(0, 1)], -1)

    def batch(
        self,
        objective: Objective,
        candidates: Tensor,
        q: int,
        screen: Objective | None = None,
        together: bool = False,
    ) -> Tensor:
        """`q x D` inputs that maximise `objective(inputs, pending)`, one after the other.

        Args:
            screen: a cheap stand-in for the objective, which shortlists and polishes candidates.
            together: whether the objective values a whole batch, which is then polished as one.
        """
        chosen, pending = candidates[:0], self._pending
        ranked = self._best(screen or objective, candidates, pending[:0], len(candidates))
        for _ in range(q):
            busy = torch.cat([pending, self.inputs(chosen)])
            # Points that are good alone, but not only the best: those crowd the pending ones.
            size = max(64, _RESCREENED // max(1, len(busy)))
            rank = torch.arange(len(ranked), device=ranked.device) + size / 4
            index = (self.stream.uniform(len(ranked)) * rank).argsort()[:size]
            pool = ranked[index] if len(busy) else ranked[:_SHORTLIST]
            if screen is not None:
                pool = self._best(screen, pool, busy, _SHORTLIST)
            best = self._best(objective, pool, busy, _POLISHED)
            if len(chosen) < _MOST_POLISHED:
                polished = self._polish(screen or objective, best[:, None], busy)[:, 0]
                best = self._best(objective, torch.cat([best, polished]), busy, 1)
            chosen = torch.cat([chosen, best[:1]])
        if together and 1 < q <= _MOST_TOGETHER:
            moved = self._polish(objective, chosen[None], pending)[0]
            inputs = self.inputs(moved)
            others = [torch.cat([pending, inputs[:i]]) for i in range(q)]
            if all(self._usable(moved[i, None], others[i]) for i in range(q)):
                chosen = moved
        return self.inputs(chosen)

    def _value(self, objective: Objective, candidates: Tensor, busy: Tensor) -> Tensor:
        inputs = self.inputs(candidates)
        values = objective(inputs, busy)
        if self.posterior.crashes is None:
            return values
        latent = ProcessPosterior(self.posterior.crashes, inputs)
        return values + log_cdf(-latent.mean * latent.variance.rsqrt()).sum((-2, -1))

    def _usable(self, candidates: Tensor, busy: Tensor) -> Tensor:
        usable = self.posterior.problem.allowed(self.posterior.design_at(candidates[:, : self.dim]))
        taken = torch.cat([self._taken, busy])
        return usable & (self._space.separation(self.inputs(candidates), taken) > _REPEAT).all(-1)

    def _best(self, objective: Objective, candidates: Tensor, busy: Tensor, count: int) -> Tensor:
        if (usable := self._usable(candidates, busy)).any():
            candidates = candidates[usable]
        values = self._value(objective, candidates[:, None], busy).nan_to_num(-torch.inf)
        return candidates[values.topk(min(count, len(values)))[1]]

    def _polish(self, objective: Objective, starts: Tensor, busy: Tensor) -> Tensor:
        """`b x q x C` candidates, moved uphill."""
        ends = torch.stack([starts * ~self._free, starts.where(~self._free, 1.0)])
        return maximise(
            partial(self._value, objective, busy=busy), starts, ends, _STEPS, _FLAT, _FIRST
        )
