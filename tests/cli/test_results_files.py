"""Files of results, as people save them: each is read right, once, or is refused whole."""

import csv
import io
import shutil
import tempfile
from pathlib import Path

import openpyxl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from botorch_feasible import Choice, FeasibleSet, Study, below, passes
from botorch_feasible.files import text
from botorch_feasible.files.sheets import as_csv
from botorch_feasible.numerics.numerals import number
from tests.study.doubles import one_output

pytestmark = pytest.mark.usefixtures("no_model")

PROBLEM = FeasibleSet(
    {"Länge": (0, 2000), "metal": Choice(["acier trempé", "007"]), "load": 60},
    {"gain": below(1), "mass": below(2)},
)
X, Y = [[1200.5, 0, 60], [0.25, 1, 60]], [[0.001, -2.5], [1500, 3]]
CLEAN = "Länge,metal,gain,mass\n1200.5,acier trempé,0.001,-2.5\n0.25,007,1500,3\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Windows": GERMAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "case and spaces": CLEAN.upper().replace(",", " , "),
    "title": "Gain, mass: run 3\n\n" + GERMAN,
    "header as a comment": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "extra columns": CLEAN.replace("\n", ',"a; b"\n').replace("\n", ",\n"),
    "Fortran": CLEAN.replace("0.001", "1.0D-03").replace("1500", "0.15+004"),
    "thousands": GERMAN.replace("1200,5", "1.200,5").replace("1500", "1\xa0500"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "label made a number": CLEAN.replace("007", "7"),
    "joined files": CLEAN.replace("0.25", CLEAN.splitlines()[0] + "\n0.25"),
    "joined with marks": CLEAN.replace("0.25", "\ufeff" + CLEAN.splitlines()[0] + "\n0.25"),
}
FAULTS = {
    "row 2: it has 5 cells, and the header 3": "id,gain,mass,,\n1,1,5,2,5\n",
    "row 3, column 'gain': '1,500' could be 1.5 or 1500": CLEAN.replace("1500", '"1,500"'),
    "row 3, column 'gain': '1.500' could be": GERMAN.replace("1500", "1.500"),
    "row 3: it has 5 cells, and the header 4": CLEAN.replace("0.25", "0,25"),
    "row 3, column 'mass': '3 kg' is not a number": CLEAN.replace(",3", ",3 kg"),
    "row 3, column 'mass': the row breaks off": CLEAN.replace(",3", ""),
    "row 3, column 'metal': 'tin' is not one of": CLEAN.replace("007", "tin"),
    "row 3, column 'Länge': nan cannot be": CLEAN.replace("0.25", "NaN"),
    "row 3: it has no id, and lacks the inputs": CLEAN.replace("0.25", ""),
    "row 2 has a misplaced quote": CLEAN.replace("acier", '"acier'),
    "row 1: the header has 'gain' twice": CLEAN.replace("mass", "mass,gain"),
    "has no column ['mass']": CLEAN.replace("mass", "weight"),
    "needs the column 'id', or else ['metal']": CLEAN.replace("metal", "alloy"),
    "row 3: the id 1 has another result": "id,gain,mass\n1,1,1\n1,2,2\n",
    "row 3: it has the id 9, which was not asked": "id,gain,mass\n1,1,1\n9,2,2\n",
    "row 2: the id 1 was asked with": "id,Länge,gain,mass\n1,1e-3,1,1\n",
    "row 3: the id Mean was never asked": "id,Länge,metal,gain,mass\n1,,,1,1\nMean,5,007,1,1\n",
    "row 2: it has 3 cells, and the header 4": "id gain mass x\n1 1 2\n2 1 2 3\n",
    "NULL byte": CLEAN * 9 + "\0",
    "is empty": "",
}


@pytest.fixture
def study():
    return Study(PROBLEM, seed=0, path="study.jsonl")


