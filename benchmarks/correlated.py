"""Quantile sets over two correlated lognormal loads, against a closed form.

Error is volume(estimate xor truth) / volume(truth), and calls include the initial design.
"""

import math
from dataclasses import dataclass
from functools import partial

from scipy.special import ndtri
from torch import Tensor

from benchmarks.harness import Benchmark, Job, Result, median, percent, run_study, worst
from botorch_feasible import Correlated, QuantileSet, below
from botorch_feasible.laws import lognormal
from botorch_feasible.test_functions import Case

SEEDS, CALLS = 3, 50
LOADS = {"wind": (1.0, 0.3), "snow": (2.0, 0.5)}  # mean and sd


@dataclass(frozen=True)
class PowerLaw(Case):
    """The stress wind^x1 snow^x2 / (x1 + x2), whose logarithm is normal."""

    correlation: float
    alpha: float
    limit: float

    def pose(self) -> QuantileSet:
        laws = {name: lognormal(mean=mean, sd=sd) for name, (mean, sd) in LOADS.items()}
        loads = Correlated(laws, [[1, self.correlation], [self.correlation, 1]])
        return QuantileSet({"x1": (0.2, 2), "x2": (0.2, 2)}, loads, below(self.limit), self.alpha)

    def function(self, *inputs: Tensor) -> Tensor:
        x, s = inputs
        return ((s**x).prod(-1) / x.sum(-1))[..., None]

    def _margin(self, x: Tensor) -> Tensor:
        mean, sd = x.new_tensor(list(LOADS.values())).T
        variance = (sd / mean).square().log1p()
        a, b = (x * variance.sqrt()).T
        spread = (a**2 + b**2 + 2 * self.correlation * a * b).sqrt()
        quantile = x @ (mean.log() - variance / 2) - ndtri(self.alpha) * spread
        return quantile - x.sum(-1).log() - math.log(self.limit)


def scored(case: Case, seed: int) -> Result:
    return run_study(case, seed, CALLS)[1] | {"volume": case.volume}


def main() -> None:
    bench = Benchmark("correlated", __doc__)
    results = bench.run(
        Job(f"alpha {alpha}, {name} ({rho})", partial(scored, PowerLaw(rho, alpha, limit)), SEEDS)
        for alpha, limit in ((0.05, 2.0), (1e-3, 4.0))
        for name, rho in {"opposed": -0.9, "independent": 0.0, "aligned": 0.9}.items()
    )
    columns = {
        "Share of the box": (median, "volume"),
        "Median error": (median, "error"),
        "Worst seed": (worst, "error"),
        "Median expected error": (median, "expected_error"),
    }
    rows = [
        [name, *(percent(of(runs, key)) for of, key in columns.values())]
        for name, runs in results.items()
    ]
    bench.report(["Run", *columns], rows, f"Correlated lognormal loads, at {CALLS} calls")


if __name__ == "__main__":
    main()
