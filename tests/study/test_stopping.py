"""The stop rule on its own: each of its conditions can hold a study back."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from botorch_feasible.numerics.tensors import CPU, Stream
from botorch_feasible.problems import Observations
from botorch_feasible.study.stopping import Check, stop_reason


def verdict(
    errors, *, calls=40, every=1, volume=0.2, evidence=0.0, final=0.01, misses=(), flat=False
):
    """On two inputs, after checks with these errors, and results that missed by so much."""
    X = Stream(CPU, 0).sobol(calls, 2)
    data = Observations.of(X, X[:, 0] * (not flat))
    predicted = data.Y.clone()
    predicted[calls - len(misses) :, 0] += torch.tensor(misses, dtype=torch.float64)
    data = replace(data, predicted=predicted, predicted_variance=torch.ones_like(predicted))
    counts = range(calls - every * (len(errors) - 1), calls + 1, every)
    checks = [Check(n, volume, error, evidence) for n, error in zip(counts, errors, strict=True)]
    parts = {"coarse": SimpleNamespace(outputs=[0]), "sample": SimpleNamespace(volume=volume)}
    return stop_reason(checks, data, SimpleNamespace(expected_error=final, **parts), 0.02)


@pytest.mark.parametrize(
    ("errors", "options", "reason"),
    [
        ([0.5, *[0.01] * 5], {}, "converged"),
        ([0.01] * 4, {}, None),
        ([0.03, *[0.01] * 4], {}, None),
        ([0.01, 0.01, 0.03, 0.01, 0.01], {}, None),
        ([0.5, 0.01, 0.01], {"every": 8}, "converged"),
        ([0.5, 0.01], {"every": 8}, None),
        ([0.01] * 5, {"final": 0.03}, None),
    ],
)
def test_the_error_must_stay_under_the_tolerance(errors, options, reason):
    assert verdict(errors, **options) == reason


@pytest.mark.parametrize(
    ("misses", "final", "reason"),
    [
        ([2.9], 0.01, "converged"),
        ([-4], 0.01, None),
        ([4, 0, 0, 0], 0.01, None),
        ([4, 0, 0, 0, 0], 0.01, "converged"),
        ([4], 0.004, "converged"),
    ],
)
def test_after_a_poor_prediction_the_error_must_be_smaller(misses, final, reason):
    assert verdict([0.001] * 5, misses=misses, final=final) == reason


@pytest.mark.parametrize(("calls", "reason"), [(29, None), (30, "converged")])
def test_a_set_that_fills_the_box_waits_for_more_calls(calls, reason):
    assert verdict([0.0] * 5, calls=calls, volume=1.0) == reason


@pytest.mark.parametrize(
    ("checks", "options", "reason"),
    [
        (10, {}, "empty"),
        (9, {}, None),
        (10, {"calls": 29}, None),
        (10, {"evidence": 11.0}, None),
        (10, {"misses": [4]}, None),
        (10, {"flat": True}, None),
    ],
)
def test_empty_needs_long_and_strong_evidence(checks, options, reason):
    assert verdict([math.inf] * checks, **{"volume": 0.0, "evidence": 13.0} | options) == reason
