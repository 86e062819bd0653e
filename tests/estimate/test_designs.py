"""The safest design, the cheapest one and the largest box, on sets whose answers are known."""

import math

import pandas as pd
import pytest
import torch
from scipy import stats

from botorch_feasible import Choice, Estimate, FeasibleSet, Integers, QuantileSet, Tolerances, below
from botorch_feasible.estimate.shunned import Shunned
from tests.estimate.known import bowl, cube, grid, paths, sobol, stock, told


def volume(box):
    return float((box[1] - box[0]).prod())


def corners(box):
    return box[0].lerp(box[1], grid(2, box.shape[1]))


@pytest.fixture(scope="module")
def ball():
    return told(FeasibleSet(cube(3), below(0.04)), bowl, 64).estimate()


def test_the_safest_design_is_the_centre_of_a_ball(ball):
    design = ball.safest()
    assert (design.shape, design.dtype) == ((3,), torch.float64)
    assert (design - 0.5).abs().max() < 0.01


def test_the_safest_design_prefers_what_is_known():
    # The mean is least far from the data, where the model knows nothing.
    X = 0.3 * grid(6, 1)
    estimate = Estimate(stock(X, 0.8 - X[:, 0], 0.1), FeasibleSet(cube(1), below(1.0)))
    assert estimate.nearest().design > 0.6
    assert 0.25 < estimate.safest() < 0.33


def test_the_cheapest_design_is_at_the_edge_of_the_set(ball):
    design = ball.safest(lambda x: x.numpy() @ [1, 2, 2])
    assert bowl(design) <= 0.04
    assert torch.allclose(design, 0.5 - 0.2 * torch.tensor([1, 2, 2]).double() / 3, atol=0.01)


def test_a_surer_design_costs_more():
    X = sobol(12, 2)
    estimate = Estimate(stock(X, 1 - X.sum(-1)), FeasibleSet(cube(2), below(0.0)))
    levels = torch.tensor([0.6, 0.9, 0.999], dtype=torch.float64)
    designs = torch.stack([estimate.safest(lambda x: x.sum(-1), level) for level in levels])
    assert (estimate.probability(designs) >= levels).all()
    assert (designs.sum(-1).diff() > 0).all()


def test_the_box_in_a_ball_is_its_inscribed_cube(ball):
    box = ball.box()
    assert (bowl(corners(box)) <= 0.04).all()
    assert volume(box) > 0.85 * (0.4 / math.sqrt(3)) ** 3
    assert torch.equal(box, ball.box())


def test_the_box_in_a_simplex_of_many_inputs():
    weights = torch.linspace(1, 3, 10, dtype=torch.float64)
    box = told(FeasibleSet(cube(10), below(3.0)), lambda X: X @ weights, 60).estimate().box()
    assert box[1] @ weights <= 3
    assert volume(box) > 0.6 * (0.3 / weights).prod()


def test_the_box_is_in_the_roomiest_component_and_not_the_deepest():
    def wells(X):
        return -3 * (-bowl(X, 0.15) / 0.005).exp() - (-bowl(X, 0.65) / 0.1).exp()

    box = told(FeasibleSet(cube(2), below(-0.5)), wells, 200).estimate().box()
    assert (wells(corners(box)) <= -0.5).all()
    assert volume(box) > 0.7 * 2 * 0.1 * math.log(2)


def test_the_box_keeps_out_of_a_hole():
    box = told(FeasibleSet(cube(2), ~below(0.01)), lambda X: bowl(X, 0.4)).estimate().box()
    assert bowl(torch.full((2,), 0.4).clamp(*box), 0.4) > 0.01
    assert volume(box) > 0.4


def test_the_box_is_largest_in_logs():
    problem = FeasibleSet({"a": (1e-4, 1), "b": (1e-4, 1)}, below(-4), log_scale=["a", "b"])
    box = told(problem, lambda X: X.log10().sum(-1)).estimate().box()
    assert torch.allclose(box.log10(), torch.tensor([[-4.0, -4], [-2, -2]]).double(), atol=0.15)


def test_a_box_allows_for_tolerances():
    problem = QuantileSet(cube(2), Tolerances({"x1": stats.norm(0, 0.1)}), below(1), alpha=0.05)
    box = told(problem, lambda X: X.sum(-1), 24).estimate().box()
    room = 1 - stats.norm.ppf(0.95, scale=0.1)
    assert box[1].sum() <= room
    assert volume(box) > 0.85 * room**2 / 4


def holds(box, design):
    return bool(((box[0] <= design) & (design <= box[1])).all())


def test_a_box_around_a_design_is_the_largest_that_holds_it(ball):
    box = ball.box(around=pd.Series({"x3": 0.5, "x1": 0.67, "x2": 0.5}))
    assert holds(box, box.new_tensor([0.67, 0.5, 0.5]))
    assert (bowl(corners(box)) <= 0.04).all()
    assert volume(box) > 0.85 * 0.34 * 2 * (0.04 - 0.17**2)


