"""Each look-ahead criterion against quasi-Monte Carlo of its definition, with a refitted GP."""

from functools import cache

import pytest
import torch
from torch.special import entr, ndtr

from botorch_feasible import acquisition
from botorch_feasible.problems import below, between
from tests.acquisition.models import (
    BATCHES,
    CANDIDATES,
    CLEAN,
    LOOK_AHEAD,
    POINTS,
    POINTWISE,
    Refit,
    Y,
    build,
    single,
)
from tests.numerics.definitions import tensor

REGIONS = {"face": below(10), "narrow band": between(9, 12), "outside a band": ~between(5, 30)}
KAPPA, EPSILON, LEVEL = 1.5, 3.0, 0.3
OPTIONS = {
    acquisition.qLogBichonSUR: {"kappa": KAPPA},
    acquisition.qLogTargetedIMSE: {"epsilon": EPSILON},
    acquisition.qVorobevSUR: {"level": LEVEL},
}
# Designs beside the candidates, whose verdicts one observation can overturn on a narrow band too.
DESIGNS = torch.cat([POINTS[:40], CANDIDATES[4] + 0.004, BATCHES[0] + 0.004])
WEIGHTS = torch.linspace(0, 2, len(DESIGNS), dtype=torch.float64)


def density(x):
    return (-x.square() / 2).exp() / (2 * torch.pi) ** 0.5


def measures(mean, sd, today_mean, today_sd, region):
    """What each criterion reduces."""

    def partial_moment(x):
        return x * ndtr(x) + density(x)

    def verdict(mean):
        return (region.lower <= mean) & (mean <= region.upper)

    p = ndtr((region.upper - mean) / sd) - ndtr((region.lower - mean) / sd)
    p = (1 - p if region.complement else p).clamp(0, 1)
    faces = [face for face in (region.lower, region.upper) if face.isfinite()]
    bichon = sum(
        factor * partial_moment((face - mean) / sd + shift)
        for face in faces
        for factor, shift in [(1, -KAPPA), (-2, 0), (1, KAPPA)]
    )
    spread = (today_sd**2 + EPSILON**2).sqrt()
    target = sum(density((face - today_mean) / spread) / spread for face in faces)
    sums = {
        acquisition.qLogBernoulliSUR: p * (1 - p),
        acquisition.qLogMisclassificationSUR: torch.minimum(p, 1 - p),
        acquisition.qLogEntropySUR: entr(p) + entr(1 - p),
        acquisition.qLogBichonSUR: sd * bichon,
        acquisition.qLogTargetedIMSE: sd**2 * target,
        acquisition.qLogIMSE: sd**2,
        acquisition.qVorobevSUR: torch.where(p > LEVEL, 1 - p, p),
        acquisition.qLogMEEM: -(verdict(mean) != verdict(today_mean)).double(),
    }
    found = {criterion: (terms @ WEIGHTS).mean() for criterion, terms in sums.items()}
    return found | {acquisition.qLogVolumeSUR: -(p @ WEIGHTS).var(correction=0)}


@cache
def today_and_future(name, q, noise):
    refit = Refit(Y, tensor([[2500.0]]), tensor([noise]), 55.0)
    batch = CANDIDATES[4] if q == 1 else BATCHES[0]
    laws = refit.today(DESIGNS), refit.future(batch, DESIGNS, 2**15)
    today, future = ((mean, covariance.diag().sqrt()) for mean, covariance in laws)
    return batch, measures(*today, *today, REGIONS[name]), measures(*future, *today, REGIONS[name])


@pytest.mark.parametrize("noise", [CLEAN, 2.0])
@pytest.mark.parametrize("q", [1, 3])
@pytest.mark.parametrize("name", REGIONS)
@pytest.mark.parametrize("criterion", LOOK_AHEAD)
def test_look_ahead(criterion, name, q, noise):
    batch, today, future = today_and_future(name, q, noise)
    options = OPTIONS.get(criterion, {})
    value = build(criterion, single(noise), REGIONS[name], DESIGNS, weights=WEIGHTS, **options)
    found = value(batch) * today[criterion] if "level" in options else value(batch).exp()
    exact = today[criterion] - future[criterion]
    assert found.item() == pytest.approx(exact.item(), rel=0.02, abs=1e-4)


@pytest.mark.parametrize("name", REGIONS)
def test_pointwise(name):
    region = REGIONS[name]
    mean, covariance = Refit(Y, tensor([[2500.0]]), tensor([2.0]), 55.0).today(CANDIDATES[:, 0])
    sd = covariance.diag().sqrt()
    values = mean + sd * torch.special.ndtri((torch.arange(2**17).double()[:, None] + 0.5) / 2**17)
    faces = torch.stack([face for face in (region.lower, region.upper) if face.isfinite()])
    distances = (values - faces.unsqueeze(-1)).abs()
    p = ((region.lower <= values) & (values <= region.upper)).double().mean(0)
    spread = (sd**2 + EPSILON**2).sqrt()
    definitions = [
        ({"kappa": KAPPA}, (KAPPA * sd - distances).relu().sum(0).mean(0)),
        ({"kappa": KAPPA}, ((KAPPA * sd) ** 2 - distances**2).relu().sum(0).mean(0)),
        ({}, torch.minimum(p, 1 - p)),
        ({"epsilon": EPSILON}, (sd**2 * density((faces - mean) / spread) / spread).sum(0)),
        ({"kappa": KAPPA}, (KAPPA * sd - distances.amin(0)).relu().mean(0)),
    ]
    for criterion, (options, exact) in zip(POINTWISE, definitions, strict=True):
        found = build(criterion, single(2.0), region, **options)(CANDIDATES).exp()
        torch.testing.assert_close(found, exact, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", REGIONS)
@pytest.mark.parametrize("criterion", POINTWISE + LOOK_AHEAD)
def test_gradient_matches_finite_differences(criterion, name):
    batch = (CANDIDATES[3:5] if criterion in POINTWISE else BATCHES[:1, :2]).clone()
    value = build(criterion, single(), REGIONS[name], DESIGNS, X_pending=CANDIDATES[0])
    assert torch.autograd.gradcheck(value, batch.requires_grad_(), atol=1e-4, rtol=1e-3)
