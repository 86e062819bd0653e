"""A soak: `python -m benchmarks.soak [seed ...]`. It needs Linux.

One study makes over 500 calls on 4 workers, while faults strike at random. The workers are threads,
processes or Dask's, on the loopback address; some further calls run with no executor. Each call
notes its start and its end in a log of its own, against which the journal is checked at the end:
no value may be lost, repeated or given to another design.

A process pool that loses a worker fails every future at once. A call that ends in that instant is
*stranded*: its value never reaches the study, and its row must still be pending.
"""

import collections
import errno
import logging
import multiprocessing
import os
import random
import signal
import sqlite3
import sys
import tempfile
import warnings
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import torch
from distributed import Client, LocalCluster

from benchmarks.mishaps import CODE, OUTAGES, TIMEOUT, Simulator, truth
from botorch_feasible import FeasibleSet, Study, below
from botorch_feasible.strategies import SpaceFilling
from botorch_feasible.study.learner import Learner

CALLS, WORKERS = 500, 4
BOX = {"a": (0, 1), "b": (0, 1)}
# Faults that end a run, or come between two; and the error that a run may end with.
ACCIDENTS = {
    "fault in the fit": ArithmeticError,
    "full disk": OSError,
    "moved journal": RuntimeError,
    "outage": RuntimeError,
    "outage with a code": RuntimeError,
    "Ctrl-C": KeyboardInterrupt,
    "Ctrl-C, no cancelling": KeyboardInterrupt,
    "dead worker": BrokenExecutor,
    "dead Dask worker": (),
    "torn line": (),
    "typed line": (),
    "line behind a stale stat": (),
    "narrower box": (),
    "constraint": (),
    "other units": (),
    "log scale": (),
}
# The words in the message of a failure that was injected.
INJECTED = ("injected exception", "Timed out", "Its value was None")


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
        self.events, self.struck = Simulator(folder).events, collections.Counter()
        self.problem, self.torn, self.forbidden = FeasibleSet(BOX, below(1)), [], 0
        self.stranded, self.served = collections.Counter(), collections.Counter()
        self.by_hand = collections.Counter()
        self.study = self.opened(self.problem)
        self.tell(self.study, [0.0, 0.5])  # which has no logarithm

    @property
    def pooled(self):
        """The calls so far on an executor."""
        return self.served.total() - self.served["no executor"]

    def opened(self, problem):
        return Study(problem, strategy=SpaceFilling(), seed=0, path=self.path, codes=CODE)

    def tell(self, study, x):
        study.tell(x, truth(x))
        self.by_hand[tuple(x)] += 1

    def round(self, accident):
        """Some more calls, in the middle of which the accident strikes."""
        self.struck[accident] += 1
        study, self.study = self.study, None
        if not ACCIDENTS[accident]:
            study = self.between_runs(accident, study)
        before, total = len(self.events()), len(study.X) + (100 if ACCIDENTS[accident] else 16)
        with ExitStack() as repairs:
            try:
                self.run(study, total, accident, repairs)
                check(not ACCIDENTS[accident], f"the run went on after the accident: {accident}")
            except ACCIDENTS[accident]:
                pass
        events, problem = self.events()[before:], study.problem
        run = torch.tensor([x for _, _, x in events], dtype=torch.float64)
        self.forbidden += int((~(problem.space.contains(run) & problem.allowed(run))).sum())
        if accident == "dead worker":
            values = (x for _, event, x in events if event == "value")
            self.stranded.update(tuple(x) for x in values if x in study.pending.tolist())
        if accident in ("other units", "log scale"):
            check(0 < study.estimate().volume < 1, "the estimate is no set")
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
        elif accident == "line behind a stale stat":
            cached, stat = self.path.stat(), Path.stat
            with patch.object(
                Path, "stat", lambda p, **k: cached if p == self.path else stat(p, **k)
            ):
                for writer in (self.opened(problem), study):
                    self.tell(writer, [self.random.random(), self.random.random()])
            check(len(study.X) == len(self.opened(problem).X), "another writer's line was missed")
        elif accident == "narrower box":
            problem = FeasibleSet(BOX | {"a": (0, 0.5)}, below(1))
        elif accident == "constraint":
            problem = FeasibleSet(BOX, below(1), constraint=lambda x: x[:, 0] < x[:, 1])
        elif accident == "other units":
            problem = FeasibleSet(BOX | {"a": (0, 1e-3)}, below(0.5))
            with warnings.catch_warnings(record=True, action="always") as caught:
                self.opened(problem)
            check(any("other units" in str(w.message) for w in caught), "no word of the units")
        elif accident == "log scale":
            problem = FeasibleSet(BOX | {"a": (0.01, 1)}, below(1), log_scale=["a"])
        if problem is not self.problem:
            study.ask(8)
        return self.opened(problem)

    def run(self, study, total, accident, repairs):
        propose, asks = Learner.propose, iter(range(self.random.randint(1, 3), -99, -1))

        def striking(*arguments):
            if next(asks, None) == 0:
                self.strike(accident, repairs)
            return propose(*arguments)

        options = {"batch_size": WORKERS, "tolerance": 0, "timeout": TIMEOUT, "progress": False}
        with ExitStack() as stack, patch.object(Learner, "propose", striking):
            kind, executor = self.executor(accident, stack)
            handle = None if executor else stack.enter_context(closing(sqlite3.connect(":memory:")))
            simulator = Simulator(self.folder, kind in ("processes", "no executor"), handle)
            before = len(study.X)
            stack.callback(lambda: self.served.update({kind: len(study.X) - before}))
            study.run(simulator, total, executor=executor, **options)

    def executor(self, accident, stack):
        if accident == "dead Dask worker":
            cluster = LocalCluster(
                n_workers=WORKERS,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                local_directory=self.folder,
                silence_logs=logging.CRITICAL,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
            return "Dask", client.get_executor(pure=False)
        pools = {
            "processes": lambda: ProcessPoolExecutor(WORKERS, multiprocessing.get_context("fork")),
            "threads": lambda: ThreadPoolExecutor(2 * WORKERS),
        }
        needs = {"dead worker": ["processes"], "Ctrl-C, no cancelling": list(pools)}
        if (kind := self.random.choice(needs.get(accident, [*pools, "no executor"]))) not in pools:
            return kind, None
        pool = stack.enter_context(pools[kind]())
        return kind, NoCancelling(pool) if accident == "Ctrl-C, no cancelling" else pool

    def strike(self, accident, repairs):
        if accident == "fault in the fit":
            raise ArithmeticError
        if accident.startswith("Ctrl-C"):
            signal.raise_signal(signal.SIGINT)
        elif accident == "full disk":
            repairs.enter_context(patch.object(os, "fsync", full))
        elif accident == "moved journal":
            repairs.callback(self.path.rename(self.folder / "moved").rename, self.path)
        elif accident in OUTAGES:
            (self.folder / accident).touch()
            repairs.callback((self.folder / accident).unlink)
        elif accident.startswith("dead"):
            (self.folder / "death").touch()

    def account(self):
        study, events = self.study, self.events()
        fates = collections.Counter(event for _, event, _ in events)
        finished = collections.Counter(tuple(x) for _, event, x in events if event == "value")
        good, messages = study.Y[:, 0].isfinite(), study.failures.values()
        X, Y = study.X[good], study.Y[good, 0]
        recorded = collections.Counter(map(tuple, X.tolist()))
        finished += self.by_hand
        ended = {name for name, event, _ in events if event != "start"}
        steps = [1 if event == "start" else -1 for name, event, _ in events if name in ended]
        aside = Path(f"{self.path}.torn").read_bytes().splitlines()
        faults = {
            "lost": (finished - recorded - self.stranded).total(),
            "repeated": (recorded - finished).total(),
            "given to another design": int((Y - truth(X.T)).abs().gt(1e-12).sum()),
            "over the workers' number": max(0, int(torch.tensor(steps).cumsum(0).max()) - WORKERS),
            "outage failures that count": sum("outage" in m for m in messages)
            + int((Y == CODE).sum()),
            "failed for no cause": sum(not any(word in m for word in INJECTED) for m in messages),
            "forbidden rows run": self.forbidden,
            "torn lines destroyed": sum(line not in aside for line in self.torn),
        }
        print(f"{len(study.X)} calls recorded, {len(messages)} failed: {dict(self.served)}")
        print(f"{self.stranded.total()} values stranded by a broken pool, and left pending")
        print(f"calls by their end: {dict(fates)}\naccidents: {dict(self.struck)}\n{faults}")
        check(not any(faults.values()), "the account does not balance")


def check(holds, fault):
    if not holds:
        raise SystemExit(fault)


def main(seed):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        soak = Soak(Path(folder), seed)
        soak.run(soak.study, 20, "none", None)
        while soak.pooled < CALLS:
            for accident in soak.random.sample(list(ACCIDENTS), len(ACCIDENTS)):
                soak.round(accident)
        soak.account()


if __name__ == "__main__":
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    logging.getLogger("botorch_feasible").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "The rows|.*far outside the box")
    for seed in map(int, sys.argv[1:] or [0]):
        main(seed)
