"""Sets over curves: the default strategy against quantization, and the cost of many curves.

studies:   the catalyst's mean and 90% quantile sets, and the shield, which depends on peaks.
basis:     Karhunen-Loeve eigenvalues of sampled Brownian motion, against the known ones.
quantizer: the error of the catalyst's mean from a few curves, picked greedily or at random.
scale:     the set-up and one step with 5,000 curves of 5,400 times, against 100 of them.
"""

import math
from functools import partial

import numpy as np
import torch

from benchmarks.harness import Benchmark, Job, Result, measured, median, percent, run_study, worst
from botorch_feasible import Curves, MeanSet, Study, below
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import Quantization
from botorch_feasible.strategies.quantization import Quantizer
from botorch_feasible.test_functions import Catalyst, Shield

TIMED_STEPS = 10
# The catalyst's default study has 20 seeds in benchmarks.accuracy.
SEEDS = 5


class RandomCurves(Quantization):
    """The same strategy, Voronoi weights included, with each curve drawn from the law."""

    def pick(self, quantizer, used, stream):
        weights = quantizer.candidates.weights * (quantizer.gaps(used) > 0)
        return quantizer.candidates.values[(stream.uniform(len(weights)).log() / weights).argmax()]


# The problem, its case, the strategy, the calls and the target.
STUDIES = [
    ("Catalyst, mean", Catalyst(), None, 100, "0.25%"),
    ("Catalyst, mean", Catalyst(), Quantization(), 510, "6%"),
    ("Catalyst, mean", Catalyst(), RandomCurves(), 510, ""),
    ("Catalyst, 90% quantile", Catalyst(alpha=0.1), None, 100, ""),
    ("Shield, mean", Shield(), None, 100, ""),
    ("Shield, mean", Shield(), None, 200, ""),
    ("Shield, mean", Shield(), Quantization(), 510, ""),
]


def studies(bench: Benchmark) -> None:
    def run(case, strategy, calls, seed) -> Result:
        study, result = run_study(case, seed, calls, strategy=strategy)
        return {**result, "designs": len(study.X[:, : case.problem.dim].unique(dim=0))}

    jobs, labels = [], {}
    for name, case, strategy, calls, target in STUDIES:
        method = "default" if strategy is None else type(strategy).__name__
        jobs.append(
            Job(f"studies {name} {method} {calls}", partial(run, case, strategy, calls), SEEDS)
        )
        labels[jobs[-1].name] = [name, method, calls, target]
    header = ["Problem", "Strategy", "Calls", "Target", "Median error", "Worst seed"]
    rows = [
        [
            *labels[key],
            percent(median(runs, "error")),
            percent(worst(runs, "error")),
            percent(median(runs, "expected_error")),
            f"{median(runs, 'designs'):g}",
            f"{median(runs, 'seconds'):.1f}",
            len(runs),
        ]
        for key, runs in bench.run(jobs).items()
    ]
    bench.report([*header, "Expected error", "Designs", "Seconds", "Seeds"], rows, "Studies")


def brownian(count: int, times: np.ndarray, seed: int) -> np.ndarray:
    steps = np.random.default_rng(seed).standard_normal((count, len(times)))
    return (steps * np.sqrt(np.diff(times, prepend=0))).cumsum(1)


def basis(bench: Benchmark) -> None:
    exact = [1 / ((k + 0.5) * math.pi) ** 2 for k in range(5)]
    rows = [["known", *(f"{value:.4f}" for value in exact)]]
    for name, power in (("even steps", 1), ("uneven steps", 3)):
        times = np.linspace(0, 1, 500) ** power
        curves = Curves(brownian(20_000, times, 0), times, n_components=5)
        rows.append([f"20,000 paths, {name}", *(f"{value:.4f}" for value in curves.eigenvalues)])
    bench.report(["Eigenvalue", *"12345"], rows, "Brownian motion")


def quantizer(bench: Benchmark) -> None:
    case = Catalyst()
    source, cells = case.problem.source, Quantizer(case.problem, CPU)
    designs = case.problem.space.from_unit(Stream(CPU, 0).sobol(64, 2))
    outputs = case.function(designs, source.values[:, None])[..., 0]
    sizes = torch.tensor([5, 10, 23, 50])

    def voronoi(strategy, seed):
        used, stream = source.coordinates[:0], Stream(CPU, seed)
        for _ in range(sizes.max()):
            used = torch.cat([used, strategy.pick(cells, used, stream)[None]])
        return cells.means(used, outputs[source.nearest(used)])[sizes - 1]

    def plain(seed):
        return outputs[Stream(CPU, seed).permutation(100)].cumsum(0)[sizes - 1] / sizes[:, None]

    estimates = {
        "greedy, Voronoi weights": [voronoi(Quantization(), 0)],
        "random, Voronoi weights": [voronoi(RandomCurves(), seed) for seed in range(100)],
        "random, equal weights": [plain(seed) for seed in range(100)],
    }
    rows = []
    for name, means in estimates.items():
        relative = torch.stack(means) / outputs.mean(0) - 1
        rows.append([name, *map(percent, relative.square().mean((0, 2)).sqrt().tolist())])
    bench.report(["Curves", *map(str, sizes.tolist())], rows, "RMS relative error of the mean")


def scale(bench: Benchmark) -> None:
    def simulator(x, curve):
        return (x[0] - 0.5) ** 2 + x[1] * np.mean(np.exp(curve / 2))

    def run(count, seed) -> Result:
        values = brownian(count, np.linspace(0, 1, 5400), seed)
        with measured() as setup:
            study = Study(
                MeanSet({"a": (0, 1), "b": (0, 1)}, Curves(values), below(0.5)), seed=seed
            )
        study.run(simulator, 60, tolerance=0, progress=False)
        with measured() as steps:
            for _ in range(TIMED_STEPS):
                (row,) = study.ask()
                study.tell(row, simulator(*study.problem.arguments(row)))
        peak = max(setup["mib"], steps["mib"])
        return {"setup": setup["seconds"], "step": steps["seconds"] / TIMED_STEPS, "mib": peak}

    results = bench.run(Job(f"scale {count}", partial(run, count), 3) for count in (100, 5000))
    rows = [
        [
            key.split()[1],
            *(f"{median(runs, k):.3g}" for k in ("setup", "step")),
            round(worst(runs, "mib")),
        ]
        for key, runs in results.items()
    ]
    header = ["Curves of 5,400 times", "Set-up, s", "Step at 60 calls, s", "Peak MiB"]
    bench.report(header, rows, "Many long curves")


def main() -> None:
    bench = Benchmark("curves", __doc__)
    for part in (basis, quantizer):
        if bench.wants(part.__name__):
            part(bench)
    studies(bench)
    scale(bench)


if __name__ == "__main__":
    main()
