"""`Command`, on small shell scripts."""

import json
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from botorch_feasible import FeasibleSet, Study, below
from botorch_feasible.cli import main
from botorch_feasible.worker import programs
from botorch_feasible.worker.command import Command
from botorch_feasible.worker.simulation import Simulation
from tests.study.doubles import PATIENCE
from tests.study.test_timeouts import has_ended

pytestmark = [
    pytest.mark.usefixtures("no_model"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs signals and sh"),
]

PROBLEM = FeasibleSet({"x": (0, 1)}, {"Gain": below(1)})
# The orphan has no parent and no mark, and ignores the request to end: only its group shows it.
HANG = "(trap '' TERM; env -i sleep 99 & echo $! >pid.part; mv pid.part pid); sleep 99"


def shell(script, **options):
    return Command(["sh", "-c", script], **options)


def outcome(script, **options):
    return Simulation(shell(script, **options), ("Gain",), None, by_name=True)({"x": 0.5})


def orphans():
    return [int(file.read_text()) for file in Path("calls").glob("*/pid")]


def test_a_call_has_a_folder_with_its_deck_filled_in_and_no_shell(tmp_path, monkeypatch):
    Path("deck").mkdir()
    Path("deck/in").write_bytes(b"\xb5 {{ x }} {{n}} {{1, 2}}\r\n{{label}}\n{{curve}}")
    Path("mesh").write_text("{{x}}")
    Path("solve.sh").write_text('printf %s "$1" >label; echo y = {{x}}')
    Path("solve.sh").chmod(0o555)
    Path("wrap.sh").write_text('exec ./solve.sh "$@"')
    options = {"templates": ["deck/in", "solve.sh"], "files": "mesh"}
    command = pickle.loads(pickle.dumps(Command(["sh", "wrap.sh", "{{label}}"], **options)))
    monkeypatch.chdir(tmp_path.parent)
    label, curve = "$(touch x); {{n}} \\1", np.array([[1.0, 2], [3, 4]])
    assert command(x=0.1 + 0.2, n=3, label=label, curve=curve) == {"y": 0.1 + 0.2}
    (folder,) = (tmp_path / "calls").iterdir()
    deck = f"\xb5 0.30000000000000004 3 {{{{1, 2}}}}\r\n{label}\n1.0 3.0\n2.0 4.0"
    assert (folder / "deck/in").read_bytes() == deck.encode("latin-1")
    assert [(folder / name).read_text() for name in ("label", "mesh")] == [label, "{{x}}"]
    assert json.loads((folder / "inputs.json").read_text())["n"] == 3


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("echo gain = 1; echo ' gain   =  2.5D+00 at= 3'; echo gain = 9 >&2", {}),
        ("printf 'gain = 7\\r\\nGain=2,5\\r\\n\\377'", {}),
        ("""echo '{"Gain": 2.5, "note": "x"}' >out.json; echo '{' >other.json""", {}),
        ("echo Gain = 0; echo GAIN = 2.5 1/s", {}),
        ("echo x = 1 mm, Gain = 2.5,z=3", {}),
        ("""echo Gain = 2.5; echo '{"Gain": 9}' >stray.json""", {}),
        ("echo Gain = 2.5 >slurm-7.out; echo Gain = 1", {"results": "slurm-*.out"}),
    ],
)
def test_results_are_read_from_lines_or_json(script, options):
    assert outcome(script, **options) == [2.5]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo Gain = 1; exit 3", "sh ended with exit status 3"),
        ("kill -9 $$", "sh ended with signal 9"),
        ("echo loss = 1", "The program gave no value of 'Gain'"),
        ("echo Gain = 1; echo Gain = 2.5m", "The program's 'Gain' is unreadable ('2.5m' is not"),
        ("echo Gain = no convergence", "The program's 'Gain' is unreadable ('no' is not"),
        ("echo Gain = 1.5 E+03", "The program's 'Gain' is unreadable ('1.5 E+03' is several"),
        ("echo Gain = 1 234.5", "The program's 'Gain' is unreadable ('1 234.5' is several"),
        ("echo Gain = failed", "The program's 'Gain' is unreadable"),
    ],
)
def test_a_failed_call_says_why_and_how_its_log_ends(script, cause):
    message = outcome(f"seq 100; echo no licence >&2; {script}")
    assert message.startswith(cause)
    assert message.endswith("\nno licence")
    assert ("\n100\n" in message, "\n50\n" in message) == (True, False)


