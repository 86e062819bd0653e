"""QSI-MEEM and QSI-SUR against their definitions, by refitting a plain GP to simulated results."""

import pytest
import torch
from botorch.acquisition.input_constructors import get_acqf_input_constructor
from botorch.models import ModelListGP, SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import MaternKernel, RBFKernel
from gpytorch.likelihoods import GaussianLikelihood
from scipy.stats import qmc

from botorch_feasible import FeasibleSet, QuantileSet, Scenarios, above, below, between
from botorch_feasible.acquisition import qLogMEEM, qLogQuantileSUR
from botorch_feasible.posterior import SetPosterior

BOTH = [qLogMEEM, qLogQuantileSUR]


def tensor(values):
    return torch.as_tensor(values, dtype=torch.float64)


X = tensor(qmc.Sobol(2, rng=3).random(8))
Y = torch.stack([(5 * X[:, 0]).sin() + X[:, 1], (3 * X.sum(-1)).cos()], -1)
POINTS = torch.linspace(0.02, 0.98, 16, dtype=torch.float64)[:, None]
NODES = tensor(qmc.Sobol(1, rng=4).random(16))
BATCH = tensor([[0.55, 0.8], [0.1, 0.7], [0.8, 0.35]])


def kernel(rough):
    """The RBF is a product over the two inputs; the radial Matern takes the general path."""
    module = (MaternKernel if rough else RBFKernel)().double()
    module.lengthscale = tensor(0.4 if rough else 0.3)
    return module


def model_of(outputs=1, noise=1e-8, rough=False):
    models = []
    for y in Y.T[:outputs]:
        likelihood = GaussianLikelihood(noise_constraint=GreaterThan(0.0))
        model = SingleTaskGP(
            X, y[:, None], likelihood=likelihood, covar_module=kernel(rough), outcome_transform=None
        )
        model.likelihood.noise = tensor(noise)
        models.append(model.eval())
    return models[0] if outputs == 1 else ModelListGP(*models)


class Definition:
    """Both criteria by Monte Carlo, with no code of the package but the region's `contains`."""

    def __init__(self, region, alpha=0.2, weighted=False, noise=1e-8, rough=False):
        self.region, self.alpha, self.noise, self.kernel = region, alpha, noise, kernel(rough)
        self.weights = (NODES[:, 0] + 0.1) ** 2 if weighted else torch.ones_like(NODES[:, 0])
        self.weights = self.weights / self.weights.sum()
        self.problem = QuantileSet({"x": (0, 1)}, Scenarios(NODES, self.weights), region, alpha)
        self.model = model_of(region.n_outputs, noise, rough)
        self.grid = torch.cartesian_prod(POINTS[:, 0], NODES[:, 0])
        self.Y = Y[:, : region.n_outputs]

    @torch.no_grad()
    def fit(self, inputs, values, at):
        gram = self.kernel(inputs).to_dense() + self.noise * torch.eye(len(inputs)).double()
        cross = self.kernel(inputs, at).to_dense()
        weights = torch.linalg.solve(gram, cross)
        return weights.T @ values, self.kernel(at).to_dense() - cross.T @ weights

    def normals(self, size, rows, seed):
        levels = qmc.Sobol(rows * self.Y.shape[1], rng=seed).random(size)
        return torch.special.ndtri(tensor(levels) + 1e-10).view(size, rows, -1)

    def refit(self, batch, size):
        mean, covariance = self.fit(X, self.Y, batch)
        root = torch.linalg.cholesky(covariance + self.noise * torch.eye(len(batch)).double())
        observed = mean + root @ self.normals(size, len(batch), 0)
        values = torch.cat([self.Y.expand(size, -1, -1), observed], 1)
        return self.fit(torch.cat([X, batch]), values, self.grid)

    def inside(self, outputs):
        failing = ~self.region.contains(outputs.unflatten(-2, (len(POINTS), -1)))
        return (failing.double() @ self.weights <= self.alpha + 1e-12).double()

    def probabilities(self, means, covariance, paths):
        blocks = covariance.view(16, 16, 16, 16).diagonal(0, 0, 2).permute(2, 0, 1)
        root = torch.linalg.cholesky(blocks + 1e-10 * torch.eye(16).double())
        errors = (root @ self.normals(paths, len(NODES), 1)[:, None]).flatten(1, 2)
        return torch.stack([self.inside(mean + errors).mean(0) for mean in means])

    def __call__(self, criterion, batch):
        if criterion is qLogMEEM:
            mean = self.fit(X, self.Y, self.grid)[0]
            return (self.inside(self.refit(batch, 8192)[0]) - self.inside(mean)).abs().mean()
        observations, paths = (128, 2048) if len(batch) == 1 else (512, 256)
        future = self.probabilities(*self.refit(batch, observations), paths)
        # Today's probability is the mean of the future ones; taking it so cancels most noise.
        today = future.mean(0)
        return (torch.minimum(today, 1 - today) - torch.minimum(future, 1 - future)).mean()


