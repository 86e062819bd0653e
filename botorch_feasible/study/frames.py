"""A study's calls as one table, and such a table as results to tell."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from botorch_feasible.estimate.provenance import STATUSES
from botorch_feasible.files.results import own_column
from botorch_feasible.numerics.arrays import names_of
from botorch_feasible.problems import Problem
from botorch_feasible.problems.names import as_names
from botorch_feasible.problems.tables import as_frame, in_order
from botorch_feasible.study.book import Book

if TYPE_CHECKING:
    from pandas import DataFrame


def calls_as_frame(problem: Problem, book: Book, statuses: Sequence[str]) -> DataFrame:
    names, table = _columns(problem), torch.cat([book.rows, book.outputs], dim=1)
    frame, failures = as_frame(table, names[:-2], problem.space.discrete), book.failures
    frame[names[-2]] = list(statuses)
    frame[names[-1]] = [failures.get(index, "") for index in range(len(frame))]
    return frame


def with_ids(problem: Problem, frame: DataFrame, **columns: Sequence[int | None]) -> DataFrame:
    """With these columns first, whose whole numbers stay so beside gaps."""
    for place, (name, ids) in enumerate(columns.items()):
        frame.insert(place, own_column(problem, name), np.array(ids, dtype=object))
    return frame


def split(problem: Problem, table: Any) -> tuple[Any, Any]:
    """The inputs and the outputs in one table. In a study's own, each call keeps its status."""
    found = names_of(table[0] if isinstance(table, list) and table else table)
    if found is None:
        raise TypeError("Y must be given, unless X is a table with the names of the outputs.")
    *_, status, message = _columns(problem)
    if (
        hasattr(table, "assign")
        and {status, message} <= {*found}
        and table[status].isin(STATUSES).all()
    ):
        table, outputs = table[table[status] != "retracted"].copy(), [*problem.output_names]
        table[outputs] = table[outputs].mask(table[status] == "failed", np.nan, axis=0)
    return table, in_order(table, problem.output_names, "X", by_name=True)


def _columns(problem: Problem) -> tuple[str, ...]:
    names = problem.row_names + problem.output_names
    names += tuple(own_column(problem, own) for own in ("status", "message"))
    return as_names(names, len(names), "", "In one table, inputs and outputs")
