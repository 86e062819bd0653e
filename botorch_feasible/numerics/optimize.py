"""Bounded quasi-Newton descent on tensors."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from scipy.optimize import Bounds, minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from botorch_feasible.numerics.tensors import as_float64

_controller = cache(ThreadpoolController)


def descend(
    objective: Callable[[Tensor], tuple[Tensor, Tensor]],
    start: Tensor,
    bounds: Tensor,
    steps: int,
    gain: float,
) -> tuple[Tensor, float]:
    """The best point that L-BFGS-B visits, and its value.

    Args:
        objective: gives the value and the gradient at a point shaped like `start`. A value that
            is not finite counts as a wall.
        bounds: lows and highs, which broadcast with `start`.
        steps: the most evaluations.
        gain: it stops when a step improves the value by less.
    """
    best, least, previous = start, np.inf, np.inf

    def evaluate(flat: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best, least
        point = as_float64(flat, "point", start.device).view_as(start)
        value, gradient = objective(point)
        packed = torch.cat([value.view(1), gradient.reshape(-1)]).detach().cpu().numpy()
        if not np.isfinite(packed).all():
            return (least + 1e3 if np.isfinite(least) else 1e30), np.zeros_like(flat)
        if packed[0] < least:
            best, least = point, float(packed[0])
        return packed[0], packed[1:]

    def stop_if_flat(_: np.ndarray) -> None:
        nonlocal previous
        if previous - least < gain:
            raise StopIteration
        previous = least

    low, high = (side.expand_as(start).reshape(-1).cpu().numpy() for side in bounds)
    # SciPy's BLAS threads would spin against torch's between the steps.
    with _controller().select(internal_api="openblas").limit(limits=1):
        minimize(
            evaluate,
            start.detach().reshape(-1).cpu().numpy(),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(low, high),
            callback=stop_if_flat,
            options={"maxfun": steps, "maxls": 6, "maxcor": 20, "ftol": 0.0},
        )
    return best, least


def ascend(
    function: Callable[[Tensor], Tensor], start: Tensor, bounds: Tensor, steps: int, gain: float
) -> Tensor:
    """A point where the sum of `function` is higher, with gradients by autograd."""

    def objective(point: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            point = point.detach().requires_grad_()
            loss = -function(point).sum()
            return loss, torch.autograd.grad(loss, point)[0]

    return descend(objective, start, bounds, steps, gain)[0]
