"""Quantile sets down to alpha = 1e-7 against a closed form, and the time of a step in a far tail.

A step is one `ask` and its `tell`, in CPU seconds: the median of twelve after the initial design.
The feasible set has the failure sets' simulator and the first limit, on a box of three deviations.
"""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.harness import Benchmark, Job, Result, median, percent, run_study, worst
from botorch_feasible import FailureSet, FeasibleSet, Study, below
from botorch_feasible.problems import Problem
from botorch_feasible.strategies import LookAhead
from botorch_feasible.test_functions import RareLoad

SEEDS, BUDGET, STEPS = 3, 200, 12


def step(problem: Problem, simulator: Callable[..., Any], seed: int) -> Result:
    study, seconds = Study(problem, seed=seed), []
    study.run(simulator, LookAhead().initial_size(problem), progress=False)
    for _ in range(STEPS):
        start = time.process_time()
        row = study.ask()
        study.tell(row, simulator(*problem.arguments(row[0])))
        seconds.append(time.process_time() - start)
    return {"step": statistics.median(seconds)}


def learnt(case: RareLoad, seed: int) -> Result:
    return run_study(case, seed, BUDGET, tolerance=0.02)[1] | step(
        case.problem, case.simulator, seed
    )


def load(s: np.ndarray) -> float:
    return float(s.sum() / math.sqrt(len(s)) + 0.2 * np.sin(s[0]) * s[1])


def main() -> None:
    bench = Benchmark("rare", __doc__)
    results = bench.run(
        Job(f"{loads} loads, alpha {alpha}", partial(learnt, RareLoad(loads, alpha)), SEEDS)
        for loads in (3, 8)
        for alpha in (0.05, 1e-5, 1e-7)
    )
    rows = [
        [
            name,
            median(runs, "calls"),
            *(percent(of(runs, "error")) for of in (median, worst)),
            f"{median(runs, 'step'):.2f}",
        ]
        for name, runs in results.items()
    ]
    bench.report(["Set", "Calls", "Error", "Worst seed", "Step"], rows, "Small alphas")
    rows = []
    for dim in (2, 10, 40):
        names = [f"s{j + 1}" for j in range(dim)]
        problems = {
            "feasible": FeasibleSet(dict.fromkeys(names, (-3, 3)), below(2)),
            "failure at 2e-2": FailureSet(dict.fromkeys(names, stats.norm()), below(2)),
            "failure at 1e-9": FailureSet(dict.fromkeys(names, stats.norm()), below(6)),
        }
        jobs = [
            Job(f"{dim} inputs, {k}", partial(step, p, load), SEEDS) for k, p in problems.items()
        ]
        if len(results := bench.run(jobs)) == len(jobs):
            rows.append([dim, *(f"{median(runs, 'step'):.2f}" for runs in results.values())])
    header = ["Inputs", "FeasibleSet", "FailureSet at 2e-2", "FailureSet at 1e-9"]
    bench.report(header, rows, "Seconds per step")


if __name__ == "__main__":
    main()
