"""Maximising a criterion: screen many candidates, polish the best, and build a batch greedily.

A *candidate* is a nominal design and, if there are uncertain inputs, the values of a node, scaled
to the unit cube. Known constraints see the design, and listed scenarios stay as they are.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.acquisition.base import Criterion
from botorch_feasible.inference import Belief, NodalBelief, QuantileBelief
from botorch_feasible.models.posterior import ProcessPosterior
from botorch_feasible.numerics.normal import log_cdf
from botorch_feasible.numerics.optimize import ascend
from botorch_feasible.problems.box import hull
from botorch_feasible.sampling.doubt import allowed_start, room
from botorch_feasible.strategies.step import Step

# From `b x q x D` inputs and `m x D` pending ones, to b values.
Objective = Callable[[Tensor, Tensor], Tensor]

# Space-filling candidates, besides three for each design in doubt.
_SPREAD = 256
# Candidates that are polished, evaluations for it, and the gain in the logarithm that ends it.
_POLISHED, _STEPS, _FLAT = 3, 14, 2e-3
# Candidates scored again with pending points, times those points: keeps large batches affordable.
_RESCREENED = 384
# Candidates that a costly criterion scores, after a cheap one has ranked them all.
_SHORTLIST = 32
# A larger batch is not polished jointly: each of its points matters too little.
_MOST_JOINT = 12
# Nearer than this in the unit cube, a second call to a clean simulator teaches nothing.
_REPEAT = 1e-6


def objective_of(criterion: Criterion) -> Objective:
    """The logarithm of a criterion, as a function of candidates and pending points."""

    def value(inputs: Tensor, pending: Tensor) -> Tensor:
        criterion.set_X_pending(pending)
        values = criterion(inputs)
        return values if criterion._log else values.clamp_min(1e-300).log()

    return value


class Search:
    """The candidates of one step, for the problem that `belief` is about.

    Args:
        wary: whether a candidate is worth less where calls tend to fail.
    """

    def __init__(self, step: Step, belief: Belief, wary: bool = True) -> None:
        self.belief, self.stream, self.dim = belief, step.stream, belief.problem.dim
        self._to_unit = belief.problem.input_space.to(belief.device).to_unit
        knowledge, self._pending = step.learn(), step.pending
        self._failures = knowledge.failures if wary else None
        # Only a noisy simulator is worth calling twice at one point.
        failed = step.outputs.isnan().any(-1)
        self._taken = self._to_unit(step.inputs[failed] if knowledge.model.noisy else step.inputs)
        free = [True] * self.dim
        if isinstance(belief, NodalBelief):
            low, high = hull(belief.nodes.values)
            self._origin, self._width = low, high - low
            free += belief.uncertainty.continuous
        self._free = torch.tensor(free, device=belief.device)

    def inputs(self, candidates: Tensor) -> Tensor:
        """The model's inputs for `... x C` candidates."""
        designs = self.belief.space.from_unit(candidates[..., : self.dim])
        if not isinstance(self.belief, NodalBelief):
            return designs
        values = torch.addcmul(self._origin, candidates[..., self.dim :], self._width)
        return self.belief.uncertainty.combine(designs, values)

    def candidates(self, doubtful: Tensor) -> Tensor:
        """The designs in doubt with their deciding nodes, others near them, and spread ones."""
        belief, stream = self.belief, self.stream
        unit = belief.space.to_unit(doubtful)
        others = unit[stream.integers(len(unit), len(unit))]
        # On a line through two of them, between or beyond: a smooth model learns from afar.
        near = (unit + (others - unit) * 0.6 * stream.normal(len(unit), 1)).clamp(0, 1)
        spread = allowed_start(belief, _SPREAD * room(belief.device), stream)[0]
        designs = torch.cat([unit, near, spread])
        if not isinstance(belief, NodalBelief):
            return designs
        index = stream.integers(len(belief.nodes), len(designs))
        if isinstance(belief, QuantileBelief):
            deciding, _, shares, _ = belief.deciding_nodes(doubtful)
            noise = stream.uniform(2, *shares.shape).log()
            picked = deciding.expand(2, -1, -1).gather(-1, (noise / shares).argmax(-1, True))
            designs = torch.cat([unit, near, designs])
            index = torch.cat([picked.reshape(-1), index])
        return torch.cat([designs, (belief.nodes.values[index] - self._origin) / self._width], -1)

    def batch(
        self,
        objective: Objective,
        candidates: Tensor,
        q: int,
        *,
        screen: Objective | None = None,
        polish: Objective | None = None,
        jointly: bool = False,
    ) -> Tensor:
        """`q x D` inputs that maximise `objective(inputs, pending)`, one after the other.

        Args:
            screen: a cheap stand-in that shortlists candidates for the objective.
            polish: what gradients climb, if not the objective.
            jointly: whether the objective values a whole batch, which is then polished as one.
        """
        chosen, pending = candidates[:0], self._pending
        ranked = self._best(screen or objective, candidates, pending[:0], len(candidates))
        for _ in range(q):
            busy = torch.cat([pending, self.inputs(chosen)])
            # Points that are good alone, but not only the best: those crowd the pending ones.
            size = max(64, _RESCREENED * room(self.belief.device) // max(1, len(busy)))
            rank = torch.arange(len(ranked), device=ranked.device) + size / 4
            index = (self.stream.uniform(len(ranked)) * rank).argsort()[:size]
            pool = ranked[index] if len(busy) else ranked[:_SHORTLIST]
            if screen is not None:
                pool = self._best(screen, pool, busy, _SHORTLIST)
            starts = self._best(objective, pool, busy, _POLISHED)
            polished = self._polish(polish or objective, starts[:, None], busy)[:, 0]
            best = self._best(objective, torch.cat([starts, polished]), busy, 1)
            chosen = torch.cat([chosen, best])
        if jointly and 1 < q <= _MOST_JOINT:
            moved = self._polish(objective, chosen[None], pending)[0]
            inputs = self.inputs(moved)
            others = [torch.cat([pending, inputs[:i]]) for i in range(q)]
            if all(self._usable(moved[i, None], others[i]) for i in range(q)):
                chosen = moved
        return self.inputs(chosen)

    def _value(self, objective: Objective, candidates: Tensor, busy: Tensor) -> Tensor:
        inputs = self.inputs(candidates)
        values = objective(inputs, busy)
        if self._failures is None:
            return values
        latent = ProcessPosterior(*self._failures.conditioned, inputs, False)
        return values + log_cdf(-latent.mean * latent.variance.rsqrt()).sum((-2, -1))

    def _usable(self, candidates: Tensor, busy: Tensor) -> Tensor:
        usable = self.belief.problem.allowed(self.belief.space.from_unit(candidates[:, : self.dim]))
        taken = torch.cat([self._taken, self._to_unit(busy)])
        if len(taken) == 0:
            return usable
        distance = torch.cdist(self._to_unit(self.inputs(candidates)), taken, p=torch.inf)
        return usable & (distance.amin(-1) > _REPEAT)

    def _best(self, objective: Objective, candidates: Tensor, busy: Tensor, count: int) -> Tensor:
        if (usable := self._usable(candidates, busy)).any():
            candidates = candidates[usable]
        values = self._value(objective, candidates[:, None], busy).nan_to_num(-torch.inf)
        return candidates[values.topk(min(count, len(values)))[1]]

    def _polish(self, objective: Objective, starts: Tensor, busy: Tensor) -> Tensor:
        """`b x q x C` candidates, moved uphill."""
        # L-BFGS-B takes a first step of length 1, which would leave a small set far behind.
        scale = 0.05
        ends = torch.stack([-starts, 1 - starts]) * self._free / scale

        def value(shift: Tensor) -> Tensor:
            return self._value(objective, starts + scale * shift, busy)

        shift = ascend(value, torch.zeros_like(starts), ends, _STEPS, _FLAT)
        return (starts + scale * shift).clamp(0, 1)
