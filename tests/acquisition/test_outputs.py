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
    means, covariance = refit.future(batch, points, 2048)
    blocks = covariance.view(12, 3, 12, 3).diagonal(0, 0, 2).permute(2, 0, 1)
    errors = torch.linalg.cholesky(blocks) @ normal_draws(2048, 3).T
    p = torch.stack(
        [
            ((REGION.lower <= values) & (values <= REGION.upper)).all(-1).double().mean(-1)
            for values in (
                mean[:, None] + error.T
                for mean, error in zip(means.view(-1, 12, 3).unbind(1), errors, strict=True)
            )
        ]
    )
    for criterion, exact in [(qLogBernoulliSUR, p.var(1).mean()), (qLogVolumeSUR, p.mean(0).var())]:
        found = build(criterion, model, REGION, points)(batch).exp()
        assert found.item() == pytest.approx(exact.item(), rel=0.03)


@pytest.mark.parametrize("strength", [0.0, 0.6, 0.999])
@pytest.mark.parametrize(("p", "tolerance"), [(2, 1e-3), (3, 0.015), (13, 0.015)])
def test_vector_expected_feasibility(p, tolerance, strength):
    covariance, noise = one_factor(p, strength), tensor([1e-8] * p)
    region = between([-0.1] + [-inf] * (p - 1), torch.linspace(0.05, 0.3, p))
    model = coregionalised(outputs(p), covariance, noise)
    found = build(LogVectorExpectedFeasibility, model, region, kappa=0.8)(CANDIDATES[-3:]).exp()
    draws = normal_draws(2**16, p)
    for design, value in zip(CANDIDATES[-3:], found, strict=True):
        mean, posterior = Refit(outputs(p), covariance, noise).today(design)
        values = mean + draws @ torch.linalg.cholesky(posterior).T
        distance = torch.minimum((values - region.lower).abs(), (values - region.upper).abs())
        closeness = (0.8 - (distance / posterior.diag().sqrt()).amin(-1)).relu().mean()
        exact = (posterior.logdet() / (2 * p)).exp() * closeness
        assert value.item() == pytest.approx(exact.item(), rel=tolerance)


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
