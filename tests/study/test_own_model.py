"""A study on a user's own BoTorch model."""

import pickle

import pytest
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import KroneckerMultiTaskGP, SingleTaskGP
from botorch.models.deterministic import GenericDeterministicModel
from botorch.models.transforms import Normalize
from gpytorch.kernels import RQKernel, ScaleKernel
from gpytorch.mlls import ExactMarginalLogLikelihood

from botorch_feasible import Estimate, Study
from botorch_feasible.inference.stock import UnsupportedModelError
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from tests.inference.stock_models import Custom
from tests.strategies.toys import PROBLEMS, advance, simulate

pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.BotorchWarning")
GRID = 2 * Stream(CPU, 0).sobol(2048, 2) - 1


def trained(model):
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def rational_quadratic(X, Y, Yvar):
    kernel = ScaleKernel(RQKernel(ard_num_dims=X.shape[1]))
    return trained(
        SingleTaskGP(X, Y, Yvar, covar_module=kernel, input_transform=Normalize(X.shape[1]))
    )


def truth(kind):
    problem = PROBLEMS[kind]
    if kind == "feasible":
        return simulate(problem, GRID)[:, 0] <= 0.5
    values = problem.uncertainty.nodes(128, CPU).values
    y = simulate(problem, problem.combine(GRID[:, None], values).flatten(0, 1)).view(len(GRID), -1)
    return y.mean(-1) <= 0.6 if kind == "mean" else (y > 0.6).double().mean(-1) <= 0.2


@pytest.mark.parametrize("kind", ["feasible", "quantile", "mean"])
def test_it_converges_on_every_kind_of_set(kind):
    problem = PROBLEMS[kind]
    study = Study(problem, surrogate=rational_quadratic, seed=0)

    def simulator(*parts):
        return simulate(problem, torch.cat([torch.as_tensor(part) for part in parts])[None])

    estimate = study.run(simulator, 60, batch_size=4, progress=False)
    assert study.stop_reason == "converged"
    assert (estimate.contains(GRID) != truth(kind)).sum() < 0.04 * truth(kind).sum()
    assert pickle.loads(pickle.dumps(estimate)).volume == estimate.volume


def test_it_gets_the_results_alone_and_its_model_is_kept():
    calls = []

    def fit(X, Y, Yvar):
        calls.append((X, Y, Yvar, SingleTaskGP(X, Y)))
        return calls[-1][-1]

    study = Study(PROBLEMS["two outputs"], surrogate=fit)
    study.tell([[0, 0], [1, 0], [0, 1]], [[1, 2], [torch.nan, 0], [3, 4]])
    assert study.model is calls[0][-1]
    assert (calls[0][0].tolist(), calls[0][1].tolist()) == ([[0, 0], [0, 1]], [[1, 2], [3, 4]])
    assert (calls[0][0].dtype, calls[0][2]) == (torch.float64, None)
    study.tell([1, 1], [5, 6], 0.5)
    assert study.model is calls[1][-1]
    assert calls[1][2].nan_to_num(-1).tolist() == [[-1, -1], [-1, -1], [0.5, 0.5]]


def test_a_model_that_is_too_sure_is_widened():
    def too_sure(X, Y, Yvar):
        model = SingleTaskGP(X, Y)
        model.covar_module.lengthscale = 30.0
        return model

    study = advance(Study(PROBLEMS["feasible"], surrogate=too_sure, seed=0), 6, 2)
    x = GRID[:256]
    ours, alone = (
        study.estimate().probability(x),
        Estimate(study.model, study.problem).probability(x),
    )
    assert (ours * (1 - ours)).mean() > 3 * (alone * (1 - alone)).mean()


@pytest.mark.parametrize(
    ("kind", "fit"),
    [
        ("feasible", lambda X, Y, Yvar: trained(Custom(X, Y))),
        ("two outputs", lambda X, Y, Yvar: KroneckerMultiTaskGP(X, Y)),  # which starts at random
    ],
)
def test_the_seed_repeats_it_and_no_global_state_changes(kind, fit, path):
    whole, state = Study(PROBLEMS[kind], surrogate=fit, seed=0), torch.get_rng_state()
    advance(whole, 3, 8)
    assert torch.equal(torch.get_rng_state(), state)
    with torch.random.fork_rng([]):
        torch.manual_seed(5)
        for _ in range(3):
            resumed = advance(Study(PROBLEMS[kind], surrogate=fit, seed=0, path=path), 1, 8)
    assert torch.equal(resumed.X, whole.X)


@pytest.mark.parametrize("surrogate", ["rbf", SingleTaskGP, lambda X, Y: None])
def test_what_cannot_fit_is_refused_before_any_call(surrogate):
    with pytest.raises(TypeError, match=r"fit\(X, Y, Yvar\)"):
        Study(PROBLEMS["feasible"], surrogate=surrogate)


@pytest.mark.parametrize(
    ("fit", "error", "message"),
    [
        (lambda X, Y, Yvar: None, TypeError, "must return a fitted BoTorch model"),
        (lambda X, Y, Yvar: SingleTaskGP(X[:, :1], Y), ValueError, "has 1 inputs"),
        (lambda X, Y, Yvar: GenericDeterministicModel(sum), UnsupportedModelError, "exact GP"),
    ],
)
def test_a_wrong_model_is_named_and_no_result_is_lost(fit, error, message):
    study = Study(PROBLEMS["feasible"], surrogate=fit, seed=0)
    with pytest.raises(error, match=message):
        study.run(lambda x: x.sum(), 20, progress=False)
    assert len(study.X) == 8
