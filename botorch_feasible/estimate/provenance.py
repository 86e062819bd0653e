"""What an estimate keeps of its study, for the report: copies, which cost no fit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from torch import Tensor

from botorch_feasible.problems import Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Of a call. A later one overrides an earlier one.
STATUSES = "ok", "failed", "suspect", "retracted"

Entry = tuple[int, float, float]


class History(Protocol):
    """(calls, figure, error) as the results came in."""

    def affordable(self) -> list[Entry]: ...

    def plot(self, earlier: Sequence[Entry], last: tuple[float, float]) -> Figure: ...


@dataclass(frozen=True, eq=False)
class Provenance:
    """The study's members of the same names, as they were.

    Attributes:
        problem: with all its limits, though the estimate may be of one output's.
        tolerance: by which the last run was judged.
        methods: how calls were chosen and the model was fitted, as labelled facts.
    """

    problem: Problem
    Y: Tensor
    ids: Sequence[int | None]
    failures: Mapping[int, str]
    retracted: Sequence[int]
    pending: int
    n_initial: int
    tolerance: float
    seed: int
    methods: Sequence[tuple[str, str]]
    journal: Path | None
    history: History


def statuses(
    crashed: Tensor,
    failures: Collection[int],
    suspects: Collection[int],
    retracted: Collection[int],
) -> list[str]:
    """Of each call, given which ones `crashed`, and the numbers of the others that are not ok."""
    marked = [*failures, *crashed.nonzero()[:, 0].tolist()], suspects, retracted
    status = {i: name for name, own in zip(STATUSES[1:], marked, strict=True) for i in own}
    return [status.get(i, STATUSES[0]) for i in range(len(crashed))]
