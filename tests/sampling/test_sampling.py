import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems.nodes import thin
from botorch_feasible.sampling import farthest, locate, maximin_latin_hypercube
from botorch_feasible.sampling.mixture import StudentMixture
from botorch_feasible.sampling.subset import subset_simulation
from botorch_feasible.sampling.walk import Walk, residual_resample


def ball(centre, radius):
    return lambda x: (x - centre).norm(dim=-1) - radius


def ball_volume(dim, radius):
    return math.pi ** (dim / 2) / math.gamma(dim / 2 + 1) * radius**dim


def two_balls(x):
    return torch.minimum(ball(0.25, 0.04)(x), ball(0.75, 0.03)(x))


SETS = {
    "ball of 1e-8": (ball(0.5, 0.25), 13, ball_volume(13, 0.25)),
    "corner": (lambda x: x.sum(-1) - 0.15, 5, 0.15**5 / 120),
    "two balls": (two_balls, 4, ball_volume(4, 0.04) + ball_volume(4, 0.03)),
    "slanted slab": (lambda x: (x[:, 0] - x[:, 1]).abs() - 1e-5, 3, 2e-5),
    "nearly all": (lambda x: x[:, 0] - 0.9, 2, 0.9),
}


@given(size=st.integers(1, 40), dim=st.integers(1, 6), seed=st.integers(0, 99))
def test_a_latin_hypercube_has_one_point_in_each_slice(size, dim, seed):
    slices = (maximin_latin_hypercube(size, dim, Stream(CPU, seed)) * size).floor()
    assert (slices.sort(0)[0] == torch.arange(size)[:, None]).all()


def test_maximin_points_are_further_apart_than_nearly_all_plain_hypercubes():
    plain = [stats.qmc.LatinHypercube(3, rng=seed).random(20) for seed in range(200)]
    closest = torch.stack([torch.pdist(torch.as_tensor(points)).min() for points in plain])
    ours = torch.pdist(maximin_latin_hypercube(20, 3, Stream(CPU, 0))).min()
    assert ours > closest.quantile(0.99)


def test_farthest_takes_the_widest_gap_first():
    line = torch.linspace(0, 1, 9, dtype=torch.float64)[:, None]
    assert farthest(line, line[:1], 2).tolist() == [8, 4]


@given(st.lists(st.floats(0, 5), min_size=1, max_size=12).filter(lambda w: sum(w) > 0.01))
def test_residual_resampling_keeps_the_whole_part_of_each_count(weights):
    weights = torch.tensor(weights, dtype=torch.float64)
    counts = residual_resample(weights, 50, Stream(CPU, 0)).bincount(minlength=len(weights))
    assert counts.sum() == 50
    assert (counts >= (50 * weights / weights.sum() - 1e-9).floor()).all()
    assert (counts[weights == 0] == 0).all()


def test_thinning_is_unbiased_and_keeps_the_important_nodes_whole():
    stream = Stream(CPU, 0)
    values = stream.normal(200).exp() ** 2
    index, multiplicity = thin(values.expand(4000, -1), 30, 1 - stream.uniform(4000, 200))
    assert (values[index] * multiplicity).sum(-1).mean() == pytest.approx(
        float(values.sum()), rel=0.01
    )
    assert (multiplicity[index == values.argmax()] == 1).all()


def test_the_walk_stays_inside_and_keeps_the_uniform_law():
    stream, score = Stream(CPU, 0), lambda x: x.sum(-1) - 1
    start = stream.uniform(12_000, 3)
    start = start[score(start) <= 0]
    moved, scores = Walk(score, stream).move(start, score(start), 0.0, 30)
    assert torch.equal(scores, score(moved))
    assert (scores <= 0).all()
    assert (moved != start).any(-1).double().mean() > 0.99
    assert stats.kstest(moved[:, 0], stats.beta(1, 3).cdf).pvalue > 0.01
    assert stats.kstest(moved.sum(-1), stats.beta(3, 1).cdf).pvalue > 0.01


def test_a_descent_leaves_a_weighted_sample_of_the_whole_cube():
    stream = Stream(CPU, 0)
    last, shells = subset_simulation(
        SETS["corner"][0], (stream.sobol(1024, 5), 1.0), 512, 6, stream
    )
    points = torch.cat([last.points, shells.points])
    weights = torch.cat([last.weights, shells.weights])
    assert last.threshold == 0
    assert weights.sum() == pytest.approx(1)
    assert weights[points.sum(-1) < 1].sum() == pytest.approx(1 / 120, rel=0.3)


def test_the_mixture_draws_from_its_density():
    stream = Stream(CPU, 0)
    mixture = StudentMixture(0.5 + 0.1 * stream.normal(400, 2) * torch.tensor([1, 0.3]))
    draws, grid = mixture.sample(40_000, stream), 0.5 + 0.1 * stream.sobol(2**14, 2)
    share = ((draws > 0.5) & (draws < 0.6)).all(-1).double().mean()
    assert mixture.density(grid).mean() * 0.01 == pytest.approx(float(share), rel=0.03)


@pytest.mark.parametrize("name", SETS)
def test_the_volume_is_right_and_samples_are_distinct_members(name):
    score, dim, volume = SETS[name]
    found = locate(score, dim, Stream(CPU, 0))
    assert found.volume == pytest.approx(volume, rel=0.07)
    sample = found.draw(500, Stream(CPU, 1))
    assert (score(sample) <= 0).all()
    assert len(sample.unique(dim=0)) == 500


def test_samples_visit_components_by_their_volume():
    sample = locate(two_balls, 4, Stream(CPU, 0)).draw(4000, Stream(CPU, 1))
    assert (sample[:, 0] < 0.5).double().mean() == pytest.approx(256 / (256 + 81), abs=0.04)


def test_an_empty_set_has_no_volume():
    assert locate(ball(0.5, -0.1), 3, Stream(CPU, 0)).volume == 0
