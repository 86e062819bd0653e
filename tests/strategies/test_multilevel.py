import json

import pytest
import torch

from botorch_feasible import QuantileSet, Study, Surrogate, above, below, between
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Observations
from botorch_feasible.strategies import MultilevelMEEM
from botorch_feasible.strategies.multilevel import _Ladder, optimistic_quantile
from botorch_feasible.strategies.step import Step
from tests.strategies.toys import BOX, PROBLEMS, SCENARIOS, advance, simulate, started

GRID = 2 * Stream(CPU, 0).sobol(4096, 2) - 1
# Two of the twelve scenarios may fail, so the bowl's set is a disc with 1e-4 of the box.
RADIUS = (4e-4 / torch.pi) ** 0.5
SMALL = QuantileSet(BOX, SCENARIOS, below(RADIUS**2 + 0.1 * 9 / 11), 0.2)


def bowl(problem, X):
    return (X[:, :2] - 0.3).square().sum(-1) + 0.1 * X[:, 2]


def step_of(problem, function=simulate, n=40, **memory):
    """A step whose model knows the simulator well."""
    X = problem.decode(problem.input_space.from_unit(Stream(CPU, 0).sobol(n, 3)))
    Y = function(problem, X).reshape(n, -1)
    model = Surrogate(kernels="rbf", outputs="independent", warp=False).fit(X, Y, problem=problem)
    fit, calls = (model, SetPosterior.of(model, problem)), Observations.of(X, Y)
    return Step(problem, calls, X[:0], n, 0, Stream(CPU, 0), memory, lambda: fit)


@pytest.mark.parametrize("q", [1, 3])
def test_learns_a_small_set(q):
    estimate = advance(started(SMALL, MultilevelMEEM(), 12, bowl), 15 // q, q, bowl).estimate()
    designs = 0.3 + 2 * RADIUS * GRID
    truth = (designs - 0.3).norm(dim=-1) <= RADIUS
    assert (estimate.contains(designs) != truth).sum() < 0.1 * truth.sum()


def test_each_level_keeps_about_30_percent_of_the_one_before():
    step = step_of(SMALL, bowl)
    MultilevelMEEM().choose(step, 1)
    levels = json.loads(json.dumps(step.memory, allow_nan=False))["levels"]
    areas = torch.tensor(levels[:-1]) + RADIUS**2
    assert levels[-1] == 0
    assert ((areas[1:] / areas[:-1] - 0.3).abs() < 0.12).all()


def test_stays_on_a_level_until_it_is_known():
    step = step_of(PROBLEMS["quantile"].with_feasible(below(0.2)), n=6)
    MultilevelMEEM().choose(step, 1)
    assert len(step.memory["levels"]) == 1


def test_goes_back_when_no_particle_reaches_its_levels():
    step = step_of(SMALL.with_feasible(below(-0.5)), bowl, levels=[1.0, 0.7, 0.3, 0.1, 0.0])
    ladder = _Ladder(step, 1.0)
    ladder.go_back()
    assert ladder.levels == [1.0, 0.7]


def test_an_empty_set_keeps_the_ladder_short():
    step = step_of(SMALL.with_feasible(below(-0.5)), bowl)
    assert MultilevelMEEM().choose(step, 1).isfinite().all()
    assert min(step.memory["levels"]) > 0.5
    assert len(json.dumps(step.memory)) < 1500


@pytest.mark.parametrize(
    "region", [above(1.2), between(0.4, 0.7), below([0.4, -0.3]), ~between([0.1, -2], [3, 0.9])]
)
def test_a_level_loosens_every_face(region):
    ladder = _Ladder(step_of(SMALL.with_feasible(region), levels=[0.15]), 1.0)
    assert torch.allclose(ladder.target().value(GRID), ladder.posterior.value(GRID) - 0.15)


def test_the_optimistic_quantile_moves_each_node_by_its_own_deviation():
    model = step_of(PROBLEMS["quantile"], n=8).model
    posterior = model.posterior(SMALL.uncertainty.combine(GRID[:64, None], SCENARIOS.values))
    moved = (posterior.mean - 1.5 * posterior.variance.sqrt())[..., 0] - 0.6
    found = optimistic_quantile(SetPosterior.of(model, PROBLEMS["quantile"]), GRID[:64], 1.5, 24)
    assert torch.allclose(found, moved.topk(3)[0][:, -1], atol=1e-6)


def test_keeps_to_a_known_constraint():
    problem = QuantileSet(
        BOX, SCENARIOS, below([0.3, 0.0]), 0.2, constraint=lambda x: x[:, 1] > 0.2
    )
    assert (advance(started(problem, MultilevelMEEM()), 2, 2).X[:, 1] > 0.2).all()


def test_the_levels_survive_a_resume(tmp_path):
    path, seen = tmp_path / "study.jsonl", []

    class Watched(MultilevelMEEM):
        def choose(self, step, q):
            seen.append(step.memory.get("levels"))
            inputs = super().choose(step, q)
            seen.append(step.memory["levels"])
            return inputs

    advance(started(SMALL, Watched(), 12, bowl, path=path), 2, 1, bowl)
    surrogate = Surrogate(kernels="rbf", outputs="independent")
    Study(SMALL, strategy=Watched(), surrogate=surrogate, path=path).ask()
    assert seen[-2] == seen[-3] != []


def test_refusals_come_before_any_call():
    with pytest.raises(TypeError, match="must be a QuantileSet"):
        Study(PROBLEMS["mean"], strategy=MultilevelMEEM())
    for beta in (0.3, 1, float("nan")):
        with pytest.raises(ValueError, match="beta"):
            MultilevelMEEM(beta=beta)
