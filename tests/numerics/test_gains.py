"""Each point's gain against its definition, in logarithms and out to 40 standard deviations."""

from math import inf

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from botorch_feasible.numerics.owen import log_band_variance, log_face_variance
from botorch_feasible.numerics.proximity import log_proximity
from botorch_feasible.numerics.splines import COARSE, FINE, Splines
from botorch_feasible.numerics.verdicts import VerdictChange, log_entropy, log_future_entropy
from botorch_feasible.numerics.vorobev import vorobev_level
from tests.numerics.definitions import Forecast, depths, tensor

FACES = [(-inf, h) for h in (0.0, 0.05, -1.0, 3.0, -8.0, 40.0)]
BANDS = [(-0.01, 0.01), (1.0, 1.0001), (-0.3, 0.5), (-1.0, 2.0), (-4.0, 4.0), (40.0, 40.5)]
SHARES = [1e-3, 0.3, 0.8, 0.9999]


@pytest.fixture(scope="module", params=FACES + BANDS, ids=str)
def cases(request):
    lower, upper = request.param
    return [(lower, upper, tensor([[r2]]), Forecast(lower, upper, r2)) for r2 in SHARES]


def test_variance_of_the_future_probability(cases):
    for lower, upper, share, forecast in cases:
        exact = pytest.approx(forecast.log_variance(), abs=2e-4)
        assert log_band_variance(tensor(lower), tensor(upper), share).item() == exact
        if lower == -inf:
            assert log_face_variance(tensor(upper), share).item() == exact


def test_future_entropy(cases):
    def entropy(verdicts):
        rarer = np.minimum(*verdicts)
        p = np.exp(np.maximum(rarer, -200))
        return rarer + np.log(-rarer - (1 - p) * np.log1p(-p) / p)

    for lower, upper, share, forecast in cases:
        faces = depths(lower, upper)
        assert log_entropy(faces).item() == pytest.approx(entropy(forecast.today))
        exact = forecast.log_mean(entropy(forecast.future))
        assert log_future_entropy(faces, share).item() == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("level", [0.5, 0.1, 0.7])
def test_change_of_verdict(cases, level):
    for lower, upper, share, _ in cases:
        forecast = Forecast(lower, upper, share.item(), level)
        p, inside = np.exp(forecast.future[0]), np.exp(forecast.today[0]) > level
        flips = (p > level) != inside
        factor, log_scale = VerdictChange(depths(lower, upper), level)(share)
        if not flips.any():  # On the grid, which ends at 90 standard deviations.
            assert factor == 0 or log_scale < -(90**2) / 2
            continue
        drops = (1 - 2 * p if inside else 2 * p - 1)[flips]
        weights = np.exp(forecast.log_weights[flips] - log_scale.item())
        assert abs(factor.item() - drops @ weights) < 3e-3 * (abs(drops) @ weights)


@pytest.mark.parametrize("h", [0.0, 0.7, -3.0, 40.0])
@pytest.mark.parametrize("kappa", [1e-6, 1.0, 8.0])
@pytest.mark.parametrize("power", [1, 2])
def test_proximity(h, kappa, power):
    peak = max(abs(h) - kappa, 0) ** 2 / 2

    def integrand(x):
        return (kappa**power - abs(x) ** power) * np.exp(peak - (x + h) ** 2 / 2)

    total = sum(quad(integrand, *ends, epsabs=0)[0] for ends in [(-kappa, 0), (0, kappa)])
    exact = np.log(total / np.sqrt(2 * np.pi)) - peak
    assert log_proximity(tensor(h), kappa, power).item() == pytest.approx(exact, abs=1e-6)


@given(st.floats(-45, 45), st.floats(1e-3, 20), st.floats(0.01, 0.98))
def test_variance_rises_with_the_share_at_the_slope_that_autograd_reports(lower, width, share):
    shares = tensor([share - 1e-6, share, share + 1e-6]).requires_grad_()
    values = log_band_variance(tensor(lower), tensor(lower + width), shares)
    (slopes,) = torch.autograd.grad(values[1], shares)
    assert slopes[1] > 0
    assert slopes[1].item() == pytest.approx((values[2] - values[0]).item() / 2e-6, rel=1e-3)


@pytest.mark.parametrize(("knots", "tolerance"), [(FINE, 2e-4), (COARSE, 4e-3)])
def test_splines_follow_a_gain(knots, tolerance):
    h = tensor([[0.0], [1.0], [2.0]])
    shares = torch.linspace(-6, 12, 500, dtype=torch.float64).sigmoid()[:, None, None]
    curves = Splines(lambda share: log_face_variance(h, share), 3, h.device, knots)
    assert (curves(shares.expand(-1, 3, 1)) - log_face_variance(h, shares)).abs().max() < tolerance


@given(st.lists(st.floats(0.05, 0.95), min_size=21, max_size=40), st.floats(1e-12, 1e3))
def test_vorobev_level_interpolates_order_statistics(probabilities, weight):
    n = len(probabilities)
    exact = np.interp(n - sum(probabilities), np.arange(1, n + 1), sorted(probabilities))
    assert vorobev_level(tensor(probabilities), tensor([weight] * n)) == pytest.approx(exact)


def test_vorobev_level_of_a_tiny_set_ignores_the_rest_of_the_box():
    p = torch.linspace(0, 1, 101, dtype=torch.float64)
    weights = torch.cat([tensor([1.0]), torch.full_like(p[1:], 1e-20)])
    assert vorobev_level(p, weights) == pytest.approx(0.5, abs=0.01)
