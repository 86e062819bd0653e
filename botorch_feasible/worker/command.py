"""`Command`: a simulator that is a program with an input deck."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from botorch_feasible.numerics.spelling import ALIKE, nearest
from botorch_feasible.worker.encoding import encoding_of
from botorch_feasible.worker.launch import launch
from botorch_feasible.worker.printout import ERRORS, OUTPUT, Printout, SetupError, failure

File = str | os.PathLike[str]

_INPUTS = "inputs.json"
_PLACEHOLDER = re.compile(r"\{\{[ \t]*([^{}\n]*?)[ \t]*\}\}")
# An argument of these kinds is only read, so all calls can share the one beside the study.
_SCRIPTS = {".bat", ".jar", ".jl", ".js", ".m", ".pl", ".ps1", ".py", ".r", ".rb", ".sh", ".tcl"}


class Command:
    """Runs a program for each call, in a new folder that is kept, and with no shell.

    Its results are the `name = value` lines that it prints, and any JSON file that it writes there.

    Args:
        argv: the program and its arguments, in which each `{{name}}` is filled in.
        templates: files that are copied to the call's folder, and filled in likewise.
        folder: where the calls' folders are made; `calls` by default.
        files: files and folders that are copied there as they are.
        results: the name or the pattern of the files to read instead, of JSON or of such lines.
        home: where relative paths start; the working directory by default.
    """

    def __init__(
        self,
        argv: Iterable[File],
        *,
        templates: Iterable[File] | File | None = None,
        folder: File | None = None,
        files: Iterable[File] | File | None = None,
        results: str | None = None,
        home: File = ".",
    ) -> None:
        if isinstance(argv, str | os.PathLike) or not (words := list(map(str, argv))):
            raise TypeError(f"A command is a list of the program and its arguments, got {argv!r}.")
        if results is not None and (Path(results).is_absolute() or ".." in Path(results).parts):
            raise ValueError(f"results must lie in the call's own folder, got {results!r}.")
        self._home, self._results = Path(home).resolve(), results
        self.folder = self._home / Path(folder or "calls").expanduser()
        self._files = self._placed(files)
        # Read once, so that an edit does not change a running study.
        self._templates = {name: _template(path) for name, path in self._placed(templates).items()}
        self.argv = [self._located(word, first=i == 0) for i, word in enumerate(words)]

    def __call__(self, /, **inputs: Any) -> Printout:
        """The numbers that the program gives for these inputs."""
        self._check_placeholders(inputs)
        texts = {name: _text(value) for name, value in inputs.items()}
        try:
            folder = self._prepared(inputs, texts)
        except OSError as error:
            raise SetupError(f"Cannot prepare a call's folder: {error}") from None
        given = set(folder.glob("*.json"))
        argv = [_filled(word, texts) for word in self.argv]
        if status := launch(argv, folder):
            ending = f"exit status {status}" if status > 0 else f"signal {-status}"
            raise failure(folder, f"{Path(argv[0]).name} ended with {ending}")
        if self._results:
            return Printout(folder, filter(Path.is_file, sorted(folder.glob(self._results))))
        written = filter(Path.is_file, sorted(set(folder.glob("*.json")) - given))
        return Printout(folder, [*written, folder / ERRORS, folder / OUTPUT])

    def check(self, names: Collection[str]) -> list[str]:
        """Raises if it cannot run here with these inputs. Returns those that it is not shown."""
        used, program = self._check_placeholders(names), self.argv[0]
        if not (self._is_brought(program) or "{{" in program or shutil.which(program)):
            raise SetupError(f"The program {program!r} was not found, or is not executable.")
        return [] if _INPUTS in self.argv else [name for name in names if name not in used]

    def __repr__(self) -> str:
        return f"Command({self.argv})"

    def _check_placeholders(self, names: Collection[str]) -> set[str]:
        """Those in use. Double braces around anything but a word or a slip are the deck's own."""
        texts = {f"The template {name}": text for name, (text, *_) in self._templates.items()}
        used = set()
        for where, text in (texts | {"The command": "\n".join(self.argv)}).items():
            for name in _PLACEHOLDER.findall(text):
                if name not in names and (name.isidentifier() or nearest(name, names, ALIKE)):
                    raise SetupError(
                        f"{where} has {{{{{name}}}}}, which is no input; the nearest is "
                        f"{nearest(name, names)!r}."
                    )
                used.add(name)
        return used

    def _prepared(self, inputs: Mapping[str, Any], texts: Mapping[str, str]) -> Path:
        folder = self.folder / f"{datetime.now():%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"
        folder.mkdir(parents=True)
        (folder / _INPUTS).write_text(json.dumps(inputs, default=lambda array: array.tolist()))
        for name in [*self._files, *self._templates]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, path in self._files.items():
            if path.is_dir():
                shutil.copytree(path, folder / name, dirs_exist_ok=True)
            else:
                shutil.copy(path, folder / name)
        for name, (text, encoding, mode) in self._templates.items():
            try:
                (folder / name).write_bytes(
                    _filled(text, texts).encode(encoding, "surrogateescape")
                )
            except UnicodeEncodeError as error:
                raise SetupError(
                    f"The template {name} is in {encoding}, which has no "
                    f"{error.object[error.start]!r}: save it as UTF-8."
                ) from None
            (folder / name).chmod(mode | 0o200)
        return folder

    def _placed(self, files: Iterable[File] | File | None) -> dict[Path, Path]:
        """Each file by its place in a call's folder: its relative path, or else its name."""
        placed: dict[Path, Path] = {}
        for file in [files] if isinstance(files, str | os.PathLike) else files or ():
            given = Path(file).expanduser()
            if not (path := self._home / given).exists():
                raise FileNotFoundError(f"The command needs {path}, which does not exist.")
            if self.folder.resolve().is_relative_to(path.resolve()):
                raise ValueError(f"{path} cannot be copied for each call: it holds their folders.")
            name = Path(given.name) if given.is_absolute() or ".." in given.parts else given
            if placed.setdefault(name, path) != path:
                raise ValueError(f"{placed[name]} and {path} would have one name in a call.")
        return placed

    def _is_brought(self, word: str) -> bool:
        return Path(word) in self._templates or any(map(Path(word).is_relative_to, self._files))

    def _located(self, word: str, first: bool) -> str:
        """The program, and a script that is not copied, as seen from a call's folder."""
        if self._is_brought(word):
            return os.path.join(".", word) if first and not os.path.dirname(word) else word
        program = first and bool(os.path.dirname(word) or not shutil.which(word))
        if program or Path(word).suffix.lower() in _SCRIPTS:
            path = self._home / os.path.expanduser(word)
            return str(path) if os.path.isfile(path) else word
        return word


def _template(path: Path) -> tuple[str, str, int]:
    """Its text, its encoding and its mode."""
    encoding = encoding_of(data := path.read_bytes()) or "utf-8"
    return data.decode(encoding, "surrogateescape"), encoding, path.stat().st_mode


def _filled(text: str, texts: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: texts.get(match[1], match[0]), text)


def _text(value: Any) -> str:
    """A number with all its digits. A curve has a line for each time, and a column per channel."""
    if np.ndim(value):
        return "\n".join(" ".join(map(str, row)) for row in np.atleast_2d(value).T.tolist())
    return str(value).lower() if isinstance(value, bool) else str(value)
