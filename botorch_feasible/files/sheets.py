"""Tables in CSV files and workbooks, found by the names of their columns; and CSV to open there."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import clevercsv
from python_calamine import CalamineError, CalamineWorkbook

from botorch_feasible.files.text import read_bytes, read_text
from botorch_feasible.numerics.arrays import listing
from botorch_feasible.numerics.numerals import decimal_marks, number
from botorch_feasible.numerics.spelling import places

if TYPE_CHECKING:
    from pandas import DataFrame

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
# The rows among which a header is sought, and from which the delimiter is told.
_TOP = 100
# A spreadsheet runs text that starts so, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


@dataclass(frozen=True)
class Sheet:
    """A header, and the rows below it that are not empty, by the numbers that a user sees.

    Attributes:
        columns: the place of each wanted name that the header has.
        rows: their cells are stripped text, or what a workbook stores.
    """

    title: str
    delimiter: str
    columns: Mapping[str, int]
    rows: Mapping[int, list[Any]]

    def cell(self, row: int, name: str) -> Any:
        """Empty text if there is none."""
        return self.rows[row][self.columns[name]] if self.reaches(row, name) else ""

    def reaches(self, row: int, name: str) -> bool:
        return name in self.columns and self.columns[name] < len(self.rows[row])

    def number(self, row: int, name: str) -> float:
        if (cell := self.cell(row, name)) == "":
            raise ValueError("it is empty")
        return float(cell) if type(cell) in (int, float) else number(str(cell), self._decimal)

    def numbers(self, name: str) -> list[float]:
        """A whole column of finite ones."""
        numbers = []
        for row in self.rows:
            with self.blaming(row, name):
                numbers.append(self.number(row, name))
                if not math.isfinite(numbers[-1]):
                    raise ValueError("it is not finite")
        return numbers

    def holds_words(self, name: str) -> bool:
        """Whether a column has some text, and nothing that starts as a number does."""
        texts = [str(self.cell(row, name)) for row in self.rows]
        return any(texts) and not any(re.match(r"\W*\d", text) for text in texts)

    @contextmanager
    def blaming(self, row: int, name: str | None = None) -> Iterator[None]:
        """An error in the block names that row, and that column."""
        try:
            yield
        except ValueError as error:
            place = f"{self.title}, row {row}" + (f", column {name!r}" if name else "")
            raise ValueError(f"{place}: {str(error).rstrip('.')}.") from None

    @cached_property
    def _decimal(self) -> str:
        """By the table's other numbers; semicolons are there to free the comma."""
        cells = (self.cell(row, name) for row in self.rows for name in self.columns)
        shown = decimal_marks(cell for cell in cells if isinstance(cell, str))
        return shown or (".," if self.delimiter == ";" else ".")


def read_sheet(
    path: Path, names: Sequence[str] | None, needed: Collection[str] = (), sheet: str | None = None
) -> Sheet:
    """The table whose header has the most of these names, and all the `needed` ones.

    Without names, all the columns of the widest header. `sheet` chooses among a workbook's.
    """
    delimiter, grids = _grids(path, sheet)
    headers = {title: _header(grid, names, delimiter) for title, grid in grids.items()}
    scores = {title: len(columns) for title, (*_, columns) in headers.items()}
    title, *rivals = (title for title in scores if scores[title] == max(scores.values()))
    (start, width, columns), grid = headers[title], grids[title]
    if missing := [name for name in needed if name not in columns]:
        found = [str(cell) for cell in grid[start] if cell != ""]
        raise ValueError(
            f"{title} has no column {listing(missing)}: its row {start + 1} has {listing(found)}."
        )
    if rivals:
        raise ValueError(f"{title} and {rivals[0]} both hold such a table: which one is meant?")
    header, body = grid[start], enumerate(grid[start + 1 :], start + 2)
    # Joined files repeat their header.
    rows = {n: row for n, row in body if row != header and any(cell != "" for cell in row)}
    table = Sheet(title, delimiter, {name: own[0] for name, own in columns.items()}, rows)
    if twice := [name for name, own in columns.items() if len(own) > 1]:
        with table.blaming(start + 1):
            raise ValueError(f"the header has {twice[0]!r} twice")
    for n, row in rows.items():
        # Where spaces part the cells, an empty one leaves no trace.
        if any(cell != "" for cell in row[width:]) or (delimiter == " " and len(row) != width):
            hint = " Is a decimal comma not in quotes?" * (delimiter == ",")
            with table.blaming(n):
                raise ValueError(f"it has {len(row)} cells, and the header {width}.{hint}")
    return table


