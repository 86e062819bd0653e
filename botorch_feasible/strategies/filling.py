"""Space-filling inputs that can be simulated: allowed designs, and listed scenarios."""

from functools import lru_cache

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Problem
from botorch_feasible.sampling import farthest, maximin_latin_hypercube
from botorch_feasible.strategies.step import Step

# Spare points per point wanted, among which the farthest are taken.
_SPARES = 16


@lru_cache(maxsize=8)
def _hypercube(size: int, dim: int, seed: int) -> Tensor:
    # On the CPU, so that a study has the same initial design on every device.
    return maximin_latin_hypercube(size, dim, Stream(CPU, seed))


def random_inputs(problem: Problem, count: int, stream: Stream) -> Tensor:
    """`count` model inputs, drawn at random among the allowed ones."""
    unit = stream.uniform(count, problem.unit_dim)
    if problem.constraint is not None:
        unit[:, : problem.dim] = problem.constraint.sample(count, stream)[0]
    return problem.spread(unit)


def fill(step: Step, count: int) -> Tensor:
    """`count` model inputs far from those taken: first the study's Latin hypercube, then others."""
    problem, taken = step.problem, step.taken
    if count == 0:
        return taken[:0]
    space = problem.input_space.to(taken.device)
    hypercube = _hypercube(step.n_initial, problem.unit_dim, step.seed)
    unused, to_unit = problem.spread(hypercube.to(taken.device)), space.to_unit
    if len(taken) and len(unused):
        unused = unused[space.separation(unused, taken).amin(-1) > 1]
    chosen = unused
    if len(unused) > count:
        chosen = unused[farthest(to_unit(unused), to_unit(taken), count)]
    if missing := count - len(chosen):
        spares = random_inputs(problem, _SPARES * max(missing, 4), step.stream)
        before = to_unit(torch.cat([taken, chosen]))
        chosen = torch.cat([chosen, spares[farthest(to_unit(spares), before, missing)]])
    return chosen
