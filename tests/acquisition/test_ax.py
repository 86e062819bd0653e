"""The manual's recipe for Ax learns the problem's set, and what would learn another is refused."""

import numpy as np
import pytest
import torch

from botorch_feasible import FeasibleSet, above, below
from botorch_feasible.acquisition import LogExpectedFeasibility
from tests.test_docs import EXAMPLE, ROOT, read

pytest.importorskip("ax")

from ax.adapter.registry import Generators
from ax.adapter.transforms.bilog_y import BilogY
from ax.adapter.transforms.unit_x import UnitX
from ax.api import Client, RangeParameterConfig
from ax.generation_strategy.generation_strategy import GenerationStep, GenerationStrategy

BOX = {"width": (1, 9), "depth": (10, 30)}
MASS = FeasibleSet(BOX, below(109), output_names=["mass"])
BOTH = FeasibleSet(BOX, [below(109), above(40)], output_names=["mass", "life"])
DESIGNS = [(width, depth) for width in (1.0, 3.5, 6.0, 9.0) for depth in (10.0, 19.0, 30.0)]

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ax")


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture(scope="module")
def recipe():
    section = read(ROOT / "docs" / "criteria.md").partition("## With Ax")[2]
    namespace = {}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        exec(EXAMPLE.search(section)[2], namespace)
    return namespace


@pytest.fixture
def ask(recipe):
    """The masses of two new trials, by the recipe with some changes; `...` is Ax's default."""

    def ask(
        problem=BOTH,
        box=BOX,
        metrics=("mass", "life"),
        objective="mass",
        constraints=None,
        options=None,
        gap=False,
        **changes,
    ):
        settings = recipe["settings"] | changes
        options = {"untransformed": True} if options is None else options
        settings["botorch_acqf_options"] = {"problem": problem, **options}
        settings = {key: value for key, value in settings.items() if value is not ...}
        client = Client(random_seed=0)
        client.configure_experiment([RangeParameterConfig(n, box[n], "float") for n in box])
        client.configure_optimization(objective, constraints)
        client.configure_tracking_metrics(metrics)
        step = GenerationStep(Generators.BOTORCH_MODULAR, -1, generator_kwargs=settings)
        client.set_generation_strategy(GenerationStrategy(nodes=[step]))
        for width, depth in DESIGNS:
            trial = client.attach_trial({"width": width, "depth": depth})
            results = {"mass": width * depth, "life": width**2 + depth}
            reported = metrics[:1] if gap and trial == 0 else metrics
            client.complete_trial(trial, {name: results[name] for name in reported})
        return [x["width"] * x["depth"] for x in client.get_next_trials(2).values()]

    return ask


def test_the_recipe_simulates_near_the_boundary(recipe):
    trials = recipe["client"].summarize()
    distance = np.maximum(trials.mass / 109 - 1, 1 - trials.life / 40).abs()
    assert distance[8:].mean() < distance[:8].mean() / 3


@pytest.mark.parametrize(
    "changes",
    [
        {"problem": FeasibleSet(BOX, below(109)), "metrics": ["mass"], "objective": "-mass"},
        {"problem": MASS, "objective": "life"},
        {"problem": MASS, "gap": True},  # Ax then fits a list of models, one to each dataset.
        {"options": {"untransformed": True, "output": 0}},
    ],
    ids=["unnamed", "another objective", "a missing result", "output"],
)
def test_a_limit_is_sought_on_its_own_metric(ask, changes):
    masses = ask(botorch_acqf_class=LogExpectedFeasibility, **changes)
    assert masses == pytest.approx([109, 109], abs=5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"transforms": ..., "options": {}}, "'life' was standardised"),
        ({"transforms": ...}, "'life' was standardised"),
        ({"transforms": ..., "gap": True}, "'life' was standardised"),
        ({"transforms": [BilogY], "options": {}}, "untransformed=True"),
        ({"transforms": [UnitX]}, r"inputs span \[\[0.0, 1.0\]"),
        ({"box": dict(reversed(BOX.items()))}, r"inputs are \['depth', 'width'\]"),
        ({"problem": FeasibleSet(BOX, [below(109), above(40)])}, "output_names"),
        ({"problem": FeasibleSet(BOX, below(109))}, "output_names"),
        ({"problem": MASS, "metrics": ["life"], "objective": "life"}, "output_names"),
        ({"problem": MASS, "objective": "life", "acquisition_options": ...}, "subset_model"),
        ({"objective": "2 * mass"}, "posterior_transform"),
        ({"objective": "mass - life"}, "posterior_transform"),
        ({"objective": "-mass, life"}, "posterior_transform"),
        ({"constraints": ["life >= 50"]}, "Outcome constraints"),
    ],
)
def test_what_would_learn_another_set_is_refused(ask, changes, cause):
    with pytest.raises(ValueError, match=f"{cause}.*With Ax"):
        ask(**changes)
