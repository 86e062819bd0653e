"""gpmp-contrib on the same work, if it is installed: `pip install -e '.[peers]'`."""

import io
from contextlib import redirect_stdout
from importlib.metadata import version
from importlib.util import find_spec

import torch
from torch import Tensor

from benchmarks.harness import measured, percent
from benchmarks.speed.clock import Rows, cost, duration
from botorch_feasible import Study
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream, as_float64
from botorch_feasible.test_functions import Branin, Case, TwoBranins

_CALLS, _INITIAL = 30, 8
# The peer chooses among so many points; errors are measured on so many others.
_SEARCHED, _JUDGED = 10_000, 2**17


def gpmp(device: torch.device) -> Rows:
    """Beside gpmp-contrib.

    Whole studies of 30 calls from the same 8 initial points, with one seed. The peer has a
    Matern 5/2 model, and maximises a pointwise criterion over 10,000 points.
    """
    yield ["Problem", "Tool", "Time", "Error"]
    if find_spec("gpmpcontrib") is None:
        yield ["", "gpmp-contrib is not installed", "", ""]
        return
    points = Stream(CPU, 1).sobol(_JUDGED, 2)
    for name, case in (("Branin", Branin()), ("Two Branins", TwoBranins())):
        study = Study(case.problem, seed=0, n_initial=_INITIAL, device=device)
        with cost(device) as spent:
            study.run(case.simulator, _CALLS, tolerance=0, progress=False)
        ours = "botorch_feasible", spent["seconds"], study.estimate().contains(points)
        truth = case.contains(points)
        with redirect_stdout(io.StringIO()):
            theirs = _peer(case, study.X[:_INITIAL], points)
        for tool, seconds, inside in (ours, theirs):
            yield [name, tool, duration(seconds), percent((inside != truth).sum() / truth.sum())]


def _peer(case: Case, initial: Tensor, points: Tensor) -> tuple[str, float, Tensor]:
    """Its name, its seconds and which points it takes to be in the set."""
    precision = torch.get_default_dtype()
    from gpmpcontrib import ComputerExperiment, Model_ConstantMean_Maternp_REML
    from gpmpcontrib.optim.excursionset import ExcursionSetGridSearch
    from gpmpcontrib.optim.setinversion import SetInversionGridSearch

    torch.set_default_dtype(torch.float64)
    count, limits = case.problem.n_outputs, case.problem.feasible.upper

    def slack(x: Tensor) -> object:
        return (limits - case.function(as_float64(x, "x"))).numpy()

    function = {"function": slack, "output_dim": count}
    experiment = ComputerExperiment(2, case.problem.bounds.numpy(), single_function=function)
    grid = Stream(CPU, 0).sobol(_SEARCHED, 2).numpy()
    with measured() as spent:
        model = Model_ConstantMean_Maternp_REML("model", count, {"type": "constant"}, {"p": 2})
        if count == 1:
            search = ExcursionSetGridSearch(experiment, model, grid, 0.0)
        else:
            box = torch.tensor([[0.0] * count, [1e9] * count]).numpy()
            search = SetInversionGridSearch(experiment, model, grid, box)
        search.set_initial_design(initial.numpy())
        for _ in range(_CALLS - len(initial)):
            search.step()
    inside = (as_float64(search.predict(points.numpy())[0], "means") >= 0).all(-1)
    torch.set_default_dtype(precision)
    tool = f"gpmp-contrib {version('gpmp-contrib')}, `{type(search).__name__}`"
    return tool, spent["seconds"], inside
