"""A soak: `python -m benchmarks.soak [seed ...]`. It needs Linux.

One study makes 500 calls on 4 workers, threads and processes by turns, while faults strike at
random. Each call notes its start and its end in a log of its own, against which the journal is
checked at the end: no value may be lost, repeated or given to another design.

A process pool that loses a worker fails every future at once. A call that ends in that instant is
*stranded*: its value never reaches the study, and its row must still be pending.
"""

import collections
import errno
import json
import logging
import multiprocessing
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import torch

from botorch_feasible import FeasibleSet, Study, below
from botorch_feasible.strategies import SpaceFilling
from botorch_feasible.study.learner import Learner

CALLS, WORKERS, TIMEOUT = 500, 4, 0.5
BOX = {"a": (0, 1), "b": (0, 1)}
# The chance of each fault of a single call.
MISHAPS = {"bad value": 0.02, "exception": 0.02, "hang": 0.01, "hung program": 0.01}
# Those that end a run, or come between two; and the error that a run may end with.
ACCIDENTS = {
    "fault in the fit": ArithmeticError,
    "full disk": OSError,
    "moved journal": RuntimeError,
    "outage": RuntimeError,
    "Ctrl-C": KeyboardInterrupt,
    "Ctrl-C, no cancelling": KeyboardInterrupt,
    "dead worker": BrokenExecutor,
    "torn line": (),
    "typed line": (),
    "narrower box": (),
    "log scale": (),
}


def truth(x):
    return x[0] + x[1] ** 2


