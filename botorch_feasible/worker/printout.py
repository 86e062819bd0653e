"""What a program leaves in its call's folder: the results, and the log that explains a failure."""

import json
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from botorch_feasible.numerics.numerals import number, verdict
from botorch_feasible.numerics.spelling import folded, places

OUTPUT, ERRORS = "stdout.log", "stderr.log"
# The lines of each log that a failure's message holds, and the characters of each.
_TAIL, _WIDTH = 8, 300
# Words may follow the value, as in ngspice's "peak = 1.2 at= 3e3", and so may another assignment.
_ASSIGNMENT = re.compile(r"([^=]+)=\s*((?:(?![,;][^\W\d])\S)*)")
# The rest of a number that a space has split, as in 1 234.5 or 1.5 E+03; but 1/s is a unit.
_REST = re.compile(r"(?<=[\d.])\s+(\d(?!/)|[edq] ?[+-]? ?\d+\b(?!\s*=)|[x*\xd7] ?10)\S*", re.I)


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
        self._folder, self._given = folder, dict[str, Any]()
        for file in files:
            for name, value in self._entries(file):
                self._given.pop(name, None)
                self._given[name] = value
        for name, value in self._given.items():
            with suppress(ValueError):
                self[name] = _value(value)

    def named(self, outputs: Sequence[str], verdicts: Collection[str] = ()) -> dict[str, float]:
        """Those of a problem, in any letter case. Only `verdicts` may be words such as "yes"."""
        names, values = list(self._given), {}
        keys, exact = list(map(folded, outputs)), places(outputs, names)
        last = {folded(name): i for i, name in enumerate(names)}
        for name, key in zip(outputs, keys, strict=True):
            place = last.get(key) if keys.count(key) == 1 else exact.get(name, [None])[-1]
            if place is None:
                raise failure(self._folder, f"The program gave no value of {name!r}")
            try:
                values[name] = _value(self._given[names[place]], name in verdicts)
            except ValueError as error:
                cause = f"The program's {name!r} is unreadable ({error})"
                raise failure(self._folder, cause) from None
        return values

    def _entries(self, file: Path) -> Iterable[tuple[str, Any]]:
        if file.suffix.lower() == ".json":
            try:
                content = json.loads(file.read_bytes())
            except ValueError as error:
                with (self._folder / ERRORS).open("a", encoding="utf-8") as log:
                    print(f"{file.name} is not valid JSON: {error}", file=log)
                return []
            return content.items() if isinstance(content, dict) else []
        return (entry for line in _lines(file) for entry in _assignments(line))


def _assignments(line: str) -> Iterator[tuple[str, str]]:
    start = 0
    while match := _ASSIGNMENT.match(line, start):
        name = re.split(r"^[,;]|[,;]\s", match[1])[-1] if start else match[1]
        start = (_REST.match(line, match.end()) or match).end()
        yield name.strip(), line[match.start(2) : start].rstrip(",;")


def _value(value: Any, words: bool = False) -> float:
    if value is None or isinstance(value, bool):
        return float("nan" if value is None else value)
    if isinstance(value, list) and len(value) == 1:
        return _value(value[0], words)
    text = str(value)[:_WIDTH]
    # "failed", as ngspice prints it, means that there is no number.
    if words and text.casefold() != "failed" and (truth := verdict(text)) is not None:
        return truth
    if _REST.search(text):
        raise ValueError(f"{text!r} is several numbers, or one with a space in it")
    return number(text)


def _lines(file: Path) -> Iterator[str]:
    with suppress(FileNotFoundError), file.open(encoding="utf-8-sig", errors="replace") as lines:
        yield from lines
