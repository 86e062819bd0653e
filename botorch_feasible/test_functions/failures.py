"""Designs whose failure probabilities are known. A call fails where its result is negative.

Those named "rp" and a number are of TNO's black-box reliability challenge. The others
are of Echard et al. (2011, 2013), Bect et al. (2017), Der Kiureghian and De Stefano (1990)
and Rackwitz (2001). The probabilities are by quadrature or sampling, to about 0.5%; those of rp77,
rp107 and rp111 correct the published ones.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.stats import expon, norm, uniform

from botorch_feasible.laws import gumbel, lognormal
from botorch_feasible.problems import FailureSet, above

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class FailureCase:
    """The `reserve` of a design takes one array for each of its independent `laws`."""

    reserve: Callable[..., Array]
    laws: Sequence[Any]
    probability: float

    @cached_property
    def problem(self) -> FailureSet:
        return FailureSet({f"s{j + 1}": law for j, law in enumerate(self.laws)}, above(0))

    def simulator(self, s: Array) -> float:
        return float(self.reserve(*s))


def _shaft(strength: Array, diameter: Array, force: Array, length: Array, torque: Array) -> Array:
    return strength - 32 * np.hypot(force * length / 4, torque) / (math.pi * diameter**3)


def _quartic_valley(u: Array, v: Array) -> Array:
    return 2.5 + 0.00463 * (u + v - 20) ** 4 - 0.2357 * (u - v)


def _product(u: Array, v: Array) -> Array:
    return u * v - 146.14


def _narrow_tongue(u: Array, v: Array) -> Array:
    return 2 + 256 * u**4 - v


def _bump_or_hyperbola(u: Array, v: Array) -> Array:
    return np.minimum(2 + np.exp(-(u**2) / 10) + (0.2 * u) ** 4 - v, 4.5 - u * v)


def _wave(u: Array, v: Array) -> Array:
    return 2 + np.sin(2.5 * u) + (1 - v) * (4 + u**2) / 20


def _sum(sign: float, offset: float, *inputs: Array) -> Array:
    return offset + sign * np.sum(inputs, axis=0)


def _switch(u: Array, v: Array, w: Array) -> Array:
    return np.where(w > 5, w, u - w) - v


def _four_hyperbolas(u: Array, v: Array) -> Array:
    return 12.5 - np.abs(u * v)


def _four_branches(spare: float, u: Array, v: Array) -> Array:
    along, across = np.abs(u + v), np.abs(u - v)
    return spare + np.minimum(3 + across**2 / 10 - along / math.sqrt(2), math.sqrt(18) - across)


def _hat(u: Array, v: Array) -> Array:
    return (u - 2) ** 2 / 2 + 1.5 * (5 - v) ** 3 - 3


def _pulse(mass: Array, k1: Array, k2: Array, yielding: Array, force: Array, time: Array) -> Array:
    stiffness = k1 + k2
    swing = 2 * force * np.sin(np.sqrt(stiffness / mass) * time / 2) / stiffness
    return 3 * yielding - np.abs(swing)


def _two_oscillators(*inputs: Array) -> Array:
    """A light secondary one on a primary one, under white noise."""
    mass1, mass2, spring1, spring2, damping1, damping2, noise, capacity = inputs
    first, second = np.sqrt(spring1 / mass1), np.sqrt(spring2 / mass2)
    frequency, damping = (first + second) / 2, (damping1 + damping2) / 2
    detuning = (first - second) / frequency
    coupling = damping1 * damping2 * (4 * damping**2 + detuning**2) + damping**2 * mass2 / mass1
    driven = first * (damping1 * first**3 + damping2 * second**3) / (second**3 * frequency**4)
    return capacity - 3 * spring2 * np.sqrt(math.pi * noise * driven / (16 * coupling))


def _pulsed(mean: float, sd: float) -> list[Any]:
    return [*map(norm, (1, 1, 0.1, 0.5, mean, 1), (0.05, 0.1, 0.01, 0.05, sd, 0.2), strict=True)]


_PLANE = (norm(),) * 2
_SHAFT = uniform(70, 10), norm(39, 0.1), gumbel(mean=1500, sd=350), norm(400, 0.1), norm(25e4, 35e3)
_COUPLED = [
    lognormal(mean=mean, sd=sd)
    for mean, sd in zip(
        (1.5, 0.01, 1, 0.01, 0.05, 0.02, 100, 15),
        (0.15, 0.001, 0.2, 0.002, 0.02, 0.01, 10, 1.5),
        strict=True,
    )
]

#: By name.
FAILURES = {
    "rp14": FailureCase(_shaft, _SHAFT, 7.7285e-4),
    "rp24": FailureCase(_quartic_valley, [norm(10, 3)] * 2, 2.86e-3),
    "rp28": FailureCase(_product, [norm(78064, 11710), norm(0.0104, 0.00156)], 1.4533e-7),
    "rp31": FailureCase(_narrow_tongue, _PLANE, 3.2267e-3),
    "rp35": FailureCase(_bump_or_hyperbola, _PLANE, 3.4789e-3),
    "rp53": FailureCase(_wave, [norm(1.5), norm(2.5)], 3.13e-2),
    "rp54": FailureCase(partial(_sum, 1, -8.951), [expon()] * 20, 9.906e-4),
    "rp77": FailureCase(_switch, [norm(10, 0.5), norm(), norm(4)], 2.691e-7),
    "rp107": FailureCase(partial(_sum, -1, math.sqrt(250)), [norm()] * 10, 2.8665e-7),
    "rp111": FailureCase(_four_hyperbolas, _PLANE, 8.035e-7),
    "four-branch": FailureCase(partial(_four_branches, 0), _PLANE, 4.4573e-3),
    "four-branch-rare": FailureCase(partial(_four_branches, 4), _PLANE, 5.596e-9),
    "hat": FailureCase(_hat, _PLANE, 2.8745e-5),
    "oscillator": FailureCase(_pulse, _pulsed(1, 0.2), 2.87e-2),
    "oscillator-rare": FailureCase(_pulse, _pulsed(0.6, 0.1), 9.09e-6),
    "damped": FailureCase(_two_oscillators, _COUPLED, 4.79e-3),
    "rackwitz": FailureCase(
        partial(_sum, -1, 40 + 0.6 * math.sqrt(40)), [lognormal(mean=1, sd=0.2)] * 40, 1.9814e-3
    ),
}
