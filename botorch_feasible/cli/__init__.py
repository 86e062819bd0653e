"""The command `botorch-feasible`. It loads the library only once its arguments are read."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from botorch_feasible.cli.arguments import PROGRAM, parser
from botorch_feasible.cli.init import init

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    options = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", str(message))
            if options.command == "init":
                init(options.file)
            else:
                getattr(import_module(f"{__name__}.commands"), options.command)(options)
            sys.stdout.flush()
    except KeyboardInterrupt:
        _say("interrupted", "finished calls are kept, and the others stay pending.")
        return 130
    except BrokenPipeError:  # as after `| head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if options.traceback:
            raise
        _say("error", _describe(error))
        return 1
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    foreseen = isinstance(error, OSError | RuntimeError | TypeError | ValueError)
    return str(error) if foreseen else f"{type(error).__name__}: {error}"


def _say(kind: str, text: str) -> None:
    """On one line, with only the end of a log. Results that no journal holds follow in full."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    records = [line for line in lines if line.startswith('{"event": ')]
    lines = [line for line in lines if line not in records]
    log = next((i + 1 for i, line in enumerate(lines) if line.endswith("log ends:")), len(lines))
    summary = " ".join(lines[:log] + lines[log:][-1:])
    print(f"{PROGRAM}: {kind}: {summary}", *records, sep="\n", file=sys.stderr)
