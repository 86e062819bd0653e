"""Feasible sets in two dimensions, with one output or several."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from botorch_feasible.problems import FeasibleSet, Problem, below
from botorch_feasible.test_functions.case import Case
from botorch_feasible.test_functions.truth import SetLike

UNIT_SQUARE = {"x1": (0, 1), "x2": (0, 1)}


def branin(a: Tensor, b: Tensor, curvature: float = 5.0, slope: float = 5.0) -> Tensor:
    """Branin's function on its own scale."""
    valley = curvature * a**2 / (4 * math.pi**2) - slope * a / math.pi + 6
    return (b - valley) ** 2 + (10 * (1 - 1 / (8 * math.pi)) * a.cos() + 10)


class Intro(Case):
    """One smooth set that fills 62% of the square."""

    def pose(self) -> Problem:
        return FeasibleSet(UNIT_SQUARE, below(-3.2))

    def function(self, *inputs: Tensor) -> Tensor:
        x1, x2 = inputs[0].split(1, -1)
        return 2 * (1 - 2 * (-(x1**2)).exp() - 1.7 * (-2 * (x2 - 0.8) ** 2).exp())


class Branin(Case):
    """Three components that fill 16% of the square."""

    def pose(self) -> Problem:
        return FeasibleSet(UNIT_SQUARE, below(10))

    def function(self, *inputs: Tensor) -> Tensor:
        x1, x2 = inputs[0].split(1, -1)
        return branin(15 * x1 - 5, 15 * x2)

    def components_found(self, estimate: SetLike) -> list[float]:
        """The share of each true component, from left to right, that the estimate contains."""
        x = self.sample(4096)
        found = estimate.contains(x).cpu().double()
        # The components lie around a = -pi, pi and 3 pi, with ridges at 0 and 2 pi between them.
        component = ((15 * self.problem.space.to_unit(x)[:, 0] - 5) / (2 * math.pi)).floor() + 1
        return [float(found[component == i].mean()) for i in range(3)]


@dataclass(frozen=True)
class TwoBranins(Case):
    """Branin and a tilted variant, each under its own limit (Duhamel, 2025)."""

    limits: tuple[float, float] = (10.0, 10.0)

    def pose(self) -> Problem:
        return FeasibleSet(UNIT_SQUARE, below(self.limits))

    def function(self, *inputs: Tensor) -> Tensor:
        a, b = 15 * inputs[0][..., 0] - 5, 15 * inputs[0][..., 1]
        return torch.stack([branin(a, b), branin(a, b, 3, 4) + 2 * a - 9 * b + 22], dim=-1)


class Tower(Case):
    """A stand-in for a wind turbine: 13 vibration modes must each match a measured one.

    A chain of 13 unit masses is fixed at one end, and the designs are the stiffnesses of its
    lowest and highest springs. Output i is logit(1 - MAC), where MAC is the squared cosine
    between the simulated and the measured mode i.
    """

    resolution = 2**16

    def pose(self) -> Problem:
        return FeasibleSet({"x1": (0.8, 1.2), "x2": (0.6, 1.4)}, below([-3.0] * 13))

    def function(self, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        index = torch.arange(1, 14, dtype=x.dtype, device=x.device)
        nominal = self._modes(x.new_ones(2))
        measured = nominal * nominal[0].sign() + 0.02 * (7 * index[:, None] + 3 * index**2).sin()
        mac = (self._modes(x) * measured).sum(-2).square() / measured.square().sum(0)
        return (1 - mac).logit()

    @staticmethod
    def _modes(x: Tensor) -> Tensor:
        """Unit modes as columns, by rising frequency."""
        x1, x2 = x.unbind(-1)
        springs = torch.stack([x1] * 4 + [torch.ones_like(x1)] * 5 + [x2] * 4 + [0 * x1], dim=-1)
        diagonal = (springs[..., :-1] + springs[..., 1:]).diag_embed()
        return torch.linalg.eigh(diagonal - springs[..., 1:-1].diag_embed(-1)).eigenvectors
