"""When a study may stop, and which of its calls are audits.

One confident step is never enough. The rough figures must hold over some calls of the strategy's,
and then over some of the audit's; "empty" needs far more.
"""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.models.calibration import WILDEST
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.integration import SURELY_EMPTY
from botorch_feasible.problems import Observations
from botorch_feasible.study.strays import outside

# Calls over which the expected error must stay under the tolerance, and be borne out. A kernel with
# many parameters can be lucky for two or three.
_CONFIRMING = 4
# That is on average; the rough figure scatters, so each one may be so many times larger.
_SCATTER = 2.0
# A result may fall so many of the fit's standard deviations from its prediction without question.
_PLAUSIBLE = 3.0
# With no boundary in sight: calls per input, and at least so many, before any early stop...
_BLIND_PER_INPUT, _BLIND_LEAST = 15, 20
# ...and calls per input over which every design must stay far from the set.
_EMPTY_PER_INPUT = 3
# A set that leaves less of the box than this has shown no boundary either.
_SLIVER = 1e-3
# Audits in a row that must bear the model out.
_AUDITS = 2
# So many chosen results cover as much of the box as one that no criterion chose.
_CHOSEN_PER_SPREAD = 8
# A result further outside the box, in its widths, covers none of it.
_NEAR = 0.05
# One chosen call in so many is an audit in any case; one in two under this expected error.
_EVERY, _IDLE = 16, 1e-4


class Check(NamedTuple):
    """A study's rough figures after so many calls: those of `SetPosterior.points`."""

    calls: int
    volume: float
    error: float
    evidence: float
    objective: float = math.nan  # of the best design, if one is sought and known


class Standing:
    """How near a study of these `calls` is to a stop, at the last of its `checks`.

    Attributes:
        claim: what the rough figures now say: "converged", "empty" or None.
        unconfirmed, owed: the calls of the strategy's, and the audits, that must still bear it out.
    """

    def __init__(
        self,
        checks: Sequence[Check],
        calls: Observations,
        posterior: SetPosterior,
        tolerance: float,
    ) -> None:
        self._now, self._calls, self._posterior = checks[-1], calls, posterior
        self._tolerance, self.claim = tolerance, None
        start, span = len(calls), _CONFIRMING
        if tolerance > 0 and self._now.evidence > SURELY_EMPTY:
            start = _since(checks, lambda check: check.evidence > SURELY_EMPTY)
            self.claim, span = "empty", _EMPTY_PER_INPUT * (calls.X.shape[1] + 1)
        elif self._now.error < tolerance:
            start = _since(checks, lambda check: check.error < _SCATTER * tolerance)
            last = recent_errors(checks, len(calls))
            self.claim = "converged" if fmean(last) < tolerance else None
        foreseen = (posterior.misses(calls) <= _PLAUSIBLE).all(-1)
        # A crash confirms nothing, and is a surprise unless crashes have a pattern.
        audits = calls.audit & ~(calls.crashed & (posterior.crashes is not None))
        passed = int(foreseen[start:][audits[start:]].flip(0).cumprod(0).sum())
        confirming = (~calls.audit | (self.claim == "empty"))[start:]
        self.unconfirmed = max(0, span - int(confirming.sum()))
        near = calls.answered & (outside(posterior.problem, calls.X) < _NEAR)
        unchosen = near & calls.predicted.isnan().all(-1)
        spread = int((unchosen | (near & calls.audit & foreseen)).sum())
        spread += (int(near.sum()) - spread) // _CHOSEN_PER_SPREAD
        self.owed = max(0, _AUDITS - passed, posterior.least_spread - spread)

    def audits(self, q: int, pending: int, auditing: int) -> int:
        """How many of the next q calls are audits, with so many `pending`, `auditing` of them."""
        calls = self._calls
        chosen = int((~calls.predicted.isnan().all(-1)).sum()) + pending + q
        due = chosen // _EVERY - int(calls.audit.sum()) - auditing
        if self._now.error < _IDLE or self._now.evidence > SURELY_EMPTY:
            due = max(due, (q + (len(calls) + pending) % 2) // 2)
        if self.claim:
            room = q - max(0, self.unconfirmed - (pending - auditing))
            due = max(due, min(self.owed - auditing, room))
        return min(q, max(0, due))

    def stop_reason(self, data: Observations, assessment: Assessment) -> str | None:
        """Why to stop, if at all, given the data that the model saw."""
        if self.claim is None or self.unconfirmed or self.owed:
            return None
        blind = self._now.volume == 0 or self._now.volume > 1 - _SLIVER
        if blind and len(data) < max(_BLIND_LEAST, _BLIND_PER_INPUT * data.X.shape[1]):
            return None
        # Outputs that never varied say nothing of how they might.
        if not data.varied(self._posterior.outputs).any():
            return None
        misses = self._posterior.misses(data[~data.audit & ~data.scores.isnan().all(-1)])
        misses = misses[-_CONFIRMING:].clamp(max=WILDEST)
        miss = max(misses[misses > _PLAUSIBLE].tolist(), default=1.0)
        if self.claim == "empty":
            sure = miss == 1 and assessment.sample.volume == assessment.blind == 0
            return "empty" if sure else None
        # After a miss, the error must be small enough to survive one of that size.
        return "converged" if assessment.expected_error < self._tolerance / miss else None


def recent_errors(checks: Sequence[Check], calls: int) -> list[float]:
    """Those that must confirm a claim after so many calls."""
    return [check.error for check in checks if check.calls >= calls - _CONFIRMING]


def _since(checks: Sequence[Check], holds: Callable[[Check], bool]) -> int:
    """The number of calls from which on all checks hold; the last one does."""
    return min(check.calls for check in takewhile(holds, reversed(checks)))
