"""Several outputs: the experiment of Duhamel et al. (2025), the cost of a step, the compressor.

On Two Branins, each study has 5 maximin points and 30 steps, with a product of Matern 5/2 kernels
fitted by maximum likelihood: independent GPs for Alternating and Pareto, and an ICM for VEFF.
An error is volume(estimate xor truth) / volume(truth), for one output's own set.
"""

from functools import partial

import numpy as np
import torch

from benchmarks.harness import Benchmark, Job, Result, measured, median, percent, run_study
from botorch_feasible import FeasibleSet, Study, Surrogate, below
from botorch_feasible.acquisition import LogVectorExpectedFeasibility
from botorch_feasible.inference.stock import read_model
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import AlternatingBichon, MultilevelMEEM, ParetoBichon, Pointwise
from botorch_feasible.test_functions import Compressor, TwoBranins, data_profile

INITIAL, STEPS = 5, 30
METHODS = {
    "Alternating": (AlternatingBichon(), "independent"),
    "Pareto": (ParetoBichon(), "independent"),
    "VEFF": (Pointwise(LogVectorExpectedFeasibility), "icm"),
}
SIMULATOR_SECONDS = {"1 min": 60, "10 min": 600, "3 h": 10800}
# Data profiles are read at the time that so many calls of the simulator take.
PROFILE_CALLS = np.array([15, 20, 25, 30, 35]) + 0.5
# The errors of every step are measured on these points, to about 0.2% of the set.
GRID = Stream(CPU, 0).sobol(2**14, 2)
# A call counts as aimed at the first output when that comes this near to its limit.
NEAR = 5.0


def two_branins(method: str, limits: tuple[float, float], seed: int) -> Result:
    """Each output's error and the time spent choosing, after the design and after each step."""
    case, (strategy, outputs) = TwoBranins(limits), METHODS[method]
    surrogate = Surrogate(
        kernels=("matern52",), form="product", method="ml", outputs=outputs, warp=False
    )
    study = Study(
        case.problem, strategy=strategy, n_initial=INITIAL, seed=seed, surrogate=surrogate
    )
    upper = case.problem.feasible.upper
    truth, errors, times = case.function(GRID) <= upper, [], []
    for q in (INITIAL, *[1] * STEPS):
        with measured() as cost:
            X = study.ask(q)
            study.tell(X, case.function(X))
            model = study.model
        wrong = (read_model(model).mean(GRID) <= upper) != truth
        errors.append((wrong.sum(0) / truth.sum(0)).tolist())
        times.append(cost["seconds"])
    aimed = ((study.Y[INITIAL:, 0] - limits[0]).abs() < NEAR).double().mean().item()
    return {"errors": errors, "times": times, "aimed": aimed, "seconds": sum(times)}


def profile(runs: list[Result], call_seconds: float) -> list[str]:
    calls = INITIAL + np.arange(STEPS + 1)
    times = np.cumsum([run["times"] for run in runs], axis=1) + call_seconds * calls
    shares = data_profile(times, [run["errors"] for run in runs], call_seconds * PROFILE_CALLS)
    return [f"{share:.0%}" for share in shares]


def report_two_branins(bench: Benchmark) -> None:
    both, first = (
        bench.run(Job(f"{m}, {name}", partial(two_branins, m, limits), seeds) for m in METHODS)
        for name, limits, seeds in (("both bind", (10, 10), 40), ("one binds", (10, 1e4), 10))
    )
    rows = []
    for name, runs in (both | first).items():
        final = np.array([run["errors"][-1] for run in runs])
        errors = [*final.mean(0), final.sum(1).mean(), np.median(final.sum(1))]
        aimed, seconds = median(runs, "aimed"), median(runs, "seconds")
        rows.append([name, *map(percent, errors), f"{aimed:.0%}", f"{seconds:.1f}", len(runs)])
    header = ["Run", "Mean error 1", "Mean error 2", "Mean sum", "Median sum"]
    header += ["Calls near limit 1", "Seconds", "Seeds"]
    bench.report(header, rows, "Two Branins, with limits (10, 10) and (10, 1e4)")
    bench.report(
        ["Run", "One call", *(f"Time of {calls:g} calls" for calls in PROFILE_CALLS)],
        [
            [name, label, *profile(runs, seconds)]
            for label, seconds in SIMULATOR_SECONDS.items()
            for name, runs in both.items()
        ],
        "Data profiles: the share of runs whose two errors stay under 10%",
    )


def step_time(outputs: int, seed: int) -> Result:
    """Of the default study at about 30 calls, on unrelated waves in 3 inputs."""
    stream, steps = Stream(CPU, seed), 4
    frequencies, phases = 2 * stream.normal(3, outputs), stream.normal(outputs)
    problem = FeasibleSet(dict.fromkeys("abc", (0, 1)), below([0.9] * outputs))
    study = Study(problem, n_initial=28, seed=seed)

    def advance(q: int) -> None:
        X = study.ask(q)
        # Every output is 0 at the centre, so that the set is never empty.
        study.tell(X, torch.sin((X - 0.5) @ frequencies + phases) - phases.sin())

    advance(28)
    advance(1)
    with measured() as cost:
        for _ in range(steps):
            advance(1)
    return {"step": cost["seconds"] / steps}


def report_step_times(bench: Benchmark) -> None:
    counts = {f"A step with {p} outputs": p for p in (2, 13, 50)}
    results = bench.run(Job(name, partial(step_time, p), 3) for name, p in counts.items())
    steps = {name: median(runs, "step") for name, runs in results.items()}
    rows = [[name, f"{s:.2f}", f"{1e3 * s / counts[name]:.0f}"] for name, s in steps.items()]
    bench.report(["Work", "Seconds", "Milliseconds per output"], rows, "Time")


def compressor(seed: int) -> Result:
    options = {"strategy": MultilevelMEEM(), "n_initial": 90}
    return run_study(Compressor(), seed, 400, batch_size=5, tolerance=0.1, **options)[1]


def report_compressor(bench: Benchmark) -> None:
    runs = bench.run([Job("Compressor", compressor, 1)]).get("Compressor", [])
    bench.report(
        ["Calls", "Stop", "Error", "Expected error", "Seconds"],
        [
            [
                run["calls"],
                run["stop_reason"],
                percent(run["error"]),
                percent(run["expected_error"]),
                f"{run['seconds']:.0f}",
            ]
            for run in runs
        ],
        "MultilevelMEEM on the compressor: a design of 90, batches of 5, tolerance 10%",
    )


def main() -> None:
    bench = Benchmark("outputs", __doc__)
    for report in (report_two_branins, report_step_times, report_compressor):
        report(bench)


if __name__ == "__main__":
    main()
