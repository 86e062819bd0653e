"""Five criteria on Branin, as in Duhamel et al. (2023): 10 maximin points, then 20 steps.

The model is KrigInv's, a product of Matern 5/2 kernels with a constant mean. The error is
volume(estimate xor truth) / volume(truth), for the plug-in and the Vorob'ev estimates.
"""

from functools import partial

import numpy as np

from benchmarks.harness import Benchmark, Job, Result, measured, median, percent
from botorch_feasible import Study, Surrogate
from botorch_feasible.acquisition import LogExpectedFeasibility, qLogBichonSUR, qVorobevSUR
from botorch_feasible.strategies import LookAhead, Pointwise, SpaceFilling, Strategy
from botorch_feasible.test_functions import Branin, error

SEEDS, INITIAL, STEPS = 100, 10, 20
SURROGATE = Surrogate(kernels=("matern52",), form="product", warp=False)
# Each strategy, and the median plug-in error of KrigInv 1.4.2 with it.
STRATEGIES: dict[str, tuple[Strategy, str]] = {
    "Random": (SpaceFilling(random=True), "7.18%"),
    "Bichon": (Pointwise(LogExpectedFeasibility), "1.34%"),
    "SUR Bichon": (LookAhead(qLogBichonSUR), ""),
    "Vorob'ev SUR": (LookAhead(qVorobevSUR), ""),
    "Bernoulli SUR": (LookAhead(), "1.00%"),
}
HEADER = [
    "Criterion",
    "Plug-in, median",
    "Plug-in, 90%",
    "Vorob'ev, median",
    "Vorob'ev, 90%",
    "KrigInv, median",
    "Seconds",
    "Seeds",
]


def run(strategy: Strategy, seed: int) -> Result:
    case = Branin()
    with measured() as cost:
        study = Study(
            case.problem, strategy=strategy, n_initial=INITIAL, seed=seed, surrogate=SURROGATE
        )
        estimate = study.run(case.simulator, INITIAL + STEPS, tolerance=0, progress=False)
    return {**cost, "plug-in": error(estimate, case), "vorobev": error(estimate.vorobev(), case)}


def cells(name: str, results: list[Result]) -> list[object]:
    errors = [
        percent(np.quantile([result[estimator] for result in results], level))
        for estimator in ("plug-in", "vorobev")
        for level in (0.5, 0.9)
    ]
    return [name, *errors, STRATEGIES[name][1], f"{median(results, 'seconds'):.2f}", len(results)]


def main() -> None:
    bench = Benchmark("criteria", __doc__)
    results = bench.run(
        Job(name, partial(run, strategy), SEEDS) for name, (strategy, _) in STRATEGIES.items()
    )
    bench.report(HEADER, [cells(*row) for row in results.items()], "Branin at 30 calls")


if __name__ == "__main__":
    main()
