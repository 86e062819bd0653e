"""What the benchmarks share: their options, saved runs, clocks and tables.

    bench = Benchmark("name", __doc__)
    results = bench.run([Job("row", function), ...])  # function(seed) -> dict, for JSON
    bench.report(["Column", ...], rows)

Each run is saved under benchmarks/runs/ as it ends, and is not run again. Start a command twice
to use two cores: the processes share the work, and both print the whole table.
"""

import argparse
import json
import math
import platform
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from botorch_feasible import Study
from botorch_feasible.test_functions import Case, error, misclassified

RUNS = Path(__file__).parent / "runs"
# A job gets many seeds, or few if a run takes longer than this many seconds.
MANY_SEEDS, FEW_SEEDS, SLOW = 20, 5, 15.0

Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """One row of a table: `function(seed)`, for `seeds` seeds or as many as its speed allows."""

    name: str
    function: Callable[[int], Result]
    seeds: int | None = None


class Benchmark:
    """Reads the command line, and keeps the process to one thread."""

    def __init__(
        self, name: str, description: str | None, argv: Sequence[str] | None = None
    ) -> None:
        self._parser = parser = argparse.ArgumentParser(
            f"python -m benchmarks.{name}",
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("--seeds", type=int, help="this many seeds for every row")
        parser.add_argument(
            "--only", nargs="+", metavar="TEXT", help="the rows whose names contain one of these"
        )
        parser.add_argument("--fresh", action="store_true", help="run saved runs again")
        self.options = parser.parse_args(argv)
        if self.options.seeds is not None and self.options.seeds < 1:
            parser.error("--seeds must be at least 1")
        self._folder = RUNS / name
        self._started = time.time()
        torch.set_num_threads(1)
        threadpool_limits(1)

    def wants(self, name: str) -> bool:
        """Whether `--only` selects this row."""
        return any(_slug(text) in _slug(name) for text in self.options.only or [""])

    def run(self, jobs: Iterable[Job]) -> dict[str, list[Result]]:
        """The results of each selected job, by seed.

        Each holds the run's "seconds" and peak "mib" as well, unless the job measured its own.
        """
        jobs = [job for job in jobs if self.wants(job.name)]
        counts = {job.name: self.options.seeds or job.seeds for job in jobs}
        results = self._complete([(job, counts[job.name] or FEW_SEEDS) for job in jobs])
        quick = [
            job
            for job in jobs
            if not counts[job.name] and median(results[job.name], "seconds") <= SLOW
        ]
        return results | self._complete([(job, MANY_SEEDS) for job in quick])

    def report(self, header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
        """Print a Markdown table, and what it was measured on. Nothing, if it has no rows."""
        if rows := list(rows):
            print(f"### {title}\n\n" * bool(title) + f"{table(header, rows)}\n\n{machine()}\n")

    def _complete(self, plan: list[tuple[Job, int]]) -> dict[str, list[Result]]:
        # First all that no other process is working on; then wait for the rest.
        for job, count in plan:
            for seed in range(count):
                with suppress(_Taken):
                    self._result(job, seed, wait=False)
        return {
            job.name: [self._result(job, seed, wait=True) for seed in range(count)]
            for job, count in plan
        }

    def _result(self, job: Job, seed: int, wait: bool) -> Result:
        path = self._folder / _slug(job.name) / f"{seed}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(f"{path}.lock").acquire(blocking=wait)
        except Timeout:
            raise _Taken from None
        with held:
            if path.exists():
                saved = json.loads(path.read_text())
                if not self.options.fresh or saved["ended"] >= self._started:
                    return saved
            with measured() as cost:
                result = job.function(seed)
            text = json.dumps({**cost, **result, "seed": seed, "ended": time.time()})
            draft = path.with_suffix(".part")
            draft.write_text(text)
            draft.replace(path)
        print(f"{job.name}, seed {seed}: {cost['seconds']:.1f} s", file=sys.stderr)
        return json.loads(text)


class _Taken(Exception):
    """Another process is working on this run."""


@contextmanager
def measured() -> Iterator[Result]:
    """A dict that, once the block ends, holds its CPU "seconds" and the process's peak "mib"."""
    with suppress(OSError):  # only Linux lets a process forget its earlier peak
        Path("/proc/self/clear_refs").write_text("5")
    cost: Result = {}
    start = time.process_time()
    yield cost
    cost["seconds"] = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cost["mib"] = peak / (2**20 if sys.platform == "darwin" else 2**10)


def run_study(
    case: Case, seed: int, calls: int, *, batch_size: int = 1, tolerance: float = 0, **options: Any
) -> tuple[Study, Result]:
    """A study of `case`, with `options` for `Study`, and its score. Scoring is not timed."""
    with measured() as cost:
        study = Study(case.problem, seed=seed, **options)
        study.run(case.simulator, calls, batch_size=batch_size, tolerance=tolerance, progress=False)
    return study, {**cost, **score(study, case)}


def score(study: Study, case: Case) -> Result:
    """How the study's estimate compares with the truth."""
    estimate = study.estimate()
    wrong = misclassified(estimate, case)
    return {
        "calls": len(study.X),
        "stop_reason": study.stop_reason,
        "error": wrong / case.volume if case.volume else error(estimate, case),
        "misclassified": wrong,
        "volume_ratio": estimate.volume / case.volume if case.volume else math.nan,
        "expected_error": estimate.expected_error,
    }


def median(results: Iterable[Result], key: str) -> float:
    return statistics.median(result[key] for result in results)


def worst(results: Iterable[Result], key: str) -> float:
    return max(result[key] for result in results)


def percent(share: float) -> str:
    """Two significant digits, as in 0.043% or 12%."""
    return f"{float(f'{100 * share:.2g}'):g}%" if math.isfinite(share) else str(share)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def machine() -> str:
    """The hardware and the versions, in one line."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = ", ".join(f"{p} {version(p)}" for p in ("torch", "gpytorch", "botorch", "scipy"))
    return f"One thread of {processor}; Python {platform.python_version()}, {versions}."


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-")
