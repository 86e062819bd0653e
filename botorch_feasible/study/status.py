"""Where a study stands, for someone who drives it by hand: in figures, and in words."""

import math
from collections.abc import Sequence
from typing import Any

from botorch_feasible.estimate import Estimate
from botorch_feasible.study.study import Study

# A line names no more calls than this.
_LISTED = 20


class Status:
    """Until each output has a result, it says why there is no estimate."""

    def __init__(self, study: Study) -> None:
        self._study, self._reason = study, study.conclude()
        try:
            self._estimate: Estimate | RuntimeError = study.estimate()
        except RuntimeError as error:
            self._estimate = error

    def figures(self) -> dict[str, Any]:
        """For JSON, with None for what is unknown or infinite."""
        study = self._study
        counts = {"calls": len(study.ids), "pending": len(study.pending_ids)}
        counts |= {"failed": len(study.failures), "retracted": len(study.retracted)}
        figures = {n: getattr(self._estimate, n, math.nan) for n in ("volume", "expected_error")}
        if study.objective and isinstance(self._estimate, Estimate):
            figures["objective"], figures["still_to_gain"] = self._estimate.headline
        return {
            **counts,
            **{name: value if math.isfinite(value) else None for name, value in figures.items()},
            "stop_reason": self._reason,
            "suspects": study.suspects,
            "pending_ids": study.pending_ids,
            "specification": study.problem.specification,
            "seed": study.seed,
        }

    def progress(self) -> str:
        """What has failed, what is suspect, what is pending, and whether the study may stop."""
        study, retracted = self._study, set(self._study.retracted)
        pending = [f"id {own}" for own in study.pending_ids]
        why = "not while rows are pending" if pending else "not yet, it needs more calls"
        facts = {
            "Calls": len(study.ids),
            "Failed": self._calls([i for i in study.failures if i not in retracted]),
            "Suspect": self._calls(study.suspects),
            "Pending": _counted(pending),
            "May stop": f"yes, {self._reason}" if self._reason else why,
        }
        return "\n".join(f"{label}: {fact}" for label, fact in facts.items())

    def __str__(self) -> str:
        return f"{self._estimate}\n\n{self.progress()}"

    def _calls(self, indices: Sequence[int]) -> str:
        ids = self._study.ids
        return _counted([f"id {ids[i]}" if ids[i] else f"call {i}" for i in indices])


def _counted(names: Sequence[str]) -> str:
    more = ", ..." * (len(names) > _LISTED)
    return f"{len(names)} ({', '.join(names[:_LISTED])}{more})" if names else "none"
