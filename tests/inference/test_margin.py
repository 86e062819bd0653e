"""The margin against a model's own posterior, and against models that were told more."""

import pytest
import torch
from botorch.models import SingleTaskGP
from scipy import stats
from torch.testing import assert_close

from botorch_feasible.models import Surrogate
from botorch_feasible.posterior import SetPosterior, grid
from botorch_feasible.problems import FeasibleSet, MeanSet, QuantileSet, Scenarios, below, between
from tests.inference.stock_models import BOX, YS, X, Y, build, joint_covariance, law, uniform
from tests.models.samples import normal

DESIGNS = 0.1 + 0.9 * uniform(6, 1, seed=1)
NODES, WEIGHTS = 0.1 + 0.9 * uniform(20, 2, seed=2), (2 * uniform(20, seed=3)).softmax(0)
BATCHES = 0.1 + 0.9 * uniform(2, 3, 3, seed=4)
LIMITS = [10.0, -4.6, 2.0]
STOCK = ["default", "product", "ignored column", "warp", "sum", "linear mean", "outputs"]
STOCK += ["tasks", "tasks, some", "kronecker, transformed"]
OURS = ["independent", "icm", "lmc"]
pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.InputDataWarning")


@pytest.fixture(scope="module", params=STOCK + OURS)
def model(request):
    if request.param in STOCK:
        return build(request.param)
    return Surrogate("matern32", "product", outputs=request.param).fit(X, YS + 0.05 * normal(14, 3))


def problem(kind, model, **options):
    region = below(LIMITS[: model.num_outputs])
    return kind(BOX[:, :1], Scenarios(NODES, WEIGHTS), region, **options)


def on_nodes(designs=DESIGNS):
    pairs = designs.repeat_interleave(len(NODES), dim=0), NODES.repeat(len(designs), 1)
    return torch.cat(pairs, dim=-1)


def assert_law(margin, model, points, sums):
    """The margin fluctuates as the `N x k x M x p` `sums` of the model's outputs at M points."""
    sums, count = sums.flatten(2).flatten(0, 1), len(points) * model.num_outputs
    shape = margin.mean.shape
    for batch, rho, explained in zip(
        BATCHES, margin.rho(BATCHES), margin.explained(BATCHES), strict=True
    ):
        joint = law(model, torch.cat([points, batch]))[1].flatten(2).flatten(0, 1)
        covariance, cross = sums @ joint[:count, :count] @ sums.T, sums @ joint[:count, count:]
        observed = law(model, batch, noisy=True)[1].flatten(2).flatten(0, 1)
        sd = covariance.diagonal().sqrt()
        shares = cross @ torch.linalg.solve(observed, cross.T) / sd / sd[:, None]
        assert_close(rho.flatten(0, 1) @ rho.flatten(0, 1).T, shares, rtol=0, atol=1e-5)
        assert_close(explained, shares.diagonal().view(shape), rtol=0, atol=1e-5)
    assert_close(margin.sd, sd.view(shape), rtol=1e-5, atol=0)
    correlation = covariance / sd / sd[:, None]
    ours = joint_covariance(margin).flatten(2).flatten(0, 1) / sd / sd[:, None]
    assert_close(ours, correlation, rtol=0, atol=1e-5)
    own = correlation.view(*shape, *shape).diagonal(dim1=0, dim2=2).movedim(-1, 0)
    given = torch.eye(shape[1]).to(own) if margin.correlation is None else margin.correlation
    assert_close(given.expand_as(own), own, rtol=0, atol=1e-5)


def per_design(coefficients):
    """`N x k x (N M) x p` sums, from each design's own `N x k x M x p`."""
    identity = torch.eye(len(coefficients), dtype=torch.float64)
    return torch.einsum("ij,ikmp->ikjmp", identity, coefficients).flatten(2, 3)


def test_a_feasible_sets_margin_is_the_model(model):
    points, p = on_nodes()[::17], model.num_outputs
    margin = SetPosterior.of(model, FeasibleSet(BOX, below(LIMITS[:p]))).margin(points)
    assert_close(margin.mean, law(model, points)[0])
    identity = torch.eye(p, dtype=torch.float64)[:, None].expand(len(points), -1, -1, -1)
    assert_law(margin, model, points, per_design(identity))


def test_a_mean_sets_margin_is_the_weighted_average(model):
    margin, p = SetPosterior.of(model, problem(MeanSet, model)).margin(DESIGNS), model.num_outputs
    assert_close(margin.mean, WEIGHTS @ law(model, on_nodes())[0].view(6, -1, p))
    average = torch.eye(p, dtype=torch.float64)[:, None] * WEIGHTS[:, None]
    assert_law(margin, model, on_nodes(), per_design(average.expand(6, -1, -1, -1)))