def tell(study, content, name="results.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return study.tell_file(name)


def reopened(study):
    return Study(study.problem, path="study.jsonl")


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_file_gives_what_a_clean_one_does(form, study):
    assert tell(study, FORMS[form]).taken == range(2)
    assert (study.X.tolist(), study.Y.tolist()) == (X, Y)
    assert tell(reopened(study), CLEAN).repeated == 2


@pytest.mark.parametrize("cause", FAULTS)
def test_a_file_in_doubt_is_refused_whole(cause, study):
    study.ask(2)
    before = Path("study.jsonl").read_bytes()
    with pytest.raises(ValueError, match=r"results\.csv") as error:
        tell(study, FAULTS[cause])
    assert cause in str(error.value)
    assert (len(study.X), Path("study.jsonl").read_bytes()) == (0, before)


def test_a_workbook_is_searched_for_the_table(study):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the gain"])
    rows = [["Run 3"], [], ["länge ", "Metal", "gain", "mass"]]
    rows += [[1200.5, "acier trempé", "0,001", -2.5], [], [0.25, 7, 1500, 3]]
    sheet = book.create_sheet("runs")
    for row in rows:
        sheet.append([None, *row])
    book.save("runs.xlsx")
    study.tell_file("runs.xlsx")
    assert (study.X.tolist(), study.Y.tolist()) == (X, Y)
    book.copy_worksheet(sheet)["E6"] = "n/a"
    book.save("runs.xlsx")
    with pytest.raises(ValueError, match="both hold such a table"):
        study.tell_file("runs.xlsx")
    with pytest.raises(ValueError, match="sheet 'runs Copy', row 6, column 'mass'"):
        study.tell_file("runs.xlsx", "runs Copy")
    with pytest.raises(ValueError, match="cannot be read as a table"):
        tell(study, CLEAN, "text.xlsx")


def test_sizes_past_the_limits_are_refused(study, monkeypatch):
    monkeypatch.setattr("botorch_feasible.study.study.MAX_CALLS", 1)
    with pytest.raises(ValueError, match="must be at most 1,"):
        tell(study, CLEAN)
    monkeypatch.setattr(text, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="larger than the limit"):
        tell(study, CLEAN)


def test_ids_stand_for_rows_even_once_cancelled(study):
    rows = study.ask(5)
    study.cancel(ids=[2])
    receipt = tell(study, "# id  gain  mass\n   2   1.5   2\n   1   failed  NaN\n")
    assert (receipt.taken, list(study.failures)) == (range(2), [1])
    receipt = tell(study, f"id,Länge,gain,mass\n3,{rows[2, 0]:.0f},1,1\n4,,,\n1,,7,7\n2,,1.5,2\n")
    assert (receipt.taken, receipt.repeated, receipt.blank) == (range(2, 4), 1, 1)
    study = reopened(study)
    assert (study.ids, study.pending_ids) == ([2, 1, 3, 1], [4, 5])
    assert torch.equal(study.X, rows[[1, 0, 2, 0]])


def test_a_retracted_result_stays_out_and_can_be_corrected(study):
    study.ask(1)
    tell(study, "id,gain,mass\n1,1000,1\n")
    study.retract(0)
    assert not tell(study, "id,gain,mass\n1,1000,1\n").taken
    tell(study, "id,gain,mass\n1,1,1\n")
    assert (study.retracted, study.Y[:, 0].tolist()) == ([0], [1000, 1])


def test_old_runs_may_have_ids_of_their_own(study):
    study.ask(1)
    old = "id,Länge,metal,gain,mass\n1,5,007,1,1\n2,6,007,1,1\n"
    tell(study, old)
    study.ask(1)
    assert tell(study, old).repeated == 2
    assert (study.ids, study.pending_ids) == ([None, None], [1, 2])


@pytest.mark.parametrize("ids", [True, False])
def test_only_a_new_result_answers_a_row_that_is_asked_again(ids, study):
    def lines(*rows):
        body = [f"{i if ids else ''},{x},007,1,1" for i, x in rows]
        return "\n".join(["id,Länge,metal,gain,mass", *body])

    rows = torch.tensor([[5.0, 1, 60], [6, 1, 60]], dtype=torch.float64)
    study._ledger.ask(rows, [{}, {}])
    tell(study, lines((1, 5), (2, 6)))
    study._ledger.ask(rows[:1], [{}])
    assert tell(study, lines((1, 5), (2, 6), ("", 7))).repeated == 2
    assert study.pending_ids == [3]
    assert tell(study, lines((3, 5))).taken
    assert study.ids == [1, 2, None, 3]


def test_words_and_names_that_differ_by_case_alone():
    problem = FeasibleSet({"d": (0, 9), "D": (0, 9)}, {"id": below(1), "holds": passes()})
    study = Study(problem)
    tell(study, "D,d,ID,holds\n1,2,3,Failed\n4,5,6,TRUE\n")
    assert (study.X.tolist(), study.Y.tolist()) == ([[2, 1], [5, 4]], [[3, 0], [6, 1]])
    with pytest.raises(ValueError, match="'Ab' could be several"):
        tell(Study(FeasibleSet({"m": Choice(["ab", "AB"])}, below(1))), "m,y1\nab,1\nAb,1\n")
    with pytest.raises(ValueError, match="'TRUE' is not a number"):
        tell(study, "D,d,ID,holds\n1,2,TRUE,1\n")


@given(st.lists(st.lists(st.integers(0, 2), max_size=5), max_size=3))
def test_a_study_holds_a_result_as_often_as_any_file_does(files):
    study = Study(FeasibleSet({"x": (0, 2)}, below(1)))
    with tempfile.TemporaryDirectory() as folder:
        for rows in files + files:
            tell(study, "x,y1\n" + "".join(f"{x},1\n" for x in rows), f"{folder}/r.csv")
    for x in range(3):
        assert (x == study.X).sum() == max((rows.count(x) for rows in files), default=0)


@given(st.lists(st.text("=+-@'\" ,;\ta1é", min_size=1, max_size=5), min_size=2, unique=True))
def test_names_and_labels_stay_text_and_come_back(texts):
    name, *labels = dict.fromkeys(own.strip() + "z" for own in [*texts, "-", "="])
    problem = FeasibleSet({name: Choice(labels), "x": (0, 1)}, below(1))
    rows = torch.tensor([[i, 0.1 + 0.2] for i in range(len(labels))], dtype=torch.float64)
    written, study = as_csv(problem.to_frame(rows).assign(y1=1)), Study(problem)
    for first, *_ in csv.reader(io.StringIO(written)):
        assert not first.lstrip().startswith(tuple("=+-@"))
    with tempfile.TemporaryDirectory() as folder:
        tell(study, written, f"{folder}/r.csv")
    assert torch.equal(study.X, rows)


@given(st.floats(allow_nan=False), st.sampled_from(".,"), st.sampled_from("eEdD"))
def test_a_number_is_read_to_its_last_digit(value, mark, letter):
    assert number(repr(value).replace(".", mark).replace("e", letter), mark) == value


@pytest.mark.parametrize(
    "written", ["1_0", "1-2", "2024-101", "5%", "1,2,3", "1 2", ".", "1e", "10k"]
)
def test_what_only_looks_like_a_number_is_none(written):
    with pytest.raises(ValueError, match="is not a number"):
        number(written)


@pytest.mark.parametrize("version", [1, 2])
def test_the_asks_of_an_older_journal_have_ids(version):
    shutil.copy(Path(__file__).parents[1] / "data" / f"journal_v{version}.jsonl", "study.jsonl")
    study = Study(one_output(), path="study.jsonl")
    assert (study.ids, study.pending_ids) == ([1, 2, None], [3])
    tell(study, "id,y1\n3,0.25\n")
    assert (reopened(study).ids, reopened(study).pending_ids) == ([1, 2, None, 3], [])


@pytest.mark.parametrize(
    ("status", "column", "failed"),
    [("crashed", "note", 1), ("error", "note", 1), ("failed", "message", 0), ("failed", "call", 1)],
)
def test_a_status_beside_numbers(status, column, failed, study):
    study.ask(1)
    tell(study, f"id,gain,mass,status,{column}\n1,1,1,{status},0\n")
    assert len(study.failures) == failed


@pytest.mark.parametrize("order", [1, -1])
def test_a_rounded_row_and_its_id_are_one_result(order):
    study = Study(FeasibleSet({"a": (0.001, 0.01)}, {"y": below(1)}), seed=0)
    rows = list(enumerate(study.ask(4)[:, 0].tolist(), 1))
    rounded = "a,y\n" + "".join(f"{a:.4f},{i}\n" for i, a in rows)
    by_id = "id,y\n" + "".join(f"{i},{i}\n" for i, _ in rows)
    assert [len(tell(study, own).taken) for own in [rounded, by_id][::order]] == [4, 0]
