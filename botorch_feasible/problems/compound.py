"""Several independent sources as one, with their values side by side."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import CPU
from botorch_feasible.problems.copula import MultivariateNormal
from botorch_feasible.problems.names import as_names
from botorch_feasible.problems.scenarios import Listed, Scenarios
from botorch_feasible.problems.source import Source


class Compound(Source):
    """Sources whose values are their coordinates, in the order given."""

    _parts: tuple[Source, ...]

    def __init__(self, parts: Sequence[Source]) -> None:
        for part in parts:
            if part.names != part.value_names:
                raise ValueError(
                    f"{part!r} can stand beside Tolerances only, since the simulator's second "
                    "argument is the curve. Give the other inputs as further channels of it."
                )
        names = _names(parts)
        self._set(
            _parts=tuple(parts),
            names=names,
            value_names=names,
            value_shape=(len(names),),
            unit_dim=sum(part.unit_dim for part in parts),
            continuous=tuple(free for part in parts for free in part.continuous),
            smooth=tuple(each for part in parts for each in part.smooth),
        )

    def draw(self, unit: Tensor) -> Tensor:
        units = unit.split([part.unit_dim for part in self._parts], dim=-1)
        return torch.cat([p.draw(own) for p, own in zip(self._parts, units, strict=True)], dim=-1)

    def from_scores(self, scores: Tensor) -> Tensor:
        return from_scores(self._parts, scores)

    @property
    def table(self) -> Tensor:
        return torch.cat([part.table for part in self._parts])

    def support(self, cut: float) -> Tensor:
        return torch.cat([part.support(cut) for part in self._parts], dim=-1)

    def decode(self, coordinates: Tensor) -> Tensor:
        columns = coordinates.split([len(part.names) for part in self._parts], dim=-1)
        return torch.cat([p.decode(own) for p, own in zip(self._parts, columns, strict=True)], -1)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self._parts))


def from_scores(sources: Sequence[Source], scores: Tensor) -> Tensor:
    """The sources' coordinates side by side."""
    parts = scores.split([source.unit_dim for source in sources], dim=-1)
    return torch.cat([s.from_scores(own) for s, own in zip(sources, parts, strict=True)], dim=-1)


def as_one(sources: Sequence[Source]) -> Source | None:
    return Compound(sources) if len(sources) > 1 else next(iter(sources), None)


def combinations(sources: Sequence[Source]) -> int:
    """In how many ways a row can be taken from each list among `sources`."""
    return math.prod(len(source) for source in sources if isinstance(source, Listed))


def crossed(lists: Sequence[Listed]) -> Scenarios:
    """The list of all those combinations."""
    names = Compound(lists).names
    rows = torch.cartesian_prod(*(torch.arange(len(each), device=CPU) for each in lists)).T
    pairs = list(zip(lists, rows, strict=True))
    weights = torch.stack([each.weights[row] for each, row in pairs]).prod(0)
    return Scenarios(torch.cat([each.values[row] for each, row in pairs], -1), weights, names=names)


def _names(parts: Sequence[Source]) -> tuple[str, ...]:
    """Default names count on from one source to the next, past those that were given."""
    given = {name for part in parts if not _unnamed(part) for name in part.names}
    fresh = (name for k in itertools.count(1) if (name := f"s{k}") not in given)
    return tuple(next(fresh) if _unnamed(part) else name for part in parts for name in part.names)


def _unnamed(source: Source) -> bool:
    defaults = as_names(None, len(source.names), "s", "uncertain")
    return isinstance(source, Scenarios | MultivariateNormal) and source.names == defaults
