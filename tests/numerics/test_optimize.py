import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from torch.testing import assert_close

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.optimize import maximise
from botorch_feasible.numerics.tensors import Stream

BOUNDS = torch.tensor([-1.0, 1.0], dtype=torch.float64).view(2, 1, 1)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_each_of_a_batch_of_bounded_least_squares_is_solved(seed, dim):
    stream = Stream(CPU, seed)
    A, b = stream.normal(4, dim + 3, dim), 3 * stream.normal(4, dim + 3)

    def fit(x):
        return -((A @ x[..., None])[..., 0] - b).square().sum(-1) / 2

    found = maximise(fit, torch.zeros_like(b[:, :dim]), BOUNDS, 200, 1e-10, 0.5)
    least = [lsq_linear(*pair, (-1, 1)).cost for pair in zip(A.numpy(), b.numpy(), strict=True)]
    assert found.abs().max() <= 1
    assert -fit(found).numpy() == pytest.approx(np.array(least), abs=1e-4)


def test_a_curved_valley_is_followed():
    def valley(x):
        return -(100 * (x[:, 1] - x[:, 0] ** 2) ** 2 + (1 - x[:, 0]) ** 2)

    found = maximise(valley, 2 * Stream(CPU, 0).uniform(5, 2) - 1, 3 * BOUNDS, 150, 1e-12, 0.5)
    assert_close(found, torch.ones_like(found), rtol=0, atol=1e-3)


def test_a_value_that_is_not_finite_is_a_wall():
    found = maximise(lambda x: x[:, 0] + 0 * (0.3 - x[:, 0]).log(), BOUNDS[0], BOUNDS, 40, 0, 0.5)
    assert 0.25 < found < 0.3
