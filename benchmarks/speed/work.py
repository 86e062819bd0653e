"""The studies, models and points that are timed. Each is made once."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from botorch.models import SingleTaskGP
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from torch import Tensor

from benchmarks.harness import Result
from benchmarks.speed.clock import cost
from botorch_feasible import Study
from botorch_feasible import test_functions as cases
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Box

_KRIGINV = Path(__file__).parents[2] / "tests" / "data" / "kriginv_2d.json"


@dataclass(frozen=True)
class Plan:
    """A study of `calls` results, in batches of `q`. All but its last batch may be of `stride`."""

    case: cases.Case
    calls: int
    q: int = 1
    stride: int | None = None
    n_initial: int | None = None


PLANS = {
    "Branin": Plan(cases.Branin(), 30),
    "Tower": Plan(cases.Tower(), 40, stride=8),
    "OTL": Plan(cases.OTLCircuit(), 40),
    "Hartmann-4": Plan(cases.Hartmann4(), 100, stride=8),
    "Tolerance ball": Plan(cases.ToleranceBall(), 40, stride=4),
    "Catalyst": Plan(cases.Catalyst(), 60, stride=8),
    "Compressor": Plan(cases.Compressor(), 300, q=5, stride=20, n_initial=210),
}


@cache
def studied(name: str, device: torch.device) -> tuple[Study, Result, Result]:
    """A study, its cost, and that of one more `ask`, which includes a warm fit."""
    plan = PLANS[name]
    with cost(device) as whole:
        study = Study(plan.case.problem, seed=0, n_initial=plan.n_initial, device=device)
        for calls, q in ((plan.calls - plan.q, plan.stride or plan.q), (plan.calls, plan.q)):
            while (left := calls - len(study.X)) > 0:
                rows = study.ask(min(q, left))
                study.tell(rows, outputs(plan.case, rows))
    with cost(device) as step:
        rows = study.ask(plan.q)
    study.cancel(rows)
    return study, whole, step


def spread(space: Box, device: torch.device, *shape: int, seed: int = 0) -> Tensor:
    """`shape x d` points that fill a box."""
    unit = Stream(CPU, seed).uniform(*shape, space.dim)
    return space.from_unit(unit).to(device)


def simulated(case: cases.Case, calls: int) -> tuple[Tensor, Tensor]:
    """Rows that fill the box of a case's inputs, and their outputs."""
    rows = case.problem.decode(spread(case.problem.input_space, CPU, calls, seed=1))
    return rows, outputs(case, rows)


def outputs(case: cases.Case, rows: Tensor) -> Tensor:
    design, other = rows.tensor_split([case.problem.dim], dim=-1)
    return case.function(design, other) if other.numel() else case.function(design)


def kriginv_model(device: torch.device) -> SingleTaskGP:
    """A stock model of Branin at 30 points, with the hyperparameters of KrigInv's figures."""
    lengths = json.loads(_KRIGINV.read_text())["model"]["lengthscales"]
    first, second = (MaternKernel(active_dims=[i]) for i in range(2))
    model = SingleTaskGP(
        *simulated(cases.Branin(), 30),
        likelihood=GaussianLikelihood(noise_constraint=GreaterThan(0.0)),
        covar_module=ScaleKernel(first * second),
        outcome_transform=None,
    )
    first.lengthscale, second.lengthscale = lengths
    model.likelihood.noise, model.covar_module.outputscale = 1e-6, 2500.0
    model.mean_module.constant = 55.0
    return model.to(device).eval()
