"""Names of inputs and outputs, and the limits on how many there may be."""

from collections.abc import Iterable

# Far above what a few thousand simulator calls can teach; they stop a transposed table early.
MAX_INPUTS = 100
MAX_OUTPUTS = 200
MAX_SCENARIOS = 2_000_000


def as_names(names: Iterable[str] | None, count: int, prefix: str, what: str) -> tuple[str, ...]:
    """`count` distinct strings; `prefix` and a number from 1 where none are given."""
    if names is None:
        return tuple(f"{prefix}{i + 1}" for i in range(count))
    names = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{what} must be named by strings, got {names!r}.")
    if len(names) != count:
        raise ValueError(f"{what} needs {count} names, got {len(names)}.")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"{what} must have distinct names, but {repeated} appear twice.")
    return names


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"There are {count:,} {what}; the limit is {limit:,}.")
