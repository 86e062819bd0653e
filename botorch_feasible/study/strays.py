"""Rows that lie outside the box, as after a change of bounds, of scale or of units."""

import warnings

from torch import Tensor

from botorch_feasible.problems import Problem

# Widths of the box. So far outside, a row is no neighbour of it; and so far, it tells nothing that
# is worth the digits that it costs a fit.
_FAR, _USELESS = 2.0, 100.0


def outside(problem: Problem, rows: Tensor) -> Tensor:
    """By how many widths of the box each row's design lies beyond it."""
    space = problem.input_space.to(rows.device)
    designs, (low, high) = (space.centred(x[:, : problem.dim]) for x in (rows, space.bounds))
    return (designs - designs.clamp(low, high)).abs().amax(-1)


def unusable(problem: Problem, rows: Tensor) -> Tensor:
    """Which rows a model is not shown."""
    return (outside(problem, rows) > _USELESS) | (rows[:, problem.space.logged] <= 0).any(-1)


def warn_of_strays(problem: Problem, rows: Tensor, first: int = 0) -> None:
    """Names what is amiss with a study's rows, if any from the `first` on are."""
    rows = problem.designs_of(rows)
    far, aside = outside(problem, rows) > _FAR, unusable(problem, rows)
    if far[first:].any() and far.double().mean() > 0.5:
        designs = rows[:, : problem.dim]
        worst = int(problem.space.centred(designs).abs().median(0)[0].argmax())
        (low, high), values = problem.bounds[:, worst].tolist(), designs[:, worst]
        warnings.warn(
            f"{int(far.sum())} of the study's {len(rows)} rows lie far outside the box: "
            f"{problem.names[worst]!r} has the bounds ({low:g}, {high:g}), and the rows span "
            f"({values.min():g}, {values.max():g}). Are they in other units?",
            stacklevel=3,
        )
    if numbers := (aside[first:].nonzero()[:, 0] + first).tolist():
        more = f" and {len(numbers) - 12} more" * (len(numbers) > 12)
        warnings.warn(
            f"The rows {numbers[:12]}{more} are kept, but set aside from the model: they are not "
            f"positive in a log-scaled input, or lie over {_USELESS:g} widths outside the box.",
            stacklevel=3,
        )
