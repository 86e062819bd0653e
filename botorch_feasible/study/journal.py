"""The journal: a header, then one line of JSON per event, on disk before the study goes on.

Reading takes no lock and changes nothing, so a running study can be looked at. Writing takes the
operating system's lock on a file beside the journal, which ends with the process that holds it.
"""

import json
import logging
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import as_count, as_points
from botorch_feasible.problems import Problem

Record = dict[str, Any]

FORMAT = "botorch_feasible journal"
VERSION = 2
_OPENING = json.dumps({"format": FORMAT})[:-1].encode()

# Seconds to wait for the lock: enough for another process's `tell`, and still a quick refusal.
_LOCK_WAIT = 3.0


class Journal:
    """One journal file, for one problem's inputs and outputs."""

    def __init__(self, path: str | os.PathLike[str], problem: Problem) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must be the name of a file, got {path!r}.")
        # Absolute, because simulators change the working directory.
        self.path = Path(path).expanduser().resolve()
        if self.path.is_dir():
            raise ValueError(f"path must be the name of a file, but {self.path} is a folder.")
        self._names = {"inputs": list(problem.row_names), "outputs": list(problem.output_names)}
        self._choices = {j: (problem.names[j], own) for j, own in problem.space.choices.items()}
        self._stamp: tuple[int, ...] | None = None
        self._length = 0  # records read or written
        self._torn: int | None = None  # where an unfinished line starts
        self.seed: int | None = None  # the header's; None while there is no header

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(f"{self.path}.lock", timeout=_LOCK_WAIT).acquire()
        except Timeout:
            raise RuntimeError(
                f"The journal {self.path} is locked: another study is running on it. "
                "It can be read meanwhile, but not written. If none is running, the file system "
                f"lacks locks and a killed one has left {self.path}.lock: delete that file."
            ) from None
        with held:
            yield

    @property
    def changed(self) -> bool:
        """Whether the file differs from what this object last read or wrote."""
        return self._stamp != self._current_stamp()

    def replay(self, apply: Callable[[Record], None]) -> list[Record]:
        """Pass each whole line to `apply`, the header as settings; and give those that are new."""
        stamp = self._current_stamp()
        lines = self.path.read_bytes().splitlines(keepends=True) if stamp else []
        seed, torn, records = None, None, []
        if lines and _is_torn(lines[-1], first=not b"".join(lines[:-1]).strip()):
            lines.pop()
            torn = sum(map(len, lines))
        numbered = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
        if len(numbered) < self._length:
            raise RuntimeError(
                f"The journal {self.path} has lost lines that this study holds: it was moved, "
                "deleted or replaced. Put it back, or tell study.X and study.Y to a study with a "
                "new path."
            )
        for number, line in numbered:
            try:
                record = json.loads(line)
                if seed is None:
                    seed, record = self._check_header(record), record | {"event": "settings"}
                if isinstance(record, dict) and record.get("event") == "settings":
                    _check_version(record["version"])
                apply(record := self._with_indices(record))
                records.append(record)
            except (ValueError, TypeError, KeyError, OverflowError) as error:
                raise ValueError(
                    f"Cannot resume from {self.path}, line {number}: {_describe(error)}. "
                    "The file was left as it is."
                ) from None
        if torn is not None and torn != self._torn:
            message = (
                "The last line of %s is unfinished, and does not count. A write moves it to %s."
            )
            logging.getLogger(__name__).warning(message, self.path, f"{self.path.name}.torn")
        new, self._length = records[self._length :], len(records)
        self.seed, self._torn, self._stamp = seed, torn, stamp
        return new

    def start(self, seed: int, settings: Record) -> None:
        """Write the header of a new journal."""
        self.path.touch()
        self.append([{"format": FORMAT, **settings, **self._names, "seed": seed}])
        self.seed = seed
        self._sync_folder()

    def append(self, records: Sequence[Record]) -> list[Record]:
        """Write lines through to the disk, and give them as read back. The caller has the lock."""
        lines = [self.line(record) + "\n" for record in records]
        if self._torn is not None:
            self._set_aside(self._torn)
        _append(self.path, "".join(lines).encode())
        self._stamp = self._current_stamp()
        self._length += len(records)
        return [self._with_indices(json.loads(line)) for line in lines]

    def line(self, record: Record) -> str:
        """A label stands as its text, so that a journal outlasts a change of their order."""
        if self._choices and "x" in record:
            texts = {j: str(own.given(record["x"][j])) for j, (_, own) in self._choices.items()}
            record = record | {"x": [texts.get(j, value) for j, value in enumerate(record["x"])]}
        return json.dumps(record)

    def _with_indices(self, record: Any) -> Any:
        if isinstance(record, dict) and isinstance(x := record.get("x"), list):
            for j, (name, choice) in self._choices.items():
                x[j : j + 1] = [float(choice.index(label, repr(name))) for label in x[j : j + 1]]
        return record

    def _set_aside(self, start: int) -> None:
        (aside := Path(f"{self.path}.torn")).touch()
        _append(aside, self.path.read_bytes()[start:] + b"\n")
        self._sync_folder()
        os.truncate(self.path, start)
        self._torn = None

    def _sync_folder(self) -> None:
        """Without this, a power cut can lose a new file whole. Not every system allows it."""
        with suppress(OSError):
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _current_stamp(self) -> tuple[int, ...] | None:
        # NFS answers `stat` from a cache, and asks its server when a file is opened.
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            status = os.fstat(file.fileno())
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    def _check_header(self, header: Any) -> int:
        """The seed, if this is the header of a journal of the same inputs and outputs."""
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise ValueError(f"this is not the header of a {FORMAT}.")
        _check_version(header["version"])
        for kind, names in self._names.items():
            stored = header[kind]
            if header["version"] == 1 and len(stored) == len(names):
                # It dropped the names of a table of scenarios or of limits, and numbered them.
                pairs = zip(stored, names, strict=True)
                numbered = {old for old in stored if re.fullmatch(r"[sy]\d+", old)} - set(names)
                stored = [new if old in numbered else old for old, new in pairs]
            if stored != names:
                raise ValueError(_difference(kind, header[kind], names))
        return as_count(header["seed"], "seed", least=0)


