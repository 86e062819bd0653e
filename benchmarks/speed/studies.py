"""The parts of a step, and the members of an estimate, for each kind of problem."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.speed.clock import Rows, cost, duration, once
from benchmarks.speed.emulation import DEVICE, Emulation
from benchmarks.speed.work import PLANS, spread, studied
from botorch_feasible import Estimate, QuantileSet, Study, Surrogate
from botorch_feasible.acquisition import qLogBernoulliSUR
from botorch_feasible.numerics import devices
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.integration import integration_points, on_cube
from botorch_feasible.sampling.walk import Walk

_MEMBERS: dict[str, Callable[[Estimate, torch.Tensor], Any]] = {
    "`volume`": lambda estimate, _: estimate.volume,
    "`expected_error`": lambda estimate, _: estimate.expected_error,
    "`contains`, 4,096 designs": lambda estimate, x: estimate.contains(x),
    "`probability`, 4,096 designs": lambda estimate, x: estimate.probability(x),
    "`failure_probability`, 64 designs": lambda estimate, x: estimate.failure_probability(x[:64]),
    "`sample(1000)`": lambda estimate, _: estimate.sample(1000),
    "`print`": lambda estimate, _: str(estimate),
    "`plot()`": lambda estimate, _: estimate.plot(),
    "`vorobev().volume`": lambda estimate, _: estimate.vorobev().volume,
    "`conservative().volume`": lambda estimate, _: estimate.conservative().volume,
    "`nearest()`": lambda estimate, _: estimate.nearest(),
    "`safest()`": lambda estimate, _: estimate.safest(),
    "`box()`": lambda estimate, _: estimate.box(),
}


def steps(device: torch.device) -> Rows:
    """One step.

    `ask` holds a warm fit, the walk that finds the designs in doubt, and the choice. A cold fit
    tries every kernel from scratch. On the CPU, memory is that of the whole process.
    """
    yield ["Problem", "Calls", "Outputs", "q", "Cold fit", "Walk", "`ask`", "Peak MiB"]
    for name, plan in PLANS.items():
        study, _, step = studied(name, device)
        times = [*_fit_and_walk(study, device), step["seconds"]]
        sizes = [plan.calls, study.problem.n_outputs, plan.q]
        yield [name, *sizes, *map(duration, times), f"{step['mib']:.0f}"]


def _fit_and_walk(study: Study, device: torch.device) -> tuple[float, float]:
    problem = study.problem
    X, Y = problem.encode(study.X).to(device), study.Y.to(device)
    return (
        once(lambda: Surrogate().fit(X, Y, problem=problem), device),
        once(
            lambda: integration_points(SetPosterior.of(study.model, problem), Stream(device, 0)),
            device,
        ),
    )


def estimates(device: torch.device) -> Rows:
    """Members of an estimate.

    They are called in this order, and each reuses what the earlier ones found. A time in
    brackets is that of a refusal: the data supported no answer.
    """
    yield ["Member", *PLANS]
    columns = [_members(studied(name, device)[0], device) for name in PLANS]
    yield from map(list, zip([*_MEMBERS, "Peak MiB"], *columns, strict=True))


def _members(study: Study, device: torch.device) -> list[str]:
    estimate, designs = study.estimate(), spread(study.problem.space, device, 4096)
    cells, peak = [], 0.0
    for name, member in _MEMBERS.items():
        if "failure" in name and not isinstance(study.problem, QuantileSet):
            cells.append("")
            continue
        form = "({})"
        with cost(device) as spent, suppress(ValueError):
            member(estimate, designs)
            form = "{}"
        cells.append(form.format(duration(spent["seconds"])))
        peak = max(peak, spent["mib"])
    return [*cells, f"{peak:.0f}"]


def launches(device: torch.device) -> Rows:
    """Torch calls and synchronisations.

    Calls that give a tensor / waits for the host, counted on a device that is emulated on the
    CPU. Backward passes are not counted. A GPU takes a few microseconds to launch each call.
    """
    yield ["Problem", "Move of the walk", "`qLogBernoulliSUR`", "`ask`"]
    for name in ("Branin", "OTL", "Tower", "Tolerance ball", "Catalyst"):
        study = studied(name, device)[0]
        with patch.object(devices, "_LEAST_WORK", 0):
            yield [name, *_counts(study)]


def _counts(original: Study) -> list[str]:
    problem = original.problem
    with Emulation():
        study = Study(problem, seed=0, device=DEVICE)
        study.tell(original.X[:-1], original.Y[:-1])
        study.cancel(study.ask())
        posterior, stream = SetPosterior.of(study.model, problem), Stream(DEVICE, 0)
        walk = Walk(on_cube(posterior, lambda x: posterior.quick_interval(x)[:, 0]), stream)
        unit, X = stream.uniform(256, problem.dim), spread(problem.input_space, DEVICE, 1, 1)
        criterion = qLogBernoulliSUR(study.model, problem)
        works = [lambda: walk.move(unit, unit[:, 0], 0.0, 1), lambda: criterion(X)]
        for work in works:
            work()
        study.tell(original.X[-1:], original.Y[-1:])
    cells = []
    for work in (*works, study.ask):
        with Emulation() as seen:
            work()
        cells.append(f"{seen.calls:,} / {seen.waits.total():,}")
    return cells
