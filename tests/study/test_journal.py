import json
import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import torch

from botorch_feasible.problems import Curves, FeasibleSet, MeanSet, below
from botorch_feasible.study import Study
from tests.study.doubles import BOUNDS, PATIENCE, bowl, distinct, one_output, outputs, two_outputs

pytestmark = pytest.mark.usefixtures("random_learner")

SAMPLE = (Path(__file__).parents[1] / "data" / "journal_v1.jsonl").read_bytes()
LINES = SAMPLE.splitlines(keepends=True)


@pytest.fixture
def fork():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    return multiprocessing.get_context("fork")


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE,
        SAMPLE.decode().replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.rstrip(),
        SAMPLE.replace(b"\n", b"\n\n"),
        (Path(__file__).parents[1] / "data" / "journal_v2.jsonl").read_bytes(),
    ],
    ids=["as written", "by a Windows editor", "no last newline", "blank lines", "version 2"],
)
def test_the_sample_journal_opens_and_goes_on(saved, path):
    path.write_bytes(saved)
    study = Study(one_output(), path=path)
    assert study.seed == 7
    assert study.X.tolist() == [[0.12346, 150.0], [-0.75, 280.0], [0.0, 200.0]]
    assert study.Y.nan_to_num(-1).tolist() == [[0.265], [-1], [0.01]]
    assert study.estimate().data.Yvar[2].tolist() == [0.0004]
    assert study.failures == {1: "RuntimeError: the mesh is inverted"}
    assert study.pending.tolist() == [[0.5, 225.0]]
    assert path.read_bytes() == saved
    study.tell([0.5, 225], 0.3)
    assert Study(one_output(), path=path).Y[-1] == 0.3


def test_a_resumed_study_is_the_study_that_was_never_stopped(path):
    for budget in (3, 4, 8):
        resumed = Study(one_output(), path=path)
        resumed.run(bowl, budget, progress=False)
    whole = Study(one_output(), seed=resumed.seed)
    whole.run(bowl, 8, progress=False)
    assert torch.equal(resumed.X, whole.X)
    assert torch.equal(resumed.Y, whole.Y)


def test_a_result_is_on_disk_before_the_next_call_and_a_running_study_can_be_read(path):
    def looking(x):
        view = Study(one_output(), path=path)
        assert view.pending[0].tolist() == x.tolist()
        return len(view.X)

    study = Study(one_output(), path=path)
    study.run(looking, 5, batch_size=3, progress=False)
    assert study.Y.flatten().tolist() == [0, 1, 2, 3, 4]


def test_a_file_cut_anywhere_keeps_its_whole_lines(path):
    for size in range(0, len(SAMPLE), 5):
        path.write_bytes(SAMPLE[:size])
        whole = LINES[: SAMPLE[: size + 1].count(b"\n")]
        results = sum(b'"result"' in line or b'"failure"' in line for line in whole)
        Study(one_output(), path=path).tell([1, 300], 2)
        assert len(Study(one_output(), path=path).X) == results + 1


@pytest.mark.parametrize(
    ("number", "line"),
    [
        (1, b"a,b,y"),
        (1, LINES[0].replace(b'"version": 1', b'"version": 3').rstrip()),
        (3, LINES[2][:20]),
        (3, b"\xff\xfe\xfd"),
        (3, b"[1, 2]"),
        (3, b'{"event": "guess", "x": [0, 200]}'),
        (3, b'{"event": "result", "x": [0, 200]}'),
        (3, b'{"event": "result", "x": [0], "y": [1]}'),
        (3, b'{"event": "result", "x": [[0, 200]], "y": [1]}'),
        (3, b'{"event": "result", "x": [0, null], "y": [1]}'),
        (3, b'{"event": "result", "x": [0, 200], "y": ["1"]}'),
        (3, b'{"event": "result", "x": [0, 200], "y": [1], "yvar": [-1]}'),
        (len(LINES), b'{"event": "result", "x": [0; 200], "y": [1]}'),
    ],
)
def test_damage_is_refused_with_its_line_and_left_alone(number, line, path):
    damaged = b"".join([*LINES[: number - 1], line + b"\n", *LINES[number:]])
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match=f"line {number}:"):
        Study(one_output(), path=path)
    assert path.read_bytes() == damaged


