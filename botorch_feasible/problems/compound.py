"""Several independent sources as one, with their values side by side."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.problems.copula import MultivariateNormal
from botorch_feasible.problems.names import as_names
from botorch_feasible.problems.scenarios import Listed, Scenarios
from botorch_feasible.problems.source import Source


class Compound(Source):
    """In the order given. Only if their values are their coordinates can it make a row."""

    _parts: tuple[Source, ...]

    def __init__(self, parts: Sequence[Source]) -> None:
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
        return torch.cat([p.draw(own) for p, own in self._by_draw(unit)], dim=-1)

    def from_scores(self, scores: Tensor) -> Tensor:
        return torch.cat([p.from_scores(own) for p, own in self._by_draw(scores)], dim=-1)

    @property
    def dependence(self) -> Tensor:
        return torch.block_diag(*(part.dependence for part in self._parts))

    def own_scores(self, scores: Tensor) -> Tensor:
        return torch.cat([p.own_scores(own) for p, own in self._by_draw(scores)], dim=-1)

    def at_own_scores(self, scores: Tensor) -> Tensor:
        return torch.cat([p.at_own_scores(own) for p, own in self._by_column(scores)], dim=-1)

    def _by_draw(self, table: Tensor) -> Iterator[tuple[Source, Tensor]]:
        return zip(self._parts, table.split([p.unit_dim for p in self._parts], -1), strict=True)

    def _by_column(self, table: Tensor) -> Iterator[tuple[Source, Tensor]]:
        return zip(self._parts, table.split([len(p.names) for p in self._parts], -1), strict=True)

    @property
    def whole(self) -> tuple[bool, ...]:
        return tuple(each for part in self._parts for each in part.whole)

    @property
    def table(self) -> Tensor:
        return torch.cat([part.table for part in self._parts])

    def support(self, cut: float) -> Tensor:
        return torch.cat([part.support(cut) for part in self._parts], dim=-1)

    def decode(self, coordinates: Tensor) -> Tensor:
        return torch.cat([p.decode(own) for p, own in self._by_column(coordinates)], dim=-1)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self._parts))


def as_one(sources: list[Source]) -> Source | None:
    """For a row of the simulator's."""
    for source in sources * (len(sources) > 1):
        if source.names != source.value_names:
            raise ValueError(
                f"{source!r} can stand beside Tolerances only, since the simulator's last "
                "argument is the curve. Give the other inputs as further channels of it."
            )
    return Compound(sources) if len(sources) > 1 else next(iter(sources), None)


def combinations(sources: Sequence[Source]) -> int:
    """In how many ways a row can be taken from each list among `sources`."""
    return math.prod(len(source) for source in sources if isinstance(source, Listed))


def crossed(lists: Sequence[Listed]) -> Scenarios:
    """The list of all those combinations."""
    names = cast(Source, as_one([*lists])).names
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
