"""Whether a design that is signed off is safe, and whether the summary covers a missed part.

On the series system of four branches, the design is `safest(objective)` with the least reserve,
and the interval that of its `failure_probability`. On `Island`, the part is the narrow dip. Each
study has the default stop, and all levels are 0.95.
"""

import re

import torch

from benchmarks.harness import Benchmark, Job, Result, median, percent, run_study
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.test_functions import FourBranch, Island

BUDGET, TOLERANCE = 100, 0.02


def sign_off(seed: int) -> Result:
    study, result = run_study(case := FourBranch(), seed, BUDGET, tolerance=TOLERANCE)
    estimate = study.estimate()
    try:
        design = estimate.safest(lambda x: x[:, 0])
    except ValueError:
        return result | {"safe": False, "covered": False, "risk": 0.0, "ratio": torch.inf}
    risk, truth = estimate.failure_probability(design), float(case.margin(design)) + 1e-3
    covered, ratio = bool(risk.lower <= truth <= risk.upper), float(risk.upper / risk.lower)
    return result | {"safe": truth <= 1e-3, "covered": covered, "risk": truth, "ratio": ratio}


def search(seed: int) -> Result:
    study, result = run_study(case := Island(), seed, BUDGET, tolerance=TOLERANCE)
    estimate, points = study.estimate(), Stream(CPU, 0).sobol(2**14, 2)
    dip = case.contains(points) & (points[:, 0] > 0.6)
    stated = re.search(r"round part of ([\d.]+)%", " ".join(str(estimate).split()))
    missed = bool(estimate.contains(points[dip]).double().mean() < 0.5)
    covered = float(stated[1]) / 100 >= float(dip.double().mean())
    return result | {"missed": missed and study.stop_reason == "converged", "covered": covered}


def count(runs: list[Result], key: str) -> str:
    return f"{sum(run[key] for run in runs)} of {len(runs)}"


def main() -> None:
    bench = Benchmark("claims", __doc__)
    results = bench.run([Job("Four branches", sign_off, 20), Job("Island", search, 10)])
    if runs := results.get("Four branches"):
        header = ["Safe", "Intervals that hold", "Median risk", "Upper end / lower", "Calls"]
        row = [count(runs, "safe"), count(runs, "covered"), percent(median(runs, "risk"))]
        row += [f"{median(runs, 'ratio'):.2f}", f"{median(runs, 'calls'):g}"]
        bench.report(header, [row], "Four branches")
    if runs := results.get("Island"):
        header = ["Converged without it", "Of these, covered by the summary", "Calls"]
        missed = [run for run in runs if run["missed"]]
        row = [count(runs, "missed"), count(missed, "covered"), f"{median(runs, 'calls'):g}"]
        bench.report(header, [row], "Island")


if __name__ == "__main__":
    main()
