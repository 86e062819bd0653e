"""Laws as maps of normal scores, and the samplers that work on these."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible import FailureSet, Scenarios, below
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.likeliest import Ascent
from botorch_feasible.sampling.shifted import ShiftedMixture
from botorch_feasible.test_functions import FAILURES

LAWS = [
    stats.lognorm(1.5),
    stats.gumbel_r(3, 2),
    stats.t(3),
    stats.weibull_min(0.7),
    stats.norm(1e6, 1),
]
PROBLEM = FailureSet({f"s{j}": law for j, law in enumerate(LAWS)}, below(0))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(-6.5, 6.5))
def test_a_score_leaves_its_own_tail_beyond_its_value(score):
    values = PROBLEM.source.from_scores(torch.full((len(LAWS),), score, dtype=torch.float64))
    tails = [law.sf(v) if score > 0 else law.cdf(v) for law, v in zip(LAWS, values, strict=True)]
    assert tails == pytest.approx([stats.norm.sf(abs(score))] * len(LAWS), rel=2e-3, abs=0)
    assert PROBLEM.space.scores(values).tolist() == pytest.approx([score] * len(LAWS), abs=1e-6)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 30))
def test_each_listed_row_is_drawn_from_its_own_score(seed, count):
    random = np.random.default_rng(seed)
    listed = Scenarios(random.integers(0, 4, (count, 2)), random.random(count) + 1e-6)
    assert torch.equal(listed.from_scores(listed.scores), listed.coordinates)


def test_small_values_of_a_heavy_tail_are_not_the_same_point():
    space = FailureSet({"r": stats.lognorm(2.5)}, below(0)).input_space
    rows = torch.tensor([[1e-4], [2e-4]], dtype=torch.float64)
    assert space.separation(rows[:1], rows[1:]) > 1


def test_a_mixture_is_unbiased_wherever_its_centres_lie_and_moves_them_to_the_event():
    stream, truth = Stream(CPU, 0), stats.norm.sf(4)
    centres = torch.tensor([[3.0, 1.0, 0.0], [-2.0, 0.0, 2.0]], dtype=torch.float64)
    mixture = ShiftedMixture.even(centres, centres.new_tensor([2.0, 2.0, 1.0]), 0.2)
    scores, weights = mixture.draw(2**15, stream)
    assert float(weights[scores[:, 0] > 4].sum()) == pytest.approx(truth, rel=0.05)
    fitted = mixture.fitted(scores, weights * (scores[:, 0] > 4))
    mean = stats.truncnorm(4, np.inf).mean()
    assert fitted.centres[0].tolist() == pytest.approx([mean, 0, 0], abs=0.1)
    assert fitted.shares[0] > 0.9


@pytest.mark.parametrize(
    ("violation", "nearest"),
    [
        (lambda z: z[:, 1] - 2 - 3 * z[:, 0] ** 2, [0, 2]),
        (lambda z: 1 - ((z - z.new_tensor([3, 4])) ** 2).sum(-1), [2.4, 3.2]),
        (lambda z: z.sum(-1).exp() - 20, [np.log(20) / 2] * 2),
    ],
    ids=["a tongue", "an island", "steep"],
)
def test_an_ascent_ends_at_the_most_likely_point(violation, nearest):
    starts = torch.tensor([[0.5, 4.0], [3.5, 4.5]], dtype=torch.float64)
    ends = Ascent(violation, starts, torch.ones(2)).settled(40).points
    assert ends.numpy() == pytest.approx(np.array([nearest] * 2), abs=0.01)


@pytest.mark.parametrize("name", [name for name in FAILURES if len(FAILURES[name].laws) <= 6])
def test_a_known_probability_is_that_of_its_formula(name):
    case = FAILURES[name]
    scores = 2.2 * torch.special.ndtri(Stream(CPU, 0).sobol(2**18, len(case.laws)))
    weights = 2.2 ** len(case.laws) * (-scores.square().sum(-1) * (1 - 2.2**-2) / 2).exp().numpy()
    fails = case.reserve(*case.problem.source.from_scores(scores).T.numpy()) < 0
    assert (weights * fails).mean() == pytest.approx(case.probability, rel=0.08)
