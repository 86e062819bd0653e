"""A finite list that is itself the law."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.numerics.arrays import names_of
from botorch_feasible.numerics.devices import CPU, in_chunks
from botorch_feasible.numerics.normal import cdf
from botorch_feasible.numerics.tensors import as_float64, as_points, no_autograd
from botorch_feasible.problems.box import hull
from botorch_feasible.problems.names import (
    MAX_INPUTS,
    MAX_SCENARIOS,
    as_names,
    check_limit,
    check_shapes,
)
from botorch_feasible.problems.source import Source
from botorch_feasible.problems.tables import check_aligned, in_order


def as_weights(weights: Any, count: int) -> Tensor:
    """`count` shares that sum to 1; equal ones by default."""
    if weights is None:
        return torch.full((count,), 1 / count, dtype=torch.float64, device=CPU)
    shares = as_float64(weights, "weights", CPU).detach()
    if shares.shape != (count,):
        raise ValueError(f"weights needs one entry per row, {count}; got {tuple(shares.shape)}.")
    if (bad := ~(shares.isfinite() & (shares >= 0))).any():
        row = int(bad.nonzero()[0])
        raise ValueError(f"weights must be finite and not negative; row {row} is {shares[row]}.")
    if shares.sum() == 0:
        raise ValueError("weights must not all be zero.")
    return shares / shares.sum()


def remoteness(rows: Tensor) -> Tensor:
    """Each row's distance from their mean, in standard deviations of the columns."""
    return ((rows - rows.mean(0)) / rows.std(0).clamp_min(1e-300)).norm(dim=-1)


