"""All that a study's next step depends on, besides its settings. The journal holds all of it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from botorch_feasible.problems import Observations
from botorch_feasible.study.stopping import Check

# Stands for infinity in a journal.
NEVER = 1e9


class Start(NamedTuple):
    """Where the fits of so many calls ended: see `Selection.starts`."""

    calls: int
    fits: dict[str, list[float]]


@dataclass(frozen=True, eq=False)
class State:
    """Inputs are a model's, on the CPU.

    Attributes:
        start: of the last ask that was made on fewer calls. So a fit depends on the calls alone,
            and not on how often it was looked at or asked from.
        checks: those that were made on fewer calls, in order.
        memory: the strategy's.
        auditing: how many of the pending calls are audits.
    """

    observations: Observations
    pending: Tensor
    start: Start = field(default_factory=lambda: Start(0, {}))
    checks: tuple[Check, ...] = ()
    memory: dict[str, Any] = field(default_factory=dict)
    auditing: int = 0
