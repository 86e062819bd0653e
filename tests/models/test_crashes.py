"""Crashes cut the set only if they have a pattern."""

import pytest
import torch

from botorch_feasible import FeasibleSet, below
from botorch_feasible.models.crashes import fit_crashes
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream

X, TEST = Stream(CPU, 0).sobol(64, 2), Stream(CPU, 1).sobol(1024, 2)
PROBLEM = FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0))


@pytest.mark.parametrize("accidents", [0.0, 0.08])
def test_a_region_that_fails_is_found_among_accidents(accidents):
    failed = (X.sum(-1) > 1.3) | (Stream(CPU, 2).uniform(len(X)) < accidents)
    predicted = fit_crashes(X, failed, PROBLEM, {}).posterior(TEST).mean[:, 0] > 0
    assert (predicted != (TEST.sum(-1) > 1.3)).double().mean() < 0.06


@pytest.mark.parametrize("seed", range(5))
def test_accidents_alone_carve_no_hole(seed):
    model = fit_crashes(X, Stream(CPU, seed).uniform(len(X)) < 0.12, PROBLEM, {})
    assert model is None or not (model.posterior(TEST).mean > 0).any()


def test_one_failure_is_an_accident():
    assert fit_crashes(X, torch.arange(len(X)) == 7, PROBLEM, {}) is None


@pytest.mark.parametrize("rate", [0.1, 0.2])
def test_accidents_are_seldom_taken_for_a_pattern(rate):
    problem, stream = FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0)), Stream(CPU, 0)
    fits = [
        fit_crashes(stream.uniform(40, 2), stream.uniform(40) < rate, problem, {})
        for _ in range(100)
    ]
    assert sum(fit is not None for fit in fits) <= 4
