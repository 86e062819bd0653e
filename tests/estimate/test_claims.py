"""Figures and promises that must allow for the nodes, the calls, and a model that is wrong."""

import math
import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import (
    Estimate,
    FeasibleSet,
    MeanSet,
    QuantileSet,
    Scenarios,
    Study,
    Surrogate,
    below,
    between,
)
from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.models.record import Record
from botorch_feasible.posterior.paths import Paths
from tests.estimate.known import about, bowl, cube, grid, sobol, stock, told


def scores(law, count=2000):
    return torch.as_tensor(law.ppf((np.arange(count) + 0.5) / count))


def test_a_long_record_gives_its_own_law():
    law = stats.t(3, scale=2)
    record = Record(scores(law))
    assert record.widening(1e-3) == about(law.isf(1e-3) / stats.norm.isf(1e-3), rel=0.1)
    assert record.widening(None) == about(law.expect(abs) / stats.norm.expect(abs), rel=0.1)


def test_a_short_record_costs_width_and_a_good_one_narrows_nothing():
    short, long = (Record(scores(stats.norm(), n)).widening(1e-3) for n in (4, 200))
    assert short > 1.5 * long
    assert Record(scores(stats.norm(0, 0.1), 20)).widening(1e-3) == 1


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(-50, 50), max_size=30), st.floats(0.5, 0.999))
def test_worse_errors_never_narrow_a_promise(errors, level):
    errors = torch.tensor(errors, dtype=torch.float64)
    assert (
        Record(3 * errors).widening(1 - level) >= 0.99 * Record(errors).widening(1 - level) >= 0.99
    )


def test_promises_hold_for_a_model_that_is_far_too_sure(monkeypatch):
    def rough(X):
        return X[:, 0] - 0.6 + 0.02 * (40 * X[:, 1]).sin()

    X, points = sobol(40, 2), grid(200, 2)
    model, problem = stock(X, rough(X), length=6.0), FeasibleSet(cube(2), below(0.0))
    inside = Estimate(model, problem).conservative().contains(points)
    assert inside.double().mean() > 0.2
    assert rough(points[inside]).max() <= 0
    assert rough(Estimate(model, problem).safest(lambda x: -x[:, 0])[None]) <= 0
    monkeypatch.setattr(Assessment, "caution", lambda *_: torch.ones(1).double())
    assert rough(points[Estimate(model, problem).conservative().contains(points)]).max() > 0


@pytest.mark.parametrize(("earlier", "claimed"), [([0.3, 0.2, 0.25, 0.4], 0.25), ([9, 0, 0, 0], 0)])
def test_one_fit_does_not_outvote_the_last_few(earlier, claimed):
    assessment = told(FeasibleSet(cube(2), below(0.1)), bowl).estimate()._assessment
    again = Assessment(assessment.coarse, assessment.evidence._replace(errors=earlier))
    assert again.expected_error == about(claimed, abs=0.005)


def test_no_promise_holds_a_violation_that_the_model_left_out():
    def fit(X, Y, Yvar):
        return Surrogate().fit(X[:-1], Y[:-1])

    study = Study(FeasibleSet(cube(2), below(0.1)), surrogate=fit, seed=0)
    X, centre = sobol(40, 2), torch.tensor([[0.5, 0.5]], dtype=torch.float64)
    study.tell(X, bowl(X))
    study.tell(centre, [0.11])
    estimate = study.estimate()
    low, high = estimate.box()
    assert estimate.contains(centre)
    assert not estimate.conservative().contains(centre)
    assert not ((low <= centre) & (centre <= high)).all()
    assert (estimate.safest() - centre).abs().max() > 0.005


@pytest.mark.parametrize(("alpha", "held"), [(0, False), (0.2, True)])
def test_one_crash_decides_a_worst_case_and_no_other_quantile(alpha, held):
    problem = QuantileSet(cube(1), {"s": stats.uniform()}, below(1.5), alpha)
    study = told(problem, lambda X: X.sum(-1), 20)
    study.tell([[0.2, 0.5]], [math.nan])
    assert study.estimate().conservative().contains([0.2]) == held


def test_the_summary_gives_the_largest_gap_between_the_calls():
    X = grid(21, 2)[::3]
    X = X[bowl(X) >= 0.2**2]
    study = Study(FeasibleSet(cube(2), below(0.16)), seed=0)
    study.tell(X, bowl(X))
    text = " ".join(str(study.estimate()).split())
    part, hole = map(int, re.search(r"part of (\d+)% .* hole of (\d+)%", text).groups())
    squared = float(bowl(X).min())
    assert part == about(100 * math.pi * squared, abs=2)
    assert hole == about(100 * squared / 0.16, abs=4)


