"""A study is its journal: neither the process, nor a copy, nor threads change it."""

import copy
import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from botorch_feasible import Estimate, FeasibleSet, MeanSet, Scenarios, Study, Surrogate, below
from botorch_feasible import test_functions as cases
from botorch_feasible.acquisition import qLogBernoulliSUR, qLogMEEM
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.strategies import MultilevelMEEM, Quantization, SpaceFilling, Strategy
from tests.strategies.toys import BOX, PROBLEMS, SCENARIOS, advance, simulate

DATA = Path(__file__).parents[1] / "data"
SQUARE = FeasibleSet({"a": (0, 1), "b": (0, 1)}, below(0.12))


def bowl(x):
    a, b = x[..., 0], x[..., 1]
    return (a - 0.4) ** 2 + (b - 0.55) ** 2 + 0.1 * b * np.sin(5 * np.asarray(a))


def figures(study):
    estimate = study.estimate()
    return estimate.volume, estimate.expected_error, study.model.calibration.tolist()


def crashing(problem, X):
    return simulate(problem, X).masked_fill(X[:, :1] > 0.5, torch.nan)


@pytest.mark.parametrize(
    ("problem", "strategy", "q", "function"),
    [
        (PROBLEMS["feasible"], None, 1, crashing),
        (PROBLEMS["two outputs"], None, 3, simulate),
        (PROBLEMS["quantile"], MultilevelMEEM(), 2, simulate),
        (PROBLEMS["mean"], None, 2, simulate),
        (MeanSet(BOX, SCENARIOS, below(0.6)), Quantization(0.2, 1), 4, simulate),
    ],
)
def test_a_new_study_for_each_ask_and_tell_is_the_one_that_never_stopped(
    problem, strategy, q, function, path
):
    def reopened():
        return Study(problem, strategy=strategy, n_initial=6, seed=0, path=path)

    steps = 14 if q == 1 else 7
    whole = advance(Study(problem, strategy=strategy, n_initial=6, seed=0), steps, q, function)
    for _ in range(steps):
        X = reopened().ask(q)
        reopened().tell(X, function(problem, X))
    assert torch.equal(reopened().X, whole.X)
    assert figures(reopened()) == figures(whole)
    assert reopened().history == whole.history != []


