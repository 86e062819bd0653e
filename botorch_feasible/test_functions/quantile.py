"""Quantile sets of moderate size, over continuous laws (Ait Abdelmalek-Lomenech et al., 2024)."""

import torch
from scipy import stats
from torch import Tensor

from botorch_feasible.problems import Problem, QuantileSet, above, below
from botorch_feasible.test_functions.case import Case
from botorch_feasible.test_functions.feasible import UNIT_SQUARE, branin

_HARTMANN_HEIGHTS = (1.0, 1.2, 3.0, 3.2)
_HARTMANN_RATES = ((10, 3, 17, 3.5), (0.05, 10, 17, 0.1), (3, 3.5, 1.7, 10), (17, 8, 0.05, 10))
_HARTMANN_CENTRES = (
    (0.1312, 0.1696, 0.5569, 0.0124),
    (0.2329, 0.4135, 0.8307, 0.3736),
    (0.2348, 0.1451, 0.3522, 0.2883),
    (0.4047, 0.8828, 0.8732, 0.5743),
)


class BraninMod(Case):
    """One design input and one skewed uncertain input; the set is 16% of the line."""

    resolution = 2**16

    def pose(self) -> Problem:
        return QuantileSet({"x": (0, 10)}, {"s": stats.beta(7.5, 1.9, scale=15)}, above(7.5), 0.05)

    def function(self, *inputs: Tensor) -> Tensor:
        x, s = inputs
        return branin(x, s, 5.1) / 12 + 3 * (x**1.25).sin() + (s**1.25).sin()


class DoubleCamel(Case):
    """The mean of two six-hump camels, each on one design input and one uncertain input."""

    resolution = 2**16

    def pose(self) -> Problem:
        law = stats.uniform(-1, 2)
        return QuantileSet({"x1": (-2, 2), "x2": (-2, 2)}, {"s1": law, "s2": law}, above(1.2), 0.15)

    def function(self, *inputs: Tensor) -> Tensor:
        x, s = inputs
        design = ((4 - 2.1 * x**2 + x**4 / 3) * x**2).sum(-1)
        uncertain = ((4 * s**2 - 4) * s**2).sum(-1)
        return (design + torch.einsum("...i,...i", x, s) + uncertain)[..., None] / 2


class Hartmann4(Case):
    """Hartmann's four bumps, on two design inputs and two uncertain ones."""

    resolution = 2**15

    def pose(self) -> Problem:
        law = stats.uniform(0, 1)
        return QuantileSet(UNIT_SQUARE, {"s1": law, "s2": law}, below(-1.1), 0.6)

    def function(self, *inputs: Tensor) -> Tensor:
        x, s = inputs
        rates, centres = x.new_tensor(_HARTMANN_RATES), x.new_tensor(_HARTMANN_CENTRES)

        def bumps(u: Tensor, columns: slice) -> Tensor:
            offsets = u[..., None, :] - centres[:, columns]
            return torch.einsum("...bi,bi->...b", offsets**2, -rates[:, columns]).exp()

        heights = x.new_tensor(_HARTMANN_HEIGHTS) * bumps(x, slice(0, 2))
        return (1.1 - torch.einsum("...b,...b", heights, bumps(s, slice(2, 4))))[..., None] / 0.839
