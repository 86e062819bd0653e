"""Keeping Ctrl-C out of the few steps that must happen whole."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off a Ctrl-C until the end of the block."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield  # no KeyboardInterrupt can arrive here
        return
    caught, process = [], os.getpid()

    def put_off(*arguments: Any) -> None:
        if os.getpid() == process:
            caught.append(arguments)
        else:  # a worker that was forked within the block
            handler(*arguments)

    signal.signal(signal.SIGINT, put_off)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])
