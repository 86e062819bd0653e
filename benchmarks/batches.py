"""What a batch costs in calls and saves in rounds, and one batch against as many spread points.

The first table is of runs with the default stop and at most 400 calls. In the second, a study has
its initial design and 8 chosen calls, and then 64 more at once.
"""

from functools import partial

from benchmarks.harness import Benchmark, Job, Result, median, percent, run_study, score
from benchmarks.sets import GROUPS
from botorch_feasible import Study
from botorch_feasible.strategies import LookAhead, SpaceFilling
from botorch_feasible.test_functions import Case, OTLCircuit

SEEDS, BUDGET, FIRST, BATCH = 3, 400, 8, 64
SIZES = (1, 8, 64)
CASES = {"OTL": OTLCircuit(), "Spring": GROUPS["outside"]["Spring"]}


def one_batch(case: Case, chosen: bool, seed: int) -> Result:
    first = Study(case.problem, seed=seed)
    calls = LookAhead().initial_size(case.problem) + FIRST
    first.run(case.simulator, calls, tolerance=0, progress=False)
    asking = first
    if not chosen:
        asking = Study(case.problem, seed=seed, strategy=SpaceFilling(), tolerance=0)
        asking.tell(first.X, first.Y)
    rows = asking.ask(BATCH)
    first.tell(rows, [case.simulator(*case.problem.arguments(row)) for row in rows])
    return score(first, case)


def in_batches(case: Case, size: int, seed: int) -> Result:
    return run_study(case, seed, BUDGET, batch_size=size, tolerance=0.02)[1]


def main() -> None:
    bench = Benchmark("batches", __doc__)
    jobs = {
        (name, size): Job(f"{name} by {size}", partial(in_batches, case, size), SEEDS)
        for name, case in CASES.items()
        for size in SIZES
    }
    results, rows = bench.run(jobs.values()), []
    for (name, size), job in jobs.items():
        if runs := results.get(job.name):
            calls = median(runs, "calls")
            rows.append([name, size, calls, -(-calls // size), percent(median(runs, "error"))])
    bench.report(["Problem", "Batch", "Calls", "Rounds", "Error"], rows, "To the stop")
    results = bench.run(
        Job(f"{name}, {label}", partial(one_batch, case, label == "chosen"), SEEDS)
        for name, case in CASES.items()
        for label in ("chosen", "spread")
    )
    rows = [[name, *(percent(run["error"]) for run in runs)] for name, runs in results.items()]
    seeds = len(rows[0]) - 1 if rows else 0
    bench.report(["Batch", *(f"Error, seed {i}" for i in range(seeds))], rows, f"{BATCH} at once")


if __name__ == "__main__":
    main()
