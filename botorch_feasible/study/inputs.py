"""Results as users hand them over, checked and put in shape; and the limits of a study's size."""

import inspect
import math
from typing import Any

from torch import Tensor

from botorch_feasible.numerics.tensors import CPU, as_count, as_float64, as_number
from botorch_feasible.problems import Problem

# An exact GP holds several calls x calls matrices, 0.8 GB each at this size.
MAX_CALLS = 10_000
# A batch is built one point after another, each given all the earlier ones.
MAX_BATCH = 512


def check_simulator(simulator: Any, problem: Problem) -> None:
    """Refuses a wrong signature, which would otherwise spend the initial design on failures."""
    if not callable(simulator):
        raise TypeError(f"simulator must be callable, got {type(simulator).__name__}.")
    arguments = ["x"] if problem.source is None else ["x", "s"]
    try:
        signature = inspect.signature(simulator, follow_wrapped=False)
    except ValueError:  # compiled functions may have none
        return
    try:
        signature.bind(*arguments)
    except TypeError:
        raise TypeError(
            f"simulator is called as simulator({', '.join(arguments)}) for this problem, with "
            f"NumPy arrays, but it takes {signature}."
        ) from None


def as_size(value: Any, name: str, limit: int) -> int:
    """A whole number from 1 to `limit`."""
    size = as_count(value, name)
    if size > limit:
        raise ValueError(f"{name} must be at most {limit:,}, this package's limit; got {size:,}.")
    return size


def as_outputs(Y: Any, name: str, n: int, p: int) -> Tensor:
    """`n x p` values. They may be flat where that can be read in one way only."""
    values = as_float64(Y, name, CPU).detach()
    flat = values.ndim < 2 and values.numel() == n * p and min(n, p) <= 1
    if not flat and values.shape != (n, p):
        raise ValueError(
            f"{name} must have shape ({n}, {p}), a row for each row of X and a column for each "
            f"output; got {tuple(values.shape)}."
        )
    return values.reshape(n, p)


def as_variances(Yvar: Any, Y: Tensor) -> Tensor:
    """Noise variances in the shape of `Y`, from that shape or from one number for all."""
    values = as_float64(Yvar, "Yvar", CPU)
    values = as_outputs(values.expand_as(Y) if values.ndim == 0 else values, "Yvar", *Y.shape)
    bad = (~(values.isfinite() & (values >= 0)) & Y.isfinite()).any(-1)
    if bad.any():
        row = int(bad.nonzero()[0])
        raise ValueError(
            f"Yvar must be finite and not negative; row {row} is {values[row].tolist()}."
        )
    return values


def as_values(values: Any, name: str) -> tuple[float, ...]:
    """One finite number, or a list of them."""
    numbers = as_float64(values, name, CPU).reshape(-1)
    if not numbers.isfinite().all():
        raise ValueError(f"{name} must be finite numbers, got {numbers.tolist()}.")
    return tuple(numbers.tolist())


def as_tolerance(value: Any) -> float:
    if not 0 <= (tolerance := as_number(value, "tolerance")) < math.inf:
        raise ValueError(f"tolerance must be finite and not negative, got {tolerance}.")
    return tolerance
