import copy

import pytest
import torch
from botorch.models import ModelList, ModelListGP, SingleTaskGP, SingleTaskVariationalGP
from botorch.models.deterministic import GenericDeterministicModel
from botorch.models.fully_bayesian import SaasFullyBayesianSingleTaskGP
from botorch.models.transforms import Normalize, Power
from botorch.models.transforms.input import InputPerturbation
from gpytorch import kernels
from gpytorch.likelihoods import GaussianLikelihood, StudentTLikelihood
from torch.testing import assert_close

from botorch_feasible.inference.stock import read_model
from botorch_feasible.models import Surrogate
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import FeasibleSet, below
from tests.inference.stock_models import (
    BOX,
    BUILDERS,
    YS,
    X,
    Y,
    build,
    joint_covariance,
    law,
    single,
    uniform,
)

POINTS = torch.cat([0.1 + uniform(5, 3, seed=1), X[:1]])
pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.InputDataWarning")


def margin(model, points=POINTS, box=BOX):
    return SetPosterior.of(model, FeasibleSet(box, below([0.0] * model.num_outputs))).margin(points)


@pytest.mark.parametrize("name", BUILDERS)
def test_the_law_and_its_update_are_the_models_own(name):
    model = build(name)
    ours = margin(model)
    mean, covariance = law(model, POINTS)
    sd = covariance.flatten(2).flatten(0, 1).diagonal().sqrt().view_as(mean)
    assert_close(ours.mean, mean, rtol=1e-8, atol=1e-8)
    assert_close(ours.sd, sd, rtol=1e-7, atol=0)
    scale = sd[:, :, None, None] * sd
    assert_close(joint_covariance(ours) / scale, covariance / scale, rtol=0, atol=1e-7)

    observed = law(model, POINTS[:2], noisy=True)[1].flatten(2).flatten(0, 1)
    cross = covariance[:, :, :2].flatten(2)
    explained = (cross @ observed.inverse() * cross).sum(-1) / sd**2
    if name != "fixed and learnt noise":  # BoTorch adds the learnt part twice to a new observation.
        assert_close(ours.explained(POINTS[None, :2])[0], explained, rtol=0, atol=1e-7)
    assert_close(margin(model).mean, ours.mean, rtol=1e-12, atol=1e-12)  # Now in eval mode.


@pytest.mark.parametrize("name", BUILDERS)
def test_gradients_are_right_and_finite_where_points_meet(name):
    ours = margin(build(name))
    meeting = torch.stack([X[0], X[0], POINTS[0]])[None].requires_grad_()
    assert torch.autograd.grad(ours.explained(meeting).sum(), meeting)[0].isfinite().all()
    free = (0.3 + 0.4 * uniform(1, 2, 3, seed=2)).requires_grad_()
    assert torch.autograd.gradcheck(lambda U: ours.explained(U).sum(), free, atol=1e-6)


@pytest.mark.parametrize("name", ["warp", "outputs", "tasks, unobserved", "kronecker, transformed"])
def test_the_model_is_neither_changed_nor_read_again(name):
    model = build(name)
    state, inputs = copy.deepcopy(model.state_dict()), model.train_inputs[0].clone()
    kriging = read_model(model)
    before = kriging.mean(POINTS)
    assert model.training
    assert all(parameter.requires_grad for parameter in model.parameters())
    assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(model.train_inputs[0], inputs)
    for tensor in (*model.parameters(), *model.train_inputs, model.train_targets):
        tensor.data = tensor.data + 1
    assert torch.equal(kriging.mean(POINTS), before)


@pytest.mark.parametrize("name", ["warp", "kronecker"])
def test_a_model_that_has_predicted_with_gradients_is_read(name):
    model = build(name)
    mean = model.posterior(POINTS.clone().requires_grad_()).mean
    assert_close(read_model(model).mean(POINTS), mean)


def test_data_that_came_from_a_differentiable_function_are_read():
    inputs = X.clone().requires_grad_() * 1
    model = SingleTaskGP(inputs, Y + 0 * inputs[:, :1], input_transform=Normalize(3))
    assert_close(read_model(model).mean(POINTS), margin(single(input_transform=Normalize(3))).mean)