@pytest.mark.parametrize(
    ("argv", "message"),
    [(["echo", "{{xx}}"], "no input; the nearest is 'x'"), (["./solver"], "Cannot start")],
)
def test_a_faulty_set_up_is_no_failed_call(argv, message):
    study = Study(PROBLEM)
    with pytest.raises(ValueError, match=message):
        study.run(Command(argv), 4, progress=False)
    assert len(study.X) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"templates": "none"}, "does not exist"),
        ({"files": "."}, "holds their folders"),
        ({"results": "../shared.json"}, "own folder"),
    ],
)
def test_files_that_cannot_work_are_refused_at_once(options, message):
    with pytest.raises((OSError, ValueError), match=message):
        Command(["true"], **options)


@pytest.mark.parametrize("jobs", [0, 2])
def test_a_time_limit_ends_the_whole_group(jobs, monkeypatch):
    monkeypatch.setattr(programs, "_GRACE", 0.1)
    study = Study(PROBLEM)
    with (
        ThreadPoolExecutor(jobs) if jobs else nullcontext() as pool,
        pytest.raises(RuntimeError, match="time limit"),
    ):
        study.run(shell(HANG), 1, timeout=0.5, executor=pool, progress=False)
    assert list(map(has_ended, orphans())) == [True]


@pytest.mark.parametrize(("jobs", "number"), [(1, "SIGINT"), (2, "SIGINT"), (2, "SIGTERM")])
def test_a_signal_ends_all_groups_and_leaves_their_rows_pending(jobs, number, monkeypatch):
    def interrupt():
        while len(orphans()) < jobs and time.monotonic() < start + PATIENCE:
            time.sleep(0.01)
        os.kill(os.getpid(), getattr(signal, number))

    monkeypatch.setattr(programs, "_GRACE", 0.1)
    text = "[design]\nx = {low = 0, high = 1}\n[limits]\ny = {low = 0}\n[simulator]\ncommand = "
    Path("s.toml").write_text(text + json.dumps(["sh", "-c", HANG, "{{x}}"]) + '\nfolder = "calls"')
    start = time.monotonic()
    threading.Thread(target=interrupt).start()
    assert main(["run", "s.toml", "--jobs", str(jobs)]) == 130
    assert time.monotonic() < start + PATIENCE
    assert list(map(has_ended, orphans())) == [True] * jobs
    study = Study.from_file("s.toml")
    assert (len(study.X), len(study.pending)) == (0, jobs)
    assert shell("echo y = 1")() == {"y": 1}


def test_words_count_for_verdicts_and_case_where_it_tells_outputs_apart():
    program = shell("""echo ok = no, d = 1, D = 2; echo '{"y": true}' >out.json""")
    assert Simulation(program, ("ok", "d", "D", "y"), None, True, ("ok",))({}) == [0, 1, 2, 1]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_a_template_is_filled_in_its_own_encoding(encoding):
    Path("deck").write_text("Die Länge ist {{Länge}}, aus {{wall t}}", encoding)
    Command(["true"], templates="deck")(**{"Länge": 2, "wall t": "Stähl"})
    assert next(Path("calls").glob("*/deck")).read_text(encoding) == "Die Länge ist 2, aus Stähl"


def test_a_slip_that_is_no_identifier_is_refused():
    with pytest.raises(ValueError, match="the nearest is 'wall t'"):
        Command(["echo", "{{wal t}}"]).check(["wall t"])
