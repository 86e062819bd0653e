"""Users' tables, read by their names: frames, series, mappings, records, and rows with labels."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from botorch_feasible.numerics.arrays import as_array, is_named, names_of, pick
from botorch_feasible.problems.discrete import Choice, Values

if TYPE_CHECKING:
    from pandas import DataFrame

_NONE: Mapping[int, Values] = {}


def in_order(
    table: Any,
    names: Sequence[str],
    what: str,
    discrete: Mapping[int, Values] = _NONE,
    by_name: bool = False,
) -> Any:
    """An array with the columns `names`, and indices for labels; or `table`, if it has neither."""
    choices = {j: own for j, own in discrete.items() if isinstance(own, Choice)}
    if type(table) in (list, tuple) and any(names_of(row) is not None for row in table):
        return np.ma.stack([in_order(row, names, what, discrete, by_name) for row in table])
    if not (by_name or is_named(table, names)):
        return _with_indices(table, names, what, choices) if choices else table
    entries = pick(table, names, what)
    columns = [
        _numbers(entry, f"{what}[{name!r}]", choices.get(j))
        for j, (name, entry) in enumerate(zip(names, entries, strict=True))
    ]
    check_aligned(*entries)
    # A single value stands for a whole column.
    if len(shapes := {column.shape for column in columns} - {()}) > 1:
        found = {name: column.shape for name, column in zip(names, columns, strict=True)}
        raise ValueError(f"{what} must have columns of equal length, got the shapes {found}.")
    return np.ma.stack([column * np.ones(max(shapes, default=())) for column in columns], axis=-1)


def check_aligned(*tables: Any, names: Collection[str] = ()) -> None:
    """Refuses pandas tables with the same rows in different orders. A row has some of `names`."""
    indices = [table.index for table in tables if hasattr(table, "iloc")]
    first, *others = [index for index in indices if not index.isin(names).any()] or [()]
    for index in others:
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all():
            raise ValueError(
                "The tables have the same index in different orders, so it is unclear which rows "
                "belong together. Give them one order, or drop the index with reset_index."
            )


def as_frame(rows: Tensor, names: Sequence[str], discrete: Mapping[int, Values]) -> DataFrame:
    """Of `n x width` rows, with labels and whole numbers as they were given."""
    from pandas import DataFrame

    frame = DataFrame(rows.numpy(), columns=list(names), copy=True)
    for j, own in discrete.items():
        frame[names[j]] = [own.given(number) for number in rows[:, j].tolist()]
    return frame


def _numbers(entry: Any, what: str, choice: Choice | None) -> np.ndarray:
    if isinstance(entry, Tensor):
        entry = entry.detach().cpu().numpy()
    if hasattr(entry, "iloc"):
        entry = entry.to_numpy(dtype=object, na_value=np.nan)
    if choice is not None:
        labels = np.asarray(entry, dtype=object)
        return np.reshape([choice.index(label, what) for label in labels.flat], labels.shape)
    numbers = as_array(np.nan if entry is None else entry, what)
    return np.ma.masked_array(numbers, np.ma.getmask(entry) if np.ma.isMA(entry) else False)


def _with_indices(rows: Any, names: Sequence[str], what: str, choices: Mapping[int, Choice]) -> Any:
    """In rows without names, text is a label, and a number is an index if it can only be that."""
    texts = all(isinstance(label, str) for own in choices.values() for label in own.labels)
    if isinstance(rows, Tensor) or (texts and isinstance(rows, np.ndarray) and rows.dtype == float):
        return rows
    cells = np.array(rows, dtype=object, ndmin=1)
    for place, cell in np.ndenumerate(cells):
        if (choice := choices.get(j := place[-1] % len(names))) is None:
            continue
        if isinstance(cell, str) or (isinstance(cell, Real) and cell in choice.labels):
            cells[place] = choice.index(cell, f"{what}[{names[j]!r}]")
            if cell != cells[place] and cell in range(len(choice)):
                raise ValueError(
                    f"{what} has {cell} for {names[j]!r}, which is a label, and the index of "
                    "another. Give labels in a table with names, or indices in a tensor."
                )
    return cells
