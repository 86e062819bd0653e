"""Design inputs that take only some values: from a catalogue, whole numbers, or labels."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.numerics.arrays import listing
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import as_count, as_float64
from botorch_feasible.problems.immutable import Immutable
from botorch_feasible.problems.names import MAX_LABELS, MAX_VALUES, check_limit


class Values(Immutable):
    """Ordered numbers, such as the sizes in a catalogue. Each has the same share of the volume.

    Attributes:
        numbers: as they stand in a tensor, in rising order.
    """

    numbers: Tensor
    _whole: bool

    def __init__(self, values: Iterable[float]) -> None:
        listed: Any = _listed(values, "Values")
        check_limit(len(listed), MAX_VALUES, "values")
        numbers = as_float64(listed, "Values", CPU)
        if numbers.ndim != 1 or not numbers.isfinite().all():
            raise ValueError(
                f"Values must be a flat list of finite numbers, got {listing(listed)}."
            )
        numbers = numbers.unique()
        apart = numbers.diff(prepend=numbers[:1] - torch.inf) > 1e-14 * numbers.abs()
        self._set(numbers=numbers[apart], _whole=all(isinstance(v, Integral) for v in listed))

    def __len__(self) -> int:
        return len(self.numbers)

    def given(self, number: float) -> Any:
        """What a user calls the number that stands in a tensor."""
        return int(number) if self._whole and number.is_integer() else number

    def __repr__(self) -> str:
        values = [self.given(number) for number in self.numbers.tolist()]
        return f"Values({values})" if len(self) > 1 else repr(values[0])


class Integers(Values):
    """The whole numbers from `low` to `high`, both included."""

    def __init__(self, low: int, high: int) -> None:
        low = as_count(low, "low", least=-(2**53))
        count = as_count(high, "high", least=low) - low + 1
        check_limit(count, MAX_VALUES, "values")
        self._set(numbers=torch.arange(count, dtype=torch.float64, device=CPU) + low, _whole=True)

    def __repr__(self) -> str:
        return f"Integers({self.numbers[0]:.0f}, {self.numbers[-1]:.0f})"


class Choice(Values):
    """Labels with no order: strings, numbers or booleans. In a tensor, a label is its index.

    Attributes:
        alphabetical: the indices in the order in which a model sees them, whatever the given one.
    """

    labels: tuple[Any, ...]
    alphabetical: list[int]

    def __init__(self, labels: Iterable[Any]) -> None:
        listed = _listed(labels, "Choice")
        check_limit(len(listed), MAX_LABELS, "labels")
        if not all(isinstance(label, str | Real) and label == label for label in listed):
            raise TypeError(f"Choice takes strings, numbers or booleans, got {listing(listed)}.")
        # A file keeps a label's text alone, and to Python 1 is True.
        for keys in (listed, map(str, listed)):
            if twice := [key for key, times in Counter(keys).items() if times > 1]:
                raise ValueError(f"Choice needs distinct labels, but {twice} appear twice.")
        numbers = torch.arange(len(listed), dtype=torch.float64, device=CPU)
        order = sorted(range(len(listed)), key=lambda i: str(listed[i]))
        self._set(labels=tuple(listed), numbers=numbers, alphabetical=order)

    def given(self, number: float) -> Any:
        return self.labels[int(number)]

    def index(self, label: Any, what: str) -> int:
        """Of a label, or of its text."""
        for i, own in enumerate(self.labels):
            if str(own) == str(label) or (isinstance(label, Real) and own == label):
                return i
        raise ValueError(f"{what} must be one of {list(self.labels)}, got {label!r}.")

    def __repr__(self) -> str:
        return f"Choice({list(self.labels)})"


def _listed(values: Any, what: str) -> list[Any]:
    """As plain Python values."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{what} takes a list, got {values!r}.")
    # The order of a set changes from one process to the next.
    values = sorted(values, key=str) if isinstance(values, set | frozenset) else values
    listed = list(values.tolist() if hasattr(values, "tolist") else values)
    if not listed:
        raise ValueError(f"{what} needs at least one entry.")
    return [value.item() if isinstance(value, np.generic) else value for value in listed]
