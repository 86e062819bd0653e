"""Break points against a direct count of the nodes outside the box."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_feasible import above, below, between
from botorch_feasible.acquisition.quantile_lines import average_steps, box_verdicts, log_step_mean
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream

REGIONS = [below(0.5), above(-0.5), between(-1, 1), between([-2, -torch.inf], [2, 1])]


@given(st.integers(0, 10**6), st.sampled_from(REGIONS), st.sampled_from([0.002, 0.02, 0.3, 0.9]))
def test_verdicts_agree_with_a_count(seed, region, bar):
    stream = Stream(CPU, seed)
    starts, slopes = stream.normal(2, region.n_outputs, 63)
    slopes[:, :3] = 0
    weights, t = stream.normal(63).softmax(0), 2 * stream.normal(200)
    depth = min(63, 1 + int((weights.sort()[0].cumsum(0) <= bar).sum()))
    breaks, verdicts = box_verdicts(
        starts, slopes, weights, weights.new_tensor([bar]), region, depth
    )
    outside = ~region.contains((starts + t[:, None, None] * slopes).mT)
    assert torch.equal(
        verdicts[torch.searchsorted(breaks, t)] == 1, outside.double() @ weights <= bar
    )


@given(st.integers(0, 10**6))
def test_step_mean_adds_the_normal_mass_of_each_step(seed):
    stream = Stream(CPU, seed)
    breaks, steps = stream.normal(3, 5).sort()[0], stream.uniform(3, 6).round(decimals=1)
    ends = torch.ones(3, 1, dtype=torch.float64)
    masses = torch.special.ndtr(breaks).diff(prepend=0 * ends, append=ends)
    assert log_step_mean(breaks, steps).exp() == pytest.approx((masses * steps).sum(-1).mean())


@given(st.integers(0, 10**6))
def test_average_of_step_functions(seed):
    stream = Stream(CPU, seed)
    breaks, steps = stream.normal(4, 5).sort()[0], stream.uniform(4, 6).round()
    t = stream.normal(50)
    merged, average = average_steps(breaks, steps)
    each = steps.gather(1, torch.searchsorted(breaks, t.repeat(4, 1)))
    assert torch.allclose(average[torch.searchsorted(merged, t)], each.mean(0))


def test_step_mean_keeps_its_digits_in_the_tail():
    breaks, steps = torch.tensor([[-50.0, 40.0]]).double(), torch.tensor([[1.0, 0.0, 1.0]]).double()
    assert log_step_mean(breaks, steps) == pytest.approx(torch.special.log_ndtr(-breaks[0, 1]))
