"""A titled list of facts and an optional table, as plain text or as HTML."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_COLUMNS = 96


@dataclass(frozen=True)
class Report:
    """All its strings are plain text. The first row of `table` is its header."""

    title: str
    facts: Sequence[tuple[str, str]]
    caption: str = ""
    table: Sequence[Sequence[str]] = ()

    def text(self) -> str:
        indent = max(len(label) for label, _ in self.facts) + 4
        lines = [self.title]
        for label, fact in self.facts:
            lines += _wrapped(fact, f"  {label}".ljust(indent))
        if self.table:
            widths = [max(map(len, column)) for column in zip(*self.table, strict=True)]
            lines += ["", *_wrapped(self.caption, "  ")]
            for row in self.table:
                cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
                lines.append(f"    {'   '.join(cells)}".rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        facts = [_cell("th", label) + _cell("td", fact) for label, fact in self.facts]
        parts = [f"<p><b>{escape(self.title)}</b></p>", _table(facts)]
        if self.table:
            rows = [
                "".join(_cell("td" if i else "th", cell) for cell in row)
                for i, row in enumerate(self.table)
            ]
            parts += [f"<p>{escape(self.caption)}</p>", _table(rows)]
        # These classes keep a notebook from typesetting a name that has dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _wrapped(text: str, prefix: str) -> list[str]:
    # An inequality stays on one line.
    glued = re.sub(r" ([<>]=) ", "\xa0\\1\xa0", text)
    lines = textwrap.wrap(glued, _COLUMNS - len(prefix), break_long_words=False) or [""]
    lines = [prefix + lines[0], *(" " * len(prefix) + line for line in lines[1:])]
    return [line.replace("\xa0", " ") for line in lines]


def _cell(tag: str, text: str) -> str:
    return f'<{tag} style="text-align: left">{escape(text)}</{tag}>'


def _table(rows: list[str]) -> str:
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"
