"""Which limits make the boundary of a set."""

from torch import Tensor

from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.search import rim
from botorch_feasible.posterior import SetPosterior

# Rays to the boundary: a limit that makes 1% of it is then seldom overlooked.
_RAYS = 384


def broken_limit(posterior: SetPosterior, designs: Tensor) -> tuple[list[str], Tensor]:
    """The limits in words, and for each design the index of the one that it does worst on."""
    labels = posterior.problem.face_labels + ["failing calls"] * (posterior.crashes is not None)
    return labels, posterior.faces.worst(posterior.deciding_outputs(designs))


def boundary_shares(estimator: Estimator) -> dict[str, float]:
    """Of random rays that leave a set, the share that each limit stops. Empty if none leaves."""
    assessment, posterior = estimator.assessment, estimator.assessment.posterior
    beyond = posterior.space.from_unit(rim(estimator.sample, _RAYS, assessment.stream(13))[1])
    if len(beyond) == 0:
        return {}
    labels, cause = broken_limit(posterior, beyond)
    if posterior.problem.constraint is not None:
        cause[~posterior.problem.allowed(beyond)] = len(labels)
        labels.append("the known constraint")
    shares = cause.bincount(minlength=len(labels)) / len(cause)
    return dict(zip(labels, shares.tolist(), strict=True))
