"""What a journal's asks leave for the next step: checks, fits and the strategy's memory."""

import math
from typing import Any

from torch import Tensor

from botorch_feasible.numerics.tensors import as_float64, as_number
from botorch_feasible.study.journal import Record
from botorch_feasible.study.state import NEVER, Start
from botorch_feasible.study.stopping import Check


class Notes:
    """Of the `settings` in force; notes that were made under others are passed over."""

    def __init__(self, settings: dict[str, str]) -> None:
        self.settings, self.written_under = settings, dict[str, Any]()
        self.checks: dict[int, Check] = {}
        self.memory: dict[str, Any] = {}
        self._earlier = self._latest = Start(0, {})

    def holds(self, subject: str) -> bool:
        """Whether the notes that now come are about this study's "model", or its "set"."""
        return self.written_under.get(subject) == self.settings.get(subject)

    def start(self, calls: int) -> Start:
        return self._latest if self._latest.calls < calls else self._earlier

    def apply(self, record: Record, calls: int) -> None:
        """Takes in a line that was written after so many calls."""
        if not all(isinstance(record.get(name, {}), dict) for name in ("memory", "fits")):
            raise TypeError("memory and fits must be JSON objects.")
        if self.holds("set"):
            self.memory = record.get("memory", self.memory)
            if "check" in record:
                figures = (as_number(figure, "check") for figure in record["check"])
                self.checks[calls] = Check(calls, *(f if f < NEVER else math.inf for f in figures))
        if self.holds("model") and "fits" in record:
            fits = {key: [as_number(n, "fits") for n in fit] for key, fit in record["fits"].items()}
            self._earlier = self.start(calls)
            self._latest = Start(calls, self._earlier.fits | fits)


def take_in_version_1(memory: Record, notes: Notes, told: list[tuple[Tensor, ...]]) -> None:
    """A version 1 line's `memory`, which has the recent checks and squared prediction errors."""
    if dict(memory).get("for") != notes.settings["set"]:
        return
    notes.written_under |= notes.settings
    notes.apply({"memory": memory["strategy"], "fits": {}}, len(told))
    notes.checks = {n: Check(n, math.nan, error, evidence) for n, error, evidence in memory["stop"]}
    results = [i for i, (_, _, y, *_) in enumerate(told) if y.isfinite().any()]
    for i, squares in zip(results[::-1], memory["surprises"][::-1], strict=False):
        # Any prediction that misses by as many deviations will do.
        y = told[i][2]
        sd = y.abs() + 1
        told[i] = *told[i][:4], y + sd * as_float64(squares, "surprises").sqrt(), sd.square()
