"""Where the simulator crashes: one more output of two values, once accidents are set aside.

A call crashes where a smooth latent function is positive, and anywhere with a small probability.
A few settings of that law are run side by side, to tell whether a pattern is likelier than chance
at all, and which crashes it leaves unexplained.
"""

import math

import torch
from torch import Tensor

from botorch_feasible.inference.kernels import KERNELS, Kernel
from botorch_feasible.inference.scale import Scale
from botorch_feasible.models.gp import InterpolatingGP
from botorch_feasible.models.likelihood import Theta
from botorch_feasible.models.propagation import propagate
from botorch_feasible.models.selection import Selection
from botorch_feasible.models.surrogate import working_space
from botorch_feasible.models.targets import Output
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
# A point that keeps crashing is a pattern by itself, once an accident would recur so seldom; and
# the range of the number of calls for that.
_RECURRING, TRIES = 1e-3, (3, 6)
_OUTCOME = Scale(floor=-1.0, ceiling=1.0, step=2.0, origin=-1.0)
#: The limits on that outcome. On average they allow 1% of crashes, which is the classifier's doubt.
RUNS = (-math.inf, -0.98)


@no_autograd
def fit_crashes(
    inputs: Tensor, crashed: Tensor, problem: Problem, starts: dict[str, Theta]
) -> InterpolatingGP | None:
    """A model that is positive where calls crash, or None if all crashes look like accidents."""
    if crashed.sum() < 2:
        return None
    space = working_space(inputs, problem)
    features, rate = space.features(inputs), crashed.double().mean()
    if len(inputs) > _MOST:
        newest = crashed.nonzero()[-_MOST // 2 :, 0]
        distance = torch.cdist(features, features[newest]).amin(-1).masked_fill(crashed, math.inf)
        kept = distance.index_fill(0, newest, -1).topk(_MOST, largest=False)[1]
        inputs, features, crashed = inputs[kept], features[kept], crashed[kept]
    kernels = [KERNELS[name](problem.blocks) for name in ("matern52", "rbf")]
    patterned = _in_pattern(kernels[0], features, crashed, rate)
    if not (patterned := patterned | persistent(inputs, crashed)).any():
        return None
    data = Observations.of(inputs, 2 * crashed.double() - 1)[patterned | ~crashed]
    output = Output(data, (space,), _OUTCOME, clean=True)
    selection = Selection(space, kernels, True, dict(starts))
    model = selection.model(output, selection.rank({"crashes": output})[0][0])
    model.starts = selection.starts
    return model


def persistent(inputs: Tensor, crashed: Tensor) -> Tensor:
    """Which calls are at a point that never ran, in too many tries for that to be bad luck."""
    _, group, times = inputs.unique(dim=0, return_inverse=True, return_counts=True)
    crashes = group[crashed].bincount(minlength=len(times))
    rate = crashes.count_nonzero() / (len(times) + 2)
    return ((crashes == times) & (times >= (1 + math.log(_RECURRING) / rate.log()).clamp(*TRIES)))[
        group
    ]


def _in_pattern(kernel: Kernel, features: Tensor, crashed: Tensor, rate: Tensor) -> Tensor:
    """Which calls crashed for where they are, rather than by chance at this `rate`."""
    dim = features.shape[1]
    shared = [features.new_full((dim,), -math.log(length * math.sqrt(dim))) for length in _LENGTHS]
    # Often one input alone decides: too thin a wall, too high a load.
    alone = torch.ones_like(shared[0]).diag() * 3.5 - 3
    thetas = torch.cat([torch.stack(shared), alone]).repeat(len(_ACCIDENTS), 1)
    accidents = features.new_tensor(_ACCIDENTS).repeat_interleave(len(_LENGTHS) + dim)[:, None]
    priors = add_diagonal(kernel(thetas, features[None], features[None]), _BLUR**2)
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
    likelier = evidence.logsumexp(0) - math.log(len(evidence)) > chance + _EVIDENCE
    best = predicted.sum(-1).nan_to_num(-math.inf).argmax()
    return crashed & likelier & (sites.log_chance(ends) > log_odds)[best]
