"""Results as users hand them over, checked and put in shape; and the limits of a study's size."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.arrays import is_named, listing
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.signatures import signature_of
from botorch_feasible.numerics.tensors import as_count, as_float64, as_number
from botorch_feasible.problems import Problem
from botorch_feasible.problems.tables import in_order

# An exact GP holds several calls x calls matrices, 0.8 GB each at this size.
MAX_CALLS = 10_000
# A batch is built one point after another, each given all the earlier ones.
MAX_BATCH = 512


def is_called_by_name(simulator: Any, problem: Problem) -> bool:
    """Refuses a signature that fits neither way, which would spend the initial design in vain."""
    if not callable(simulator):
        raise TypeError(f"simulator must be callable, got {type(simulator).__name__}.")
    first, labelled = problem.design_columns, bool(problem.space.choices)
    arrays = ["x"] * (first > 0) + ["s"] * (problem.source is not None)
    try:
        outer, inner = (signature_of(simulator, follow_wrapped=f) for f in (False, True))
    except ValueError:  # compiled functions may have none
        return labelled
    # A decorator that passes on whatever it gets says nothing of the signature.
    kinds = [parameter.kind.name for parameter in outer.parameters.values()]
    passed_on = kinds == ["VAR_POSITIONAL", "VAR_KEYWORD"]
    names = list(problem.keywords(torch.zeros(len(problem.row_names), device=CPU)))
    keywords, own = dict.fromkeys(names), inner if passed_on else outer
    # The first arguments, which would get the arrays, and the inputs that each array holds.
    held_by = filter(None, (names[:first], names[first:]))
    leading = list(zip(own.parameters, arrays, held_by, strict=False))
    misled = any(
        name in names and name != usual and [name] != held for name, usual, held in leading
    )
    meant = len(names) > len(arrays) and (misled or set(names) <= set(own.parameters))
    if _fits(own, **keywords) and (labelled or meant or not _fits(own, *arrays)):
        return True
    if labelled or not _fits(outer, *arrays):
        usual = f"as simulator({', '.join(arrays)}) for this problem, with NumPy arrays, or else "
        raise TypeError(
            f"simulator is called {usual * (not labelled)}with the names {listing(names)}"
            f"{', since the problem has labels' * labelled}; but it takes {own}."
        )
    if any(name in names and name not in held and name != usual for name, usual, held in leading):
        raise TypeError(
            f"simulator takes {own}, but would get the design first, then the uncertain values. "
            f"Write it as simulator({', '.join(names)}), or as simulator(x, s)."
        )
    return False


def _fits(signature: inspect.Signature, /, *arguments: Any, **keywords: Any) -> bool:
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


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


def as_variances(Yvar: Any, Y: Tensor, names: tuple[str, ...]) -> Tensor:
    """Noise variances in the shape of `Y`, from that shape, or one number for all or by name."""
    values, by_output = (
        as_float64(in_order(Yvar, names, "Yvar"), "Yvar", CPU),
        is_named(Yvar, names),
    )
    shared = values.ndim == 0 or (by_output and values.ndim == 1)
    values = as_outputs(values.expand_as(Y) if shared else values, "Yvar", *Y.shape)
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
