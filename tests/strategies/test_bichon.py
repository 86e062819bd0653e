import math

import pytest
import torch

from botorch_feasible import FeasibleSet, below
from botorch_feasible.acquisition import LogExpectedFeasibility
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import AlternatingBichon, ParetoBichon
from tests.strategies.toys import BOX, PROBLEMS, simulate, started

GRID = 2 * Stream(CPU, 0).sobol(4096, 2) - 1


def feasibilities(study, designs, outputs=(0, 1)):
    criteria = [LogExpectedFeasibility(study.model, study.problem, output=i) for i in outputs]
    return torch.stack([criterion(designs[:, None]).exp() for criterion in criteria], -1)


def four_outputs(problem, X):
    return torch.cat([simulate(problem, X), simulate(problem, -X.flip(-1))], -1)


def test_alternating_takes_each_limited_output_in_turn():
    problem = FeasibleSet(BOX, below([0.5, math.inf, 0.4, 0.2]))
    study = started(problem, AlternatingBichon(), n=8, function=four_outputs)
    for output in (0, 2, 3):
        X = study.ask()
        assert feasibilities(study, X, [output]) > 0.9 * feasibilities(study, GRID, [output]).max()
        study.tell(X, four_outputs(problem, X))


def test_pareto_comes_nearest_to_the_ideal_point():
    study = started(PROBLEMS["two outputs"], ParetoBichon(), n=8)
    values = feasibilities(study, torch.cat([study.ask(), GRID])) / study.Y.std(0)
    distances = (values - values.amax(0)).norm(dim=-1)
    # The strategy knows the ideal point only to its optimiser's tolerance, 0.2%.
    assert distances[0] < 1.05 * distances[1:].min() + 0.002 * values.amax(0).norm()


def test_pareto_spends_no_call_on_an_output_that_never_binds():
    study = started(FeasibleSet(BOX, below([0.5, 1e4])), ParetoBichon(), n=8)
    assert feasibilities(study, study.ask(), [0]) > 0.9 * feasibilities(study, GRID, [0]).max()


def test_pareto_does_not_depend_on_units():
    def scaled(problem, X):
        return simulate(problem, X) * X.new_tensor([1, 1e9])

    plain = started(PROBLEMS["two outputs"], ParetoBichon(), n=8)
    other = started(FeasibleSet(BOX, below([0.5, 2e8])), ParetoBichon(), n=8, function=scaled)
    assert torch.allclose(plain.ask(), other.ask(), atol=0.02)


@pytest.mark.parametrize("kind", ["band", "two outputs", "quantile of two"])
@pytest.mark.parametrize("strategy", [AlternatingBichon(), ParetoBichon(kappa=2)], ids=repr)
def test_a_batch_is_spread_out(strategy, kind):
    assert torch.pdist(started(PROBLEMS[kind], strategy).ask(3)).min() > 0.01


def test_a_bad_kappa_is_refused():
    with pytest.raises(ValueError, match="kappa"):
        ParetoBichon(kappa=0)
