"""Users' numbers as NumPy arrays. Workers import this, so it needs no torch."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_LISTED = 24


def as_array(value: Any, name: str) -> np.ndarray:
    """A new float64 array from an array, number or nested list. A masked value becomes NaN."""
    try:
        array = value if type(value) is np.ndarray else np.ma.asarray(value)
        if value is None or array.dtype.kind not in "biufO":
            raise TypeError(f"got {type(value).__name__} of {array.dtype.name}")
        return np.ma.filled(array.astype(np.float64, order="C"), np.nan)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{name} must be real numbers, in rows of equal length: {error}") from None


def names_of(value: Any) -> list[Any] | None:
    """Of a mapping, frame, series, record or named tuple; None if nothing in it has a name."""
    if isinstance(value, np.ndarray | np.void):
        return list(value.dtype.names or ()) or None
    if isinstance(value, tuple):
        return list(getattr(value, "_fields", ())) or None
    keys = value.keys() if hasattr(value, "keys") else getattr(value, "columns", None)
    # pandas numbers what has no name.
    numbered = hasattr(value, "iloc") and not any(isinstance(key, str) for key in value.keys())  # noqa: SIM118
    return None if keys is None or numbered else list(keys)


def is_named(table: Any, names: Sequence[str]) -> bool:
    """Whether a table is to be read by these names, and not by position."""
    if (found := names_of(table)) is None:
        return False
    if isinstance(table, Mapping) or not set(names).isdisjoint(found):
        return True
    # A named tuple is a tuple first. A series may be the only column, with an index of its own.
    column = hasattr(table, "to_frame") and (len(found) > 1 or table.name is not None)
    if isinstance(table, tuple) or (column and len(names) == 1):
        return False
    # What the user has not named in the problem can only be taken in order.
    unnamed = all(name in (f"x{i}", f"y{i}") for i, name in enumerate(names, 1))
    return not (unnamed and hasattr(table, "iloc"))


def pick(value: Any, names: Sequence[str], what: str) -> list[Any]:
    """The entries of these names, each of which `value` must have once."""
    counts = Counter(names_of(value))
    missing, twice = ([n for n in names if min(counts[n], 2) == k] for k in (0, 2))
    if missing or twice:
        fault = f"lacks {listing(missing)}" if missing else f"repeats {listing(twice)}"
        raise ValueError(
            f"{what} {fault}: it needs the names {listing(names)}, and has {listing([*counts])}."
        )
    return [getattr(value, name) if isinstance(value, tuple) else value[name] for name in names]


def listing(names: Sequence[Any]) -> str:
    """For a message, though they may be thousands."""
    more = f" and {len(names) - _LISTED} more" * (len(names) > _LISTED)
    return f"{list(names[:_LISTED])}{more}"
