"""Whole campaigns, with the real learner."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from botorch_feasible import Study
from botorch_feasible.test_functions import Intro, TwoBranins, error
from tests.study.doubles import bowl, distinct, one_output


def refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def test_a_study_on_workers_resumes_and_finds_the_set(path):
    case = Intro()
    for budget in (5, 14, 24):
        study = Study(case.problem, seed=0, path=path)
        with ThreadPoolExecutor(3) as pool:
            estimate = study.run(
                case.simulator, budget, batch_size=3, executor=pool, tolerance=0, progress=False
            )
    assert len(study.X) == 24
    assert distinct(study.X)
    assert error(estimate, case) < 0.02


def test_the_bar_and_the_journal_do_not_change_the_points(path):
    case = Intro()
    plain, watched = Study(case.problem, seed=1), Study(case.problem, seed=1, path=path)
    plain.run(case.simulator, 11, progress=False)
    watched.run(case.simulator, 11, progress=True)
    assert torch.equal(plain.X, watched.X)
    assert watched.history[-1][0] == len(watched.X)
    events = [json.loads(line, parse_constant=refuse) for line in path.read_text().splitlines()]
    assert events[-1]["reason"] == plain.stop_reason


def test_the_sample_journal_can_be_run_on(path):
    shutil.copy(Path(__file__).parents[1] / "data" / "journal_v1.jsonl", path)
    study = Study(one_output(), path=path)
    study.run(bowl, 10, tolerance=0, progress=False)
    assert study.X[3].tolist() == [0.5, 225]
    assert study.Y.isfinite().sum() == 9


def test_an_output_is_chosen_by_index_or_by_name():
    case = TwoBranins()
    study = Study(case.problem, seed=0, n_initial=20)
    joint = study.run(case.simulator, 20, tolerance=0, progress=False)
    second = study.estimate(case.problem.output_names[1])
    assert second.volume == study.estimate(1).volume > joint.volume