@pytest.mark.parametrize("alpha", [0.12, 0.5])
def test_a_quantile_sets_margin_is_the_quantile_with_the_error_of_nearby_nodes(model, alpha):
    posterior, p = (
        SetPosterior.of(model, problem(QuantileSet, model, alpha=alpha)),
        model.num_outputs,
    )
    margin = posterior.margin(DESIGNS)
    means = law(model, on_nodes())[0].view(6, -1, p)
    violation, face = ((means - means.new_tensor(LIMITS[:p])) * posterior.faces.scales).max(-1)
    above = ((violation[:, None] > violation[..., None]) * WEIGHTS).sum(-1)
    assert_close(posterior.value(DESIGNS), violation.masked_fill(above > alpha, torch.inf).amin(-1))
    # The margin is the violation of a node on the same side: the quantile's, or its rival.
    assert torch.equal(margin.mean[:, 0] <= 0, posterior.contains(DESIGNS))
    assert torch.isclose(violation, margin.mean).any(-1).all()
    assert torch.equal(posterior.contains(DESIGNS), (violation > 0).double() @ WEIGHTS <= alpha)

    index, _, shares, _ = posterior.deciding_nodes(DESIGNS)
    rows = torch.cdist(posterior.nodes.values, NODES).argmin(-1)[index]
    shares = torch.zeros_like(violation).scatter_add(1, rows, shares)
    assert_close(shares.sum(-1), shares.new_ones(6))
    slopes = torch.nn.functional.one_hot(face, p) * posterior.faces.scales
    assert_law(margin, model, on_nodes(), per_design((shares[..., None] * slopes)[:, None]))


def test_a_part_of_a_margin_is_the_margin_of_those_designs(model):
    posterior, index = (
        SetPosterior.of(model, problem(QuantileSet, model, alpha=0.3)),
        torch.tensor([4, 1]),
    )
    assert_close(
        summary(posterior.margin(DESIGNS)[index]), summary(posterior.margin(DESIGNS[index]))
    )


def summary(margin):
    return margin.mean, margin.sd, margin.rho(BATCHES), joint_covariance(margin)


@pytest.mark.parametrize("kind", [MeanSet, QuantileSet])
@pytest.mark.parametrize("name", ["warp", "product", "kronecker", "anova", "matern52"])
def test_the_one_product_path_is_the_general_one(kind, name, monkeypatch):
    ours = name in ("anova", "matern52")
    model = Surrogate(name, "product").fit(X, Y, 1.0) if ours else build(name)
    sets = problem(kind, model, **({"alpha": 0.3} if kind is QuantileSet else {}))
    fast = SetPosterior.of(model, sets)
    monkeypatch.setattr(grid, "is_separable", lambda *_: False)
    general = SetPosterior.of(model, sets)
    assert (type(fast.grid), type(general.grid)) == (grid.SplitGrid, grid.Grid)
    assert_close(summary(fast.margin(DESIGNS)), summary(general.margin(DESIGNS)))


@pytest.mark.parametrize("count", [1, 3])
def test_a_refitted_model_moves_as_rho_says(count):
    model, batch, Z = build("unscaled"), BATCHES[0, :count], normal(count)
    sets = problem(MeanSet, model)
    today = SetPosterior.of(model, sets).margin(DESIGNS)
    mean, covariance = law(model, batch, noisy=True)
    told = mean + (torch.linalg.cholesky(covariance[:, 0, :, 0]) @ Z)[:, None]
    parts = {name: getattr(model, name) for name in ("likelihood", "covar_module", "mean_module")}
    refitted = SingleTaskGP(
        torch.cat([X, batch]), torch.cat([Y, told]), outcome_transform=None, **parts
    )
    future = SetPosterior.of(refitted, sets).margin(DESIGNS)
    assert_close(future.mean, today.mean + today.sd * (today.rho(batch[None])[0] @ Z))
    assert_close(future.sd**2, today.sd**2 * (1 - today.explained(batch[None])[0]))


def test_a_mean_under_a_continuous_law_agrees_with_monte_carlo():
    model, laws = build("default"), {"a": stats.beta(2, 3), "b": stats.uniform(0.2, 0.6)}
    posterior = SetPosterior.of(model, MeanSet(BOX[:, :1], laws, between(-5.0, 3.0)))
    margin, levels = posterior.margin(DESIGNS[:3]), stats.qmc.Sobol(2, rng=0).random(512).T
    values = [torch.tensor(each.ppf(u)) for each, u in zip(laws.values(), levels, strict=True)]
    for i, design in enumerate(DESIGNS[:3]):
        mean, covariance = law(model, torch.stack([design.expand(512), *values], dim=-1))
        root = torch.linalg.cholesky(covariance[:, 0, :, 0] + 1e-8 * torch.eye(512))
        averages = (mean + root @ normal(512, 4000)).mean(0)
        assert abs(margin.mean[i] - averages.mean()) < 0.08 * averages.std()
        assert margin.sd[i].item() == pytest.approx(averages.std().item(), rel=0.05)
        share = ((averages >= -5) & (averages <= 3)).double().mean()
        assert posterior.probability(design[None]).item() == pytest.approx(share.item(), abs=0.03)
