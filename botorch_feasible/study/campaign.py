"""One `run`: keep the workers busy until the learner is satisfied or the budget is spent."""

import math
from collections import deque

from torch import Tensor
from tqdm.auto import tqdm

from botorch_feasible.study.learner import Learner
from botorch_feasible.study.ledger import Ledger, failure, results
from botorch_feasible.study.outages import Watch
from botorch_feasible.study.simulators import Call, LocalCalls, PooledCalls
from botorch_feasible.worker.simulation import Outcome


class Campaign:
    """The loop of `Study.run`, and its progress bar."""

    def __init__(
        self, ledger: Ledger, learner: Learner, calls: LocalCalls | PooledCalls, bar: tqdm
    ) -> None:
        self._ledger, self._learner, self._calls, self._bar = ledger, learner, calls, bar
        self._told_before, self._pending_before = len(ledger), ledger.book.pending
        self._watch = Watch(lambda: ledger.book, lambda: learner.crashed(ledger.state))
        # Bad values that came before any success, so that the simulator itself may be at fault.
        self._unread: list[tuple[Call, TypeError | ValueError]] = []

    def run(self, max_calls: int, batch_size: int, tolerance: float) -> str:
        """Simulate, starting with the pending rows, and return the reason for stopping."""
        try:
            reason = self._simulate(max_calls, batch_size, tolerance)
        except BaseException as cause:
            # Ctrl-C reaches a simulator's programs too, so a failure then proves nothing.
            doubted = isinstance(cause, KeyboardInterrupt) or self._watch.proved
            try:
                self._calls.finish(self._record_result if doubted else self._record, cause)
            finally:
                self._ledger.flush()
            raise
        self._ledger.stop(reason, self._learner.check_note(self._ledger.state) if tolerance else {})
        return reason

    def show(self, volume: float, expected_error: float) -> None:
        failures = self._ledger.book.failures
        failed = f", {len(failures)} failed" if failures else ""
        found = f"volume {volume:.2g}, expected error {expected_error:.1%}"
        self._bar.set_postfix_str((found if volume else "volume 0, no design found") + failed)

    def _simulate(self, max_calls: int, batch_size: int, tolerance: float) -> str:
        ledger, calls = self._ledger, self._calls
        backlog = deque(self._pending_before)
        while True:
            calls.collect(self._record, wait=False)
            budget = max_calls - len(ledger) - len(calls)
            room = min(budget, batch_size - len(calls) - calls.late)
            control = self._control(spare=budget > 0)
            if control is not None and batch_size > len(calls) + calls.late:
                ledger.ask(control[None], [{}])
                self._watch.begin()
                calls.start(Call(control, len(ledger), control=True))
                continue
            # Failures come back sooner than results, so wait for the rest before giving up.
            failing = self._fruitless_calls() >= self._learner.n_initial or self._unread
            if room <= 0 or failing or self._watch.misses or calls.queued:
                spent = budget <= 0 and control is None
                if (not calls and (failing or spent)) or (self._unread and calls.queued):
                    break
                calls.collect(self._record, wait=True)
            elif backlog:
                for row in [backlog.popleft() for _ in range(min(room, len(backlog)))]:
                    # Another thread may have told or cancelled it meanwhile.
                    if (ledger.book.pending == row).all(-1).any():
                        calls.start(Call(row, len(ledger)))
            elif verdict := self._verdict(tolerance):
                if not calls:
                    return verdict
                # The calls in flight are paid for, and they may overturn the verdict.
                while calls:
                    calls.collect(self._record, wait=True)
            else:
                self._start_new(room, tolerance)
        self._raise_if_fruitless()
        return self._verdict(tolerance) or "budget"

    def _start_new(self, q: int, tolerance: float) -> None:
        with self._ledger.writing():
            rows, notes = self._learner.propose(self._ledger.state, q, tolerance)
            self._ledger.ask(rows, notes)
        for row in rows:
            self._calls.start(Call(row, len(self._ledger)))
        # Only now, so that no worker waits for the bar.
        if not self._bar.disable and (check := self._learner.check(self._ledger.state)):
            self.show(check.volume, check.error)

    def _control(self, spare: bool) -> Tensor | None:
        """The row that would now test for an outage, if any. Raises once one is proved."""
        ledger = self._ledger
        with ledger.lock:
            row = self._watch.control(spare)
            if self._watch.proved:
                victims = self._watch.victims()
                message = ledger.book.failures.get(victims[-1], "It returned an error code.")
                ledger.outage(victims)
                raise RuntimeError(
                    f"The simulator now fails wherever it is called, even at {self._watch.misses} "
                    f"repeats of rows that had succeeded. The last {len(victims)} failures do not "
                    "count, and their designs are pending: mend the cause, and call run again. "
                    f"The last:\n{message}"
                )
        return row

    def _record(self, call: Call, outcome: Outcome) -> None:
        ledger, row = self._ledger, call.row
        if isinstance(outcome, Exception) and not self._has_succeeded():
            self._unread.append((call, outcome))
            return
        with ledger.lock:
            try:
                if isinstance(outcome, list):
                    ledger.keep(results(row[None], row.new_tensor([outcome])))
                else:
                    ledger.keep([failure(row.tolist(), str(outcome))])
            finally:
                self._watch.note(call, len(ledger) - 1)
                self._bar.update()
                if self._unread and self._has_succeeded():
                    self._record(*self._unread.pop())

    def _record_result(self, call: Call, outcome: Outcome) -> None:
        limited = self._learner.problem.feasible.limited
        if isinstance(outcome, list) and all(math.isfinite(outcome[i]) for i in limited):
            self._record(call, outcome)

    def _verdict(self, tolerance: float) -> str | None:
        return self._learner.verdict(self._ledger.state, tolerance) if tolerance > 0 else None

    def _has_succeeded(self) -> bool:
        """In this run, or earlier at a row that a control could repeat."""
        book = self._ledger.book
        if any(told.failure is None for told in book.told[self._told_before :]):
            return True
        earlier = (told for told in reversed(book.told) if told.failure is None)
        return any(not told.retracted and book.permits(told.row[None]) for told in earlier)

    def _fruitless_calls(self) -> int:
        """The calls of this run, as long as none has succeeded."""
        return 0 if self._has_succeeded() else len(self._ledger) - self._told_before

    def _raise_if_fruitless(self) -> None:
        book = self._ledger.book
        if self._unread:
            # A simulator with the wrong outputs leaves no new pending rows.
            new = [not (self._pending_before == row).all(-1).any() for row in book.pending]
            self._ledger.cancel(book.pending[new])
            raise self._unread[0][1]
        if count := self._fruitless_calls():
            raise RuntimeError(
                f"All {count} initial calls of the simulator failed. The first:\n"
                f"{book.failures[self._told_before]}"
            )
