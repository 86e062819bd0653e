"""Quantile sets of a millionth of their box, or less (Ait Abdelmalek-Lomenech et al., 2025)."""

import math
from importlib.resources import files

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from botorch_feasible.problems import Problem, QuantileSet, Scenarios, above, below, between
from botorch_feasible.test_functions.case import Case

_BETA = stats.truncnorm(-2.5, 2.5, loc=175, scale=50)


def _sobol_rows(dim: int, start: int) -> np.ndarray:
    """512 rows of the unscrambled sequence."""
    return stats.qmc.Sobol(dim, scramble=False).random_base2(10)[start : start + 512]


def _cube(dim: int, low: float, high: float) -> dict[str, tuple[float, float]]:
    return {f"x{i + 1}": (low, high) for i in range(dim)}


class _Small(Case):
    small = True
    resolution, asked = 2**17, 2**14


class OTLCircuit(_Small):
    """The midpoint voltage of a push-pull circuit, whose transistors' gain is uncertain."""

    _gains = _BETA.ppf([0.05, 0.95])

    def pose(self) -> Problem:
        bounds = {
            "Rb1": (50, 150),
            "Rb2": (25, 70),
            "Rf": (0.5, 3),
            "Rc1": (1.2, 2.5),
            "Rc2": (0.25, 1.2),
        }
        return QuantileSet(bounds, {"beta": _BETA}, below(2.65), alpha=0.05)

    def function(self, *inputs: Tensor) -> Tensor:
        x, beta = inputs
        rb1, rb2, rf, rc1, rc2 = x.split(1, -1)
        t = beta * (rc2 + 9)
        return ((12 * rb2 / (rb1 + rb2) + 0.74 + 0.74 * rf / rc1) * t + 11.35 * rf) / (t + rf)

    def _margin(self, x: Tensor) -> Tensor:
        # The voltage is monotone in the gain, so its quantile is at one of the gain's own.
        voltage = self.function(x[:, None], x.new_tensor(self._gains)[:, None])
        return self._violation(voltage).amax(-1)


class Piston(_Small):
    """The cycle time of a piston, over 512 scenarios of ambient pressure and temperature."""

    def pose(self) -> Problem:
        bounds = {"M": (30, 60), "S": (0.005, 0.02), "V0": (0.002, 0.01), "T0": (340, 360)}
        values = stats.arcsine([9e4, 290], [2e4, 6]).ppf(_sobol_rows(2, start=1))
        return QuantileSet(bounds, Scenarios(values, names=["P0", "Ta"]), above(1.148), alpha=0.05)

    def function(self, *inputs: Tensor) -> Tensor:
        mass, area, initial_volume, gas_temperature = inputs[0].split(1, -1)
        pressure, temperature = inputs[1].split(1, -1)
        spring = 1000
        t = (pressure * temperature) * (initial_volume / gas_temperature)
        force = pressure * area + (19.62 * mass - spring * initial_volume / area)
        stroke = ((force**2 + 4 * spring * t).sqrt() - force) / (2 * spring)
        return 2 * math.pi * ((spring + t / stroke**2) / mass).rsqrt()


class _Trid(_Small):
    def function(self, *inputs: Tensor) -> Tensor:
        x, s = inputs

        def trid(u: Tensor) -> Tensor:
            return ((u - 1) ** 2).sum(-1) - (u[..., 1:] * u[..., :-1]).sum(-1)

        return (trid(x) + trid(s) - x[..., -1] * s[..., 0])[..., None]


class Trid7(_Trid):
    """The Trid function. The set exists for these 512 scenarios, and not for a uniform law."""

    def pose(self) -> Problem:
        table = (files(__package__) / "trid7_scenarios.csv").read_text().splitlines()
        scenarios = Scenarios(98 * np.loadtxt(table, delimiter=",") - 49)
        return QuantileSet(_cube(4, -49, 49), scenarios, below(4700), alpha=0.1)


class Trid5(_Trid):
    """An empty set: the least 95% quantile is about 1138, against a limit of 1098.5."""

    def pose(self) -> Problem:
        law = stats.uniform(-25, 50)
        return QuantileSet(_cube(3, -25, 25), {"s1": law, "s2": law}, below(1098.5), alpha=0.05)


class Compressor(_Small):
    """A stand-in for a compressor blade: 13 design inputs, 5 uncertain ones, and two bands."""

    def pose(self) -> Problem:
        bands = between([-0.175] * 2, [0.175] * 2)
        return QuantileSet(_cube(13, 0, 1), Scenarios(_sobol_rows(5, start=0)), bands, alpha=0.05)

    def function(self, *inputs: Tensor) -> Tensor:
        x, s = inputs
        i = torch.arange(13, dtype=x.dtype, device=x.device)
        z, t = x - 0.3 - 0.1 * (i % 5), 2 * s - 1
        spread = 0.131 + 0.6 * z**2 @ (1 + i % 3) / 26
        centre1 = z @ i.cos() / 10 + 0.1 * (3 * z[..., 0] * z[..., 1]).sin()
        centre2 = z @ (2 * i).sin() / 10 + 0.1 * (z[..., 2] - z[..., 3]) ** 2
        y1 = centre1 + spread * (t @ s.new_tensor([1, 0.5, 0.25, 0.1, 0.05]))
        y2 = centre2 + spread * (t @ s.new_tensor([0.2, -0.9, 0.1, 0.5, 0.2]))
        return torch.stack([y1, y2 + 0.02 * t[..., 0] * t[..., 2]]).movedim(0, -1)
