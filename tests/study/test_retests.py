"""Calls that are made again: crashes without a pattern, and a test for noise."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from botorch_feasible import FeasibleSet, QuantileSet, Study, below
from botorch_feasible import test_functions as cases
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream

BOWL = cases.Bowl()
X = Stream(CPU, 0).sobol(32, 2)
INSIDE, OUTSIDE = X.new_tensor([0.45, 0.5]), X.new_tensor([0.95, 0.05])


def crashed_at(design):
    study = Study(BOWL.problem, seed=0)
    study.tell(X, BOWL.function(X))
    study.tell(design, math.nan)
    return study


def asks_for(study, design):
    return torch.equal(study.ask()[0], design)


def test_a_crash_in_the_set_is_repeated_once_at_a_time_until_it_runs():
    study = crashed_at(INSIDE)
    assert asks_for(study, INSIDE)
    assert not asks_for(study, INSIDE)
    study.tell(INSIDE, BOWL.function(INSIDE))
    assert not asks_for(study, INSIDE)


def test_a_crash_outside_the_set_is_not_worth_a_call():
    assert not asks_for(crashed_at(OUTSIDE), OUTSIDE)


def test_a_design_that_keeps_crashing_is_left_out():
    study = crashed_at(INSIDE)
    for _ in range(2):
        assert asks_for(study, INSIDE)
        study.tell(INSIDE, math.nan)
    assert not asks_for(study, INSIDE)
    assert not study.estimate().contains(INSIDE)


def test_a_study_does_not_converge_over_a_crash_that_it_has_seen():
    case = cases.CrashInside()
    study = Study(case.problem, seed=0)
    estimate = study.run(case.simulator, 40, batch_size=2, progress=False)
    assert min(study.failures) < 8
    assert cases.error(estimate, case) < 0.05


@pytest.mark.parametrize("alpha", [None, 0.0])
def test_jobs_that_are_pre_empted_cut_nothing(alpha):
    luck, bounds = np.random.default_rng(0), {"a": (0, 1), "b": (0, 1)}
    problem = FeasibleSet(bounds, below(0.8))
    if alpha is not None:
        problem = QuantileSet(bounds, {"s": stats.uniform(-0.1, 0.1)}, below(0.8), alpha)

    def simulator(x, s=(0,)):
        return math.nan if luck.random() < 0.1 else x[0] + 0.3 * x[1] + s[0]

    study, grid = Study(problem, seed=0), Stream(CPU, 1).sobol(4096, 2)
    estimate = study.run(simulator, 30, batch_size=3, tolerance=0, progress=False)
    assert len(study.failures) >= 3
    assert torch.equal(estimate.contains(grid), grid[:, 0] + 0.3 * grid[:, 1] <= 0.8)


@pytest.mark.parametrize("random", [False, True])
def test_one_repeated_call_tells_noise_from_roughness(random):
    luck = np.random.default_rng(0)

    def simulator(x):
        ripple = luck.standard_normal() if random else np.sin(1e4 * x.prod())
        return BOWL.simulator(x) + 0.01 * ripple

    study, start = Study(BOWL.problem, seed=0), Stream(CPU, 0).sobol(48, 2).numpy()
    study.tell(start, [simulator(x) for x in start])
    assert study.model.noisy
    study.run(simulator, 50, tolerance=0, progress=False)
    assert torch.equal(study.X[48], study.X[49])
    assert study.model.noisy == random


def test_a_row_that_is_told_twice_says_nothing_of_noise():
    study, noise = Study(BOWL.problem, seed=0), 0.03 * Stream(CPU, 1).normal(len(X), 1)
    for _ in range(2):
        study.tell(X, BOWL.function(X) + noise)
    assert study.model.noisy
