"""Whether "converged" is true, and whether it comes in time.

Each study has the default tolerance of 2% and a budget of 150 calls. It is scored at every fifth
call. The calls that it *needed* are the first such count from which its true error stayed under
the tolerance. The last three problems break a Gaussian process's assumptions.
"""

import math
from functools import partial

from benchmarks.harness import Benchmark, Job, Result, median, percent, score, worst
from botorch_feasible import Study
from botorch_feasible import test_functions as cases

TOLERANCE, BUDGET, EVERY = 0.02, 150, 5
CASES = {
    "Branin": (cases.Branin(), 20),
    "Branin-mod": (cases.BraninMod(), 20),
    "OTL circuit": (cases.OTLCircuit(), 20),
    "Piston": (cases.Piston(), 20),
    "Trid-7": (cases.Trid7(), 20),
    "Kink": (cases.Kink(), 10),
    "Jump": (cases.Jump(), 10),
    "Second small component": (cases.Island(), 10),
}


def run(case: cases.Case, seed: int) -> Result:
    study, earlier = Study(case.problem, seed=seed), []
    for calls in range(2 * EVERY, BUDGET + 1, EVERY):
        estimate = study.run(case.simulator, calls, tolerance=TOLERANCE, progress=False)
        if study.stop_reason != "budget":
            break
        earlier.append((calls, estimate))
    needed = len(study.X)
    # Scoring is slow, so it goes back only as far as the first error over the tolerance.
    for calls, estimate in reversed(earlier):
        if cases.error(estimate, case) > TOLERANCE:
            break
        needed = calls
    return {**score(study, case), "delay": len(study.X) / needed}


def cells(name: str, runs: list[Result]) -> list[object]:
    converged = [run for run in runs if run["stop_reason"] == "converged"]
    right = sum(run["error"] <= 2 * TOLERANCE for run in converged)
    return [
        name,
        f"{len(converged)} of {len(runs)}",
        f"{right} of {len(converged)}",
        sum(run["stop_reason"] == "empty" for run in runs),
        f"{median(runs, 'calls'):g}",
        f"{median(converged, 'delay') if converged else math.nan:.2f}",
        percent(median(runs, "error")),
        percent(worst(runs, "error")),
        percent(median(runs, "expected_error")),
    ]


def main() -> None:
    bench = Benchmark("trust", __doc__)
    results = bench.run(Job(name, partial(run, case), n) for name, (case, n) in CASES.items())
    header = ["Problem", "Converged", "Of these, error under 4%", 'Said "empty"', "Calls"]
    header += ["Calls / needed", "Median error", "Worst error", "Expected error"]
    bench.report(header, [cells(name, runs) for name, runs in results.items()], "The stop rule")


if __name__ == "__main__":
    main()
