"""When a study may stop."""

from typing import Any

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.strategies.step import Knowledge

_STREAK = 3
_EVIDENCE = 12.0


class StopRule:
    def __init__(self, notes: list[Any] | None = None) -> None:
        self.notes = notes or []

    def judge(
        self, calls: int, knowledge: Knowledge, assessment: Assessment, tolerance: float
    ) -> str | None:
        found = knowledge.survey
        if not self.notes or self.notes[-1][0] < calls:
            self.notes = [*self.notes[-_STREAK:], [calls, min(found.error, 1e9), found.evidence]]
        last = self.notes[-_STREAK:]
        if len(last) < _STREAK:
            return None
        if all(note[2] > _EVIDENCE for note in last):
            return "empty"
        if all(note[1] < tolerance for note in last) and assessment.expected_error < tolerance:
            return "converged"
        return None