class Listed(Source):
    """Weighted rows, of which only listed ones are ever simulated. Rows of weight 0 are dropped.

    A subclass calls `_list` once, with each row's values and coordinates.
    """

    unit_dim, smooth = 1, (False,)
    _values: Tensor
    _coordinates: Tensor
    _weights: Tensor

    def _list(self, values: Tensor, coordinates: Tensor, weights: Tensor) -> None:
        kept = weights > 0
        self._set(
            _values=values[kept],
            _coordinates=coordinates[kept],
            _weights=weights[kept],
            continuous=(False,) * coordinates.shape[1],
        )

    @property
    def values(self) -> Tensor:
        return self._values.reshape(-1, *self.value_shape).clone()

    @property
    def coordinates(self) -> Tensor:
        return self._coordinates.clone()

    @property
    def weights(self) -> Tensor:
        return self._weights.clone()

    def __len__(self) -> int:
        return len(self._weights)

    def draw(self, unit: Tensor) -> Tensor:
        return self._at(self._by_first, unit)

    def from_scores(self, scores: Tensor) -> Tensor:
        return self._at(self._by_remoteness, cdf(scores.detach()).cpu()).to(scores)

    @property
    def scores(self) -> Tensor:
        """`N x 1`, from which each row is drawn."""
        order, shares = self._by_remoteness
        return torch.special.ndtri(shares[order.argsort()] - self._weights / 2)[:, None]

    @property
    def dependence(self) -> Tensor:
        covariance = self._own(self._coordinates).T.cov(correction=0, aweights=self._weights)
        sd = torch.atleast_2d(covariance).diag().sqrt().clamp_min(1e-150)
        return (covariance / sd.outer(sd)).fill_diagonal_(1.0)

    def own_scores(self, scores: Tensor) -> Tensor:
        return self._own(self.from_scores(scores).cpu()).to(scores)

    def at_own_scores(self, scores: Tensor) -> Tensor:
        values, shares = self._columns
        levels = cdf(scores).cpu().reshape(-1, len(values)).T.contiguous()
        ranks = torch.searchsorted(shares, levels).clamp(max=len(self) - 1)
        return values.gather(1, ranks).T.reshape(scores.shape).to(scores)

    def _own(self, rows: Tensor) -> Tensor:
        """The normal score of the middle of each value's share."""
        values, shares = self._columns[0], pad(self._columns[1], (1, 0))
        low, high = (
            torch.searchsorted(values, rows.T.contiguous(), right=r) for r in (False, True)
        )
        return torch.special.ndtri((shares.gather(1, low) + shares.gather(1, high)).T / 2)

    @cached_property
    @no_autograd
    def _columns(self) -> tuple[Tensor, Tensor]:
        """`m x N`: each column in order, and the share of the law up to each value."""
        values, order = self._coordinates.T.contiguous().sort()
        return values, self._weights[order].cumsum(-1)

    def _at(self, ranking: tuple[Tensor, Tensor], unit: Tensor) -> Tensor:
        rank = torch.searchsorted(ranking[1], unit[..., 0].contiguous())
        return self._coordinates[ranking[0][rank.clamp(max=len(self) - 1)]]

    @cached_property
    def _by_first(self) -> tuple[Tensor, Tensor]:
        return self._ranking(self._coordinates[:, 0])

    @cached_property
    def _by_remoteness(self) -> tuple[Tensor, Tensor]:
        """So that a far score, of either sign, gives a row that lies far out."""
        first = self._coordinates[:, 0]
        return self._ranking(remoteness(self._coordinates).copysign(first - first.median()))

    @no_autograd
    def _ranking(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        order = keys.argsort(stable=True)
        return order, self._weights[order].cumsum(0)

    def support(self, cut: float) -> Tensor:
        return hull(self._coordinates)

    def nearest(self, coordinates: Tensor) -> Tensor:
        """Index of the listed row nearest to each of `... x m` coordinates, on the CPU."""
        ruler = self.ruler()
        listed = self._coordinates / ruler
        wanted = coordinates.detach().cpu().reshape(-1, listed.shape[1]) / ruler

        def closest(rows: Tensor) -> Tensor:
            return torch.cdist(rows, listed, compute_mode="donot_use_mm_for_euclid_dist").argmin(-1)

        return in_chunks(closest, wanted, cost=len(self)).reshape(coordinates.shape[:-1])

    def ruler(self) -> Tensor:
        """The length that counts as 1 along each coordinate."""
        low, high = hull(self._coordinates)
        return high - low

    def decode(self, coordinates: Tensor) -> Tensor:
        return self._values[self.nearest(coordinates)].to(coordinates)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({' x '.join(map(str, (len(self), *self.value_shape)))})"


class Scenarios(Listed):
    """An `N x m` list of the uncertain inputs' values: any dependence, any discrete law.

    Args:
        values: one scenario per row. A flat sequence is N scenarios of one input.
        weights: their probabilities, up to a factor. Equal by default.
        names: of the m inputs. Of a table, the columns to take, or new names for all of them.
    """

    def __init__(
        self, values: Any, weights: Any = None, *, names: Iterable[str] | None = None
    ) -> None:
        check_aligned(values, weights)
        if hasattr(values, "to_frame"):  # a series is one input
            values = values.to_frame()
        records = isinstance(values, list | tuple) and len(values) > 0
        if (own := names_of(values[0] if records else values)) is not None:
            listed = own if names is None else [names] if isinstance(names, str) else list(names)
            names = as_names(listed, len(listed), "s", "Scenarios")
            renamed = len(names) == len(own) and set(names).isdisjoint(own)
            values = in_order(values, own if renamed else names, "Scenarios values", by_name=True)
            values = np.ma.atleast_2d(values)
        check_shapes(values, "Scenarios values")
        rows = as_float64(values, "Scenarios values", CPU).detach()
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or rows.numel() == 0:
            raise ValueError(f"Scenarios values must be N x m, got shape {tuple(rows.shape)}.")
        count, width = rows.shape
        check_limit(count, MAX_SCENARIOS, "scenarios")
        check_limit(width, MAX_INPUTS, "inputs in each row of Scenarios")
        rows = as_points(rows, "Scenarios values", width)
        names = as_names(names, width, "s", "Scenarios")
        self._set(names=names, value_names=names, value_shape=(width,))
        self._list(rows, rows, as_weights(weights, count))

    @cached_property
    def whole(self) -> tuple[bool, ...]:
        return tuple((self._values == self._values.round()).all(0).tolist())