@pytest.mark.parametrize("slope", [1.0, 0.0], ids=["corner", "face"])
def test_a_box_around_a_design_at_its_level_keeps_the_promise(slope):
    X, weights = sobol(16, 2), torch.tensor([1.0, slope], dtype=torch.float64)
    model = stock(X, 2 * (0.5 - X) @ weights, 1.0)
    estimate = Estimate(model, FeasibleSet(cube(2), below(0.0)))
    design = estimate.safest(lambda x: bowl(x, 0.3))
    box = estimate.box(around=design)
    assert holds(box, design)
    assert (0.5 - box[0]) @ weights <= 0
    assert box[1, 0] - box[0, 0] > 0.3
    assert volume(box) > (0.15 if slope else 0)
    assert (paths(model, box[0].lerp(box[1], grid(12, 2))) <= 0).all(1).double().mean() > 0.93


def test_a_box_around_a_design_with_discrete_and_uncertain_inputs():
    bounds = {"n": Integers(1, 9), "x": (0, 1), "kind": Choice(["a", "b"])}
    problem = QuantileSet(bounds, {"s": stats.uniform(0, 1)}, below(8.0), alpha=0.1)
    weights = torch.tensor([1.0, 4, 2, 1], dtype=torch.float64)
    box = told(problem, lambda X: X @ weights, 24).estimate().box(around=[4, 0.1, "b"])
    assert box[:, [0, 2]].tolist() == [[1, 1], [4, 1]]
    assert box[0, 1] == 0
    assert 0.25 < box[1, 1] <= 0.275


@pytest.mark.parametrize(
    ("around", "named"),
    [
        ([0.5, 0.5, 1.5], "within the bounds, but 'x3' is 1.5"),
        ([[0.5] * 3] * 2, "one design"),
        ({"x1": 0.5}, "x2"),
        ([0.9, 0.5, 0.5], "leaves it out"),
    ],
)
def test_a_box_is_refused_around_what_is_no_design_of_the_set(ball, around, named):
    with pytest.raises(ValueError, match=named):
        ball.box(around=around)


def test_a_box_is_refused_around_a_design_in_doubt_or_forbidden():
    X, problem = (
        0.3 * grid(6, 1),
        FeasibleSet(cube(1), below(1.0), constraint=lambda x: x[:, 0] > 0.1),
    )
    estimate = Estimate(stock(X, 0.8 - X[:, 0], 0.1), problem)
    for around, named in (([0.9], "itself is not known"), ([0.05], "forbids")):
        with pytest.raises(ValueError, match=named):
            estimate.box(around=around)


def test_a_box_is_cut_clear_of_a_shunned_cube_on_the_side_of_its_design():
    space = FeasibleSet(cube(2), below(0.0)).space
    whole = space.bounds
    shunned = Shunned(space, whole.new_tensor([[0.25, 0.5]]), whole.new_tensor([[0.125]]))
    assert shunned.cut(whole).tolist() == [[0.375, 0], [1, 1]]
    kept = shunned.cut(whole, whole.new_tensor([0.05, 0.5]))
    assert kept.tolist() == [[0, 0], [0.125, 1]]
    assert shunned.meets(torch.stack([whole, kept])).tolist() == [True, False]


def test_known_constraints_bound_every_answer():
    def light(x):
        return x[:, 0] + 4 * x[:, 1] <= 1

    estimate = told(
        FeasibleSet(cube(2), below(0.8), constraint=light), lambda X: -X[:, 1]
    ).estimate()
    box, conservative = estimate.box(), estimate.conservative()
    assert light(corners(box)).all()
    assert volume(box) > 0.9 / 16
    assert conservative.volume == pytest.approx(1 / 8, rel=0.08)
    assert light(conservative.sample(500)).all()
    for design in (estimate.safest(), estimate.nearest().design):
        assert light(design[None])
        assert design[1] > 0.24
    assert 0.98 < estimate.safest(lambda x: -x[:, 0])[0] <= 1


def test_every_answer_keeps_out_of_where_calls_fail():
    def crashing(X):
        return bowl(X).masked_fill(X[:, 0] > 0.55, math.nan)

    estimate = told(FeasibleSet(cube(2), below(0.16)), crashing, 100).estimate()
    conservative = estimate.conservative()
    assert conservative.volume > 0.5 * estimate.volume
    designs = [conservative.sample(500), estimate.box(), estimate.safest(lambda x: -x[:, 0])[None]]
    assert torch.cat(designs)[:, 0].max() < 0.56
    assert estimate.vorobev().sample(500)[:, 0].max() < 0.6


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_change_no_answer(scale):
    bounds = {"a": (0, scale), "b": (0, 1 / scale)}
    units = torch.tensor([scale, 1 / scale], dtype=torch.float64)
    problem = FeasibleSet(bounds, below(0.04 * scale))
    estimate = told(problem, lambda X: scale * bowl(X / units)).estimate()
    assert (estimate.safest() / units - 0.5).abs().max() < 0.01
    assert 0.85 * 0.08 < volume(estimate.box() / units) <= 0.08
    assert estimate.conservative().volume == pytest.approx(math.pi * 0.04, rel=0.08)
