"""Users' numbers as NumPy arrays. Workers import this, so it needs no torch."""

from typing import Any

import numpy as np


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
