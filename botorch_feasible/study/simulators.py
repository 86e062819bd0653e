"""Running the simulator, in this process or on an executor.

The simulator's own exceptions are caught where it runs and come back as text. So an exception that
a future raises is never the design's fault: it is a dead worker, a broken pool or a faulty set-up.
"""

import math
import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from botorch_feasible.numerics.tensors import as_float64
from botorch_feasible.problems import Problem
from botorch_feasible.study.interrupts import uninterrupted

# A call's outputs, or the message of its failure.
Outcome = list[float] | str
Recorder = Callable[[Tensor, Outcome], None]

# Tries of a point whose worker dies. More survive worse luck; a design that crashes costs as many.
ATTEMPTS = 3
# Seconds between looks at the futures: `wait` sleeps through a cancellation by `shutdown`.
_POLL = 1.0


@dataclass(frozen=True)
class Simulation:
    """The user's simulator with its checks and its time limit. This is what a worker receives."""

    simulator: Callable[..., Any]
    n_outputs: int
    timeout: float | None

    def __call__(self, *arguments: Any) -> Outcome:
        if self.timeout is None:
            return self._call(arguments)
        # The clock runs on the worker, so time in a queue does not count, and the worker is
        # free again at the limit. Python cannot end a thread: the late call is left behind.
        answer: Future[Outcome] = Future()

        def work() -> None:
            try:
                answer.set_result(self._call(arguments))
            except BaseException as error:
                answer.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            return answer.result(min(self.timeout, threading.TIMEOUT_MAX))
        except TimeoutError:
            return f"Timed out: the call outlasted its time limit of {self.timeout:g} s."

    def _call(self, arguments: Sequence[Any]) -> Outcome:
        try:
            value = self.simulator(*arguments)
        except Exception:
            return traceback.format_exc().rstrip()
        if isinstance(value, list | tuple):
            value = [v.tolist() if isinstance(v, Tensor) else v for v in value]
        outputs = as_float64(value, "The simulator's result").flatten().tolist()
        if len(outputs) == 1 and not math.isfinite(outputs[0]):
            return outputs * self.n_outputs
        if len(outputs) != self.n_outputs:
            raise ValueError(
                f"The simulator must return {self.n_outputs} output(s), one for each limit of "
                f"the feasible region, but it returned {len(outputs)}."
            )
        return outputs


class LocalCalls:
    """Calls made one after another in this process."""

    def __init__(self, problem: Problem, simulation: Simulation) -> None:
        self._problem, self._simulation = problem, simulation
        self._queue: deque[Tensor] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def start(self, row: Tensor) -> None:
        self._queue.append(row)

    def collect(self, record: Recorder, wait: bool) -> None:
        """Make every call that was started, and record each as it ends."""
        while self._queue:
            row = self._queue.popleft()
            record(row, self._simulation(*self._problem.arguments(row)))

    def abandon(self, record: Recorder) -> None:
        self._queue.clear()


class PooledCalls:
    """Calls in flight on an executor."""

    def __init__(self, problem: Problem, simulation: Simulation, executor: Executor) -> None:
        if not isinstance(executor, Executor):
            raise TypeError(
                "executor must be a concurrent.futures.Executor (with Dask, "
                f"client.get_executor(pure=False)), got {type(executor).__name__}."
            )
        self._problem, self._simulation, self._executor = problem, simulation, executor
        self._flying: dict[Future[Outcome], tuple[Tensor, int]] = {}

    def __len__(self) -> int:
        return len(self._flying)

    def start(self, row: Tensor, attempt: int = 1) -> None:
        arguments = self._problem.arguments(row)
        try:
            self._flying[self._executor.submit(self._simulation, *arguments)] = row, attempt
        except Exception as error:
            raise _broken(f"{type(error).__name__}: {error}") from error

    def collect(self, record: Recorder, wait: bool) -> None:
        """Record the calls that have ended; with `wait`, after a short wait for the first."""
        if wait:
            futures.wait(self._flying, _POLL, futures.FIRST_COMPLETED)
        for future in [future for future in self._flying if future.done()]:
            if future.cancelled() or _worker_died(future.exception()):
                self._retry(future, record)
                continue
            with uninterrupted():
                row, _ = self._flying.pop(future)
                record(row, future.result())

    def abandon(self, record: Recorder) -> None:
        """Record the results that have arrived, and cancel the rest."""
        with uninterrupted():
            while self._flying:
                future = next(iter(self._flying))
                row, _ = self._flying.pop(future)
                if future.cancel() or not future.done() or future.exception() is not None:
                    continue
                # Ctrl-C reaches a simulator's subprocesses too, so a failure now proves nothing.
                if not isinstance(future.result(), str):
                    record(row, future.result())

    def _retry(self, future: Future[Outcome], record: Recorder) -> None:
        row, attempt = self._flying.pop(future)
        if attempt < ATTEMPTS:
            self.start(row, attempt + 1)
        elif future.cancelled():
            raise _broken(f"it cancelled one call {ATTEMPTS} times")
        else:
            record(row, f"Its worker died in each of {ATTEMPTS} attempts: {future.exception()}")


def _worker_died(error: BaseException | None) -> bool:
    # By name, because Dask is optional.
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"


def _broken(cause: str) -> BrokenExecutor:
    return BrokenExecutor(
        f"The executor is broken and takes no more calls ({cause}). Every finished call is kept, "
        "and the others are pending: call run again with a new executor. If one design kills its "
        "worker every time, tell the study a NaN for that row of study.pending."
    )
