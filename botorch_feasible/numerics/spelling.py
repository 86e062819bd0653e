"""Names as people and programs spell them. Workers import this, so it needs no torch."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

# A name that is so like a known one is taken for a slip.
ALIKE = 0.75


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
    """The first known name that is most like it, if any is alike enough."""
    ratios = {name: SequenceMatcher(None, folded(name), folded(text)).ratio() for name in known}
    alike = (name for name, ratio in ratios.items() if ratio >= cutoff)
    return max(alike, key=ratios.__getitem__, default=None)
