"""Random failures carve no holes in the set."""

import pytest

from botorch_feasible import FeasibleSet, below
from botorch_feasible.models.failures import fit_failures
from botorch_feasible.numerics.tensors import CPU, Stream


@pytest.mark.parametrize("rate", [0.1, 0.2])
def test_accidents_are_seldom_taken_for_a_pattern(rate):
    problem, stream = FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0)), Stream(CPU, 0)
    fits = [
        fit_failures(stream.uniform(40, 2), stream.uniform(40) < rate, problem) for _ in range(100)
    ]
    assert sum(fit is not None for fit in fits) <= 4
