"""The commands, end to end, on the study that `init` writes."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from botorch_feasible import Study
from botorch_feasible.cli import main
from botorch_feasible.estimate.page import signoff
from botorch_feasible.problems import Box
from botorch_feasible.study import journal


@pytest.fixture(autouse=True)
def _starter(_in_a_folder_of_its_own, command):
    command("init")


def table(text):
    return pd.read_csv(io.StringIO(text))


def solved(rows):
    stress = 6e3 * rows.load / (rows.width * rows.height**2)
    return rows.assign(stress=stress, mass=7.85e-3 * rows.width * rows.height)


def meets(rows, slack=1):
    return (rows.stress <= 160 * slack) & (rows.mass <= 22 * slack)


def edit(old, new):
    Path("study.toml").write_text(Path("study.toml").read_text().replace(old, new))


def test_a_study_runs_resumes_and_hands_over_its_designs(command):
    edit("[uncertain]", "load = 2000\n[uncertain]")  # which spares the model its nodes
    edit("load = {", "# load = {")
    edit("alpha =", "# alpha =")
    command("run study.toml --max-calls 12 --jobs 2 --device cpu")
    assert "Volume" in command("run study.toml --max-calls 16 --jobs 4")
    calls, status = table(command("export study.toml")), command("status study.toml --json")
    assert len(list(Path("study.calls").iterdir())) == len(calls) == 16
    pd.testing.assert_frame_equal(calls, solved(calls))
    study = Study.from_file("study.toml")
    figures = {"calls": 16, "pending": 0, "stop_reason": study.check()}
    figures |= {
        "volume": study.estimate().volume,
        "expected_error": study.estimate().expected_error,
    }
    assert figures.items() <= json.loads(status).items()
    width, height = np.meshgrid(np.linspace(20, 60, 99), np.linspace(30, 90, 99))
    grid = solved(pd.DataFrame({"width": width.flat, "height": height.flat, "load": 2000}))
    assert figures["volume"] == pytest.approx(meets(grid).mean(), abs=0.03)
    for what, count in {"-n 5 designs": 5, "safest": 1, "box": 2}.items():
        designs = solved(table(command(f"export study.toml {what}")))
        assert meets(designs, slack=1.01).tolist() == [True] * count


def test_a_file_with_no_design_gives_the_failure_probability(command):
    law = 'load = { law = "normal", mean = 5, sd = 1 }'
    Path("s.toml").write_text(
        f"[uncertain]\n{law}\n[limits]\ny = {{ high = 16 }}\n[study]\nseed = 0"
    )
    rows = table(command("ask s.toml -n 8"))
    rows.assign(y=2 * rows.load).to_csv("done.csv")
    command("tell s.toml done.csv")
    figures = json.loads(command("status s.toml --json"))
    assert figures["volume"] == pytest.approx(1.35e-3, rel=0.1)
    assert command("report s.toml") == "Wrote s.html.\n"
    assert f"a probability of {figures['volume']:.3g}" in Path("s.html").read_text()


@pytest.mark.usefixtures("no_model")
def test_a_round_by_hand(command, refused):
    rows = solved(table(command("ask study.toml -n 5")))
    assert list(rows.id) == [1, 2, 3, 4, 5]
    assert "Pending: 4" in command("cancel study.toml 2")
    assert "id 2 is not pending" in refused("cancel study.toml 1 2")
    rows.loc[2, ["stress", "mass"]], rows.loc[3, "stress"] = None, float("inf")
    rows[:4].to_csv("done.csv", sep=";", decimal=",", index=False)
    receipt = command("tell study.toml done.csv")
    for fact in ("Taken: 3", "Failed: 1 (id 4)", "Pending: 2 (id 3, id 5)", "May stop: not"):
        assert fact in receipt
    written = Path("study.jsonl").read_bytes()
    assert "Taken: 0" in command("tell study.toml done.csv")
    assert "id 3 has no result" in refused("retract study.toml 1 3")
    assert "one of the 3 calls" in refused("retract study.toml --call 0 3")
    assert Path("study.jsonl").read_bytes() == written
    assert list(table(command("ask study.toml")).id) == [6]
    assert list(table(command("export study.toml pending")).id) == [3, 5, 6]
    command("cancel study.toml --all")
    command("retract study.toml 2")
    Path("calls.csv").write_text(calls := command("export study.toml calls"))
    assert list(table(calls).status) == ["ok", "retracted", "failed"]
    assert "Taken: 0" in command("tell study.toml calls.csv")
    command("init other.toml")
    assert "Failed: 1 (call 1)" in command("tell other.toml calls.csv")
    assert "Retracted: 1" in command("retract other.toml --failed")


def test_a_look_starts_neither_the_journal_nor_the_program(command, refused):
    edit('"solver.py"', "\"-c\", \"open('ran', 'w')\"")
    figures = json.loads(command("status study.toml --json"))
    assert (figures["calls"], figures["volume"], figures["stop_reason"]) == (0, None, None)
    assert "no result yet" in command("status study.toml")
    assert "no result yet" in refused("export study.toml designs")
    assert "no result yet" in refused("report study.toml")
    assert {path.name for path in Path().iterdir()} == {"study.toml", "solver.py", "beam.in"}


@pytest.mark.usefixtures("no_model")
@pytest.mark.parametrize(
    ("line", "change", "cause"),
    [
        ("init", (), "study.toml exists"),
        ("status none.toml", (), "none.toml: No such file"),
        ("tell study.toml none.csv", (), "none.csv: No such file"),
        ("ask study.toml -n 9999", (), "at most 512"),
        ("cancel study.toml", (), "either the ids"),
        ("report study.toml -o beam.in", (), "is no HTML page"),
        ("run study.toml", ("command = [", 'command = ["no-such", '), "'no-such' was not found"),
        ("run study.toml", ("load = {", "loads = {"), "{{load}}, which is no input"),
        ("run study.toml -q", ("stress =", "strain ="), "no value of 'strain'"),
        ("run study.toml -q", ('"beam.in"]\nt', '"none"]\nt'), "ends: FileNotFoundError"),
    ],
)
def test_an_error_is_one_line(line, change, cause, refused):
    if change:
        edit(*change)
    assert cause in refused(line)


@pytest.mark.usefixtures("no_model")
def test_results_that_cannot_be_written_are_shown_in_full(command, monkeypatch, capsys):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    command("ask study.toml")
    monkeypatch.setattr(journal, "_append", full)
    assert main(["run", "study.toml", "-q"]) == 1
    assert json.loads(capsys.readouterr().err.splitlines()[-1])["event"] == "result"


@pytest.mark.usefixtures("no_model")
def test_an_input_that_the_program_never_sees_is_warned_of(capsys):
    edit("# length", "length")
    assert main(["run", "study.toml", "-q", "--max-calls", "1"]) == 0
    assert "warning: No template or argument has a placeholder for ['length']" in (
        capsys.readouterr().err
    )


def test_help_and_a_workers_command_load_no_torch():
    script = """if True:
        import sys, botorch_feasible.worker.command
        from botorch_feasible.cli import main
        try:
            main(["--help"])
        finally:
            assert not {"torch", "pandas", "scipy"} & set(sys.modules)
    """
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert (done.returncode, "retract" in done.stdout) == (0, True), done.stderr


def test_a_budget_that_is_spent_on_retracted_calls_is_named(command, refused):
    edit("stress =", "strain =")
    refused("run study.toml -q --max-calls 2")
    command("retract study.toml --failed")
    assert "--max-calls above 2" in refused("run study.toml -q --max-calls 2")


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("botorch-feasible ")


@pytest.mark.parametrize("low", [0, 3.9162e-05])
def test_a_small_value_is_signed_off_with_its_digits(low):
    assert signoff._values(Box.parse({"x": (0, 1)}), 0, 3.9162e-05, [low, 0.5])[0] == "3.9162e-05"
