"""Where the simulator crashes: a Gaussian-process classifier that allows for accidents.

A call crashes where a smooth latent function is positive, and anywhere with a small probability.
So it is one more output of two values, and has an ordinary model. Of a few settings, the one that
best predicts left-out outcomes is kept, if a pattern is likelier than chance at all.
"""

import math

import torch
from torch import Tensor

from botorch_feasible.inference.kernels import KERNELS
from botorch_feasible.inference.scale import Scale
from botorch_feasible.models.gp import FittedKernel, InterpolatingGP
from botorch_feasible.models.propagation import propagate
from botorch_feasible.models.surrogate import working_space
from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.normal import log_density
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.problems import Observations, Problem

# Length scales tried, in diagonals of the box, and rates of accidents.
_LENGTHS, _ACCIDENTS = (0.15, 0.4, 1.2), (0.003, 0.1)
# The latent function's prior mean: most of a box can usually be simulated.
_MEAN = -0.5
# The blur of the edge, in prior standard deviations.
_BLUR = 0.01
# The variance of a site that says nothing yet.
_VAGUE = 1e4
# The log Bayes factor of a pattern over chance, before it cuts the set. Left-out scores would
# not do: they count each pair of neighbours twice, and see a pattern in one run of accidents in 5.
_EVIDENCE = 1.5
# Outcomes used, at a cost of their cube: the newest crashes, and the successes nearest to them.
_MOST = 240
_OUTCOME = Scale(floor=-1.0, ceiling=1.0, step=2.0, origin=-1.0)
#: The limits on that outcome. On average they allow 1% of crashes, which is the classifier's doubt.
RUNS = (-math.inf, -0.98)


@no_autograd
def fit_crashes(inputs: Tensor, crashed: Tensor, problem: Problem) -> InterpolatingGP | None:
    """A model that is positive where calls crash, or None if crashes look like accidents."""
    if crashed.sum() < 2:
        return None
    space = working_space(inputs, problem)
    features, rate = space.centred(inputs), crashed.double().mean()
    if len(inputs) > _MOST:
        newest = crashed.nonzero()[-_MOST // 2 :, 0]
        distance = torch.cdist(features, features[newest]).amin(-1).masked_fill(crashed, math.inf)
        kept = distance.index_fill(0, newest, -1).topk(_MOST, largest=False)[1]
        inputs, features, crashed = inputs[kept], features[kept], crashed[kept]
    dim, matern = space.dim, KERNELS["matern52"](problem.blocks)
    shared = [features.new_full((dim,), -math.log(length * math.sqrt(dim))) for length in _LENGTHS]
    # Often one input alone decides: too thin a wall, too high a load.
    alone = torch.ones_like(shared[0]).diag() * 3.5 - 3
    thetas = torch.cat([torch.stack(shared), alone]).repeat(len(_ACCIDENTS), 1)
    accidents = features.new_tensor(_ACCIDENTS).repeat_interleave(len(_LENGTHS) + dim)[:, None]
    priors = add_diagonal(matern(thetas, features[None], features[None]), _BLUR**2)
    ends = _OUTCOME.interval(2 * crashed.double() - 1) - _MEAN
    log_odds = (accidents * crashed).logit()
    start = torch.zeros_like(log_odds), torch.full_like(log_odds, _VAGUE)
    one, every = torch.ones_like(accidents), torch.ones_like(crashed)
    sites = propagate(priors, one, ends, every, start, log_odds)
    predicted = sites.log_chance(ends).logaddexp(log_odds) + (-accidents).log1p()
    root = torch.linalg.cholesky_ex(add_diagonal(priors, sites.noise))[0]
    whitened = torch.linalg.solve_triangular(root, sites.values[..., None], upper=False)[..., 0]
    joint = log_density(whitened) - root.diagonal(dim1=1, dim2=2).log()
    evidence = (joint + predicted - sites.log_density()).sum(-1).nan_to_num(-math.inf)
    # Chance pays for its one parameter, as in BIC.
    chance = torch.where(crashed, rate, 1 - rate).log().sum() - math.log(len(crashed)) / 2
    if evidence.logsumexp(0) - math.log(len(evidence)) < chance + _EVIDENCE:
        return None
    best, one = predicted.sum(-1).nan_to_num(-math.inf).argmax(), one[0, 0]
    targets, noise = sites.values[best] + _MEAN, sites.noise[best] + _BLUR**2
    data, kernel = Observations.of(inputs, targets), FittedKernel(matern, thetas[best])
    prior = {"constant": one * _MEAN, "outputscale": one, "future_noise": one * _BLUR**2}
    model = InterpolatingGP(data, kernel, space, False, targets=targets, noise=noise, **prior)
    model.scales = [_OUTCOME]
    return model