def test_another_file_of_one_line_is_not_taken_for_a_cut_header(path):
    path.write_text("notes on the mesh")
    with pytest.raises(ValueError, match="line 1:"):
        Study(one_output(), path=path)
    assert path.read_text() == "notes on the mesh"


@pytest.mark.parametrize(
    ("problem", "difference"),
    [
        (FeasibleSet({"a": (0, 1), "c": (0, 1)}, below(0)), "journal has 'b'.*problem has 'c'"),
        (FeasibleSet({"b": (0, 1), "a": (0, 1)}, below(0)), "order differs"),
        (two_outputs(), r"outputs \(1 in the journal, 2 in the problem\)"),
    ],
)
def test_other_inputs_or_outputs_are_refused_with_the_difference(problem, difference, path):
    path.write_bytes(SAMPLE)
    with pytest.raises(ValueError, match=difference):
        Study(problem, path=path)


def test_another_threshold_or_seed_reuses_the_data_but_not_the_verdict(path):
    path.write_bytes(SAMPLE)
    study = Study(one_output(limit=0.1), seed=1, path=path)
    assert (len(study.X), study.seed, study.stop_reason) == (3, 1, None)


def test_names_and_messages_stay_text(path):
    name = 'a "µ"\n\u2028}'
    problem = FeasibleSet({name: (0, 1)}, below(0))

    def simulator(x):
        raise OSError(name)

    with pytest.raises(RuntimeError):
        Study(problem, path=path).run(simulator, 1, progress=False)
    assert json.loads(path.read_text().splitlines()[0])["inputs"] == [name]
    assert name in Study(problem, path=path).failures[0]


def test_long_curves_survive_the_journal(path):
    curves = torch.rand(12, 5400, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    problem = MeanSet(BOUNDS, Curves(curves, n_components=3), below(0))
    study = Study(problem, path=path)
    study.run(lambda x, s: s.mean(), 6, progress=False)
    assert study.X.shape == (6, 5402)
    assert torch.equal(Study(problem, path=path).X, study.X)


def test_two_studies_on_one_journal_take_in_each_others_rows(path):
    first, second = (Study(one_output(), seed=0, path=path) for _ in range(2))
    X = torch.cat([first.ask(2), second.ask(2)])
    first.tell(X[3], 1)
    second.cancel(X[0])
    assert distinct(X)
    assert torch.equal(second.X, X[3:])
    assert torch.equal(second.pending, X[1:3])


def test_a_deleted_journal_does_not_take_the_results_with_it(path):
    study = Study(one_output(), path=path)
    study.tell([0, 200], 1)
    path.unlink()
    with pytest.raises(RuntimeError, match="deleted"):
        study.ask()
    assert len(study.X) == 1


@pytest.mark.parametrize(
    "typed",
    [
        b'{"event": "result", "x": [0, 200], "y": [1]},',
        b'{"event": "result", "x": [0, 200], "y": [1]},\n',
        b'{"event": "result", "x": [0, 200], "y": [1]\n',
        b'{"event": "result", "x": [0, 200], "y": [1]} # by hand',
        b"0, 200, 1",
    ],
)
def test_a_last_line_that_was_typed_wrongly_is_an_error(typed, path):
    study = Study(one_output(), path=path)
    path.write_bytes(whole := path.read_bytes() + typed)
    for write in (study.ask, lambda: Study(one_output(), path=path)):
        with pytest.raises(ValueError, match="line 2:"):
            write()
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    "torn", [b'{"event": "result", "x": [0, 2', b'{"event": "failure", "message": "a}', b"\0\0"]
)
def test_a_torn_line_is_set_aside(torn, path, caplog):
    path.write_bytes(SAMPLE)
    for told in (4, 5):
        path.write_bytes(path.read_bytes() + torn)
        Study(one_output(), path=path).tell([1, 300], 2)
        assert len(Study(one_output(), path=path).X) == told
    assert Path(f"{path}.torn").read_bytes() == 2 * (torn + b"\n")
    assert "study.jsonl.torn" in caplog.text


