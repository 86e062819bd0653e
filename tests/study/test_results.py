"""Whole studies of what simulators really return."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from botorch_feasible import FeasibleSet, MeanSet, QuantileSet, Study, above, below, between, passes
from botorch_feasible.acquisition import LogExpectedFeasibility, qLogBichonSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import LookAhead, Pointwise
from tests.estimate.known import cube, sobol

SQUARE = {"a": (0, 1), "b": (0, 1)}
BOWL = FeasibleSet(SQUARE, below(0.12))
GRID = Stream(CPU, 5).sobol(2**14, 2).numpy()


def bowl(x):
    a, b = np.asarray(x)[..., 0], np.asarray(x)[..., 1]
    return (a - 0.4) ** 2 + (b - 0.55) ** 2 + 0.1 * b * np.sin(5 * a)


def error(estimate, truth=None, grid=GRID):
    truth = bowl(grid) <= 0.12 if truth is None else truth
    return (estimate.contains(grid).numpy() != truth).sum() / truth.sum()


def run(problem, simulator, calls, tolerance=0.02, q=1, **options):
    study = Study(problem, seed=0, **options)
    return study, study.run(simulator, calls, batch_size=q, tolerance=tolerance, progress=False)


def told(problem, function, count, **options):
    study, space = Study(problem, seed=0, **options), problem.input_space
    X = space.from_unit(Stream(CPU, 0).sobol(count, space.dim)).numpy()
    study.tell(X, function(X))
    return study


def test_an_output_that_spans_decades_is_learnt_and_shown_in_its_own_units():
    def current(x):
        return 1e-12 * np.exp(x[..., 0] / (1e-4 * x[..., 1]))

    grid = GRID * [0.6, 150] + [0.2, 250]
    study, estimate = run(FeasibleSet({"v": (0.2, 0.8), "t": (250, 400)}, below(1e-5)), current, 20)
    assert error(estimate, current(grid) <= 1e-5, grid) < 0.005
    x = torch.as_tensor(grid[:50])
    posterior = study.model.posterior(x)
    assert posterior.mean[:, 0].numpy() == pytest.approx(current(grid[:50]), rel=0.05)
    assert (posterior.variance.sqrt() < 0.1 * posterior.mean).all()


def test_a_power_law_with_an_offset_costs_few_calls():
    def slack(x):
        return 1 - x[..., 1] ** 3 * x[..., 2] / (5e4 * x[..., 0] ** 4)

    problem = FeasibleSet({"d": (0.02, 1), "D": (0.1, 2), "n": (2, 15)}, below(0))
    grid = problem.space.from_unit(Stream(CPU, 5).sobol(2**15, 3)).numpy()
    assert error(run(problem, slack, 25)[1], slack(grid) <= 0, grid) < 0.02


def test_the_nearest_design_misses_in_the_users_units():
    problem = FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0.5))
    study = told(problem, lambda x: np.exp(9 * x[:, 0] + 3 * x[:, 1]), 24)
    assert study.model.scales[0].bent
    assert study.estimate().nearest().miss == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("region", "function", "limit", "bound"),
    [
        (below(0), lambda x: np.maximum(bowl(x) - 0.12, 0), 0.12, 0.03),
        (below(0.12), lambda x: np.minimum(bowl(x), 0.15), 0.12, 0.01),
        (above(1e6), lambda x: np.minimum(1e6 * np.exp(30 * (0.12 - bowl(x))), 1e7), 0.12, 0.02),
        (below(0.12), lambda x: np.round(bowl(x), 2), 0.125, 0.03),
    ],
    ids=["clipped", "saturated", "run-out", "rounded"],
)
def test_plateaus_and_rounding(region, function, limit, bound):
    study, estimate = run(FeasibleSet(SQUARE, region), function, 30, tolerance=0, q=2)
    assert error(estimate, bowl(GRID) <= limit) < bound
    assert "Error codes" not in str(estimate)
    predicted = study.model.posterior(torch.as_tensor(GRID[:500])).mean[:, 0].numpy()
    assert np.abs(predicted - function(GRID[:500])).mean() < 0.05 * np.ptp(function(GRID))


def test_pass_or_fail():
    _, estimate = run(FeasibleSet(SQUARE, passes()), lambda x: bool(bowl(x) <= 0.12), 60, 0, 2)
    assert error(estimate) < 0.02
    assert 0.3 < error(estimate) / estimate.expected_error < 3


def test_pass_or_fail_beside_a_number_on_a_quantile_set():
    problem = QuantileSet(SQUARE, {"s": stats.uniform(0, 0.2)}, [passes(), below(0.7)], 0.1)
    _, estimate = run(problem, lambda x, s: (x[0] + s[0] < 0.8, x[1] + s[0] ** 2), 45, 0, 3)
    assert error(estimate, (GRID[:, 0] < 0.62) & (GRID[:, 1] <= 0.7 - 0.18**2)) < 0.05


def test_an_outcome_that_is_random_is_judged_by_its_chance():
    chance, rng = stats.norm.cdf(8 * (0.6 - GRID[:, 0])), np.random.default_rng(0)
    problem = FeasibleSet(SQUARE, passes(0.9))
    study = told(problem, lambda x: rng.random(len(x)) < stats.norm.cdf(8 * (0.6 - x[:, 0])), 256)
    assert error(study.estimate(), chance >= 0.9) < 0.15
    assert study.model.noisy


@pytest.mark.parametrize("code", [1e6, 1e300, -999.0])
def test_an_error_code_never_makes_a_design_look_good(code):
    study = told(BOWL, lambda x: np.where(x.sum(-1) > 1.5, code, bowl(x)), 32)
    assert not study.estimate().contains([0.95, 0.95])
    assert error(study.estimate()) < 0.04
    assert f"{code:g} in y1" in str(study.estimate())


@pytest.mark.parametrize("cliff", [True, False])
def test_zero_beside_results_that_span_decades_is_a_code_unless_they_approach_it(cliff):
    def function(x):
        rise = np.exp(8 * x[:, 1])
        return rise * (x[:, 0] < 0.7) * np.exp(x[:, 0]) if cliff else rise * (0.7 - x[:, 0]).clip(0)

    estimate = told(FeasibleSet(SQUARE, above(30)), function, 48).estimate()
    assert ("0 in y1" in str(estimate)) == cliff
    assert (function(GRID[estimate.conservative().contains(GRID)]) >= 30).all()


def test_the_user_can_overrule_either_reading():
    def dip(x):
        return np.where(x.sum(-1) > 1.5, -999.0, bowl(x))

    assert told(BOWL, dip, 32, plateaus=[-999]).estimate().contains([0.95, 0.95])
    clipped = told(BOWL, lambda x: np.maximum(bowl(x), 0.08), 64, codes=0.08).estimate()
    assert not clipped.contains([0.5, 0.55])
    assert "0.08 in y1" in str(clipped)
    with pytest.raises(ValueError, match="must differ"):
        Study(BOWL, codes=[1], plateaus=1)


def spoilt(x):
    return bowl(x) * np.where(np.arange(len(x)) == INSIDE, 1000, 1)


INSIDE = int(np.abs(bowl(Stream(CPU, 0).sobol(32, 2)) - 0.07).argmin())


def test_one_wrong_number_is_left_out_asked_again_and_settled(path):
    study = told(BOWL, spoilt, 32, path=path)
    design, estimate = study.X[INSIDE], study.estimate()
    assert study.suspects == [INSIDE]
    assert error(estimate) < 0.01
    assert f"rows [{INSIDE}]" in str(estimate)
    assert not estimate.conservative().contains(design)
    rows = study.ask(2)
    assert torch.equal(rows[0], design)
    assert not torch.equal(Study(BOWL, path=path).ask()[0], design)
    study.tell(rows, bowl(rows))
    assert study.suspects == [INSIDE]
    assert study.estimate().conservative().contains(design)
    study.retract(INSIDE)
    assert study.suspects == []
    assert error(study.estimate()) < 0.01


def test_a_true_narrow_peak_survives():
    study = told(BOWL, spoilt, 32)
    design = study.ask()
    study.tell(design, study.Y[INSIDE])
    assert study.suspects == []
    assert not study.estimate().contains(design)


def test_a_study_does_not_stop_before_it_has_tested_a_suspect():
    study = told(BOWL, bowl, 30)
    study.run(bowl, 40, progress=False)
    study.tell([0.41, 0.52], 77.7123)
    calls = len(study.X)
    study.run(bowl, 60, progress=False)
    assert study.X[calls].tolist() == [0.41, 0.52]


def test_an_output_that_was_not_measured_cuts_nothing():
    def pair(x):
        return np.stack([bowl(x), np.where(x[:, 0] < 0.4, np.nan, x[:, 0] + x[:, 1] ** 2)], -1)

    study = told(FeasibleSet(SQUARE, below([0.12, 1.1])), pair, 64)
    truth = (bowl(GRID) <= 0.12) & (GRID[:, 0] + GRID[:, 1] ** 2 <= 1.1)
    assert error(study.estimate(), truth) < 0.01
    assert study.failures == {}


def test_an_output_without_a_limit_may_be_missing_altogether():
    _, estimate = run(FeasibleSet(SQUARE, below([0.12, math.inf])), lambda x: [bowl(x), np.nan], 25)
    assert error(estimate) < 0.02


@pytest.mark.parametrize("region", [below(0.85), ~above(0.85)], ids=repr)
def test_crashes_count_towards_alpha_with_the_limits(region):
    # 15% of calls crash, and another 15% violate the limit.
    problem = QuantileSet({"x": (0, 1)}, {"s": stats.uniform()}, region, 0.2)
    study = told(problem, lambda u: np.where(u[:, 1] < 0.15, np.nan, u[:, 1] + 0.001 * u[:, 0]), 64)
    assert study.estimate().volume == 0
    assert study.estimate().failure_probability([0.5]).mean == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(
    ("region", "strategy"),
    [
        (~above(0.12), None),
        (below(0.12), LookAhead(qLogBichonSUR)),
        (between(-1, 0.12), Pointwise(LogExpectedFeasibility)),
    ],
    ids=repr,
)
def test_a_criterion_of_one_output_learns_where_calls_crash_too(region, strategy):
    def simulator(x):
        return np.nan if x[0] > 0.5 else bowl(x)

    _, estimate = run(FeasibleSet(SQUARE, region), simulator, 36, 0, 4, strategy=strategy)
    assert error(estimate, (bowl(GRID) <= 0.12) & (GRID[:, 0] <= 0.5)) < 0.04


@pytest.mark.parametrize("region", [between(0.8, 1), ~below(0.8)], ids=repr)
def test_the_mean_of_pass_or_fail_is_a_chance(region):
    problem, grid = MeanSet({"x": (0, 1)}, {"s": stats.norm()}, region), GRID[:, :1]
    _, estimate = run(problem, lambda x, s: x[0] + 0.2 * s[0] < 0.7, 32, 0, 3)
    assert error(estimate, grid[:, 0] <= 0.7 - 0.2 * stats.norm.ppf(0.8), grid) < 0.02


def test_that_chance_counts_a_random_outcome_with_the_uncertain_inputs():
    def outcome(u):
        noise = np.random.default_rng(0).standard_normal(len(u))
        return u[:, 0] + 0.15 * u[:, 1] + 0.2 * noise < 0.7

    problem, grid = MeanSet({"x": (0, 1)}, {"s": stats.norm()}, passes(0.9)), GRID[:, :1]
    estimate = told(problem, outcome, 256).estimate()
    assert error(estimate, grid[:, 0] <= 0.7 - 0.25 * stats.norm.ppf(0.9), grid) < 0.12


def test_a_region_that_crashes_leaves_most_of_the_set_to_promise():
    truth = (bowl(GRID) <= 0.12) & (GRID[:, 0] <= 0.5)
    _, estimate = run(BOWL, lambda x: np.nan if x[0] > 0.5 else bowl(x), 36, 0, 2)
    promised = estimate.conservative().contains(GRID).numpy()
    assert truth[promised].all()
    assert promised[truth].mean() > 0.85


def test_a_design_that_always_crashes_always_fails():
    problem = QuantileSet({"x": (0, 1)}, {"s": stats.uniform()}, below(2), 0.2)
    study = told(problem, lambda u: np.where(u[:, 0] > 0.6, np.nan, u.sum(-1)), 64)
    assert study.estimate().failure_probability([0.9]).mean > 0.9


def test_a_design_that_often_crashes_has_no_mean():
    problem = MeanSet({"x": (0, 1)}, {"s": stats.uniform()}, below(2))
    study = told(
        problem, lambda u: np.where((u[:, 0] > 0.5) & (u[:, 1] < 0.3), np.nan, u.sum(-1)), 96
    )
    assert study.estimate().contains([[0.2], [0.8]]).tolist() == [True, False]


def test_a_design_that_crashed_once_is_in_no_promise_until_it_has_run():
    study, design = told(BOWL, bowl, 32), torch.tensor([0.5, 0.5], dtype=torch.float64)
    for result, promised in ((math.nan, False), (bowl(design), True)):
        study.tell(design, result)
        estimate = study.estimate()
        low, high = estimate.box()
        assert estimate.contains(design)
        assert bool(estimate.conservative().contains(design)) == promised
        assert bool(((low <= design) & (design <= high)).all()) == promised


def test_equal_results_promise_nothing():
    estimate = told(BOWL, lambda x: 0 * x[:, 0], 8).estimate()
    assert estimate.conservative().volume == 0
    for promise in (estimate.box, estimate.safest):
        with pytest.raises(ValueError, match="known to be in the set"):
            promise()


def test_results_on_a_plateau_do_not_drag_the_model_towards_it():
    def damage(X):
        return 50 * (0.02 - (X - torch.tensor([0.7, 0.3])).square().sum(-1)).clamp_min(0)

    study = Study(FeasibleSet(cube(2), below(0.1)), seed=0)
    X = torch.cat([sobol(24, 2), torch.tensor([0.6, 0.2]) + 0.2 * sobol(12, 2, seed=1)])
    study.tell(X, damage(X))
    points = sobol(4096, 2)
    assert study.model.calibration < 10
    assert (study.estimate().contains(points) != (damage(points) <= 0.1)).sum() < 10
