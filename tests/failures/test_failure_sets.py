"""Failure sets: what is said of a model that is nearly exact, and whole studies."""

import math
import pickle
from functools import cache

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from scipy import stats
from scipy.stats import norm

from botorch_feasible import (
    Correlated,
    Curves,
    Estimate,
    FailureSet,
    Scenarios,
    Study,
    Surrogate,
    Tolerances,
    below,
    between,
    passes,
)
from botorch_feasible.acquisition import LogExpectedFeasibility, qLogBernoulliSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.charts import ShiftedChart
from botorch_feasible.sampling.walk import Walk
from botorch_feasible.strategies import LookAhead, Pointwise, SpaceFilling
from botorch_feasible.test_functions import FAILURES

PLANE = {"a": norm(), "b": norm()}
QUICK = Surrogate(kernels=("rbf", "quadratic"), warp=False)
ROWS = np.random.default_rng(0).standard_normal((20_000, 2))


def known(problem, function, calls=30):
    """The estimate of a model of results that reach into the tails."""
    X = problem.spread(Stream(CPU, 0).sobol(calls, problem.unit_dim))
    return Estimate(QUICK.fit(X, function(X), problem=problem), problem)


def holds(found, truth, within=0.02):
    assert float(found.mean) == pytest.approx(truth, rel=within)
    assert found.lower <= 1.005 * truth
    assert found.upper >= 0.995 * truth


@pytest.mark.parametrize(("dim", "index"), [(1, 6.0), (2, -1.0), (2, 6.0), (10, 5.0), (40, 4.0)])
def test_a_plane_is_measured_in_any_dimension_and_tail(dim, index):
    problem = FailureSet({f"s{j}": norm() for j in range(dim)}, below(index))
    estimate = known(problem, lambda s: s.sum(-1) / dim**0.5, 2 * dim + 12)
    holds(estimate.failure_probability(), norm.sf(index))
    assert estimate.volume == float(estimate.failure_probability().mean)
    (way,) = estimate.failure_modes()
    assert float(way.scores.norm()) == pytest.approx(max(index, 0), abs=0.02)


@pytest.mark.parametrize(
    ("uncertain", "limit", "truth"),
    [
        (dict.fromkeys("ab", stats.uniform()), 1.999, 5e-7),
        (dict.fromkeys("ab", stats.expon()), 20, stats.gamma(2).sf(20)),
        (Correlated(PLANE, [[1, 0.7], [0.7, 1]]), 9, norm.sf(9 / 3.4**0.5)),
        (Correlated(PLANE, [[1, 1], [1, 1]]), 9, norm.sf(4.5)),
        (Scenarios(ROWS), 4.5, (ROWS.sum(1) > 4.5).mean()),
        (
            [{"a": norm()}, Scenarios([0, 3], [0.999, 0.001])],
            6,
            0.999 * norm.sf(6) + norm.sf(3) / 1e3,
        ),
        (
            {"a": norm(), "k": stats.poisson(2)},
            14,
            stats.poisson(2).pmf(range(40)) @ norm.sf(14 - np.arange(40)),
        ),
    ],
    ids=["bounded", "skewed", "correlated", "singular", "list", "list and law", "discrete"],
)
def test_each_kind_of_source_is_measured_by_its_own_law(uncertain, limit, truth):
    estimate = known(FailureSet(uncertain, below(limit)), lambda s: s.sum(-1))
    holds(estimate.failure_probability(), truth)
    assert (estimate.sample(50).sum(-1) > limit - 1e-3).all()


@cache
def three_ways():
    problem = FailureSet(PLANE, {"u": below(5), "v": between(-5.2, 5.1), "w": None})
    return known(problem, lambda s: torch.column_stack([s, s.prod(-1)]))


