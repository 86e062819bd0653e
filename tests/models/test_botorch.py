"""Our models in a plain BoTorch loop."""

import copy
import pickle
from functools import cache

import pytest
import torch
from botorch import acquisition
from botorch.acquisition.objective import LinearMCObjective, ScalarizedPosteriorTransform
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from torch.testing import assert_close

from botorch_feasible.inference.stock import read_model
from botorch_feasible.models import LinkedGPs, Surrogate
from tests.models.samples import columns, design, kink, normal, ripple, wave

X, TEST, NEW = design(12), design(4, seed=1), design(3, seed=2)
Y = columns(wave(X), 10 * (ripple(X) - wave(X)))
BOUNDS = X.new_tensor([[0, 0], [1, 1]])
KINDS = ["single", "noisy", "independent", "icm", "lmc", "linked"]


@cache
def fitted(kind):
    if kind in ("single", "noisy"):
        return Surrogate("matern52").fit(X, wave(X), 0.01 if kind == "noisy" else None)
    if kind == "linked":
        parts = [fitted("single"), Surrogate("matern32").fit(X, kink(X))]
        mixing = X.new_tensor([[1, 0], [-2, 3]])
        return LinkedGPs(X, columns(wave(X), kink(X)) @ mixing.T, parts, mixing)
    return Surrogate("matern52", outputs=kind).fit(X, Y)


@pytest.fixture(params=KINDS)
def model(request):
    return copy.deepcopy(fitted(request.param))


def moments(posterior):
    return posterior.mean, posterior.distribution.covariance_matrix


def sampler(count):
    return SobolQMCNormalSampler(torch.Size([count]), seed=0)


def test_the_forms_of_the_posterior_agree(model):
    p, batch = model.num_outputs, design(24, seed=3).view(2, 3, 4, 2)
    posterior = model.posterior(batch)
    mean, covariance = moments(posterior)
    assert mean.shape == posterior.variance.shape == (2, 3, 4, p)
    assert_close(posterior.variance.flatten(-2), covariance.diagonal(dim1=-2, dim2=-1))
    assert_close(moments(model.posterior(batch[1, 2])), (mean[1, 2], covariance[1, 2]))

    last = mean[..., -1:], covariance[..., p - 1 :: p, p - 1 :: p]
    assert_close(moments(model.posterior(batch, output_indices=[p - 1])), last)
    assert_close(moments(model.subset_output([p - 1]).posterior(batch)), last)
    backwards = model.subset_output(list(range(p))[::-1])
    assert_close(read_model(backwards).mean(batch), mean.flip(-1))

    noisy = model.posterior(batch, observation_noise=torch.full_like(mean, 0.5))
    assert_close(noisy.variance, posterior.variance + 0.5)
    assert_close(moments(noisy)[1], covariance + 0.5 * torch.eye(4 * p))

    total = model.posterior(batch, posterior_transform=ScalarizedPosteriorTransform(X.new_ones(p)))
    blocks = covariance.view(2, 3, 4, p, 4, p).sum((-1, -3))
    assert_close(moments(total), (mean.sum(-1, keepdim=True), blocks))


def test_samples_have_the_posteriors_law(model):
    posterior = model.posterior(TEST)
    sd = posterior.variance.sqrt().flatten()
    scores = (sampler(2048)(posterior) - posterior.mean).flatten(1) / sd
    expected = moments(posterior)[1] / sd / sd[:, None]
    assert_close(scores.T @ scores / len(scores), expected, rtol=0, atol=0.02)


def conditional(model, values):
    """The law at TEST given `... x 3 x p` values at NEW, from the joint posterior."""
    mean, joint = moments(model.posterior(torch.cat([NEW, TEST])))
    seen = moments(model.posterior(NEW, observation_noise=True))[1]
    size = len(seen)
    weights = torch.linalg.solve(seen, joint[:size, size:])
    update = ((values - mean[:3]).flatten(-2) @ weights).unflatten(-1, (4, -1))
    covariance = joint[size:, size:] - joint[size:, :size] @ weights
    return mean[3:] + update, covariance.expand(*values.shape[:-2], -1, -1)


