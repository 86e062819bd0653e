"""The ledger, which keeps a study's book and its journal in step.

Every change is a record that goes to the journal first and is applied second. Resuming applies the
same records again, so a resumed study is the study that stopped. A result is applied even if the
journal refuses it, and goes there with the next write.
"""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor

from botorch_feasible.problems import Problem
from botorch_feasible.study.book import Book
from botorch_feasible.study.interrupts import uninterrupted
from botorch_feasible.study.journal import VERSION, Journal, Record
from botorch_feasible.study.state import State


class Ledger:
    """Arguments come checked, as CPU tensors in the user's units.

    Attributes:
        lock: held for each change, and by a caller that reads and then writes.
        seed: for the header of a new journal.
    """

    seed = 0
    _holding = False  # the journal's lock

    def __init__(self, problem: Problem, journal: Journal | None, settings: dict[str, str]) -> None:
        self._problem, self._journal, self.lock = problem, journal, threading.RLock()
        self._settings, self._current = settings, {"version": VERSION, **settings}
        self._unwritten: list[Record] = []
        self._refused: list[list[Record]] = []  # the tells that raised, and may be tried again
        self.book = Book(problem, settings)
        if journal is None:
            self.book.notes.written_under = self._current
        else:
            self._read(journal)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None, "_holding": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    def __len__(self) -> int:
        return len(self.book)

    @property
    def state(self) -> State:
        with self.lock:
            return self.book.state

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer, among threads and processes, with book and journal in step."""
        with self.lock, ExitStack() as stack:
            try:
                if self._journal is not None:
                    if not self._holding:
                        stack.enter_context(self._held())
                    self._catch_up(self._journal)
            except (OSError, RuntimeError, ValueError) as error:
                if self._journal is None or not self._unwritten:
                    raise
                raise _showing(error, list(map(self._journal.line, self._unwritten))) from error
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep other processes and other runs out. This study's other threads may still write."""
        with ExitStack() as stack:
            with self.lock:
                if self._holding:
                    raise RuntimeError("This study is running already.")
                stack.enter_context(self._held())
                self.flush()
                self._commit(self._barred())
            yield

    @contextmanager
    def _held(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._journal is not None:
                stack.enter_context(self._journal.locked())
            self._holding = True
            try:
                yield
            finally:
                with self.lock:
                    self._holding = False
                    stack.close()

    def ask(self, X: Tensor, notes: Sequence[Record]) -> None:
        with self.lock:
            rows = X.tolist()
            asks = [{"event": "ask", "x": x, **note} for x, note in zip(rows, notes, strict=True)]
            self._commit(self._barred() + asks)
            # A row that is asked again may well give the same result.
            self._refused = [own for own in self._refused if all(r["x"] not in rows for r in own)]

    def tell(self, X: Tensor, Y: Tensor, Yvar: Tensor | None = None, masked: Any = None) -> None:
        """Add results. Trying again after a write has failed adds nothing twice."""
        records = results(X, Y, Yvar, masked)
        with self.lock:
            if again := records in self._refused:
                self._refused.remove(records)
            try:
                self.keep([] if again else records)
            except Exception:
                self._refused.append(records)
                raise

    def add(self, records: list[Record]) -> None:
        """Add results that are safe elsewhere: all of them or, if the write fails, none."""
        self._commit(records)

    def retract(self, indices: Iterable[int]) -> None:
        with self.writing():
            self._commit([{"event": "retract", "index": self.book.checked(i)} for i in indices])

    def cancel(self, X: Tensor) -> None:
        with self.writing():
            self.book.check_pending(X)
            self._commit([{"event": "cancel", "x": x} for x in X.tolist()])

    def cancel_ids(self, ids: Iterable[int]) -> None:
        with self.writing():
            rows, ids = {a.id: a.row.tolist() for a in self.book.asked}, list(dict.fromkeys(ids))
            if others := [own for own in ids if own not in rows]:
                raise ValueError(f"The id {others[0]!r} is not pending.")
            self._commit([{"event": "cancel", "x": rows[own], "id": int(own)} for own in ids])

    def outage(self, calls: list[int]) -> None:
        with self.writing():
            self._commit([{"event": "outage", "calls": calls}])
            self.book.bar_forbidden()

    def stop(self, reason: str, note: Record) -> None:
        self._commit([{"event": "stop", "reason": reason, **note}])

    def keep(self, records: list[Record]) -> None:
        """Add the records of finished calls, whether or not they can be written."""
        with self.lock, uninterrupted():
            for record in records:
                self.book.apply(record, VERSION)
            if self._journal is not None:
                self._unwritten += records
                self.flush()

    def flush(self) -> None:
        """Write what is kept in memory alone, or else show it in the error."""
        with self.writing():
            pass

    def _barred(self) -> list[Record]:
        """The records that cancel the pending rows which the problem forbids."""
        return [{"event": "cancel", "x": a.row.tolist()} for a in self.book.asked if a.barred]

    def _catch_up(self, journal: Journal) -> None:
        if journal.changed:
            self._read(journal)
        if journal.seed is None:
            journal.start(self.seed, self._current)
            self.book.notes.written_under = self._current
        with uninterrupted():
            self._write(self._unwritten)
            self._unwritten = []

    def _commit(self, records: list[Record]) -> None:
        with self.writing(), uninterrupted():
            for record in self._write(records):
                self.book.apply(record)

    def _write(self, records: list[Record]) -> list[Record]:
        """The records as they read back from the journal."""
        if self._journal is None or not records:
            return records
        notes = self.book.notes
        heading = [{"event": "settings", **self._current}] * (notes.written_under != self._current)
        written = self._journal.append(heading + records)
        notes.written_under = self._current
        return written[len(heading) :]

    def _read(self, journal: Journal) -> None:
        book = Book(self._problem, self._settings)
        with uninterrupted():
            for record in journal.replay(book.apply):
                # A write that failed may have got through all the same.
                if record in self._unwritten:
                    self._unwritten.remove(record)
            for record in self._unwritten:
                book.apply(record, VERSION)
            self.book = book
            book.bar_forbidden()


def results(X: Tensor, Y: Tensor, Yvar: Tensor | None = None, masked: Any = None) -> list[Record]:
    """Their records. A row without a number is a failed call, unless some of it is `masked`."""
    records = []
    for i, (x, y) in enumerate(zip(X.tolist(), Y.tolist(), strict=True)):
        if not (any(map(math.isfinite, y)) or (masked is not None and masked[i].any())):
            records.append(failure(x, f"The result was {y}."))
            continue
        record = {"event": "result", "x": x, "y": [v if math.isfinite(v) else None for v in y]}
        if Yvar is not None:
            record["yvar"] = Yvar[i].where(Y[i].isfinite(), 0.0).tolist()
        if infinite := [j for j, value in enumerate(y) if math.isinf(value)]:
            record["infinite"] = infinite
        records.append(record)
    return records


def failure(x: list[float], message: str) -> Record:
    return {"event": "failure", "x": x, "message": message}


def _showing(error: Exception, lines: list[str]) -> Exception:
    """The same kind of error, with these lines of a journal."""
    text = (
        f"{error}\nThe study holds these {len(lines)} finished calls in memory, and writes them "
        "with its next ask, tell or run. If it ends before that, add them to the journal:\n"
    ) + "\n".join(lines)
    if isinstance(error, OSError):
        return OSError(error.errno, text) if error.errno else OSError(text)
    return ValueError(text) if isinstance(error, ValueError) else RuntimeError(text)
