"""What was asked and what was told: the sum of a journal's events."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import as_count, as_float64, no_autograd
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.study.journal import VERSION, Record, vector
from botorch_feasible.study.notes import Notes
from botorch_feasible.study.predictions import Prediction
from botorch_feasible.study.state import State
from botorch_feasible.study.stopping import Check
from botorch_feasible.study.strays import unusable

_EVENTS = ("ask", "result", "failure", "cancel", "retract", "outage", "stop", "settings")
# A row that is the exact rounding of a pending one clears it, within this share of the box.
_ROUNDED_AWAY = 0.05


class Asked(NamedTuple):
    """A pending row, its model inputs, what was foreseen there, and whether it is an audit.

    Attributes:
        id: its number among all the journal's asks, from 1.
        foreign: whether it was asked for another set.
        barred: whether this problem forbids it, so that it only waits to be cancelled.
    """

    row: Tensor
    inputs: Tensor
    prediction: Prediction | None
    audit: bool
    foreign: bool
    id: int
    barred: bool = False


@dataclass
class Told:
    """A call: its row as told, its fields in `Observations`, and its ask if it had one.

    Attributes:
        id: of the ask that it answers, though another call may have done so first.
        file: a digest of the file that it was told from.
    """

    row: Tensor
    X: Tensor
    Y: Tensor
    Yvar: Tensor
    predicted: Tensor
    predicted_variance: Tensor
    asked: Asked | None
    failure: str | None
    id: int | None = None
    file: str | None = None
    retracted: bool = False


class Book:
    """Results and pending rows, as CPU tensors in the user's units."""

    def __init__(self, problem: Problem, settings: dict[str, str]) -> None:
        self._problem, self.notes = problem, Notes(settings)
        self._blank = problem.bounds.new_full((problem.n_outputs,), math.nan)
        self.told: list[Told] = []
        self.asked: list[Asked] = []
        self.asks: dict[int, Asked] = {}  # pending or not, by id
        self._cancelled: list[Asked] = []
        self._observations: Observations | None = None

    def __len__(self) -> int:
        return len(self.told)

    @property
    def rows(self) -> Tensor:
        return self._table([told.row for told in self.told], len(self._problem.row_names))

    @property
    def outputs(self) -> Tensor:
        return self._table([told.Y for told in self.told], len(self._blank))

    @property
    def pending(self) -> Tensor:
        rows = [asked.row for asked in self.asked if not asked.barred]
        return self._table(rows, len(self._problem.row_names))

    @property
    def pending_ids(self) -> list[int]:
        return [asked.id for asked in self.asked if not asked.barred]

    @property
    def failures(self) -> dict[int, str]:
        return {i: told.failure for i, told in enumerate(self.told) if told.failure is not None}

    @property
    def checks(self) -> list[Check]:
        return sorted(self.notes.checks.values())

    @property
    @no_autograd
    def state(self) -> State:
        calls, asked = len(self), [asked for asked in self.asked if not asked.barred]
        pending = self._table([each.inputs for each in asked], self._problem.input_space.dim)
        checks = tuple(check for check in self.checks if check.calls < calls)
        start, auditing = self.notes.start(calls), sum(each.audit for each in asked)
        return State(self.observations, pending, start, checks, self.notes.memory, auditing)

    @property
    @no_autograd
    def observations(self) -> Observations:
        if self._observations is None:
            X = self._table([told.X for told in self.told], self._problem.input_space.dim)
            Y, Yvar, mean, variance = (
                self._table([getattr(told, name) for told in self.told], len(self._blank))
                for name in ("Y", "Yvar", "predicted", "predicted_variance")
            )
            flags = [
                (told.failure is not None, told.retracted, bool(told.asked and told.asked.audit))
                for told in self.told
            ]
            crashed, unused, audit = X.new_tensor(flags).view(-1, 3).T.bool()
            unused = unused | unusable(self._problem, X)
            Y, number = Y.masked_fill(unused[:, None], math.nan), torch.arange(len(X), device=CPU)
            crashed = crashed & ~unused
            self._observations = Observations(X, Y, Yvar, mean, variance, crashed, audit, number)
        return self._observations

    def permits(self, rows: Tensor) -> Tensor:
        """Which rows are in the box and allowed by the constraint."""
        designs = self._problem.designs_of(rows)
        inside = self._problem.input_space.contains(designs)
        if inside.any():
            inside[inside.clone()] = self._problem.allowed(designs[inside])
        return inside

    def bar_forbidden(self) -> None:
        """Withholds the pending rows that were asked under another box or constraint."""
        uncertainty = self._problem.uncertainty
        # A constraint can change without a trace in the digest. A design as made may break it.
        doubted = self._problem.constraint and not (uncertainty and uncertainty.tolerances)
        self.asked = [
            a._replace(barred=not self.permits(a.row[None])) if a.foreign or doubted else a
            for a in self.asked
        ]

    def checked(self, index: Any) -> int:
        if as_count(index, "index", least=0) >= len(self):
            raise ValueError(f"index must be that of one of the {len(self)} calls, got {index}.")
        return int(index)

    def awaits(self, row: Tensor, asked: list[Asked] | None = None) -> bool:
        """Whether the row would clear a pending one, or one of these."""
        return self._take(list(asked or self.asked), row, VERSION) is not None

    def check_pending(self, X: Tensor) -> None:
        left = list(self.asked)
        for i, row in enumerate(X):
            if self._take(left, row, VERSION) is None:
                raise ValueError(f"X must hold pending rows, but its row {i} is not pending.")

    @no_autograd
    def apply(self, record: Record, version: int | None = None) -> None:
        """The `version` of its format is by default that of the lines before it."""
        if not isinstance(record, dict):
            raise TypeError("an event must be a JSON object.")
        event, notes = record["event"], self.notes
        if event not in _EVENTS:
            raise ValueError(f"the event {event!r} is unknown.")
        if event == "settings":
            notes.written_under = {name: record.get(name) for name in ("version", *notes.settings)}
            return
        if (version := version or notes.written_under["version"]) == 1:
            self._take_in_version_1(record.get("memory", {}))
        else:
            notes.apply(record, len(self))
        if event not in ("ask", "cancel", "stop"):
            self._observations = None
        if event == "retract":
            self.told[self.checked(record["index"])].retracted = True
        elif event == "outage":
            self._undo({self.checked(index) for index in record["calls"]})
        elif event != "stop":
            self._apply_to_row(record, version)

    def _apply_to_row(self, record: Record, version: int) -> None:
        x, blank = vector(record, "x", len(self._problem.row_names)), self._blank
        event, inputs = record["event"], self._problem.encode(x)
        if event == "ask":
            law = record.get("prediction") if self.notes.holds("model") else None
            prediction = Prediction.parse(law, len(blank)) if law else None
            audit, foreign = record.get("audit") is True, not self.notes.holds("set")
            self.asked.append(Asked(x, inputs, prediction, audit, foreign, len(self.asks) + 1))
            self.asks[len(self.asks) + 1] = self.asked[-1]
            return
        own = as_count(record["id"], "id") if "id" in record else None
        asked = self._take(self.asked, x, version) if own is None else self._take_by_id(own)
        origin = asked.id if asked else own, str(record["file"]) if "file" in record else None
        if event == "cancel":
            self._cancelled += [asked] if asked else []
        elif event == "failure":
            message = str(record["message"])
            self.told.append(Told(x, inputs, blank, blank, blank, blank, asked, message, *origin))
        else:
            y = vector(record, "y", len(blank), gaps=True)
            yvar = vector(record, "yvar", len(y)) if "yvar" in record else blank
            if (yvar < 0).any():
                raise ValueError("yvar must not be negative.")
            # In a row that the user brings, a gap only says that the output was not measured.
            gaps = y.isnan().nonzero()[:, 0].tolist() if asked else record.get("infinite", [])
            names, limited = self._problem.output_names, self._problem.needed
            lacking = ", ".join(names[j] for j in limited if j in gaps)
            failure = f"The result was NaN or infinite in {lacking}." if lacking else None
            prediction = asked.prediction if asked else None
            mean, variance = prediction.seen_from(y, yvar) if prediction else (blank, blank)
            self.told.append(Told(x, inputs, y, yvar, mean, variance, asked, failure, *origin))

    def _undo(self, numbers: set[int]) -> None:
        """Takes these calls out. Each design that has no result is pending again, once."""
        undone = [self.told[i].asked for i in sorted(numbers)]
        self.told = [told for i, told in enumerate(self.told) if i not in numbers]
        self.notes.forget_after(min(numbers, default=len(self)))
        kept = [told.row for told in self.told if told.failure is None and not told.retracted]
        known = {tuple(row.tolist()) for row in [*kept, *self.pending]}
        for asked in filter(None, undone):
            if (row := tuple(asked.row.tolist())) not in known:
                known.add(row)
                self.asked.append(asked)

    def _take_in_version_1(self, memory: Record) -> None:
        """Such a line's `memory` has the recent checks and squared prediction errors."""
        notes = self.notes
        if dict(memory).get("for") != notes.settings["set"]:
            return
        notes.written_under |= notes.settings
        notes.apply({"memory": memory["strategy"], "fits": {}}, len(self))
        notes.checks = {n: Check(n, math.nan, error, sure) for n, error, sure in memory["stop"]}
        results = [told for told in self.told if told.Y.isfinite().any()]
        for told, squares in zip(results[::-1], memory["surprises"][::-1], strict=False):
            # Any prediction that misses by as many deviations will do.
            sd = told.Y.abs() + 1
            told.predicted = told.Y + sd * as_float64(squares, "surprises").sqrt()
            told.predicted_variance, self._observations = sd.square(), None

    def _take(self, asked: list[Asked], row: Tensor, version: int) -> Asked | None:
        """Removes the nearest of the pending rows that rounds to this one, if any does."""
        if not asked:
            return None
        # Version 1 allowed for rounding however narrow the box.
        space, options = self._problem.input_space, {"coarsest": math.inf} if version == 1 else {}
        pending, inputs = torch.stack([a.inputs for a in asked]), self._problem.encode(row[None])
        gap, nearest = space.separation(pending, inputs, **options).nan_to_num(math.inf).min(0)
        if gap <= 1:
            return asked.pop(int(nearest))
        near = (space.centred(pending) - space.centred(inputs)).abs().amax(-1) <= _ROUNDED_AWAY
        for i in near.nonzero()[:, 0].tolist() if version > 1 else ():
            pairs = enumerate(zip(asked[i].row.tolist(), row.tolist(), strict=True))
            if all(a == b or (j not in space.discrete and _rounds_to(a, b)) for j, (a, b) in pairs):
                return asked.pop(i)
        return None

    def _take_by_id(self, wanted: int) -> Asked | None:
        """Removes that ask, if it is pending or was cancelled."""
        for asks in (self.asked, self._cancelled):
            if wanted in (ids := [asked.id for asked in asks]):
                return asks.pop(ids.index(wanted))
        return None

    def _table(self, rows: list[Tensor], width: int) -> Tensor:
        return torch.stack(rows) if rows else self._blank.new_empty(0, width)


def _rounds_to(value: float, short: float) -> bool:
    """To 4 significant digits, or to 4 decimals."""
    return short in (float(f"{value:.3e}"), round(value, 4))
