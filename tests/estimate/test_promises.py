"""Vorob'ev and conservative sets, and boxes: held against independent paths of a right model."""

import pytest
import torch
from scipy import stats

from botorch_feasible import (
    Estimate,
    FeasibleSet,
    MeanSet,
    QuantileSet,
    Scenarios,
    below,
    between,
)
from tests.estimate.known import (
    about,
    bowl,
    cube,
    grid,
    matern,
    normal_draws,
    paths,
    sobol,
    stock,
    told,
    with_rim,
)

REGIONS = {
    "threshold": below(0.0),
    "band": between(-0.5, 0.5),
    "complement": ~between(-0.2, 0.2),
    "two outputs": below([0.3, 0.3]),
    "either output": ~below([0.3, 0.3]),
}


@pytest.fixture
def trusted(monkeypatch):
    """The model is taken to be right, whatever its record."""
    monkeypatch.setattr("botorch_feasible.models.record.Record.widening", lambda self, level: 1.0)


def assert_tight(holds, level):
    """The promise is kept, and at least a third of the risk that it allows is used."""
    assert level - 0.02 <= holds.double().mean() <= 1 - (1 - level) / 3


def plane(region):
    X = sobol(30, 2)
    Y = torch.stack([(5 * X[:, 0]).sin() + X[:, 1] - 0.6, 2 * X[:, 1] - X[:, 0] - 0.5], -1)
    model = stock(X, Y[:, : region.n_outputs], length=0.7)
    return model, Estimate(model, FeasibleSet(cube(2), region))


@pytest.mark.parametrize("name", REGIONS)
def test_a_conservative_set_holds_as_often_as_it_says(name, trusted):
    region, level = REGIONS[name], 0.95 if name == "band" else 0.8
    model, estimate = plane(region)
    conservative, points = estimate.conservative(level), sobol(2**14, 2)
    assert_tight(region.contains(paths(model, with_rim(conservative, 25))).all(-1), level)
    inside, p = conservative.contains(points), estimate.probability(points)
    assert estimate.contains(points[inside]).all()
    assert conservative.volume == about(inside.double().mean(), rel=0.06)
    error = (inside.double() - p).abs().sum() / inside.sum()
    assert conservative.expected_error == about(error, rel=0.2)
    assert conservative.level == level


def test_a_surer_set_is_smaller():
    estimate = plane(below(0.0))[1]
    volumes = [estimate.conservative(level).volume for level in (1 - 1e-6, 0.9, 0.1)]
    assert 0 < volumes[0] < volumes[1] < volumes[2] <= estimate.volume


@pytest.mark.parametrize("kind", ["quantile", "worst case", "mean"])
def test_a_conservative_set_holds_under_uncertain_inputs(kind, trusted):
    X, values, region = sobol(40, 3), sobol(20, 2, seed=1), below(0.3)
    model = stock(X, (7 * X[:, 0]).sin() + X[:, 1] * X[:, 2] - 0.5, length=0.7)
    allowed = 2 if kind == "quantile" else 0
    problem = QuantileSet(cube(1), Scenarios(values), region, alpha=allowed / 20)
    if kind == "mean":
        problem = MeanSet(cube(1), Scenarios(values), region)
    designs = with_rim(Estimate(model, problem).conservative(0.8), 41)
    points = torch.cat([designs.repeat_interleave(20, 0), values.repeat(len(designs), 1)], -1)
    outputs = paths(model, points).view(-1, len(designs), 20)
    truth = outputs.mean(-1) <= 0.3 if kind == "mean" else (outputs > 0.3).sum(-1) <= allowed
    assert_tight(truth.all(-1), 0.8)


def test_conservative_sets_cover_functions_drawn_from_the_prior(monkeypatch, trusted):
    monkeypatch.setattr("botorch_feasible.posterior.base._JOINT_DESIGNS", 256)  # plenty for a line
    line, problem = grid(301, 1), FeasibleSet(cube(1), below(0.5))
    functions, holds = normal_draws(matern(0.2).forward(line, line), 40, seed=0), []
    for f in functions:
        estimate = Estimate(stock(line[15::45], f[15::45], length=0.2), problem)
        holds.append(bool((f[estimate.conservative(0.7).contains(line)] <= 0.5).all()))
    low, high = stats.binom.interval(0.99, len(holds), 0.7)
    assert low <= sum(holds) <= high


def test_a_conservative_set_is_empty_if_nothing_is_sure():
    X = sobol(8, 2)
    model = stock(X, torch.zeros(8, dtype=torch.float64), length=0.3)
    model.likelihood.noise = 0.5
    estimate = Estimate(model, FeasibleSet(cube(2), below(0.1)))
    conservative = estimate.conservative()
    assert estimate.volume > 0.9
    assert conservative.volume == 0
    assert not conservative.contains(X).any()
    assert "no design is known well enough" in str(conservative)
    for call in (estimate.safest, estimate.box, lambda: estimate.safest(bowl)):
        with pytest.raises(ValueError, match=r"with probability 0\.95\. Run more"):
            call()


def test_a_tiny_set_has_a_conservative_part():
    estimate = told(FeasibleSet(cube(4), below(0.02)), lambda X: X.expm1().sum(-1), 64).estimate()
    conservative = estimate.conservative()
    assert 0.3 * estimate.volume < conservative.volume <= estimate.volume < 1e-7
    assert (conservative.sample(1000).expm1().sum(-1) <= 0.02).all()


@pytest.mark.parametrize("region", REGIONS.values(), ids=REGIONS)
def test_the_vorobev_set_is_the_likeliest_of_the_expected_volume(region):
    estimate, points = plane(region)[1], sobol(2**15, 2)
    vorobev, p = estimate.vorobev(), estimate.probability(points)
    inside = vorobev.contains(points)
    assert torch.equal(inside, p >= vorobev.level)
    assert vorobev.level == about(p.quantile(1 - p.mean()), abs=0.05)
    assert vorobev.volume == about(p.mean(), rel=0.06)
    assert vorobev.deviation == about((inside.double() - p).abs().mean(), rel=0.15)
    assert vorobev.expected_error == about(vorobev.deviation / vorobev.volume)
    assert estimate.level is None


def test_the_vorobev_set_exists_where_the_plug_in_one_does_not():
    X, points = sobol(6, 2), sobol(2**14, 2)
    model = stock(X, torch.zeros(6, dtype=torch.float64), length=0.3)
    estimate = Estimate(model, FeasibleSet(cube(2), below(-0.5)))
    vorobev = estimate.vorobev()
    assert estimate.volume == 0
    assert vorobev.volume == about(estimate.probability(points).mean(), rel=0.12)
    assert vorobev.contains(vorobev.sample(200)).all()


@pytest.mark.parametrize("name", ["threshold", "band", "two outputs"])
def test_a_box_holds_at_least_as_often_as_it_says(name):
    model, estimate = plane(REGIONS[name])
    low, high = estimate.box(0.8)
    holds = REGIONS[name].contains(paths(model, low.lerp(high, grid(20, 2)))).all(-1)
    assert holds.double().mean() >= 0.78
