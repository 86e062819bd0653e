"""Which limits make the boundary of a set, and which hold its best design back."""

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.optimum import Optimum
from botorch_feasible.estimate.search import rim
from botorch_feasible.posterior import SetPosterior

# Rays to the boundary: a limit that makes 1% of it is then seldom overlooked.
_RAYS = 384
# A limit binds a design if a move of about this share of the box crosses it.
_STEP = 0.004


def broken_limit(posterior: SetPosterior, designs: Tensor) -> tuple[list[str], Tensor]:
    """The limits in words, and for each design the index of the one that it does worst on."""
    labels = posterior.problem.face_labels + ["failing calls"] * (posterior.crashes is not None)
    return labels, posterior.faces.worst(posterior.deciding_outputs(designs))


def boundary_shares(estimator: Estimator) -> dict[str, float]:
    """Of random rays that leave a set, the share that each limit stops. Empty if none leaves."""
    assessment, posterior = estimator.assessment, estimator.assessment.posterior
    beyond = posterior.space.from_unit(rim(estimator.sample, _RAYS, assessment.stream(13))[1])
    return _shares(posterior, beyond)


def binding(optimum: Optimum, design: Tensor) -> list[str]:
    """The limits that stand in the way of cheaper designs next to this one."""
    coarse, fine, stream = optimum.coarse, optimum.posterior, optimum.stream(13)
    space = coarse.space
    # A discrete input takes one step, or none.
    steps = [1 / len(space.discrete[j]) if j in space.discrete else _STEP for j in range(space.dim)]
    moves = stream.normal(_RAYS, space.dim) * (stream.uniform(_RAYS, space.dim) < 0.5)
    near = space.from_unit((space.to_unit(design) + moves * design.new_tensor(steps)).clamp(0, 1))
    costs = coarse.costs.moments(torch.cat([design[None], near]))[0]
    if len(near := near[costs[1:] < costs[0]]) == 0:
        return []
    barred = ~coarse.problem.allowed(near) | ~optimum.promises(near)
    shares = _shares(fine, near[barred])
    return sorted((label for label in shares if shares[label] > 0), key=lambda own: -shares[own])


def _shares(posterior: SetPosterior, beyond: Tensor) -> dict[str, float]:
    if len(beyond) == 0:
        return {}
    labels, cause = broken_limit(posterior, beyond)
    if posterior.problem.constraint is not None:
        cause[~posterior.problem.allowed(beyond)] = len(labels)
        labels.append("the known constraint")
    shares = cause.bincount(minlength=len(labels)) / len(cause)
    return dict(zip(labels, shares.tolist(), strict=True))
