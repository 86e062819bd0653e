"""The results of calls, as one value that fits, strategies, the stop rule and estimates share."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import as_float64, as_points


@dataclass(frozen=True, eq=False)
class Observations:
    """One row for each call. All but `X` are `n x p`, in the user's units, and NaN where unknown.

    Attributes:
        X: `n x D` model inputs, as `problem.encode` gives them.
        Y: the outputs; a call that crashed has none.
        Yvar: the noise variances that were told.
        predicted, predicted_variance: the law of `Y` when the row was asked for, uncalibrated.
    """

    X: Tensor
    Y: Tensor
    Yvar: Tensor
    predicted: Tensor
    predicted_variance: Tensor

    @classmethod
    def of(cls, X: Any, Y: Any, Yvar: Any = None) -> "Observations":
        """A user's finite results, checked."""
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
        blank = torch.full_like(Y, torch.nan)
        return cls(X, Y, Yvar.reshape(-1).expand(Y.numel()).reshape(Y.shape), blank, blank)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Tensor | slice | list[int]) -> "Observations":
        return self._map(lambda table: table[rows])

    def to(self, device: torch.device) -> "Observations":
        return self._map(lambda table: table.to(device))

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Observations":
        return Observations(*(function(getattr(self, field.name)) for field in fields(self)))

    def output(self, index: int) -> "Observations":
        """Of one output alone."""
        return replace(self._map(lambda table: table[:, index : index + 1]), X=self.X)

    @property
    def crashed(self) -> Tensor:
        """Which calls gave no result."""
        return self.Y.isnan().any(-1)

    def results(self) -> "Observations":
        """The calls that gave one. A result told twice counts once, unless known to be noisy."""
        good = self[~self.crashed]
        position = torch.arange(len(good), device=self.X.device)
        tag = (position + 1) * (good.Yvar > 0).any(-1)
        group = torch.cat([good.X, good.Y, tag[:, None]], 1).unique(dim=0, return_inverse=True)[1]
        first = position.scatter_reduce(0, group, position, "amin", include_self=False)
        return good[first[group] == position]

    @property
    def has_known_noise(self) -> bool:
        return bool((self.Yvar > 0).any())

    @property
    def prediction_errors(self) -> Tensor:
        """`k x p`, in standard deviations, of the results that were predicted."""
        errors = (self.Y - self.predicted) * self.predicted_variance.rsqrt()
        return errors[~errors.isnan().any(-1)]

    @property
    def centre(self) -> Tensor:
        return self.Y.mean(0)

    @property
    def spread(self) -> Tensor:
        """Of each output; for a constant one, its size."""
        spread, size = self.Y.std(0, correction=0), self.centre.abs()
        return torch.where(spread > 1e-14 * size, spread, torch.where(size > 0, size, 1.0))

    @property
    def standardised(self) -> Tensor:
        return (self.Y - self.centre) / self.spread
