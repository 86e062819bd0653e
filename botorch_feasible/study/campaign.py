"""One `run`: keep the workers busy until the learner is satisfied or the budget is spent."""

from collections import deque
from functools import partial

from torch import Tensor
from tqdm.auto import tqdm

from botorch_feasible.study.history import Headline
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
        self._headline = Headline.of(learner.problem, learner.objective)
        self._told_before, self._pending_before = len(ledger), ledger.book.pending
        self._watch = Watch(lambda: ledger.book, lambda: learner.crashed(ledger.state))
        self._backlog = deque(self._pending_before)
        # Bad values that came before any success, so that the simulator itself may be at fault.
        self._unread: list[tuple[Call, TypeError | ValueError]] = []

    def run(self, max_calls: int, batch_size: int, tolerance: float) -> str:
        """Simulate, starting with the pending rows, and return the reason for stopping."""
        try:
            reason = self._simulate(max_calls, batch_size, tolerance)
        except BaseException as cause:
            # Ctrl-C reaches a simulator's programs too, so a failure then proves nothing.
            doubted = isinstance(cause, KeyboardInterrupt) or self._watch.proved
            record = partial(self._record_success, len(self._ledger)) if doubted else self._record
            try:
                self._calls.finish(record, cause)
            finally:
                self._ledger.flush()
            raise
        self._ledger.stop(reason, self._learner.check_note(self._ledger.state) if tolerance else {})
        return reason

    def show(self, figure: float, error: float) -> None:
        failures = self._ledger.book.failures
        failed = f", {len(failures)} failed" if failures else ""
        self._bar.set_postfix_str(self._headline.text(figure, error) + failed)

    def _simulate(self, max_calls: int, batch_size: int, tolerance: float) -> str:
        calls = self._calls
        while True:
            calls.collect(self._record, wait=False)
            budget = max_calls - len(self._ledger) - len(calls)
            free = min(batch_size, calls.places) - len(calls) - calls.late
            control = self._control(spare=budget > 0)
            if control is not None and free > 0:
                self._start_control(control)
            elif control is None and (budget <= 0 or self._hopeless()):
                # Failures come back sooner than results, so wait for the rest before giving up.
                if not calls:
                    self._raise_if_fruitless()
                    return self._verdict(tolerance) or "budget"
                calls.collect(self._record, wait=True)
            elif free <= 0 or self._watch.misses:
                calls.collect(self._record, wait=True)
            elif self._backlog:
                self._start(min(budget, free))
            elif verdict := self._verdict(tolerance):
                if not calls:
                    return verdict
                # The calls in flight are paid for, and they may overturn the verdict.
                while calls:
                    calls.collect(self._record, wait=True)
            elif self._ask(min(budget, batch_size - len(calls) - calls.late), tolerance):
                self._start(free)
                # Only now, so that no worker waits for the bar.
                if not self._bar.disable and (check := self._learner.check(self._ledger.state)):
                    self.show(*self._headline.entry(check)[1:])
            elif flying := len(calls):
                while len(calls) == flying:
                    calls.collect(self._record, wait=True)
            else:
                self._raise_if_fruitless()
                return "budget"

    def _ask(self, q: int, tolerance: float) -> bool:
        """Whether any row was left to ask for."""
        with self._ledger.writing():
            rows, notes = self._learner.propose(self._ledger.state, q, tolerance)
            self._ledger.ask(rows, notes)
        self._backlog.extend(rows)
        return len(rows) > 0

    def _start(self, count: int) -> None:
        for _ in range(min(count, len(self._backlog))):
            row = self._backlog.popleft()
            # Another thread may have told or cancelled it meanwhile.
            if (self._ledger.book.pending == row).all(-1).any():
                self._calls.start(Call(row, len(self._ledger)))

    def _start_control(self, row: Tensor) -> None:
        self._ledger.ask(row[None], [{}])
        self._watch.testing = True
        self._calls.start(Call(row, len(self._ledger), control=True))

    def _control(self, spare: bool) -> Tensor | None:
        """The row that would now test for an outage, if any. Raises once one is proved."""
        with self._ledger.lock:
            if not self._watch.proved:
                return self._watch.control(spare)
            victims = self._watch.victims()
            message = self._message(victims[-1])
            self._ledger.outage(victims)
        raise RuntimeError(
            f"The simulator now fails wherever it is called, even at {self._watch.misses} "
            f"repeats of rows that had succeeded. The last {len(victims)} failures do not "
            "count, and their designs are pending: mend the cause, and call run again. "
            f"The last:\n{message}"
        )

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

    def _record_success(self, since: int, call: Call, outcome: Outcome) -> None:
        """Leaves a failed call pending. Only the other results can show that a number is a code."""
        if isinstance(outcome, list):
            with self._ledger.lock:
                self._record(call, outcome)
                if failed := self._watch.failures(since):
                    self._ledger.outage(failed)

    def _verdict(self, tolerance: float) -> str | None:
        judged = tolerance > 0 or self._learner.problem.finite
        return self._learner.verdict(self._ledger.state, tolerance) if judged else None

    def _message(self, index: int) -> str:
        return self._ledger.book.failures.get(index, "It returned an error code.")

    def _has_succeeded(self) -> bool:
        """In this run, or earlier at a row that a control could repeat."""
        with self._ledger.lock:
            watch = self._watch
            return (
                max(watch.successes(), default=-1) >= self._told_before or len(watch.controls()) > 0
            )

    def _fruitless_calls(self) -> int:
        """The calls of this run, as long as none has succeeded."""
        return 0 if self._has_succeeded() else len(self._ledger) - self._told_before

    def _hopeless(self) -> bool:
        return bool(self._unread) or self._fruitless_calls() >= self._learner.n_initial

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
                f"{self._message(self._told_before)}"
            )
