"""The results of calls, as one value that fits, strategies, the stop rule and estimates share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import as_float64, as_points
from botorch_feasible.problems.regions import Region


@dataclass(frozen=True, eq=False)
class Observations:
    """One row for each call. The `n x p` tables are in the user's units, and NaN where unknown.

    Attributes:
        X: `n x D` model inputs, as `problem.encode` gives them.
        Y: the outputs, as far as they were measured.
        Yvar: the noise variances that were told.
        predicted, predicted_variance: the law of `Y` when the row was asked for, uncalibrated.
        crashed: n booleans, for calls that failed to give an output that has a limit.
        audit: n booleans, for calls that were made to test the model where it was sure.
        number: n indices among the study's calls.
    """

    X: Tensor
    Y: Tensor
    Yvar: Tensor
    predicted: Tensor
    predicted_variance: Tensor
    crashed: Tensor
    audit: Tensor
    number: Tensor

    @classmethod
    def of(cls, X: Any, Y: Any, Yvar: Any = None) -> Observations:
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
        Yvar = Yvar.reshape(-1).expand(Y.numel()).reshape(Y.shape)
        number = torch.arange(len(X), device=X.device)
        return cls(X, Y, Yvar, blank, blank, number < 0, number < 0, number)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Tensor | slice | list[int]) -> Observations:
        return self._map(lambda table: table[rows])

    def to(self, device: torch.device) -> Observations:
        return self._map(lambda table: table.to(device))

    def _map(self, function: Callable[[Tensor], Tensor]) -> Observations:
        return Observations(*(function(getattr(self, field.name)) for field in fields(self)))

    def output(self, index: int) -> Observations:
        """Of one output alone."""
        tables = ("Y", "Yvar", "predicted", "predicted_variance")
        return replace(self, **{name: getattr(self, name)[:, index, None] for name in tables})

    def has_number(self, numbers: Collection[int]) -> Tensor:
        """Which rows are these calls of the study."""
        return torch.isin(self.number, self.number.new_tensor(list(numbers)))

    def measured(self, outputs: list[int]) -> int:
        """The number of results of the one of these outputs that has the fewest."""
        return int((~self.Y[:, outputs].isnan()).sum(0).min())

    def verdicts(self, region: Region) -> tuple[Tensor, Tensor]:
        """Which calls meet the limits, and which violate them. One with a gap does neither."""
        whole = ~self.Y[:, region.limited].isnan().any(-1)
        meets = region.contains(self.Y.nan_to_num())
        return whole & meets, whole & ~meets

    def varied(self, outputs: list[int]) -> Tensor:
        """Whether each of these outputs has taken two values."""
        Y = self.Y[:, outputs]
        return Y.nan_to_num(-torch.inf).amax(0) > Y.nan_to_num(torch.inf).amin(0)

    def complete(self, outputs: list[int]) -> Observations:
        """The rows that have all these outputs. A gap in another output gets that one's mean."""
        rows = self[~self.Y[:, outputs].isnan().any(-1)]
        return replace(rows, Y=rows.Y.where(~rows.Y.isnan(), rows.Y.nanmean(0).nan_to_num()))

    def clean(self, region: Region, noisy: bool) -> bool:
        """Whether a call would give the same result again, given a fit that is `noisy` or not."""
        doubted = noisy and not set(region.limited) <= set(self.reproduced)
        return not (doubted or self.has_known_noise or region.random)

    def results(self, random: bool = False) -> Observations:
        """The calls that gave a number. One told twice counts once, unless known to be noisy."""
        good = self[self.answered]
        return good if random else good[firsts(good.groups()).unique()]

    def groups(self) -> Tensor:
        """n labels, which are equal for clean calls of the same inputs and outputs."""
        tag = (self.number + 1) * (self.Yvar > 0).any(-1)
        table = torch.cat([self.X, self.Y.nan_to_num(torch.inf), tag[:, None]], dim=1)
        return table.unique(dim=0, return_inverse=True)[1]

    @property
    def reproduced(self) -> list[int]:
        """The outputs that came out the same whenever the study asked for an earlier row again."""
        group = self.X.unique(dim=0, return_inverse=True)[1]
        first = firsts(group)
        again = (first < torch.arange(len(self), device=first.device))[:, None]
        change = (self.Y - self.Y[first]).where(again & ~self.predicted.isnan(), torch.nan).abs()
        return (change.nan_to_num(-1.0).amax(0) == 0).nonzero()[:, 0].tolist()

    @property
    def scattered(self) -> bool:
        """Whether noise was told, or two calls of the same inputs have differed."""
        first = firsts(self.X.unique(dim=0, return_inverse=True)[1])
        return self.has_known_noise or bool(((self.Y - self.Y[first]).abs() > 0).any())

    @property
    def has_known_noise(self) -> bool:
        return bool((self.Yvar > 0).any())

    @property
    def answered(self) -> Tensor:
        """Which calls gave a number."""
        return ~self.Y.isnan().all(-1)

    @property
    def scores(self) -> Tensor:
        """`n x p` errors of the predictions, in standard deviations; NaN where there was none."""
        return (self.Y - self.predicted) * self.predicted_variance.rsqrt()

    @property
    def prediction_errors(self) -> Tensor:
        """The `k x p` scores of the results that were predicted."""
        scores = self.scores
        return scores[~scores.isnan().all(-1)].nan_to_num(1.0)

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


def firsts(group: Tensor) -> Tensor:
    """For each of n labels, where it first stands."""
    position = torch.arange(len(group), device=group.device)
    return position.scatter_reduce(0, group, position, "amin", include_self=False)[group]
