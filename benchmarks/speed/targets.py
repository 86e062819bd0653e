"""The project's speed targets, each beside its peer."""

import subprocess
import sys
import warnings
from functools import partial

import torch
from botorch.acquisition import qNegIntegratedPosteriorVariance
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.speed.clock import Rows, cost, duration, figure, once, per_candidate, typical
from benchmarks.speed.work import kriginv_model, outputs, simulated, spread, studied
from botorch_feasible import QuantileSet, Scenarios, Study, Surrogate
from botorch_feasible.acquisition import qLogBernoulliSUR, qLogMEEM
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.integration import integration_points, on_cube
from botorch_feasible.sampling.walk import Walk
from botorch_feasible.test_functions import Branin, Hartmann4, OTLCircuit

# The package loads a layer on first use, and the criteria need BoTorch's registry and scipy.stats.
_IMPORTS = ("import botorch_feasible", "from botorch_feasible import Study")
_TIMED = "import time, botorch; start = time.process_time(); {}; print(time.process_time() - start)"


def targets(device: torch.device) -> Rows:
    """Targets.

    Criteria are timed per candidate. BoTorch is timed in the same process. The figures of KrigInv
    1.4.2 and of the QSI-MEEM authors' code are stated baselines, from one AMD EPYC core.
    """
    yield ["Work", "Time", "Peer", "Faster by", "Target", "Verdict"]
    yield from _bernoulli(device)
    yield from _meem(device)
    studied("Catalyst", device)  # the first study of a process pays for lazy imports
    seconds = studied("Branin", device)[1]["seconds"]
    yield _against("Branin study, 30 calls", seconds, "KrigInv", 21.7, 10)
    seconds = studied("OTL", device)[1]["seconds"]
    yield _against("OTL study, 40 calls", seconds, "QSI-MEEM, 77 calls", 183, 50)
    step, limit = studied("Compressor", device)[2], 1 if device.type == "cuda" else 3
    yield _within("`ask(5)` on the compressor, n = 300", step["seconds"], limit)
    if device == CPU:
        yield [
            "Its peak memory",
            f"{step['mib']:.0f} MiB",
            "",
            "",
            "1 GiB",
            _met(step["mib"] < 1024),
        ]
    study = Study(Hartmann4().problem, seed=0, device=device)
    study.tell(*simulated(Hartmann4(), 2000))
    yield _within("First `ask` on Hartmann-4, n = 2,000", once(study.ask, device), 60)
    for statement in _IMPORTS:
        seconds = float(subprocess.check_output([sys.executable, "-c", _TIMED.format(statement)]))
        yield _within(f"`{statement}`, after `import botorch`", seconds, 0.3)


def throughput(device: torch.device) -> Rows:
    """Large work.

    On the stock model of Branin. The target on an H100 is 100 times one CPU thread.
    """
    yield ["Work", "CPU", "Peak MiB"] + ["GPU", "Peak MiB", "Faster by"] * (device != CPU)
    for name, prepare in (
        ("`qLogBernoulliSUR`, 100,000 points x 1,024 candidates", _large_criterion),
        ("10 moves of 100,000 particles", _large_walk),
    ):
        row, times = [name], []
        for where in dict.fromkeys([CPU, device]):
            with cost(where) as spent, torch.no_grad():
                times.append(typical(prepare(where), where))
            row += [duration(times[-1]), f"{spent['mib']:.0f}"]
        yield row + [f"{figure(times[0] / times[-1])}x"] * (device != CPU)


def _large_criterion(device: torch.device) -> partial:
    problem = Branin().problem
    points = spread(problem.space, device, 100_000)
    criterion = qLogBernoulliSUR(kriginv_model(device), problem, points)
    return partial(criterion, spread(problem.space, device, 1024, 1, seed=2))


def _large_walk(device: torch.device) -> partial:
    posterior, stream = SetPosterior.of(kriginv_model(device), Branin().problem), Stream(device, 0)
    score, points = on_cube(posterior, posterior.value), stream.uniform(100_000, 2)
    return partial(Walk(score, stream).move, points, score(points), 50.0, 10)


def _bernoulli(device: torch.device) -> Rows:
    model, problem = kriginv_model(device), Branin().problem
    points = spread(problem.space, device, 10_000)
    for q, peer in ((1, 7.8e-3), (4, 10.2e-3)):
        X = spread(problem.space, device, 1024, q, seed=2)
        seconds = per_candidate(qLogBernoulliSUR(model, problem, points), X)
        yield _against(f"Bernoulli SUR, 10,000 points, q = {q}", seconds, "KrigInv", peer, 10)
    X, points = X[:, :1], points[:1000]
    with warnings.catch_warnings(action="ignore"):
        peer = per_candidate(qNegIntegratedPosteriorVariance(model, points), X)
    seconds = per_candidate(qLogBernoulliSUR(model, problem, points), X)
    name = "`qNegIntegratedPosteriorVariance`"
    yield _against("Bernoulli SUR, 1,000 points", seconds, name, peer, 300)


def _meem(device: torch.device) -> Rows:
    """At 250 designs in doubt and 512 scenarios, on a study's 40 calls and 20 spread ones."""
    case, study = OTLCircuit(), studied("OTL", device)[0]
    source, bounds = case.problem.source, case.problem.input_bounds
    scenarios = Scenarios(source.draw(Stream(CPU, 0).sobol(512, 1)))
    problem = QuantileSet(case.problem.bounds, scenarios, case.problem.feasible, 0.05)
    rows = torch.cat([study.X, simulated(case, 20)[0]])
    X, Y = rows.to(device), outputs(case, rows).to(device)
    stock = SingleTaskGP(X, Y, input_transform=Normalize(6, bounds=bounds.to(device)))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(stock.likelihood, stock))
    candidates = spread(problem.input_space, device, 1024, 1)
    for kind, model in (("own", Surrogate().fit(X, Y, problem=problem)), ("stock", stock)):
        points = integration_points(SetPosterior.of(model, problem), Stream(device, 0)).designs[
            :250
        ]
        for form, factor in (("Exact", 5), ("Linearised", 300)):
            criterion = qLogMEEM(model, problem, points, exact=form == "Exact")
            name = f"{form} QSI-MEEM, 250 x 512, {kind} model"
            yield _against(name, per_candidate(criterion, candidates), "QSI-MEEM", 14e-3, factor)


def _against(work: str, seconds: float, peer: str, theirs: float, factor: int) -> list[str]:
    ratio = theirs / seconds
    cells = [f"{peer}: {duration(theirs)}", f"{figure(ratio)}x", f"{factor}x"]
    return [work, duration(seconds), *cells, _met(ratio >= factor)]


def _within(work: str, seconds: float, limit: float) -> list[str]:
    return [work, duration(seconds), "", "", duration(limit), _met(seconds <= limit)]


def _met(met: bool) -> str:
    return "met" if met else "**missed**"
