"""Uncertain inputs that are sampled functions.

A curve has too many values for a GP, so a model sees its Karhunen-Loeve coordinates: its
projections on the few shapes along which the listed curves vary most. The simulator always
gets a listed curve itself.
"""

import itertools
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU, in_chunks
from botorch_feasible.numerics.tensors import Stream, as_count, as_float64, as_points
from botorch_feasible.problems.box import ROUNDING
from botorch_feasible.problems.names import MAX_INPUTS, MAX_SCENARIOS, check_limit, check_shapes
from botorch_feasible.problems.scenarios import Listed, as_weights

# By default, components are kept until they miss no more than this share of the variance...
_ENOUGH = 1e-3
# ... but no more than this many: further inputs cost a GP more calls than they explain.
_MOST_COMPONENTS = 12
# A share of the variance under this is rounding.
_NEGLIGIBLE = 1e-13
# Up to this many curves or values, a full SVD is as quick as a randomised one.
_FULL_SVD = 256
# Spare directions and passes of the randomised SVD: accuracy against time.
_OVERSAMPLING, _POWER_ITERATIONS = 24, 4
# Coordinates this close, as a share of their range, tie; and the nudge that then parts them.
_TIE, _NUDGE = 1e-8, 1e-5
# Curves with a large offset all round alike, so one must also be within this share of the range.
_ROUNDING_REACH = 1e-2


class Curves(Listed):
    """N sampled functions that are themselves the law, such as driving cycles or wind records.

    Args:
        values: `N x T`, or `N x C x T` for curves with C channels. Each channel counts the same,
            whatever its unit.
        times: the T increasing times. Evenly spaced by default.
        weights: the curves' probabilities, up to a factor. Equal by default.
        n_components: how many coordinates a model sees. By default enough for 99.9% of the
            variance, and at most 12.

    Attributes:
        n_components: how many were kept.
        missed: the share of the variance that they leave out.
    """

    n_components: int
    missed: float
    _mean: Tensor
    _projection: Tensor
    _eigenvalues: Tensor

    def __init__(
        self, values: Any, times: Any = None, weights: Any = None, n_components: int | None = None
    ) -> None:
        curves = _as_curves(values)
        rows, shares = curves.flatten(1), as_weights(weights, len(curves))
        durations = _durations(times, curves.shape[-1])
        most = min(*rows.shape, MAX_INPUTS - 1)
        if n_components is not None and as_count(n_components, "n_components") > most:
            raise ValueError(f"n_components must be at most {most} here, got {n_components}.")

        # Measured from one of the curves, a value that they all share centres to exactly 0.
        origin = rows[shares.argmax()]
        centred = rows - origin
        shift = shares @ centred
        table = centred.sub_(shift).mul_(shares.sqrt()[:, None])
        metric = _metric(table.norm(dim=0).square().view(-1, len(durations)), durations)
        eigenvalues, shapes = _principal(table.mul_(metric), n_components or _MOST_COMPONENTS)

        total = table.norm().square()
        missed = (total - eigenvalues.cumsum(0)) / total.clamp_min(1e-300)
        count = n_components or min(int((missed > _ENOUGH).sum()) + 1, len(missed))
        projection = (metric[:, None] * shapes * (eigenvalues > _NEGLIGIBLE * total))[:, :count]
        centred = torch.sub(rows, origin + shift, out=table)
        projection = _untied(projection, centred, metric)
        positions = itertools.product(*map(range, curves.shape[1:]))
        self._set(
            n_components=int(count),
            missed=float(missed[count - 1] * (missed[count - 1] > _NEGLIGIBLE)),
            names=tuple(f"component {k + 1}" for k in range(count)),
            value_names=tuple(f"curve{list(position)}" for position in positions),
            value_shape=tuple(curves.shape[1:]),
            _mean=origin + shift,
            _projection=projection,
            _eigenvalues=eigenvalues[:count],
        )
        self._list(rows, centred @ projection, shares)

    @property
    def eigenvalues(self) -> Tensor:
        """The variance of each kept coordinate, from the largest down."""
        return self._eigenvalues.clone()

    def encode(self, values: Tensor) -> Tensor:
        """Coordinates of `... x width` curves. A listed curve gets exactly its stored ones."""
        reach = _ROUNDING_REACH * self.ruler()

        def project(rows: Tensor) -> Tensor:
            coordinates = (rows - self._mean) @ self._projection
            index = self.nearest(coordinates)
            twins = self._values[index].unflatten(1, (-1, self.value_shape[-1]))
            gap = (rows.reshape(twins.shape) - twins).abs().amax(-1)
            listed = (gap <= ROUNDING * twins.abs().amax(-1)).all(-1, keepdim=True)
            stored = self._coordinates[index]
            listed &= (coordinates - stored).norm(dim=-1, keepdim=True) <= reach
            return torch.where(listed, stored, coordinates)

        rows = values.cpu().reshape(-1, len(self._mean))
        coordinates = in_chunks(project, rows, cost=len(self._mean), least=64)
        return coordinates.reshape(*values.shape[:-1], self.n_components).to(values)

    def ruler(self) -> Tensor:
        # The coordinates share one unit, in which distance is that between the curves.
        return super().ruler()[:1]


