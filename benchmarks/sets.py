"""Default studies of 42 sets, by group. Some defaults were chosen on them, so none is held out.

"Outside" are the functions of uqtestfuns (MIT; the `suite` extra), each with the 5% of its box
where it is lowest or highest, and BoTorch's constrained problems. "Awkward" is what ordinary
simulators return, and "uncertain" are quantile sets with several ways to fail. A run has the
default stop and 100 calls. It is *solved* if it converges with at most 4% error, and *false* if it
stops by itself with more. Means are geometric, with errors under 0.5% counted as 0.5%.

A run is *broken* if `conservative()`, `box()` or `safest()` has a design outside the true set, and
*refused* if it stops by itself and lacks one of them. *Held* is the median share of the true set in
`conservative()`, on solved runs. The *ratio* is of true to expected error, for errors over 0.5%.
"""

import statistics
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from botorch.test_functions import multi_objective, synthetic
from scipy.stats import qmc
from torch import Tensor

from benchmarks.harness import Benchmark, Job, Result, median, percent, run_study, worst
from botorch_feasible import FeasibleSet, above, below
from botorch_feasible import test_functions as cases
from botorch_feasible.problems import Problem
from botorch_feasible.problems.nodes import extremes

BUDGET, TOLERANCE, SEEDS, LEAST_ERROR = 100, 0.02, 3, 0.005
# Designs on which a promise is tried.
PROBES = 1024


@dataclass(frozen=True)
class Twentieth(cases.Case):
    """An input without bounds ranges over the central 99.8% of its law."""

    name: str
    dim: int | None = None
    top: bool = False
    resolution = 2**17

    @cached_property
    def _function(self) -> Any:
        import uqtestfuns

        return getattr(uqtestfuns, self.name)(*[self.dim] * bool(self.dim))

    @cached_property
    def _bounds(self) -> Tensor:
        bounded, marginals = ("uniform", "triangular"), self._function.prob_input.marginals
        tails = np.array([0.001, 0.999])
        ends = [
            (m.lower, m.upper) if m.distribution in bounded else m.icdf(tails) for m in marginals
        ]
        return torch.as_tensor(np.array(ends, dtype=float).T)

    def pose(self) -> Problem:
        low, high = self._bounds
        unit = torch.as_tensor(qmc.Sobol(len(low), seed=0).random(2**12))
        level = self.function(low.lerp(high, unit)).quantile(0.95 if self.top else 0.05)
        return FeasibleSet(self._bounds, (above if self.top else below)(float(f"{level:.4g}")))

    def function(self, *inputs: Tensor) -> Tensor:
        rows = inputs[0].clamp(*self._bounds).reshape(-1, self._bounds.shape[1])
        return torch.as_tensor(self._function(rows.numpy())).view(*inputs[0].shape[:-1], 1)


@dataclass(frozen=True)
class Constrained(cases.Case):
    kind: type
    dim: int | None = None
    resolution = 2**19

    @cached_property
    def _original(self) -> Any:
        return self.kind(*[self.dim] * bool(self.dim)).double()

    def pose(self) -> Problem:
        return FeasibleSet(self._original.bounds, above([0] * self._original.num_constraints))

    def function(self, *inputs: Tensor) -> Tensor:
        rows = inputs[0].reshape(-1, inputs[0].shape[-1])
        return self._original.evaluate_slack_true(rows).view(*inputs[0].shape[:-1], -1)


