"""Where the simulator crashes: a Gaussian-process classifier that allows for accidents.

A call crashes where a smooth latent function is positive, and anywhere with a small probability.
Expectation propagation (Minka, 2001) turns each outcome into a noisy observation of the latent
function, so the result is an ordinary model. A few settings are run side by side, and the one
that best predicts left-out outcomes is kept, if a pattern is likelier than chance at all.
"""

import math

import torch
from torch import Tensor

from botorch_feasible.inference.kernels import KERNELS
from botorch_feasible.inference.scale import Scale
from botorch_feasible.models.gp import FittedKernel, InterpolatingGP
from botorch_feasible.models.surrogate import working_space
from botorch_feasible.numerics.linalg import add_diagonal, leave_one_out
from botorch_feasible.numerics.normal import log_cdf, log_density
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.problems import Observations, Problem

# Length scales tried, in diagonals of the box, and rates of accidents.
_LENGTHS, _ACCIDENTS = (0.15, 0.4, 1.2), (0.003, 0.1)
# The latent function's prior mean: most of a box can usually be simulated.
_MEAN = -0.5
# The blur of the edge, in prior standard deviations.
_BLUR = 0.01
# The log Bayes factor of a pattern over chance, before it cuts the set. Left-out scores would
# not do: they count each pair of neighbours twice, and see a pattern in one run of accidents in 5.
_EVIDENCE = 1.5
_SWEEPS, _DAMPING = 30, 0.35
# Outcomes used, at a cost of their cube: the newest crashes, and the successes nearest to them.
_MOST = 240


@no_autograd
def fit_crashes(inputs: Tensor, crashed: Tensor, problem: Problem) -> InterpolatingGP | None:
    """A model that is positive where calls crash, or None if crashes look like accidents."""
    if crashed.sum() < 2:
        return None
    space = working_space(inputs, problem)
    features, rate = space.centred(inputs), crashed.double().mean()
    chance = torch.where(crashed, rate, 1 - rate).log()
    if len(inputs) > _MOST:
        newest = crashed.nonzero()[-_MOST // 2 :, 0]
        distance = torch.cdist(features, features[newest]).amin(-1).masked_fill(crashed, math.inf)
        kept = distance.index_fill(0, newest, -1).topk(_MOST, largest=False)[1]
        inputs, features, crashed, chance = (
            inputs[kept],
            features[kept],
            crashed[kept],
            chance[kept],
        )
    dim = space.dim
    matern = KERNELS["matern52"](problem.blocks)
    shared = [features.new_full((dim,), -math.log(length * math.sqrt(dim))) for length in _LENGTHS]
    # Often one input alone decides: too thin a wall, too high a load.
    alone = torch.eye(dim, dtype=features.dtype, device=features.device) * 3.5 - 3
    thetas = torch.cat([torch.stack(shared), alone]).repeat(len(_ACCIDENTS), 1)
    accidents = features.new_tensor(_ACCIDENTS).repeat_interleave(len(_LENGTHS) + dim)
    priors = torch.stack([matern(theta, features, features) for theta in thetas])
    targets, noise, predicted, evidence = _propagate(priors, crashed, accidents[:, None])
    pattern = evidence.nan_to_num(-math.inf).logsumexp(0) - math.log(len(evidence))
    # Chance pays for its one parameter, as in BIC.
    if pattern < chance.sum() - math.log(len(crashed)) / 2 + _EVIDENCE:
        return None
    best = predicted.sum(-1).nan_to_num(-math.inf).argmax()
    data, kernel = Observations.of(inputs, targets[best]), FittedKernel(matern, thetas[best])
    prior = {"constant": noise.new_tensor(_MEAN), "outputscale": noise.new_tensor(1.0)}
    sites = {
        "targets": targets[best],
        "noise": noise[best],
        "future_noise": noise.new_tensor(_BLUR**2),
    }
    model = InterpolatingGP(data, kernel, space, False, **sites, **prior)
    model.scales = [Scale(floor=-1.0, ceiling=1.0, step=2.0, origin=-1.0)]
    return model


def _propagate(priors: Tensor, crashed: Tensor, accidents: Tensor) -> tuple[Tensor, ...]:
    """`H x n` pseudo-observations, variances and left-out log probabilities; H log evidences."""
    sign, least = 2 * crashed.double() - 1, 1e-4
    precision = torch.full_like(priors[:, 0], least)
    shift = precision * _MEAN
    for _ in range(_SWEEPS):
        targets, noise = shift / precision, 1 / precision
        root = torch.linalg.cholesky(add_diagonal(priors, noise))
        errors, total = (t[..., 0] for t in leave_one_out(root, (targets - _MEAN)[..., None]))
        mean, variance = targets - errors, (total - noise).clamp_min(1e-9)
        sd = (variance + _BLUR**2).sqrt()
        score, by_pattern = sign * mean / sd, (-accidents).log1p()
        predicted = torch.logaddexp((accidents * crashed).log(), by_pattern + log_cdf(score))
        slope = sign * (by_pattern + log_density(score) - predicted).exp() / sd
        curvature = slope * (slope + mean / sd**2)
        wanted = (curvature / (1 - variance * curvature).clamp_min(1e-6)).clamp(least, _BLUR**-2)
        precision = precision.lerp(wanted, _DAMPING)
        shift = shift.lerp(wanted * mean + slope * (1 + wanted * variance), _DAMPING)
    # The pseudo-observations' joint density, each one's left-out density swapped for its outcome's.
    swap = predicted + (errors.square() / total + total.log()) / 2
    joint = -root.diagonal(dim1=-2, dim2=-1).log() - errors / total * (targets - _MEAN) / 2
    return shift / precision, 1 / precision, predicted, (joint + swap).sum(-1)
