"""The measures, on estimates whose error is known."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from botorch_feasible import test_functions as cases
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import FeasibleSet, below

RADIUS = 0.04


@dataclass
class Ball:
    """An estimate in four dimensions."""

    radius: float
    centre: float = 0.5

    @property
    def volume(self):
        return math.pi**2 / 2 * self.radius**4

    def contains(self, x):
        return (x - self.centre).norm(dim=-1) <= self.radius

    def sample(self, n):
        # The first d coordinates of a point on the sphere in d + 2 are uniform in the ball.
        z = Stream(CPU, 9).normal(n, 6)
        return self.centre + self.radius * (z / z.norm(dim=-1, keepdim=True))[:, :4]


class TinyBall(cases.Case):
    small = True
    resolution = 2**17

    def pose(self):
        return FeasibleSet(torch.tensor([[0.0] * 4, [1.0] * 4]), below(RADIUS))

    def function(self, x):
        return (x - 0.5).norm(dim=-1, keepdim=True)


@dataclass
class Shifted:
    """An estimate that is a case's own set, at another level."""

    case: cases.Case
    level: float

    def contains(self, x):
        return self.case.margin(x) <= self.level


def test_a_small_volume():
    assert TinyBall().volume == pytest.approx(Ball(RADIUS).volume, rel=0.02)


@pytest.mark.parametrize("ratio", [0.1, 0.9, 0.999, 1.0, 1.001, 1.1, 2, 100])
def test_the_error_of_a_small_set_is_resolved(ratio):
    error = cases.error(Ball(RADIUS * ratio**0.25), TinyBall())
    assert error == pytest.approx(abs(ratio - 1), rel=0.3 if abs(ratio - 1) < 0.01 else 0.08)


def test_a_disjoint_or_empty_estimate():
    assert cases.error(Ball(RADIUS, centre=0.2), TinyBall()) == pytest.approx(2, rel=0.02)
    assert cases.error(Ball(0), TinyBall()) == 1


def test_an_empty_truth():
    assert cases.error(Ball(0), cases.Trid5()) == 0
    assert cases.error(Ball(0.1), cases.Trid5()) == math.inf


@pytest.mark.parametrize(("level", "precision"), [(0.002, 0.3), (0.1, 0.05), (30, 0.03)])
def test_the_error_of_a_large_set_against_exact_slices(level, precision):
    # For a given x1, Branin is a parabola in x2, so each slice of the set is a known interval.
    a = np.linspace(-5, 10, 200_001)
    valley = 5 * a**2 / (4 * np.pi**2) - 5 * a / np.pi + 6

    def volume(limit):
        half = np.sqrt((limit - 10 - 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)).clip(0))
        return ((valley + half).clip(0, 15) - (valley - half).clip(0, 15)).mean() / 15

    case, gained = cases.Branin(), volume(10 + level) - volume(10)
    assert cases.misclassified(Shifted(case, level), case) == pytest.approx(gained, rel=precision)
    assert cases.error(Shifted(case, level), case) == pytest.approx(
        gained / volume(10), rel=precision
    )


def test_each_output_is_measured_against_its_own_set():
    case = cases.TwoBranins()
    estimates = [case.only(0), case]
    assert cases.output_errors(estimates, case) == pytest.approx([0, 1 - 0.0864 / 0.4414], abs=0.02)
    assert cases.summed_error([case, case], case) == pytest.approx(0.45 + 0.804, abs=0.03)
    with pytest.raises(ValueError, match="one entry per output"):
        cases.output_errors([case], case)


def test_a_missed_component_shows():
    class Left:
        def contains(self, x):
            return x[:, 0] < 0.75

    assert cases.Branin().components_found(Left()) == [1, 1, 0]


def test_a_run_is_solved_only_once_it_stays_under_the_threshold():
    times = [[1, 2, 3, 4], [2, 4, 6, 8]]
    errors = np.array([[0.05, 0.5, 0.05, 0.01], [0.5, 0.05, 0.05, 0.05]])
    assert cases.data_profile(times, errors, [1, 3, 4, 9]).tolist() == [0, 0.5, 1, 1]
    second = np.array([[0, 0, 0, 0.5], [0, 0, 0, 0]])
    assert cases.data_profile(times, np.stack([errors, second], -1), 9) == 0.5
    with pytest.raises(ValueError, match="runs x steps"):
        cases.data_profile(times, errors.T, 1)
