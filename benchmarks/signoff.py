"""The design and the box that an engineer would sign off, judged by the simulator.

After 40 calls, `safest()` should always be in the true set. `box()` should be wholly inside it in
18 runs of 20, with at least half the volume of the largest true box. Each should take under 5 s.
"""

from functools import cache, partial
from itertools import product

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from benchmarks.harness import Benchmark, Job, Result, measured, median, percent, worst
from botorch_feasible import Study
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.test_functions import Case, OTLCircuit, Piston

CASES = {"OTL circuit": OTLCircuit(), "Piston": Piston()}
CALLS, SEEDS = 40, 20
# Points of a box's faces and interior that judge it, besides its corners.
PROBES = 8192


def corners(dim: int) -> Tensor:
    return torch.tensor(list(product([0.0, 1.0], repeat=dim)), dtype=torch.float64, device=CPU)


def holds(case: Case, box: Tensor) -> bool:
    """Whether a `2 x d` box is wholly in the true set."""
    dim = box.shape[1]
    probes = (1.5 * Stream(CPU, 0).sobol(PROBES, dim) - 0.25).clamp(0, 1)
    return bool(case.contains(box[0].lerp(box[1], torch.cat([corners(dim), probes]))).all())


@cache
def largest_volume(case: Case) -> float:
    """Of a box with all its corners in the true set, which no true box can exceed."""
    space, inside = case.problem.space, case.sample(1024)
    unit, depth = space.to_unit(inside), -float(case.margin(inside).min())
    centre, scale = unit.mean(0).numpy(), unit.std(0).numpy()

    def box(ends: np.ndarray) -> Tensor:
        return torch.as_tensor(centre + scale * ends.reshape(2, -1), device=CPU)

    def room(ends: np.ndarray) -> np.ndarray:
        low, high = space.from_unit(box(ends))
        return -case.margin(low.lerp(high, corners(space.dim))).numpy() / depth

    result = minimize(
        lambda ends: -np.log(np.diff(ends.reshape(2, -1), axis=0).clip(1e-9)).sum(),
        np.repeat([-0.1, 0.1], space.dim),
        method="SLSQP",
        bounds=list(zip(-centre / scale, (1 - centre) / scale, strict=True)) * 2,
        constraints={"type": "ineq", "fun": room},
    )
    if not result.success:
        raise RuntimeError(f"The largest true box was not found: {result.message}")
    return float(box(result.x).diff(dim=0).prod())


def sign_off(case: Case, seed: int) -> Result:
    first = Study(case.problem, seed=seed)
    first.run(case.simulator, CALLS, tolerance=0, progress=False)
    answers, result = {}, {}
    for name in ("safest", "box"):
        # A study of its own, so that each call is timed with all the work that it needs.
        study = Study(case.problem, seed=seed)
        study.tell(first.X, first.Y)
        estimate = study.estimate()
        with measured() as cost:
            try:
                answers[name] = getattr(estimate, name)()
            except ValueError:
                answers[name] = None
        result[f"{name}_seconds"] = cost["seconds"]
    design, box = answers["safest"], answers["box"]
    volume = 0.0 if box is None else float(case.problem.space.to_unit(box).diff(dim=0).prod())
    return result | {
        "safe": design is not None and bool(case.contains(design)),
        "holds": box is not None and holds(case, box),
        "share": volume / largest_volume(case),
    }


def main() -> None:
    bench = Benchmark("signoff", __doc__)
    results = bench.run(Job(name, partial(sign_off, case), SEEDS) for name, case in CASES.items())
    header = ["Problem", "`safest()` in the set", "`box()` in the set"]
    header += ["Share of the largest true box (worst)", "Slowest `safest()`", "Slowest `box()`"]
    rows = [
        [
            name,
            *(f"{sum(run[key] for run in runs)} of {len(runs)}" for key in ("safe", "holds")),
            f"{percent(median(runs, 'share'))} ({percent(min(run['share'] for run in runs))})",
            *(f"{worst(runs, f'{call}_seconds'):.1f} s" for call in ("safest", "box")),
        ]
        for name, runs in results.items()
    ]
    bench.report(header, rows, f"Sign-off after {CALLS} calls")


if __name__ == "__main__":
    main()
