"""Training data as a fit needs them: checked, without repeats, and on a unit scale."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.models.kernels import centred
from botorch_feasible.models.likelihood import Likelihood
from botorch_feasible.numerics.tensors import as_float64, as_points
from botorch_feasible.problems import Box

# Parameters are fitted on at most so many observations; more cost n^3 and move them little.
_MOST_FITTED = 500


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`n x d` inputs, `n x p` outputs, and their noise variances, NaN where not given."""

    X: Tensor
    Y: Tensor
    Yvar: Tensor

    @classmethod
    def parse(cls, X: Any, Y: Any, Yvar: Any) -> "TrainingData":
        X = as_float64(X, "X").detach()
        if X.ndim != 2 or X.numel() == 0:
            raise ValueError(f"X must be n x d with n >= 1, got shape {tuple(X.shape)}.")
        Y = as_float64(Y, "Y", X.device).detach()
        Y = Y[:, None] if Y.ndim == 1 else Y
        if Y.ndim != 2 or len(Y) != len(X):
            raise ValueError(f"Y must be {len(X)} x p, as X has {len(X)} rows; got {Y.shape}.")
        X, Y = as_points(X, "X", X.shape[1]), as_points(Y, "Y", Y.shape[1])
        Yvar = as_float64(torch.nan if Yvar is None else Yvar, "Yvar", X.device).detach()
        if Yvar.numel() not in (1, Y.numel()) or (Yvar < 0).any() or Yvar.isinf().any():
            raise ValueError("Yvar must be one variance, or have the shape of Y; none negative.")
        Yvar = Yvar.expand_as(Y) if Yvar.ndim == 0 else Yvar.reshape(-1).expand(Y.numel())
        return cls(X, Y, Yvar.reshape(Y.shape))._without_repeats()

    def _without_repeats(self) -> "TrainingData":
        """A result told twice is no new evidence, unless it is known to be noisy."""
        position = torch.arange(len(self.X), device=self.X.device)
        tag = (position + 1) * (self.Yvar > 0).any(-1)
        group = torch.cat([self.X, self.Y, tag[:, None]], 1).unique(dim=0, return_inverse=True)[1]
        first = position.scatter_reduce(0, group, position, "amin", include_self=False)
        return self.rows(first[group] == position)

    def rows(self, index: Tensor) -> "TrainingData":
        return TrainingData(self.X[index], self.Y[index], self.Yvar[index])

    def output(self, index: int) -> "TrainingData":
        return TrainingData(self.X, self.Y[:, index, None], self.Yvar[:, index, None])

    @property
    def centre(self) -> Tensor:
        return self.Y.mean(0)

    @property
    def spread(self) -> Tensor:
        """Of each output; for a constant one, its size."""
        spread, size = self.Y.std(0, correction=0), self.centre.abs()
        return torch.where(spread > 1e-14 * size, spread, torch.where(size > 0, size, 1.0))

    def likelihood(self, space: Box, restricted: bool, thinned: bool = False) -> Likelihood:
        """Of the standardised outputs; if `thinned`, on an even share of many observations."""
        count = len(self.X)
        size = min(count, _MOST_FITTED) if thinned else count
        kept = torch.linspace(0, count - 1, size, device=self.X.device).round().long()
        targets = ((self.Y - self.centre) / self.spread)[kept]
        known = None if self.Yvar.isnan().all() else (self.Yvar / self.spread**2)[kept, 0]
        return Likelihood(centred(space, self.X[kept]), targets, known, restricted)