def test_each_way_to_fail_has_its_share_its_limit_and_its_point():
    estimate, each = three_ways(), norm.sf([5, 5.1, 5.2])
    ways = estimate.failure_modes()
    assert [way.limit for way in ways] == ["u <= 5", "v <= 5.1", "v >= -5.2"]
    assert [way.share for way in ways] == pytest.approx(each / each.sum(), abs=0.015)
    points = torch.stack([way.point for way in ways])
    assert points.numpy() == pytest.approx(np.array([[5, 0], [0, 5.1], [0, -5.2]]), abs=0.01)
    by_output = estimate.failure_probability(by_output=True)
    assert list(by_output) == ["u", "v"]
    holds(by_output["u"], each[0])
    holds(by_output["v"], each[1:].sum())
    for words in ("Reliability index    4.87", "breaks v >= -5.2", "5.1 (+5.10)", "95% confidence"):
        assert words in str(estimate)


@pytest.mark.parametrize(
    ("function", "limit", "truth", "ways"),
    [
        (lambda s: s.prod(-1) ** 2, 12.5**2, 8.035e-7, 4),
        (lambda s: (s**2).sum(-1), 36, math.exp(-18), 1),
    ],
    ids=["four corners", "a ring"],
)
def test_ways_of_one_limit_are_apart_unless_failures_join_them(function, limit, truth, ways):
    estimate = known(FailureSet(PLANE, below(limit)), function)
    holds(estimate.failure_probability(), truth)
    assert [way.share for way in estimate.failure_modes()] == pytest.approx(
        [1 / ways] * ways, abs=0.02
    )


def test_samples_follow_the_law_of_the_failures():
    rows = known(FailureSet(PLANE, below(4)), lambda s: s[:, 0]).sample(2000)
    assert len(rows.unique(dim=0)) == 2000
    assert float(rows[:, 0].mean()) == pytest.approx(stats.truncnorm(4, math.inf).mean(), abs=0.02)
    assert float(rows[:, 1].std()) == pytest.approx(1, abs=0.07)


def test_rows_are_judged_by_name():
    estimate = three_ways()
    assert estimate.contains({"b": [0, 5.05, 5.15], "a": 0}).tolist() == [False, False, True]
    assert estimate.probability([[0, 0], [5.5, 0]]).tolist() == pytest.approx([0, 1], abs=1e-9)