CASES = {
    "one face": {"region": below(0.9)},
    "general kernel": {"region": above(0.2), "rough": True},
    "noise": {"region": below(0.9), "noise": 0.05},
    "weighted nodes": {"region": below(0.9), "weighted": True},
    "alpha 0": {"region": below(1.0), "alpha": 0.0},
    "alpha 0.6": {"region": below(0.6), "alpha": 0.6},
    "band": {"region": between(-0.3, 1.1), "alpha": 0.3},
    "complement": {"region": ~between(0.0, 0.7), "alpha": 0.3},
    "complement, alpha 0": {"region": ~above(1.0), "alpha": 0.0},
    "two outputs": {"region": below([1.2, 0.1]), "alpha": 0.3},
    "two outputs, complement": {"region": ~between([0.2, -2], [2, -0.2]), "alpha": 0.4},
}


@pytest.mark.parametrize("criterion", BOTH)
@pytest.mark.parametrize("q", [1, 3])
@pytest.mark.parametrize("case", CASES)
def test_value_matches_a_refit(case, q, criterion):
    definition = Definition(**CASES[case])
    value = criterion(definition.model, definition.problem, POINTS)(BATCH[:q]).exp().item()
    # Both sides of QSI-SUR count paths: an error of 0.01 in one design's p moves it by 6e-4.
    tolerance = {"rel": 0.1, "abs": 6e-4}
    if criterion is qLogMEEM:
        tolerance = {"rel": 0.002 if q * definition.Y.shape[1] == 1 else 0.035}
    assert value == pytest.approx(definition(criterion, BATCH[:q]).item(), **tolerance)


def build(criterion, case="one face", **options):
    definition = Definition(**CASES[case])
    return criterion(definition.model, definition.problem, POINTS, **options)


@pytest.mark.parametrize("criterion", BOTH)
def test_pending_points_join_the_batch(criterion):
    pending = build(criterion, X_pending=BATCH[1:])(BATCH[:1])
    assert pending.item() == pytest.approx(build(criterion)(BATCH).item())


@pytest.mark.parametrize("criterion", BOTH)
def test_a_value_does_not_depend_on_the_other_candidates(criterion):
    acquisition, candidates = build(criterion), tensor(qmc.Sobol(2, rng=0).random(8))[:, None]
    alone = torch.cat([acquisition(candidate) for candidate in candidates])
    assert torch.allclose(acquisition(candidates), alone)


@pytest.mark.parametrize("criterion", BOTH)
@pytest.mark.parametrize("q", [1, 2])
@pytest.mark.parametrize("case", ["one face", "general kernel", "two outputs"])
def test_gradient_matches_finite_differences(case, q, criterion):
    batch = BATCH[:q].clone().requires_grad_()
    acquisition, step = build(criterion, case), 1e-7 * BATCH.flip(0)[:q]
    (gradient,) = torch.autograd.grad(acquisition(batch).sum(), batch)
    with torch.no_grad():
        change = (acquisition(batch + step) - acquisition(batch - step)) / 2
    assert (gradient * step).sum().item() == pytest.approx(change.item(), rel=5e-3)


