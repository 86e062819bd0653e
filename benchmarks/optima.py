"""The cheapest reliable design, with the default stop and a budget of 150 calls.

The second table gives the calls after which `safest(objective)` is as good on the same seed: the
whole set is learnt to its stop, and then by a quarter more calls at a time, up to three times ours.
"""

import math
from contextlib import suppress
from functools import partial

from benchmarks.harness import Benchmark, Job, Result, median, worst
from botorch_feasible import Study
from botorch_feasible.test_functions import OPTIMA, OptimumCase

SEEDS, BUDGET = 3, 150
# The seeds on which the whole set is learnt too: the reducer's takes over 20 minutes each.
COMPARED = {"choi": SEEDS, "haupt": SEEDS, "short-column": SEEDS, "cantilever": SEEDS, "reducer": 1}
# A design is reliable up to this share of its allowed risk, which is measured to about 1%.
RELIABLE = 1.03


def direct(case: OptimumCase, seed: int) -> Result:
    study = Study(case.problem, seed=seed, minimize=case.objective)
    design = study.run(case.simulator, BUDGET, progress=False).best()
    excess = float(case.objective(design)) / case.least - 1
    return {"calls": len(study.X), "excess": excess, "risk": case.overload(design)}


def by_the_set(case: OptimumCase, ours: list[Result], seed: int) -> Result:
    study, most = Study(case.problem, seed=seed), 3 * ours[seed]["calls"]
    estimate = study.run(case.simulator, most, progress=False)
    while True:
        with suppress(ValueError):
            design = estimate.safest(case.objective)
            cheap = float(case.objective(design)) / case.least - 1 <= ours[seed]["excess"]
            if cheap and case.overload(design) <= RELIABLE:
                return {"calls": len(study.X)}
        if len(study.X) >= most:
            return {"calls": math.inf}
        calls = min(most, math.ceil(1.25 * len(study.X)))
        estimate = study.run(case.simulator, calls, tolerance=0, progress=False)


def main() -> None:
    bench = Benchmark("optima", __doc__)
    ours = bench.run(Job(name, partial(direct, case), SEEDS) for name, case in OPTIMA.items())
    rows = [
        [name, len(OPTIMA[name].box) + len(OPTIMA[name].laws), median(runs, "calls")]
        + [f"{of(runs, 'excess'):+.2%}" for of in (median, worst)]
        + [f"{worst(runs, 'risk'):.2f}", f"{median(runs, 'seconds'):.0f}"]
        for name, runs in ours.items()
    ]
    header = ["Problem", "Inputs", "Calls", "Cost over the least", "Worst seed"]
    bench.report([*header, "Largest risk over the allowed", "Seconds"], rows, "The best design")
    others = bench.run(
        Job(f"{name} whole", partial(by_the_set, OPTIMA[name], ours[name]), seeds)
        for name, seeds in COMPARED.items()
        if name in ours
    )
    rows = []
    for name in filter(ours.get, COMPARED):
        pairs = zip(ours[name], others[f"{name} whole"], strict=False)
        each = [
            (a["calls"], b["calls"] if b["calls"] < math.inf else f"over {3 * a['calls']}")
            for a, b in pairs
        ]
        rows.append([name, *(", ".join(map(str, column)) for column in zip(*each, strict=True))])
    bench.report(["Problem", "Calls, by seed", "By the whole set"], rows, "Against the whole set")


if __name__ == "__main__":
    main()
