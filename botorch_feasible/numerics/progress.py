"""A line that tells what a slow answer is doing. It is for a person, so logs never get one."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps

from tqdm.auto import tqdm

# Seconds before the line appears: a quick answer shows none.
_DELAY = 3.0

_line: ContextVar[tqdm | None] = ContextVar("line", default=None)


def shows_progress[**P, T](title: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Gives a function a line, unless its caller has one."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
            if _line.get() is not None or not _watched():
                return function(*args, **kwargs)
            form = "{desc}: {elapsed}{postfix}"
            line = tqdm(desc=title, bar_format=form, delay=_DELAY, miniters=1, leave=False)
            with line, _line.set(line):
                return function(*args, **kwargs)

        return wrapper

    return decorate


@contextmanager
def stage(words: str) -> Iterator[None]:
    """Names a part of the work on the line, if there is one. It also decorates."""
    if (line := _line.get()) is None:
        yield
        return
    outer, line.postfix = line.postfix, words
    try:
        yield
    finally:
        line.postfix = outer


def tick() -> None:
    """Lets the line redraw itself."""
    if (line := _line.get()) is not None:
        line.update()


def _watched() -> bool:
    # tqdm's own widget for notebooks ignores this variable.
    if os.environ.get("TQDM_DISABLE"):
        return False
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
