"""Cubic splines of each point's gain against the share r^2 of its variance that is explained.

A gain depends on the candidates through r^2 alone. One that needs a quadrature is therefore worked
out at a few dozen shares, once, and interpolated for the thousands of candidates that follow.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.tensors import no_autograd

# Knots as (first, step, count) in logit(r^2), where gains are smooth and level off at both ends.
# The fine ones interpolate to about 1e-4; the coarse ones to 1e-3, at a third of the set-up time.
FINE = (-12.0, 0.6, 51)
COARSE = (-7.0, 1.25, 17)


class Splines:
    """One spline per point, constant beyond its knots.

    Args:
        function: Maps `T x 1 x 1` shares to `T x N x 1` values.
        cost: Elements that `function` needs for one share.
    """

    @no_autograd
    def __init__(
        self,
        function: Callable[[Tensor], Tensor],
        cost: int,
        device: torch.device,
        knots: tuple[float, float, int] = FINE,
    ) -> None:
        self.first, self.step, self.count = knots
        steps = torch.arange(self.count, dtype=torch.float64, device=device)
        shares = (self.first + self.step * steps).sigmoid()
        values = in_chunks(function, shares[:, None, None], cost=cost).squeeze(-1)
        basis = torch.as_tensor(_basis(self.count), device=device)
        self.coefficients = (values.T @ basis).flatten(1)
        self.offsets = torch.arange(values.shape[1], device=device)[:, None] * (self.count - 1)

    def __call__(self, explained: Tensor) -> Tensor:
        """The values at `b x N x 1` shares."""
        position = ((explained.logit() - self.first) / self.step).clamp(0, self.count - 1 - 1e-9)
        index = (position.detach().nan_to_num().long() + self.offsets).flatten()
        value, *lower = (row.index_select(0, index).view_as(position) for row in self.coefficients)
        fraction = position.frac()
        for coefficient in lower:
            value = torch.addcmul(coefficient, value, fraction)
        return value


@cache
def _basis(count: int) -> np.ndarray:
    """`4 x count x (count - 1)`: what each knot's value adds to each piece's coefficients."""
    return CubicSpline(np.arange(count), np.eye(count)).c.transpose(0, 2, 1).copy()
