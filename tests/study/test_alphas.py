"""An alpha for each output on its own."""

import math

import numpy as np
import pytest
from scipy import stats

from botorch_feasible import QuantileSet, Scenarios, Study, Surrogate, above, below, between
from botorch_feasible.acquisition import qLogMEEM, qLogQuantileSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import LookAhead, MultilevelMEEM

BOX, LAW = {"a": (0, 1), "b": (0, 1)}, {"s": stats.norm(0, 0.1)}
LIMITS = {"gain": below(0.8), "cost": None, "life": above(300)}
ALPHAS = {"life": 1e-3, "gain": 0.2}
GRID = Stream(CPU, 1).sobol(4096, 2).numpy()
GAIN = GRID[:, 0] + stats.norm(0, 0.1).isf(0.2) <= 0.8
LIFE = GRID[:, 1] + stats.norm(0, 0.1).ppf(1e-3) >= 0.3


def simulator(a, b, s):
    return {"gain": a + s, "cost": a * b, "life": 1000 * (b + s)}


def error(estimate, truth):
    return (estimate.contains(GRID).numpy() != truth).sum() / truth.sum()


def pose(alpha=ALPHAS, uncertain=LAW, feasible=LIMITS):
    return QuantileSet(BOX, uncertain, feasible, alpha)


@pytest.fixture(scope="module")
def study():
    study = Study(pose(), seed=0)
    study.run(simulator, 30, batch_size=2, progress=False)
    return study


def test_the_set_is_the_intersection(study):
    assert study.stop_reason == "converged"
    assert error(study.estimate(), GAIN & LIFE) < 0.01
    assert error(study.estimate("gain"), GAIN) < 0.01
    assert study.estimate().volume == pytest.approx((GAIN & LIFE).mean(), rel=0.05)
    assert "gain <= 0.8, with probability at least 80%; and life" in str(study.estimate())


def test_its_promises_hold(study):
    estimate, corner = study.estimate(), [[0, 0.609], [0.7158, 1]]
    held = estimate.conservative().contains(GRID).numpy()
    assert (GAIN & LIFE)[held].all()
    assert held.sum() > 0.95 * (GAIN & LIFE).sum()
    np.testing.assert_allclose(estimate.box(), corner, atol=0.01)
    np.testing.assert_allclose(estimate.safest(lambda x: x[:, 1] - x[:, 0]), [0.716, 0.609], 0.02)


def test_the_failure_probability_is_that_of_any_limit(study):
    exact = stats.norm.sf(2) + stats.norm.cdf(-1.5)
    assert study.estimate().failure_probability([0.6, 0.45]).mean == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize(
    "options", [{"strategy": LookAhead(qLogMEEM)}, {"surrogate": Surrogate(outputs="icm")}]
)
def test_other_criteria_and_coupled_models_serve_it(options):
    study = Study(pose(), seed=0, **options)
    assert error(study.run(simulator, 16, batch_size=3, progress=False), GAIN & LIFE) < 0.03


def test_a_crash_counts_against_each_alpha():
    study = Study(pose({"gain": 0.5, "life": 0}, Scenarios([0, 0.1], names="s")), seed=0)
    estimate = study.run(
        lambda a, b, s: simulator(a, b, s) if a + s > 0.3 else math.nan,
        36,
        batch_size=3,
        progress=False,
    )
    assert error(estimate, (abs(GRID[:, 0] - 0.55) <= 0.25) & (GRID[:, 1] >= 0.3)) < 0.15


def test_one_limit_with_its_own_alpha_is_a_plain_set():
    assert pose({"gain": 0.1}, feasible={"gain": below(1), "cost": None}).alpha == 0.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pose({"gain": 0.1}), r"alpha lacks \['life'\]"),
        (lambda: pose(ALPHAS | {"cost": 0.1}), r"names \['cost'\].*\['gain', 'life'\]"),
        (lambda: pose(ALPHAS | {"gain": 1}), "probability in"),
        (lambda: pose({"life": 0, "gain": 0.1}, Scenarios([0, 1])), "under the least weight"),
        (lambda: pose({"y1": 0.1, "y2": 0.2}, feasible=~between([0, 0], 1)), "complement"),
        (lambda: Study(pose(), strategy=MultilevelMEEM()), "one alpha"),
        (lambda: Study(pose(), strategy=LookAhead(qLogQuantileSUR)), "one alpha"),
    ],
)
def test_what_does_not_fit_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
