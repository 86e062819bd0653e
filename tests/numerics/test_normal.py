from math import inf

import mpmath
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible.numerics.normal import log_normal_mass, log_normal_tails, truncated_normal
from botorch_feasible.numerics.quadrature import log_product_excess
from tests.numerics.definitions import tensor

limits = st.floats(allow_nan=False) | st.floats(-50, 50)


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(-1, 2), (-inf, -40), (40, inf), (40, 40.01), (-9, 9), (-inf, 12), (3, 3 + 1e-12), (0, 2e-5)],
)
def test_mass_and_its_gradient_match_high_precision(lower, upper):
    ends = tensor([lower, upper]).requires_grad_()
    value = log_normal_mass(*ends)
    with mpmath.workdps(500):
        mass = mpmath.ncdf(upper) - mpmath.ncdf(lower)
        slopes = [float(-mpmath.npdf(lower) / mass), float(mpmath.npdf(upper) / mass)]
        assert value.item() == pytest.approx(float(mpmath.log(mass)), rel=1e-10, abs=0)
    assert torch.autograd.grad(value, ends)[0].tolist() == pytest.approx(slopes, rel=1e-8)


@given(limits, limits)
def test_any_interval_and_its_outside_add_up_to_one(a, b):
    ends = tensor(sorted([a, b])).requires_grad_()
    both = torch.stack([log_normal_mass(*ends), log_normal_tails(*ends)])
    assert both.isfinite().all()
    assert both.logsumexp(0).item() == pytest.approx(0, abs=1e-12)
    assert torch.autograd.grad(both.sum(), ends)[0].isfinite().all()


def test_gradient_holds_where_that_of_log_ndtr_does_not():
    upper = tensor(-1e12).requires_grad_()
    log_normal_mass(tensor(-inf), upper).backward()
    assert upper.grad.item() == pytest.approx(1e12)


@pytest.mark.parametrize(("lower", "upper"), [(-1, 2), (3, 4), (-99, -45), (60, 60.01)])
def test_truncated_quantiles_match_scipy(lower, upper):
    levels = tensor([0.01, 0.4, 0.99])
    quantiles, log_mass = truncated_normal(tensor(lower), tensor(upper), levels)
    assert quantiles.tolist() == pytest.approx(
        stats.truncnorm(lower, upper).ppf(levels.numpy()), abs=1e-3
    )
    assert abs(log_mass - log_normal_mass(tensor(lower), tensor(upper))) < 2e-3


@given(st.lists(st.floats(-900, 900), min_size=1, max_size=5))
def test_product_excess_matches_high_precision(logs):
    with mpmath.workdps(500):
        exact = float(mpmath.log(mpmath.fprod(1 + mpmath.exp(x) for x in logs) - 1))
    assert log_product_excess(tensor(logs)).item() == pytest.approx(exact, abs=1e-9)
