"""A file of results, as the rows and the outputs of a problem."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from botorch_feasible.files.sheets import Sheet, read_sheet, unescaped
from botorch_feasible.numerics.arrays import listing
from botorch_feasible.numerics.numerals import verdict
from botorch_feasible.numerics.spelling import folded
from botorch_feasible.problems import Choice, Problem

_CRASHED = {"error", "crash", "crashed"}
_FAILED = {"fail", "failed", *_CRASHED}


class Line(NamedTuple):
    """A row that holds a result.

    Attributes:
        number: as a user sees it in the file.
        id: a whole number if it reads as one, else its text; None if there is none.
        x: the inputs that it gives, by their columns, with a label as its index.
        y: NaN where it has no number.
        failure: the message, if its status says that the call failed.
    """

    number: int
    id: int | str | None
    x: dict[int, float]
    y: list[float]
    failure: str | None


def own_column(problem: Problem, name: str) -> str:
    """What a column such as "id" is called beside the problem's own."""
    return name + "_of_call" * (name in problem.row_names + problem.output_names)


class Results:
    """The `lines` of a CSV file or a workbook, and how many more are `blank`, with no result."""

    def __init__(self, path: Path, problem: Problem, sheet: str | None = None) -> None:
        self._problem, inputs, outputs = problem, problem.row_names, problem.output_names
        own = [own_column(problem, name) for name in ("id", "status", "message", "call")]
        self._id, self._status, self._message, self._call = own
        self.sheet: Sheet = read_sheet(path, [*inputs, *outputs, *own], outputs, sheet)
        fixed = set(problem.space.discrete) - set(problem.space.varying)
        self._fixed = {j: float(problem.bounds[0, j]) for j in fixed}
        lacking = [
            n for j, n in enumerate(inputs) if n not in self.sheet.columns and j not in fixed
        ]
        if lacking and self._id not in self.sheet.columns:
            raise ValueError(
                f"{self.sheet.title} needs the column {self._id!r}, or else {listing(lacking)}."
            )
        lines = [self._line(row) for row in self.sheet.rows if self._state(row) != "retracted"]
        self.lines, self.blank = [line for line in lines if line], lines.count(None)

    def inputs(self, line: Line) -> list[float]:
        """Its whole row, when no id stands for it. Fixed inputs need not be given."""
        x, names = self._fixed | line.x, self._problem.row_names
        if lacking := [name for j, name in enumerate(names) if j not in x]:
            known = "has no id" if line.id is None else f"has the id {line.id}, which was not asked"
            raise ValueError(f"it {known}, and lacks the inputs {listing(lacking)}")
        return [x[j] for j in range(len(names))]

    def _state(self, row: int) -> str:
        return folded(str(self.sheet.cell(row, self._status)))

    def _line(self, row: int) -> Line | None:
        sheet, problem = self.sheet, self._problem
        blank = all(sheet.cell(row, name) == "" for name in problem.output_names)
        # Beside numbers, "failed" may only say that a limit was violated, unless we exported it.
        failed = self._state(row) in (_FAILED if blank or self._call in sheet.columns else _CRASHED)
        if blank and not failed:
            return None
        x, y = {}, []
        for j, name in enumerate(problem.row_names):
            if sheet.cell(row, name) != "":
                with sheet.blaming(row, name):
                    choice = problem.space.choices.get(j)
                    x[j] = self._label(row, name, choice) if choice else sheet.number(row, name)
                    if not math.isfinite(x[j]) or (j in problem.space.logged and x[j] <= 0):
                        raise ValueError(f"{x[j]:g} cannot be a value of this input")
        for name in problem.output_names:
            with sheet.blaming(row, name):
                if not (blank or sheet.reaches(row, name)):
                    raise ValueError("the row breaks off before it")
                y.append(self._output(row, name))
        message = unescaped(sheet.cell(row, self._message)) or "Its status was: failed."
        return Line(row, self._identity(row), x, y, message if failed else None)

    def _identity(self, row: int) -> int | str | None:
        with suppress(ValueError):
            if (value := self.sheet.number(row, self._id)).is_integer():
                return int(value)
        return str(self.sheet.cell(row, self._id)) or None

    def _label(self, row: int, name: str, choice: Choice) -> float:
        text, labels = unescaped(self.sheet.cell(row, name)), list(map(str, choice.labels))
        found = [i for i, label in enumerate(labels) if label.strip() == text.strip()]
        found = found or [i for i, label in enumerate(labels) if folded(label) == folded(text)]
        # A spreadsheet turns a label such as 007 into a number.
        for i, label in enumerate(() if found else labels):
            with suppress(ValueError):
                found += [i] * (float(label) == self.sheet.number(row, name))
        if len(found) != 1:
            fault = "could be several" if found else "is not one"
            raise ValueError(f"{text!r} {fault} of {listing(choice.labels)}")
        return float(found[0])

    def _output(self, row: int, name: str) -> float:
        text = folded(str(self.sheet.cell(row, name)))
        if name in self._problem.pass_or_fail and (value := verdict(text)) is not None:
            return value
        return math.nan if text in ("", *_FAILED) else self.sheet.number(row, name)
