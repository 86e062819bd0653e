"""One `run`: keep the workers busy until the learner is satisfied or the budget is spent."""

from collections import deque

from torch import Tensor
from tqdm.auto import tqdm

from botorch_feasible.study.learner import Learner
from botorch_feasible.study.ledger import Ledger
from botorch_feasible.study.simulators import LocalCalls, Outcome, PooledCalls


class Campaign:
    """The loop of `Study.run`, and its progress bar."""

    def __init__(
        self, ledger: Ledger, learner: Learner, calls: LocalCalls | PooledCalls, bar: tqdm
    ) -> None:
        self._ledger, self._learner, self._calls, self._bar = ledger, learner, calls, bar
        self._told_before = len(ledger)

    def run(self, max_calls: int, batch_size: int, tolerance: float) -> str:
        """Simulate, starting with the pending rows, and return the reason for stopping."""
        pending_before = self._ledger.pending
        try:
            try:
                reason = self._simulate(max_calls, batch_size, tolerance)
            finally:
                self._calls.abandon(self._record)
        except (TypeError, ValueError):
            # Bad input, such as a simulator with the wrong outputs, leaves no new pending rows.
            pending = self._ledger.pending
            new = [not (pending_before == row).all(-1).any() for row in pending]
            self._ledger.cancel(pending[new])
            raise
        self._ledger.stop(reason, self._learner.check_note(self._ledger.state) if tolerance else {})
        return reason

    def show(self, volume: float, expected_error: float) -> None:
        failed = f", {len(self._ledger.failures)} failed" if self._ledger.failures else ""
        found = f"volume {volume:.2g}, expected error {expected_error:.1%}"
        self._bar.set_postfix_str((found if volume else "volume 0, no design found") + failed)

    def _simulate(self, max_calls: int, batch_size: int, tolerance: float) -> str:
        ledger, calls = self._ledger, self._calls
        backlog = deque(ledger.pending)
        while True:
            calls.collect(self._record, wait=False)
            room = min(batch_size, max_calls - len(ledger)) - len(calls)
            # Failures come back sooner than results, so wait for the rest before giving up.
            failing = self._fruitless_calls() >= self._learner.n_initial
            if room <= 0 or failing:
                if not calls:
                    break
                calls.collect(self._record, wait=True)
            elif backlog:
                for _ in range(min(room, len(backlog))):
                    calls.start(backlog.popleft())
            elif verdict := self._verdict(tolerance):
                if not calls:
                    return verdict
                # The calls in flight are paid for, and they may overturn the verdict.
                while calls:
                    calls.collect(self._record, wait=True)
            else:
                self._start_new(room, tolerance)
        if count := self._fruitless_calls():
            raise RuntimeError(
                f"All {count} initial calls of the simulator failed. The first:\n"
                f"{ledger.failures[self._told_before]}"
            )
        return self._verdict(tolerance) or "budget"

    def _start_new(self, q: int, tolerance: float) -> None:
        with self._ledger.lock:
            rows, notes = self._learner.propose(self._ledger.state, q, tolerance)
            self._ledger.ask(rows, notes)
        for row in rows:
            self._calls.start(row)
        # Only now, so that no worker waits for the bar.
        if not self._bar.disable and (check := self._learner.check(self._ledger.state)):
            self.show(check.volume, check.error)

    def _record(self, row: Tensor, outcome: Outcome) -> None:
        if isinstance(outcome, str):
            self._ledger.fail(row, outcome)
        else:
            self._ledger.tell(row[None], row.new_tensor([outcome]))
        self._bar.update()

    def _verdict(self, tolerance: float) -> str | None:
        return self._learner.verdict(self._ledger.state, tolerance) if tolerance > 0 else None

    def _fruitless_calls(self) -> int:
        """The calls of this run, as long as no call of the study has succeeded."""
        told = len(self._ledger)
        return told - self._told_before if len(self._ledger.failures) == told else 0
