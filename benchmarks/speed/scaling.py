"""One synthetic quantile set at its usual size, and at ten times that in each direction."""

from dataclasses import dataclass, fields, replace

import torch

from benchmarks.speed.clock import Rows, cost, duration, figure, once, typical
from benchmarks.speed.work import spread
from botorch_feasible import QuantileSet, Scenarios, Study, below
from botorch_feasible.acquisition import qLogBernoulliSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.integration import integration_points


@dataclass(frozen=True)
class Size:
    points: int = 256
    candidates: int = 1024
    nodes: int = 100
    observations: int = 40
    outputs: int = 2


def scaling(device: torch.device) -> Rows:
    """Ten times the size.

    A quantile set of 4 design inputs and 2 uncertain ones, with 256 points, 1,024 candidates, 100
    nodes, 40 observations and 2 outputs. The criterion is `qLogBernoulliSUR`, built and evaluated.
    The other rows are multiples of the first.
    """
    yield ["Size", "Cold fit", "Walk", "Criterion", "`ask`, once fitted", "`volume`", "Peak MiB"]
    usual, peak = _times(Size(), device)
    yield ["Usual", *map(duration, usual), peak]
    for name in (field.name for field in fields(Size)):
        times, peak = _times(replace(Size(), **{name: 10 * getattr(Size, name)}), device)
        ratios = [f"{figure(new / old)}x" for new, old in zip(times, usual, strict=True)]
        yield [f"10x {name}", *ratios, peak]


def _times(size: Size, device: torch.device) -> tuple[list[float], str]:
    stream, box = Stream(CPU, 0), dict.fromkeys("abcd", (0, 1))
    scenarios = Scenarios(stream.sobol(size.nodes, 2))
    problem = QuantileSet(box, scenarios, below([1.0] * size.outputs), 0.05)
    rows = problem.decode(spread(problem.input_space, CPU, size.observations))
    waves = (rows @ Stream(CPU, 1).normal(size.outputs, 6).T).sin()
    study = Study(problem, seed=0, device=device)
    study.tell(rows, (2 * rows[:, :4] - 1).square().sum(-1, keepdim=True) + 0.3 * waves)
    X = spread(problem.input_space, device, size.candidates, 1)
    with cost(device) as spent, torch.no_grad():
        fit = once(lambda: study.model, device)
        posterior = SetPosterior.of(study.model, problem)
        walk = typical(
            lambda: integration_points(posterior, Stream(device, 0), size.points), device
        )
        points = integration_points(posterior, Stream(device, 0), size.points).designs[
            : size.points
        ]
        criterion = typical(lambda: qLogBernoulliSUR(study.model, problem, points)(X), device)
        ask, volume = once(study.ask, device), once(lambda: study.estimate().volume, device)
    return [fit, walk, criterion, ask, volume], f"{spent['mib']:.0f}"
