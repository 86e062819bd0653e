"""Where the simulator fails: a Gaussian-process classifier that allows for accidents.

A call fails where a smooth latent function is positive, and anywhere with a small probability.
Expectation propagation (Minka, 2001) turns each outcome into a noisy observation of the latent
function, so the result is an ordinary model. A few settings are run side by side, and the one
that best predicts left-out outcomes is kept, if a pattern is likelier than chance at all.
"""

import math

import torch
from torch import Tensor

from botorch_feasible.models.families import make_family
from botorch_feasible.models.gp import InterpolatingGP
from botorch_feasible.models.kernels import FamilyKernel, centred
from botorch_feasible.models.surrogate import working_space
from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.normal import log_cdf, log_density
from botorch_feasible.problems import Problem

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
# Outcomes used, at a cost of their cube: the newest failures, and the successes nearest to them.
_MOST = 240


@torch.no_grad()
def fit_failures(inputs: Tensor, failed: Tensor, problem: Problem) -> InterpolatingGP | None:
    """A model that is positive where calls fail, or None if failures look like accidents."""
    if failed.sum() < 2:
        return None
    space = working_space(inputs, problem)
    features, rate = centred(space, inputs), failed.double().mean()
    chance = torch.where(failed, rate, 1 - rate).log()
    if len(inputs) > _MOST:
        newest = failed.nonzero()[-_MOST // 2 :, 0]
        distance = torch.cdist(features, features[newest]).amin(-1).masked_fill(failed, math.inf)
        kept = distance.index_fill(0, newest, -1).topk(_MOST, largest=False)[1]
        inputs, features, failed, chance = inputs[kept], features[kept], failed[kept], chance[kept]
    dim = space.dim
    family = make_family("matern52", tuple(filter(None, (problem.dim, dim - problem.dim))))
    shared = [features.new_full((dim,), -math.log(length * math.sqrt(dim))) for length in _LENGTHS]
    # Often one input alone decides: too thin a wall, too high a load.
    alone = torch.eye(dim, dtype=features.dtype, device=features.device) * 3.5 - 3
    thetas = torch.cat([torch.stack(shared), alone]).repeat(len(_ACCIDENTS), 1)
    accidents = features.new_tensor(_ACCIDENTS).repeat_interleave(len(_LENGTHS) + dim)
    priors = torch.stack([family(theta, features, features) for theta in thetas])
    targets, noise, predicted, evidence = _propagate(priors, failed, accidents[:, None])
    pattern = evidence.nan_to_num(-math.inf).logsumexp(0) - math.log(len(evidence))
    # Chance pays for its one parameter, as in BIC.
    if pattern < chance.sum() - math.log(len(failed)) / 2 + _EVIDENCE:
        return None
    best = predicted.sum(-1).nan_to_num(-math.inf).argmax()
    moments = (noise.new_tensor(_MEAN), noise.new_tensor(1.0), noise[best])
    kernel = FamilyKernel(family, thetas[best])
    model = InterpolatingGP(inputs, targets[best, :, None], kernel, space, moments, noisy=True)
    # A call on the edge says as much as the most telling one so far.
    model.future_quantile = 0.0
    return model


def _propagate(priors: Tensor, failed: Tensor, accidents: Tensor) -> tuple[Tensor, ...]:
    """`H x n` pseudo-observations, variances and left-out log probabilities; H log evidences."""
    sign, least = 2 * failed.double() - 1, 1e-4
    precision = torch.full_like(priors[:, 0], least)
    shift = precision * _MEAN
    for _ in range(_SWEEPS):
        targets, noise = shift / precision, 1 / precision
        root = torch.linalg.cholesky(add_diagonal(priors, noise))
        inverse = torch.cholesky_inverse(root)
        diagonal = inverse.diagonal(dim1=-2, dim2=-1)
        pull = (inverse @ (targets - _MEAN)[..., None])[..., 0]
        mean = targets - pull / diagonal
        variance = (1 / diagonal - noise).clamp_min(1e-9)
        sd = (variance + _BLUR**2).sqrt()
        score, by_pattern = sign * mean / sd, (-accidents).log1p()
        predicted = torch.logaddexp((accidents * failed).log(), by_pattern + log_cdf(score))
        slope = sign * (by_pattern + log_density(score) - predicted).exp() / sd
        curvature = slope * (slope + mean / sd**2)
        wanted = (curvature / (1 - variance * curvature).clamp_min(1e-6)).clamp(least, _BLUR**-2)
        precision = precision.lerp(wanted, _DAMPING)
        shift = shift.lerp(wanted * mean + slope * (1 + wanted * variance), _DAMPING)
    # The pseudo-observations' joint density, each one's left-out density swapped for its outcome's.
    swap = predicted + (pull.square() / diagonal - diagonal.log()) / 2
    joint = -root.diagonal(dim1=-2, dim2=-1).log() - pull * (targets - _MEAN) / 2
    return shift / precision, 1 / precision, predicted, (joint + swap).sum(-1)
