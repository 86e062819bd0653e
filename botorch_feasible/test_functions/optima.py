"""Standard problems of reliability-based design, whose least costs are known.

Each output must be positive with the probability of a reliability index, on its own. The least
costs are those that a local search found, with quantiles by sampling.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import norm, qmc
from torch import Tensor

from botorch_feasible.laws import gumbel, lognormal, weibull
from botorch_feasible.problems import QuantileSet, Tolerances, above

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class OptimumCase:
    """Its `cost` takes an array for each design input, and its `reserves` then one for each law.

    Attributes:
        tolerance: the standard deviation of each design input as made, or its share if `relative`.
    """

    cost: Callable[..., Any]
    reserves: Callable[..., Sequence[Array]]
    box: Sequence[tuple[float, float]]
    laws: Sequence[Any]
    index: float
    least: float
    tolerance: float = 0.0
    relative: bool = False

    @cached_property
    def problem(self) -> QuantileSet:
        bounds = {f"x{j + 1}": side for j, side in enumerate(self.box)}
        sources: list[Any] = [{f"s{j + 1}": law for j, law in enumerate(self.laws)}] * bool(
            self.laws
        )
        if self.tolerance:
            sources.append(
                Tolerances(dict.fromkeys(bounds, norm(0, self.tolerance)), self.relative)
            )
        middle = *np.mean(self.box, axis=1), *(law.median() for law in self.laws)
        names = [f"g{i + 1}" for i in range(len(self.reserves(*middle)))]
        alphas = dict.fromkeys(names, norm.sf(self.index))
        return QuantileSet(bounds, sources, dict.fromkeys(names, above(0)), alphas)

    def objective(self, x: Tensor) -> Tensor:
        return self.cost(*x.unbind(-1))

    def simulator(self, x: Array, s: Any = ()) -> Sequence[Array]:
        return self.reserves(*x, *s)

    def overload(self, design: Tensor) -> float:
        """The largest of its outputs' true risks, over the allowed one; good to about 1%."""
        dim, nominal = len(self.box), design.numpy()[:, None]
        unit = qmc.Sobol(dim + len(self.laws), rng=0).random_base2(20).T + 2.0**-31
        made = nominal + self.tolerance * norm.ppf(unit[:dim]) * (nominal if self.relative else 1)
        values = (law.ppf(own) for law, own in zip(self.laws, unit[dim:], strict=True))
        return max(float((g < 0).mean()) for g in self.reserves(*made, *values)) / norm.sf(
            self.index
        )


def _three_curves(u: Array, v: Array) -> Sequence[Array]:
    ellipse = (u + v - 5) ** 2 / 30 + (u - v - 12) ** 2 / 120
    return u**2 * v / 20 - 1, ellipse - 1, 80 / (u**2 + 8 * v + 5) - 1


def _waves(u: Array, v: Array) -> Sequence[Array]:
    return -(u * np.sin(4 * u) + 1.1 * v * np.sin(2 * v)), u + v - 3


def _from_corner(u: Any, v: Any) -> Any:
    return (3.7 - u) ** 2 + (4 - v) ** 2


def _sum(u: Any, v: Any) -> Any:
    return u + v


def _area(width: Any, height: Any) -> Any:
    return width * height


def _column(width: Array, height: Array, u: Array, v: Array, strength: Array) -> Sequence[Array]:
    force, moment = 500 + 100 * u, 2000 + 200 * (u + math.sqrt(3) * v)
    squash = width * height * strength
    return [1 - 4 * moment / (squash * height) - (force / squash) ** 2]


def _cantilever(width: Array, height: Array, *loads: Array) -> Sequence[Array]:
    sideways, downwards, strength, modulus = loads
    stress = 600 * (sideways / width + downwards / height) / (width * height)
    tip = 4e6 * np.hypot(sideways / width**2, downwards / height**2) / (modulus * width * height)
    return 1 - stress / strength, 1 - tip / 2.2535


def _bracket_mass(strut: Any, beam: Any, thickness: Any) -> Any:
    return 3.93 * thickness * (beam + strut * 4 / math.sqrt(27))


def _bracket(*inputs: Array) -> Sequence[Array]:
    """Sizes in cm, the load in kN, the modulus in GPa, the strength in MPa, and the rest in SI."""
    strut, beam, thickness = (size / 100 for size in inputs[:3])
    load, modulus, strength, density, span = inputs[3:]
    weight = 9.81e-3 * density * beam * thickness * span
    bending = 1e-3 * (2 * load + weight / 3) * span / (beam * thickness**2)
    buckling = 1e6 * 9 / 64 * math.pi**2 * modulus * thickness * strut**3 / span**2
    return strength - bending, buckling - 3 * load - 1.5 * weight


def _reducer_mass(*design: Any) -> Any:
    face, module, teeth, length1, length2, shaft1, shaft2 = design
    gears = face * module**2 * (3.3333 * teeth**2 + 14.9334 * teeth - 43.0934)
    shafts = length1 * shaft1**2 + length2 * shaft2**2
    ends = 7.477 * (shaft1**3 + shaft2**3) - 1.508 * face * (shaft1**2 + shaft2**2)
    return 0.7854 * (gears + shafts) + ends


def _reducer(*design: Array) -> Sequence[Array]:
    face, module, teeth, length1, length2, shaft1, shaft2 = design
    pitch = module * teeth
    return (
        1 - 27 / (face * module * pitch),
        1 - 397.5 / (face * pitch**2),
        1 - 1.93 * length1**3 / (pitch * shaft1**4),
        1 - 1.93 * length2**3 / (pitch * shaft2**4),
        1100 - 10 * np.sqrt(16.9e6 + (745 * length1 / pitch) ** 2) / shaft1**3,
        850 - 10 * np.sqrt(157.5e6 + (745 * length2 / pitch) ** 2) / shaft2**3,
        40 - pitch,
        face / module - 5,
        12 - face / module,
        1 - (1.9 + 1.5 * shaft1) / length1,
        1 - (1.9 + 1.1 * shaft2) / length2,
    )


_COLUMN = norm(), norm(), lognormal(mean=5, sd=0.5)
_BEAM = norm(500, 100), norm(1000, 100), norm(4e4, 2e3), norm(2.9e7, 1.45e6)
_STEEL = (
    gumbel(mean=100, sd=15),
    gumbel(mean=200, sd=16),
    lognormal(mean=225, sd=18),
    weibull(mean=7860, sd=786),
    norm(5, 0.25),
)
_GEARS = (2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)

#: By name.
OPTIMA = {
    "choi": OptimumCase(_sum, _three_curves, [(0, 10)] * 2, (), 3, 6.7288, 0.3),
    "haupt": OptimumCase(_from_corner, _waves, [(0, 3.7), (0, 4)], (), 2, 1.3259, 0.1),
    "short-column": OptimumCase(_area, _column, [(5, 15), (15, 25)], _COLUMN, 2.5, 216.29),
    "cantilever": OptimumCase(_area, _cantilever, [(1, 4)] * 2, _BEAM, 3, 9.5231),
    "bracket": OptimumCase(_bracket_mass, _bracket, [(5, 30)] * 3, _STEEL, 2, 1390.4, 0.05, True),
    "reducer": OptimumCase(_reducer_mass, _reducer, _GEARS, (), 3, 3038.6, 0.005),
}