def test_a_line_that_is_typed_during_a_run_counts(path):
    def simulator(x):
        if len(study.X) == 1:
            with path.open("a") as file:
                file.write('{"event": "result", "x": [0, 200], "y": [7]}')
        return bowl(x)

    study = Study(one_output(), path=path)
    study.run(simulator, 4, progress=False)
    assert study.Y[1] == 7
    assert torch.equal(study.Y, Study(one_output(), path=path).Y)


def test_a_new_journal_is_synced_with_its_folder(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    Study(one_output(), path=path)
    assert synced == [path.stat().st_ino, path.parent.stat().st_ino]


def test_a_stale_cache_of_attributes_hides_no_line(path, monkeypatch):
    first, second = (Study(one_output(), path=path) for _ in range(2))
    cached, stat = path.stat(), Path.stat
    monkeypatch.setattr(Path, "stat", lambda p, **kw: cached if p == path else stat(p, **kw))
    first.tell([0, 200], 1)
    second.tell([1, 200], 2)
    assert second.Y.tolist() == [[1], [2]]


def test_a_simulator_may_change_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = Study(one_output(), path="runs/study.jsonl")
    study.run(lambda x: os.chdir(tmp_path / "runs") or 1, 3, progress=False)
    assert len(Study(one_output(), path="study.jsonl").X) == 3


def test_one_process_runs_a_journal_and_its_lock_dies_with_it(path, fork, monkeypatch):
    monkeypatch.setattr("botorch_feasible.study.journal._LOCK_WAIT", 0.1)
    workers = fork.SimpleQueue()

    def run():
        # The pool forks under the lock, and its worker outlives the study's process.
        pool = ProcessPoolExecutor(1, fork, initializer=lambda: workers.put(os.getpid()))
        Study(one_output(), path=path).run(sleep_long, 5, executor=pool, progress=False)

    runner = fork.Process(target=run)
    runner.start()
    worker = workers.get()
    try:
        study = Study(one_output(), path=path)
        for write in (study.ask, lambda: study.run(bowl, 5), lambda: study.tell([0, 200], 1)):
            with pytest.raises(RuntimeError, match=r"another study is running.*study.jsonl.lock"):
                write()
        runner.kill()
        os.waitpid(runner.pid, 0)
        study.run(bowl, 5, progress=False)
    finally:
        runner.kill()
        os.kill(worker, signal.SIGKILL)
    assert len(study.X) == 5


def sleep_long(x):
    time.sleep(PATIENCE)


def test_sigkill_loses_no_recorded_result_and_repeats_none(path, fork):
    calls, started = path.with_name("calls"), fork.Semaphore(0)

    def simulator(x):
        with calls.open("a") as file:
            file.write(json.dumps(x.tolist()) + "\n")
        started.release()
        return bowl(x)

    def run():
        Study(one_output(), path=path).run(simulator, 10_000, batch_size=3, progress=False)

    recorded = []
    for moment in range(8):
        calls.write_text("")
        runner = fork.Process(target=run)
        runner.start()
        assert all(started.acquire(timeout=PATIENCE) for _ in range(2 + moment))
        time.sleep(moment * 3e-4)
        runner.kill()
        runner.join()
        started = fork.Semaphore(0)
        called = [json.loads(line) for line in calls.read_text().splitlines()]
        study = Study(one_output(), path=path)
        assert not any(x in recorded for x in called)
        assert study.X.tolist() in (recorded + called, recorded + called[:-1])
        assert called[-1] in study.X.tolist() + study.pending.tolist()
        recorded = study.X.tolist()
    assert torch.allclose(study.Y, outputs(study.X))
