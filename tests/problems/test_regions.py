import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_feasible.problems import above, below, between

numbers = st.floats(-1e6, 1e6)


@given(st.lists(st.tuples(numbers, st.floats(1e-3, 1e6), numbers), min_size=1, max_size=4))
def test_a_box_and_its_complement_split_the_outputs(outputs):
    low, width, y = np.array(outputs).T
    region, inside = between(low, low + width), bool(((low <= y) & (y <= low + width)).all())
    assert bool(region.contains(y)) == inside != bool((~region).contains(y))
    assert all(sign * (y[i] - c) <= 0 for i, sign, c in region.faces) == inside
    assert ~~region == region


def test_the_threshold_is_good_and_is_kept_in_float64():
    assert below(2.65).contains([[2.65], [math.nextafter(2.65, 3)]]).tolist() == [True, False]
    assert above(2.65).contains([[2.65], [math.nextafter(2.65, 2)]]).tolist() == [True, False]


def test_a_nan_is_good_in_no_region():
    assert not below(1).contains([math.nan])
    assert not (~below(1)).contains([math.nan])


def test_inf_leaves_a_side_open_and_a_number_serves_every_output():
    region = between(0, torch.tensor([1, math.inf]))
    assert region.faces == [(0, -1, 0), (0, 1, 1), (1, -1, 0)]
    assert region.only(1) == above([-math.inf, 0])


@pytest.mark.parametrize(
    ("region", "text"),
    [
        (below(1), "below(1.0)"),
        (~above([1, 2]), "~above([1.0, 2.0])"),
        (between(0, 1), "between(0.0, 1.0)"),
    ],
)
def test_a_region_prints_as_it_is_written(region, text):
    assert repr(region) == text


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: below(math.nan), "NaN"),
        (lambda: between(2, 1), "low < high"),
        (lambda: between([0, 1], [1, 1]), "output 1"),
        (lambda: between([0, 0], [1, 1, 1]), "2 entries and high has 3"),
        (lambda: below(math.inf), "finite threshold"),
        (lambda: below([]), "one entry per output"),
        (lambda: below([[1, 2]]), "one entry per output"),
        (lambda: below("1"), "real numbers"),
        (lambda: below(None), "real numbers"),
        (lambda: below([0] * 201), "limit is 200"),
        (lambda: below([1, 2]).contains([1, 2, 3]), "2 columns"),
        (lambda: below([1, 2]).only(2), "from 0 to 1"),
        (lambda: below([1, 2]).only(0.5), "output must be an integer"),
        (lambda: below([1, math.inf]).only(1), "no finite limit"),
    ],
)
def test_bad_regions_are_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
