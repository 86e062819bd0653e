"""What a program leaves in its call's folder: the results, and the log that explains a failure."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from botorch_feasible.numerics.numerals import number, verdict
from botorch_feasible.numerics.spelling import places

OUTPUT, ERRORS = "stdout.log", "stderr.log"
# The lines of each log that a failure's message holds, and the characters of each.
_TAIL, _WIDTH = 8, 300
# Words may follow the value, as in ngspice's "peak = 1.2 at= 3e3".
_ASSIGNMENT = re.compile(r"([^=]+)=\s*(\S*)")


class ProgramError(RuntimeError):
    """A program's call has failed."""


class SetupError(ValueError):
    """A program cannot be called, whatever the design."""


def failure(folder: Path, cause: str) -> ProgramError:
    """With the end of the call's log."""
    tails = (deque(filter(str.strip, _lines(folder / log)), _TAIL) for log in (OUTPUT, ERRORS))
    lines = [line.rstrip()[:_WIDTH] for tail in tails for line in tail]
    log = "\n".join(["Its log ends:", *lines]) if lines else "Its log is empty."
    return ProgramError(f"{cause}, in {folder}. {log}")


class Printout(dict[str, float]):
    """The numbers in these files of a call's folder, by name. The last value of a name counts."""

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self._folder, self._faults = folder, dict[str, str]()
        for file in files:
            for name, value in self._entries(file):
                self.pop(name, None)
                self._faults.pop(name, None)
                try:
                    self[name] = _value(value)
                except ValueError as error:
                    self._faults[name] = str(error)

    def named(self, outputs: Sequence[str]) -> dict[str, float]:
        """Those of a problem, which a program may print in another letter case."""
        names = [*self._faults, *self]
        found = {name: names[own[-1]] for name, own in places(outputs, names).items()}
        for name in outputs:
            if name not in found:
                raise failure(self._folder, f"The program gave no value of {name!r}")
            if fault := self._faults.get(found[name]):
                raise failure(self._folder, f"The program's {name!r} is unreadable ({fault})")
        return {name: self[found[name]] for name in outputs}

    def _entries(self, file: Path) -> Iterable[tuple[str, Any]]:
        if file.suffix.lower() == ".json":
            try:
                content = json.loads(file.read_bytes())
            except ValueError as error:
                with (self._folder / ERRORS).open("a", encoding="utf-8") as log:
                    print(f"{file.name} is not valid JSON: {error}", file=log)
                return []
            return content.items() if isinstance(content, dict) else []
        matches = map(_ASSIGNMENT.match, _lines(file))
        return ((match[1].strip(), match[2].rstrip(",;")) for match in matches if match)


def _value(value: Any) -> float:
    if value is None:
        return float("nan")
    if isinstance(value, list) and len(value) == 1:
        return _value(value[0])
    # "failed", as ngspice prints it, means that there is no number.
    truth = verdict(text := str(value)[:_WIDTH])
    return number(text) if truth is None or text.casefold() == "failed" else truth


def _lines(file: Path) -> Iterator[str]:
    with suppress(FileNotFoundError), file.open(encoding="utf-8-sig", errors="replace") as lines:
        yield from lines