def _as_curves(values: Any) -> Tensor:
    check_shapes(values, "Curves values")
    curves = as_float64(values, "Curves values", CPU).detach()
    if curves.ndim not in (2, 3) or curves.numel() == 0:
        raise ValueError(
            f"Curves values must be N x T or N x C x T, got shape {tuple(curves.shape)}."
        )
    check_limit(len(curves), MAX_SCENARIOS, "curves")
    return as_points(curves.flatten(1), "Curves values", curves[0].numel()).view(curves.shape)


def _durations(times: Any, count: int) -> Tensor:
    """How much time each of `count` samples stands for, by the trapezoid rule."""
    if times is None:
        times = torch.linspace(0, 1, count, dtype=torch.float64, device=CPU)
    times = as_float64(times, "times", CPU).detach()
    if times.shape != (count,):
        raise ValueError(
            f"times needs one entry per sample of a curve, {count}; got shape {tuple(times.shape)}."
        )
    steps = times.diff()
    bad = ~times.isfinite() | torch.cat([steps.new_ones(1), steps]).le(0)
    if bad.any():
        row = int(bad.nonzero()[0])
        raise ValueError(f"times must be finite and increase; row {row} is {times[row]}.")
    if count == 1:
        return torch.ones_like(times)
    padded = torch.nn.functional.pad(steps, (1, 1))
    return (padded[1:] + padded[:-1]) / 2


def _metric(variances: Tensor, durations: Tensor) -> Tensor:
    """Factors that turn the integral of a squared curve into a sum of squares.

    `variances` are `C x T`. Several channels are each scaled to a total variance of 1.
    """
    totals = (variances @ durations)[:, None]
    scale = torch.where((totals > 0) & (len(totals) > 1), totals, 1.0)
    return (durations / scale).sqrt().flatten()


def _principal(table: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest `count` eigenvalues of table' table, and their eigenvectors as columns.

    A large table is first reduced to its leading range (Halko, Martinsson and Tropp, 2011).
    """
    if min(table.shape) > _FULL_SVD:
        reduced = Stream(CPU, 0).normal(count + _OVERSAMPLING, table.shape[1])
        for _ in range(_POWER_ITERATIONS):
            reduced = torch.linalg.qr(table @ reduced.T).Q.T @ table
        table = reduced
    _, singular, vectors = torch.linalg.svd(table, full_matrices=False)
    vectors = vectors[:count].T
    # The sign of an eigenvector is arbitrary; fixing it gives the same coordinates everywhere.
    peaks = vectors.gather(0, vectors.abs().argmax(0, keepdim=True))
    return singular[:count].square(), vectors * peaks.sign()


def _untied(projection: Tensor, centred: Tensor, metric: Tensor) -> Tensor:
    """`projection`, tilted a little if it gives different curves the same coordinates."""
    tilt = metric * Stream(CPU, 1).normal(len(metric))
    coordinates, fingerprints = centred @ projection, centred @ tilt
    spread, size = coordinates[:, 0].abs().max(), fingerprints.abs().max()
    if spread == 0:
        return projection
    cells = (torch.column_stack([coordinates / spread, fingerprints / size]) / _TIE).round()
    if len(cells[:, :-1].unique(dim=0)) == len(cells.unique(dim=0)):
        return projection
    return torch.column_stack(
        [projection[:, :-1], projection[:, -1] + _NUDGE * spread / size * tilt]
    )
