"""What a journal's asks leave for the next step: checks, fits and the strategy's memory."""

import math
from typing import Any

from botorch_feasible.numerics.tensors import as_number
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
                volume, error, evidence = (f if f < NEVER else math.inf for f in figures)
                objective = as_number(record.get("objective", math.nan), "objective")
                self.checks[calls] = Check(calls, volume, error, evidence, objective)
        if self.holds("model") and "fits" in record:
            fits = {key: [as_number(n, "fits") for n in fit] for key, fit in record["fits"].items()}
            self._earlier = self.start(calls)
            self._latest = Start(calls, self._earlier.fits | fits)

    def forget_after(self, calls: int) -> None:
        """For when the later calls are numbered anew."""
        self.checks = {n: check for n, check in self.checks.items() if n <= calls}
        if self._latest.calls > calls:
            self._earlier = self._latest = Start(max(0, calls - 1), self._latest.fits)
