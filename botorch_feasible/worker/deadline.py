"""A time limit on a call that runs where it would without one: on the caller's own thread.

A second thread watches the clock. At the limit it ends the programs that the call has started, and
interrupts the call if that is on a main thread, the only one that Python's signals reach.
"""

import signal
import threading
import traceback
from collections.abc import Callable
from types import FrameType

from botorch_feasible.worker.programs import Programs

# Not SIGALRM, which simulators use themselves; and a stray one of these does nothing.
_SIGNAL = getattr(signal, "SIGURG", 0)
# Seconds for a call to clean up, before it is interrupted again.
_AGAIN = 5.0


class Overdue(BaseException):
    """Raised inside a late call. Like Ctrl-C, it passes through `except Exception`."""


class Deadline:
    """For one call by this thread. Any other can see whether it is `late`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = min(seconds, threading.TIMEOUT_MAX)
        self._thread, self._returned, self.late = threading.get_ident(), threading.Event(), False
        self._swept = threading.Event()
        self._interrupts = bool(_SIGNAL) and threading.current_thread() is threading.main_thread()

    def run[Value](self, call: Callable[[], Value]) -> Value | None:
        """Its value, or None if it was late. Either way, the call and its programs have ended."""
        before = signal.signal(_SIGNAL, self._interrupt) if self._interrupts else None
        with Programs() as programs:
            watch = threading.Thread(target=self._watch, args=[programs], daemon=True)
            watch.start()
            try:
                value = _interruptible(call)
            except Overdue:
                value = None
            finally:
                self._returned.set()
                watch.join()
                if self._interrupts:
                    signal.signal(_SIGNAL, before or signal.SIG_DFL)
            if self.late:
                programs.end()
        # Once its programs were ended, a call's value may be that of a stale file.
        return None if self.late else value

    def _watch(self, programs: Programs) -> None:
        wait = self._seconds
        while not self._returned.wait(wait):
            self.late, wait = True, _AGAIN
            self._swept.clear()
            if self._interrupts:
                signal.pthread_kill(self._thread, _SIGNAL)
            try:
                programs.end()
            finally:
                self._swept.set()

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        inside = any(f.f_code is _interruptible.__code__ for f, _ in traceback.walk_stack(frame))
        if self.late and inside:
            # Interrupted sooner, `subprocess.run` would kill its child with no time to clean up.
            self._swept.wait()
            raise Overdue


def _interruptible[Value](call: Callable[[], Value]) -> Value:
    """A signal that comes when this frame has gone is too late, and is let pass."""
    return call()
