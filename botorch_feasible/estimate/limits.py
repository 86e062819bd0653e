"""Which limits make the boundary of a set."""

from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.band import hidden_width
from botorch_feasible.estimate.search import rim

# Rays to the boundary: a limit that makes 1% of it is then seldom overlooked.
_RAYS = 384


def boundary_shares(estimator: Estimator) -> dict[str, float]:
    """Of random rays that leave a set, the share that each limit stops. Empty if none leaves."""
    assessment, posterior = estimator.assessment, estimator.assessment.posterior
    beyond = posterior.space.from_unit(rim(estimator.sample, _RAYS, assessment.stream(13))[1])
    if len(beyond) == 0:
        return {}
    labels, cause = (
        posterior.problem.face_labels,
        posterior.faces.worst(posterior.deciding_outputs(beyond)),
    )
    if posterior.hidden is not None:
        crashing = posterior.hidden.margin(beyond).depth() < hidden_width(estimator.level or 0.0)
        cause[crashing] = len(labels)
    if posterior.crashes is not None:
        labels.append("failing calls")
    if posterior.problem.constraint is not None:
        cause[~posterior.problem.allowed(beyond)] = len(labels)
        labels.append("the known constraint")
    shares = cause.bincount(minlength=len(labels)) / len(cause)
    return dict(zip(labels, shares.tolist(), strict=True))