@pytest.mark.parametrize("name", ["best", "box", "conservative", "nearest", "safest", "vorobev"])
def test_members_about_designs_say_that_there_are_none(name):
    with pytest.raises(TypeError, match=f"{name} has no meaning for a FailureSet"):
        getattr(three_ways(), name)()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: three_ways().failure_probability([0, 0]), "without x"),
        (lambda: three_ways().importance([0, 0]), r"Call importance\(\)"),
        (lambda: three_ways().plot(show="yield"), "no meaning"),
        (lambda: FailureSet(Tolerances({"a": norm()}), below(1)), "belong to a design"),
        (lambda: Study(three_ways().problem, minimize="w"), "FailureSet has none"),
        (lambda: Study(FailureSet(PLANE, below(1))).run(lambda x, s: 0, 9), r"simulator\(s\)"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake()


def test_pictures_show_the_ways():
    axes = three_ways().plot().axes[0]
    assert "5.6e-07" in axes.get_title()
    assert "way 3: 18% of the failures; breaks v >= -5.2" in [
        text.get_text() for text in axes.get_legend().get_texts()
    ]
    problem = FailureSet({name: norm() for name in ("$a$", "b", "c")}, below(5))
    estimate = known(problem, lambda s: 0.6 * s[:, 0] - 0.8 * s[:, 2])
    bars = estimate.plot().axes[0].patches
    assert [bar.get_width() for bar in bars] == pytest.approx([3, 0, -4], abs=0.02)
    assert estimate.plot(inputs=["c"]).axes[0].get_xlabel() == "c"
    pyplot.close("all")


def test_the_first_design_reaches_into_the_tails_on_every_side():
    rows = Study(FailureSet(PLANE, below(4)), seed=0).ask(8)
    assert (rows.amax(0) > 3.5).all()
    assert (rows.amin(0) < -3.5).all()
    assert rows.norm(dim=-1).max() < 6


def test_a_study_finds_four_branches_resumes_and_is_pickled(tmp_path):
    case, path = FAILURES["rp111"], tmp_path / "study.jsonl"
    Study(case.problem, seed=1, path=path).run(case.simulator, 12, batch_size=4, progress=False)
    study = Study(case.problem, path=path)
    estimate = study.run(case.simulator, 32, batch_size=4, progress=False)
    assert estimate.volume == pytest.approx(case.probability, rel=0.1)
    assert len(estimate.failure_modes()) == 4
    assert pickle.loads(pickle.dumps(estimate)).volume == estimate.volume
    assert study.plot().axes[0].get_ylabel() == "failure probability"
    pyplot.close("all")


@pytest.mark.parametrize(
    ("feasible", "simulator", "truth"),
    [
        (passes(), lambda a, b: a + b < 4.5 * 2**0.5, norm.sf(4.5)),
        (below(4), lambda a, b: a if b > -3.5 else math.nan, norm.sf(4) + norm.sf(3.5)),
    ],
    ids=["pass or fail", "crashes"],
)
def test_an_outcome_of_two_values_is_learnt_in_the_tail_and_not_in_the_bulk(
    feasible, simulator, truth
):
    study = Study(FailureSet(PLANE, feasible), seed=0, tolerance=0.05)
    estimate = study.run(simulator, 60, batch_size=2, progress=False)
    assert study.stop_reason == "converged"
    assert estimate.volume == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize(
    ("feasible", "simulator", "reason", "bound"),
    [
        (below(40), lambda s: s[0] + s[1] ** 2 / 9, "empty", 1e-11),
        (passes(), lambda s: True, "budget", 1e-4),
    ],
    ids=["a number", "always passes"],
)
def test_no_failure_found_is_an_upper_bound(feasible, simulator, reason, bound):
    study = Study(FailureSet(PLANE, feasible), seed=0, surrogate=QUICK)
    estimate = study.run(simulator, 32, batch_size=4, progress=False)
    assert study.stop_reason == reason
    assert 0 < estimate.volume <= estimate.failure_probability().upper < bound
    assert "no failure found: at most" in str(estimate)
    assert estimate.failure_modes() == []


@pytest.mark.parametrize("limit", [5.5, 100])
def test_an_output_that_never_varied_widens_the_interval_though_another_did(limit):
    problem = FailureSet({name: norm() for name in "abcde"}, {"ok": passes(), "t": below(limit)})
    study = Study(problem, seed=1, surrogate=QUICK)
    X = study.ask(14)
    study.tell(X, torch.column_stack([torch.ones(14), X[:, 0]]))
    estimate = study.estimate()
    assert estimate.failure_probability().lower <= norm.sf(limit) * 1.02
    assert estimate.failure_probability().upper > norm.sf(4.3)
    assert estimate.expected_error > 1
    assert "Never varied" in str(estimate)


def test_the_far_tail_of_a_torch_gumbel_law_is_whole():
    problem = FailureSet(
        {"a": torch.distributions.Gumbel(0.0, 1.0)}, below(stats.gumbel_r.isf(1e-7))
    )
    holds(known(problem, lambda s: s[:, 0]).failure_probability(), 1e-7)


def test_a_count_is_given_by_name_as_an_integer():
    problem = FailureSet(
        [{"k": stats.poisson(2), "a": norm()}, Scenarios([1, 2], names="n")], below(1)
    )
    assert list(map(type, problem.keywords(torch.ones(3).double()).values())) == [int, float, int]


def test_what_no_call_has_touched_is_bounded_by_the_nearest_open_side():
    study = Study(FailureSet(PLANE, passes()), seed=0)
    study.tell([[a, b] for a in (-3, 5) for b in (-4, 6)], [True] * 4)
    assert float(study.estimate().failure_probability().upper) == pytest.approx(norm.sf(3), rel=0.1)


def test_a_short_list_is_settled_by_its_own_results():
    rows = ROWS[:10]
    study = Study(FailureSet(Scenarios(rows), below(0.5)), seed=0, surrogate=QUICK)
    estimate = study.run(lambda s: np.sin(9 * s).sum(), 30, progress=False)
    assert (study.stop_reason, len(study.X), estimate.expected_error) == ("converged", 10, 0)
    assert estimate.volume == pytest.approx((np.sin(9 * rows).sum(1) > 0.5).mean())


def test_curves_are_given_to_the_simulator_whole():
    curves = ROWS[:5000] @ np.stack([np.linspace(0, 1, 7), np.cos(np.linspace(0, 3, 7))])
    study = Study(FailureSet(Curves(curves), below(1.4)), seed=0, surrogate=QUICK)
    estimate = study.run(lambda curve: curve.mean(), 12, batch_size=2, progress=False)
    assert estimate.volume == pytest.approx((curves.mean(1) > 1.4).mean(), rel=0.1)
    assert estimate.contains(curves).sum() == round(5000 * estimate.volume)
    assert estimate.sample(3).shape == (3, 7)


def test_noise_does_not_cancel_where_a_covariance_is_rounded():
    random, study = np.random.default_rng(3), Study(FailureSet(PLANE, below(4)), seed=3)
    estimate = study.run(lambda s: s[0] + 0.05 * random.normal(), 24, batch_size=2, progress=False)
    # The limit's place is known to 0.05 / sqrt(24) at best, and the tail falls by 4.2 per unit.
    assert estimate.failure_probability().sd > 0.6 * 4.2 * 0.05 / 24**0.5 * estimate.volume


@pytest.mark.parametrize(
    "strategy", [LookAhead(), Pointwise(LogExpectedFeasibility), SpaceFilling()]
)
def test_no_strategy_calls_further_out_than_matters(strategy):
    study = Study(FailureSet(PLANE, below(3)), seed=0, strategy=strategy, surrogate=QUICK)
    study.run(lambda s: s[0] + np.sin(s[1]) / 2, 14, batch_size=3, progress=False)
    assert study.X.norm(dim=-1).max() < 6


def test_a_criterion_prefers_the_likely_part_of_the_boundary():
    problem = FailureSet(PLANE, below(4))
    X = problem.spread(Stream(CPU, 0).sobol(8, 2))
    model = Surrogate(kernels=("matern52",), warp=False).fit(
        X, X[:, 0] + X[:, 0].sin() / 9, problem=problem
    )
    likely, remote = qLogBernoulliSUR(model, problem)(X.new_tensor([[[4.1, 0]], [[4.1, 7]]]))
    assert likely > remote


@pytest.mark.parametrize("sides", [1, 2])
def test_a_remote_boundary_in_many_inputs_is_found_in_a_few_stages(sides, monkeypatch):
    names, stages, renew = [f"s{j}" for j in range(24)], [], Walk.renew
    problem = FailureSet(dict.fromkeys(names, norm()), below(6) if sides == 1 else between(-6, 6))
    X = problem.spread(Stream(CPU, 0).sobol(96, 24))
    model = Surrogate(kernels=("quadratic",), warp=False).fit(
        X, X.sum(-1) / 24**0.5, problem=problem
    )
    monkeypatch.setattr(Walk, "renew", lambda *given: stages.append(1) or renew(*given))
    points = SetPosterior.of(model, problem).points
    assert 0.4 < points.volume / (sides * norm.sf(6)) < 2.5
    assert len(points.designs.sum(-1).sign().unique()) == sides
    assert len(stages) <= 8


def test_a_shifted_chart_weighs_its_points_by_the_law():
    centres = torch.tensor([[0, 0], [4, 0], [0, -3.0]], dtype=torch.float64)
    chart = ShiftedChart(FailureSet(PLANE, below(0)).source, centres)
    unit = Stream(CPU, 0).sobol(2**15, chart.dim)
    values, weights = chart.from_unit(unit), chart.density(unit) / len(unit)
    assert float(weights.sum()) == pytest.approx(1, rel=0.02)
    assert float(weights[values[:, 0] > 5].sum()) == pytest.approx(norm.sf(5), rel=0.05)
