"""The cheapest reliable design, with the default stop and a budget of 150 calls.

The second table is of learning the whole set to its own stop, and then taking `safest(objective)`.
Until that design is as good as ours on the same seed, it gets a tenth more calls at a time. The
last try is one call short of twice ours.
"""

import math
from contextlib import suppress
from functools import partial

from benchmarks.harness import Benchmark, Job, Result, median, worst
from botorch_feasible import Study
from botorch_feasible.test_functions import OPTIMA, OptimumCase

SEEDS, BUDGET = 3, 150
# A design is reliable up to this share of its allowed risk, which is measured to about 1%.
RELIABLE = 1.03


def direct(case: OptimumCase, seed: int) -> Result:
    study = Study(case.problem, seed=seed, minimize=case.objective)
    design = study.run(case.simulator, BUDGET, progress=False).best()
    excess = float(case.objective(design)) / case.least - 1
    return {"calls": len(study.X), "excess": excess, "risk": case.overload(design)}


def by_the_set(case: OptimumCase, ours: list[Result], seed: int) -> Result:
    study, most = Study(case.problem, seed=seed), 2 * ours[seed]["calls"] - 1
    estimate, tries = study.run(case.simulator, most, progress=False), []
    result = {"stop": len(study.X) if study.stop_reason == "converged" else math.inf}
    while True:
        with suppress(ValueError):
            design = estimate.safest(case.objective)
            tries.append(excess := float(case.objective(design)) / case.least - 1)
            if excess <= ours[seed]["excess"] and case.overload(design) <= RELIABLE:
                return result | {"calls": len(study.X), "excess": tries[0]}
        if len(study.X) >= most:
            return result | {"calls": math.inf, "excess": next(iter(tries), math.inf)}
        calls = min(most, math.ceil(1.1 * len(study.X)))
        estimate = study.run(case.simulator, calls, tolerance=0, progress=False)


def main() -> None:
    bench = Benchmark("optima", __doc__)
    ours = bench.run(Job(name, partial(direct, case), SEEDS) for name, case in OPTIMA.items())
    rows = [
        [name, len(OPTIMA[name].box) + len(OPTIMA[name].laws), median(runs, "calls")]
        + [f"{of(runs, 'excess'):+.3%}" for of in (median, worst)]
        + [f"{worst(runs, 'risk'):.2f}", f"{median(runs, 'seconds'):.0f}"]
        for name, runs in ours.items()
    ]
    header = ["Problem", "Inputs", "Calls", "Cost over the least", "Worst seed"]
    bench.report([*header, "Largest risk over the allowed", "Seconds"], rows, "The best design")
    others = bench.run(
        Job(f"{name} whole", partial(by_the_set, OPTIMA[name], runs), SEEDS)
        for name, runs in ours.items()
    )
    rows = []
    for (name, own), whole in zip(ours.items(), others.values(), strict=True):
        twice = [f"{2 * run['calls']}+" for run in own]
        columns = [[run["calls"] for run in own]]
        for key in ("calls", "stop"):
            pairs = zip(whole, twice, strict=True)
            columns.append([run[key] if run[key] < math.inf else more for run, more in pairs])
        cells = (", ".join(map(str, column)) for column in columns)
        rows.append([name, *cells, f"{median(whole, 'excess'):+.3%}"])
    header = ["Problem", "Calls, by seed", "By the whole set", "Its own stop", "Its first cost"]
    bench.report(header, rows, "Against the whole set")


if __name__ == "__main__":
    main()