@pytest.mark.parametrize("training", [True, False])
def test_float32_is_read_in_float64(training):
    def model(X, Y):
        return SingleTaskGP(X, Y, input_transform=Normalize(3)).train(training)

    rounded = model(X.float(), Y.float())
    assert_close(margin(rounded).mean, margin(model(X, Y)).mean, rtol=0, atol=1e-3)
    assert rounded.train_targets.dtype == torch.float32


@pytest.mark.parametrize("kind", [kernels.RBFKernel, kernels.MaternKernel])
def test_inputs_offset_by_a_million_lose_no_accuracy(kind):
    near = margin(single(kind()))
    far = margin(SingleTaskGP(X + 1e6, Y, covar_module=kind()), POINTS + 1e6, BOX + 1e6)
    assert_close((far.mean, far.sd), (near.mean, near.sd), rtol=1e-7, atol=1e-7)


def test_a_list_may_mix_our_models_with_correlated_stock_ones():
    parts = [Surrogate("rbf").fit(X, Y), build("kronecker"), build("tasks, some")]
    whole, each = margin(ModelList(*parts)), [margin(part) for part in parts]
    assert_close(whole.mean, torch.cat([part.mean for part in each], dim=-1))
    blocks = [joint_covariance(part)[0, :, 1] for part in each]
    assert_close(joint_covariance(whole)[0, :, 1], torch.block_diag(*blocks))


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("default", [1, 2]),
        ("warp", [1, 2]),
        ("product", [1]),
        ("outputs", [1, 2]),
        ("kronecker, transformed", [1, 2]),
        *((name, []) for name in ("radial matern", "sum", "linear mean", "filter", "tasks")),
    ],
)
def test_where_the_one_product_path_is_offered(name, columns):
    prior = read_model(build(name)).processes[0].prior
    assert [column for column in (1, 2) if prior.splits_at(column)] == columns


class OwnPosterior(SingleTaskGP):
    def posterior(self, X, **options):
        return super().posterior(2 * X, **options)


class OwnForward(SingleTaskGP):
    def forward(self, x):
        return super().forward(2 * x)


def student():
    model = single()
    model.likelihood = StudentTLikelihood()
    return model


def sparse():
    return single(kernels.InducingPointKernel(kernels.RBFKernel(), X[:4], GaussianLikelihood()))


@pytest.mark.parametrize(
    ("make", "part"),
    [
        (lambda: single(Y=YS[:, 2:], outcome_transform=Power(-1)), "outcome transform Power"),
        (lambda: single(input_transform=InputPerturbation(X[:2])), "InputPerturbation"),
        (lambda: SingleTaskVariationalGP(X, Y), "variational"),
        (lambda: GenericDeterministicModel(lambda x: x[..., :1]), "not an exact GP"),
        (lambda: SingleTaskGP(X.expand(2, -1, -1), Y.expand(2, -1, -1)), "batched"),
        (lambda: single(kernels.RBFKernel(batch_shape=torch.Size([4]))), "batched"),
        (lambda: object.__new__(SaasFullyBayesianSingleTaskGP), "fully Bayesian"),
        (student, "likelihood StudentT"),
        (sparse, "InducingPointKernel"),
        (lambda: OwnPosterior(X, Y), "posterior of its own"),
        (lambda: OwnForward(X, Y), "forward"),
        (lambda: ModelListGP(single(), SingleTaskGP(X[:, :2], Y)), "number of inputs"),
        (lambda: "model", "BoTorch model"),
    ],
)
def test_what_cannot_be_treated_exactly_is_refused_by_name(make, part):
    model = make()
    with pytest.raises(TypeError, match=part):
        read_model(model)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["warp", "sum", "outputs", "tasks, some", "kronecker"])
def test_cuda_agrees_with_cpu(name):
    cpu, cuda = margin(build(name)), margin(build(name).to("cuda"), POINTS.cuda())
    assert_close((cuda.mean, cuda.sd), (cpu.mean, cpu.sd), check_device=False)
