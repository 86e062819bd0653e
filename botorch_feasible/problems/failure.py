"""The set of uncertain values at which one design fails."""

import math
from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems.compound import as_one
from botorch_feasible.problems.laws import Tolerances
from botorch_feasible.problems.regions import as_region
from botorch_feasible.problems.scenarios import Listed
from botorch_feasible.problems.scores import ScoreBox
from botorch_feasible.problems.sets import Problem
from botorch_feasible.problems.source import Source
from botorch_feasible.problems.uncertainty import as_sources

#: Under this, a failure probability is only said to be less.
LEAST_PROBABILITY = 1e-12
# The initial design lies about where failures of this reliability index do, and stays within where
# those of the second do. Further out, simulators are more often given values that they refuse.
_TYPICAL, _FARTHEST = 4.0, 5.5


class FailureSet(Problem):
    """The uncertain values at which the outputs are not good: {s : f(s) not in feasible}.

    It is measured by their law, so its volume is the failure probability. A call that crashes is
    not good either.

    Args:
        uncertain: a dict of independent laws, `Correlated`, `Scenarios` or `Curves`, or a list of
            such sources.
        feasible, output_names: see `Problem`.
    """

    space: ScoreBox
    _law: Source

    def __init__(
        self, uncertain: Any, feasible: Any, *, output_names: Iterable[str] | None = None
    ) -> None:
        sources = as_sources(uncertain)
        if any(isinstance(source, Tolerances) for source in sources):
            raise TypeError(
                "Tolerances belong to a design, and a FailureSet has none. Give the law of each "
                "value as made, as in {'width': stats.norm(12, 0.1)}."
            )
        law = cast(Source, as_one(sources))
        space = ScoreBox(law.names, law.table[:, [0, -1]].T, table=law.table)
        self._set(space=space, input_space=space, constraint=None, uncertain=uncertain, _law=law)
        self._set(feasible=as_region(feasible, output_names))

    @property
    def source(self) -> Source:
        return self._law

    @property
    def design_columns(self) -> int:
        return 0

    @property
    def finite(self) -> bool:
        return self._law.finite

    @property
    def continuous(self) -> tuple[bool, ...]:
        return self._law.continuous

    @property
    def unit_dim(self) -> int:
        return self._law.unit_dim

    def every_design(self, stream: Stream) -> tuple[Tensor, Tensor] | None:
        if not isinstance(self._law, Listed):
            return None
        return self._law.coordinates.to(stream.device), self._law.weights.to(stream.device)

    def spread(self, unit: Tensor) -> Tensor:
        scores = torch.special.ndtri(unit.clamp(1e-9, 1 - 1e-9))
        scores = scores * math.sqrt(1 + _TYPICAL**2 / self.unit_dim)
        length = scores.norm(dim=-1, keepdim=True) / radius_of(_FARTHEST, self.unit_dim)
        return self._law.from_scores(scores / length.clamp_min(1))

    def __repr__(self) -> str:
        return f"FailureSet(uncertain={self._law!r}, feasible={self.feasible!r})"


def radius_of(index: float, dim: int) -> float:
    """The typical length of the scores of failures beyond a plane at this reliability index."""
    return math.sqrt(index**2 + dim)
