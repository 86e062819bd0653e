"""Whole studies with the default strategy: what they learn, and when they stop."""

import random

import numpy as np
import pytest
import torch

from botorch_feasible import FeasibleSet, Study, below
from botorch_feasible import test_functions as cases
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream

BOX = {"a": (0, 1), "b": (0, 1)}


def bowl(x):
    return ((x - 0.4) ** 2).sum() + 0.05 * np.sin(6 * x[0])


def run(case, calls, **options):
    study = Study(case.problem, seed=0)
    return study, study.run(case.simulator, calls, progress=False, **options)


def test_a_set_of_one_in_a_million_is_learnt_and_the_study_stops():
    case = cases.OTLCircuit()
    study, estimate = run(case, 60)
    assert study.stop_reason == "converged"
    assert len(study.X) < 45
    assert cases.error(estimate, case) < 0.025
    assert estimate.volume == pytest.approx(case.volume, rel=0.1)


def test_a_scale_that_gains_little_does_not_displace_the_identity():
    case = cases.TwoBranins()
    _, estimate = run(case, 28, tolerance=0)
    assert cases.error(estimate, case) < 0.001


def test_a_fit_leaves_the_optimum_that_suited_fewer_results():
    case = cases.Branin()
    estimate = Study(case.problem, seed=9).run(case.simulator, 30, tolerance=0, progress=False)
    assert cases.error(estimate, case) < 0.0012


def test_branins_three_components_are_found():
    case = cases.Branin()
    _, estimate = run(case, 30, tolerance=0)
    assert cases.error(estimate, case) < 0.0012
    assert min(case.components_found(estimate)) > 0.99


@pytest.mark.parametrize(
    ("case", "calls", "bound"), [(cases.NoisyBranin(), 60, 0.07), (cases.FailingBranin(), 50, 0.04)]
)
def test_noise_and_failures_need_no_option(case, calls, bound):
    study, estimate = run(case, calls, tolerance=0, batch_size=3)
    error = cases.error(estimate, case)
    assert error < bound
    assert error / 5 < estimate.expected_error < 5 * error
    assert study.model.noisy == isinstance(case, cases.NoisyBranin)


def test_an_empty_set_is_called_so_only_after_many_calls():
    study = Study(FeasibleSet(BOX, below(-1)), seed=0)
    assert study.run(bowl, 15, progress=False).volume == 0
    assert study.stop_reason == "budget"
    study.run(bowl, 60, progress=False)
    assert study.stop_reason == "empty"


def test_outputs_that_never_varied_do_not_prove_a_set_empty():
    study = Study(FeasibleSet(BOX, below(0)), seed=0)
    study.run(lambda x: 1.0, 36, progress=False)
    assert study.stop_reason == "budget"


def test_a_set_that_fills_the_box_converges():
    study = Study(FeasibleSet(BOX, below(5)), seed=0)
    assert study.run(bowl, 60, progress=False).volume == pytest.approx(1, abs=0.02)
    assert study.stop_reason == "converged"


def test_looking_at_a_study_changes_neither_it_nor_any_global_state():
    states = random.getstate(), np.random.get_state()[1].copy(), torch.get_rng_state()
    quiet, watched = (Study(FeasibleSet(BOX, below(0.1)), seed=3) for _ in range(2))
    quiet.run(bowl, 14, tolerance=0, progress=False)
    for calls in range(2, 15):
        str(watched.run(bowl, calls, tolerance=1e-12, progress=False))
    assert torch.equal(quiet.X, watched.X)
    assert random.getstate() == states[0]
    assert (np.random.get_state()[1] == states[1]).all()
    assert torch.equal(torch.get_rng_state(), states[2])


def test_a_converged_study_resumes_as_converged(tmp_path):
    problem, path = FeasibleSet(BOX, below(0.1)), tmp_path / "study.jsonl"
    first = Study(problem, seed=0, path=path)
    first.run(bowl, 60, progress=False)
    again = Study(problem, path=path)
    again.run(bowl, 60, progress=False)
    assert first.stop_reason == again.stop_reason == "converged"
    assert torch.equal(first.X, again.X)


def test_a_kink_does_not_converge_too_soon():
    study, estimate = run(cases.Kink(), 100)
    assert study.stop_reason == "converged"
    assert cases.error(estimate, cases.Kink()) < 0.03


def test_a_jump_keeps_a_study_going_until_its_set_is_right():
    _, estimate = run(cases.Jump(), 100)
    assert cases.error(estimate, cases.Jump()) < 0.03


def test_a_study_with_nothing_left_to_ask_finds_an_island():
    case, X = cases.Island(), 0.55 * Stream(CPU, 0).sobol(24, 2)
    study = Study(case.problem, seed=0)
    study.tell(X, case.function(X))
    assert cases.error(study.estimate(), case) > 0.1
    assert study.estimate().expected_error < 0.005
    estimate = study.run(case.simulator, 90, tolerance=0, progress=False)
    assert estimate.contains([0.8, 0.75])
    assert cases.error(estimate, case) < 0.01


def test_calls_are_spent_on_the_edge_of_a_region_that_crashes():
    # The limit is met everywhere, so that edge is all that there is to learn.
    study = Study(FeasibleSet(BOX, below(5)), seed=0)
    estimate = study.run(
        lambda x: np.nan if x[0] > 0.6 else bowl(x), 40, tolerance=0, progress=False
    )
    grid = Stream(CPU, 0).sobol(4096, 2)
    assert (estimate.contains(grid) != (grid[:, 0] <= 0.6)).double().mean() < 0.01
