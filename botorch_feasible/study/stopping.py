"""When a study may stop. One confident step is never enough, and "empty" needs far more."""

from collections.abc import Sequence
from typing import NamedTuple

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.models.calibration import WILDEST
from botorch_feasible.posterior.integration import SURELY_EMPTY
from botorch_feasible.problems import Observations

# Calls over which the expected error must stay under the tolerance, and be borne out. A kernel with
# many parameters can be lucky for two or three.
_CONFIRMING = 4
# A result may fall so many of the fit's standard deviations from its prediction without question.
_PLAUSIBLE = 3.0
# With no boundary in sight: calls per input, and at least so many, before any early stop...
_BLIND_PER_INPUT, _BLIND_LEAST = 15, 20
# ...and calls per input over which every design must stay far from the set.
_EMPTY_PER_INPUT = 3
# A set that leaves less of the box than this has shown no boundary either.
_SLIVER = 1e-3


class Check(NamedTuple):
    """A study's rough figures after so many calls: those of `SetPosterior.points`."""

    calls: int
    volume: float
    error: float
    evidence: float


def stop_reason(
    checks: Sequence[Check], data: Observations, assessment: Assessment, tolerance: float
) -> str | None:
    """Why to stop at the last of the checks, if at all, given the data that the model saw."""
    now, inputs, outputs = checks[-1], data.X.shape[1], assessment.coarse.outputs
    blind = now.volume == 0 or now.volume > 1 - _SLIVER
    if blind and len(data) < max(_BLIND_LEAST, _BLIND_PER_INPUT * inputs):
        return None
    # Outputs that never varied say nothing of how they might.
    if not data.varied(outputs).any():
        return None
    errors = data.prediction_errors[-_CONFIRMING:, outputs].abs().clamp(max=WILDEST)
    miss = max(errors[errors > _PLAUSIBLE].tolist(), default=1.0)
    span = _over(checks, _EMPTY_PER_INPUT * (inputs + 1))
    if span and miss == 1 and all(check.evidence > SURELY_EMPTY for check in span):
        return "empty" if assessment.sample.volume == 0 else None
    span = _over(checks, _CONFIRMING)
    if span and all(check.error < tolerance for check in span):
        # After a miss, the error must be small enough to survive one of that size.
        return "converged" if assessment.expected_error < tolerance / miss else None
    return None


def _over(checks: Sequence[Check], calls: int) -> Sequence[Check]:
    """The checks that cover the last so many calls; none if they do not reach back so far."""
    earlier = sum(check.calls <= checks[-1].calls - calls for check in checks)
    return checks[earlier - 1 :] if earlier else []
