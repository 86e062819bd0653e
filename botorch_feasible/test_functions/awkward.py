"""Simulators as they come: not smooth, noisy, failing, or with an input that spans decades."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.problems import FeasibleSet, Problem, below
from botorch_feasible.test_functions.case import Case
from botorch_feasible.test_functions.feasible import UNIT_SQUARE, Branin


class Kink(Case):
    """The slope flips along a diagonal, which gives the set two sharp tips."""

    def pose(self) -> Problem:
        return FeasibleSet(UNIT_SQUARE, below(0.35))

    def function(self, *inputs: Tensor) -> Tensor:
        x1, x2 = inputs[0].split(1, -1)
        return (x2 - 0.2 - 0.6 * x1).abs() + 2.5 * (x1 - 0.5) ** 2


class Jump(Case):
    """A bowl with a step, along a line that cuts through the set."""

    def pose(self) -> Problem:
        return FeasibleSet(UNIT_SQUARE, below(0.5))

    def function(self, *inputs: Tensor) -> Tensor:
        x1, x2 = inputs[0].split(1, -1)
        return 4 * (x1 - 0.45) ** 2 + 4 * (x2 - 0.5) ** 2 + (x1 + 0.5 * x2 > 0.8).to(x1) * 0.3


class Island(Case):
    """A wide bowl, and far from it a narrow dip that holds a tenth of the set."""

    def pose(self) -> Problem:
        return FeasibleSet(UNIT_SQUARE, below(0.2))

    def function(self, *inputs: Tensor) -> Tensor:
        x1, x2 = inputs[0].split(1, -1)
        dip = (-((x1 - 0.8) ** 2 + (x2 - 0.75) ** 2) / 0.012).exp()
        return 4 * (x1 - 0.3) ** 2 + 4 * (x2 - 0.35) ** 2 - 2.4 * dip


class LogBranin(Branin):
    """Branin with its first input stretched over 1e-6 to 1. Its twin in logarithms is `Branin`."""

    def pose(self) -> Problem:
        return FeasibleSet({"x1": (1e-6, 1), "x2": (0, 1)}, below(10), log_scale=["x1"])

    def function(self, *inputs: Tensor) -> Tensor:
        x1, x2 = inputs[0].unbind(-1)
        return super().function(torch.stack([1 + x1.log10() / 6, x2], dim=-1))


@dataclass(frozen=True)
class NoisyBranin(Branin):
    """Branin, whose simulator adds normal noise of standard deviation 1.

    The noise follows from the seed, the point and how often this object was called there, so it
    does not depend on the order of calls.
    """

    seed: int = field(default=0, compare=False)  # every seed has the same true set

    def simulator(self, *inputs: Any) -> float | np.ndarray:
        point = tuple(np.array(inputs[0], dtype=np.float64).view(np.uint32).tolist())
        self._calls[point] += 1
        noise = np.random.default_rng([self.seed, self._calls[point], *point]).standard_normal()
        return super().simulator(*inputs) + noise

    @cached_property
    def _calls(self) -> Counter[tuple[int, ...]]:
        return Counter()


class FailingBranin(Branin):
    """Branin, whose simulator raises on a rectangle across half of the middle component.

    The true set leaves that rectangle out.
    """

    def simulator(self, *inputs: Any) -> float | np.ndarray:
        y = super().simulator(*inputs)
        if np.isnan(y):
            raise RuntimeError("The solver did not converge.")
        return y

    def function(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        return super().function(x).masked_fill(self._depth(x)[..., None] > 0, torch.nan)

    def _margin(self, x: Tensor) -> Tensor:
        # The factor is about Branin's slope, so both parts of the boundary are measured alike.
        return torch.maximum(self._violation(super().function(x)), 100 * self._depth(x))

    @staticmethod
    def _depth(x: Tensor) -> Tensor:
        """How far inside the rectangle 0.55 < x1 < 0.75, x2 < 0.45 a design is."""
        return torch.minimum(0.1 - (x[..., 0] - 0.65).abs(), 0.45 - x[..., 1])
