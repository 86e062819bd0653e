"""Run the tutorial notebooks, and store their outputs in them.

python tutorials/run.py          all of them
python tutorials/run.py 1 3      the first and the third
python tutorials/run.py --quick  with fewer simulator calls, and without storing anything
"""

import argparse
import os
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent
# Seconds after which a cell is taken to hang.
TIMEOUT = 600


def run(path: Path, quick: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    if quick:
        for cell in notebook.cells:
            # A cell's metadata may map pieces of its source to cheaper ones.
            for costly, cheap in cell.metadata.get("quick", {}).items():
                if costly not in cell.source:
                    raise ValueError(f"{path.name}: a cell no longer holds {costly!r}.")
                cell.source = cell.source.replace(costly, cheap)
    client = NotebookClient(notebook, timeout=TIMEOUT, record_timing=False, coalesce_streams=True)
    client.execute(cwd=FOLDER)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    if not any("image/png" in output.get("data", {}) for output in outputs):
        raise RuntimeError(f"{path.name} drew no picture.")
    for output in outputs:
        if output.get("name") == "stderr":
            print(f"{path.name} wrote to stderr:\n{output.text}")
    if not quick:
        nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    paths = {path.name.split("_")[0]: path for path in sorted(FOLDER.glob("*.ipynb"))}
    parser.add_argument("numbers", nargs="*", metavar="N")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.numbers) - set(paths):
        parser.error(f"no tutorial {', '.join(sorted(unknown))}; choose from {', '.join(paths)}")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ["TQDM_DISABLE"] = "1"
    # A backend meant for scripts would keep the pictures out of the notebooks.
    os.environ.pop("MPLBACKEND", None)
    for number in arguments.numbers or paths:
        start = time.perf_counter()
        run(paths[number], arguments.quick)
        print(f"{paths[number].name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