def test_another_process_goes_on_as_this_one_would(path):
    case = cases.Jump()
    study = Study(case.problem, seed=0, path=path)
    error = study.run(case.simulator, 20, tolerance=0, progress=False).expected_error
    script = f"""
import torch
from botorch_feasible import Study, test_functions
torch.set_num_threads(1)
study = Study(test_functions.Jump().problem, path={shutil.copy(path, f"{path}.copy")!r})
print([study.estimate().expected_error, study.ask().tolist()])
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert json.loads(printed.stdout) == [error, study.ask().tolist()]


def test_a_second_ask_on_the_same_results_starts_from_the_same_fit(path):
    live = Study(SQUARE, seed=0)
    for study in (live, Study(SQUARE, seed=0, path=path)):
        study.run(bowl, 11, tolerance=0, progress=False)
    for _ in range(3):
        assert torch.equal(live.ask(), Study(SQUARE, path=path).ask())


def test_a_result_far_from_its_recorded_prediction_widens_the_model(path):
    Study(SQUARE, seed=0, path=path).run(bowl, 12, tolerance=0, progress=False)
    x = Study(SQUARE, path=path).ask()
    law = json.loads(path.read_text().splitlines()[-1])["prediction"]
    y = law["mean"][0] + 10 * (law["variance"][0] + law["noise"][0]) ** 0.5
    Study(SQUARE, path=path).tell(x, y)
    assert Study(SQUARE, path=path).model.calibration >= 100 / 5
    # The predictions are about the model, whatever the limit; not about another model.
    assert Study(SQUARE.with_feasible(below(0.2)), path=path).model.calibration >= 100 / 5
    assert Study(SQUARE, surrogate=Surrogate("matern52"), path=path).model.calibration < 5


@pytest.mark.parametrize("asked", [True, False])
def test_a_result_within_its_known_noise_changes_little(asked):
    study, grid = Study(SQUARE, seed=0), Stream(CPU, 0).sobol(64, 2)
    for _ in range(12):
        x = study.ask()
        study.tell(x, bowl(x), 1e-6)
    before = study.model.posterior(grid).variance
    x = study.ask() if asked else grid[:1]
    study.tell(x, bowl(x) + 1, 1.0)
    assert 0.5 < (study.model.posterior(grid).variance / before).median() < 2


class Counting(Strategy):
    def choose(self, step, q):
        step.memory["count"] = count = step.memory.get("count", 0) + 1
        return [[count / 100, 0.5]]


def test_a_plain_strategy_keeps_its_memory(path):
    strategies = [Counting() for _ in range(3)]  # all alive, so at different addresses
    for calls, strategy in zip((4, 6, 7), strategies, strict=True):
        study = Study(SQUARE, strategy=strategy, n_initial=2, path=path)
        study.run(bowl, calls, tolerance=0, progress=False)
    assert study.X[2:, 0].tolist() == [0.01, 0.02, 0.03, 0.04, 0.05]


def test_a_choice_of_the_wrong_shape_is_named():
    study = Study(SQUARE, strategy=Counting(), n_initial=2)
    study.run(bowl, 2, progress=False)
    with pytest.raises(ValueError, match=r"shape \(2, 2\), got \(1, 2\)"):
        study.ask(2)


@pytest.mark.parametrize(
    ("low", "high", "told", "cleared"),
    [(1550, 1550.1, 1550.0, False), (1550, 1550.1, 1550.0901, True), (1550, 1560, 1550.1, True)],
)
def test_the_same_point_is_relative_to_the_box(low, high, told, cleared, path):
    problem = FeasibleSet({"a": (low, high)}, below(0))
    Study(problem, path=path)
    with path.open("a") as file:
        file.write('{"event": "ask", "x": [1550.09]}\n')
    study = Study(problem, path=path)
    study.tell(told, 1)
    assert len(study.pending) == (not cleared)


def test_quantization_tells_designs_apart_in_a_narrow_box():
    problem = MeanSet({"a": (1550, 1550.1)}, Scenarios([-0.01, 0, 0.01]), below(1550.05))
    study = Study(problem, strategy=Quantization(), seed=0)
    estimate = study.run(lambda x, s: x[0] + s[0], 30, progress=False)
    assert estimate.volume == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("kind", ["feasible", "quantile", "tolerances", "mean"])
def test_a_study_and_its_estimates_can_be_copied(kind, path):
    clones = copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))
    study = advance(Study(PROBLEMS[kind], seed=0, n_initial=24, path=path), 1, 24, crashing)
    for estimate in (study.estimate(), study.estimate().conservative(0.5)):
        designs = estimate.sample(8)
        assert all(torch.equal(clone(estimate).sample(8), designs) for clone in clones)
    for calls, clone in enumerate(clones, 25):
        twin = clone(study)
        assert figures(twin) == figures(study)
        # The two share the journal, as two studies opened on it do.
        study.tell(twin.ask(), 0.5)
        assert (len(study.X), len(study.pending)) == (calls, 0)


@pytest.mark.parametrize("kind", ["feasible", "tolerances"])
def test_inference_mode_changes_nothing(kind):
    problem = PROBLEMS[kind]
    plain, other = (advance(Study(problem, seed=0), 1, 8) for _ in range(2))
    with torch.inference_mode():
        other.estimate().contains(problem.bounds)
    assert torch.equal(advance(other, 1).X, advance(plain, 1).X)
    with torch.inference_mode():
        advance(other, 1)
        box = other.estimate().box(0.5)
    assert torch.equal(other.X, advance(plain, 1).X)
    assert torch.equal(box, plain.estimate().box(0.5))


def test_what_was_built_in_inference_mode_serves_gradients_outside_it():
    with torch.inference_mode():
        problem = FeasibleSet(torch.tensor([[0.0, 0.0], [1.0, 1.0]]).double(), below(0.12))
        study = Study(problem, seed=0)
        study.run(bowl, 10, progress=False)
        model = Surrogate().fit(study.X, study.Y)
        model.posterior(study.X).mean.sum()
        criteria = [kind(model, problem, study.X) for kind in (qLogBernoulliSUR, qLogMEEM)]
        estimate = Estimate(model, problem)
    x = torch.full((1, 1, 2), 0.3, dtype=torch.float64, requires_grad=True)
    for criterion in criteria:
        assert torch.autograd.grad(criterion(x), x)[0].abs().sum() > 0
    assert estimate.contains(estimate.box(0.5)).all()


@pytest.mark.parametrize("journal", [False, True])
def test_threads_clear_every_pending_row(journal, path):
    study = Study(SQUARE, strategy=SpaceFilling(), seed=0, path=path if journal else None)
    rows, interval = study.ask(200), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda row: study.tell(row, row.sum()), rows))
    finally:
        sys.setswitchinterval(interval)
    assert (len(study.X), len(study.pending)) == (200, 0)
    assert_close(study.Y[:, 0], study.X.sum(-1))


def test_a_version_1_study_keeps_its_checks_and_its_prediction_errors(path):
    old = (DATA / "journal_v1_converged.jsonl").read_bytes()
    path.write_bytes(old)
    case, squares = cases.Kink(), json.loads(old.splitlines()[-1])["memory"]["surprises"]
    study = Study(case.problem, path=path)
    errors = study._ledger.state.observations.prediction_errors
    assert_close(errors[-6:].square(), errors.new_tensor(squares))
    assert [check.calls for check in study._ledger.book.checks] == list(range(22, 32))
    study.run(case.simulator, 33, tolerance=0, progress=False)
    assert path.read_bytes().startswith(old)
    assert figures(Study(case.problem, path=path)) == figures(study)


def test_the_prediction_errors_of_version_1_calibrate_the_model(path):
    *lines, last = map(json.loads, (DATA / "journal_v1_converged.jsonl").read_text().splitlines())
    last["memory"]["surprises"] = [9.0] * 6
    path.write_text("".join(json.dumps(line) + "\n" for line in [*lines, last]))
    assert Study(cases.Kink().problem, path=path).model.calibration.item() == pytest.approx(9, 0.1)


def test_a_version_1_strategy_keeps_its_memory(path):
    shutil.copy(DATA / "journal_v1_levels.jsonl", path)
    study = Study(cases.BraninMod().problem, strategy=MultilevelMEEM(), path=path)
    assert study._ledger.state.memory == {"levels": [6.120942142566497]}
    assert (len(study.X), len(study.pending)) == (11, 1)
    assert Study(cases.BraninMod().problem, path=path)._ledger.state.memory == {}


def test_a_row_that_version_1_cleared_stays_cleared(path):
    header = {"format": "botorch_feasible journal", "version": 1, "seed": 0}
    lines = [
        header | {"inputs": ["a"], "outputs": ["y1"]},
        {"event": "ask", "x": [1550.09]},
        {"event": "result", "x": [1550.1], "y": [1]},
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert len(Study(FeasibleSet({"a": (1550, 1550.1)}, below(0)), path=path).pending) == 0


@pytest.mark.parametrize(
    "damage",
    [
        {"fits": {"0: rbf": ["a"]}},
        {"fits": [1]},
        {"check": [1]},
        {"memory": 3},
        {"prediction": {"mean": [0]}},
        {"event": "settings", "version": 3},
    ],
)
def test_damaged_notes_are_refused_with_their_line(damage, path):
    Study(SQUARE, path=path)
    with path.open("a") as file:
        file.write(json.dumps({"event": "ask", "x": [0, 0]} | damage) + "\n")
    with pytest.raises(ValueError, match="line 2"):
        Study(SQUARE, path=path)
