"""Every criterion, and how near the two matrix products come to the machine's own rate."""

import torch

from benchmarks.speed.clock import Rows, figure, per_candidate, typical
from benchmarks.speed.work import spread, studied
from botorch_feasible import QuantileSet, acquisition
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.integration import integration_points

# One problem of each kind: a feasible set, a quantile set and a mean set.
_KINDS = ("Branin", "OTL", "Catalyst")
_BATCHES = (1, 8)
_POINTS = 256


def criteria(device: torch.device) -> Rows:
    """Criteria.

    Milliseconds per candidate: the value / the value with its gradient. Each is built on a
    finished study's model and 256 designs in doubt.
    """
    yield ["Criterion", *(f"{kind}, q = {q}" for kind in _KINDS for q in _BATCHES)]
    points = {}
    for kind in _KINDS:
        study = studied(kind, device)[0]
        points[kind] = integration_points(
            SetPosterior.of(study.model, study.problem), Stream(device, 0)
        ).designs
    for name in (name for name in acquisition.__all__ if not name.endswith("Criterion")):
        cells = (_cells(getattr(acquisition, name), kind, points[kind]) for kind in _KINDS)
        yield [f"`{name}`", *(cell for pair in cells for cell in pair)]


def _cells(criterion: type, kind: str, points: torch.Tensor) -> list[str]:
    study = studied(kind, points.device)[0]
    problem, batches = study.problem, _BATCHES
    if issubclass(criterion, acquisition.PointwiseCriterion):
        built, batches = criterion(study.model, problem.joint()), (1,)
    elif criterion is acquisition.qLogQuantileSUR and not isinstance(problem, QuantileSet):
        batches = ()
    else:
        built = criterion(study.model, problem, points[:_POINTS])
    cells = [""] * len(_BATCHES)
    for i, q in enumerate(batches):
        X = spread(problem.input_space, points.device, 1024, q)
        cells[i] = " / ".join(figure(1e3 * per_candidate(built, X, g)) for g in (False, True))
    return cells


@torch.no_grad()
def products(device: torch.device) -> Rows:
    """Share of the matrix-product rate.

    Only the operations of the one product are counted; the time is that of the whole call,
    kernels and integrals included. The model is the compressor's, n = 300.
    """
    yield ["Work", "GFLOP/s", "Share"]
    square = Stream(device, 0).normal(*[4096 if device.type == "cuda" else 1024] * 2)
    peak = 2 * len(square) ** 3 / typical(lambda: square @ square, device)
    study = studied("Compressor", device)[0]
    problem, designs = study.problem, spread(study.problem.space, device, 1024)
    posterior = SetPosterior.of(study.model, problem)
    criterion = acquisition.qLogIMSE(study.model, problem, designs)
    bernoulli = acquisition.qLogBernoulliSUR(
        study.model, problem, integration_points(posterior, Stream(device, 0), 1024).designs
    )
    X = spread(problem.input_space, device, 1024, 1)
    each = 2 * 1024 * len(study.X) * problem.n_outputs
    for name, operations, work in (
        ("float64 matrix product", None, None),
        (
            "Mean on 1,024 designs x 512 nodes",
            len(posterior.nodes),
            lambda: posterior.grid.mean(designs),
        ),
        ("`qLogIMSE`, 1,024 candidates", len(criterion.points), lambda: criterion(X)),
        ("`qLogBernoulliSUR`, 1,024 candidates", len(bernoulli.points), lambda: bernoulli(X)),
    ):
        rate = peak if work is None else each * operations / typical(work, device)
        yield [name, figure(rate / 1e9), f"{rate / peak:.0%}"]
