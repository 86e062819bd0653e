"""Single designs and boxes to act on: the nearest, the safest, the cheapest, the largest."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.estimate.caution import Caution, lone_width
from botorch_feasible.estimate.inscribed import Inscriber
from botorch_feasible.estimate.limits import deciding_faces
from botorch_feasible.estimate.search import MEMBERS, evolve
from botorch_feasible.numerics.tensors import as_float64
from botorch_feasible.sampling.doubt import on_cube
from botorch_feasible.sampling.walk import Score

Objective = Callable[[Tensor], Any]

# The safest design is the deepest once so many standard deviations are counted against it.
_WARY = 3.0
# Shares of the set that the cheapest design and the box give up, in case of overconfidence.
_DESIGN_CUSHION, _BOX_CUSHION = 0.02, 0.06
# Widths added in turn, where several faces or nodes together leave a design short of its level.
_RETREATS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
# Points of the wary set among which boxes are started.
_STARTERS = 512


class Nearest(NamedTuple):
    """The design that the model finds best, and the limit that it does worst on.

    Attributes:
        design: d values.
        output: the name of that limit's output.
        limit: its threshold.
        miss: by how much it is missed, in the output's units; negative if it is met.
    """

    design: Tensor
    output: str
    limit: float
    miss: float


def nearest(assessment: Assessment) -> Nearest:
    belief = assessment.belief
    starts = belief.space.to_unit(assessment.rough.box_points)
    points = torch.cat([starts, assessment.cloud.points[:_STARTERS]])
    design = _minima(assessment, on_cube(belief, belief.value), points)[:1]
    face, miss = deciding_faces(belief, design)
    output, _, limit = belief.problem.feasible.faces[int(face)]
    return Nearest(design[0].cpu(), belief.problem.output_names[output], limit, float(miss))


def safest(caution: Caution) -> Tensor:
    """The design whose wary margin is least, among those that are in the set at the level."""
    assessment, least = caution.assessment, lone_width(caution.level)
    points = assessment.cloud.points[caution.depths.argsort(descending=True)[: 4 * _STARTERS]]
    for width in (max(_WARY, least + 1), least) if len(points) else ():
        score = on_cube(caution.belief, partial(caution.shortfall, width=width))
        if (design := _first_likely(caution, _minima(assessment, score, points))) is not None:
            return design
    _refuse(caution, "No design is")


def cheapest(caution: Caution, objective: Objective) -> Tensor:
    """The design with the least objective, among those that are in the set at the level."""
    assessment, space = caution.assessment, caution.belief.space
    for retreat in _RETREATS:
        width = caution.cushioned(lone_width(caution.level), _DESIGN_CUSHION) + retreat
        if len(members := caution.members(width).points) == 0:
            break
        wary = on_cube(caution.belief, partial(caution.shortfall, width=width))

        def cost(unit: Tensor, score: Score = wary) -> Tensor:
            costs, inside = torch.full_like(unit[:, 0], torch.inf), score(unit) <= 0
            if inside.any():
                costs[inside] = _evaluate(objective, space.from_unit(unit[inside]))
            return costs

        designs = _minima(assessment, cost, members[: 4 * _STARTERS])
        if (design := _first_likely(caution, designs[:1])) is not None:
            return design
    _refuse(caution, "No design is")


def box(caution: Caution) -> Tensor:
    """The largest box found that is wholly in the set at the level."""
    belief, space = caution.belief, caution.belief.space
    earlier: Tensor | None = None

    def build(width: float) -> tuple[Tensor, Tensor] | None:
        nonlocal earlier
        if len(members := caution.members(width).points) == 0:
            return None
        found = Inscriber(
            lambda unit: caution.shortfall(space.from_unit(unit), width),
            lambda unit: belief.problem.allowed(space.from_unit(unit)),
            members[:: max(1, len(members) // _STARTERS)],
        ).largest(earlier)
        if found is None:
            return None
        earlier, probes = found
        return space.from_unit(earlier), space.from_unit(probes)

    if (best := caution.calibrate(build, _BOX_CUSHION)) is None:
        _refuse(caution, "No box is wholly")
    return best[0].cpu()


def _minima(assessment: Assessment, score: Score, points: Tensor) -> Tensor:
    """Designs of low score, the best first, bred from the best of some points of the cube."""
    members = points[score(points).argsort()[:MEMBERS]]
    bred = evolve(lambda unit: score(unit[0])[None], members[None], assessment.stream(11))
    return assessment.coarse.space.from_unit(bred[0][0])


def _first_likely(caution: Caution, designs: Tensor) -> Tensor | None:
    likely = designs[caution.belief.probability(designs) >= caution.level]
    return likely[0].cpu() if len(likely) else None


def _evaluate(objective: Objective, designs: Tensor) -> Tensor:
    values = as_float64(objective(designs.cpu()), "The objective's result", designs.device).detach()
    if values.shape not in ((len(designs),), (len(designs), 1)):
        raise ValueError(
            f"objective must return one number per design, shape ({len(designs)},), for a tensor "
            f"of shape {tuple(designs.shape)}; it returned shape {tuple(values.shape)}."
        )
    if not values.isfinite().all():
        raise ValueError("objective must be finite on the set; it returned a NaN or inf.")
    return values.reshape(-1)


def _refuse(caution: Caution, subject: str) -> NoReturn:
    if caution.assessment.cloud.volume == 0:
        raise ValueError(
            f"{subject} in the set: the estimate is empty. `nearest()` gives the design that "
            "misses by the least."
        )
    raise ValueError(
        f"{subject} known to be in the set with probability {caution.level:g}. "
        "Run more simulations, or lower `level`."
    )
