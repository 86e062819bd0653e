"""Degenerate candidates, far tails, scales and sizes."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from botorch_feasible import acquisition
from botorch_feasible.problems import above, below, between
from tests.acquisition.models import (
    CANDIDATES,
    CLEAN,
    LOOK_AHEAD,
    POINTS,
    POINTWISE,
    DeviceRules,
    Refit,
    X,
    Y,
    build,
    single,
)
from tests.numerics.definitions import Forecast, tensor

ALL = POINTWISE + LOOK_AHEAD
REFIT = Refit(Y, tensor([[2500.0]]), tensor([CLEAN]), 55.0)


def value_and_gradient(criterion, batch):
    batch = batch.clone().requires_grad_()
    values = criterion(batch)
    return values.detach(), torch.autograd.grad(values.sum(), batch)[0]


@pytest.mark.parametrize("region", [below(10), between(9, 9.001), above(1e4), between(-1e9, 1e9)])
@pytest.mark.parametrize("criterion", ALL)
def test_finite_on_training_points_and_duplicates(criterion, region):
    value = build(criterion, single(), region, torch.cat([POINTS[:30], X]))
    designs = torch.cat([X[:3], X[:3] + 1e-9, POINTS[:3], tensor([[1e3, 1e3]])]).unsqueeze(-2)
    batches = [designs] if criterion in POINTWISE else [designs, designs.expand(-1, 2, -1)]
    for pending in (None, designs[:, 0]):
        value.set_X_pending(pending)
        for batch in batches:
            values, gradient = value_and_gradient(value, batch)
            assert values.isfinite().all()
            assert gradient.isfinite().all()


@pytest.mark.parametrize("side", [above, below, lambda c: between(c, c + 100)])
@pytest.mark.parametrize("criterion", [c for c in ALL if c is not acquisition.qLogIMSE])
def test_gradient_leads_towards_a_face_40_deviations_away(criterion, side):
    mean, covariance = REFIT.today(POINTS)
    reach = mean + 40 * covariance.diag().sqrt()
    target, region = POINTS[reach.argmax()], side(reach.max().item())
    start = target + 0.03 * (0.5 - target).sign()
    _, gradient = value_and_gradient(build(criterion, single(), region), start[None])
    assert torch.cosine_similarity(gradient[0], target - start, 0) > 0.3


def test_logarithm_is_right_40_deviations_away():
    points, candidate = POINTS[:12], CANDIDATES[-1]
    mean, covariance = REFIT.today(points)
    sd = covariance.diag().sqrt()
    threshold = (mean + 40 * sd).max().item()
    shares = 1 - REFIT.future(candidate, points, 1)[1].diag() / sd**2
    gains = [
        Forecast(-torch.inf, h, share).log_variance()
        for h, share in zip(((threshold - mean) / sd).tolist(), shares.tolist(), strict=True)
    ]
    value = build(
        acquisition.qLogBernoulliSUR, single(), below(threshold), points, weights=[1] * 12
    )
    assert value(candidate).item() == pytest.approx(tensor(gains).logsumexp(0).item(), abs=1e-3)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("criterion", ALL)
def test_units_of_the_output_only_shift_the_logarithm(criterion, scale):
    model = single(2 * scale**2, X, Y * scale, 55 * scale, 2500 * scale**2)
    scaled = build(criterion, model, below(10 * scale))(CANDIDATES)
    shift = scaled - build(criterion, single(2.0), below(10))(CANDIDATES)
    assert shift.max() - shift.min() < 1e-6


@given(
    st.sampled_from([c for c in LOOK_AHEAD if c is not acquisition.qVorobevSUR]),
    st.floats(0, 100),
    st.integers(0, 197),
)
def test_a_second_observation_never_loses_information(criterion, threshold, first):
    value = build(criterion, single(2.0), below(threshold))
    assert value(POINTS[first : first + 2]) > value(POINTS[first : first + 1]) - 0.02


class Largest(TorchFunctionMode):
    """Records the most elements that any one operation returned."""

    size = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize("criterion", LOOK_AHEAD)
def test_memory_does_not_grow_with_the_candidates(criterion):
    count = 64 if criterion is acquisition.qLogVolumeSUR else 1024
    points = torch.cat([POINTS + 1e-3 * i for i in range(10)])
    value = build(criterion, single(), below(10), points)
    batch = points[:count, None].clone().requires_grad_()
    with Largest() as largest:
        values = value(batch)

    # The graph holds the gradients alone, no intermediate of any chunk.
    saved, nodes = 0, [values.grad_fn]
    while nodes:
        node = nodes.pop()
        nodes += [parent for parent, _ in node.next_functions if parent is not None]
        held = (getattr(node, name) for name in dir(node) if name.startswith("_saved"))
        saved += sum(item.numel() for item in held if isinstance(item, torch.Tensor))
    assert largest.size <= 2**19
    assert saved < 10 * batch.numel()
    (gradient,) = torch.autograd.grad(values.sum(), batch)
    torch.testing.assert_close(gradient[-1:], value_and_gradient(value, batch[-1:].detach())[1])


@pytest.mark.parametrize("region", [below(10), between(5, 15)])
@pytest.mark.parametrize("criterion", ALL)
def test_forward_never_waits_for_the_device(criterion, region):
    value = build(criterion, single(), region, X_pending=CANDIDATES[0])
    with DeviceRules():
        assert value(CANDIDATES).isfinite().all()


@pytest.mark.cuda
@pytest.mark.parametrize("region", [below(10), between(5, 15)])
@pytest.mark.parametrize("criterion", ALL)
def test_cuda_matches_cpu(criterion, region):
    on_cpu = value_and_gradient(build(criterion, single(), region), CANDIDATES)
    on_cuda = value_and_gradient(build(criterion, single().cuda(), region), CANDIDATES.cuda())
    torch.testing.assert_close(on_cuda, on_cpu, check_device=False, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("criterion", ALL)
def test_float32_survives_a_candidate_that_explains_nothing(criterion):
    designs = torch.cat([X[:2], X[:2] + 1e-6, tensor([[9, 9], [1e3, 1e3]])]).float()
    values, gradient = value_and_gradient(build(criterion, single(), below(10)), designs[:, None])
    assert values.std().isfinite()
    assert gradient.isfinite().all()


@pytest.mark.parametrize("criterion", LOOK_AHEAD)
def test_gradients_work_after_a_call_in_inference_mode(criterion):
    value = build(criterion, single(), below(10))
    with torch.inference_mode():
        first = value(CANDIDATES.clone())
    torch.testing.assert_close(value_and_gradient(value, CANDIDATES)[0], first)