@pytest.mark.parametrize("alpha", [0.05, 1e-3])
def test_an_interval_counts_the_error_of_its_nodes(alpha):
    laws = {f"s{i}": stats.norm() for i in range(8)}
    problem = QuantileSet({"x": (0, 6)}, laws, below(0), alpha)
    estimate = told(problem, lambda X: X[:, 1:].sum(-1) / 8**0.5 - X[:, 0]).estimate()
    truth = 10 ** -torch.arange(2.0, 8.0, dtype=torch.float64)
    risk = estimate.failure_probability(-torch.special.ndtri(truth)[:, None])
    assert ((risk.lower <= truth) & (truth <= risk.upper)).all()
    assert (risk.upper < 1.3 * risk.lower).all()


def test_an_interval_of_a_rare_failure_counts_the_error_of_the_model():
    problem = QuantileSet({"x": (2, 5)}, {"s": stats.norm(), "t": stats.norm()}, below(0), 1e-3)
    X = torch.tensor([3.0, 10, 10]) * sobol(60, 3) + torch.tensor([2.0, -5, -5])
    model = stock(X, X[:, 1] - X[:, 0], length=1.0)
    estimate, design = Estimate(model, problem), torch.tensor([[3.3]], dtype=torch.float64)
    posterior = estimate._assessment.posterior
    nodes = problem.uncertainty.nodes(2048, design.device)
    inputs = torch.cat([design.expand(len(nodes), 1), nodes.values], dim=-1)
    normals = torch.randn(len(nodes), 2000, generator=torch.Generator().manual_seed(0)).double()
    with torch.no_grad():
        paths = posterior.kriging.draw(posterior.kriging.covariances(inputs[None]), [normals])[
            0, ..., 0
        ]
        shares = nodes.weights @ (paths + posterior.kriging.mean(inputs) > 0).double()
        drawn = Paths(posterior.measuring()).violating_shares(design)[0]
    ends = shares.new_tensor([0.05, 0.95])
    assert drawn.quantile(ends).tolist() == pytest.approx(shares.quantile(ends).tolist(), rel=0.25)


def test_a_list_cannot_resolve_less_than_its_least_weight():
    rows = Scenarios(np.linspace(0, 1, 10_000))
    with pytest.raises(ValueError, match=r"least weight of the 10,000 listed rows.*alpha=0 "):
        QuantileSet(cube(1), rows, below(1), alpha=1e-6)
    assert QuantileSet(cube(1), rows, below(1), alpha=1e-4).alpha == 1e-4
    assert "in all 10,000 listed rows" in QuantileSet(cube(1), rows, below(1), 0).specification


@pytest.mark.parametrize("high", [0.0901, 0.090001])
def test_the_volume_of_a_thin_shell(high):
    estimate = told(FeasibleSet(cube(5), between(0.09, high)), bowl, 64).estimate()
    assert estimate.volume == about(8 * math.pi**2 / 15 * (high**2.5 - 0.09**2.5), rel=0.05)


def test_a_mean_counts_the_far_end_of_a_heavy_tail():
    study = Study(MeanSet(cube(2), {"s": stats.pareto(1.2)}, below(3.6)), seed=0)
    estimate = study.run(lambda x, s: x[0] * s[0] + 1.8 * x[1], 60, batch_size=4, progress=False)
    X = sobol(4096, 2)
    truth = 6 * X[:, 0] + 1.8 * X[:, 1] <= 3.6
    assert (estimate.contains(X) != truth).sum() / truth.sum() < 0.01


def test_a_mean_admits_what_it_extrapolates():
    problem, X = MeanSet(cube(2), {"s": stats.pareto(1.2)}, below(3.6)), sobol(60, 3)
    X[:, 2] = 1 + 20 * X[:, 2]
    study = Study(problem, surrogate=Surrogate(kernels=("matern52",), warp=False), seed=0)
    study.tell(X, X[:, 0] * X[:, 2] + 1.8 * X[:, 1])
    estimate, points = study.estimate(), sobol(4096, 2)
    truth = 6 * points[:, 0] + 1.8 * points[:, 1] <= 3.6
    error = (estimate.contains(points) != truth).sum() / truth.sum()
    assert 0.1 < error < 2 * estimate._assessment.node_error


def test_a_mixture_is_as_bounded_as_its_support():
    law = stats.Mixture([stats.Normal(mu=1000), stats.Normal(mu=1005)])
    with pytest.raises(ValueError, match="unbounded"):
        QuantileSet(cube(1), {"s": law}, below(0), alpha=0)
    ends = QuantileSet(cube(1), {"s": law}, below(0), alpha=0.05).input_bounds[:, 1]
    assert ends.tolist() == pytest.approx([995.39, 1009.61], abs=0.01)


@pytest.mark.parametrize("law", [stats.truncate(stats.Normal(), -2, 2), stats.exp(stats.Normal())])
def test_transformed_laws_give_their_own_quantile(law):
    problem = QuantileSet({"x": (0, 8)}, {"s": law}, below(0), alpha=0.1)
    study, X = Study(problem, seed=0), sobol(20, 2) * torch.tensor([8, 2])
    study.tell(X, X[:, 1] - X[:, 0])
    edge = float(law.icdf(0.9))
    assert study.estimate().contains([[0.98 * edge], [1.02 * edge]]).tolist() == [False, True]
