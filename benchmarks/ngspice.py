"""The study of examples/filter, run by its command, against brute force. It needs ngspice.

The truth is ngspice's own, on a grid of every catalogue part and C1, at evenly spaced quantiles of
the load. The error is the misclassified share of the true set.
"""

import itertools
import re
import shutil
import subprocess
import tempfile
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Benchmark, Job, Result, median, percent, worst
from botorch_feasible import Study, cli
from botorch_feasible.files.studyfile import StudyFile

EXAMPLE = Path(__file__).parents[1] / "examples" / "filter"
SEEDS, CALLS, STEPS, LOADS = 3, 80, 1500, 100
SWEEP = """.control
foreach c {capacitors}
alter C1 = $c
foreach r {loads}
alter Rload = $r
{analysis}
destroy all
end
end
quit
"""


@cache
def truth() -> tuple[pd.DataFrame, np.ndarray]:
    """The grid of designs, and each one's probability of failure."""
    problem, deck = StudyFile(EXAMPLE / "study.toml").problem, (EXAMPLE / "filter.cir").read_text()
    capacitors = np.geomspace(*problem.bounds[:, 0].tolist(), 2 * STEPS + 1)[1::2]
    levels = problem.bounds.new_tensor((np.arange(LOADS)[:, None] + 0.5) / LOADS)
    loads = problem.source.draw(levels)[:, 0].numpy()
    circuit, analysis = re.match(r"(?s)(.*)\.control\n(.*)\nquit", deck).groups()
    lists = {"capacitors": capacitors * 1e-9, "loads": loads * 1e3}
    lists = {name: " ".join(f"{value:.10e}" for value in own) for name, own in lists.items()}
    deck = circuit + SWEEP.format(analysis=analysis, **lists) + ".endc\n.end\n"
    deck = deck.replace("{{C1}}", "1").replace("{{load}}", "1")
    designs, risks, (resistors, opamps) = [], [], problem.space.discrete.values()
    for R1, opamp in itertools.product(resistors.numbers.tolist(), opamps.labels):
        own = deck.replace("{{R1}}", str(R1)).replace("{{opamp}}", opamp)
        log = subprocess.run(["ngspice", "-b"], input=own, capture_output=True, text=True).stdout
        outputs = {
            name: np.array(re.findall(rf"(?m)^{name} = (\S+)", log), float)
            for name in problem.output_names
        }
        good = problem.feasible.contains(outputs).numpy().reshape(STEPS, LOADS)
        designs.append(pd.DataFrame({"C1": capacitors, "R1": R1, "opamp": opamp}))
        risks.append(1 - good.mean(1))
    return pd.concat(designs, ignore_index=True), np.concatenate(risks)


def learnt(seed: int) -> Result:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        shutil.copy(EXAMPLE / "filter.cir", folder)
        text = (EXAMPLE / "study.toml").read_text().replace("seed = 0", f"seed = {seed}")
        (file := Path(folder, "study.toml")).write_text(text)
        if cli.main(["run", str(file), "--max-calls", str(CALLS), "--quiet"]):
            raise SystemExit(1)
        study = Study.from_file(file)
    (designs, risks), estimate = truth(), study.estimate()
    inside = risks <= study.problem.alpha + 1e-9
    promised = estimate.conservative().contains(designs).numpy()
    return {
        "calls": len(study.X),
        "error": float((estimate.contains(designs).numpy() != inside).sum() / inside.sum()),
        "expected": estimate.expected_error,
        "broken": int((promised & ~inside).sum()),
        "volume": float(inside.mean()),
    }


def main() -> None:
    bench = Benchmark("ngspice", __doc__)
    rows = [
        [
            percent(median(runs, "volume")),
            *(percent(of(runs, "error")) for of in (median, worst)),
            percent(median(runs, "expected")),
            *(f"{of(runs, 'calls'):g}" for of in (median, worst)),
            sum(run["broken"] for run in runs),
        ]
        for runs in bench.run([Job("filter", learnt, SEEDS)]).values()
    ]
    columns = ["True volume", "Median error", "Worst seed", "Expected error", "Median calls"]
    bench.report([*columns, "Most calls", "Broken promises"], rows, "A filter in ngspice")


if __name__ == "__main__":
    main()
