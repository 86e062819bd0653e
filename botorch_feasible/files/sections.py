"""The tables of a TOML file, whose keys and values are checked as they are read."""

import re
import reprlib
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from botorch_feasible.files.text import read_text
from botorch_feasible.numerics.spelling import nearest

NUMBER = int, float
_KINDS = {bool: "true or false", str: "text in quotes", list: "a list", dict: "a table in braces"}
_KINDS |= {int: "a whole number", float: "a number"}
_SYNONYMS = {"min": "low", "minimum": "low", "max": "high", "maximum": "high"}


class Section:
    """One table, whose `where` names it in messages."""

    def __init__(self, entries: dict[str, Any], where: str = "") -> None:
        self.entries, self.where = entries, where

    @classmethod
    def read(cls, path: Path) -> Section:
        text = read_text(path)
        try:
            return cls(tomllib.loads("\n".join(lines := re.split(r"\r\n?|\n", text))))
        except tomllib.TOMLDecodeError as error:
            at = re.search(r"line (\d+)", str(error))
            line = f": {lines[int(at[1]) - 1].strip()[:100]}" if at else "."
            raise ValueError(f"{path} is not valid TOML. {error}{line}") from None

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def allow(self, keys: Collection[str], what: str = "key") -> Section:
        """Itself, if it has no other keys."""
        for key in self:
            self.check(key, keys, what)
        return self

    def check(self, word: str, known: Collection[str], what: str) -> None:
        if word not in known:
            meant = own if (own := _SYNONYMS.get(word.lower(), word)) in known else word
            hint = f"the nearest is {nearest(meant, known)!r} (of: {', '.join(known)})"
            raise self.error(f"unknown {what} {word!r}; {hint if known else 'there is none'}.")

    def get(self, key: str, kinds: type | tuple[type, ...], default: Any = None) -> Any:
        return self._checked(key, self.entries[key], kinds) if key in self else default

    def need(self, key: str, kinds: type | tuple[type, ...]) -> Any:
        if key not in self:
            raise self.error(f"the key {key!r} is missing.")
        return self.get(key, kinds)

    def several(self, key: str, kinds: type | tuple[type, ...]) -> list[Any]:
        """A list, for which one value may stand."""
        given = self.entries.get(key, [])
        return [self._checked(key, v, kinds) for v in (given if type(given) is list else [given])]

    def section(self, key: str) -> Section:
        return Section(self.get(key, dict, {}), f"{self.where} {key}" if self.where else f"[{key}]")

    def error(self, text: str) -> ValueError:
        return ValueError(f"{self.where}: {text}" if self.where else text)

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """What the library refuses in the block is this table's fault."""
        try:
            yield
        except (TypeError, ValueError, ArithmeticError) as error:
            raise self.error(str(error).removeprefix(f"{self.where}: ")) from None

    def _checked(self, key: str, value: Any, kinds: type | tuple[type, ...]) -> Any:
        if type(value) not in (kinds := kinds if isinstance(kinds, tuple) else (kinds,)):
            words = [_KINDS[kind] for kind in kinds if not (kind is int and float in kinds)]
            raise self.error(f"{key} must be {' or '.join(words)}, got {reprlib.repr(value)}.")
        return value
