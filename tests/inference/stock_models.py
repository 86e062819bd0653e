"""Stock models of every supported kind, with seeded hyperparameters away from their defaults."""

import torch
from botorch.models import (
    KroneckerMultiTaskGP,
    MixedSingleTaskGP,
    ModelListGP,
    MultiTaskGP,
    SingleTaskGP,
)
from botorch.models.gpytorch import GPyTorchModel
from botorch.models.transforms import ChainedOutcomeTransform, Standardize
from botorch.models.transforms import input as tf
from gpytorch import kernels as k
from gpytorch.distributions import MultivariateNormal
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood, GaussianLikelihood
from gpytorch.means import ConstantMean, LinearMean, ZeroMean
from gpytorch.models import ExactGP


def uniform(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


X = 0.1 + 0.9 * uniform(14, 3)
YS = torch.stack([30 * (3 * X.sum(-1)).sin() + 7, X[:, 0] * X[:, 2] - 5, X[:, 1].exp()], dim=-1)
Y, YVAR = YS[:, :1], 0.01 * YS.var(0) * (1 + uniform(14, 3))
BOX = torch.tensor([[0.05] * 3, [1.5] * 3], dtype=torch.float64)
THREE = torch.Size([3])


class Custom(ExactGP, GPyTorchModel):
    _num_outputs = 1

    def __init__(self, X=X, Y=Y):
        super().__init__(X, Y[:, 0], GaussianLikelihood())
        self.mean_module, self.covar_module = ConstantMean(), k.ScaleKernel(k.RBFKernel())
        self.double()

    def forward(self, x):
        return MultivariateNormal(self.mean_module(x), self.covar_module(x))


def single(kernel=None, Y=Y, **options):
    return SingleTaskGP(X, Y, covar_module=kernel, **options)


def tasks(values=(0, 1, 2), column=3, fixed=False, **options):
    """Each task is observed at inputs of its own."""
    index = torch.arange(14) % 3
    task = torch.tensor(values, dtype=torch.float64)[index, None]
    inputs = torch.cat([X[:, :column], task, X[:, column:]], dim=-1)
    noise = YVAR.gather(1, index[:, None]) if fixed else None
    return MultiTaskGP(inputs, YS.gather(1, index[:, None]), column, noise, **options)


def materns():
    return k.MaternKernel(0.5, active_dims=[0]) * k.ScaleKernel(
        k.MaternKernel(1.5, active_dims=[2, 1], ard_num_dims=2)
    )


def warped():
    return tf.ChainedInputTransform(
        log=tf.Log10([1]), unit=tf.Normalize(3), warp=tf.Warp(3, [0, 2], bounds=BOX - 0.3)
    )


BUILDERS = {
    "default": single,
    "fixed noise": lambda: single(train_Yvar=YVAR[:, :1]),
    "fixed and learnt noise": lambda: single(
        likelihood=FixedNoiseGaussianLikelihood(YVAR[:, 2], learn_additional_noise=True)
    ),
    "unscaled": lambda: single(outcome_transform=None, mean_module=ZeroMean()),
    "standardised twice": lambda: single(
        outcome_transform=ChainedOutcomeTransform(a=Standardize(1), b=Standardize(1))
    ),
    "radial matern": lambda: single(k.ScaleKernel(k.MaternKernel(ard_num_dims=3))),
    "product": lambda: single(k.ScaleKernel(materns())),
    "ignored column": lambda: single(k.ScaleKernel(k.RBFKernel(active_dims=[2]))),
    "sum": lambda: single(materns() + k.LinearKernel(active_dims=[1]) + k.RQKernel()),
    "periodic": lambda: single(k.PeriodicKernel() * k.PolynomialKernel(2)),
    "linear mean": lambda: single(mean_module=LinearMean(3)),
    "normalize": lambda: single(input_transform=tf.Normalize(3, bounds=BOX)),
    "warp": lambda: single(input_transform=warped()),
    "filter": lambda: single(input_transform=tf.FilterFeatures(torch.tensor([2, 0]))),
    "mixed": lambda: MixedSingleTaskGP(X, Y, cat_dims=[1]),
    "custom": Custom,
    "outputs": lambda: single(Y=YS, input_transform=tf.Normalize(3)),
    "outputs, fixed noise": lambda: single(Y=YS, train_Yvar=YVAR),
    "outputs, shared kernel": lambda: single(materns(), Y=YS),
    "outputs, any kernel": lambda: single(
        k.ScaleKernel(k.RQKernel(batch_shape=THREE), batch_shape=THREE),
        Y=YS,
        mean_module=LinearMean(3, batch_shape=THREE),
    ),
    "list": lambda: ModelListGP(single(), SingleTaskGP(X[:9], YS[:9, 1:2])),
    "tasks": tasks,
    "tasks, fixed noise": lambda: tasks(column=1, fixed=True),
    "tasks, some": lambda: tasks((1, 4, 6), 0, True, output_tasks=[6, 1]),
    "tasks, one": lambda: tasks(output_tasks=[1], mean_module=ConstantMean()),
    "tasks, unobserved": lambda: tasks(all_tasks=[0, 1, 2, 3]),
    "tasks, normalize": lambda: tasks(input_transform=tf.Normalize(4, indices=[0, 1, 2])),
    "kronecker": lambda: KroneckerMultiTaskGP(X, YS),
    "kronecker, transformed": lambda: KroneckerMultiTaskGP(
        X, YS, outcome_transform=Standardize(3), input_transform=tf.Normalize(3), likelihood_rank=2
    ),
}


def build(name):
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = BUILDERS[name]()
        for parameter in model.parameters():
            parameter.mul_(0.7 + 0.6 * torch.rand_like(parameter))
            parameter.add_(0.02 * torch.rand_like(parameter))
    return model


@torch.no_grad()
def law(model, points, noisy=False):
    """The model's own `N x p` mean and `N x p x N x p` covariance."""
    if isinstance(model, KroneckerMultiTaskGP):
        return _kronecker_law(model, points, noisy)
    posterior = model.posterior(points, observation_noise=noisy)
    (count, p), covariance = posterior.mean.shape, posterior.distribution.covariance_matrix
    if getattr(posterior.distribution, "_interleaved", True):
        return posterior.mean, covariance.reshape(count, p, count, p)
    return posterior.mean, covariance.reshape(p, count, p, count).permute(1, 0, 3, 2)


def _kronecker_law(model, points, noisy):
    # Its `posterior` holds the diagonal alone; GPyTorch's own prediction has it all.
    prediction = model.eval()(model.transform_inputs(points))
    prediction = model.likelihood(prediction) if noisy else prediction
    sd = model.outcome_transform.stdvs[0] if hasattr(model, "outcome_transform") else X.new_ones(3)
    covariance = prediction.covariance_matrix.reshape(len(points), 3, len(points), 3)
    return model.posterior(points).mean, covariance * sd[:, None, None] * sd


def joint_covariance(margin):
    """`N x k x N x k`, among all the designs' components, from the parts that `draw` uses."""
    pairs = zip(margin.parts, margin.readouts, strict=True)
    return sum(torch.einsum("igjh,ag,bh->iajb", part.joint_covariance(), a, a) for part, a in pairs)
