"""Which limits make the boundary of a set."""

from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.search import rim

# Rays to the boundary: a limit that makes 1% of it is then seldom overlooked.
_RAYS = 384


def boundary_shares(estimator: Estimator) -> dict[str, float]:
    """Of random rays that leave a set, the share that each limit stops. Empty if none leaves."""
    assessment, posterior = estimator.assessment, estimator.assessment.posterior
    beyond = posterior.space.from_unit(rim(estimator.sample, _RAYS, assessment.stream(13))[1])
    if len(beyond) == 0:
        return {}
    labels = posterior.problem.face_labels
    cause = posterior.faces.worst(posterior.deciding_outputs(beyond))
    if posterior.crashes is not None:
        labels.append("failing calls")
    if posterior.problem.constraint is not None:
        cause[~posterior.problem.allowed(beyond)] = len(labels)
        labels.append("the known constraint")
    shares = cause.bincount(minlength=len(labels)) / len(cause)
    return dict(zip(labels, shares.tolist(), strict=True))
