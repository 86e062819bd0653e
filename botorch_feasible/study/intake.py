"""Telling a file of results once: which of its rows are new, and which asks they answer.

A study holds each result as often as any one file does. So a file can be told again as it grows,
and equal rows within it all count.
"""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.files.results import Line, Results
from botorch_feasible.problems import Problem
from botorch_feasible.study.book import Book
from botorch_feasible.study.journal import Record
from botorch_feasible.study.ledger import failure, results

# A spreadsheet that saves a file again keeps at least six digits.
_RESAVED = 5e-6
# Beside an id, inputs only confirm it, and may be rounded by this share of their ranges.
_CONFIRMING = 5e-3


@dataclass(frozen=True)
class Receipt:
    """What became of a file's rows.

    Attributes:
        taken: the indices in `X` of the new calls.
        repeated: how many rows had been told before.
        blank: how many had no result.
    """

    taken: range
    repeated: int
    blank: int


class _Entry(NamedTuple):
    """A line, its row, and the id of the ask that it answers, if it names one."""

    line: Line
    x: Tensor
    id: int | None


class Intake:
    """Compares a file with a book, and changes neither."""

    def __init__(self, problem: Problem, book: Book, file: Results) -> None:
        self._problem, self._book, self._file = problem, book, file
        self._inputs, self._outputs = book.observations.X, book.outputs
        self._entries = []
        for line in file.lines:
            with file.sheet.blaming(line.number):
                self._entries.append(self._entry(line))
        # Old runs may be numbered in a way of their own.
        unknown = any(line.id is not None and line.id not in book.asks for line in file.lines)
        self._foreign = unknown and not any(entry.id for entry in self._entries)
        self._answers = {t.id: t.Y for t in book.told if not t.retracted and self._is_whole(t.Y)}
        content = sorted(repr(line[1:]) for line in file.lines)
        self._digest = hashlib.sha256(repr(content).encode()).hexdigest()[:16]

    def records(self) -> list[Record]:
        """Of the rows that are new; or an error, if any of them can be read two ways."""
        told, equals = self._book.told, list(map(self._equals, self._entries))
        unclaimed, records = set().union(*equals), []
        again = any(each.file == self._digest for each in told)
        absent = {each.file for i, each in enumerate(told) if i not in unclaimed and not again}
        for entry, indices in zip(self._entries, equals, strict=True):
            if indices and entry.id is None and self._book.awaits(entry.x):
                # A row that was asked again may give the same result, but in another file.
                indices = [i for i in indices if told[i].file not in absent]
            if free := unclaimed.intersection(indices):
                unclaimed.remove(min(free))
                continue
            with self._file.sheet.blaming(entry.line.number):
                records.append(self._record(entry))
        return records

    def _entry(self, line: Line) -> _Entry:
        problem, space = self._problem, self._problem.input_space
        if isinstance(line.id, int) and (asked := self._book.asks.get(line.id)):
            x = asked.row.new_tensor([line.x.get(j, v) for j, v in enumerate(asked.row.tolist())])
            near = (space.centred(problem.encode(x)) - space.centred(asked.inputs)).abs()
            same = all(x[j] == asked.row[j] for j in space.discrete)
            if (same and near.max() <= _CONFIRMING) or self._book.awaits(x, [asked]):
                return _Entry(line, asked.row, asked.id)
            return _Entry(line, problem.check_rows(x)[0], None)
        given = problem.bounds.new_tensor(self._file.inputs(line))
        return _Entry(line, problem.check_rows(given)[0], None)

    def _equals(self, entry: _Entry) -> list[int]:
        """The calls that this row may repeat."""
        told, (line, x, own) = self._book.told, entry
        gaps = self._problem.input_space.separation(self._inputs, self._problem.encode(x[None]))
        y = x.new_tensor(line.y).nan_to_num(torch.nan, torch.nan, torch.nan)
        # The result of an ask that is not pending may have come without its id.
        ids = {own} if any(asked.id == own for asked in self._book.asked) else {own, None}
        same = _close(y, self._outputs).all(-1).tolist()
        near = (gaps[:, 0] <= 1).tolist()

        def at_its_row(i: int) -> bool:
            if own is not None:
                return told[i].id == own or (near[i] and told[i].id in ids)
            return near[i] or (
                (asked := told[i].asked) is not None and self._book.awaits(x, [asked])
            )

        return [
            i
            for i, each in enumerate(told)
            if (same[i] or (line.failure and each.failure)) and at_its_row(i)
        ]

    def _record(self, entry: _Entry) -> Record:
        line, x, own = entry
        y = x.new_tensor(line.y)
        if own is None and line.id is not None:
            self._check_stranger(line, x)
        whole = own is not None and not line.failure and self._is_whole(y)
        if whole and not _close(y, earlier := self._answers.setdefault(own, y)).all():
            raise ValueError(
                f"the id {own} has another result already, {earlier.tolist()}. Retract that one, "
                "or give this row its inputs and no id to add it as a further run"
            )
        record = failure(x.tolist(), line.failure) if line.failure else results(x[None], y[None])[0]
        return record | {"file": self._digest} | ({"id": own} if own else {})

    def _check_stranger(self, line: Line, x: Tensor) -> None:
        """Its id is not that of an ask with its inputs."""
        advice = "For a run of your own, give its inputs and no id"
        if self._foreign:
            self._file.inputs(line)
        elif isinstance(line.id, int) and (asked := self._book.asks.get(line.id)):
            problem = self._problem
            j = int(((x - asked.row) / (x.abs() + asked.row.abs())).abs().nan_to_num().argmax())
            was, now = (problem.space.text(j, float(row[j]), 6) for row in (asked.row, x))
            raise ValueError(
                f"the id {line.id} was asked with {problem.row_names[j]} = {was}, not {now}. "
                f"{advice}"
            )
        else:
            raise ValueError(f"the id {line.id} was never asked. {advice}")

    def _is_whole(self, y: Tensor) -> bool:
        return bool(y[self._problem.needed].isfinite().all())


def _close(a: Tensor, b: Tensor) -> Tensor:
    return torch.isclose(a, b, rtol=_RESAVED, atol=0, equal_nan=True)
