"""The error of the default study on each test problem, beside the best peer and the target.

Every study is `Study(problem, seed=i)` with `tolerance=0`, and its calls include the initial
design. Error is volume(estimate xor truth) / volume(truth); "misclassified" is the same volume as
a share of the box. A row has 20 seeds, or 5 if a study takes over 15 s; the compressor has 3,
and the further problems have 5 or 10.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.harness import Benchmark, Job, Result, median, percent, run_study, worst
from botorch_feasible import Study
from botorch_feasible import test_functions as cases

# A component counts as found when the estimate holds this share of it.
FOUND = 0.5
# The two ways to pose tolerances race to this error, scored every few calls up to a limit.
GOAL, FIRST, EVERY, MOST_CALLS = 0.01, 25, 5, 300


@dataclass(frozen=True)
class Row:
    name: str
    case: cases.Case
    calls: int
    target: float | None = None
    peer: str = ""
    measure: str = "error"
    batch_size: int = 1
    seeds: int | None = None

    @property
    def key(self) -> str:
        return f"{self.name} at {self.calls}"

    def run(self, seed: int) -> Result:
        case = replace(self.case, seed=seed) if hasattr(self.case, "seed") else self.case
        study, result = run_study(case, seed, self.calls, batch_size=self.batch_size)
        if isinstance(case, cases.Branin):
            result["components"] = case.components_found(study.estimate())
        return result

    def cells(self, results: list[Result]) -> list[object]:
        typical = median(results, self.measure)
        expected = median(results, "expected_error")
        if self.measure == "misclassified":
            expected *= median(results, "volume_ratio") * self.case.volume
        target = "" if self.target is None else percent(self.target)
        return [
            self.name + " (misclassified)" * (self.measure == "misclassified"),
            self.calls,
            percent(typical),
            percent(worst(results, self.measure)),
            target + ", **missed**" * (self.target is not None and typical > self.target),
            self.peer,
            percent(expected),
            f"{median(results, 'volume_ratio'):.2f}",
            f"{median(results, 'seconds'):.1f}",
            f"{worst(results, 'mib'):.0f}",
            len(results),
        ]


HEADER = [
    "Problem",
    "Calls",
    "Median error",
    "Worst seed",
    "Target",
    "Best peer",
    "Expected error",
    "Volume / true",
    "Seconds",
    "Peak MiB",
    "Seeds",
]
PUBLISHED = [
    Row("Branin", cases.Branin(), 30, 0.001, "KrigInv SUR: 1.00% at 30"),
    Row("OTL circuit", cases.OTLCircuit(), 40, 0.005, "QSI-MEEM: 5.0% at 77"),
    Row("Piston", cases.Piston(), 40, 0.005, "QSI-MEEM: 13.6% at 80"),
    Row("Trid-7", cases.Trid7(), 55, 0.005, "QSI-MEEM: 4.6% at 131"),
    Row("Branin-mod", cases.BraninMod(), 40, 0.0002, "QSI-SUR: 0.05% at 50", "misclassified"),
    Row("Double camel", cases.DoubleCamel(), 100, 0.0025, "QSI-SUR: 5.46% at 340", "misclassified"),
    Row("Hartmann-4", cases.Hartmann4(), 140, 0.003, "QSI-SUR: 1.15% at 140", "misclassified"),
    Row("Two Branins", cases.TwoBranins(), 28, 0.001, "no public code"),
    Row("Tower", cases.Tower(), 60, 0.01, "no public code"),
    Row("Compressor", cases.Compressor(), 400, 0.1, "no public code", batch_size=5, seeds=3),
    Row("Catalyst", cases.Catalyst(), 100, 0.0025, "no public code"),
]
FURTHER = [
    Row("Corner, alpha 0.05", cases.CornerRisk(0.05), 40, seeds=5),
    Row("Corner, alpha 1e-3", cases.CornerRisk(1e-3), 40, 0.02, seeds=5),
    Row("Corner, alpha 1e-4", cases.CornerRisk(1e-4), 40, 0.02, seeds=5),
    Row("Corner, alpha 0", cases.CornerRisk(0), 40, 0.02, seeds=5),
    Row("Log-scaled Branin", cases.LogBranin(), 30, 0.001, seeds=10),
    Row("Noisy Branin", cases.NoisyBranin(), 80, 0.05, seeds=10),
    Row("Failing Branin", cases.FailingBranin(), 60, 0.1, seeds=10),
]
BALLS = {
    "Ball with tolerances": cases.ToleranceBall(),
    "Ball with 8 inputs": cases.ToleranceBallTwin(),
}


def race(case: cases.Case, seed: int) -> Result:
    study = Study(case.problem, seed=seed)
    for calls in range(FIRST, MOST_CALLS + 1, EVERY):
        estimate = study.run(case.simulator, calls, tolerance=0, progress=False)
        if cases.error(estimate, case) <= GOAL:
            return {"calls": calls}
    return {"calls": math.inf}


def tolerances(bench: Benchmark) -> None:
    results = bench.run(Job(name, partial(race, case), 3) for name, case in BALLS.items())
    bench.report(
        ["Problem", f"Median calls to {percent(GOAL)} error", "Worst seed", "Seeds"],
        [
            [name, median(runs, "calls"), worst(runs, "calls"), len(runs)]
            for name, runs in results.items()
        ],
        "Tolerances: the target is half the calls of the same problem with 8 inputs",
    )


def accuracy(bench: Benchmark) -> None:
    results = bench.run(Job(row.key, row.run, row.seeds) for row in PUBLISHED + FURTHER)
    for title, rows in (("Accuracy", PUBLISHED), ("Further problems", FURTHER)):
        cells = [row.cells(results[row.key]) for row in rows if row.key in results]
        bench.report(HEADER, cells, title)
    least = {
        key: [min(run["components"]) for run in runs]
        for key, runs in results.items()
        if "components" in runs[0]
    }
    bench.report(
        ["Problem", "Seeds that miss a component", "Least share found of any component"],
        [
            [key, f"{sum(s < FOUND for s in shares)} of {len(shares)}", f"{min(shares):.1%}"]
            for key, shares in least.items()
        ],
        "Branin's three components",
    )


def main() -> None:
    bench = Benchmark("accuracy", __doc__)
    accuracy(bench)
    tolerances(bench)


if __name__ == "__main__":
    main()
