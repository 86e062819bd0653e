"""Calls that test a model where it is sure, since its own choices only test the boundary it knows.

Each goes into the widest gap among the calls: in turn one within the set, where a violation would
break a promise, and one anywhere in the box, where a part of the set could be missed. The uncertain
inputs go into a gap of their own, as far out in the law as a failure would matter.
"""

import torch
from torch import Tensor

from botorch_feasible.posterior.integration import allowed_start
from botorch_feasible.sampling.gaps import best_cover
from botorch_feasible.sampling.walk import residual_resample
from botorch_feasible.strategies import Step

# Designs and nodes among which gaps are sought, at a cost of their square.
_CLOUD = 512
# Nodes count alike, but for those that stand for less than so many times alpha, all together.
_MATTERS = 5.0
# A gap counts by its nearest call's surprise, and at least by this share of the mean one.
_CALMEST = 0.1


def audit_inputs(step: Step, made: int, count: int) -> Tensor:
    """`count x D` inputs, after so many were `made`."""
    if count == 0:
        return step.pending[:0]
    for turn in range(made, made + count):
        step = step.adding(_input(step, _node(step), inside=turn % 2 == 0)[None])
    return step.pending[-count:]


def _input(step: Step, node: Tensor, inside: bool) -> Tensor:
    """A gap counts more where the limits are near, and where the model has been surprised."""
    posterior, space, points = step.posterior, step.posterior.space, step.posterior.points
    if inside and (members := posterior.value(points.box_designs) <= 0).sum() > 1:
        drawn = residual_resample(points.box_weights * members, _CLOUD, step.stream)
        cloud = space.to_unit(points.box_designs[drawn])
    else:
        cloud = allowed_start(posterior, _CLOUD, step.stream)[0]
    designs = space.from_unit(cloud)
    inputs, kriging = step.problem.combine(designs, node), posterior.kriging
    weights = kriging.surprise(inputs[:, : kriging.width]).clamp_min(_CALMEST)
    weights = weights / (1 + (posterior.value(designs) / posterior.scale).square())
    return inputs[best_cover(cloud, weights, space.to_unit(step.taken[:, : space.dim]))]


def _node(step: Step) -> Tensor:
    if (uncertainty := step.problem.uncertainty) is None:
        return step.pending.new_empty(0)
    nodes = uncertainty.nodes(_CLOUD, step.pending.device)
    seen = step.taken[:, step.problem.dim :]
    # A call tells the design as made, and not which errors made it.
    errors = nodes.values[
        step.stream.integers(len(nodes), 1)[0], : nodes.values.shape[1] - seen.shape[1]
    ]
    if uncertainty.other is None:
        return errors
    cloud, weights = nodes.values[:, len(errors) :], nodes.weights
    if alpha := uncertainty.alpha:
        weights = weights.clamp(max=_MATTERS * alpha / len(nodes))
    ruler = cloud.std(0, correction=0).clamp_min(1e-300)
    return torch.cat([errors, cloud[best_cover(cloud / ruler, weights, seen / ruler)]])