def vector(record: Record, field: str, width: int, gaps: bool = False) -> Tensor:
    """A field that holds so many finite numbers; with `gaps`, a null is NaN."""
    given = record[field]
    nulls = [value is None for value in given] if gaps and isinstance(given, list) else []
    values = as_points([v or 0 for v in given] if any(nulls) else given, field, width, CPU)
    if values.ndim != 1:
        raise ValueError(f"{field} must be a flat list of {width} numbers.")
    return values.masked_fill(values.new_tensor(nulls).bool(), math.nan) if any(nulls) else values


def _check_version(version: Any) -> None:
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"it has format version {version!r}, and this release reads 1 to {VERSION}."
        )


def _append(path: Path, text: bytes) -> None:
    """Adds it on a line of its own, to a file that exists: all of it or, if possible, none."""
    with path.open("r+b", buffering=0) as file:
        end = file.seek(0, os.SEEK_END)
        file.seek(max(end - 1, 0))
        text = text if file.read(1) in (b"", b"\n") else b"\n" + text
        try:
            while text:
                text = text[file.write(text) :]
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(end)
            raise


def _is_torn(line: bytes, first: bool) -> bool:
    """Whether a file's last line is what a crash leaves of a record: an object that stays open."""
    line = line.rstrip(b"\0")  # blocks that were never written
    if line.endswith((b"\n", b"\r")):
        return False
    if first and not (line.startswith(_OPENING) or _OPENING.startswith(line)):
        return False  # some other file, which must not be changed
    bare = re.sub(rb'"(\\.|[^"\\])*("|\\?$)', b"", line)
    return not line or (line.startswith(b"{") and bare.count(b"{") > bare.count(b"}"))


def _describe(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return "it is not valid JSON in UTF-8"
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    return str(error).rstrip(".")


def _difference(kind: str, journal: list[str], problem: list[str]) -> str:
    """How two lists of names differ, in a sentence, though they may be thousands long."""
    parts = []
    for owner, names, others in (("journal", journal, problem), ("problem", problem, journal)):
        known = set(others)
        if own := [repr(name) for name in names if name not in known]:
            more = f" and {len(own) - 8} more" if len(own) > 8 else ""
            parts.append(f"only the {owner} has {', '.join(own[:8])}{more}")
    if not parts:
        moved = next((a for a, b in zip(journal, problem, strict=False) if a != b), None)
        parts.append(f"their order differs, first at the journal's {moved!r}")
    return (
        f"it is for other {kind} ({len(journal)} in the journal, {len(problem)} in the problem): "
        f"{'; '.join(parts)}."
    )
