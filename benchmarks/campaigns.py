"""Campaigns under stress: `python -m benchmarks.campaigns [kills] [busy] [batches]`.

kills:   a study is killed at random moments, and must lose and repeat no recorded result.
busy:    the share of the time that 8 workers simulate, when calls take 5 to 15 s.
batches: the error of batches of 8 on the OTL circuit, against single points with half the calls.

`kills` needs Dask, and Linux or macOS. Python warns of the semaphores that killed processes leave.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from botorch_feasible import Study
from botorch_feasible.test_functions import Branin, OTLCircuit, error

KILLS = 50
WORKERS = 8


@dataclass
class LoggedBranin:
    """A slow simulator that notes each call as it starts, apart from the journal."""

    log: Path

    def __call__(self, x):
        with self.log.open("a") as file:
            file.write(json.dumps({"x": x.tolist(), "pid": os.getpid()}) + "\n")
        time.sleep(random.uniform(0.2, 0.8))
        return Branin().simulator(x)

    def calls(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

    def wait_for(self, count):
        deadline = time.monotonic() + 300
        while len(self.calls()) < count:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The study did not reach {count} calls.")
            time.sleep(0.05)


def run_until_killed(journal, simulator, on_dask, ready):
    os.setsid()  # one signal then ends the study and its workers, as a batch system's does
    ready.set()
    torch.set_num_threads(1)
    executor = ThreadPoolExecutor(2)
    if on_dask:
        from distributed import Client

        client = Client(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=journal.parent,
        )
        executor = client.get_executor(pure=False)
    study = Study(Branin().problem, seed=0, path=journal)
    study.run(simulator, 1000, batch_size=2, tolerance=0, executor=executor, progress=False)


def kill_once(journal, simulator, on_dask, delay):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["botorch_feasible.test_functions"])
    simulator.log.write_text("")
    ready = context.Event()
    runner = context.Process(target=run_until_killed, args=(journal, simulator, on_dask, ready))
    runner.start()
    ready.wait()
    try:
        if on_dask:
            simulator.wait_for(2)
            os.kill(simulator.calls()[-1]["pid"], signal.SIGKILL)
            simulator.wait_for(8)
        time.sleep(delay)
    finally:
        os.killpg(runner.pid, signal.SIGKILL)
        runner.join()
    if runner.exitcode != -signal.SIGKILL:
        raise RuntimeError("The study ended by itself.")


def kills():
    case, moments = Branin(), random.Random(0)
    recorded, started, lost, repeated = [], [], 0, 0
    with tempfile.TemporaryDirectory() as folder:
        journal, simulator = Path(folder, "study.jsonl"), LoggedBranin(Path(folder, "calls"))
        for kill in range(KILLS):
            kill_once(journal, simulator, on_dask=kill == KILLS // 4, delay=moments.uniform(0, 2))
            study = Study(case.problem, path=journal)
            called = [call["x"] for call in simulator.calls()]
            lost += sum(x not in study.X.tolist() for x in recorded)
            repeated += sum(x in recorded for x in called)
            recorded, started = study.X.tolist(), started + called
        estimate = study.run(
            case.simulator, len(recorded) + len(study.pending), tolerance=0, progress=False
        )
    dropped = sum(x not in study.X.tolist() for x in started)
    print(
        f"{KILLS} kills, one after a Dask worker's: {len(study.X)} results from {len(started)} "
        f"calls started; {lost} lost, {repeated} repeated, {dropped} started and never finished, "
        f"{len(study.failures)} failed; error {error(estimate, case):.3%}"
    )
    if lost or repeated or dropped or study.failures:
        raise SystemExit(1)


def busy():
    case, durations, spans = OTLCircuit(), random.Random(0), []

    def simulator(x, s):
        start = time.monotonic()
        time.sleep(durations.uniform(5, 15))
        spans.append((start, time.monotonic()))
        return case.simulator(x, s)

    study = Study(case.problem, seed=0)
    with ThreadPoolExecutor(WORKERS) as pool:
        study.run(simulator, 96, batch_size=WORKERS, tolerance=0, executor=pool, progress=False)
    starts, ends = zip(*spans, strict=True)

    def share(until):
        working = sum(min(end, until) - start for start, end in spans)
        return working / (WORKERS * (until - min(starts)))

    print(
        f"{WORKERS} workers, {len(spans)} calls: busy {share(max(starts)):.1%} of the time until "
        f"the last call starts, {share(max(ends)):.1%} until it ends"
    )


def batches():
    case = OTLCircuit()
    for batch_size, calls in [(1, 40), (WORKERS, 40), (WORKERS, 80)]:
        errors = []
        for seed in range(5):
            study = Study(case.problem, seed=seed)
            estimate = study.run(
                case.simulator, calls, batch_size=batch_size, tolerance=0, progress=False
            )
            errors.append(error(estimate, case))
        print(
            f"batches of {batch_size}, {calls} calls, {len(errors)} seeds: "
            f"median error {statistics.median(errors):.2%}, worst {max(errors):.2%}"
        )


if __name__ == "__main__":
    experiments = {run.__name__: run for run in (kills, busy, batches)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="the experiments to run; all by default")
    names = parser.parse_args().names or list(experiments)
    if unknown := set(names) - set(experiments):
        parser.error(f"unknown experiments {sorted(unknown)}; choose from {list(experiments)}")
    torch.set_num_threads(1)
    for name in names:
        experiments[name]()
