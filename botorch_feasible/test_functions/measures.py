"""How far an estimate is from the truth, and how soon a method gets near."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from botorch_feasible.test_functions.case import Case
from botorch_feasible.test_functions.truth import SetLike


def misclassified(estimate: SetLike, case: Case) -> float:
    """volume(estimate xor truth), as a share of the design box."""
    return case.truth.difference(estimate)


def error(estimate: SetLike, case: Case) -> float:
    """volume(estimate xor truth) / volume(truth). If the truth is empty, 0 or inf."""
    if case.volume == 0:
        return math.inf if estimate.volume else 0.0
    return misclassified(estimate, case) / case.volume


def output_errors(estimates: Sequence[SetLike], case: Case) -> list[float]:
    """The error of each output's own set, from `study.estimate(output=i)` for every i."""
    if len(estimates) != case.problem.n_outputs:
        raise ValueError(
            f"estimates needs one entry per output, {case.problem.n_outputs}; got {len(estimates)}."
        )
    return [error(estimate, case.only(i)) for i, estimate in enumerate(estimates)]


def summed_error(estimates: Sequence[SetLike], case: Case) -> float:
    """The sum of `output_errors`."""
    return sum(output_errors(estimates, case))


def data_profile(times: Any, errors: Any, at: Any, threshold: float = 0.1) -> np.ndarray:
    """The share of runs whose error is under `threshold` for good by each time (Duhamel, 2025).

    Args:
        times: `runs x steps`, the time spent when each step ended, simulator included.
        errors: `runs x steps`, or `runs x steps x p` when every output must be under it.
        at: the times at which to give the profile.
        threshold: the error that counts as solved.
    """
    times, errors = np.asarray(times, dtype=float), np.asarray(errors, dtype=float)
    if times.ndim != 2 or errors.shape[:2] != times.shape:
        raise ValueError(
            f"times and errors must both be runs x steps, got {times.shape} and {errors.shape}."
        )
    good = (errors < threshold).reshape(*times.shape, -1).all(-1)
    for_good = np.logical_and.accumulate(good[:, ::-1], axis=1)[:, ::-1]
    solved = np.where(for_good, times, np.inf).min(1)
    return (solved <= np.asarray(at, dtype=float)[..., None]).mean(-1)
