"""When a study may stop. One confident step is never enough, and "empty" needs far more."""

import math
from typing import Any, NamedTuple

import torch

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.strategies.step import SURELY_EMPTY, Knowledge

# Calls over which the expected error must stay under the tolerance, and be borne out.
_CONFIRMING = 2
# A result may fall so many of the fit's standard deviations from its prediction without question.
_SURPRISING = 3.0
# With no boundary in sight: calls per input, and at least so many, before any early stop...
_BLIND_PER_INPUT, _BLIND_LEAST = 15, 20
# ...and calls per input over which every design must stay far from the set.
_EMPTY_PER_INPUT = 3
# A set that leaves less of the box than this has shown no boundary either.
_SLIVER = 1e-3


class _Check(NamedTuple):
    calls: int
    error: float
    evidence: float


class StopRule:
    """Judges a study after each result.

    Attributes:
        notes: the recent checks, as JSON, so that a resumed study stops where it would have.
    """

    def __init__(self, notes: list[Any] | None = None) -> None:
        self.notes = notes or []

    def judge(
        self,
        calls: int,
        knowledge: Knowledge,
        assessment: Assessment,
        surprises: list[list[float]],
        tolerance: float,
    ) -> str | None:
        """The reason to stop after so many calls: "converged", "empty", or None.

        Args:
            surprises: squared errors of the newest predictions, as `calibration.surprises` gives.
        """
        found, model, inputs = knowledge.survey, knowledge.model, knowledge.problem.input_space.dim
        span = _EMPTY_PER_INPUT * (inputs + 1)
        if not self.notes or self.notes[-1][0] < calls:
            check = [calls, min(_quick_error(knowledge), 1e9), min(found.evidence, 1e9)]
            self.notes = [*map(list, self._since(calls - span, whole=False)), check]
        newest = model.calibration.new_tensor(surprises[-_CONFIRMING:]).view(-1, model.num_outputs)
        misses = newest[:, knowledge.belief.outputs].sqrt().flatten().tolist()
        surprise = max([miss for miss in misses if miss > _SURPRISING], default=1.0)
        blind = found.volume == 0 or found.volume > 1 - _SLIVER
        if blind and len(model.train_X) < max(_BLIND_LEAST, _BLIND_PER_INPUT * inputs):
            return None
        checks = self._since(calls - span)
        if checks and surprise == 1 and all(check.evidence > SURELY_EMPTY for check in checks):
            # Outputs that never varied say nothing of how they might.
            varied = (model.train_Y != model.train_Y[0]).any(0)[knowledge.belief.outputs].any()
            return "empty" if varied and assessment.cloud.volume == 0 else None
        checks = self._since(calls - _CONFIRMING)
        # After a surprise, the error must be small enough to survive one of that size.
        if checks and all(check.error < tolerance for check in checks):
            tolerance /= surprise
            return "converged" if assessment.expected_error < tolerance else None
        return None

    def _since(self, calls: int, whole: bool = True) -> list[_Check]:
        """The checks from the last one at or before `calls`; if `whole`, none without that one."""
        checks = [_Check(*note) for note in self.notes]
        earlier = sum(check.calls <= calls for check in checks)
        return [] if whole and not earlier else checks[max(earlier - 1, 0) :]


def _quick_error(knowledge: Knowledge) -> float:
    """The expected error by the margin, which unlike the walk's averages over a level set."""
    found = knowledge.survey
    if found.volume == 0:
        return math.inf
    if knowledge.gate is not None:
        return found.error
    wrong = torch.minimum(*knowledge.belief.margin(found.points).log_probability()).exp()
    return float(found.weights @ wrong) / found.volume
