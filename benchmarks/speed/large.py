"""Large batches, many outputs, many inputs and many results."""

import math
from collections.abc import Callable

import torch
from scipy import stats
from torch import Tensor

from benchmarks.speed.clock import Rows, cost, duration, figure, once, typical
from benchmarks.speed.work import kriginv_model, outputs, spread
from botorch_feasible import FeasibleSet, QuantileSet, Study, Tolerances, below
from botorch_feasible.acquisition import qLogBernoulliSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Problem
from botorch_feasible.test_functions import Branin, Tower


def bowls(x: Tensor, count: int) -> Tensor:
    """`n x count` outputs: one bowl in the unit cube, under a wave of each one's own."""
    waves = (x @ Stream(CPU, 1).normal(count, x.shape[1]).T * 2 / math.sqrt(x.shape[1])).sin()
    return 4 * (2 * x - 1).square().mean(-1, keepdim=True) + 0.3 * waves


def cube(dim: int) -> dict[str, tuple[float, float]]:
    return {f"x{j + 1}": (0.0, 1.0) for j in range(dim)}


def told(problem: Problem, calls: int, device: torch.device) -> Study:
    """A study of `bowls` with so many spread results, of which the last is new to its fit."""
    study = Study(problem, seed=0, device=device)
    rows = problem.decode(spread(problem.input_space, CPU, calls))
    values = bowls(rows, problem.n_outputs)
    study.tell(rows[:-1], values[:-1])
    study.cancel(study.ask())
    study.tell(rows[-1:], values[-1:])
    return study


def plain(dim: int, count: int = 1) -> FeasibleSet:
    return FeasibleSet(cube(dim), below([1.0] * count))


def toleranced() -> QuantileSet:
    errors = Tolerances(dict.fromkeys(cube(6), stats.norm(0, 0.02)))
    return QuantileSet(cube(6), errors, below([1.0] * 3), 0.05)


def large(device: torch.device) -> Rows:
    """Large jobs.

    On a bowl with waves, from space-filling results. An `ask` includes its fit, which is warm.
    """
    yield ["Work", "Time", "Peak MiB"]

    def row(name: str, study: Study, work: Callable[[Study], object]) -> list[str]:
        with cost(device) as spent:
            work(study)
        return [name, duration(spent["seconds"]), f"{spent['mib']:.0f}"]

    for q in (32, 320, 512):
        study = told(plain(4), 40, device)
        yield row(f"`ask({q})`, 4 inputs, 40 results", study, lambda s, q=q: s.ask(q))
    yield row("`ask`, 200 outputs, 40 results", told(plain(4, 200), 40, device), Study.ask)
    yield row("`ask`, 9,999 results", told(plain(4), 9999, device), Study.ask)
    for name, problem, calls in (
        ("6 toleranced inputs, 3 outputs", toleranced(), 160),
        ("100 inputs", plain(100), 240),
    ):
        study = told(problem, calls, device)
        study.cancel(study.ask())
        yield row(f"`print`, {name}, {calls} results", study, lambda s: str(s.estimate()))


def ratios(device: torch.device) -> Rows:
    """Growth.

    The studies are of the tower, with 60 calls. The criterion is `qLogBernoulliSUR`, on 1,024
    candidates.
    """
    yield ["Work", "Small", "Large", "Ratio"]
    case, seconds = Tower(), []
    for problem in (
        FeasibleSet(case.problem.bounds, below(case.problem.feasible.upper[0])),
        case.problem,
    ):
        study = Study(problem, seed=0, device=device)

        def simulator(x: object, count: int = problem.n_outputs) -> Tensor:
            return outputs(case, torch.as_tensor(x)[None])[0, :count]

        seconds.append(
            once(lambda s=study: s.run(simulator, 60, tolerance=0, progress=False), device)
        )
    yield _grown("A study of 1 output; of 13", seconds)
    problem, seconds = Branin().problem, []
    X = spread(problem.space, device, 1024, 1, seed=2)
    for count in (10_000, 100_000):
        points = spread(problem.space, device, count)
        criterion = qLogBernoulliSUR(kriginv_model(device), problem, points)
        seconds.append(typical(lambda c=criterion: c(X), device))
    yield _grown("A criterion on 10,000 points; on 100,000", seconds)


def _grown(work: str, seconds: list[float]) -> list[str]:
    return [work, *map(duration, seconds), f"{figure(seconds[1] / seconds[0])}x"]
