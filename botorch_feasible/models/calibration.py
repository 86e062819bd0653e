"""A model's variance, checked against its own errors.

A fit takes its parameters to be exact and its kernel to suit the whole box, so it is often too
sure where it matters: at a kink, a jump, or simply where the newest calls fall. Each result is
compared with the prediction made before it came, and with the one that leaves it out.
"""

import torch
from torch import Tensor

from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.predictive import ProcessPosterior
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Observations, Problem

# The newest predictions that count: fewer follow a change faster, and are noisier. All those of
# the last batch count too, up to the second number.
_RECENT, _MOST_RECENT = 6, 32
# One wild error widens the standard deviation at most so many times, before averaging.
WILDEST = 12.0
# A variance is narrowed only to this many times the largest recent squared error, and only if
# that is under `_FAR_TOO_WIDE` of it: a polynomial is known better than the nugget lets on.
_CUSHION, _FAR_TOO_WIDE, _NARROWEST = 4.0, 0.1, 1e-6


def calibration(kriging: Kriging, data: Observations, batch: int) -> Tensor:
    """The p factors that fit a model's variances to its errors on `data`, `batch` of them new."""
    # An audit that went well says nothing of the boundary.
    missed = (data.scores.abs() > 1).any(-1)
    recent = data[missed | ~data.audit].prediction_errors[-max(_RECENT, min(batch, _MOST_RECENT)) :]
    recent = recent.square().clamp(max=WILDEST**2)
    left_out = kriging.overconfidence()
    # Left-out errors flatter a model whose kernel, mean and variance were fitted to them.
    fitted = left_out.new_tensor([len(process.prior.theta) + 2 for process in kriging.processes])
    if kriging.coupled:
        left_out, recent = left_out.mean(), recent.mean(-1, keepdim=True)
    factor = left_out.clamp_min(1.0)
    factor = factor * (1 + (fitted.mean() if kriging.coupled else fitted) / len(data)) ** 2
    if len(recent):
        factor = torch.maximum(factor, recent.mean(0))
    if len(recent) >= _RECENT - 2 and not (
        data.has_known_noise or any(s.censored for s in kriging.scales)
    ):
        needed = _CUSHION * torch.maximum(left_out, recent[2 - _RECENT :].amax(0))
        factor = torch.where(needed < _FAR_TOO_WIDE, needed.clamp_min(_NARROWEST), factor)
    return factor.nan_to_num(1.0).expand(kriging.n_outputs)


def distrust(kriging: Kriging, problem: Problem, factors: Tensor) -> Tensor:
    """Larger factors for a model of very few results: each limit is then within a deviation."""
    space = problem.input_space.to(kriging.device)
    inputs = space.from_unit(Stream(kriging.device, 0).sobol(64, space.dim))
    posterior = ProcessPosterior(kriging, inputs[:, None])
    mean, variance = posterior.mean.mean((0, 1)), factors * posterior.variance.mean((0, 1))
    spreads, needed = kriging.spread.tolist(), []
    for i in problem.feasible.limited:
        limits = kriging.scales[i].limits(*problem.feasible.limits[i], spreads[i])
        nearer = min(abs(float(mean[i]) - limit) for limit in limits)
        needed.append(nearer**2 / variance[i])
    return factors * torch.stack(needed).max().nan_to_num(1.0, 1.0).clamp_min(1.0)