def as_csv(frame: DataFrame) -> str:
    """With every digit of each number, and with no text that a spreadsheet would run."""
    text = io.StringIO()
    rows = [frame.columns, *frame.itertuples(index=False)]
    csv.writer(text, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return text.getvalue()


def as_text(cell: Any) -> Any:
    """With the apostrophe that makes it text in a spreadsheet, if it needs one."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescaped(cell: Any) -> str:
    """The inverse of `as_text`."""
    text = str(cell)
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _grids(path: Path, sheet: str | None) -> tuple[str, dict[str, list[list[Any]]]]:
    """The delimiter, and the cells of each sheet by its title."""
    try:
        if path.suffix.lower() in _WORKBOOKS:
            delimiter, grids = "", _workbook(path, sheet)
        else:
            delimiter, cells = _delimited(read_text(path))
            grids = {str(path): cells}
    except (CalamineError, clevercsv.Error, csv.Error) as error:
        raise ValueError(f"{path} cannot be read as a table: {error}.") from None
    grids = {
        title: [[cell.strip() if isinstance(cell, str) else cell for cell in row] for row in grid]
        for title, grid in grids.items()
        if any(grid)
    }
    if not grids:
        raise ValueError(f"{path} is empty.")
    return delimiter, grids


def _workbook(path: Path, sheet: str | None) -> dict[str, list[list[Any]]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path)))
    if sheet not in (None, *book.sheet_names):
        raise ValueError(f"{path} has no sheet {sheet!r}, but {listing(book.sheet_names)}.")
    names = [sheet] if sheet else book.sheet_names
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    return {f"{path}, sheet {own.name!r}": own.to_python(skip_empty_area=False) for own in sheets}


def _delimited(text: str) -> tuple[str, list[list[str]]]:
    # Each of several joined files may start with a byte-order mark.
    lines = [line.removeprefix("\ufeff") for line in io.StringIO(text, newline=None)]
    dialect = clevercsv.Sniffer().sniff("".join(lines[:_TOP]) or "\n", delimiters=",;\t| ")
    if (delimiter := (dialect and dialect.delimiter) or ",") == " ":
        lines = [line.strip() for line in lines]
    # Strictly, since a quote that is left open would swallow the rows below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        for row in reader:
            rows.append(row)
    except csv.Error as error:
        raise csv.Error(f"row {len(rows) + 1} has a misplaced quote ({error})") from None
    return delimiter, rows


def _header(
    grid: list[list[Any]], names: Sequence[str] | None, delimiter: str
) -> tuple[int, int, dict[str, list[int]]]:
    """The index of the row that has the most names, its width, and their places in it."""
    # Solvers, and NumPy, write a header as a comment.
    rows = [row[delimiter == " " and row[:1] == ["#"] :] for row in grid[:_TOP]]
    rows = [[unescaped(cell).removeprefix("# ") for cell in row] for row in rows]
    counts = [len(places(names, row)) if names else sum(map(_is_name, row)) for row in rows]
    start = max(range(len(rows)), key=lambda i: (counts[i], sum(map(bool, rows[i]))))
    found = places(names or list(filter(None, rows[start])), rows[start]) if counts[start] else {}
    # Unnamed columns at the end would hide the cells that decimal commas have split off.
    named = max((i + 1 for i, cell in enumerate(rows[start]) if cell), default=0)
    return start, named if delimiter == "," else len(rows[start]), found


def _is_name(text: str) -> bool:
    with suppress(ValueError):
        number(text, ".,")
        return False
    return bool(text)
