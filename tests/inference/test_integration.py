"""The weighted designs in doubt, against plain integration over the box."""

import pytest
import torch
from scipy import stats

from botorch_feasible import FeasibleSet, QuantileSet, Surrogate, below
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.posterior.integration import integration_points

BOX = {"a": (0, 1), "b": (0, 1)}
GRID = Stream(CPU, 9).sobol(2**17, 2)


def bowl(x):
    return (x - 0.45).square().sum(-1) + 0.05 * (5 * x[:, 0]).sin()


def misclassified(posterior, points, weights):
    return float(weights @ torch.minimum(*posterior.margin(points).log_probability()).exp())


@pytest.mark.parametrize("count", [12, 150], ids=["a wide band", "a band too thin to walk"])
def test_the_weights_integrate_the_doubt(count):
    X = Stream(CPU, 0).sobol(count, 2)
    posterior = SetPosterior.of(Surrogate("matern52").fit(X, bowl(X)), FeasibleSet(BOX, below(0.1)))
    found = integration_points(posterior, Stream(CPU, 1), precision=0.05)
    expected = misclassified(posterior, GRID, torch.full_like(GRID[:, 0], 1 / len(GRID)))
    assert misclassified(posterior, found.designs, found.weights) == pytest.approx(
        expected, rel=0.3
    )
    assert found.volume == pytest.approx(float(posterior.contains(GRID).double().mean()), rel=0.15)
    assert found.evidence == 0


def test_many_vague_outputs_do_not_hide_the_boundary():
    # Far from the data each output may be good, but all twelve are never good together.
    stream = Stream(CPU, 0)
    X = torch.cat([0.35 + 0.2 * stream.sobol(20, 2), stream.sobol(6, 2)])
    radius = (X - 0.45).norm(dim=-1, keepdim=True)
    Y = (radius / 0.08).square().log1p() * torch.linspace(0.9, 1, 12)
    model = Surrogate("rbf", outputs="independent", warp=False).fit(X, Y)
    posterior = SetPosterior.of(model, FeasibleSet(BOX, below([0.6] * 12)))
    found = integration_points(posterior, Stream(CPU, 1), precision=0.05)
    expected = misclassified(posterior, GRID, torch.full_like(GRID[:, 0], 1 / len(GRID)))
    assert misclassified(posterior, found.designs, found.weights) == pytest.approx(
        expected, rel=0.4
    )


def test_with_nothing_in_doubt_it_finds_the_least_sure_design():
    X = Stream(CPU, 0).sobol(20, 2)
    posterior = SetPosterior.of(
        Surrogate("matern52").fit(X, bowl(X)), FeasibleSet(BOX, below(-0.3))
    )
    margin, found = posterior.margin(GRID), integration_points(posterior, Stream(CPU, 1))
    assert found.volume == 0
    assert found.evidence == pytest.approx(float(-margin.upper.max()), rel=0.05)


def test_a_tail_that_was_never_simulated_is_in_doubt():
    # All the data lie in the upper half of s, where the output rises with it.
    problem = QuantileSet({"x": (0, 1)}, {"s": stats.uniform()}, below(0.5), 0.05)
    X = Stream(CPU, 0).sobol(32, 2) * torch.tensor([1, 0.3]) + torch.tensor([0, 0.7])
    Y = 0.3 * X[:, 0] + 0.2 * X[:, 1] + 0.03 * (25 * X[:, 1]).sin()
    posterior = SetPosterior.of(
        Surrogate("matern32", warp=False).fit(X, Y, problem=problem), problem
    )
    design = torch.tensor([[0.6]], dtype=torch.float64)
    index = posterior.deciding_nodes(design)[0]
    assert posterior.contains(design)
    assert posterior.nodes.values[posterior.near_pivot(design, 0)[0]].min() > 0.7
    assert posterior.nodes.values[index].max() < 0.7
