"""The best design with no uncertainty, on BoTorch's constrained test problems, beside qLogNEI.

Both get the objective and the constraints as simulated outputs, and 2 d + 4 initial calls. The
regret is the objective's excess over the least, as a share of that: of `best()` here, and
of the best feasible call for qLogNEI. A design that is infeasible, or none, has an infinite one.
"""

import math
import statistics
import warnings
from functools import partial

import torch
from botorch import fit_gpytorch_mll
from botorch.acquisition import LinearMCObjective, qLogNoisyExpectedImprovement
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from botorch.test_functions import synthetic
from botorch.utils.sampling import draw_sobol_samples
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

from benchmarks.harness import Benchmark, Job, Result, median
from botorch_feasible import FeasibleSet, Study, above

SEEDS, CALLS = 3, 50
# qLogNEI takes several minutes a run on these, so they get one seed.
SLOW = {"Spring", "Welded beam", "Pressure vessel", "Speed reducer"}
# The published optima have about so many digits.
FLOOR = 1e-4
# BoTorch rounds the vessel's walls in its cost, and not in its limits, so designs beat the
# published least. This one is from trying every pair of walls.
LEAST = {"Pressure vessel": 5633.95}
PROBLEMS = {
    "Gramacy": synthetic.ConstrainedGramacy(),
    "Hartmann": synthetic.ConstrainedHartmann(),
    "Hartmann, smooth": synthetic.ConstrainedHartmannSmooth(),
    "Keane's bump": synthetic.KeaneBumpFunction(dim=2),
    "Spring": synthetic.TensionCompressionString(),
    "Welded beam": synthetic.WeldedBeamSO(),
    "Pressure vessel": synthetic.PressureVessel(),
    "Speed reducer": synthetic.SpeedReducer(),
}


def outputs(name: str, X: Tensor) -> Tensor:
    """The objective, then the constraints, which must not be negative."""
    case = PROBLEMS[name]
    return torch.cat([case.evaluate_true(X)[:, None], case.evaluate_slack_true(X)], dim=-1)


def regret(name: str, X: Tensor) -> Result:
    Y, least = outputs(name, X), LEAST.get(name, PROBLEMS[name].optimal_value)
    best = min(Y[(Y[:, 1:] >= 0).all(-1), 0].tolist(), default=math.inf)
    return {"regret": max((best - least) / abs(least), FLOOR)}


def ours(name: str, seed: int) -> Result:
    case = PROBLEMS[name]
    limits = {"f": None} | {f"c{i + 1}": above(0) for i in range(case.num_constraints)}
    study = Study(FeasibleSet(case.bounds, limits), minimize="f", seed=seed, tolerance=0)
    estimate = study.run(lambda x: outputs(name, torch.tensor(x)[None])[0], CALLS, progress=False)
    try:
        return regret(name, estimate.best()[None])
    except ValueError:
        return {"regret": math.inf}


def peer(name: str, seed: int) -> Result:
    case = PROBLEMS[name]
    torch.manual_seed(seed)
    X = draw_sobol_samples(case.bounds, 2 * case.dim + 4, 1, seed=seed)[:, 0]
    objective = LinearMCObjective(torch.tensor([-1.0] + [0.0] * case.num_constraints).double())
    constraints = [lambda Y, i=i: -Y[..., i + 1] for i in range(case.num_constraints)]
    while len(X) < CALLS:
        with warnings.catch_warnings(action="ignore"):
            Y = outputs(name, X).nan_to_num(posinf=1e6, neginf=-1e6)
            model = SingleTaskGP(X, Y, input_transform=Normalize(case.dim, bounds=case.bounds))
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            sampler = SobolQMCNormalSampler(torch.Size([128]))
            criterion = qLogNoisyExpectedImprovement(
                model, X, sampler, objective, constraints=constraints
            )
            options = {"maxiter": 100}
            X = torch.cat([X, optimize_acqf(criterion, case.bounds, 1, 8, 256, options)[0]])
    return regret(name, X)


def main() -> None:
    bench = Benchmark("regret", __doc__)
    results = bench.run(
        Job(f"{label}: {name}", partial(method, name), 1 if name in SLOW else SEEDS)
        for label, method in (("ours", ours), ("qLogNEI", peer))
        for name in PROBLEMS
    )
    rows, ratios = [], []
    for name in PROBLEMS:
        if all(pair := [results.get(f"{label}: {name}") for label in ("ours", "qLogNEI")]):
            own, other = (median(runs, "regret") for runs in pair)
            seconds = (f"{median(runs, 'seconds'):.0f}" for runs in pair)
            ratios += [own / other] * math.isfinite(other)
            rows.append([name, f"{own:.2g}", f"{other:.2g}", f"{own / other:.2g}", *seconds])
    if ratios:
        rows.append(["Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2g}", "", ""])
    header = ["Problem", "Median regret", "qLogNEI's", "Ratio", "Seconds", "qLogNEI's"]
    bench.report(header, rows, f"Regret at {CALLS} calls")


if __name__ == "__main__":
    main()
