"""Pending points, which are factorised once, against the same points as part of the batch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from botorch_feasible import Study, acquisition
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import below
from botorch_feasible.test_functions import Branin
from tests import test_device as jobs
from tests.acquisition.models import CANDIDATES, Y, build, coregionalised, single
from tests.numerics.definitions import tensor


@given(st.lists(st.integers(0, 9), min_size=1, max_size=4), st.sampled_from([1e-9, 30.0]))
def test_pending_points_count_as_the_batchs_own_however_they_came(counts, noise):
    alone, criterion = (
        build(acquisition.qLogBernoulliSUR, single(noise), below(10)) for _ in range(2)
    )
    pending, X = Stream(CPU, 0).uniform(9, 2), CANDIDATES[:3]
    for count in counts:
        criterion.set_X_pending(pending[:count])
        assert_close(criterion(X), alone(torch.cat([X, pending[:count].expand(3, -1, -1)], 1)))
    criterion.set_X_pending(1 - pending)
    assert_close(criterion(X), alone(torch.cat([X, 1 - pending.expand(3, -1, -1)], 1)))


@pytest.mark.parametrize("job", ["outputs", "scenarios", "tolerances", "curves"])
def test_so_they_do_on_every_kind_of_set(job):
    criterion, inputs = jobs.build(acquisition.qLogBernoulliSUR, job, jobs.fitted(job, CPU), CPU)
    whole = criterion(inputs.flatten(0, 1))
    for count in (2, 5):
        criterion.set_X_pending(inputs.flatten(0, 1)[:count])
    assert_close(criterion(inputs[2, 1:]), whole, atol=1e-4, rtol=0)


def test_so_they_do_for_correlated_outputs():
    outputs, covariance = torch.cat([Y, 60 - Y.sqrt()], 1), tensor([[2500, -90], [-90, 36]])
    model = coregionalised(outputs, covariance, tensor([1e-6, 1.0]))
    margin = build(acquisition.qLogBernoulliSUR, model, below([10, 57])).margin
    X = CANDIDATES[:5, 0]
    awaiting = margin.awaiting(X[:3]).awaiting(X[3:4])
    assert_close(awaiting.explained(X[None, 4:]), margin.explained(X[None]))


def test_a_batch_far_larger_than_the_data_has_distinct_points():
    case = Branin()
    study = Study(case.problem, seed=0, tolerance=0)
    study.run(case.simulator, 16, progress=False)
    X = study.ask(200)
    assert torch.pdist(X).min() > 0
    assert ((case.function(X) - case.problem.feasible.upper).abs() < 10).double().mean() > 0.3