@dataclass
class Simulator:
    folder: Path

    def __call__(self, x):
        name, draw = os.urandom(8).hex(), random.SystemRandom()
        fate = draw.choices([*MISHAPS, "value"], [*MISHAPS.values(), 1 - sum(MISHAPS.values())])[0]
        fate = "outage" if (self.folder / "outage").exists() else fate
        if (self.folder / "dead worker").exists() and multiprocessing.parent_process():
            os._exit(1)
        self.note(name, "start", x)
        try:
            time.sleep(2 * TIMEOUT if fate == "hang" else draw.uniform(0.02, 0.1))
            if fate == "hung program":
                subprocess.run(["sh", "-c", "sleep 99 & wait"])
            if fate in ("exception", "outage"):
                raise OSError(fate)
            with closing(sqlite3.connect(":memory:")) as handle:
                value = handle.execute("select ?", [truth(x)]).fetchone()[0]
            return None if fate == "bad value" else value
        except BaseException:
            fate = fate if fate != "value" else "interrupted"
            raise
        finally:
            self.note(name, fate, x)

    def note(self, name, event, x):
        with (self.folder / "calls").open("a") as log:
            log.write(json.dumps([name, event, x.tolist(), time.monotonic()]) + "\n")

    def events(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


class NoCancelling(Executor):
    def __init__(self, pool):
        self._pool = pool

    def submit(self, *arguments):
        future = self._pool.submit(*arguments)
        future.cancel = refuse
        return future


def refuse():
    raise NotImplementedError


def full(descriptor):
    raise OSError(errno.ENOSPC, "No space left on device")


class Soak:
    def __init__(self, folder, seed):
        self.folder, self.path, self.random = folder, folder / "study.jsonl", random.Random(seed)
        self.simulator, self.struck = Simulator(folder), collections.Counter()
        self.problem, self.torn, self.forbidden = FeasibleSet(BOX, below(1)), [], 0
        self.stranded = collections.Counter()
        self.study = self.opened(self.problem)
        self.study.tell([0, 0.5], truth([0, 0.5]))  # which has no logarithm

    def opened(self, problem):
        return Study(problem, strategy=SpaceFilling(), seed=0, path=self.path)

    def round(self, accident):
        """Some more calls, in the middle of which the accident strikes."""
        self.struck[accident] += 1
        study, self.study = self.study, None
        narrow, total = accident == "narrower box", len(study.X) + 100
        if not ACCIDENTS[accident]:
            study, total = self.between_runs(accident, study), len(study.X) + 12
        before = len(self.simulator.events())
        with ExitStack() as repairs:
            try:
                self.run(study, min(total, CALLS), accident, repairs)
            except ACCIDENTS[accident]:
                self.struck["runs that ended on one"] += 1
        self.forbidden += narrow and sum(e[2][0] > 0.5 for e in self.simulator.events()[before:])
        if accident == "dead worker":
            values = (x for _, event, x, _ in self.simulator.events()[before:] if event == "value")
            self.stranded.update(tuple(x) for x in values if x in study.pending.tolist())
        study.cancel([])  # any write will do, after the repair
        self.study = self.opened(self.problem)

    def between_runs(self, accident, study):
        whole, problem = self.path.read_bytes(), self.problem
        if accident == "torn line":
            self.torn.append(whole.splitlines()[-1][: self.random.randint(1, 20)])
            self.path.write_bytes(whole + self.torn[-1])
        elif accident == "typed line":
            self.path.write_bytes(typed := whole + b'{"event": "stop", "reason": "budget"},\n')
            try:
                study.ask()
            except ValueError:
                self.path.write_bytes(self.path.read_bytes().replace(b"},\n", b"}\n"))
            check(self.path.read_bytes() == typed[:-2] + b"\n", "a typed line was changed")
        elif accident == "narrower box":
            study.ask(8)
            problem = FeasibleSet(BOX | {"a": (0, 0.5)}, below(1))
        else:
            problem = FeasibleSet(BOX | {"a": (0.01, 1)}, below(1), log_scale=["a"])
            check(0 < self.opened(problem).estimate().volume < 1, "the estimate is no set")
        return self.opened(problem)

    def run(self, study, total, accident, repairs):
        propose, asks = Learner.propose, iter(range(self.random.randint(2, 12), -99, -1))

        def striking(*arguments):
            if next(asks, None) == 0:
                self.strike(accident, repairs)
            return propose(*arguments)

        threads = accident != "dead worker" and self.random.random() < 0.5
        context = multiprocessing.get_context("fork")
        pool = ThreadPoolExecutor(2 * WORKERS) if threads else ProcessPoolExecutor(WORKERS, context)
        executor = NoCancelling(pool) if accident == "Ctrl-C, no cancelling" else pool
        options = {"batch_size": WORKERS, "tolerance": 0, "timeout": TIMEOUT, "progress": False}
        with pool, patch.object(Learner, "propose", striking):
            study.run(self.simulator, total, executor=executor, **options)

    def strike(self, accident, repairs):
        if accident == "fault in the fit":
            raise ArithmeticError
        if accident.startswith("Ctrl-C"):
            signal.raise_signal(signal.SIGINT)
        elif accident == "full disk":
            repairs.enter_context(patch.object(os, "fsync", full))
        elif accident == "moved journal":
            repairs.callback(self.path.rename(self.folder / "moved").rename, self.path)
        elif accident in ("outage", "dead worker"):
            (self.folder / accident).touch()
            repairs.callback((self.folder / accident).unlink)

    def account(self):
        study, events = self.study, self.simulator.events()
        fates = collections.Counter(event for _, event, _, _ in events)
        finished = collections.Counter(tuple(x) for _, event, x, _ in events if event == "value")
        good = study.Y[1:, 0].isfinite()
        X, Y = study.X[1:][good], study.Y[1:, 0][good]
        recorded = collections.Counter(map(tuple, X.tolist()))
        ended = {name for name, event, _, _ in events if event != "start"}
        steps = [1 if event == "start" else -1 for name, event, _, _ in events if name in ended]
        aside = Path(f"{self.path}.torn").read_bytes().splitlines()
        faults = {
            "lost": (finished - recorded - self.stranded).total(),
            "repeated": (recorded - finished).total(),
            "given to another design": int((Y - truth(X.T)).abs().gt(1e-12).sum()),
            "over the workers' number": max(0, int(torch.tensor(steps).cumsum(0).max()) - WORKERS),
            "outage failures that count": sum("outage" in m for m in study.failures.values()),
            "forbidden rows run": self.forbidden,
            "torn lines destroyed": sum(line not in aside for line in self.torn),
        }
        print(f"{len(study.X)} calls recorded, {len(study.failures)} of them failed")
        print(f"{self.stranded.total()} values stranded by a broken pool, and left pending")
        print(f"calls by their end: {dict(fates)}\naccidents: {dict(self.struck)}\n{faults}")
        check(not any(faults.values()), "the account does not balance")


def check(holds, fault):
    if not holds:
        raise SystemExit(fault)


def main(seed):
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), seed)
        soak.run(soak.study, 20, "none", None)
        while len(soak.study.X) < CALLS:
            for accident in soak.random.sample(list(ACCIDENTS), len(ACCIDENTS)):
                if len(soak.study.X) < CALLS:
                    soak.round(accident)
        soak.account()


if __name__ == "__main__":
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    logging.getLogger("botorch_feasible").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "The rows")
    for seed in map(int, sys.argv[1:] or [0]):
        main(seed)
