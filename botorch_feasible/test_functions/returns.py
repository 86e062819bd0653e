"""What ordinary simulators return: decades, plateaus, verdicts, codes, crashes and slips."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.problems import FeasibleSet, Problem, below, passes
from botorch_feasible.test_functions.case import Case
from botorch_feasible.test_functions.feasible import UNIT_SQUARE


class Diode(Case):
    """Shockley's forward current, which spans 15 decades."""

    def pose(self) -> Problem:
        return FeasibleSet({"volts": (0.2, 0.8), "kelvin": (250, 400)}, below(1e-6))

    def function(self, *inputs: Tensor) -> Tensor:
        volts, kelvin = inputs[0].split(1, -1)
        return 1e-14 * (volts / (8.617e-5 * kelvin)).exp()


@dataclass(frozen=True)
class Bowl(Case):
    """A smooth bowl, `returned` as its "height", as a "verdict", "clipped" or "rounded"."""

    returned: str = "height"

    def pose(self) -> Problem:
        limits = {"verdict": passes(), "clipped": below(0)}
        return FeasibleSet(UNIT_SQUARE, limits.get(self.returned, below(0.12)))

    def function(self, *inputs: Tensor) -> Tensor:
        y = self._height(inputs[0])
        forms = {"height": y, "verdict": (y <= 0.12).to(y), "clipped": (y - 0.12).relu()}
        return (forms | {"rounded": y.round(decimals=2)})[self.returned]

    def _margin(self, x: Tensor) -> Tensor:
        return self._height(x)[:, 0] - (0.125 if self.returned == "rounded" else 0.12)

    @staticmethod
    def _height(x: Tensor) -> Tensor:
        a, b = x.split(1, -1)
        return (a - 0.4) ** 2 + (b - 0.55) ** 2 + 0.1 * (5 * a).sin() * b


@dataclass(frozen=True)
class CodedBowl(Bowl):
    """The bowl, but for a corner outside the set, where the solver gives up and returns `code`."""

    code: float = 1e6

    def function(self, *inputs: Tensor) -> Tensor:
        corner = inputs[0].sum(-1, keepdim=True) > 1.55
        return super().function(*inputs).masked_fill(corner, self.code)


@dataclass(frozen=True)
class SlipBowl(Bowl):
    """The bowl, whose simulator multiplies the result of one `call` by a `factor`."""

    call: int = 11
    factor: float = 1000.0

    def simulator(self, *inputs: Any) -> float | np.ndarray:
        return super().simulator(*inputs) * (self.factor if next(self._count) == self.call else 1)

    @cached_property
    def _count(self) -> Iterator[int]:
        return itertools.count(1)


def _in_disc(x: Tensor, a: float, b: float) -> Tensor:
    return 0.02 - (x - x.new_tensor([a, b])).square().sum(-1, keepdim=True)


class ZeroDamage(Case):
    """A damage that is exactly 0 outside a small disc."""

    def pose(self) -> Problem:
        return FeasibleSet(UNIT_SQUARE, below(0.1))

    def function(self, *inputs: Tensor) -> Tensor:
        return 50 * _in_disc(inputs[0], 0.7, 0.3).relu()

    def _margin(self, x: Tensor) -> Tensor:
        return 50 * _in_disc(x, 0.7, 0.3)[:, 0] - 0.1


class CrashInside(Case):
    """A plane, whose simulator gives NaN on a disc in the middle of the set."""

    def pose(self) -> Problem:
        return FeasibleSet(UNIT_SQUARE, below(0.8))

    def function(self, *inputs: Tensor) -> Tensor:
        a, b = inputs[0].split(1, -1)
        return (a + 0.3 * b).masked_fill(_in_disc(inputs[0], 0.3, 0.5) > 0, torch.nan)

    def _margin(self, x: Tensor) -> Tensor:
        return torch.maximum(x[:, 0] + 0.3 * x[:, 1] - 0.8, 3 * _in_disc(x, 0.3, 0.5)[:, 0])
