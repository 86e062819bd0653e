"""Whole jobs on a second device: an emulated one everywhere, and CUDA where there is one."""

from functools import cache

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from scipy import stats

from benchmarks.speed.emulation import DEVICE, DeviceError, Emulation
from botorch_feasible import (
    Correlated,
    Curves,
    Estimate,
    FailureSet,
    FeasibleSet,
    MeanSet,
    QuantileSet,
    Scenarios,
    Study,
    Surrogate,
    Tolerances,
    acquisition,
    below,
    between,
    strategies,
)
from botorch_feasible.numerics import devices
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.integration import on_cube
from botorch_feasible.sampling.walk import Walk
from tests.inference import stock_models

BOX = {"a": (0, 1), "b": (0.1, 1)}
LAW = {"s": stats.uniform(0, 0.1)}
ERRORS = Tolerances({"a": stats.norm(0, 0.02)})
ROWS = np.random.default_rng(0).uniform(0, 0.1, (24, 6))
QUICK = Surrogate(kernels=("rbf",), warp=False)


def bowl(x, s=0.0):
    return (x[0] - 0.4) ** 2 + 0.5 * np.sin(2 * x[1] - 1) ** 2 + np.mean(s)


def pair(x, s=0.0):
    return bowl(x, s), np.sin(2 * x[0]) - x[1] * (1 + np.mean(s))


def brittle(x):
    return np.nan if x[0] > 0.65 else bowl(x)


BAND = between([-np.inf, -0.2], [0.25, 0.6])
JOBS = {
    "feasible": (FeasibleSet(BOX, below(0.15)), bowl),
    "complement": (FeasibleSet(BOX, ~between(0.1, 0.2)), bowl),
    "outputs": (FeasibleSet(BOX, BAND), pair),
    "failures": (FeasibleSet(BOX, below(0.15)), brittle),
    "constraint": (
        FeasibleSet(BOX, below(0.15), log_scale=["b"], constraint=lambda x: x.sum(-1) < 1.1),
        bowl,
    ),
    "empty": (FeasibleSet(BOX, below(-1)), bowl),
    "quantile": (QuantileSet(BOX, LAW, below(0.25), 0.1), bowl),
    "worst case": (QuantileSet(BOX, LAW, below(0.25), 0), bowl),
    "scenarios": (QuantileSet(BOX, Scenarios(ROWS[:, :2]), BAND, 0.1), pair),
    "rare": (QuantileSet(BOX, LAW | {"t": stats.norm(0, 0.01)}, below(0.25), 1e-6), bowl),
    "tolerances": (QuantileSet(BOX, ERRORS, below(0.15), 0.1), bowl),
    "mean": (MeanSet(BOX, [ERRORS, LAW], below(0.2)), bowl),
    "curves": (MeanSet(BOX, Curves(ROWS, n_components=2), below(0.2)), bowl),
}
CRITERIA = [
    getattr(acquisition, name)
    for name in acquisition.__all__
    if not name.endswith(("Criterion", "BestDesignSUR"))
]


@pytest.fixture(autouse=True)
def even_small_work_on_the_device(monkeypatch):
    monkeypatch.setattr(devices, "_LEAST_WORK", 0)


def run(job, device, calls=22, chosen=2, **options):
    """A study with some chosen calls after its initial design."""
    problem, simulator = JOBS[job]
    study = Study(problem, seed=0, n_initial=calls - chosen, device=device, **options)
    study.run(simulator, calls, batch_size=2, progress=False)
    return study


def designs(job, count=16):
    return JOBS[job][0].space.from_unit(Stream(CPU, 1).sobol(count, 2))


@cache
def data(job):
    problem, simulator = JOBS[job]
    rows = Study(problem, seed=0, n_initial=12).ask(12)
    outputs = np.array([simulator(*problem.arguments(row)) for row in rows])
    return problem.encode(rows), torch.as_tensor(outputs)


def fitted(job, device, surrogate=QUICK):
    return surrogate.fit(*(part.to(device) for part in data(job)), problem=JOBS[job][0])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(2),
        lambda x: torch.ones(2)[x.argsort()],
        lambda x: torch.stack([x.sum(), torch.tensor(1.0)]),
        lambda x: np.asarray(x.T if x.ndim > 1 else x[:1]),
        lambda x: eval("torch.zeros(2)", {"__name__": "botorch_feasible.new", "torch": torch}),
    ],
)
def test_the_emulation_rejects_what_cuda_would(mistake):
    with Emulation(), pytest.raises(DeviceError):
        mistake(torch.ones(2, device=DEVICE))


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: float(x.sum()),
        lambda x: x[x > 0],
        lambda x: x[x.argmax()],
        lambda x: x[[0]],
        lambda x: x.cpu(),
        lambda x: x.new_tensor([1.0]),
        lambda x: torch.ones(2).to(x),
        lambda x: torch.linalg.cholesky(x.diag()),
    ],
)
def test_the_emulation_counts_each_wait(wait):
    with Emulation() as seen:
        wait(torch.ones(2, device=DEVICE).exp())
    assert seen.waits.total() == 1


