"""The blocks of a page. Every string that comes in is plain text, unless it is typed `Html`."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING, NewType

from botorch_feasible import plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Html = NewType("Html", str)
NOTHING = Html("")

# The browser itself then refuses any script, and anything from outside the file.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# A log's colour codes, and the control characters that HTML has no place for.
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# A cell of up to so many characters is kept on one line.
_SHORT = 14


def document(title: str, sections: Iterable[Html]) -> str:
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    body = "\n".join(filter(None, sections))
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{_text('title', title)}\n<style>\n{style}</style>\n</head>\n"
        f"<body>\n{_text('h1', title)}\n{body}\n</body>\n</html>\n"
    )


def section(heading: str, *blocks: Html) -> Html:
    return _element("section", "\n".join([_text("h2", heading), *filter(None, blocks)]))


def subheading(text: str) -> Html:
    return _text("h3", text)


def paragraph(text: str, kind: str = "") -> Html:
    return _text("p", text, kind) if text else NOTHING


def notice(kind: str, lead: str, text: str) -> Html:
    """Of the kind "warning", "remark" or "passed"."""
    return _element("p", f"{_text('strong', lead)} {_escaped(text)}", f"notice {kind}")


def facts(pairs: Iterable[tuple[str, str]]) -> Html:
    entries = "".join(_text("dt", label) + _text("dd", fact) for label, fact in pairs)
    return _element("dl", entries) if entries else NOTHING


def table(rows: Sequence[Sequence[str]], kinds: Sequence[str] = (), kind: str = "") -> Html:
    """The first row is its header, and `kinds` style the others. An empty column is left out."""
    header, *body = rows
    kept = [j for j in range(len(header)) if any(row[j] for row in body)]
    head = _element("tr", "".join(_cell("th", header[j]) for j in kept))
    lines = (
        _element("tr", "".join(_cell("td", row[j]) for j in kept), own)
        for row, own in zip(body, kinds or [""] * len(body), strict=True)
    )
    parts = _element("thead", head) + _element("tbody", "\n".join(lines))
    return _element("div", _element("table", parts), f"table {kind}".strip()) if body else NOTHING


def bars(shares: Mapping[str, float]) -> Html:
    rows = (
        _text("span", name) + _text("span", f"{share:.0%}") + _bar(share)
        for name, share in shares.items()
    )
    return _element("div", "\n".join(rows), "bars")


def picture(draw: Callable[[], Figure], name: str, caption: str) -> Html:
    data = base64.b64encode(plots.as_png(draw)).decode()
    image = f'<img alt="{_escaped(name)}" src="data:image/png;base64,{data}">'
    return _element("figure", image + _text("figcaption", caption))


def _bar(share: float) -> str:
    return f'<span><i style="width: {max(share, 0):.1%}"></i></span>'


def _cell(tag: str, text: str) -> Html:
    return _text(tag, text, "long" * (len(text) > _SHORT))


def _text(tag: str, text: str, kind: str = "") -> Html:
    return _element(tag, _escaped(text), kind)


def _escaped(text: str) -> str:
    return escape(_CONTROLS.sub("", text))


def _element(tag: str, inner: str, kind: str = "") -> Html:
    return Html(f'<{tag} class="{kind}">{inner}</{tag}>' if kind else f"<{tag}>{inner}</{tag}>")
