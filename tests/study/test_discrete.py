"""Catalogue values, whole numbers, labels and fixed inputs."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import MixedSingleTaskGP
from botorch.optim import optimize_acqf_discrete, optimize_acqf_mixed
from gpytorch.mlls import ExactMarginalLogLikelihood
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats

from botorch_feasible import (
    Choice,
    Estimate,
    FeasibleSet,
    Integers,
    MeanSet,
    QuantileSet,
    Scenarios,
    Study,
    Surrogate,
    Tolerances,
    Values,
    below,
    passes,
)
from botorch_feasible.acquisition import LogExpectedFeasibility, qLogBernoulliSUR, qLogMEEM
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import (
    AlternatingBichon,
    LookAhead,
    MultilevelMEEM,
    ParetoBichon,
    Pointwise,
    Quantization,
    SpaceFilling,
)
from tests.study.doubles import distinct

OFFSETS = {"tin": 0.0, "zinc": 0.5, "lead": 0.2}
GAUGES = [0.1, 0.2, 0.25, 0.6, 1.0]
GRID = {"i": Integers(0, 4), "j": Integers(1, 3)}


def mixed(labels=OFFSETS):
    return {"gauge": Values(GAUGES), "metal": Choice(labels), "t": 20, "x": (0, 1)}


def response(gauge, metal, t, x, s=0.0):
    return gauge + np.vectorize(OFFSETS.get)(metal) + x**2 + s + (t - 20)


def spread(problem, count, seed=1):
    return problem.space.from_unit(Stream(CPU, seed).sobol(count, problem.dim))


def responses(problem, rows):
    return response(**{k: v.to_numpy() for k, v in problem.to_frame(rows).items()})


def told(problem, count=32, **options):
    study, X = Study(problem, seed=0, **options), spread(problem, count)
    study.tell(X, responses(problem, X))
    return study


def error(estimate, limit):
    designs = spread(estimate.problem, 4096, seed=2)
    inside = responses(estimate.problem, designs) <= limit
    return (estimate.contains(designs).numpy() != inside).sum() / inside.sum()


@pytest.fixture(scope="module")
def study():
    study = Study(FeasibleSet(mixed(), below(0.8)), seed=0)
    study.run(response, 40, progress=False)
    return study


@given(st.lists(st.floats(-9, 9).map(lambda v: round(v, 2)), min_size=2, max_size=6, unique=True))
def test_each_value_has_the_same_share(values):
    space = FeasibleSet({"v": Values(values)}, below(1)).space
    x = space.from_unit((torch.arange(60.0, dtype=torch.float64)[:, None] + 0.5) / 60)
    found, counts = x.unique(return_counts=True)
    assert (found.tolist(), set(counts.tolist())) == (sorted(values), {60 // len(values)})
    assert space.from_unit(space.to_unit(x)).equal(x)


@pytest.mark.parametrize(
    ("pose", "message"),
    [
        (lambda: Values([]), "at least one"),
        (lambda: Values([1, math.nan]), "finite numbers"),
        (lambda: Values(["a"]), "real numbers"),
        (lambda: Integers(3, 2), "high must be at least 3"),
        (lambda: Integers(0.5, 2), "low must be an integer"),
        (lambda: Integers(0, 10**12), "limit is 1,000,000"),
        (lambda: Choice("ab"), "takes a list"),
        (lambda: Choice([1, "1"]), "distinct"),
        (lambda: Choice([None, "a"]), "strings, numbers or booleans"),
        (lambda: FeasibleSet({"a": 1, "b": "tin"}, below(1)), "all are fixed"),
        (lambda: FeasibleSet(mixed(), below(1), log_scale="metal"), "no scale"),
        (lambda: MeanSet(mixed(), Tolerances({"metal": stats.norm()}), below(1)), "labels"),
        (lambda: Study(FeasibleSet(mixed(), below(1))).tell([1, "gold", 20, 0], 1), "'gold'"),
        (lambda: Study(FeasibleSet(mixed(), below(1))).tell([1, 0.5, 20, 0], 1), "or its index"),
    ],
)
def test_bad_discrete_inputs_are_refused(pose, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pose()


def test_a_mixed_set_is_learnt_from_legal_designs(study):
    estimate, legal = study.estimate(), study.problem.space.contains
    assert study.stop_reason == "converged"
    assert error(estimate, 0.8) < 0.01
    exact = np.mean([max(0, 0.8 - g - o) ** 0.5 for g in GAUGES for o in OFFSETS.values()])
    assert estimate.volume == pytest.approx(exact, rel=0.05)
    cheapest = estimate.safest(lambda x: -x[:, 0] - x[:, 3])
    assert cheapest[:2].tolist() == [0.6, 0]
    returned = [estimate.sample(64), estimate.conservative().sample(64), estimate.box()]
    returned = torch.cat([*returned, cheapest[None], estimate.safest()[None]])
    assert legal(torch.cat([returned, study.X, estimate.vorobev().sample(8)])).all()
    assert (responses(study.problem, returned[64:]) <= 0.8).all()


def test_only_legal_designs_are_in_a_set(study):
    designs = [[0.2, "tin", 20, 0], [0.15, "tin", 20, 0], [0.2, "tin", 21, 0], [0.2, 0.5, 20, 0]]
    assert study.estimate().contains(designs).tolist() == [True, False, False, False]
    assert study.estimate().contains(torch.tensor([0.2, 0, 20, 0], dtype=torch.float32))


def test_the_box_is_nearly_the_largest(study):
    low, high = study.estimate().box().tolist()
    assert (low[:3], high[:3]) == ([0.1, 0, 20], [0.25, 0, 20])
    assert high[3] - low[3] == pytest.approx(0.55**0.5, rel=0.05)


def test_the_summary_and_the_pictures_show_labels(study):
    estimate = study.estimate()
    assert "tin, zinc, lead" in str(estimate)
    assert "fixed" in str(estimate)
    titles = [ax.get_title() for ax in estimate.plot().axes]
    assert [title for title in titles if title] == [f"metal: {name}" for name in OFFSETS]
    panels = estimate.plot(pyplot.subplots()[1]).axes[0].child_axes
    assert len({line.get_color() for panel in panels for line in panel.lines}) == 3
    sliced = estimate.plot(inputs=["gauge", "x"], through=[0.2, "lead", 20, 0])
    assert "metal=lead" in sliced.axes[0].get_title()
    pyplot.close("all")


@settings(max_examples=4, phases=[Phase.generate])
@given(st.permutations(list(OFFSETS)), st.permutations(range(24)))
def test_the_order_of_labels_and_of_rows_changes_no_answer(labels, rows):
    def estimate(labels, rows):
        study = Study(FeasibleSet(mixed(labels), below(0.9)), seed=0)
        study.tell(table.iloc[list(rows)])
        return study.estimate()

    problem = FeasibleSet(mixed(), below(0.9))
    table, probes = (problem.to_frame(spread(problem, n, n)) for n in (24, 1024))
    table["y1"] = responses(problem, table) + np.sin(5 * table["x"] + 3 * table["gauge"]) / 5
    first, second = estimate(OFFSETS, range(24)), estimate(labels, rows)
    assert (first.probability(probes) - second.probability(probes)).abs().max() < 0.01
    assert second.volume == pytest.approx(first.volume, rel=0.08)


def test_what_is_learnt_of_some_labels_serves_another():
    problem = FeasibleSet(mixed(), below(0.8))
    study, X = Study(problem, seed=0), spread(problem, 48)
    X = torch.cat([X[X[:, 1] < 2], X[X[:, 1] == 2][:2]])
    study.tell(X, responses(problem, X))
    assert error(study.estimate(), 0.8) < 0.03


@pytest.mark.parametrize("outputs", ["icm", "lmc"])
def test_coupled_outputs_take_labels(outputs):
    problem = FeasibleSet(mixed(), below([0.8, 5]))
    X = spread(problem, 32)
    Y = responses(problem, X)[:, None] * [1, 2] + X[:, :1].numpy() * [0, 1]
    model = Surrogate(outputs=outputs).fit(X, Y, problem=problem)
    assert model.output_correlation.diagonal().tolist() == pytest.approx([1, 1])
    assert error(Estimate(model, problem), 0.8) < 0.05


NOISE = {"s": stats.uniform(0, 0.2)}
SHIFT = Tolerances({"gauge": stats.uniform(0, 0.2)})


@pytest.mark.parametrize(
    ("problem", "limit"),
    [
        (QuantileSet(mixed(), NOISE, below(0.9), 0.1), 0.72),
        (QuantileSet(mixed(), SHIFT, below(0.9), 0), 0.7),
        (QuantileSet(mixed(), Tolerances({"t": NOISE["s"]}), below(0.9), 0.1), 0.72),
        (MeanSet(mixed(), NOISE, below(0.9)), 0.8),
    ],
)
def test_every_kind_of_set_takes_them(problem, limit):
    study = Study(problem, seed=0)
    estimate = study.run(response, 26, batch_size=4, progress=False)
    assert problem.input_space.contains(study.X).all()
    assert error(estimate, limit) < 0.03
    assert problem.space.contains(estimate.safest())


@pytest.mark.parametrize(
    "strategy",
    [Pointwise(LogExpectedFeasibility), LookAhead(qLogMEEM), ParetoBichon(), SpaceFilling(True)],
)
def test_strategies_propose_legal_designs(strategy):
    study = told(FeasibleSet(mixed(), below(0.8)), 16, strategy=strategy)
    X = study.ask(3)
    assert study.problem.space.contains(X).all()
    assert distinct(torch.cat([study.X, X]))


@pytest.mark.parametrize(
    ("problem", "strategy"),
    [
        (QuantileSet(mixed(), NOISE, below(1), 0.1), MultilevelMEEM()),
        (QuantileSet(mixed(), SHIFT, below(1), 0.1), Pointwise(LogExpectedFeasibility)),
        (QuantileSet(mixed(), SHIFT, below(1), 0.1), AlternatingBichon()),
        (MeanSet(GRID, Scenarios([0, 1]), below(1)), Quantization()),
    ],
)
def test_other_strategies_refuse_at_once(problem, strategy):
    with pytest.raises(ValueError, match="default strategy"):
        Study(problem, strategy=strategy)


@pytest.mark.parametrize("stock", [False, True])
def test_criteria_work_under_botorchs_optimisers(stock):
    problem = FeasibleSet(
        {"gauge": Values(GAUGES), "metal": Choice(OFFSETS), "x": (0, 1)}, below(1)
    )
    X = spread(problem, 10)
    Y = (X[:, :1] + X[:, 1:2] / 4 + X[:, 2:] ** 2).sin() + 0.2
    model = MixedSingleTaskGP(X, Y, [1]) if stock else Surrogate().fit(X, Y, problem=problem)
    if stock:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    criterion, choices = qLogBernoulliSUR(model, problem), spread(problem, 256, 3)
    listed, best = optimize_acqf_discrete(criterion, 1, choices)
    levels = [{0: gauge, 1: float(metal)} for gauge in GAUGES for metal in range(3)]
    found, value = optimize_acqf_mixed(criterion, problem.bounds, 1, 2, levels, raw_samples=16)
    assert problem.space.contains(torch.cat([listed, found])).all()
    assert value > best - 0.05


@pytest.mark.parametrize(("batch_size", "workers"), [(1, 0), (4, 0), (6, 6)])
def test_a_small_space_is_exhausted_and_judged_by_its_results(batch_size, workers):
    study = Study(FeasibleSet(GRID, below(4)), seed=0)
    with ThreadPoolExecutor(workers or 1) as pool:
        options = {"batch_size": batch_size, "executor": pool if workers else None}
        estimate = study.run(lambda i, j: i + j, 99, tolerance=0, progress=False, **options)
    assert (len(study.X), study.stop_reason, study.check()) == (15, "converged", "converged")
    assert distinct(study.X)
    assert study.ask(2).shape == (0, 2)
    # Three results lie on the limit itself.
    inside = study.Y[:, 0] <= 4
    assert estimate.probability(study.X).equal(inside.double())
    assert estimate.conservative().contains(study.X).equal(inside)
    assert (estimate.volume, estimate.expected_error) == (pytest.approx(9 / 15), 0)
    assert (estimate.box().diff(dim=0) + 1).prod() == 6
    assert len(estimate.sample(256).unique(dim=0)) == 9
    study.retract(3)
    assert study.ask(2).equal(study.X[3:4])


def test_a_table_with_no_pattern_is_learnt_exactly():
    values = np.random.default_rng(0).random((5, 4))
    study = Study(FeasibleSet(GRID, below(0.5), constraint=lambda x: x.sum(-1) < 7), seed=0)
    estimate = study.run(lambda i, j: values[i, j] if i + j > 1 else math.nan, 99, progress=False)
    designs = list(itertools.product(range(5), range(1, 4)))
    inside = [1 < i + j < 7 and values[i, j] <= 0.5 for i, j in designs]
    assert estimate.contains(designs).tolist() == inside
    assert estimate.expected_error == 0
    assert (~study.Y.isnan()).sum() <= 13 + 1  # one is made again, to tell roughness from noise


@pytest.mark.parametrize("unlucky", [2, 14])
def test_one_accident_costs_no_design(unlucky):
    study, count = Study(FeasibleSet(GRID, below(20)), seed=0), itertools.count()
    study.run(lambda i, j: math.nan if next(count) == unlucky else i + j, 99, progress=False)
    assert (len(study.X), study.estimate().volume) == (16, 1)


def test_a_space_that_runs_out_in_doubt_is_not_called_converged():
    study = Study(QuantileSet({"i": Integers(0, 5)}, Scenarios([0, 1, 2]), below(5), 0), seed=0)
    estimate = study.run(lambda x, s: x[0] + s[0], 99, progress=False)
    assert estimate.expected_error > 0.02
    assert study.stop_reason == study.check() == "exhausted"


def test_a_promise_is_made_when_no_design_is_in_doubt():
    errors = Tolerances({"k": stats.norm(0, 0.05), "R": stats.norm(0, 0.02)}, relative=True)
    problem = QuantileSet({"k": 10.0, "R": Integers(1, 6)}, errors, below(45), 0.05)
    estimate = Study(problem, seed=0).run(lambda k, R: k * R, 20, batch_size=4, progress=False)
    assert estimate.conservative().volume == pytest.approx(4 / 6)


def test_a_noisy_simulator_is_called_again():
    noise = np.random.default_rng(0).normal
    study = Study(FeasibleSet({"i": Integers(0, 19)}, below(9.5)), seed=0)
    estimate = study.run(lambda *, i: i + noise(0, 2), 28, progress=False)
    assert len(study.X) == 28
    assert estimate.expected_error > 0.02


def test_an_outcome_that_is_random_is_called_again():
    study = Study(FeasibleSet({"i": Integers(0, 3)}, passes(0.8)), seed=0)
    study.run(lambda x: True, 12, progress=False)
    assert len(study.X) == 12


def test_designs_times_scenarios_run_out_too():
    problem = QuantileSet({"i": Integers(0, 3)}, Scenarios([0, 0.5, 2]), below(2.7), 0.4)
    study = Study(problem, seed=0)
    estimate = study.run(lambda x, s: x[0] + s[0], 99, batch_size=5, tolerance=0, progress=False)
    assert (len(study.X), study.stop_reason) == (12, "converged")
    assert estimate.contains([[0], [1], [2], [3]]).tolist() == [True, True, True, False]


def test_a_space_with_no_good_design_ends_empty():
    study = Study(FeasibleSet({"metal": Choice(OFFSETS)}, below(-1)), seed=0)
    estimate = study.run(lambda metal: OFFSETS[metal], 99, progress=False)
    assert (study.stop_reason, len(study.X.unique())) == ("empty", 3)
    assert "tin" in str(estimate)


def test_a_large_lattice_is_learnt_without_repeats():
    problem = FeasibleSet(dict.fromkeys("abc", Integers(1, 20)), below(60))
    study = Study(problem, seed=0)
    estimate = study.run(lambda a, b, c: a * b / 2 + c**1.5, 50, progress=False)
    a, b, c = (designs := torch.cartesian_prod(*[torch.arange(1.0, 21)] * 3)).T
    inside = a * b / 2 + c**1.5 <= 60
    assert distinct(study.X)
    assert study.stop_reason == "converged"
    assert (estimate.contains(designs) != inside).sum() < 0.02 * inside.sum()


def test_a_journal_outlasts_a_change_of_labels_or_of_a_fixed_value(path):
    first = told(FeasibleSet(mixed(), below(0.8)), 16, path=path)
    first.ask()
    second = Study(FeasibleSet(mixed(["gold", "lead", "zinc", "tin"]), below(0.8)), path=path)
    assert second.to_frame().equals(first.to_frame())
    assert second.problem.to_frame(second.pending).equals(first.problem.to_frame(first.pending))
    with pytest.raises(ValueError, match=r"line \d+: 'metal' must be one of.*'zinc'"):
        Study(FeasibleSet(mixed(["tin", "lead"]), below(0.8)), path=path)
    with pytest.warns(UserWarning, match="set aside|other units"):
        third = Study(FeasibleSet(mixed() | {"t": 21}, below(0.8)), path=path)
    assert len(third.pending) == 0
    with pytest.raises(RuntimeError, match="no result"):
        third.estimate()
