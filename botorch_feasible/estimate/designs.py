"""Single designs to act on: the nearest, the safest, the cheapest."""

from functools import partial
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.estimate.band import SimultaneousBand, lone_width
from botorch_feasible.estimate.retreat import way_between
from botorch_feasible.posterior.integration import on_cube
from botorch_feasible.problems.objective import Function, evaluated
from botorch_feasible.sampling.evolution import MEMBERS, evolve
from botorch_feasible.sampling.walk import Score

# Widths added in turn, where several faces or nodes together leave a design short of its level.
_RETREATS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
# Points of the set among which a search is started.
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
    posterior = assessment.posterior
    starts = posterior.space.to_unit(assessment.coarse.points.box_designs)
    points = torch.cat([starts, assessment.sample.points[:_STARTERS]])
    design = _minima(assessment, on_cube(posterior, posterior.value), points)[:1]
    latent = posterior.deciding_outputs(design)
    faces = posterior.problem.feasible.faces
    output, sign, limit = faces[int(posterior.faces.worst(latent, len(faces)))]
    scale = posterior.whole_kriging.scales[output]
    value = scale.user(latent[0, posterior.outputs.index(output)]).clamp(scale.floor, scale.ceiling)
    miss = float(value - limit) * (-sign if posterior.region.complement else sign)
    return Nearest(design[0].cpu(), posterior.problem.output_names[output], limit, miss)


def safest(assessment: Assessment, level: float) -> Tensor:
    """The design of least upper confidence bound, among those in the set at the level."""
    band, least = SimultaneousBand(assessment, level, lone=True), lone_width(level)
    points = assessment.sample.points[band.depths.argsort(descending=True)[: 4 * _STARTERS]]
    for width in (least + 1, least) if len(points) else ():
        score = on_cube(band.posterior, partial(_clear_bound, band, width))
        if (design := _first_likely(band, _minima(assessment, score, points))) is not None:
            return design
    refuse(band, "No design is")


def cheapest(assessment: Assessment, level: float, objective: Function) -> Tensor:
    """The design with the least objective, among those that are in the set at the level.

    The search finds wherever the model is too hopeful, so it needs the caution of a whole set.
    """
    band, space = SimultaneousBand(assessment, level), assessment.coarse.space
    designs = None
    for retreat in _RETREATS:
        width = lone_width(level) + retreat
        if len(members := band.members(width).points) == 0:
            break
        bound = on_cube(band.posterior, partial(_clear_bound, band, width))

        def cost(unit: Tensor, score: Score = bound) -> Tensor:
            costs, inside = torch.full_like(unit[:, 0], torch.inf), score(unit) <= 0
            if inside.any():
                costs[inside] = _evaluate(objective, space.from_unit(unit[inside]))
            return costs

        designs = _minima(assessment, cost, members[: 4 * _STARTERS])
        if (design := _first_likely(band, designs[:1])) is not None:
            return design
    sure = safest(assessment, level)
    if designs is None:
        # The designs that qualify are too few to choose among.
        return sure
    # A nearly exact model gains nothing by more deviations, so the way to a sure design is tried.
    way = way_between(space, designs[0], sure.to(designs))
    way = way[band.posterior.problem.allowed(way) & band.contains(way, lone_width(level))]
    way = torch.cat([way, sure.to(way)[None]])
    design = _first_likely(band, way[_evaluate(objective, way).argsort()])
    return sure if design is None else design


def one_design(assessment: Assessment, x: Any, name: str) -> Tensor:
    """A user's design as d values on the model's device, or an error that names the fault."""
    space = assessment.coarse.space
    design = assessment.coarse.problem.check_designs(x, name, space.bounds.device).detach()
    if design.numel() != space.dim:
        raise ValueError(f"{name} must be one design, got shape {tuple(design.shape)}.")
    design = design.reshape(-1)
    if (faulty := design != space.snapped(design.clamp(*space.bounds), torch.inf)).any():
        j = int(faulty.nonzero()[0])
        legal = space.discrete.get(j, tuple(space.bounds[:, j].tolist()))
        raise ValueError(
            f"{name} must be a design within the bounds, but {space.names[j]!r} is "
            f"{float(design[j])}, which is not in {legal}."
        )
    return design


def _clear_bound(band: SimultaneousBand, width: float, designs: Tensor) -> Tensor:
    return band.upper_bound(designs, width).where(band.assessment.shunned.clear(designs), torch.inf)


def _minima(assessment: Assessment, score: Score, points: Tensor) -> Tensor:
    """Designs of low score, the best first, bred from the best of some points of the cube."""
    members = points[score(points).argsort()[:MEMBERS]]
    bred = evolve(lambda unit, _: score(unit[0])[None], members[None], assessment.stream(11))
    return assessment.coarse.space.from_unit(bred[0][0])


def _first_likely(band: SimultaneousBand, designs: Tensor) -> Tensor | None:
    designs = designs[band.assessment.shunned.clear(designs)]
    if len(designs) == 0:
        return None
    likely = designs[band.posterior.probability(designs) >= band.level]
    return likely[0].cpu() if len(likely) else None


def _evaluate(objective: Function, designs: Tensor) -> Tensor:
    if not (values := evaluated(objective, designs)).isfinite().all():
        raise ValueError("objective must be finite on the set; it returned a NaN or inf.")
    return values


def refuse(band: SimultaneousBand, subject: str) -> NoReturn:
    """Says why no promise is made."""
    if band.assessment.sample.volume == 0:
        raise ValueError(
            f"{subject} in the set: the estimate is empty. `nearest()` gives the design that "
            "misses by the least."
        )
    raise ValueError(
        f"{subject} known to be in the set with probability {band.level:g}. "
        "Run more simulations, or lower `level`."
    )
