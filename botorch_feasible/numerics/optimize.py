"""Bounded quasi-Newton descent of many small problems side by side.

Each problem has its own BFGS matrix and line search. They share only the calls of the objective,
whose cost at these sizes is that of launching its operations, not of their arithmetic.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import as_float64

# The longest step in any coordinate, in first steps: further, the quadratic model says nothing.
_LONGEST = 4.0
# Steps that may be refused in a row, before the objective is taken to be rounding noise.
_REFUSALS = 4


def minimise(
    objective: Callable[[Tensor, list[int]], tuple[Tensor, Tensor]],
    starts: Tensor,
    bounds: Tensor,
    steps: int,
    gain: Callable[[np.ndarray], np.ndarray | float],
    first: float,
) -> tuple[Tensor, Tensor]:
    """The best points visited from `B x P` starts, and their values.

    Args:
        objective: values and gradients, from points and the indices of their problems. A value
            that is not finite counts as a wall.
        bounds: lows and highs, which broadcast with `starts`.
        steps: the most evaluations.
        gain: of the B values. A problem ends when a step gains less, and the next promises less.
        first: the length of the first step.
    """
    low, high = (side.expand_as(starts).cpu().numpy() for side in bounds)
    x = starts.detach().cpu().numpy().clip(low, high)

    def evaluate(points: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = objective(as_float64(points, "points", starts.device), which.tolist())
        packed = torch.cat([value[:, None], gradient], dim=1).detach().cpu().numpy()
        packed[~np.isfinite(packed).all(1)] = [np.inf] + [0.0] * x.shape[1]
        return packed[:, 0], packed[:, 1:] * (low < high)[which]

    f, g = evaluate(x, np.arange(len(x)))
    inverse = np.eye(x.shape[1]) * (first / np.linalg.norm(g, axis=1).clip(1e-100))[:, None, None]
    length, gained = np.ones_like(f), np.full_like(f, np.inf)
    refused, curved = np.zeros((2, len(f)))
    for _ in range(steps - 1):
        free = np.where(g > 0, x > low, x < high)
        way = -(inverse @ (g * free)[..., None])[..., 0] * free
        promised = -(g * way).sum(1) / 2
        live = np.flatnonzero(
            (np.maximum(gained, promised) > gain(f)) & (promised > 0) & (refused < _REFUSALS)
        )
        if len(live) == 0:
            break
        way *= (length / (np.abs(way).max(1) / (_LONGEST * first)).clip(1))[:, None]
        trial = (x + way).clip(low, high)[live]
        value, gradient = evaluate(trial, live)
        s, y, rise = trial - x[live], gradient - g[live], value - f[live]
        sy, slope, better = (s * y).sum(1), (s * g[live]).sum(1), rise < 0
        # After a refusal, the least of the parabola through both values and the first slope.
        shrink = (-slope / (2 * (rise - slope)).clip(1e-100)).clip(0.1, 0.5)
        length[live] = np.where(better, 1.0, length[live] * shrink)
        refused[live] = np.where(better, 0, refused[live] + 1)
        moved, convex = live[better], better & (sy > 0)
        x[moved], g[moved] = trial[better], gradient[better]
        f[moved], gained[moved] = value[better], -rise[better]
        inverse[live[better & ~convex]] *= 3
        bent = live[convex]
        inverse[bent] = _updated(inverse[bent], s[convex], y[convex], curved[bent] == 0)
        curved[bent] = 1
    return as_float64(x, "x", starts.device), as_float64(f, "f", starts.device)


def _updated(inverse: np.ndarray, s: np.ndarray, y: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """BFGS, after scaling a matrix that is `fresh` or too timid (Al-Baali, 1998)."""
    s, y = s[..., None], y[..., None]
    sy = (s * y).sum(1, keepdims=True)
    scale = sy / (y * (inverse @ y)).sum(1, keepdims=True)
    left = np.eye(s.shape[1]) - s * y.swapaxes(1, 2) / sy
    inverse = inverse * np.where(fresh[:, None, None], scale, scale.clip(1))
    return left @ inverse @ left.swapaxes(1, 2) + s * s.swapaxes(1, 2) / sy


def with_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    """Values that each depend on their own row of `x` alone, and their gradients."""
    with torch.enable_grad():
        values = function(leaf := x.detach().requires_grad_())
        return values.detach(), torch.autograd.grad(values.sum(), leaf)[0]


def maximise(
    function: Callable[[Tensor], Tensor],
    starts: Tensor,
    bounds: Tensor,
    steps: int,
    gain: float,
    first: float,
) -> Tensor:
    """Higher points from `B x ...` starts, of a function of all B, with gradients by autograd."""
    rows = starts.flatten(1).clone()

    def objective(points: Tensor, which: list[int]) -> tuple[Tensor, Tensor]:
        rows[which] = points
        values, gradients = with_gradient(lambda x: -function(x.view_as(starts)), rows)
        return values[which], gradients[which]

    ends = bounds.expand(2, *starts.shape).flatten(2)
    return minimise(objective, rows, ends, steps, lambda _: gain, first)[0].view_as(starts)
