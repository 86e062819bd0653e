"""gpmp-contrib on the same work, if it is installed: `pip install -e '.[peers,suite]'`."""

import io
from contextlib import redirect_stdout
from importlib.util import find_spec

import torch
from torch import Tensor

from benchmarks.harness import measured, percent
from benchmarks.sets import GROUPS
from benchmarks.speed.clock import Rows, cost, duration
from botorch_feasible import Study
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream, as_float64
from botorch_feasible.strategies import LookAhead
from botorch_feasible.test_functions import Branin, Case, TwoBranins

_OUTSIDE = (
    "Franke1",
    "DetteExp",
    "Ishigami",
    "Rosenbrock",
    "GenzContinuous",
    "Friedman6D",
    "DampedOscillator",
    "Borehole",
)
_STUDIES = {
    "Branin": (Branin(), 30),
    "Two Branins": (TwoBranins(), 30),
    **{name: (GROUPS["outside"][name], 60) for name in _OUTSIDE},
}
# The peer chooses among so many points; errors are measured on so many others.
_SEARCHED, _JUDGED = 10_000, 2**17


def gpmp(device: torch.device) -> Rows:
    """Beside gpmp-contrib.

    Whole studies from the same initial points, with one seed. The peer has a Matern 5/2 model,
    and maximises a pointwise criterion over 10,000 points.
    """
    yield ["Problem", "Calls", "Time", "gpmp-contrib's", "Error", "gpmp-contrib's"]
    if not (find_spec("gpmpcontrib") and find_spec("uqtestfuns")):
        yield ["gpmp-contrib or uqtestfuns is not installed", *[""] * 5]
        return
    Study(Branin().problem, seed=1).run(Branin().simulator, 10, progress=False)  # lazy imports
    for name, (case, calls) in _STUDIES.items():
        points = case.problem.space.from_unit(Stream(CPU, 1).sobol(_JUDGED, case.problem.dim))
        initial = LookAhead().initial_size(case.problem)
        study = Study(case.problem, seed=0, device=device)
        with cost(device) as spent:
            study.run(case.simulator, calls, tolerance=0, progress=False)
        with redirect_stdout(io.StringIO()):
            seconds, theirs = _peer(case, study.X[:initial], calls, points)
        truth, ours = case.contains(points), study.estimate().contains(points)
        errors = (percent((inside != truth).sum() / truth.sum()) for inside in (ours, theirs))
        yield [name, calls, duration(spent["seconds"]), duration(seconds), *errors]


def _peer(case: Case, initial: Tensor, calls: int, points: Tensor) -> tuple[float, Tensor]:
    """Its seconds, and which points it takes to be in the set."""
    precision = torch.get_default_dtype()
    from gpmpcontrib import ComputerExperiment, Model_ConstantMean_Maternp_REML
    from gpmpcontrib.optim.excursionset import ExcursionSetGridSearch
    from gpmpcontrib.optim.setinversion import SetInversionGridSearch

    torch.set_default_dtype(torch.float64)
    count, limits = case.problem.n_outputs, case.problem.feasible.upper

    def slack(x: Tensor) -> object:
        return (limits - case.function(as_float64(x, "x"))).numpy()

    function = {"function": slack, "output_dim": count}
    space = case.problem.space
    experiment = ComputerExperiment(space.dim, space.bounds.numpy(), single_function=function)
    grid = space.from_unit(Stream(CPU, 0).sobol(_SEARCHED, space.dim)).numpy()
    with measured() as spent:
        model = Model_ConstantMean_Maternp_REML("model", count, {"type": "constant"}, {"p": 2})
        if count == 1:
            search = ExcursionSetGridSearch(experiment, model, grid, 0.0)
        else:
            box = torch.tensor([[0.0] * count, [1e9] * count]).numpy()
            search = SetInversionGridSearch(experiment, model, grid, box)
        search.set_initial_design(initial.numpy())
        for _ in range(calls - len(initial)):
            search.step()
    inside = (as_float64(search.predict(points.numpy())[0], "means") >= 0).all(-1)
    torch.set_default_dtype(precision)
    return spent["seconds"], inside
