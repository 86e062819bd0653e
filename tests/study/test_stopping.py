"""The stop rule on its own: each of its conditions can hold a study back."""

import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import FeasibleSet, Observations, below
from botorch_feasible.study.stopping import Check, Standing

SQUARE = FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0))


def standing(errors, *, calls=40, brought=20, every=1, volume=0.2, evidence=0.0, **options):
    """On two inputs: checks with these errors and `misses`, and then `audits` that missed so."""
    misses, audits = options.get("misses", []), options.get("audits", [0, 0])
    X = Stream(CPU, 0).sobol(calls, 2)
    data = Observations.of(X, X[:, 0] * (not options.get("flat")))
    offsets = torch.tensor([*misses, *audits], dtype=torch.float64)
    predicted, Y, last = data.Y.clone(), data.Y.clone(), calls - len(audits)
    predicted[:brought] = math.nan
    Y[calls - len(offsets) :, 0] += offsets
    flags = {"crashed": Y[:, 0].isnan(), "audit": data.number >= last}
    data = replace(data, Y=Y, predicted=predicted, predicted_variance=torch.ones_like(Y), **flags)
    counts = [
        *range(last - every * (len(errors) - 1), last + 1, every),
        *range(last + 1, calls + 1),
    ]
    errors = [*errors, *errors[-1:] * len(audits)]
    checks = [Check(n, volume, error, evidence) for n, error in zip(counts, errors, strict=True)]
    posterior = SimpleNamespace(outputs=[0], crashes=options.get("pattern"), problem=SQUARE)
    posterior.misses = partial(SetPosterior.misses, posterior)
    posterior.least_spread = SetPosterior.least_spread
    return Standing(checks, data, posterior, 0.02), data


def verdict(errors, final=0.01, **options):
    state, data = standing(errors, **options)
    sample = SimpleNamespace(volume=options.get("volume", 0.2))
    return state.stop_reason(data, SimpleNamespace(expected_error=final, sample=sample, blind=0))


@pytest.mark.parametrize(
    ("errors", "options", "reason"),
    [
        ([0.5, *[0.01] * 5], {}, "converged"),
        ([0.01] * 4, {}, None),
        ([0.05, *[0.01] * 4], {}, None),
        ([0.01, 0.01, 0.03, 0.01, 0.01], {}, "converged"),
        ([0.01, 0.01, 0.039, 0.039, 0.015], {}, None),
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


@pytest.mark.parametrize(
    ("audits", "options", "reason"),
    [
        ([], {}, None),
        ([0], {}, None),
        ([0, 4, 0], {}, None),
        ([4, 0, 0], {}, "converged"),
        ([0, math.nan], {"pattern": True}, None),
        ([0, math.nan, 0], {}, None),
        ([0, math.nan, 0], {"pattern": True}, "converged"),
        ([0] * 8, {"brought": 8}, None),
        ([0] * 10, {"brought": 8}, "converged"),
        ([4] * 8 + [0] * 2, {"brought": 8}, None),
    ],
)
def test_enough_audits_must_bear_the_model_out(audits, options, reason):
    assert verdict([0.001] * 5, audits=audits, **options) == reason


@pytest.mark.parametrize(
    ("checks", "q", "pending", "auditing", "due"),
    [(5, 8, 0, 0, 2), (5, 1, 2, 2, 0), (1, 5, 0, 0, 1), (1, 1, 3, 0, 0), (1, 1, 4, 0, 1)],
)
def test_audits_follow_the_calls_that_confirm(checks, q, pending, auditing, due):
    state = standing([0.01] * checks, calls=25, audits=[])[0]
    assert state.audits(q, pending, auditing) == due


@pytest.mark.parametrize(("calls", "reason"), [(29, None), (30, "converged")])
def test_a_set_that_fills_the_box_waits_for_more_calls(calls, reason):
    assert verdict([0.0] * 5, calls=calls, volume=1.0) == reason


@pytest.mark.parametrize(
    ("checks", "options", "reason"),
    [
        (8, {}, "empty"),
        (7, {}, None),
        (10, {"audits": []}, None),
        (10, {"calls": 29, "brought": 19}, None),
        (10, {"evidence": 11.0}, None),
        (10, {"misses": [4]}, None),
        (10, {"flat": True}, None),
    ],
)
def test_empty_needs_long_and_strong_evidence(checks, options, reason):
    assert verdict([math.inf] * checks, **{"volume": 0.0, "evidence": 13.0} | options) == reason
