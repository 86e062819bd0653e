"""A large box that is wholly in the set at a level: anywhere, or around a given design.

Boxes are fitted into inner sets of the simultaneous band, until the width is the one that the box
needs. A design near the boundary lies in no such inner set. Its box is fitted into the one that
does hold it, and is then drawn towards the design until the rest adds next to nothing to its risk.
"""

from typing import NoReturn

import torch
from torch import Tensor

from botorch_feasible.estimate.band import SimultaneousBand
from botorch_feasible.estimate.designs import refuse
from botorch_feasible.estimate.inflated import Inflater
from botorch_feasible.estimate.inscribed import Inscriber, holding
from botorch_feasible.estimate.optimum import NearBest, Optimum
from botorch_feasible.estimate.search import bisect
from botorch_feasible.numerics.progress import stage
from botorch_feasible.problems.nodes import extremes

# Points of the inner set among which boxes are started.
_STARTERS = 512
# The share of a design's depth that its box may lose at first. With none, no side could move.
_ROOM = 0.15
# A box is drawn in by at most so many octaves, bisected so often; each trial draws joint paths.
_OCTAVES, _TRIALS = 16.0, 7
# A side that gains this share of the most margin that any gains adds little risk. It is drawn in
# by the first of these shares of the octaves that will do.
_DEEPER, _SPARED = 0.1, (0.02, 0.2, 1.0)
# A design within this share of the box of the best one is judged as that is; and the probes then.
_BY_THE_BEST, _PROBES = 0.02, 512


def box(band: SimultaneousBand, around: Tensor | None = None) -> Tensor:
    """The largest box found that is wholly in the set at the level, and holds any d values."""
    if around is not None and not _promised(band, around):
        _refuse_around(band, around)
    fitter = _Fitter(band, around)
    best = band.calibrate(fitter.fit)
    found = fitter.drawn_in() if best is None else best[0]
    clear = None if found is None else band.assessment.shunned.cut(found, around)
    if clear is None and around is not None:
        _refuse_around(band, around)
    if clear is None:
        refuse(band, "No box is wholly")
    # The way through the unit cube rounds.
    return holding(clear, around).cpu()


def box_by_the_best(optimum: Optimum, level: float, around: Tensor) -> Tensor:
    """`box`, also for a design as near to the boundary as the best one, which has finer nodes."""
    band, whole = SimultaneousBand(optimum.whole, level), optimum.whole.posterior
    if _promised(band, around) or (best := optimum.best(level)) is None:
        return box(band, around)
    space, anchor = whole.space, whole.space.to_unit(around)
    if (space.to_unit(best.design) - anchor).abs().max() > _BY_THE_BEST:
        return box(band, around)
    found = box(SimultaneousBand(NearBest(optimum), level), around).to(around)
    # Those nodes may miss another way to fail at the far corners.
    shares, bar = extremes(_PROBES, space.dim)[0].to(around), whole.value(around[None]).clamp_min(0)

    def holds(ends: Tensor) -> Tensor:
        probes = ends[:, : space.dim].lerp(ends[:, space.dim :], shares)
        return (whole.value(space.from_unit(probes)) <= bar + 1e-9 * whole.scale).all()[None]

    if not holds(ends := space.to_unit(found).view(1, -1)):
        found = space.from_unit(bisect(holds, anchor.repeat(1, 2), ends)[0].view(2, -1))
    return holding(found, around).cpu()


class _Fitter:
    """Boxes in the band's inner sets, in the user's units."""

    def __init__(self, band: SimultaneousBand, around: Tensor | None) -> None:
        self._band, self._space = band, band.posterior.space
        self._anchor = None if around is None else self._space.to_unit(around)
        self._depth = torch.inf if around is None else float(band.depth(around[None]))
        self._earlier: Tensor | None = None

    @stage("fitting a box")
    def fit(self, width: float) -> tuple[Tensor, Tensor] | None:
        """A box in the inner set of this width, and the designs at which it would first fail."""
        if width > self._depth:
            return None
        members = self._band.members(width).points
        if self._anchor is not None:
            members = torch.cat([self._anchor[None], members])
        if len(members) == 0:
            return None
        return (self._inflate if self._space.stepped else self._inscribe)(width, members)

    def _inscribe(self, width: float, members: Tensor) -> tuple[Tensor, Tensor] | None:
        band, space = self._band, self._space
        found = Inscriber(
            lambda unit: band.upper_bound(space.from_unit(unit), width),
            lambda unit: band.posterior.problem.allowed(space.from_unit(unit)),
            members[:: max(1, len(members) // _STARTERS)],
            self._anchor,
        ).largest(self._earlier)
        if found is None:
            return None
        self._earlier, probes = found
        return space.from_unit(self._earlier), space.from_unit(probes)

    def _inflate(self, width: float, members: Tensor) -> tuple[Tensor, Tensor] | None:
        band, assessment = self._band, self._band.assessment

        def holds(designs: Tensor) -> Tensor:
            return (band.upper_bound(designs, width) <= 0) & band.posterior.problem.allowed(designs)

        inflater = Inflater(self._space, holds, assessment.shunned.meets, assessment.stream(16))
        return inflater.largest(members, self._anchor)

    def drawn_in(self) -> Tensor | None:
        """A box around a design that is too shallow for the width which a free box needs."""
        anchor, space, band = self._anchor, self._space, self._band
        if anchor is None or (fitted := self.fit((1 - _ROOM) * self._depth)) is None:
            return None
        ends, probes = (space.to_unit(part) - anchor for part in fitted)
        probes = torch.cat([torch.zeros_like(probes[:1]), probes])
        halfway = space.from_unit(anchor + ends.diag_embed().flatten(0, 1) / 2)
        gains = -band.upper_bound(halfway, self._depth)
        deeper = gains > _DEEPER * gains.max().abs()

        def scaled(offsets: Tensor, octaves: Tensor) -> Tensor:
            low, high = 0.5 ** octaves.view_as(ends)
            return space.from_unit(anchor + offsets * low.where(offsets < 0, high))

        def holds(octaves: Tensor) -> Tensor:
            return torch.tensor([band.holds(scaled(probes, octaves))], device=anchor.device)

        for share in _SPARED:
            most = ends.new_full((1, ends.numel()), _OCTAVES).masked_fill(deeper, share * _OCTAVES)
            if holds(most):
                return scaled(ends, bisect(holds, most, torch.zeros_like(most), _TRIALS)[0])
        return None


def _promised(band: SimultaneousBand, design: Tensor) -> bool:
    designs = design[None]
    taken = band.posterior.problem.allowed(designs) & (band.value(designs, 0.0) <= 0)
    return bool(taken) and band.holds(designs)


def _refuse_around(band: SimultaneousBand, design: Tensor) -> NoReturn:
    if not band.posterior.problem.allowed(design[None]):
        raise ValueError("around must be an allowed design, but the known constraint forbids it.")
    if not band.assessment.contains(design[None]):
        raise ValueError(
            "around must be a design in the set, but the estimate leaves it out. "
            "`safest()` gives one that is in."
        )
    alone = _promised(SimultaneousBand(band.assessment, band.level, lone=True), design)
    refuse(band, "No box that holds `around` is wholly" if alone else "`around` itself is not")
