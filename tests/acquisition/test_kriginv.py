"""Agreement with values computed by the R packages KrigInv 1.4.2 and DiceKriging 1.6.1."""

import pytest

from botorch_feasible import acquisition
from botorch_feasible.problems import above, below
from tests.acquisition.models import BATCHES, CANDIDATES, KRIGINV, POINTS, Refit, Y, build, single
from tests.numerics.definitions import tensor

REGIONS = [above(10), ~below(10)]
AFTER = [("after_one", CANDIDATES), ("after_batch", BATCHES)]


def assert_close(found, reference, tolerance=1e-4):
    assert (found - reference).abs().max() <= tolerance * reference.max()


@pytest.mark.parametrize(
    ("name", "criterion", "options"),
    [
        ("bichon", acquisition.LogExpectedFeasibility, {}),
        ("bichon", acquisition.LogVectorExpectedFeasibility, {}),
        ("bichon_kappa2", acquisition.LogExpectedFeasibility, {"kappa": 2}),
        ("ranjan", acquisition.LogContourImprovement, {}),
        ("tmse", acquisition.LogTargetedMSE, {}),
    ],
)
def test_pointwise(name, criterion, options):
    found = build(criterion, single(), above(10), **options)(CANDIDATES).exp()
    assert_close(found, tensor(KRIGINV["pointwise"][name]), 1e-6)


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize(("after", "X"), AFTER)
@pytest.mark.parametrize(
    ("name", "criterion"),
    [
        ("sur", acquisition.qLogBernoulliSUR),
        ("timse", acquisition.qLogTargetedIMSE),
        ("imse", acquisition.qLogIMSE),
    ],
)
def test_reductions(name, criterion, after, X, region):
    found = build(criterion, single(), region)(X).exp()
    assert_close(found, KRIGINV["now"][name] - tensor(KRIGINV[after][name]), 1e-5)


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize(("after", "X"), AFTER)
def test_vorobev(after, X, region):
    criterion = build(acquisition.qVorobevSUR, single(), region)
    assert criterion.level == pytest.approx(KRIGINV["now"]["vorob_level"])
    assert_close(criterion(X), 1 - tensor(KRIGINV[after]["vorob"]) / KRIGINV["now"]["vorob"])


@pytest.mark.parametrize(("after", "X"), AFTER)
def test_volume_variance(after, X):
    mean, covariance = Refit(Y, tensor([[2500.0]]), tensor([0.0]), 55.0).today(POINTS)
    p = ((10 - mean) / (2 * covariance.diag()).sqrt()).erfc() / 2
    today = 0.72965786698823121 - p.mean() ** 2  # E V^2 is in the file's definition of jn.
    found = build(acquisition.qLogVolumeSUR, single(), above(10))(X).exp()
    assert_close(found, today - tensor(KRIGINV[after]["jn"]), 1e-2)
