"""Latent scales and intervals, each against an independent computation of its definition."""

import math

import numpy as np
import pytest
import torch
from botorch.models import SingleTaskGP
from botorch.models.transforms.outcome import (
    Bilog,
    ChainedOutcomeTransform,
    Log,
    Power,
    Standardize,
)
from botorch.sampling import SobolQMCNormalSampler
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch.testing import assert_close

from botorch_feasible import Estimate, FeasibleSet, MeanSet, Surrogate, below, passes
from botorch_feasible.inference.kernels import KERNELS
from botorch_feasible.inference.scale import IDENTITY, Scale
from botorch_feasible.inference.stock import UnsupportedModelError
from botorch_feasible.models.likelihood import Hypothesis, Likelihood
from botorch_feasible.models.reading import find_codes, read
from botorch_feasible.models.targets import BENDS, Output
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Observations

X = Stream(CPU, 0).sobol(24, 2)
Y = (X - 0.4).square().sum(-1) + 0.1 * X[:, 0]
SQUARE = FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0.2))
NORMAL = torch.special.ndtri((torch.arange(400_000, dtype=torch.float64) + 0.5) / 400_000)
TWO = Scale(floor=0.0, ceiling=1.0, step=1.0)
SCALES = [
    Scale(centre=-1.0, width=0.01, anchor=0.5),
    Scale(floor=0.2),
    Scale(floor=0.0, ceiling=0.8),
    TWO,
]


def result(scale, latent):
    y = scale.user(latent)
    if scale.step:
        y = scale.origin + ((y - scale.origin) / scale.step).round() * scale.step
    return y.clamp(scale.floor, scale.ceiling)


@given(st.floats(-5, 5), st.floats(-9, 2), st.floats(-5, 5))
def test_a_bend_is_monotone_and_has_an_inverse(centre, log_width, anchor):
    scale, y = Scale(centre, 10**log_width, anchor), torch.linspace(-7, 7, 29).double()
    assert (scale.latent(y).diff() > 0).all()
    assert_close(scale.user(scale.latent(y)), y, rtol=1e-9, atol=1e-9)
    assert scale.slope(y.new_tensor(anchor)) == pytest.approx(1)


@pytest.mark.parametrize("scale", SCALES)
def test_the_moments_are_those_of_the_results(scale):
    results = result(scale, 0.3 + 0.5 * NORMAL)
    found = scale.moments(*NORMAL.new_tensor([0.3, 0.25]))
    assert_close(found, (results.mean(), results.var()), rtol=1e-3, atol=0)


@pytest.mark.parametrize("scale", SCALES[1:])
@pytest.mark.parametrize("mean", [-0.4, 0.5])
def test_a_result_tells_the_variance_of_the_conditional_mean(scale, mean):
    latent = mean + 0.5 * NORMAL
    cell = result(scale, latent).unique(return_inverse=True)[1]
    told = (cell.bincount(latent) / cell.bincount())[cell].var()
    noise = scale.lost(*NORMAL.new_tensor([mean, 0.25]))
    assert 0.25**2 / (0.25 + noise) == pytest.approx(float(told), rel=1e-3)


@pytest.mark.parametrize("scale", [*SCALES[:3], Scale(step=0.1, origin=0.02)])
@pytest.mark.parametrize("limits", [(-math.inf, 0.2), (0.2, 0.62), (0.0, 0.8), (0.32, math.inf)])
def test_the_latent_limits_take_the_same_results(scale, limits):
    latent = 0.3 + NORMAL[::101]
    y, (low, high) = result(scale, latent), scale.limits(*limits, 1.0)
    assert torch.equal(
        (low <= latent) & (latent <= high), (limits[0] - 1e-12 <= y) & (y <= limits[1] + 1e-12)
    )


@pytest.mark.parametrize(
    "scale",
    [
        Scale(centre=-1.0, width=0.01, anchor=0.5, blur=0.6),
        Scale(floor=0.0, ceiling=1.0, step=1.0, blur=0.6),
    ],
)
def test_under_noise_the_limit_is_on_the_mean(scale):
    low, _ = scale.limits(0.75, math.inf, 1.0)
    assert result(scale, low + scale.blur * NORMAL).mean() == pytest.approx(0.75, abs=1e-3)


def output(y, reading=IDENTITY):
    return Output(Observations.of(X[: len(y)], y), (SQUARE.space,), reading, (0.2,))


def likelihood_of(own, bend="", noisy=False):
    hypothesis = Hypothesis(KERNELS["matern32"]((2,)), noisy, bend)
    return Likelihood([own.targets(bend, False)], [hypothesis], True, own.reading.two_valued)


@pytest.mark.parametrize("bend", ["", *BENDS])
@pytest.mark.parametrize("floor", [-math.inf, 0.12])
def test_the_gradient_is_that_of_the_loss(bend, floor, monkeypatch):
    monkeypatch.setattr("botorch_feasible.models.propagation._SETTLED", 1e-11)
    monkeypatch.setattr("botorch_feasible.models.propagation._SWEEPS", 200)
    likelihood = likelihood_of(output(Y.clamp_min(floor), Scale(floor=floor)), bend, True)
    theta = X.new_tensor([0.3, -0.2, -4.0, 0.5, -1.0])
    steps = 1e-4 * torch.eye(5).double()
    losses = [
        [likelihood.losses([(theta + side * h).tolist()])[0] for side in (1, -1)] for h in steps
    ]
    gradient = likelihood.loss_and_gradient(theta[None], [0])[1][0]
    assert_close(gradient, -X.new_tensor(losses).diff()[:, 0] / 2e-4, rtol=2e-3, atol=2e-3)