@pytest.mark.parametrize("batch", [(), (5,)])
def test_conditioning_is_gaussian_conditioning(model, batch):
    values = model.posterior(NEW).mean + 0.1 * normal(*batch, 3, model.num_outputs)
    at_once = model.condition_on_observations(NEW, values)
    in_turn = model.condition_on_observations(NEW[:1], values[..., :1, :])
    in_turn = in_turn.condition_on_observations(NEW[1:], values[..., 1:, :])
    for updated in (at_once, in_turn):
        assert updated.batch_shape == batch
        posterior = updated.posterior(TEST)
        assert_close(moments(posterior), conditional(model, values), rtol=1e-5, atol=1e-6)
        assert_close(posterior.variance.flatten(-2), moments(posterior)[1].diagonal(0, -2, -1))
    if batch:
        with pytest.raises(TypeError, match="batched"):
            read_model(at_once)
    else:
        assert_close(read_model(at_once).mean(TEST), at_once.posterior(TEST).mean)


@pytest.mark.parametrize("kind", ["independent", "lmc"])
def test_conditioning_takes_the_noise_that_it_is_given(kind):
    model, noise = fitted(kind), X.new_tensor([[0.01, 3.0]])
    before = moments(model.posterior(NEW[:1]))[1]
    after = model.condition_on_observations(NEW[:1], Y[:1], noise=noise).posterior(NEW[:1])
    assert_close(moments(after)[1], (before.inverse() + (1 / noise[0]).diag()).inverse())


def test_conditioning_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match="noise"):
        fitted("icm").condition_on_observations(NEW, Y[:3], noise=Y[:3].abs())
    with pytest.raises(ValueError, match="observed together"):
        fitted("icm").subset_output([1]).condition_on_observations(NEW, Y[:3, 1:])
    with pytest.raises(ValueError, match="rows"):
        fitted("icm").condition_on_observations(NEW, Y)


def test_integrated_variance_runs_on_fantasies(model):
    p = model.num_outputs
    total = ScalarizedPosteriorTransform(X.new_ones(p)) if p > 1 else None
    criterion = acquisition.qNegIntegratedPosteriorVariance(model, TEST, sampler(1), total)
    covariance = conditional(model, X.new_zeros(3, p))[1].view(4, p, 4, p).sum((1, 3))
    values = criterion(torch.stack([NEW, NEW.flip(0)]))
    assert_close(values.flatten(), -covariance.diagonal().mean().expand(2))
    candidates = NEW[None].clone().requires_grad_()
    assert torch.autograd.gradcheck(criterion, candidates, eps=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("single", lambda m: acquisition.LogExpectedImprovement(m, wave(X).max())),
        ("noisy", lambda m: acquisition.qLogNoisyExpectedImprovement(m, X, sampler(16))),
        ("single", lambda m: acquisition.qKnowledgeGradient(m, 4, sampler(4))),
        (
            "icm",
            lambda m: acquisition.qLogNoisyExpectedImprovement(
                m, X, sampler(16), LinearMCObjective(X.new_tensor([1, 0]))
            ),
        ),
    ],
)
def test_stock_criteria_find_high_ground(kind, make):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        criterion = make(fitted(kind))
        best, value = optimize_acqf(criterion, BOUNDS, 1, 2, 32, options={"maxiter": 20})
    assert value.isfinite()
    assert wave(best) > wave(X).median()


def test_copies_predict_the_same(model):
    expected = moments(model.posterior(TEST))
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(moments(other.posterior(TEST)), expected, rtol=0, atol=0)
        assert_close(moments(other.train().to(torch.float32).posterior(TEST)), expected)


@pytest.mark.parametrize("outputs", ["independent", "icm", "lmc"])
def test_a_loaded_state_replaces_the_cached_factor(outputs):
    surrogate = Surrogate("matern52", outputs=outputs, warp=False)
    model, other = surrogate.fit(X, Y.flip(0)), surrogate.fit(X, Y)
    model.posterior(TEST)
    model.load_state_dict(other.state_dict())
    assert_close(moments(model.posterior(TEST)), moments(other.posterior(TEST)))


def test_variances_at_many_points_need_no_square_matrix():
    points = normal(100_000, 2).sigmoid()
    variance = fitted("icm").posterior(points).variance
    assert_close(variance[:3], fitted("icm").posterior(points[:3]).variance)


@pytest.mark.cuda
def test_cuda_agrees_with_cpu(model):
    expected = moments(model.posterior(TEST))
    assert_close(moments(model.to("cuda").posterior(TEST.cuda())), expected, check_device=False)
