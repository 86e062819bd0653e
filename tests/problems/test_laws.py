"""Laws by mean and standard deviation, against SciPy's own moments."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botorch_feasible.laws import gumbel, lognormal, weibull


@pytest.mark.parametrize("family", [gumbel, lognormal, weibull])
@given(st.floats(1e-9, 1e9), st.floats(1e-3, 30))
def test_a_law_has_the_moments_asked_for(family, mean, ratio):
    law = family(mean=mean, sd=ratio * mean)
    assert (law.mean() / mean, law.std() / mean) == pytest.approx((1, ratio), rel=1e-6)


def test_the_families_are_the_usual_ones():
    assert weibull(mean=3, sd=3).sf(6) == pytest.approx(math.exp(-2))
    assert lognormal(mean=2, sd=2).median() == pytest.approx(math.sqrt(2))
    assert gumbel(mean=-5, sd=1).cdf(-5) == pytest.approx(0.570376)


@pytest.mark.parametrize("ratio", [1e-6, 1e6])
def test_a_weibull_shape_is_found_up_to_the_limits(ratio):
    assert weibull(mean=1, sd=ratio).std() == pytest.approx(ratio, rel=1e-2)


@pytest.mark.parametrize(
    ("family", "mean", "sd", "message"),
    [
        (lognormal, 0, 1, "mean must be finite and positive"),
        (lognormal, 1, -1, "sd must be finite and positive"),
        (lognormal, "1", 1, "mean must be a number"),
        (gumbel, math.nan, 1, "mean must be finite"),
        (gumbel, 1, 0, "sd must be finite and positive"),
        (weibull, -1, 1, "mean must be finite and positive"),
        (weibull, 1, math.inf, "sd must be finite and positive"),
        (weibull, 1, 1e-9, "sd / mean must lie between"),
    ],
)
def test_bad_moments_are_refused(family, mean, sd, message):
    with pytest.raises((TypeError, ValueError), match=message):
        family(mean=mean, sd=sd)
