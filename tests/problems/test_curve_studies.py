"""The default strategy on curves, and its margin against Monte Carlo."""

import numpy as np
import pytest
import torch

from botorch_feasible import Curves, MeanSet, QuantileSet, Study, below
from botorch_feasible.acquisition import qLogBernoulliSUR
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior

VALUES = np.random.default_rng(0).standard_normal((20, 2, 15)).cumsum(-1) / 15
WEIGHTS = np.random.default_rng(1).uniform(0.2, 1, 20)


def simulator(x, curve):
    return x[0] + curve[0].max() + 0.2 * curve[1].mean()


OFFSETS = np.array([simulator([0], curve) for curve in VALUES])


def test_the_mean_margin_and_its_look_ahead_against_monte_carlo():
    curves = Curves(VALUES, weights=WEIGHTS, n_components=2)
    problem = MeanSet({"x": (0, 1)}, curves, below(0.7))
    study = Study(problem, seed=0)
    study.run(simulator, 10, tolerance=0, progress=False)
    design = torch.tensor([[0.7 - np.average(OFFSETS, weights=WEIGHTS)]])
    inputs = torch.cat([design.expand(20, 1), curves.coordinates], -1)
    with torch.no_grad():
        law = study.model.posterior(inputs)
        values, vectors = torch.linalg.eigh(law.covariance_matrix)
        paths = (
            law.mean.T + Stream(CPU, 0).normal(200_000, 20) @ (vectors * values.clamp(0).sqrt()).T
        )
        limit = float(law.mean[:, 0] @ curves.weights + 0.5 * (paths @ curves.weights).std())
        problem = problem.with_feasible(below(limit))
        margin = SetPosterior.of(study.model, problem).margin(design)
        candidate = int(law.variance.argmax())
        gain = qLogBernoulliSUR(study.model, problem, points=design)(
            inputs[None, [candidate]]
        ).exp()
    means = paths @ curves.weights
    assert margin.sd.item() == pytest.approx(means.std().item(), rel=0.01)
    assert margin.log_probability()[0].exp().item() == pytest.approx(
        (means <= limit).double().mean().item(), abs=0.005
    )
    # The gain is the variance of the future probability: that of paths that agree on the candidate.
    future = (means <= limit)[paths[:, candidate].argsort()].view(100, -1).double().mean(-1)
    assert gain.item() == pytest.approx(future.var().item(), rel=0.1)


@pytest.mark.parametrize("alpha", [None, 0.1, 0])
def test_mean_quantile_and_almost_sure_sets_are_learnt(alpha):
    if alpha is None:
        problem, offset = MeanSet({"x": (0, 1)}, Curves(VALUES), below(1)), OFFSETS.mean()
    else:
        problem = QuantileSet({"x": (0, 1)}, Curves(VALUES), below(1), alpha)
        offset = np.sort(OFFSETS)[-1 - round(20 * alpha)]
    estimate = Study(problem, n_initial=20, seed=0).run(
        simulator, 45, batch_size=5, tolerance=0, progress=False
    )
    assert estimate.contains([[0.99 - offset], [1.01 - offset]]).tolist() == [True, False]


def test_identical_curves_leave_a_plain_feasible_set():
    problem = MeanSet({"x": (0, 1)}, Curves(VALUES[[0] * 5]), below(1))
    estimate = Study(problem, seed=0).run(simulator, 12, tolerance=0, progress=False)
    assert estimate.volume == pytest.approx(1 - OFFSETS[0], rel=0.05)


def test_a_told_curve_of_the_wrong_length_changes_nothing():
    study = Study(MeanSet({"x": (0, 1)}, Curves(VALUES), below(1)), seed=0)
    first, second = study.ask(2).tolist()
    with pytest.raises(ValueError, match="row 1"):
        study.tell([first, second[:-1]], [0, 0])
    assert (len(study.X), len(study.pending)) == (0, 2)
