"""Criteria for several outputs, against brute force."""

from math import inf

import pytest
import torch
from botorch.models import ModelListGP

from botorch_feasible.acquisition import (
    LogExpectedFeasibility,
    LogVectorExpectedFeasibility,
    qLogBernoulliSUR,
    qLogVolumeSUR,
)
from botorch_feasible.problems import below, between
from tests.acquisition.models import (
    BATCHES,
    CANDIDATES,
    LOOK_AHEAD,
    POINTS,
    POINTWISE,
    DeviceRules,
    Refit,
    X,
    build,
    coregionalised,
    normal_draws,
    single,
)
from tests.numerics.definitions import tensor

JOINT = [qLogBernoulliSUR, qLogVolumeSUR, LogVectorExpectedFeasibility]
REGION = between([-inf, -0.1, -0.3], [0.1, 0.3, inf])


def outputs(p):
    return 0.2 * torch.sin(X @ normal_draws(16, 2)[:p].T * 3)


def one_factor(p, strength):
    loadings = strength**0.5 * (-1.0) ** torch.arange(p, dtype=torch.float64)
    return loadings.outer(loadings) + (1 - strength) * torch.eye(p, dtype=torch.float64)


def model_and_refit(kind):
    Y = outputs(3)
    noise = tensor([1e-8, 0.05, 0.005] if kind != "correlated" else [1e-8] * 3)
    covariance = one_factor(3, 0.0 if kind == "independent" else 0.8)
    if kind == "independent":
        model = ModelListGP(*(single(noise[i].item(), X, Y[:, [i]], 0.0, 1.0) for i in range(3)))
    else:
        model = coregionalised(Y, covariance, noise)
    return model, Refit(Y, covariance, noise)


KINDS = ["independent", "correlated", "correlated, with unequal noise"]


@pytest.mark.parametrize("batch", [CANDIDATES[6], BATCHES[0, :2]], ids=["q=1", "q=2"])
@pytest.mark.parametrize("kind", KINDS)
def test_bernoulli_and_volume_variance(kind, batch):
    model, refit = model_and_refit(kind)
    points = POINTS[(POINTS - batch[0]).norm(dim=-1).argsort()[:12]]
    means, covariance = refit.future(batch, points, 4096)
    blocks = covariance.view(12, 3, 12, 3).diagonal(0, 0, 2).permute(2, 0, 1)
    # Given the first two outputs, the third one's probability has a closed form.
    factors, draws = torch.linalg.cholesky(blocks), normal_draws(256, 2)

    def probability(mean, factor):
        first, second, third = (mean[:, i, None] + draws @ factor[i, :2] for i in range(3))
        chance = torch.special.ndtr((third + 0.3) / factor[2, 2])
        return (chance * ((first < 0.1) & (second > -0.1) & (second < 0.3))).mean(-1)

    p = torch.stack(list(map(probability, means.view(-1, 12, 3).unbind(1), factors, strict=True)))
    for criterion, exact in [(qLogBernoulliSUR, p.var(1).mean()), (qLogVolumeSUR, p.mean(0).var())]:
        found = build(criterion, model, REGION, points)(batch).exp()
        assert found.item() == pytest.approx(exact.item(), rel=0.03)


def vector_feasibility(mean, covariance, region, kappa):
    values = mean + normal_draws(2**16, len(mean)) @ torch.linalg.cholesky(covariance).T
    distance = torch.minimum((values - region.lower).abs(), (values - region.upper).abs())
    closeness = (kappa - (distance / covariance.diag().sqrt()).amin(-1)).relu().mean()
    return ((covariance.logdet() / (2 * len(mean))).exp() * closeness).item()


