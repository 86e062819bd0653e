"""Which limits decide: at one design, and over the boundary of a set."""

import torch
from torch import Tensor

from botorch_feasible.estimate.caution import gate_width
from botorch_feasible.estimate.estimators import Estimator
from botorch_feasible.estimate.search import rim
from botorch_feasible.inference import Belief
from botorch_feasible.problems import Problem

# Rays to the boundary: a limit that makes 1% of it is then seldom overlooked.
_RAYS = 384


def deciding_faces(belief: Belief, designs: Tensor) -> tuple[Tensor, Tensor]:
    """For each design, the face that it does worst on, and its miss in the output's units."""
    means = belief.deciding_outputs(designs)
    faces = belief.region.faces
    excess = torch.stack([sign * (means[:, i] - limit) for i, sign, limit in faces], dim=-1)
    face = (excess * belief.faces.rate[[i for i, _, _ in faces]]).argmax(-1, keepdim=True)
    miss = excess.gather(-1, face)[:, 0]
    return face[:, 0], -miss if belief.region.complement else miss


def face_labels(problem: Problem) -> list[str]:
    """Each face as the inequality that a good design meets there, such as "mass <= 3"."""
    region, labels = problem.feasible, []
    for output, sign, limit in region.faces:
        relation = "<=" if (sign > 0) != region.complement else ">="
        labels.append(f"{problem.output_names[output]} {relation} {limit:g}")
    return labels


def boundary_shares(estimator: Estimator) -> dict[str, float]:
    """Of random rays that leave a set, the share that each limit stops. Empty if none leaves."""
    assessment, belief = estimator.assessment, estimator.assessment.belief
    beyond = belief.space.from_unit(rim(estimator.cloud, _RAYS, assessment.stream(13))[1])
    if len(beyond) == 0:
        return {}
    labels, cause = face_labels(belief.problem), deciding_faces(belief, beyond)[0]
    if assessment.gate is not None:
        failing = assessment.gate.margin(beyond).depth() < gate_width(estimator.level or 0.0)
        cause[failing] = len(labels)
        labels.append("failing calls")
    if belief.problem.constraint is not None:
        cause[~belief.problem.allowed(beyond)] = len(labels)
        labels.append("the known constraint")
    shares = cause.bincount(minlength=len(labels)) / len(cause)
    return dict(zip(labels, shares.tolist(), strict=True))