@pytest.mark.parametrize("job", JOBS)
def test_a_study_stays_on_its_device(job, device):
    study = run(job, device, surrogate=QUICK)
    estimate = study.estimate()
    assert study.model.train_X.device == device
    assert study.X.device == estimate.probability(designs(job)).device == CPU
    assert estimate.contains(designs(job).to(device)).device == device
    assert (estimate.volume == 0) == (job == "empty")


@pytest.mark.parametrize(
    "uncertain",
    [Correlated(LAW | {"t": stats.norm()}, [[1, 0.5], [0.5, 1]]), Scenarios(ROWS[:, :2])],
)
def test_a_failure_set_stays_on_its_device(uncertain, device):
    study = Study(FailureSet(uncertain, below(0.09)), seed=0, device=device, surrogate=QUICK)
    estimate = study.run(lambda s: s[0] + s[1] / 100, 20, batch_size=6, progress=False)
    assert study.model.train_X.device == device
    assert estimate.sample(2).device == estimate.failure_probability().mean.device == CPU
    assert "Way 1" in str(estimate)
    pyplot.close(estimate.plot())


@pytest.mark.parametrize(("job", "goal"), [("outputs", "y2"), ("rare", lambda x: x.sum(-1))])
def test_a_search_for_the_best_design_stays_on_its_device(job, goal, device):
    estimate = run(job, device, surrogate=QUICK, minimize=goal).estimate()
    assert estimate.best().device == CPU
    assert "Binding limits" in str(estimate)


