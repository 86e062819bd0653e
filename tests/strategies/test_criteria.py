import pickle
from functools import partial

import pytest
import torch

from botorch_feasible import Study
from botorch_feasible import acquisition as A
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import LookAhead, Pointwise
from tests.strategies.toys import PROBLEMS, started

POINTWISE = [getattr(A, name) for name in A.__all__ if name.startswith("Log")]
LOOK_AHEAD = [getattr(A, name) for name in A.__all__ if name[0] == "q" and "Best" not in name]
VECTOR = (A.LogVectorExpectedFeasibility, A.qLogBernoulliSUR, A.qLogVolumeSUR)


def strategy_of(criterion, **options):
    return (Pointwise if criterion in POINTWISE else LookAhead)(criterion, **options)


def is_refused(criterion, kind):
    if criterion is A.qLogQuantileSUR:
        return kind not in ("quantile", "quantile of two", "tolerances")
    several = kind == "two outputs" or (kind == "quantile of two" and criterion in POINTWISE)
    return several and criterion not in VECTOR


def assert_asks_new_rows(study, q):
    rows, (low, high) = study.ask(q), study.problem.input_bounds
    assert ((rows >= low) & (rows <= high)).all()
    assert len(torch.cat([study.X, rows]).unique(dim=0)) == len(study.X) + q


@pytest.mark.parametrize("kind", ["band", "two outputs", "quantile of two", "mean"])
@pytest.mark.parametrize("criterion", POINTWISE + LOOK_AHEAD)
def test_a_criterion_serves_a_problem_or_is_refused_before_any_call(criterion, kind):
    if is_refused(criterion, kind):
        with pytest.raises((TypeError, ValueError), match=criterion.__name__):
            Study(PROBLEMS[kind], strategy=strategy_of(criterion))
    else:
        assert_asks_new_rows(started(PROBLEMS[kind], strategy_of(criterion)), 1)


@pytest.mark.parametrize(
    ("strategy", "kind"),
    [
        (LookAhead(A.qLogMEEM), "tolerances"),
        (LookAhead(A.qLogQuantileSUR), "quantile"),
        (LookAhead(A.qLogVolumeSUR), "feasible"),
        (LookAhead(A.qLogEntropySUR, joint=True), "quantile"),
        (LookAhead(A.qLogMisclassificationSUR, joint=True), "tolerances"),
        (LookAhead(A.qLogBichonSUR, output=1), "two outputs"),
        (Pointwise(A.LogContourImprovement), "quantile"),
        (Pointwise(A.LogMisclassification, output="y1"), "quantile of two"),
    ],
    ids=str,
)
def test_batches_are_new_rows(strategy, kind):
    assert_asks_new_rows(started(PROBLEMS[kind], strategy), 2)


@pytest.mark.parametrize(
    "criterion",
    [A.LogExpectedFeasibility, A.qLogIMSE, A.qVorobevSUR, A.qLogVolumeSUR, A.qLogMEEM],
)
def test_the_choice_is_among_the_best_by_the_criterion_on_even_points(criterion):
    problem = PROBLEMS["quantile" if criterion is A.qLogMEEM else "feasible"]
    study, stream = started(problem, strategy_of(criterion), n=7), Stream(CPU, 1)
    points = {"points": problem.space.from_unit(stream.sobol(1024, 2))}
    judge = criterion(study.model, problem, **({} if criterion in POINTWISE else points))
    others = problem.decode(problem.input_space.from_unit(stream.sobol(64, study.X.shape[1])))
    assert judge(study.ask()) > judge(others[:, None]).quantile(0.85)


def test_options_reach_the_criterion():
    wide, plain = (Pointwise(A.LogTargetedMSE, epsilon=epsilon) for epsilon in (50.0, 0.0))
    first, second = (started(PROBLEMS["feasible"], strategy).ask() for strategy in (wide, plain))
    assert (first - second).norm() > 0.1


def test_a_strategy_is_a_value_with_a_stable_repr():
    strategy = LookAhead(partial(A.qLogBichonSUR, output=0), joint=True, kappa=2)
    assert repr(strategy) == "LookAhead(qLogBichonSUR, joint=True, kappa=2, output=0)"
    assert strategy == LookAhead(A.qLogBichonSUR, joint=True, kappa=2, output=0)
    assert len({strategy, pickle.loads(pickle.dumps(strategy)), LookAhead()}) == 2
    assert repr(Pointwise(A.LogMisclassification)) == "Pointwise(LogMisclassification)"
    with pytest.raises(AttributeError):
        strategy.joint = False


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LookAhead("qLogMEEM"), "must be a class"),
        (lambda: LookAhead(A.LogMisclassification), "Pointwise"),
        (lambda: Pointwise(A.qLogMEEM), "LookAhead"),
        (lambda: LookAhead(points=[[0, 0]]), "points is no option"),
        (lambda: LookAhead(joint="yes"), "joint must be"),
        (lambda: LookAhead(A.qLogBichonSUR, kappa=-1), "kappa must be"),
        (lambda: LookAhead(kapa=1), "kapa"),
        (lambda: LookAhead(output=3), "output must be"),
        (lambda: LookAhead(A.qLogQuantileSUR, joint=True), "must be a QuantileSet"),
    ],
)
def test_bad_settings_are_refused_before_any_call(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Study(PROBLEMS["quantile"], strategy=make())