@pytest.mark.parametrize("strength", [0.0, 0.6, 0.999])
@pytest.mark.parametrize(("p", "tolerance"), [(2, 1e-3), (3, 0.015), (13, 0.015)])
def test_vector_expected_feasibility(p, tolerance, strength):
    covariance, noise = one_factor(p, strength), tensor([1e-8] * p)
    region = between([-0.1] + [-inf] * (p - 1), torch.linspace(0.05, 0.3, p))
    model = coregionalised(outputs(p), covariance, noise)
    found = build(LogVectorExpectedFeasibility, model, region, kappa=0.8)(CANDIDATES[-3:]).exp()
    for design, value in zip(CANDIDATES[-3:], found, strict=True):
        exact = vector_feasibility(*Refit(outputs(p), covariance, noise).today(design), region, 0.8)
        assert value.item() == pytest.approx(exact, rel=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", JOINT)
def test_gradient_matches_finite_differences(criterion, kind):
    value = build(criterion, model_and_refit(kind)[0], REGION, POINTS[:8], X_pending=BATCHES[1, :1])
    batch = CANDIDATES[6].clone().requires_grad_()
    assert torch.autograd.gradcheck(value, batch, eps=1e-7, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("region", [REGION, below([-20, 20, 20]), below([20, 20, 20])])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", JOINT)
def test_finite_on_the_data_and_far_from_every_face(criterion, kind, region):
    value = build(criterion, model_and_refit(kind)[0], region, torch.cat([POINTS[:20], X[:2]]))
    batch = torch.stack([X[0], X[1] + 1e-9, POINTS[0], POINTS[30]])[:, None].requires_grad_()
    values = value(batch)
    (gradient,) = torch.autograd.grad(values.sum(), batch)
    assert values.isfinite().all()
    assert gradient.isfinite().all()
    assert gradient[-1].abs().sum() > 0


@pytest.mark.parametrize("criterion", [qLogBernoulliSUR, qLogVolumeSUR])
def test_an_output_that_never_binds_changes_nothing(criterion):
    model = ModelListGP(single(), single(X=X, Y=1e9 * outputs(1), variance=1e18))
    both = build(criterion, model, below([10, 1e12]))(CANDIDATES)
    alone = build(criterion, single(), below(10))(CANDIDATES)
    torch.testing.assert_close(both, alone, rtol=0, atol=0.01)


@pytest.mark.parametrize("criterion", POINTWISE + LOOK_AHEAD)
def test_output_selects_one_models_limits(criterion):
    model, _ = model_and_refit("independent")
    chosen = build(criterion, model, REGION, output=1)(CANDIDATES)
    alone = build(criterion, model.models[1], between(-0.1, 0.3))(CANDIDATES)
    torch.testing.assert_close(chosen, alone, rtol=1e-6, atol=0.01)


@pytest.mark.parametrize("criterion", [c for c in POINTWISE + LOOK_AHEAD if c not in JOINT])
def test_one_output_criteria_refuse_several(criterion):
    with pytest.raises(ValueError, match=r"one output.*has 3.*output=i"):
        build(criterion, model_and_refit("independent")[0], REGION)


def test_a_region_of_other_size_than_the_model_is_refused():
    with pytest.raises(ValueError, match=r"(?s)(?=.*\b3\b)(?=.*\b1\b)"):
        build(LogExpectedFeasibility, model_and_refit("independent")[0], below(0))


def test_correlated_outputs_with_a_common_share_are_tabulated(monkeypatch):
    model, _ = model_and_refit("correlated")
    tabulated = build(qLogBernoulliSUR, model, ~REGION, POINTS[:50])
    monkeypatch.setattr(qLogBernoulliSUR, "_is_proportional", lambda *_: False)
    direct = build(qLogBernoulliSUR, model, REGION, POINTS[:50])
    assert tabulated.cost(1) < direct.cost(1) / 100
    torch.testing.assert_close(tabulated(BATCHES), direct(BATCHES), rtol=0, atol=5e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("criterion", JOINT)
def test_forward_never_waits_for_the_device(criterion, kind):
    value = build(criterion, model_and_refit(kind)[0], REGION, POINTS[:8], X_pending=BATCHES[0])
    with DeviceRules():
        assert value(CANDIDATES[:2]).isfinite().all()


def test_pending_points_condition_the_vector_criterion():
    model, refit = model_and_refit("correlated, with unequal noise")
    design, pending = CANDIDATES[6], CANDIDATES[6] + 0.02
    mean, covariance = refit.today(design)[0], refit.future(pending, design, 1)[1]
    found = build(LogVectorExpectedFeasibility, model, REGION, X_pending=pending)(design).exp()
    assert found.item() == pytest.approx(vector_feasibility(mean, covariance, REGION, 1), rel=0.015)


@pytest.mark.parametrize("criterion", [qLogBernoulliSUR, qLogVolumeSUR])
def test_the_stand_in_shortlists_the_best_candidate(criterion):
    value = build(criterion, model_and_refit("correlated, with unequal noise")[0], REGION)
    candidates = POINTS[:32, None]
    assert value(candidates).argmax() in value.stand_in()(candidates).topk(4).indices


@pytest.mark.parametrize("pending", [0, 2])
def test_idle_outputs_are_dropped_and_change_nothing(monkeypatch, pending):
    Y = outputs(4)
    model = ModelListGP(*(single(1e-8, X, Y[:, [i]], 0.0, 1.0) for i in range(4)))
    region = between([-9, -0.1, -inf, -inf], [9, 0.3, 12, 0.1])
    options = {"X_pending": BATCHES[0, :pending]}
    lean = build(qLogBernoulliSUR, model, region, **options)
    monkeypatch.setattr(qLogBernoulliSUR, "_drop_idle_outputs", lambda self: None)
    whole = build(qLogBernoulliSUR, model, region, **options)
    assert (lean.margin.mean.shape[1], whole.margin.mean.shape[1]) == (2, 4)
    torch.testing.assert_close(lean(CANDIDATES), whole(CANDIDATES))