def test_sites_give_the_posterior_of_rejection_sampling():
    own = output((Y[:7] > 0.2).double(), TWO)
    targets, likelihood = own.targets("", False), likelihood_of(own)
    solution = likelihood.solve([0.5, 0.5, 0.0, 0.0, 0.0])
    # A wide prior on the constant stands for the flat one.
    prior = (
        KERNELS["matern32"]((2,))(X.new_tensor([0.5, 0.5]), targets.features, targets.features) + 30
    )
    draws = Stream(CPU, 1).normal(2_000_000, 7) @ torch.linalg.cholesky(prior).T
    draws = draws[((draws > targets.marks[:, 0]) & (draws < targets.marks[:, 1])).all(-1)]
    gain = prior @ (prior + solution.nugget.diag()).inverse()
    assert_close(gain @ solution.values[:, 0], draws.mean(0), rtol=0, atol=0.05)
    assert_close((prior - gain @ prior).diagonal(), draws.var(0), rtol=0.15, atol=0)


@pytest.mark.parametrize(
    ("y", "limits", "expected"),
    [
        (Y, (-math.inf, 0.2), IDENTITY),
        (Y.clamp_min(0.2), (-math.inf, 0.2), Scale(floor=0.2)),
        (Y.clamp_min(0.2), (-math.inf, 0.1), IDENTITY),
        (Y.clamp(0.1, 0.3), (0.15, 0.2), Scale(floor=0.1, ceiling=0.3)),
        ((Y > 0.2).double(), (0.5, math.inf), TWO),
    ],
)
def test_plateaus_are_read(y, limits, expected):
    assert read(X, y, limits, ()) == expected


def test_rounding_is_read_but_a_grid_of_inputs_or_an_idle_input_is_no_sign():
    assert read(X, (20 * Y).round() / 20, (0, 0.2), ()).step == pytest.approx(0.05)
    lattice = torch.cartesian_prod(*[torch.linspace(0, 1, 5).double()] * 2)
    for y in (lattice.sum(-1), lattice[:, 0].exp(), lattice.prod(-1)):
        assert read(lattice, y, (0, 0.6), ()) == IDENTITY


@pytest.mark.parametrize(
    ("y", "codes"),
    [
        (Y.index_fill(0, torch.tensor(3), 1e6), [1e6]),
        (Y.index_put((torch.tensor([3, 4, 5]),), Y.new_tensor([1e6, 1e9, -999])), [1e9, 1e6, -999]),
        (Y.where(X[:, 0] < 0.8, 9.87654321), [9.87654321]),
        ((60 * Y).exp(), []),
        ((60 * Y).exp().clamp(max=1e7), []),
        (Y.clamp(0.1, 0.4), []),
    ],
    ids=["once", "several", "not round", "decades", "run-out", "plateaus"],
)
def test_only_a_detached_value_is_a_code(y, codes):
    assert find_codes(X, y, (-math.inf, 0.2), ()) == codes


def test_a_bent_model_conditions_and_fantasises_in_the_users_units():
    model = Surrogate().fit(X, (20 * Y).exp(), problem=SQUARE.with_feasible(below(50)))
    x = X.new_tensor([[0.97, 0.02]])
    law = model.posterior(x)
    assert model.scales[0].bent
    y = law.mean + law.variance.sqrt()
    assert_close(model.condition_on_observations(x, y).posterior(x).mean, y, rtol=1e-3, atol=0)
    fantasies = model.fantasize(x, SobolQMCNormalSampler(torch.Size([256]), seed=0))
    assert_close(fantasies.posterior(x).mean.mean(0), law.mean, rtol=1e-2, atol=0)
    assert_close(law.distribution.variance, law.variance[:, 0], rtol=0.2, atol=0)


@pytest.mark.parametrize("bend", [Log(), Power(0.5), Bilog()])
def test_a_stock_model_with_a_monotone_transform_is_read(bend):
    transform = ChainedOutcomeTransform(bend=bend, scaling=Standardize(1))
    model = SingleTaskGP(X[:8], (8 * Y[:8, None]).exp(), outcome_transform=transform)
    found = Estimate(model, SQUARE.with_feasible(below(6.0))).probability(X[8:])
    latent = bend(X.new_tensor([[6.0]]))[0]
    expected = SingleTaskGP(X[:8], bend((8 * Y[:8, None]).exp())[0]).posterior(X[8:])
    assert_close(
        found,
        torch.special.ndtr((latent - expected.mean) / expected.variance.sqrt())[:, 0].detach(),
    )
    with pytest.raises(UnsupportedModelError, match="MeanSet"):
        Estimate(model, MeanSet({"a": (0, 1)}, {"s": stats.uniform()}, below(6)))


def test_regions_stand_side_by_side():
    region = FeasibleSet({"a": (0, 1)}, [below([1, 2]), passes(0.9), passes()]).feasible
    assert region.contains([[1, 2, 1, 1], [1, 2, 1, 0]]).tolist() == [True, False]
    assert (region.random, repr(passes(0.9))) == ((2,), "passes(0.9)")
    with pytest.raises(ValueError, match="complement"):
        FeasibleSet({"a": (0, 1)}, [~below(1), passes()])
    with pytest.raises(ValueError, match="probability"):
        passes(np.float64(1))
