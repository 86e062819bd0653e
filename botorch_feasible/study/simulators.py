"""Running the simulator, in this process or on an executor.

The simulator's own exceptions are caught where it runs and come back as text. So an exception that
a future raises is never the design's fault: it is a dead worker, a broken pool or a faulty set-up.
"""

import logging
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import Tensor

from botorch_feasible.study.inputs import MAX_BATCH
from botorch_feasible.study.interrupts import uninterrupted
from botorch_feasible.worker.simulation import Outcome, Simulation


class Call(NamedTuple):
    """A row, how many calls had been `told` when it started, and whether it tests for an outage."""

    row: Tensor
    told: int
    control: bool = False


Arguments = Callable[[Tensor], tuple[Any, ...]]
Recorder = Callable[[Call, Outcome], None]

# Tries of a point whose worker dies. More survive worse luck; a design that crashes costs as many.
ATTEMPTS = 3
# Seconds between looks at the futures: `wait` sleeps through a cancellation by `shutdown`.
_POLL = 1.0
# Timed-out calls that still run. They keep their places from one run to the next.
_LATE: WeakKeyDictionary[Executor, set[Future[Outcome]]] = WeakKeyDictionary()


class LocalCalls:
    """Calls made one after another in this process."""

    places, late = 1, 0

    def __init__(self, arguments: Arguments, simulation: Simulation) -> None:
        self._arguments, self._simulation = arguments, simulation
        self._next: list[Call] = []

    def __len__(self) -> int:
        return len(self._next)

    def start(self, call: Call) -> None:
        self._next.append(call)

    def collect(self, record: Recorder, wait: bool) -> None:
        """With `wait`, make the call and record it."""
        if wait:
            call = self._next.pop()
            outcome = self._simulation(*self._arguments(call.row))
            with uninterrupted():
                record(call, outcome)

    def finish(self, record: Recorder, cause: BaseException) -> None:
        self._next.clear()


class PooledCalls:
    """Calls in flight on an executor."""

    places = MAX_BATCH

    def __init__(self, arguments: Arguments, simulation: Simulation, executor: Executor) -> None:
        if not isinstance(executor, Executor):
            raise TypeError(
                "executor must be a concurrent.futures.Executor (with Dask, "
                f"client.get_executor(pure=False)), got {type(executor).__name__}."
            )
        self._arguments, self._simulation, self._executor = arguments, simulation, executor
        self._flying: dict[Future[Outcome], tuple[Call, Simulation, int]] = {}
        self._late = _LATE.setdefault(executor, set())

    def __len__(self) -> int:
        return len(self._flying)

    @property
    def late(self) -> int:
        """How many calls were recorded as timed out, and have not returned."""
        return len(self._late)

    def start(self, call: Call, attempt: int = 1) -> None:
        arguments, simulation = self._arguments(call.row), replace(self._simulation)
        try:
            with uninterrupted():
                future = self._executor.submit(simulation, *arguments)
                self._flying[future] = call, simulation, attempt
        except Exception as error:
            raise _broken(f"{type(error).__name__}: {error}") from error

    def collect(self, record: Recorder, wait: bool) -> None:
        """Record the calls that have ended; with `wait`, after a short wait for the first."""
        for future in self._ended(wait):
            if future.done() and (future.cancelled() or _worker_died(future.exception())):
                self._retry(future, record)
            else:
                self._settle(future, record)

    def finish(self, record: Recorder, cause: BaseException) -> None:
        """Withdraw the calls that have not started, and record the others as they end."""
        with uninterrupted():
            for future in [f for f in self._flying if not f.done() and self._withdraw(f)]:
                del self._flying[future]
        if running := sum(not future.done() for future in self._flying):
            message = (
                "The run ends with %r. It first waits for %d calls; Ctrl-C leaves them pending."
            )
            logging.getLogger(__name__).warning(message, cause, running)
        while self._flying:
            for future in self._ended(wait=True):
                if future.done() and (future.cancelled() or future.exception()):
                    del self._flying[future]
                    continue
                with suppress(Exception):  # the ledger keeps what it cannot write
                    self._settle(future, record)

    def _withdraw(self, future: Future[Outcome]) -> bool:
        # Dask's futures never say that they run, and cancelling one throws its result away.
        if future.running() or type(self._executor).__name__ == "ClientExecutor":
            return False
        try:
            return future.cancel()
        except NotImplementedError:
            return False

    def _ended(self, wait: bool) -> list[Future[Outcome]]:
        if wait:
            futures.wait([*self._flying, *self._late], _POLL, futures.FIRST_COMPLETED)
        self._late -= {future for future in self._late if future.done()}
        return [future for future, (_, own, _) in self._flying.items() if future.done() or own.late]

    def _settle(self, future: Future[Outcome], record: Recorder) -> None:
        with uninterrupted():
            call, simulation, _ = self._flying.pop(future)
            if not future.done():
                self._late.add(future)
                record(call, simulation.timed_out)
            else:
                record(call, future.result())

    def _retry(self, future: Future[Outcome], record: Recorder) -> None:
        call, _, attempt = self._flying.pop(future)
        if attempt < ATTEMPTS:
            self.start(call, attempt + 1)
        elif future.cancelled():
            raise _broken(f"it cancelled one call {ATTEMPTS} times")
        else:
            record(call, f"Its worker died in each of {ATTEMPTS} attempts: {future.exception()}")


def _worker_died(error: BaseException | None) -> bool:
    # By name, because Dask is optional.
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"


def _broken(cause: str) -> BrokenExecutor:
    return BrokenExecutor(
        f"The executor is broken and takes no more calls ({cause}). Every finished call is kept, "
        "and the others are pending: call run again with a new executor. If one design kills its "
        "worker every time, tell the study a NaN for that row of study.pending."
    )
