"""A model's variance, checked against its own errors.

A fit takes its parameters to be exact and its kernel to suit the whole box, so it is often too
sure where it matters: at a kink, a jump, or simply where the newest calls fall. Each result is
compared with the prediction made before it came, and with the one that leaves it out.
"""

import torch
from torch import Tensor

from botorch_feasible.models.base import ProcessModel
from botorch_feasible.models.posterior import ProcessPosterior
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Problem

# The newest predictions that count: fewer follow a change faster, and are noisier.
RECENT = 6
# One wild error widens the standard deviation at most so many times, before averaging.
_WILDEST = 12.0
# A variance is narrowed only to this many times the largest recent squared error, and only if
# that is under `_FAR_TOO_WIDE` of it: a polynomial is known better than the nugget lets on.
_CUSHION, _FAR_TOO_WIDE, _NARROWEST = 4.0, 0.1, 1e-6


def surprises(model: ProcessModel, X: Tensor, Y: Tensor) -> Tensor:
    """`n x p` squared errors of predictions, in the model's variances before calibration."""
    posterior = ProcessPosterior(*model.conditioned, X, True)
    return ((Y - posterior.mean).square() / posterior.variance * model.calibration).clamp(
        max=_WILDEST**2
    )


def calibrate(model: ProcessModel, recent: Tensor, may_narrow: bool) -> None:
    """Scales a fresh model's variances to fit its errors, given the `k x p` newest `surprises`."""
    processes, mixing = model.conditioned
    left_out = torch.stack([process.left_out_errors().square().mean() for process in processes])
    if mixing is not None or len(processes) != model.num_outputs:
        left_out, recent = left_out.mean(), recent.mean(-1, keepdim=True)
    factor = left_out.clamp_min(1.0)
    if len(recent):
        factor = torch.maximum(factor, recent.mean(0))
    if len(recent) >= RECENT - 2 and may_narrow:
        needed = _CUSHION * torch.maximum(left_out, recent[2 - RECENT :].amax(0))
        factor = torch.where(needed < _FAR_TOO_WIDE, needed.clamp_min(_NARROWEST), factor)
    model.calibration.copy_(factor.nan_to_num(1.0))
    model.forget()


def distrust(model: ProcessModel, problem: Problem) -> None:
    """Widens a model of very few results, until each limit is within a typical deviation."""
    space = problem.input_space.to(model.train_X.device)
    inputs = space.from_unit(Stream(model.train_X.device, 0).sobol(64, space.dim))
    posterior = ProcessPosterior(*model.conditioned, inputs[:, None], False)
    mean, variance = posterior.mean.mean((0, 1)), posterior.variance.mean((0, 1))
    needed = [(mean[i] - limit).square() / variance[i] for i, _, limit in problem.feasible.faces]
    model.calibration *= torch.stack(needed).max().nan_to_num(1.0, 1.0).clamp_min(1.0)
    model.forget()
