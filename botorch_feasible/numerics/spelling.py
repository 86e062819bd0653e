"""Names as people and programs spell them. Workers import this, so it needs no torch."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def folded(text: str) -> str:
    """Without letter case or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def places(names: Sequence[str], found: Sequence[str]) -> dict[str, list[int]]:
    """Where each name stands in `found`. Letter case counts only where it tells two apart."""
    exact: dict[str, list[int]] = {name: [] for name in names}
    loose: dict[str, list[int]] = {}
    for i, text in enumerate(found):
        own = exact.get(text, exact.get(text.strip()))
        (loose.setdefault(folded(text), []) if own is None else own).append(i)
    unplaced = [folded(name) for name, own in exact.items() if not own]
    for name, own in exact.items():
        if not own and unplaced.count(folded(name)) == 1:
            own += loose.get(folded(name), [])
    return {name: own for name, own in exact.items() if own}


def nearest(text: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    """The known name that is most like it, if any is alike enough."""
    names = {folded(name): name for name in known}
    return next((names[key] for key in get_close_matches(folded(text), names, 1, cutoff)), None)
