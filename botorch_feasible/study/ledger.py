"""The ledger: what was asked and what was told.

Every change is a record that goes to the journal first and is applied second. Resuming applies the
same records again, so a resumed study is the study that stopped.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import CPU, as_count, no_autograd
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.study.interrupts import uninterrupted
from botorch_feasible.study.journal import VERSION, Journal, Record, vector
from botorch_feasible.study.notes import Notes, take_in_version_1
from botorch_feasible.study.predictions import Prediction
from botorch_feasible.study.state import State
from botorch_feasible.study.stopping import Check


class _Asked(NamedTuple):
    """A pending row, its model inputs, what was foreseen there, and whether it is an audit."""

    row: Tensor
    inputs: Tensor
    prediction: Prediction | None
    audit: bool


class Ledger:
    """Results and pending rows, as CPU tensors in the user's units. Arguments come checked.

    Attributes:
        lock: held for each change, and by a caller that reads and then writes.
    """

    def __init__(self, problem: Problem, journal: Journal | None, settings: dict[str, str]) -> None:
        self._problem, self._journal, self.lock = problem, journal, threading.RLock()
        self._current = {"version": VERSION, **settings}
        self._blank = problem.bounds.new_full((problem.n_outputs,), math.nan)
        self._told: list[tuple[Tensor, ...]] = []
        self._asked: list[_Asked] = []
        self._observations: Observations | None = None
        self._notes = Notes(settings)
        self.failures: dict[int, str] = {}
        self.retracted: set[int] = set()
        self._audits: set[int] = set()
        if journal is None:
            self._notes.written_under = self._current
        else:
            journal.replay(self._apply)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    def __len__(self) -> int:
        return len(self._told)

    @property
    def rows(self) -> Tensor:
        """As they were told."""
        return self._table([told[0] for told in self._told], len(self._problem.row_names))

    @property
    def outputs(self) -> Tensor:
        return self._table([told[2] for told in self._told], len(self._blank))

    @property
    def pending(self) -> Tensor:
        return self._table([asked.row for asked in self._asked], len(self._problem.row_names))

    @property
    def checks(self) -> list[Check]:
        return sorted(self._notes.checks.values())

    @property
    @no_autograd
    def state(self) -> State:
        with self.lock:
            calls, width = len(self), self._problem.input_space.dim
            if self._observations is None or len(self._observations) < calls:
                self._observations = self._gathered()
            pending = self._table([asked.inputs for asked in self._asked], width)
            checks = tuple(check for check in self.checks if check.calls < calls)
            start, auditing = self._notes.start(calls), sum(asked.audit for asked in self._asked)
            return State(self._observations, pending, start, checks, self._notes.memory, auditing)

    def _gathered(self) -> Observations:
        widths = enumerate([self._problem.input_space.dim] + 4 * [len(self._blank)], start=1)
        X, Y, Yvar, mean, variance = (
            self._table([told[i] for told in self._told], w) for i, w in widths
        )
        number = torch.arange(len(self), device=CPU)
        crashed, retracted, audit = (
            torch.isin(number, number.new_tensor(list(rows)))
            for rows in (self.failures, self.retracted, self._audits)
        )
        Y = Y.masked_fill(retracted[:, None], math.nan)
        return Observations(X, Y, Yvar, mean, variance, crashed & ~retracted, audit, number)

    @contextmanager
    def writing(self, seed: int) -> Iterator[None]:
        """Lock the journal, and first take in what another study has added to it."""
        journal = self._journal
        with nullcontext() if journal is None else journal.locked():
            with self.lock:
                if journal is not None and journal.changed:
                    newer = Ledger(self._problem, journal, self._notes.settings)
                    vars(self).update(vars(newer), lock=self.lock)
                if journal is not None and journal.seed is None:
                    journal.start(seed, self._current)
                    self._notes.written_under = self._current
            yield

    def ask(self, X: Tensor, notes: Sequence[Record]) -> None:
        rows = zip(X.tolist(), notes, strict=True)
        self._commit([{"event": "ask", "x": x, **note} for x, note in rows])

    def tell(self, X: Tensor, Y: Tensor, Yvar: Tensor | None = None, masked: Any = None) -> None:
        """Add results. A row without a number is a failed call, unless some of it is `masked`."""
        records = []
        for i, (x, y) in enumerate(zip(X.tolist(), Y.tolist(), strict=True)):
            if not (any(map(math.isfinite, y)) or (masked is not None and masked[i].any())):
                records.append({"event": "failure", "x": x, "message": f"The result was {y}."})
                continue
            record = {"event": "result", "x": x, "y": [v if math.isfinite(v) else None for v in y]}
            if Yvar is not None:
                record["yvar"] = Yvar[i].where(Y[i].isfinite(), 0.0).tolist()
            if infinite := [j for j, value in enumerate(y) if math.isinf(value)]:
                record["infinite"] = infinite
            records.append(record)
        self._commit(records)

    def retract(self, index: int) -> None:
        self._commit([{"event": "retract", "index": self._checked(index)}])

    def _checked(self, index: Any) -> int:
        if as_count(index, "index", least=0) >= len(self):
            raise ValueError(f"index must be that of one of the {len(self)} calls, got {index}.")
        return int(index)

    def fail(self, x: Tensor, message: str) -> None:
        self._commit([{"event": "failure", "x": x.tolist(), "message": message}])

    def cancel(self, X: Tensor) -> None:
        left = list(self._asked)
        for i, inputs in enumerate(self._problem.encode(X)):
            if self._take(left, inputs, VERSION) is None:
                raise ValueError(f"X must hold pending rows, but its row {i} is not pending.")
        self._commit([{"event": "cancel", "x": x} for x in X.tolist()])

    def stop(self, reason: str, note: Record) -> None:
        self._commit([{"event": "stop", "reason": reason, **note}])

    def _commit(self, records: Sequence[Record]) -> None:
        with self.lock, uninterrupted():
            if self._notes.written_under != self._current:
                records = [{"event": "settings", **self._current}, *records]
            if self._journal is not None:
                records = self._journal.append(records)
            for record in records:
                self._apply(record)

    @no_autograd
    def _apply(self, record: Record) -> None:
        if not isinstance(record, dict):
            raise TypeError("an event must be a JSON object.")
        event, notes = record["event"], self._notes
        if event not in ("ask", "result", "failure", "cancel", "stop", "settings", "retract"):
            raise ValueError(f"the event {event!r} is unknown.")
        if event == "settings":
            notes.written_under = {name: record.get(name) for name in self._current}
            return
        version = notes.written_under["version"]
        if version == 1:
            take_in_version_1(record.get("memory", {}), notes, self._told)
            self._observations = None
        else:
            notes.apply(record, len(self))
        if event == "retract":
            self.retracted.add(self._checked(record["index"]))
            self._observations = None
        if event in ("stop", "retract"):
            return
        x, blank = vector(record, "x", len(self._problem.row_names)), self._blank
        inputs = self._problem.encode(x)
        if event == "ask":
            law = record.get("prediction") if notes.holds("model") else None
            prediction = Prediction.parse(law, len(blank)) if law else None
            self._asked.append(_Asked(x, inputs, prediction, record.get("audit") is True))
            return
        asked = self._take(self._asked, inputs, version)
        if asked and asked.audit and event != "cancel":
            self._audits.add(len(self))
        if event == "failure":
            self.failures[len(self)] = str(record["message"])
            self._told.append((x, inputs, blank, blank, blank, blank))
        elif event == "result":
            y = vector(record, "y", len(blank), gaps=True)
            yvar = vector(record, "yvar", len(y)) if "yvar" in record else blank
            if (yvar < 0).any():
                raise ValueError("yvar must not be negative.")
            # In a row that the user brings, a gap only says that the output was not measured.
            gaps = y.isnan().nonzero()[:, 0].tolist() if asked else record.get("infinite", [])
            names, limited = self._problem.output_names, self._problem.feasible.limited
            if lacking := ", ".join(names[j] for j in limited if j in gaps):
                self.failures[len(self)] = f"The result was NaN or infinite in {lacking}."
            prediction = asked.prediction if asked else None
            foreseen = prediction.seen_from(y, yvar) if prediction else (blank, blank)
            self._told.append((x, inputs, y, yvar, *foreseen))

    def _take(self, asked: list[_Asked], inputs: Tensor, version: int) -> _Asked | None:
        """Removes the nearest of the pending rows that rounds to these inputs, if any does."""
        if not asked:
            return None
        # Version 1 allowed for rounding however narrow the box.
        space, options = self._problem.input_space, {"coarsest": math.inf} if version == 1 else {}
        gaps = space.separation(torch.stack([a.inputs for a in asked]), inputs[None], **options)
        gap, nearest = gaps[:, 0].nan_to_num(math.inf).min(0)
        return asked.pop(int(nearest)) if gap <= 1 else None

    def _table(self, rows: list[Tensor], width: int) -> Tensor:
        return torch.stack(rows) if rows else self._blank.new_empty(0, width)
