"""Quantile sets: the published strategies, empty sets, and the cost of a small alpha.

Error is volume(estimate xor truth) / volume(truth), and calls include the initial design.
The published MultilevelMEEM stops when the final set is known to 10%; here, `tolerance=0.1`.
"""

from collections import Counter
from functools import partial

from benchmarks.harness import (
    Benchmark,
    Job,
    Result,
    measured,
    median,
    percent,
    run_study,
    score,
    worst,
)
from botorch_feasible import QuantileSet, Scenarios, Study, Surrogate
from botorch_feasible import test_functions as cases
from botorch_feasible.acquisition import qLogMEEM, qLogMisclassificationSUR, qLogQuantileSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import LookAhead, MultilevelMEEM, SpaceFilling

SEEDS = 5
STRATEGIES = {
    "Default": LookAhead(),
    "MultilevelMEEM": MultilevelMEEM(),
    "QSI-MEEM": LookAhead(qLogMEEM),
    "QSI-SUR": LookAhead(qLogQuantileSUR),
    "Joint-SUR": LookAhead(qLogMisclassificationSUR, joint=True),
    "Random": SpaceFilling(random=True),
}
COMPARED = {"Branin-mod": (cases.BraninMod(), 30), "OTL": (cases.OTLCircuit(), 40)}
# An empty set. That Trid-7, which is not, is never called so shows in benchmarks.trust.
VERDICTS = {"Trid-5": (cases.Trid5(), SEEDS)}


def ladder(batch_size: int, seed: int) -> Result:
    """One study of OTL, scored where it stops by itself and again at 80 calls."""
    case = cases.OTLCircuit()
    study, stop = run_study(
        case, seed, 80, batch_size=batch_size, tolerance=0.1, strategy=MultilevelMEEM()
    )
    with measured() as rest:
        study.run(case.simulator, 80, batch_size=batch_size, tolerance=0, progress=False)
    steps = (stop["calls"] - MultilevelMEEM().initial_size(case.problem)) / batch_size
    at_stop = {f"stop {key}": value for key, value in (stop | {"steps": steps}).items()}
    return score(study, case) | at_stop | {"seconds": stop["seconds"] + rest["seconds"]}


def report_ladder(bench: Benchmark) -> None:
    results = bench.run(Job(f"Ladder, batch {q}", partial(ladder, q), SEEDS) for q in (1, 2, 3))
    header = ["Run", "Error at 80 calls", "Worst seed", "Error at its stop", "Worst seed"]
    rows = [
        [
            name,
            *(percent(of(runs, key)) for key in ("error", "stop error") for of in (median, worst)),
            *(f"{median(runs, key):.0f}" for key in ("stop steps", "stop calls", "seconds")),
        ]
        for name, runs in results.items()
    ]
    bench.report([*header, "Steps", "Calls", "Seconds to 80"], rows, "MultilevelMEEM on OTL")


def scored(case: cases.Case, calls: int, seed: int, **options: object) -> Result:
    return run_study(case, seed, calls, **options)[1]


def report_strategies(bench: Benchmark) -> None:
    results = bench.run(
        Job(f"{problem} at {calls}, {name}", partial(scored, case, calls, strategy=strategy), SEEDS)
        for problem, (case, calls) in COMPARED.items()
        for name, strategy in STRATEGIES.items()
    )
    rows = [
        [
            name,
            percent(median(runs, "error")),
            percent(worst(runs, "error")),
            f"{median(runs, 'seconds'):.1f}",
        ]
        for name, runs in results.items()
    ]
    bench.report(["Run", "Median error", "Worst seed", "Seconds"], rows, "Strategies compared")


def report_verdicts(bench: Benchmark) -> None:
    def verdict(case: cases.Case, seed: int) -> Result:
        study = Study(case.problem, seed=seed)
        study.run(case.simulator, 150, progress=False)
        return {"reason": study.stop_reason, "calls": len(study.X)}

    results = bench.run(Job(name, partial(verdict, c), n) for name, (c, n) in VERDICTS.items())
    rows = []
    for name, runs in results.items():
        reasons = Counter(run["reason"] for run in runs)
        counts = [reasons[reason] for reason in ("empty", "converged", "budget")]
        rows.append([name, *counts, median(runs, "calls"), worst(runs, "calls")])
    header = ["Problem", "Empty", "Converged", "Budget", "Median calls", "Most calls"]
    bench.report(header, rows, "Why the default study stops, within 150 calls")


def step_time(alpha: float, seed: int) -> Result:
    case, steps = cases.CornerRisk(alpha), 8
    study = Study(case.problem, seed=seed)
    study.run(case.simulator, 25, tolerance=0, progress=False)
    with measured() as cost:
        study.run(case.simulator, 25 + steps, tolerance=0, progress=False)
    return {"ms": 1e3 * cost["seconds"] / steps}


def candidate_time(exact: bool, seed: int) -> Result:
    """On OTL at 250 designs of the set x 512 scenarios, with a model of 60 spread points."""
    case, stream = cases.OTLCircuit(), Stream(CPU, seed)
    scenarios = Scenarios(case.problem.source.draw(stream.sobol(512, 1)))
    problem = QuantileSet(case.problem.bounds, scenarios, case.problem.feasible, 0.05)
    X, candidates = problem.input_space.from_unit(stream.sobol(316, 6)).split([60, 256])
    model = Surrogate().fit(X, case.function(X[:, :5], X[:, 5:]), problem=problem)
    criterion = qLogMEEM(model, problem, case.sample(250, seed), exact=exact)
    with measured() as cost:
        criterion(candidates[:, None])
    return {"ms": 1e3 * cost["seconds"] / len(candidates)}


def report_times(bench: Benchmark) -> None:
    jobs = [Job(f"A step at alpha {a}", partial(step_time, a), 3) for a in (0.05, 1e-4)]
    jobs += [
        Job(f"A candidate of {name} QSI-MEEM", partial(candidate_time, name == "exact"), 3)
        for name in ("exact", "linearised")
    ]
    rows = [[name, f"{median(runs, 'ms'):.3g}"] for name, runs in bench.run(jobs).items()]
    bench.report(["Work", "Milliseconds"], rows, "Time")


def main() -> None:
    bench = Benchmark("quantile", __doc__)
    for report in (report_ladder, report_strategies, report_verdicts, report_times):
        report(bench)


if __name__ == "__main__":
    main()
