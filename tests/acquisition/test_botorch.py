"""The criteria inside a BoTorch loop."""

import copy

import pytest
import torch
from botorch.acquisition.input_constructors import get_acqf_input_constructor
from botorch.acquisition.objective import LinearMCObjective, ScalarizedPosteriorTransform
from botorch.models import KroneckerMultiTaskGP, SingleTaskGP
from botorch.models.transforms import Normalize, Standardize
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from botorch.utils.datasets import SupervisedDataset
from scipy import stats

from botorch_feasible.acquisition import (
    LogExpectedFeasibility,
    LogTargetedMSE,
    LookAheadCriterion,
    qLogBernoulliSUR,
    qLogBichonSUR,
    qLogIMSE,
    qLogTargetedIMSE,
    qVorobevSUR,
)
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import FeasibleSet, MeanSet, QuantileSet, below, between
from tests.acquisition.models import (
    BATCHES,
    BOUNDS,
    CANDIDATES,
    LOOK_AHEAD,
    POINTS,
    POINTWISE,
    X,
    Y,
    build,
    single,
)
from tests.numerics.definitions import tensor

ALL = POINTWISE + LOOK_AHEAD
PROBLEM = FeasibleSet(BOUNDS, below(10))

# The line searches are cut short on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:Optimization failed")


def optimize(criterion, q=1, **options):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        settings = {"num_restarts": 2, "raw_samples": 32, "options": {"maxiter": 15}}
        return optimize_acqf(criterion, BOUNDS, q, **settings, **options)


@pytest.mark.parametrize("criterion", ALL)
def test_sequential_batches_have_no_duplicates(criterion):
    value = build(criterion, single(), below(10), X_pending=CANDIDATES[4])
    batch, _ = optimize(value, 2, sequential=True)
    assert torch.pdist(torch.cat([batch, CANDIDATES[4]])).min() > 0.01
    assert torch.equal(value.X_pending, CANDIDATES[4])


@pytest.mark.parametrize("criterion", LOOK_AHEAD)
def test_joint_optimisation_beats_arbitrary_batches(criterion):
    value = build(criterion, single(), below(10))
    assert optimize(value, 2)[1] > value(POINTS[:20].view(10, 2, 2)).median()


@pytest.mark.parametrize("criterion", [LogExpectedFeasibility, qLogBernoulliSUR])
def test_fixed_features_constraints_and_discrete_choices(criterion):
    value = build(criterion, single(), below(10))
    assert optimize(value, fixed_features={0: 0.25})[0][0, 0] == 0.25
    constraint = (torch.tensor([0, 1]), tensor([1, 1]), 1.6)
    assert optimize(value, inequality_constraints=[constraint])[0].sum() > 1.6 - 1e-6
    batch, _ = optimize_acqf_discrete(value, 3, torch.cat([POINTS, X]), unique=False)
    assert torch.equal(batch[0], POINTS[value(POINTS.unsqueeze(-2)).argmax()])
    assert torch.pdist(batch).min() > 0


@pytest.mark.parametrize("criterion", ALL)
def test_input_constructor(criterion):
    given = {"model": single(), "problem": PROBLEM, "X_pending": BATCHES[0]}
    given |= {"points": POINTS} if criterion in LOOK_AHEAD else {}
    inputs = get_acqf_input_constructor(criterion)(**given, training_data=None, bounds=[(0, 1)] * 2)
    assert torch.equal(criterion(**inputs)(CANDIDATES), criterion(**given)(CANDIDATES))


def construct(model, problem, **context):
    inputs = get_acqf_input_constructor(qLogBernoulliSUR)(model, problem, POINTS, **context)
    return qLogBernoulliSUR(**inputs)


def dataset(Y, *names):
    return SupervisedDataset(X, Y, feature_names=["x1", "x2"], outcome_names=list(names))


@pytest.mark.parametrize("kind", [SingleTaskGP, KroneckerMultiTaskGP])
def test_input_constructor_finds_outputs_by_name(kind):
    both = torch.cat([Y, X[:, :1]], -1)
    model = kind(X, both, outcome_transform=Standardize(2)).eval()
    swapped = FeasibleSet(BOUNDS, [below(0.5), below(10)], output_names=["b", "a"])
    found = construct(model, swapped, training_data=dataset(both, "a", "b"), untransformed=True)
    direct = qLogBernoulliSUR(model, FeasibleSet(BOUNDS, [below(10), below(0.5)]), POINTS)
    assert found.posterior.kriging.coupled == direct.posterior.kriging.coupled
    torch.testing.assert_close(found(CANDIDATES), direct(CANDIDATES), rtol=0, atol=0.05)


def test_input_constructor_takes_the_identity_as_a_posterior_transform():
    identity = ScalarizedPosteriorTransform(tensor([1]))
    found = construct(single(), PROBLEM, posterior_transform=identity)
    assert torch.equal(found(CANDIDATES), construct(single(), PROBLEM)(CANDIDATES))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("posterior_transform", ScalarizedPosteriorTransform(tensor([-1]))),
        ("posterior_transform", ScalarizedPosteriorTransform(tensor([1]), offset=5)),
        ("posterior_transform", lambda posterior: posterior),
        ("objective", LinearMCObjective(tensor([2]))),
        ("constraints", [lambda samples: samples[..., 0]]),
        ("constraints_tuple", (tensor([[1]]), tensor([[0]]))),
    ],
)
def test_input_constructor_refuses_what_it_would_ignore(name, value):
    with pytest.raises(ValueError, match=f"{name.removesuffix('_tuple')} .*would be ignored"):
        construct(single(), PROBLEM, **{name: value})