@pytest.mark.parametrize("criterion", BOTH)
@pytest.mark.parametrize("threshold", [0.9, 40.0, -40.0])
def test_finite_on_training_points_repeats_and_far_from_the_threshold(criterion, threshold):
    definition = Definition(below(threshold))
    acquisition = criterion(definition.model, definition.problem, POINTS)
    for batch in (X[:1], X[:1] + 1e-9, BATCH[[0, 0]], X[:2], BATCH[:1] + 100):
        batch = batch.clone().requires_grad_()
        value = acquisition(batch)
        assert value.isfinite().all()
        assert torch.autograd.grad(value.sum(), batch)[0].isfinite().all()
    assert acquisition(BATCH[:1]) > acquisition(X[:1])


@pytest.mark.parametrize("threshold", [0.9, 20.0])
def test_one_scenario_gives_the_closed_form_even_in_the_tail(threshold):
    problem = QuantileSet({"x": (0, 1)}, Scenarios([[0.4]]), below(threshold), 0)
    joint, points = problem.joint(), torch.cat([POINTS, torch.full_like(POINTS, 0.4)], -1)
    value = qLogMEEM(model_of(), problem, POINTS)(BATCH[:2])
    assert value.item() == pytest.approx(qLogMEEM(model_of(), joint, points)(BATCH[:2]).item())


def test_dropping_settled_nodes_keeps_the_value():
    definition = Definition(below(0.9))
    definition.kernel.lengthscale = definition.model.covar_module.lengthscale = tensor(0.9)
    criterion = qLogMEEM(definition.model, definition.problem, POINTS)
    assert criterion.nodes.index.shape[1] < len(NODES)
    expected = definition(qLogMEEM, BATCH[:1]).item()
    assert criterion(BATCH[:1]).exp().item() == pytest.approx(expected, rel=0.02)


def test_the_linearised_form_is_the_closed_form_on_the_margin():
    definition = Definition(below(0.9))
    margin = SetPosterior.of(definition.model, definition.problem).margin(POINTS)
    h, r = (margin.mean / margin.sd).abs(), margin.explained(BATCH[None])[0].sqrt()
    value = qLogMEEM(definition.model, definition.problem, POINTS, exact=False)(BATCH)
    assert value.exp().item() == pytest.approx(torch.special.ndtr(-h / r).mean().item())


@pytest.mark.parametrize("criterion", BOTH)
def test_optimize_acqf_improves_on_its_raw_samples(criterion):
    definition = Definition(below(0.9))
    inputs = get_acqf_input_constructor(criterion)(
        model=definition.model, problem=definition.problem, points=POINTS[::2]
    )
    acquisition, start = criterion(**inputs), BATCH[None, 2:]
    bounds = definition.problem.input_bounds
    best, value = optimize_acqf(
        acquisition,
        bounds,
        1,
        1,
        batch_initial_conditions=start,
        retry_on_optimization_warning=False,
    )
    assert value > acquisition(start) + 0.1
    assert value.item() == pytest.approx(acquisition(best).item())


@pytest.mark.parametrize("criterion", BOTH)
def test_draws_its_own_points(criterion):
    definition = Definition(below(0.9))
    even = torch.linspace(0, 1, 200, dtype=torch.float64)[:, None]
    own, given = (criterion(definition.model, definition.problem, p) for p in (None, even))
    assert own(BATCH[:1]).item() == pytest.approx(given(BATCH[:1]).item(), abs=0.3)


def test_refusals_say_why():
    with pytest.raises(TypeError, match="must be a QuantileSet"):
        qLogQuantileSUR(model_of(), FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0)))
    with pytest.raises(ValueError, match="the problem has 5"):
        qLogQuantileSUR(model_of(), QuantileSet({"x": (0, 1)}, Scenarios(NODES), below([0] * 5), 0))
    with pytest.raises(TypeError, match="exact must be"):
        build(qLogMEEM, exact="no")