LOWEST = {"Ackley": 3, "GenzContinuous": 4, "Rosenbrock": 3, "SobolG": 4}
LOWEST |= dict.fromkeys(["Alemazkoor2D", "Borehole", "DampedOscillator", "Dette8D", "DetteExp"])
LOWEST |= dict.fromkeys(["Flood", "Franke1", "Friedman6D", "Ishigami", "Sulfur", "Welch20D"])
LOWEST |= {"WingWeight": None}
HIGHEST = {"GenzCornerPeak": 4, "GenzDiscontinuous": 3, "GenzProductPeak": 4}
HIGHEST |= dict.fromkeys(["DampedOscillator", "McLainS4"])
GROUPS: dict[str, dict[str, cases.Case]] = {
    "outside": {
        **{name: Twentieth(name, dim) for name, dim in LOWEST.items()},
        **{f"{name}, top": Twentieth(name, dim, top=True) for name, dim in HIGHEST.items()},
        "Gramacy": Constrained(synthetic.ConstrainedGramacy),
        "Spring": Constrained(synthetic.TensionCompressionString),
        "Welded beam": Constrained(synthetic.WeldedBeamSO),
        "C2DTLZ2": Constrained(multi_objective.C2DTLZ2, 4),
        "MW7": Constrained(multi_objective.MW7, 2),
    },
    "awkward": {
        "Diode": cases.Diode(),
        **{f"Bowl, {form}": cases.Bowl(form) for form in ("verdict", "clipped", "rounded")},
        **{f"Code {code:g}": cases.CodedBowl(code=code) for code in (1e6, 1e300, -999.0)},
        "Zero damage": cases.ZeroDamage(),
        "Crash inside": cases.CrashInside(),
        "One zero": cases.SlipBowl(call=3, factor=0),
        "One wrong unit": cases.SlipBowl(),
    },
    "uncertain": {
        "Four branches": cases.FourBranch(),
        "Branin-mod": cases.BraninMod(),
        "Crash or violate": cases.CrashOrViolate(),
        "Batch reactor": cases.BatchReactor(),
        "Short column": cases.ShortColumn(),
    },
}


def run(case: cases.Case, seed: int) -> Result:
    # A copy, since a simulator may count its calls.
    study, result = run_study(replace(case), seed, BUDGET, tolerance=TOLERANCE)
    estimate, verdicts = study.estimate(), []
    inner = estimate.conservative()
    for designs in (
        lambda: inner.sample(PROBES),
        lambda: torch.lerp(*estimate.box(), extremes(PROBES, case.problem.dim)[0]),
        lambda: estimate.safest()[None],
    ):
        try:
            verdicts.append("kept" if case.contains(designs()).all() else "broken")
        except ValueError:
            verdicts.append("refused")
    return result | {"promises": verdicts, "held": inner.volume / case.volume}


def claims(name: str, runs: list[Result]) -> list[object]:
    stopped = [run for run in runs if run["stop_reason"] != "budget"]
    solved = [run for run in stopped if run["error"] <= 2 * TOLERANCE]
    ratios = [run["error"] / run["expected_error"] for run in runs if run["error"] > LEAST_ERROR]
    return [
        name,
        f"{sum('broken' in run['promises'] for run in runs)} of {len(runs)}",
        f"{sum('refused' in run['promises'] for run in stopped)} of {len(stopped)}",
        percent(median(solved, "held")) if solved else "",
        f"{sum(ratio < 2 for ratio in ratios)} of {len(ratios)}",
        f"{statistics.median(ratios):.2f}" if ratios else "",
    ]


def cells(name: str, runs: list[Result]) -> list[object]:
    stopped = [run["error"] for run in runs if run["stop_reason"] != "budget"]
    false = sum(error > 2 * TOLERANCE for error in stopped)
    error = statistics.geometric_mean(max(run["error"], LEAST_ERROR) for run in runs)
    return [
        name,
        percent(error),
        percent(median(runs, "error")),
        percent(worst(runs, "error")),
        f"{statistics.geometric_mean(run['calls'] for run in runs):.0f}",
        f"{len(stopped) - false} of {len(runs)}",
        f"{false} of {len(stopped)}",
    ]


def main() -> None:
    bench, totals = Benchmark("sets", __doc__), {}
    header = ["Mean error", "Median", "Worst", "Calls", "Solved", "False"]
    for group, own in GROUPS.items():
        jobs = (Job(f"{group} {name}", partial(run, case), SEEDS) for name, case in own.items())
        if results := bench.run(jobs):
            bench.report(["Problem", *header], [cells(*row) for row in results.items()], group)
            totals[group] = [run for runs in results.values() for run in runs]
    bench.report(["Group", *header], [cells(*row) for row in totals.items()], "All")
    header = ["Group", "Broken", "Refused", "Held", "Ratio under 2", "Median ratio"]
    bench.report(header, [claims(*row) for row in totals.items()], "Claims")


if __name__ == "__main__":
    main()
