"""Checks on a user's tables: their names, the shapes of their rows, and limits on their size."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from botorch_feasible.numerics.arrays import listing

# Far above what a few thousand simulator calls can teach; they stop a transposed table early.
MAX_INPUTS = 100
MAX_OUTPUTS = 200
MAX_SCENARIOS = 2_000_000
MAX_VALUES = 1_000_000
# A model has a length scale for each label, as for each input.
MAX_LABELS = 64


def as_names(names: Iterable[str] | None, count: int, prefix: str, what: str) -> tuple[str, ...]:
    """`count` distinct strings; `prefix` and a number from 1 where none are given."""
    if names is None:
        return tuple(f"{prefix}{i + 1}" for i in range(count))
    names = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{what} must be named by strings, got {names!r}.")
    if len(names) != count:
        raise ValueError(f"{what} needs {count} names, got {len(names)}.")
    if repeated := sorted(name for name, times in Counter(names).items() if times > 1):
        raise ValueError(f"{what} must have distinct names, but {repeated} appear twice.")
    return names


def check_known(
    names: Iterable[Any], known: Sequence[str], what: str, kind: str = "the outputs"
) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{what} names {listing(unknown)}, but {kind} are {listing(known)}.")


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"There are {count:,} {what}; the limit is {limit:,}.")


def check_shapes(rows: Any, what: str, expected: tuple[int, ...] | None = None) -> None:
    """Name the first row of a ragged list whose shape is not `expected`, or the usual one."""
    boxed = isinstance(rows, np.ndarray) and rows.dtype == object and rows.ndim > 0
    if not (boxed or isinstance(rows, list | tuple)):
        return
    shapes = [_shape(row) for row in rows]
    if len(set(shapes)) > 1 or None in shapes:
        expected = expected or Counter(shapes).most_common(1)[0][0]
        row = next(i for i, shape in enumerate(shapes) if shape is None or shape != expected)
        fault = "is ragged" if shapes[row] is None else f"has shape {shapes[row]}, not {expected}"
        raise ValueError(f"{what} must have rows of equal length; row {row} {fault}.")


def _shape(row: Any) -> tuple[int, ...] | None:
    try:
        return tuple(np.shape(row))
    except ValueError:
        return None
