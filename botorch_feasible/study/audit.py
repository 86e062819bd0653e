"""Calls that test a model where it is sure, since its own choices only test the boundary it knows.

Each goes into the widest gap among the calls: some within the set, where a violation would break a
promise, and more anywhere in the box, where a part of the set could be missed. The uncertain inputs
go into a gap of their own, as far out in the law as a failure would matter. A gap counts more
beside a result that surprises the model, since that may be the foot of a narrow peak.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.sampling.gaps import best_cover
from botorch_feasible.strategies import Step

# Designs and nodes among which gaps are sought, at a cost of their square.
_CLOUD = 512
# For a mean, the outermost of so many nodes join them.
_FAR = 2**14
# Nodes count alike, but for those that stand for less than so many times alpha, all together.
_MATTERS = 5.0
# A crash that nothing explains is as surprising as a result so many standard deviations off.
_CRASH = 5.0
# One audit in so many is kept within the set, however small it is.
_INSIDE = 3


def audit_inputs(step: Step, made: int, count: int) -> Tensor:
    """`count x D` inputs, after so many were `made`."""
    for turn in range(made, made + count):
        urgency = _urgency(step)
        design = _design(step, urgency, inside=turn % _INSIDE == 0)
        step = step.adding(step.problem.combine(design, _node(step, urgency))[None])
    return step.pending[-count:]


def _urgency(step: Step) -> Tensor:
    """For each call, told or pending, the square of its surprise; at least 1."""
    posterior, calls = step.posterior, step.observations
    scores = posterior.kriging.surprise(calls.X[:, : posterior.kriging.width])
    scores[calls.crashed] = _CRASH if posterior.crashes is None else 1.0
    return pad(scores.square().clamp_min(1.0), (0, len(step.pending)), value=1.0)


def _design(step: Step, urgency: Tensor, inside: bool) -> Tensor:
    (cloud, weights), space = (
        step.posterior.to_audit(inside, _CLOUD, step.stream),
        step.posterior.space,
    )
    taken = space.to_unit(step.taken[:, : space.dim])
    return cloud[best_cover(space.to_unit(cloud), weights, taken, urgency)]


def _node(step: Step, urgency: Tensor) -> Tensor:
    if (uncertainty := step.problem.uncertainty) is None:
        return urgency[:0]
    nodes, seen = uncertainty.nodes(_CLOUD, urgency.device), step.taken[:, step.problem.dim :]
    values, weights = nodes.values, nodes.weights
    if uncertainty.alpha is None:
        # The far end of a heavy tail can carry much of a mean.
        far = uncertainty.nodes(_FAR, urgency.device)
        ends = torch.cat([far.values.argmin(0), far.values.argmax(0)])
        values = torch.cat([values, far.values[ends]])
        weights = torch.cat([weights, far.weights[ends]])
    elif uncertainty.alpha > 0:
        weights = weights.clamp(max=_MATTERS * uncertainty.alpha / len(nodes))
    # A call tells the design as made, and not which errors made it.
    errors, cloud = values.tensor_split([values.shape[1] - seen.shape[1]], dim=1)
    errors = errors[step.stream.integers(len(nodes), 1)[0]]
    if uncertainty.other is None:
        return errors
    ruler = cloud[: len(nodes)].std(0, correction=0).clamp_min(1e-300)
    return torch.cat([errors, cloud[best_cover(cloud / ruler, weights, seen / ruler, urgency)]])
