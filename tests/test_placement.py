"""What runs on a second device and what stays on the CPU, and the way from one to the other."""

import pytest
import torch
from botorch.optim import optimize_acqf
from torch.testing import assert_close

from benchmarks.speed.emulation import DEVICE, Emulation
from botorch_feasible import FeasibleSet, QuantileSet, Study, acquisition, below
from botorch_feasible.numerics import devices
from botorch_feasible.numerics.devices import CPU, block_size, in_chunks
from botorch_feasible.numerics.linalg import jittered_cholesky
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior.moving import moved
from tests.inference import stock_models
from tests.test_device import BOX, JOBS, QUICK, build, designs, fitted, run


def test_a_small_study_is_the_cpus_own_and_its_model_is_on_the_device(device):
    own, other = (run("quantile", where, 14, 4, surrogate=QUICK) for where in (CPU, device))
    assert torch.equal(own.X, other.X)
    assert other.model.train_X.device == device
    assert other.model is other.model


def test_a_small_study_launches_nothing_and_a_large_one_does():
    problem, simulator = JOBS["feasible"]
    launched = []
    for count in (12, 600):
        with Emulation() as seen:
            study = Study(problem, seed=0, device=DEVICE, surrogate=QUICK)
            X, seen.calls = designs("feasible", count), 0
            study.tell(X, [simulator(x) for x in X.numpy()])
            study.ask()
        launched.append(seen.calls)
    assert launched[0] == 0
    assert launched[1] > 1000


@pytest.mark.parametrize(
    ("job", "goal"),
    [(job, None) for job in ("failures", "constraint", "worst case", "tolerances", "curves")]
    + [("outputs", "y2")],
)
def test_an_answer_moves_with_the_figures_that_it_has(job, goal, device):
    estimate = run(job, CPU, surrogate=QUICK, minimize=goal).estimate()
    headline, other = estimate.headline, estimate._ruled_by(None)
    other._set(_given=moved(estimate._given, device), _calls=moved(estimate._calls, device))
    assert other._given.coarse.device == device
    assert other.headline == pytest.approx(headline, rel=1e-9)
    assert_close(
        other.probability(designs(job)), estimate.probability(designs(job)), atol=0.02, rtol=0
    )
    assert other.contains(other.sample(4)).all()
    assert "Calls" in str(other)


@pytest.mark.parametrize("job", ["outputs", "scenarios", "tolerances"])
def test_a_criterion_moves_and_takes_candidates_from_either_device(job, device):
    criterion, inputs = build(acquisition.qLogBernoulliSUR, job, fitted(job, CPU), CPU)
    criterion.set_X_pending(inputs[0] * 0.9)
    expected = criterion(inputs)
    assert criterion.to(device).posterior.device == device
    for where in (CPU, device):
        values = criterion(inputs.to(where))
        assert values.device == where
        assert_close(values.cpu(), expected, atol=1e-3, rtol=0)
    assert criterion.cpu().posterior.device == CPU


@pytest.mark.parametrize("name", stock_models.BUILDERS)
def test_a_criterion_on_a_stock_model_moves(name, device):
    model = stock_models.build(name)
    problem = FeasibleSet(dict.fromkeys("abc", (0.1, 1)), below([0.5] * model.num_outputs))
    criterion = acquisition.qLogBernoulliSUR(model, problem, stock_models.X * 0.99)
    inputs = stock_models.X[:4].flip(-1).view(2, 2, 3)
    expected = criterion(inputs)
    assert_close(criterion.to(device)(inputs.to(device)).cpu(), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.cuda
def test_optimize_acqf_takes_the_problems_bounds_with_a_model_on_cuda():
    problem = JOBS["quantile"][0]
    criterion = acquisition.qLogBernoulliSUR(fitted("quantile", "cuda"), problem)
    found, _ = optimize_acqf(criterion, problem.input_bounds, 2, 2, 32, sequential=True)
    assert criterion(found[:1]) < criterion.to("cpu")(found)


def test_a_torch_law_may_be_on_the_device(device):
    def nodes(where):
        law = torch.distributions.LogNormal(*torch.tensor([-3.0, 0.5], device=where))
        return Study(QuantileSet(BOX, {"s": law}, below(0.25), 0.1), seed=0).ask(4)

    assert_close(nodes(device), nodes(CPU))


def test_every_device_draws_the_same_few_numbers(device):
    here, there = Stream(CPU, 3), Stream(device, 3)
    assert torch.equal(here.normal(5, 7), there.normal(5, 7).cpu())
    assert torch.equal(here.permutation(9), there.permutation(9).cpu())
    assert there.uniform(2**18).device == device


def test_blocks_are_halved_until_they_fit(monkeypatch):
    monkeypatch.setattr(devices, "_blocks", {})
    first = block_size(DEVICE)

    def doubled(rows, most):
        if len(rows) > most:
            raise torch.OutOfMemoryError
        return 2 * rows

    with Emulation():
        rows = torch.arange(64, device=DEVICE)
        assert in_chunks(lambda part: doubled(part, 20), rows, cost=first // 64).equal(2 * rows)
        assert block_size(DEVICE) == first // 4 > block_size(CPU)
        with pytest.raises(torch.OutOfMemoryError):
            in_chunks(lambda part: doubled(part, 0), rows, cost=1)


def test_no_solve_has_more_right_hand_sides_than_cublas_takes(monkeypatch):
    process, solve, widths = (
        fitted("feasible", CPU).kriging.processes[0],
        torch.linalg.solve_triangular,
        [],
    )

    def watched(factor, columns, upper):
        widths.append(columns.shape[1])
        return solve(factor, columns, upper=upper)

    monkeypatch.setattr(torch.linalg, "solve_triangular", watched)
    rows = Stream(CPU, 0).uniform(600_000, len(process.features))
    assert_close(process.whiten(rows) @ process.factor.T, rows * process.prior.scale)
    assert max(widths) <= 2**18


def test_a_factor_of_nan_is_refused_though_it_is_reported_as_a_success(monkeypatch):
    monkeypatch.setattr(torch.linalg, "cholesky_ex", lambda matrix: (matrix, torch.tensor(0)))
    with pytest.raises(ValueError, match="not finite"):
        jittered_cholesky(torch.full((2, 2), torch.nan), 1e-9)
