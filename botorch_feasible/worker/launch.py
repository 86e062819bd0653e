"""Running one program to its end, in a process group that nothing outlives."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from botorch_feasible.worker.printout import ERRORS, OUTPUT, SetupError
from botorch_feasible.worker.programs import end_session

# Seconds between looks for a Ctrl-C, which Python raises on the main thread alone.
_POLL = 0.1
# The processes that a Ctrl-C is ending: this one, or in a fork its parent.
_INTERRUPTED: set[int] = set()


def launch(argv: Sequence[str], folder: Path) -> int:
    """The exit status of the program, run in that folder with its logs there."""
    with (folder / OUTPUT).open("wb") as output, (folder / ERRORS).open("wb") as errors:
        try:
            program = subprocess.Popen(
                argv,
                cwd=folder,
                env=os.environ | {"PWD": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise SetupError(f"Cannot start {argv[0]!r}: {error.strerror}.") from None
    try:
        while os.getpid() not in _INTERRUPTED:
            with suppress(subprocess.TimeoutExpired):
                return program.wait(_POLL)
        raise KeyboardInterrupt
    finally:
        end_session(program)


@contextmanager
def sharing_interrupts() -> Iterator[None]:
    """Within the block, a Ctrl-C also ends the programs that other threads have launched."""
    handler, process = signal.getsignal(signal.SIGINT), os.getpid()
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def share(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except KeyboardInterrupt:
            _INTERRUPTED.add(process)
            raise

    signal.signal(signal.SIGINT, share)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is share:
            signal.signal(signal.SIGINT, handler)
        _INTERRUPTED.discard(process)
