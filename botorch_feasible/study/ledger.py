"""The ledger: what was asked and what was told.

Every change is a record that goes to the journal first and is applied second. Resuming applies the
same records again, so a resumed study is the study that stopped.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import CPU, as_points
from botorch_feasible.problems import Problem
from botorch_feasible.study.interrupts import uninterrupted
from botorch_feasible.study.journal import Journal, Record
from botorch_feasible.study.learner import Data

# Five significant digits move a value by up to 5e-5 of itself, or twice that if they are cut off.
_ROUNDING = 1e-4
# Fixed decimals move a value near 0 by more: this share of its column's range is allowed as well.
_ROUNDING_NEAR_ZERO = 1e-5


class Ledger:
    """Results and pending rows, as CPU tensors in the user's units. Arguments come checked."""

    def __init__(self, problem: Problem, journal: Journal | None) -> None:
        self._scale = problem.row_scale
        self._journal = journal
        self._widths = (len(problem.row_names), problem.n_outputs, problem.n_outputs)
        self._blank = self._scale.new_full((problem.n_outputs,), math.nan)
        self._results: list[tuple[Tensor, Tensor, Tensor]] = []
        self._table = [self._scale.new_empty(0, width) for width in self._widths]
        self.pending = self._table[0]
        self.failures: dict[int, str] = {}
        self.memory: dict[str, Any] | None = None
        if journal is not None:
            journal.replay(self._apply)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def data(self) -> Data:
        if len(self._table[0]) < len(self):
            self._table = [torch.stack(column) for column in zip(*self._results, strict=True)]
        X, Y, Yvar = self._table
        return Data(X, Y, Yvar, self.pending)

    def ask(self, X: Tensor, memory: dict[str, Any]) -> None:
        records: list[Record] = [{"event": "ask", "x": x} for x in X.tolist()]
        records[-1]["memory"] = memory
        self._commit(records)

    def tell(self, X: Tensor, Y: Tensor, Yvar: Tensor | None = None) -> None:
        """Add results. A NaN or an infinity in any output fails the whole call."""
        records = []
        for i, (x, y) in enumerate(zip(X.tolist(), Y.tolist(), strict=True)):
            if all(map(math.isfinite, y)):
                noise = {} if Yvar is None else {"yvar": Yvar[i].tolist()}
                records.append({"event": "result", "x": x, "y": y, **noise})
            else:
                records.append({"event": "failure", "x": x, "message": f"The result was {y}."})
        self._commit(records)

    def fail(self, x: Tensor, message: str) -> None:
        self._commit([{"event": "failure", "x": x.tolist(), "message": message}])

    def cancel(self, X: Tensor) -> None:
        left = self.pending
        for i, x in enumerate(X):
            before, left = left, self._without(left, x)
            if left is before:
                raise ValueError(f"X must hold pending rows, but its row {i} is not pending.")
        self._commit([{"event": "cancel", "x": x} for x in X.tolist()])

    def stop(self, reason: str, memory: dict[str, Any]) -> None:
        self._commit([{"event": "stop", "reason": reason, "memory": memory}])

    def _commit(self, records: Sequence[Record]) -> None:
        with uninterrupted():
            if self._journal is not None:
                self._journal.append(records)
            for record in records:
                self._apply(record)

    def _apply(self, record: Record) -> None:
        if not isinstance(record, dict) or not isinstance(record.get("memory", {}), dict):
            raise TypeError("an event, and its memory, must be JSON objects.")
        event = record["event"]
        if event not in ("ask", "result", "failure", "cancel", "stop"):
            raise ValueError(f"the event {event!r} is unknown.")
        self.memory = record.get("memory", self.memory)
        if event == "stop":
            return
        x = _vector(record, "x", self._widths[0])
        if event == "ask":
            self.pending = torch.cat([self.pending, x[None]])
            return
        self.pending = self._without(self.pending, x)
        if event == "failure":
            self.failures[len(self)] = str(record["message"])
            self._results.append((x, self._blank, self._blank))
        elif event == "result":
            y = _vector(record, "y", len(self._blank))
            yvar = _vector(record, "yvar", len(y)) if "yvar" in record else self._blank
            if (yvar < 0).any():
                raise ValueError("yvar must not be negative.")
            self._results.append((x, y, yvar))

    def _without(self, rows: Tensor, x: Tensor) -> Tensor:
        """`rows` less the nearest one that rounds to `x`; the same object if there is none."""
        allowed = _ROUNDING * rows.abs() + _ROUNDING_NEAR_ZERO * self._scale
        gap = (rows - x).abs()
        matches = (gap <= allowed).all(-1)
        if not matches.any():
            return rows
        distance = (gap / allowed).nan_to_num().sum(-1)
        nearest = int(distance.masked_fill(~matches, math.inf).argmin())
        return torch.cat([rows[:nearest], rows[nearest + 1 :]])


def _vector(record: Record, field: str, width: int) -> Tensor:
    vector = as_points(record[field], field, width, CPU)
    if vector.ndim != 1:
        raise ValueError(f"{field} must be a flat list of {width} numbers.")
    return vector
