"""The best design: on models that are nearly exact, in a user's own loop, and in whole studies."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from botorch.optim import optimize_acqf
from matplotlib import pyplot
from scipy import stats
from scipy.stats import norm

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
    Values,
    above,
    below,
    between,
)
from botorch_feasible.acquisition import LogExpectedFeasibility, qLogBernoulliSUR, qLogBestDesignSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import QuantilePosterior
from botorch_feasible.strategies import LookAhead, MultilevelMEEM, Pointwise
from botorch_feasible.test_functions import OPTIMA

SQUARE = {"a": (0, 1), "b": (0, 1)}
QUICK = Surrogate(kernels=("rbf", "quadratic"), warp=False)
DISC = FeasibleSet(SQUARE, below(0.09))
LEAST = 1.2 - 0.3 * math.sqrt(2)


def total(x):
    return x.sum(-1)


def disc(x):
    """Within 0.3 of (0.6, 0.6) it is under 0.09, and it is no polynomial."""
    return 0.09 * np.log1p(((x - 0.6) ** 2).sum(-1) / 0.09) / math.log(2)


def model_of(problem, function, calls=24, surrogate=QUICK):
    X = problem.spread(Stream(CPU, 0).sobol(calls, problem.unit_dim))
    return surrogate.fit(X, function(X), problem=problem)


def strength(X):
    return X[:, 0] + 2 * X[:, 1] - X[:, 2:].sum(-1)


SHAKEN = {"s": norm(0, 0.06), "t": norm(0, 0.08)}


@pytest.mark.parametrize(
    ("problem", "needed"),
    [
        (FeasibleSet(SQUARE, above(0.5)), 0.5),
        (MeanSet(SQUARE, {"s": stats.expon(0, 0.2)}, above(0.5)), 0.7),
        (QuantileSet(SQUARE, SHAKEN, above(0.5), 0.05), 0.5 + 0.1 * norm.isf(0.05)),
        (QuantileSet(SQUARE, SHAKEN, above(0.5), 1e-7), 0.5 + 0.1 * norm.isf(1e-7)),
        (QuantileSet(SQUARE, {"s": stats.uniform(0, 0.3)}, above(0.5), 0), 0.8),
        (QuantileSet(SQUARE, Scenarios(np.arange(100) / 100), above(0.5), 0.05), 1.44),
    ],
    ids=["feasible", "mean", "quantile", "rare", "worst case", "list"],
)
def test_the_best_design_qualifies_and_gives_next_to_nothing_away(problem, needed):
    a, b = Estimate(model_of(problem, strength), problem, minimize=total).best().tolist()
    assert a + 2 * b >= needed
    assert a + b - needed / 2 < 0.003


@pytest.mark.parametrize(
    ("problem", "needed"),
    [
        (FeasibleSet(SQUARE, above(0.5)), 0.5),
        (QuantileSet(SQUARE, SHAKEN, above(0.5), 0.01), 0.5 + 0.1 * norm.isf(0.01)),
    ],
)
def test_a_box_holds_the_best_design_in_its_corner(problem, needed):
    estimate = Estimate(model_of(problem, strength), problem, minimize=lambda x: x.square().sum(-1))
    low, high = estimate.box(around=(best := estimate.best()))
    assert ((low <= best) & (best <= high)).all()
    assert low[0] + 2 * low[1] >= needed
    assert (high - low).prod() > 0.5 * (1 - best).prod()


def test_a_simulated_objective_counts_by_its_mean_and_may_be_maximised():
    problem = QuantileSet(SQUARE, {"s": norm()}, {"g": above(1), "profit": None}, 0.5)

    def outputs(X):
        a, b, s = X.T
        return torch.stack([a + b + s / 100, -((a + 0.2 * s) ** 2) - 2 * b**2], dim=-1)

    estimate = Estimate(model_of(problem, outputs), problem, maximize="profit")
    assert estimate.best().tolist() == pytest.approx([2 / 3, 1 / 3], abs=0.01)
    assert estimate.headline[0] == pytest.approx(-2 / 3 - 0.04, abs=0.002)


def test_each_of_many_ways_to_fail_counts_against_the_best_design():
    limits = between([-6] * 4, [6] * 4)
    problem = QuantileSet({"r": (4, 8)}, {f"s{i}": norm() for i in range(4)}, limits, 1e-7)
    model = model_of(problem, lambda X: X[:, 1:] * (12 - X[:, :1]) / 6, 24)
    best = float(Estimate(model, problem, minimize="r").best())
    assert 0.85 < 8 * norm.sf(36 / (12 - best)) / 1e-7 < 1.02


def test_a_call_that_gives_no_objective_has_failed():
    problem = FeasibleSet(SQUARE, {"g": above(0.8), "cost": None})
    study = Study(problem, minimize="cost", seed=0, surrogate=QUICK)
    estimate = study.run(
        lambda a, b: (a + b, a + 2 * b if a <= 0.5 else math.nan), 20, batch_size=4, progress=False
    )
    assert study.failures
    assert estimate.best()[0] <= 0.5


def test_one_outputs_estimate_keeps_the_objective_and_another_rules_refuses_it():
    study = Study(
        FeasibleSet(SQUARE, {"g": above(0.5), "h": above(0.4)}), minimize=total, surrogate=QUICK
    )
    X = Stream(CPU, 0).sobol(16, 2)
    study.tell(X, X)
    assert study.estimate("g").best().tolist() == pytest.approx([0.5, 0], abs=0.01)
    with pytest.raises(TypeError, match="plain estimate"):
        study.estimate().vorobev().best()


@pytest.mark.parametrize("seed", range(3))
def test_what_might_be_gained_reaches_the_true_least_cost_whichever_way_the_nodes_err(seed):
    problem, index = QuantileSet(SQUARE, SHAKEN, above(0.5), 10.0 ** -(seed + 2)), seed + 2
    estimate = Estimate(model_of(problem, strength), problem, minimize=total, seed=seed)
    best = estimate._given.best(0.95)
    assert best.objective - best.gain <= (0.5 + 0.1 * norm.isf(10.0**-index)) / 2 <= best.objective
    # Half the nodes' error either way, since a unit of cost buys two of strength.
    assert best.gain == pytest.approx(estimate._given.posterior.slack, rel=0.2)


def test_the_cheapest_of_a_set_stays_cheap_where_finer_nodes_overrule_an_exact_model(monkeypatch):
    problem = QuantileSet(SQUARE, SHAKEN, above(0.5), 0.05)
    estimate = Estimate(model_of(problem, strength), problem)
    # As if the working nodes were hopeful by far more than the model's doubt.
    monkeypatch.setattr(QuantilePosterior, "_bias", -0.003)
    design = estimate.safest(total)
    assert estimate.probability(design) >= 0.95
    assert float(total(design)) == pytest.approx((0.5 + 0.1 * norm.isf(0.05)) / 2, rel=0.01)


def test_one_design_is_judged_by_the_error_of_its_quantile_and_not_of_a_node():
    problem = QuantileSet({"a": (0, 1)}, {f"s{i}": norm() for i in range(4)}, above(0), 0.1)

    def reserve(X):
        return 4 * X[:, 0] - X[:, 1] + 0.2 * (X[:, 1:] * X[:, 1:].roll(1, 1)).sin().sum(-1)

    model = model_of(problem, reserve, 128, Surrogate(kernels=("matern52",), warp=False))
    whole = QuantilePosterior.of(model, problem)
    whole, design = whole.on(whole.nodes_of(1024)), torch.tensor([[0.4]], dtype=torch.float64)
    law = model.posterior(problem.combine(design, whole.nodes.values))
    paths = law.rsample_from_base_samples(torch.Size([500]), Stream(CPU, 0).normal(500, 1024))
    true = float(paths[..., 0].quantile(0.1, dim=1).std())
    node, pooled = (
        float(own.upper_bound(design, 1.0) - own.upper_bound(design, 0.0))
        for own in (whole, whole.for_one_design())
    )
    assert true < pooled < 0.6 * node


def test_a_limit_that_binds_on_rough_nodes_alone_still_gets_the_finest():
    problem = QuantileSet(SQUARE, SHAKEN, above(0.5), 0.05)
    posterior = QuantilePosterior.of(model_of(problem, strength), problem)
    wide = posterior.on(replace(posterior.nodes, values=1.5 * posterior.nodes.values))
    designs = torch.tensor([[0.0, (0.5 + 0.15 * norm.isf(0.05)) / 2]], dtype=torch.float64)
    idle, binding = (len(own.refined_near(designs, designs).nodes) for own in (posterior, wide))
    assert binding == 16 * idle


def test_the_best_design_retreats_no_further_than_its_paths_demand(monkeypatch):
    problem = QuantileSet(SQUARE, SHAKEN, above(0.5), 0.05)
    needed = (0.5 + 0.1 * norm.isf(0.05)) / 2 + 0.004
    monkeypatch.setattr(
        QuantilePosterior, "probability", lambda _, x: (strength(x) >= 2 * needed).double()
    )
    best = Estimate(model_of(problem, strength), problem, minimize=total).best()
    assert needed <= total(best) < needed + 0.005


def test_a_vague_model_keeps_further_inside_the_higher_the_level():
    model = model_of(DISC, disc, 14, Surrogate(kernels=("matern52",), warp=False))
    estimate = Estimate(model, DISC, minimize=total)
    low, high = estimate.best(0.6), estimate.best(0.99)
    assert total(low) < total(high)
    assert estimate.probability(high) >= 0.99
    assert estimate.headline[1] > 0.01


def test_the_summary_names_what_binds_and_the_risk_of_each_limit():
    limits, alphas = {"g": above(0.5), "h": above(-9)}, {"g": 1e-3, "h": 1e-2}
    problem = QuantileSet(SQUARE, SHAKEN, limits, alphas)
    model = model_of(problem, lambda X: torch.stack([strength(X), X[:, 0] + X[:, 2]], -1))
    estimate = Estimate(model, problem, minimize=total)
    facts = dict(estimate._report.facts)
    assert facts["Binding limits"] == "g >= 0.5"
    assert float(facts["Risk in g"].split(",")[0]) == pytest.approx(1e-3, rel=0.06)
    assert facts["Leading inputs"].startswith("t (")
    assert "at its bound" in str(estimate)


def test_the_criterion_looks_at_the_cheap_end_of_the_boundary_alone():
    model = model_of(DISC, disc, 20, Surrogate(kernels=("matern52",), warp=False))
    criterion = qLogBestDesignSUR(model, DISC, minimize=total)
    assert total(criterion.points).max() < 1 < total(qLogBernoulliSUR(model, DISC).points).max()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        chosen = optimize_acqf(criterion, DISC.bounds, q=1, num_restarts=4, raw_samples=64)[0]
    assert (chosen[0] - LEAST / 2).norm() < 0.2


def test_a_study_calls_near_the_best_design_and_its_journal_goes_on_to_the_set_and_back(tmp_path):
    path, options = tmp_path / "study.jsonl", {"seed": 0, "surrogate": QUICK}
    study = Study(DISC, minimize=total, path=path, **options)
    estimate = study.run(disc, 40, progress=False)
    assert study.stop_reason == "converged"
    assert 0 <= total(estimate.best()) - LEAST < 0.01 * LEAST
    assert "not studied" in str(estimate)
    calls = study._ledger.book.observations
    assert (calls.X[8:][~calls.audit[8:]] - LEAST / 2).norm(dim=-1).median() < 0.1
    assert calls.audit.sum() >= 2
    assert study.history[-1][1] == pytest.approx(LEAST, rel=0.01)
    assert study.plot().axes[0].get_ylabel() == "best objective"
    pyplot.close("all")
    assert torch.equal(pickle.loads(pickle.dumps(estimate)).best(), estimate.best())
    again = Study(DISC, minimize=total, path=path, **options)
    assert (again.check(), again.history) == ("converged", study.history)
    whole = Study(DISC, path=path, **options)
    assert whole.check() is None
    volume = whole.run(disc, len(calls) + 12, batch_size=4, progress=False).volume
    assert volume == pytest.approx(math.pi * 0.09, rel=0.1)
    dearest = Study(DISC, maximize=total, path=path, **options).estimate().best()
    assert total(dearest) == pytest.approx(2.4 - LEAST, rel=0.02)


def test_a_catalogue_gives_its_cheapest_part():
    sizes = [1, 1.5, 2.2, 3.3, 4.7]
    bounds = {"n": Integers(1, 20), "r": Values(sizes), "metal": Choice(["steel", "alloy"])}
    problem = FeasibleSet(bounds, {"load": above(30), "price": None})

    def simulator(n, r, metal):
        return n * r * (1.8 if metal == "alloy" else 1), n * r**0.7 * (
            1.5 if metal == "alloy" else 1
        )

    study = Study(problem, minimize="price", seed=0)
    best = study.run(simulator, 40, batch_size=3, progress=False).best()
    parts = [(n, r, metal) for n in range(1, 21) for r in sizes for metal in ("steel", "alloy")]
    least = min(price for load, price in (simulator(*part) for part in parts) if load >= 30)
    load, price = simulator(*problem.to_frame(best).iloc[0])
    assert load >= 30
    assert price == pytest.approx(least)


@pytest.mark.parametrize(("limit", "reason"), [(-1, "empty"), (9, "converged")])
def test_a_set_that_is_empty_has_no_best_design_and_a_whole_one_its_corner(limit, reason):
    study = Study(FeasibleSet(SQUARE, below(limit)), minimize=total, seed=0, surrogate=QUICK)
    estimate = study.run(lambda x: x @ x, 40, batch_size=4, progress=False)
    assert study.stop_reason == reason
    if reason == "converged":
        assert total(estimate.best()) < 1e-6
    else:
        with pytest.raises(ValueError, match="No design is known"):
            estimate.best()
        assert "none is known to qualify" in str(estimate)


def test_an_objective_that_is_not_finite_somewhere_keeps_the_design_away():
    problem = FeasibleSet(SQUARE, above(0.5))
    estimate = Estimate(
        model_of(problem, strength), problem, minimize=lambda x: (x[:, 0] - 0.3).sqrt() + x[:, 1]
    )
    assert estimate.best().tolist() == pytest.approx([0.3, 0.1], abs=0.01)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"minimize": total, "maximize": total}, ValueError, "not both"),
        ({"minimize": "mass"}, ValueError, "minimize names .*mass"),
        ({"maximize": 3}, TypeError, "maximize must be a function"),
        ({"minimize": lambda x: x.sum()}, ValueError, "one number per design"),
        ({"minimize": lambda x: total(x) * math.nan}, ValueError, "must be finite"),
        (
            {"minimize": total, "strategy": Pointwise(LogExpectedFeasibility)},
            ValueError,
            "whole set",
        ),
        ({"minimize": total, "strategy": LookAhead(joint=True)}, ValueError, "whole set"),
        ({"minimize": total, "strategy": MultilevelMEEM()}, ValueError, "whole set"),
    ],
)
def test_a_mistake_is_named_before_any_call(options, error, message):
    with pytest.raises(error, match=message):
        Study(QuantileSet(SQUARE, SHAKEN, above(0), 0.1), **options)


def test_best_and_its_criterion_need_an_objective():
    model = model_of(DISC, disc)
    with pytest.raises(TypeError, match="minimize or maximize"):
        Estimate(model, DISC).best()
    with pytest.raises(TypeError, match="minimize or maximize"):
        qLogBestDesignSUR(model, DISC)


def test_the_optimal_design_of_a_known_problem_has_its_cost_and_its_risk():
    case, design = OPTIMA["choi"], torch.tensor([3.4545, 3.2743], dtype=torch.float64)
    assert float(case.objective(design)) == pytest.approx(case.least, rel=1e-4)
    assert case.overload(design) == pytest.approx(1, abs=0.05)