def test_input_constructor_refuses_a_posterior_that_would_never_see_the_data():
    posterior = SetPosterior.of(single(), PROBLEM)
    with pytest.raises(ValueError, match="must be a problem"):
        construct(single(), posterior, training_data=dataset(Y, "y1"), untransformed=True)


@pytest.mark.parametrize("criterion", LOOK_AHEAD)
def test_pending_points_join_the_batch(criterion):
    pending = build(criterion, single(), below(10), X_pending=BATCHES[0, 1:])
    joint = build(criterion, single(), below(10))
    torch.testing.assert_close(pending(BATCHES[0, :1]), joint(BATCHES[0]))


@pytest.mark.parametrize("criterion", ALL)
def test_transforms_equal_scaling_by_hand(criterion):
    bounds, scale = tensor([[-5, 0], [5, 1e6]]), Y.std().item()
    low, width = bounds[0], bounds[1] - bounds[0]
    scaled = single(
        2 / scale**2,
        low + width * X,
        Y,
        (55 - Y.mean().item()) / scale,
        2500 / scale**2,
        input_transform=Normalize(2, bounds=bounds),
        outcome_transform=Standardize(1),
    )
    found = build(criterion, scaled, below(10), low + width * POINTS, bounds)
    by_hand = build(criterion, single(2.0), below(10))
    torch.testing.assert_close(found(low + width * CANDIDATES), by_hand(CANDIDATES))


@pytest.mark.parametrize("criterion", ALL)
def test_float32_and_batch_shapes(criterion):
    model = SingleTaskGP(X, Y, torch.full_like(Y, 2.0)).eval()
    exact = build(criterion, model, below(10))(CANDIDATES)
    value = build(criterion, copy.deepcopy(model).float(), below(10), POINTS.float())
    found = value(CANDIDATES.float().view(3, 4, 1, 2))
    torch.testing.assert_close(found, exact.float().view(3, 4), rtol=1e-3, atol=1e-3)
    assert value(CANDIDATES[0]).shape == (1,)


@pytest.mark.parametrize("kind", [QuantileSet, MeanSet])
@pytest.mark.parametrize("criterion", LOOK_AHEAD)
def test_uncertain_inputs(criterion, kind):
    alpha = {"alpha": 0.3} if kind is QuantileSet else {}
    problem = kind({"x": (0, 1)}, {"s": stats.uniform()}, below(45), **alpha)
    value = criterion(single(), problem, points=POINTS[:40, :1])
    values = value(torch.cat([X[:1], POINTS[:30]]).unsqueeze(-2))
    assert values.isfinite().all()
    assert values[0] < values[1:].median()  # A second call at a known point tells nothing.


@pytest.mark.parametrize("criterion", [qLogBernoulliSUR, qLogIMSE, qVorobevSUR])
def test_own_points_agree_with_a_dense_grid(criterion):
    grid = tensor(stats.qmc.Sobol(2, rng=0).random(2**13))
    own, dense = (criterion(single(), PROBLEM, points)(CANDIDATES) for points in (None, grid))
    own, dense = (own, dense) if criterion is qVorobevSUR else (own.exp(), dense.exp())
    assert (own - dense).abs().max() < 0.3 * dense.max()


def test_a_new_criterion_is_one_method():
    class qLogVarianceSUR(LookAheadCriterion):
        whole_box = True

        def log_gain(self, margin, explained):
            return 2 * margin.sd.log() + explained.log()

    new, known = (c(single(), PROBLEM, POINTS)(BATCHES) for c in (qLogVarianceSUR, qLogIMSE))
    torch.testing.assert_close(new, known)


@pytest.mark.parametrize(
    ("criterion", "options", "message"),
    [
        (qLogBernoulliSUR, {"points": POINTS[:, :1]}, "points must have 2 columns"),
        (qLogBernoulliSUR, {"points": POINTS[:0]}, "points must have shape N x 2"),
        (qLogBernoulliSUR, {"points": POINTS / 0}, "points must be finite"),
        (qLogBernoulliSUR, {"weights": [1.0]}, "weights were given without"),
        (qLogBernoulliSUR, {"points": POINTS, "weights": [1.0]}, "weights must have shape"),
        (qLogBernoulliSUR, {"points": X[:2], "weights": [1, -1]}, "weights must be"),
        (qLogBernoulliSUR, {"points": X[:2], "weights": [0, 0]}, "weights must be"),
        (qLogBernoulliSUR, {"X_pending": [[0.5]]}, "X_pending must have 2 columns"),
        (qLogBichonSUR, {"kappa": 0}, "kappa must be finite and positive"),
        (qLogTargetedIMSE, {"epsilon": -1}, "epsilon must be finite and non-negative"),
        (qVorobevSUR, {"points": POINTS, "level": 1}, "level must lie"),
        (LogExpectedFeasibility, {"kappa": float("nan")}, "kappa must be"),
        (LogTargetedMSE, {"epsilon": float("inf")}, "epsilon must be"),
    ],
)
def test_bad_arguments_are_named(criterion, options, message):
    with pytest.raises(ValueError, match=message):
        criterion(single(), PROBLEM, **options)


def test_bad_uses_say_what_to_do():
    with pytest.raises(ValueError, match="sequential=True"):
        build(LogExpectedFeasibility, single(), below(10))(BATCHES)
    with pytest.raises(ValueError, match="batch x q x 2"):
        build(qLogBernoulliSUR, single(), between(0, 10))(BATCHES[..., :1])
    with pytest.raises(TypeError, match=r"problem\.joint\(\)"):
        LogTargetedMSE(single(), MeanSet({"x": (0, 1)}, {"s": stats.uniform()}, below(45)))