@pytest.mark.parametrize(
    ("job", "strategy"),
    [
        ("feasible", strategies.SpaceFilling()),
        ("feasible", strategies.Pointwise(acquisition.LogExpectedFeasibility)),
        ("feasible", strategies.LookAhead(acquisition.qLogIMSE)),
        ("outputs", strategies.AlternatingBichon()),
        ("outputs", strategies.ParetoBichon()),
        ("quantile", strategies.LookAhead(acquisition.qLogMEEM)),
        ("quantile", strategies.MultilevelMEEM()),
        ("curves", strategies.Quantization()),
    ],
    ids=str,
)
def test_every_strategy_proposes(job, strategy, device):
    problem, simulator = JOBS[job]
    study = Study(problem, strategy=strategy, surrogate=QUICK, n_initial=6, seed=0, device=device)
    calls = 120 if isinstance(strategy, strategies.Quantization) else 8
    study.run(simulator, calls, batch_size=calls // 4, tolerance=0, progress=False)
    assert len(study.X.unique(dim=0)) == calls


@pytest.mark.parametrize("outputs", ["auto", "icm", "lmc"])
def test_every_model_is_fitted_on_its_device(outputs, device):
    model = fitted("outputs", device, Surrogate(outputs=outputs))
    inputs, values = (part.to(device) for part in data("outputs"))
    assert torch.allclose(model.posterior(inputs).mean, values, atol=0.05)


@pytest.mark.parametrize("job", ["constraint", "scenarios", "worst case"])
def test_every_member_of_an_estimate(job, device):
    estimate = run(job, device, surrogate=QUICK).estimate()
    inside = [estimate.sample(4), estimate.safest(), estimate.nearest().design]
    inside += [
        estimate.safest(lambda x: x[:, 0]),
        estimate.box(),
        estimate.conservative().sample(4),
    ]
    for points in inside:
        assert points.device == CPU
        assert estimate.contains(points).all()
    assert estimate.vorobev().volume == pytest.approx(estimate.volume, rel=0.3)
    assert "volume" in str(estimate).lower()
    assert estimate.plot().axes
    if isinstance(estimate.problem, QuantileSet):
        assert estimate.failure_probability(inside[1]).mean <= estimate.problem.alpha


def waits_of(function):
    """The synchronisations of a second call: the first may fill caches."""
    with Emulation() as seen:
        function()
        seen.waits.clear()
        function()
    assert seen.calls
    return seen.waits


@pytest.mark.parametrize("job", sorted(set(JOBS) - {"failures", "constraint", "empty"}))
@pytest.mark.parametrize("kernel", ["matern12", "anova"])
def test_a_walk_never_waits_for_the_host(job, kernel):
    with Emulation():
        model = fitted(job, DEVICE, Surrogate(kernels=(kernel,), warp=False))
        posterior, stream = SetPosterior.of(model, JOBS[job][0]), Stream(DEVICE, 0)
        points = stream.uniform(16, 2)
        scores = [posterior.value, lambda x: posterior.quick_interval(x)[:, 0]]
        walks = [Walk(on_cube(posterior, score), stream) for score in scores]
    assert not waits_of(lambda: [walk.move(points, points[:, 0], 1.0, 2) for walk in walks])


def supports(criterion, job):
    problem = JOBS[job][0]
    if issubclass(criterion, acquisition.PointwiseCriterion):
        several = criterion is acquisition.LogVectorExpectedFeasibility
        return isinstance(problem, FeasibleSet) and (several or problem.n_outputs == 1)
    if isinstance(problem, QuantileSet):
        return True
    several = criterion.several_outputs or problem.n_outputs == 1
    return several and criterion is not acquisition.qLogQuantileSUR


CASES = [
    pytest.param(criterion, job, id=f"{criterion.__name__}-{job}")
    for criterion in CRITERIA
    for job in ("feasible", "complement", "outputs", "scenarios", "tolerances", "curves")
    if supports(criterion, job)
]


def build(criterion, job, model, device):
    inputs = JOBS[job][0].input_space.from_unit(Stream(CPU, 2).sobol(6, data(job)[0].shape[1]))
    if issubclass(criterion, acquisition.PointwiseCriterion):
        return criterion(model, JOBS[job][0]), inputs[:, None].to(device)
    return criterion(model, JOBS[job][0], designs(job)), inputs.view(3, 2, -1).to(device)


@pytest.mark.parametrize(("criterion", "job"), CASES)
def test_a_criterion_never_waits_for_the_host(criterion, job):
    with Emulation():
        surrogate = Surrogate(kernels=("matern32",), outputs="icm", warp=False)
        built, inputs = build(criterion, job, fitted(job, DEVICE, surrogate), DEVICE)
        first = inputs[:, :1].clone().requires_grad_()
    assert not waits_of(lambda: (built(inputs), built(first)))


@pytest.mark.parametrize("name", stock_models.BUILDERS)
def test_a_criterion_on_a_stock_model_never_waits(name):
    model = stock_models.build(name)
    problem = FeasibleSet(dict.fromkeys("abc", (0.1, 1)), below([0.5] * model.num_outputs))
    with Emulation():
        criterion = acquisition.qLogBernoulliSUR(model.to(DEVICE), problem, stock_models.X * 0.99)
        inputs = stock_models.X[:4].flip(-1).view(2, 2, 3).to(DEVICE)
    # A kernel other than RBF or Matern runs GPyTorch's own code, which compares its arguments.
    opaque = name in ("sum", "periodic", "outputs, any kernel")
    waits = waits_of(lambda: criterion(inputs))
    assert not [wait for wait in waits if not (opaque and wait.startswith("equal at"))]


@pytest.mark.cuda
@pytest.mark.parametrize("job", JOBS)
def test_a_cuda_study_finds_the_same_set(job):
    # The devices round differently, so their calls part ways in the end.
    points = designs(job, 2048)
    cpu, cuda = (run(job, device, 50).estimate().contains(points) for device in ("cpu", "cuda"))
    assert (cpu != cuda).sum() <= 0.15 * cpu.sum()


@pytest.mark.cuda
@pytest.mark.parametrize("job", ["feasible", "outputs", "failures", "quantile", "rare", "mean"])
def test_a_seed_repeats_a_study_on_cuda(job):
    assert torch.equal(*(run(job, "cuda", 40, chosen=24).X for _ in range(2)))


@pytest.mark.cuda
@pytest.mark.parametrize("job", sorted(set(JOBS) - {"failures", "empty"}))
def test_a_cuda_estimate_agrees_on_the_same_data(job):
    cpu, cuda = (Estimate(fitted(job, device), JOBS[job][0]) for device in ("cpu", "cuda"))
    points = designs(job, 256)
    assert (cpu.contains(points) != cuda.contains(points)).sum() <= 2
    assert (cpu.probability(points) - cuda.probability(points)).abs().mean() < 0.02
    assert cuda.volume == pytest.approx(cpu.volume, rel=0.1)
    assert cuda.expected_error == pytest.approx(cpu.expected_error, rel=0.5, abs=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize(("criterion", "job"), CASES)
def test_cuda_itself_sees_no_wait_in_a_criterion(criterion, job):
    built, inputs = build(criterion, job, fitted(job, "cuda"), "cuda")
    first = built(inputs)
    torch.cuda.set_sync_debug_mode("error")
    try:
        second = built(inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.allclose(first, second)
