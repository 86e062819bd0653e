"""Problems with only so many rows: none is simulated twice for nothing, and they can run out."""

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.problems.observations import firsts
from botorch_feasible.sampling import farthest
from botorch_feasible.strategies import Step
from botorch_feasible.strategies.filling import random_inputs

# Rows that are drawn where they are too many to list. If none of them is new, none is taken to be.
_DRAWN = 2**15
# So many nearly always show that some are left.
_GLANCE = 64
# A share of the box in doubt that is as good as none.
_SETTLED = 1e-6


def runs_out(step: Step) -> bool:
    """Whether a study can come to have nothing left to ask."""
    return step.problem.finite and not step.repeatable


def last_word(assessment: Assessment, tolerance: float) -> str:
    """Why a study ends that has nothing left to ask. Its model may leave the set in doubt."""
    volume = assessment.sample.volume
    if assessment.deviation > max(tolerance * volume, _SETTLED):
        return "exhausted"
    return "converged" if volume > 0 else "empty"


def without_repeats(step: Step, inputs: Tensor) -> Tensor:
    """The new ones among these inputs, then others in place of the rest, as far as any are left."""
    new = _new(step, inputs)
    if len(new) == len(inputs):
        return new
    step = step.adding(new)
    spare, space = _new(step, _rows(step)), step.problem.input_space.to(inputs.device)
    if count := min(len(inputs) - len(new), len(spare)):
        new = torch.cat(
            [new, spare[farthest(space.to_unit(spare), space.to_unit(step.taken), count)]]
        )
    return new


def is_spent(step: Step) -> bool:
    """Whether every row is told or pending."""
    some = random_inputs(step.problem, _GLANCE, step.stream)
    return len(_new(step, some)) == 0 and len(_new(step, _rows(step))) == 0


def _rows(step: Step) -> Tensor:
    """Inputs that can be simulated; all of them, if the problem has few."""
    problem, stream, uncertainty = step.problem, step.stream, step.problem.uncertainty
    listed = 1 if uncertainty is None else len(uncertainty.listed or range(_DRAWN + 1))
    every = problem.every_design(stream)
    if every is None or len(designs := every[0]) * listed > _DRAWN:
        return random_inputs(problem, _DRAWN, stream)
    if uncertainty is None:
        return designs
    return problem.combine(
        designs[:, None], uncertainty.nodes(listed, stream.device).values
    ).flatten(0, 1)


def _new(step: Step, inputs: Tensor) -> Tensor:
    """Each once, in order. A call counts as made if it gave every output, or crashed twice."""
    calls = step.observations
    crashed, times = calls.X[calls.crashed].unique(dim=0, return_counts=True)
    whole = torch.logical_or(*calls.verdicts(step.problem.feasible))
    taken = torch.cat([calls.X[whole], crashed[times > 1], step.pending])
    group = torch.cat([taken, inputs]).unique(dim=0, return_inverse=True)[1]
    return inputs[(firsts(group) == torch.arange(len(group), device=group.device))[len(taken) :]]
