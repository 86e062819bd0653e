"""Failure probabilities with known values, with the default stop and a budget of 200 calls.

The first table has the problems of `test_functions.FAILURES`, and the second some further ones, on
which no default was chosen. Their probabilities are by importance sampling of 2^21 Sobol points.
"""

import math
import statistics
from functools import partial

import numpy as np
from scipy import stats

from benchmarks.harness import Benchmark, Job, Result, median, percent, worst
from botorch_feasible import Study
from botorch_feasible.laws import gumbel, lognormal
from botorch_feasible.test_functions import FAILURES, FailureCase

SEEDS, BUDGET = 3, 200
# The known probabilities are good to about this share.
KNOWN = 0.005
# Of pystra 2.0.0: PC-Kriging, subset simulation and the U criterion, on one seed.
PEER_CALLS = {
    "rp14": 44,
    "rp24": 35,
    "rp28": 12,
    "rp31": 52,
    "rp35": 59,
    "rp53": 34,
    "rp107": 22,
    "rp111": 32,
    "four-branch": 79,
    "four-branch-rare": 50,
    "hat": 12,
    "oscillator": 31,
    "oscillator-rare": 34,
    "damped": 150,
}


def truss(e1, e2, a1, a2, *loads):
    """The midspan deflection of a Warren truss of 23 bars, under 0.12 m."""
    chords, diagonals = (36, 100, 140, 140, 100, 36), math.sqrt(2) * np.array([2, 6, 10, 10, 6, 2])
    return 0.12 - np.dot(chords, loads) / (e1 * a1) - np.dot(diagonals, loads) / (e2 * a2)


def system(a, b, c, d, load):
    parallel = np.maximum(np.min([b, c, d], 0) - load / 2, np.maximum(d, np.minimum(b, c)) - load)
    return np.minimum(a - load, parallel)


def kinked(a, b):
    first, second = np.minimum(0.85 - a / 10, 4 - a), np.maximum(2.3 - b, 0.5 - b / 10)
    return np.minimum(first, second)


def tenths(*means):
    return [lognormal(mean=mean, sd=mean / 10) for mean in means]


PLANE = [stats.norm()] * 2
FURTHER = {
    "frame": FailureCase(
        lambda a, b, c, d, e, f: a + 2 * b + 2 * c + d - 5 * e - 5 * f,
        [*tenths(120, 120, 120, 120), lognormal(mean=50, sd=10), lognormal(mean=40, sd=8)],
        7.874e-4,
    ),
    "parallel": FailureCase(
        lambda a, b: np.maximum(a * a - 8 * b + 16, 32 + b - 16 * a), PLANE, 4.153e-5
    ),
    "two planes": FailureCase(
        lambda a, b, c: np.minimum(27**0.5 - a - b - c, 3 - c), [stats.norm()] * 3, 2.576e-3
    ),
    "island": FailureCase(
        lambda a, b: np.minimum(
            np.maximum(3 - a * a + b**3, 2 - a - 8 * b), (a + 3) ** 2 + (b + 3) ** 2 - 4
        ),
        PLANE,
        2.824e-2,
    ),
    "system": FailureCase(
        system, [*tenths(2200, 2100, 2300, 2000), lognormal(mean=1200, sd=480)], 4.484e-2
    ),
    "kinked": FailureCase(kinked, PLANE, 3.196e-5),
    "truss": FailureCase(
        truss, tenths(2.1e11, 2.1e11, 2e-3, 1e-3) + [gumbel(mean=5e4, sd=7.5e3)] * 6, 1.521e-3
    ),
    "heavy tails": FailureCase(
        lambda a, b, c: 900 - a * np.sqrt(b) - np.abs(c) ** 1.2,
        [stats.lognorm(1.3), stats.weibull_min(1.5), stats.t(4)],
        1.013e-7,
    ),
}


def scored(case: FailureCase, seed: int) -> Result:
    study, truth = Study(case.problem, seed=seed), case.probability
    found = study.run(case.simulator, BUDGET, progress=False).failure_probability()
    return {
        "calls": len(study.X),
        "stopped": study.stop_reason == "converged",
        "error": abs(float(found.mean) / truth - 1),
        "held": bool(found.lower <= (1 + KNOWN) * truth and (1 - KNOWN) * truth <= found.upper),
    }


def totals(results: dict[str, list[Result]]) -> list[str]:
    runs = [run for own in results.values() for run in own]
    ratios = [
        r["calls"] / PEER_CALLS[n] for n in set(results) & set(PEER_CALLS) for r in results[n]
    ]
    return [
        f"{sum(run['error'] <= 0.05 for run in runs)} of {len(runs)}",
        str(sum(run["stopped"] and run["error"] > 0.1 for run in runs)),
        str(sum(run["held"] for run in runs)),
        f"{statistics.geometric_mean(ratios):.2f}" if ratios else "",
    ]


def main() -> None:
    bench = Benchmark("failures", __doc__)
    for title, cases in {"Standard problems": FAILURES, "Further problems": FURTHER}.items():
        if not (results := bench.run(Job(n, partial(scored, c), SEEDS) for n, c in cases.items())):
            continue
        rows = [
            [
                name,
                len(cases[name].laws),
                f"{cases[name].probability:.2g}",
                median(runs, "calls"),
                PEER_CALLS.get(name, ""),
                *(percent(of(runs, "error")) for of in (median, worst)),
            ]
            for name, runs in results.items()
        ]
        header = ["Problem", "Inputs", "Probability", "Calls", "pystra's", "Error", "Worst seed"]
        bench.report(header, rows, title)
        header = ["Within 5%", "Stopped over 10% off", "Intervals that hold", "Calls over pystra's"]
        bench.report(header, [totals(results)])


if __name__ == "__main__":
    main()
