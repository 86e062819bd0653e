"""Quantile sets with several ways to fail."""

import math

import torch
from scipy import stats
from torch import Tensor

from botorch_feasible.numerics.normal import cdf, log_density
from botorch_feasible.numerics.quadrature import legendre_rule
from botorch_feasible.problems import Problem, QuantileSet, above, below
from botorch_feasible.test_functions.case import Case
from botorch_feasible.test_functions.feasible import UNIT_SQUARE

_NORMALS = {"u": stats.norm(), "v": stats.norm()}


class FourBranch(Case):
    """The series system of four branches (Waarts, 2000), with the design as a reserve on each."""

    resolution = 2**14

    def pose(self) -> Problem:
        return QuantileSet({"reserve": (-1, 3)}, _NORMALS, above(0), alpha=1e-3)

    def function(self, *inputs: Tensor) -> Tensor:
        u, v = inputs[1].split(1, -1)
        curved = 3 + 0.1 * (u - v) ** 2 - (u + v).abs() / math.sqrt(2)
        return inputs[0] + torch.minimum(curved, 6 / math.sqrt(2) - (u - v).abs())

    def _margin(self, x: Tensor) -> Tensor:
        # Along (u - v) / sqrt(2): beyond the straight branches, or between them and past a curve.
        edge, (nodes, weights) = 3 + x / math.sqrt(2), legendre_rule(64, x.device)
        across = edge * nodes
        between = (log_density(across).exp() * cdf(-3 - x - 0.2 * across**2)) @ weights
        return 2 * cdf(-edge[:, 0]) + 4 * edge[:, 0] * between - 1e-3


class CrashOrViolate(Case):
    """Low values of s crash the simulator, and high ones break the limit."""

    def pose(self) -> Problem:
        return QuantileSet(UNIT_SQUARE, {"s": stats.uniform()}, below(1), alpha=0.2)

    def function(self, *inputs: Tensor) -> Tensor:
        (a, b), s = inputs[0].split(1, -1), inputs[1]
        return (s + 0.3 * a).masked_fill(s < 0.2 * b, torch.nan)

    def _margin(self, x: Tensor) -> Tensor:
        return 0.3 * x[:, 0] + 0.2 * x[:, 1] - 0.2


class BatchReactor(Case):
    """The purity and the profit of 2A -> B -> C, with uncertain rates (Kucherenko et al., 2020)."""

    resolution = 2**13

    def pose(self) -> Problem:
        means = {"E1": 2500.2, "E2": 5000.1, "k1": 0.0641, "k2": 9938.1}
        laws = {name: stats.norm(mean, mean / 100) for name, mean in means.items()}
        bounds = {"minutes": (250, 350), "kelvin": (250, 350)}
        return QuantileSet(bounds, laws, above([0.8, 128]), 0.5, output_names=["purity", "profit"])

    def function(self, *inputs: Tensor) -> Tensor:
        (minutes, kelvin), (e1, e2, k1, k2) = (part.split(1, -1) for part in inputs)
        making = 4000 * k1 * (-e1 / kelvin).exp() * minutes
        decay, left = k2 * (-e2 / kelvin).exp() * minutes, 2000 / (1 + making)
        # B is all that was made, less its decay since; integrated over log(1 + making t).
        nodes, weights = legendre_rule(12, minutes.device)
        growth = (making.log1p() * nodes).exp()
        kept = (decay * ((growth - 1) / making - 1)).exp() / growth
        product = 1000 * making.log1p() * (kept @ weights)[..., None]
        profit = (100 * product - 40_000) / (minutes + 30)
        return torch.cat([product / (1000 + left / 2), profit], dim=-1)


class ShortColumn(Case):
    """A column under a force and a moment that are correlated (Kuschel and Rackwitz, 1997)."""

    resolution = 2**12

    def pose(self) -> Problem:
        laws = _NORMALS | {"strength": stats.lognorm(0.1, scale=5)}
        return QuantileSet({"width": (5, 15), "depth": (15, 25)}, laws, above(0), alpha=0.00621)

    def function(self, *inputs: Tensor) -> Tensor:
        (width, depth), (u, v, strength) = (part.split(1, -1) for part in inputs)
        force, moment = 500 + 100 * u, 2000 + 200 * (u + math.sqrt(3) * v)
        capacity = width * depth * strength
        return 1 - 4 * moment / (capacity * depth) - (force / capacity) ** 2
