"""Any mix of a user's steps and a disk's faults, against a plain reference model."""

import errno
import itertools
import math
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from botorch_feasible.study import Study, journal
from tests.study.doubles import one_output

# Where a write fails: at the sync, so that it is undone; or after this share of it, which stays.
FAULTS = st.sampled_from([None, None, None, "sync", 0.0, 0.3, 0.6, 1.0])
PICK = st.integers(0, 99)


@contextmanager
def disk(fault):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def partly(path, text):
        with path.open("ab") as file:
            file.write(text[: int(fault * len(text))] if path.suffix != ".torn" else b"")
        full()

    broken = (
        patch.object(os, "fsync", full)
        if fault == "sync"
        else patch.object(journal, "_append", partly)
    )
    if fault is None:
        yield
        return
    with broken, pytest.raises(OSError, match="No space"):
        yield


class Machine(RuleBasedStateMachine):
    """Each result has its own value, so one that is lost or repeated shows."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path, self.values = Path(self.folder.name, "study.jsonl"), itertools.count(1)
        self.study, self.clean = self.opened(), True
        self.told, self.pending, self.retracted, self.torn = [], [], set(), []

    def opened(self):
        return Study(one_output(), seed=0, path=self.path)

    def finished(self, x, y):
        self.told.append((x, y))
        if x in self.pending:
            self.pending.remove(x)

    @rule(q=st.integers(1, 3), fails=st.booleans())
    def ask(self, q, fails):
        with disk("sync" if fails else None):
            self.pending += self.study.ask(q).tolist()
            self.clean = True

    @rule(count=st.integers(1, 3), asked=st.booleans(), fault=FAULTS, again=st.booleans())
    def tell(self, count, asked, fault, again):
        Y = [float(next(self.values)) for _ in range(count)]
        X = [*self.pending[:count] * asked, *([math.sin(y), 200.0] for y in Y)][:count]
        with disk(fault):
            self.study.tell(X, Y)
        if fault is not None and again:
            self.study.tell(X, Y)
        self.clean = fault is None or again
        for x, y in zip(X, Y, strict=True):
            self.finished(x, y)

    @precondition(lambda self: self.pending)
    @rule(pick=PICK, fails=st.booleans())
    def cancel(self, pick, fails):
        with disk("sync" if fails else None):
            self.study.cancel(x := self.pending[pick % len(self.pending)])
            self.pending.remove(x)
            self.clean = True

    @precondition(lambda self: self.told)
    @rule(pick=PICK, fails=st.booleans())
    def retract(self, pick, fails):
        y = self.told[pick % len(self.told)][1]
        with disk("sync" if fails else None):
            self.study.retract(self.study.Y[:, 0].tolist().index(y))
            self.retracted.add(y)
            self.clean = True

    @rule(other=st.booleans())
    def threads(self, other):
        """Four ask and tell at once; one of them perhaps through a second study."""

        def work(study, y):
            study.tell(x := study.ask()[0].tolist(), y)
            return x, y

        studies = [self.study] * 3 + [self.opened() if other and self.clean else self.study]
        with ThreadPoolExecutor(4) as pool:
            self.told += pool.map(work, studies, [float(next(self.values)) for _ in studies])
        self.ask(1, fails=False)

    @precondition(lambda self: self.clean)
    @rule(size=st.integers(0, 40))
    def reopen(self, size):
        """After a kill that tore a line of so many bytes."""
        if size and self.path.read_bytes().endswith(b"\n"):
            self.torn.append(b'{"event": "result", "x": [0.125, 212.5], "y": [-1]}'[:size])
            self.path.write_bytes(self.path.read_bytes() + self.torn[-1])
        self.study = self.opened()

    @invariant()
    def nothing_is_lost_or_repeated(self):
        for study in [self.study] + [self.opened()] * self.clean:
            values = study.Y[:, 0].tolist()
            assert sorted(zip(study.X.tolist(), values, strict=True)) == sorted(self.told)
            assert sorted(study.pending.tolist()) == sorted(self.pending)
            assert {values[i] for i in study.retracted} == self.retracted

    def teardown(self):
        with self.folder:
            self.ask(1, fails=False)
            self.nothing_is_lost_or_repeated()
            assert all(line + b"\n" in Path(f"{self.path}.torn").read_bytes() for line in self.torn)


@pytest.mark.usefixtures("random_learner")
def test_nothing_is_lost_or_repeated():
    quick = settings(max_examples=40, stateful_step_count=20, deadline=None, derandomize=True)
    run_state_machine_as_test(Machine, settings=quick)
