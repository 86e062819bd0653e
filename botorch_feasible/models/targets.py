"""One output's results as a likelihood takes them, on each scale that a fit may try."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.inference.scale import IDENTITY, Scale
from botorch_feasible.numerics.normal import FAR
from botorch_feasible.problems import Box, Observations

#: For each bent scale: the side of the results on which its centre lies, and how many widths away.
#: A logarithm's pole is that far from the nearest result; "asinh" is centred on a limit.
BENDS = {"log": (1.0, 1e3), "reflected": (-1.0, 1e3), "asinh": (0.0, 1.0)}
# A pole lies beyond a limit that no result has reached, by at least this share of the way to it.
_CLEARANCE = 0.1
# Where thresholds lie in a gap. In its middle, a fair fit and an excellent one would score alike.
_IN_GAP = (0.05, 0.95)


class Targets(NamedTuple):
    """`n x p` `values` at `n x d` `features`, about an `n x r` `trend`.

    Attributes:
        known_noise: n variances, NaN where not given. This and the rest are for one output only.
        marks: `n x 5`, in the units of the values: the ends of each one's interval, two
            neighbours in rank, and a threshold.
        weights: n, of those neighbours in the Jacobian.
        bend: 2, from `BENDS`; zeros if the values are standardised already.
    """

    features: Tensor
    trend: Tensor
    values: Tensor
    known_noise: Tensor
    marks: Tensor
    weights: Tensor
    bend: Tensor

    @classmethod
    def exact(cls, features: Tensor, trend: Tensor, values: Tensor, known: Tensor) -> Targets:
        """Of standardised numbers."""
        marks, zeros = values[:, :1].expand(-1, 5), torch.zeros_like(known)
        return cls(features, trend, values, known, marks, zeros, known.new_zeros(2))


@dataclass(frozen=True, eq=False)
class Output:
    """The `data` of one output, or of several that are exact, and how its numbers are read.

    Attributes:
        spaces: the box of the inputs and, if some span a wide ratio, the same in logarithms.
        reading: its plateaus and rounding.
        limits: the finite ones, near which a scale must predict well. With none, it is not bent.
        random: whether its two values come by chance.
        clean: whether a second call has shown that it has no noise.
    """

    data: Observations
    spaces: tuple[Box, ...]
    reading: Scale = IDENTITY
    limits: tuple[float, ...] = ()
    random: bool = False
    clean: bool = False
    _targets: dict[tuple[str, bool], Targets] = field(default_factory=dict, init=False)

    @cached_property
    def inexact(self) -> bool:
        return self.reading.censored or bool(self.data.Y.isnan().any())

    @cached_property
    def has_known_noise(self) -> bool:
        return not self.data.Yvar.isnan().all()

    @cached_property
    def _sorted(self) -> Tensor:
        """The distinct results."""
        y = self.data.Y[:, 0]
        return y[~y.isnan()].unique()

    @property
    def bends(self) -> list[str]:
        """The scales to try besides the identity. Known noise and rounding are the user's own."""
        plain = self.reading.step or self.data.has_known_noise or len(self._sorted) < 5
        return [] if plain or not self.limits else list(BENDS)

    @cached_property
    def _frames(self) -> dict[str, tuple[float, float]]:
        """For each bend, the value that its centre is measured from, and the unit."""
        low, high = self._sorted[[0, -1]].tolist()
        least = min([low, *(c - _CLEARANCE * (low - c) for c in self.limits if c < low)])
        most = max([high, *(c + _CLEARANCE * (c - high) for c in self.limits if c > high)])
        middle = sum(self.limits) / len(self.limits)
        return {
            name: (at, high - low) for name, at in zip(BENDS, (least, most, middle), strict=True)
        }

    def scale(self, bend: str, parameter: float) -> Scale:
        """At the logarithm of the distance to the pole, or of the width, in their unit."""
        if not bend:
            return self.reading
        (side, widths), (origin, unit) = BENDS[bend], self._frames[bend]
        distance, anchor = unit * math.exp(parameter), self._frames["asinh"][0]
        return replace(
            self.reading, centre=origin - side * distance, width=distance / widths, anchor=anchor
        )

    def lasting(self, bend: str, parameter: float) -> float:
        """The pole, or the width: these stay as more results come, and the parameter does not."""
        scale = self.scale(bend, parameter)
        return scale.width if bend == "asinh" else scale.centre

    def parameter(self, bend: str, lasting: float) -> float:
        """The inverse of that. A pole that the results have passed is put just beyond them."""
        if not bend:
            return 0.0
        (side, _), (origin, unit) = BENDS[bend], self._frames[bend]
        distance = side * (origin - lasting) if side else lasting
        return math.log(distance / unit) if distance > 0 else self.guesses(bend)[0]

    def guesses(self, bend: str) -> list[float]:
        """Parameters to start from: the distances of some results, and that of 0."""
        if not bend:
            return [0.0]
        (side, _), (origin, unit) = BENDS[bend], self._frames[bend]
        away = (self._sorted - origin).abs().sort()[0]
        distances = [*away[[1, len(away) // 4, 3 * len(away) // 4]].tolist(), side * origin]
        return [math.log(distance / unit) for distance in dict.fromkeys(distances) if distance > 0]

    @cached_property
    def identity_loss(self) -> float:
        """Minus the identity's log Jacobian, which makes its loss comparable with a bend's."""
        plain = self.targets("", False)
        return -float(plain.weights @ plain.marks[:, 2:4].diff()[:, 0].clamp_min(1e-300).log())

    def targets(self, bend: str, logged: bool) -> Targets:
        """With the bend still to be applied, so that a fit can move it."""
        if (bend, logged) not in self._targets:
            if bend:
                (origin, unit), plain = self._frames[bend], self.targets("", logged)
                table, shape = (self._table - origin) / unit, self._table.new_tensor(BENDS[bend])
                found = plain._replace(
                    values=table[:, :1], marks=table[:, 1:].clamp(-FAR, FAR), bend=shape
                )
            else:
                found = self.on(self.reading, logged)[0]
            self._targets[bend, logged] = found
        return self._targets[bend, logged]

    def on(self, scale: Scale, logged: bool) -> tuple[Targets, Tensor, Tensor]:
        """Standardised on a given scale; with the centre and the spread that this takes away."""
        features, outputs = self.spaces[logged].features(self.data.X), self.data.Y.shape[1]
        table = scale.latent(self._table)
        latent = replace(self.data, Y=table[:, :1] if outputs == 1 else self.data.Y)
        centre, spread = latent.centre, latent.spread
        known = (self.data.Yvar / spread**2)[:, 0]
        marks = ((table[:, 1:] - centre[0]) / spread[0]).clamp(-FAR, FAR)
        parts = latent.standardised, known, marks, self._ranks[1], known.new_zeros(2)
        return Targets(features, torch.ones_like(features[:, :1]), *parts), centre, spread

    @cached_property
    def _table(self) -> Tensor:
        """`n x 6`, in the user's units: a number for each result, then the `Targets.marks`."""
        y, distinct = self.data.Y[:, 0], self._sorted
        stand_in = distinct[len(distinct) // 2] if len(distinct) else y.new_zeros(())
        ends = self.reading.interval(y) if len(distinct) else y.new_zeros(len(y), 2)
        values = y.where(~y.isnan(), stand_in)
        return torch.column_stack([values, ends, self._ranks[0], self._thresholds])

    @cached_property
    def _ranks(self) -> tuple[Tensor, Tensor]:
        """Neighbours among the exact results: their gaps give a Jacobian that has no pole."""
        y, distinct = self.data.Y[:, 0], self._sorted
        pairs, weights = y.new_zeros(len(y), 2), torch.zeros_like(y)
        if self.bends:
            distinct = distinct[(distinct > self.reading.floor) & (distinct < self.reading.ceiling)]
            exact = ((y > self.reading.floor) & (y < self.reading.ceiling)).sum()
            found = torch.stack([distinct[:-1], distinct[1:]], dim=1)
            found = found[distinct.diff() > 1e-9 * found.abs().amax(1)]
            pairs[:] = self._sorted[[0, -1]]
            pairs[: len(found)], weights[: len(found)] = found, (exact - 1) / max(len(found), 1)
        return pairs, weights

    @cached_property
    def _thresholds(self) -> Tensor:
        """n: the limits, and both ends of the half of the gaps between results nearest to them."""
        if not self.bends:
            return torch.zeros_like(self.data.Y[:, 0])
        distinct, limits = self._sorted, self._sorted.new_tensor(self.limits)
        ranks = torch.arange(1, len(distinct), device=distinct.device)[:, None]
        away = (ranks - torch.searchsorted(distinct, limits)).abs().amin(1)
        near = away.argsort(stable=True)[: len(away) // 2]
        ends = distinct[near, None] + distinct.diff()[near, None] * distinct.new_tensor(_IN_GAP)
        chosen = torch.cat([limits, ends.flatten()])
        return chosen[torch.arange(len(self.data), device=distinct.device) % len(chosen)]
