"""The manual stays true: its examples run, its links lead somewhere, and it names the whole API."""

import importlib
import json
import re
from pathlib import Path

import pytest
import torch
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "tutorials").glob("*.ipynb"))
EXAMPLE = re.compile(r"^(<!-- not run -->\n)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(path):
    return path.read_text(encoding="utf-8")


def name(path):
    return path.name


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = read(page), {"__name__": "__main__"}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for example in EXAMPLE.finditer(text):
            # The padding makes a traceback point at the page's own line.
            padding = "\n" * text.count("\n", 0, example.start(2))
            code = compile(padding + example[2], str(page), "exec")
            if not example[1]:
                exec(code, namespace)
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("module", ["", ".acquisition", ".strategies", ".models"])
def test_the_api_page_names_all_that_is_public(module):
    listed = set(re.findall(r"`(\w+)", read(ROOT / "docs" / "api.md")))
    assert set(importlib.import_module("botorch_feasible" + module).__all__) <= listed


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=name)
def test_a_tutorial_is_stored_with_a_picture_and_without_complaints(notebook):
    cells = [cell for cell in json.loads(read(notebook))["cells"] if cell["cell_type"] == "code"]
    assert all(cell["execution_count"] for cell in cells)
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
