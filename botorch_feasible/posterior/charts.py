"""Cubes in which the failures of a law are far less rare than under the law itself."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.problems.failure import LEAST_PROBABILITY
from botorch_feasible.problems.source import Source

# The wider law keeps this share of the particles effective, and is no wider than the second number.
_EFFECTIVE, _WIDEST = 0.5, 2.5


@dataclass(frozen=True)
class WideChart:
    """The cube of the probabilities of a law whose scores are stretched.

    Each way to fail is more alike there. The more inputs a law has, the less it can be stretched.
    """

    law: Source
    negligible = LEAST_PROBABILITY / 10

    @property
    def dim(self) -> int:
        return self.law.unit_dim

    @property
    def stepped(self) -> bool:
        return self.law.finite

    @cached_property
    def stretch(self) -> float:
        loss = _EFFECTIVE ** (-2 / max(self.law.unit_dim - 1, 1))  # of one score along the boundary
        return min(_WIDEST, math.sqrt(loss + math.sqrt(loss * (loss - 1))))

    def scores(self, unit: Tensor) -> Tensor:
        """The law's own normal scores."""
        return self.stretch * torch.special.ndtri(unit.clamp(1e-15, 1 - 1e-15))

    def from_unit(self, unit: Tensor) -> Tensor:
        return self.law.from_scores(self.scores(unit))

    def density(self, unit: Tensor) -> Tensor:
        scores = self.scores(unit)
        log_ratio = self._misfit(scores) - scores.square().sum(-1) / 2
        return (log_ratio + self.law.unit_dim * math.log(self.stretch)).exp()

    def _misfit(self, scores: Tensor) -> Tensor:
        """Minus the logarithm of the chart's own density, but for its constant."""
        return scores.square().sum(-1) / (2 * self.stretch**2)


@dataclass(frozen=True, eq=False)
class ShiftedChart(WideChart):
    """The same about `K x m` `centres`, of which one more coordinate picks one."""

    centres: Tensor

    @property
    def dim(self) -> int:
        return self.law.unit_dim + 1

    def scores(self, unit: Tensor) -> Tensor:
        count = len(self.centres)
        which = (unit[..., -1].detach() * count).long().clamp(max=count - 1)
        return self.centres[which] + super().scores(unit[..., :-1])

    def _misfit(self, scores: Tensor) -> Tensor:
        gains = (scores @ self.centres.T - self.centres.square().sum(-1) / 2) / self.stretch**2
        return super()._misfit(scores) - gains.logsumexp(-1) + math.log(len(self.centres))
