"""A journal that is opened with another box, constraint or scale."""

import pytest
import torch
from scipy import stats

from botorch_feasible import FeasibleSet, QuantileSet, Study, Tolerances, below
from tests.estimate.known import sobol

SQUARE = {"a": (0, 1), "b": (0, 1)}


@pytest.mark.parametrize(
    "narrower",
    [
        FeasibleSet({"a": (0, 0.5), "b": (0, 1)}, below(1)),
        FeasibleSet(SQUARE, below(1), constraint=lambda x: x[:, 0] <= 0.5),
    ],
)
def test_pending_rows_that_are_now_forbidden_are_cancelled(narrower, path):
    wide = FeasibleSet(SQUARE, below(1))
    X = Study(wide, seed=0, path=path).ask(8)
    study = Study(narrower, path=path)
    assert torch.equal(study.pending, X[X[:, 0] <= 0.5])
    assert len(Study(wide, path=path).pending) == 8  # looking changes nothing
    study.run(sum, 10, progress=False)
    assert study.X[:, 0].max() <= 0.5
    assert len(Study(wide, path=path).pending) == 0


def test_a_design_as_made_may_break_the_constraint(path):
    made = Tolerances({"a": stats.uniform(-0.3, 0.6)})
    problem = QuantileSet(SQUARE, made, below(1), 0.1, constraint=lambda x: x[:, 0] <= 0.1)
    X = Study(problem, seed=0, path=path).ask(8)
    assert (X[:, 0] > 0.1).any()
    assert torch.equal(Study(problem, path=path).pending, X)


@pytest.mark.parametrize("value", [0.0, -0.5])
def test_a_row_that_has_no_logarithm_is_named_and_set_aside(value, path):
    X = 0.1 + 0.9 * sobol(12, 2)
    X[3, 0] = value
    Study(FeasibleSet(SQUARE, below(1)), seed=0, path=path).tell(X, X.sum(-1))
    logged = FeasibleSet({"a": (0.1, 1), "b": (0, 1)}, below(1), log_scale=["a"])
    with pytest.warns(UserWarning, match=r"rows \[3\] are kept, but set aside"):
        study = Study(logged, path=path)
    estimate = study.run(sum, 20, progress=False)
    assert torch.equal(study.X[:12], X)
    assert estimate.contains([[0.2, 0.7], [0.2, 0.9]]).tolist() == [True, False]


@pytest.mark.filterwarnings("ignore:The rows")
@pytest.mark.parametrize("factor", [30.0, -30.0, 1e3, 1e200])
def test_rows_in_other_units_are_pointed_out_and_settle_nothing(factor, path):
    X = (0.1 + 0.9 * sobol(40, 2)) * torch.tensor([1.0, factor], dtype=torch.float64)
    wide = FeasibleSet({"a": (0, 1), "b": (-abs(factor), abs(factor))}, below(1))
    Study(wide, seed=0, path=path).tell(X, X[:, 0] + X[:, 1] / factor)
    with pytest.warns(UserWarning, match="far outside the box: 'b'.*other units"):
        study = Study(FeasibleSet({"a": (0.1, 1), "b": (0.1, 1)}, below(1)), path=path)
    estimate = study.run(sum, 90, progress=False)
    points = 0.1 + 0.9 * sobol(1024, 2)
    assert len(study.X) >= 55
    assert (estimate.contains(points) != (points.sum(-1) <= 1)).double().mean() < 0.02
    assert "Volume" in str(estimate)
