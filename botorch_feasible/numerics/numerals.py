"""Numbers as people, spreadsheets and solvers write them. Workers import this, so no torch."""

import re
from collections.abc import Iterable

# Fortran writes D for E, and drops the letter before an exponent of three digits.
_NUMERAL = re.compile(r"([+-]?)([\d.,' ]*\d[.,]?)(?:[edq]([+-]?\d+)|([+-]\d{3}))?", re.IGNORECASE)
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_PLAIN = str.maketrans("\u2212\uff0d\uff0e\u2019\xa0\u202f\u2009", "--.'   ")
_WORDS = dict.fromkeys(("true", "yes", "pass", "passed", "ok"), 1.0)
_WORDS |= dict.fromkeys(("false", "no", "fail", "failed"), 0.0)


def verdict(text: str) -> float | None:
    """1 or 0, if this is a word for true or false."""
    return _WORDS.get(text.strip().casefold())


def number(text: str, decimal: str = ".") -> float:
    """Its value, with either decimal mark.

    Args:
        decimal: the mark that is surely decimal where, as in 1,234, it could also part thousands.
    """
    if _NOT_FINITE.fullmatch(text.strip()):
        return float(text)
    readings = _readings(text)
    if not readings:
        raise ValueError(f"{text!r} is not a number")
    if len(values := set(readings.values())) == 1:
        return values.pop()
    if (mark := "," if "," in text else ".") in decimal:
        return readings[mark]
    raise ValueError(
        f"{text!r} could be {min(values):g} or {max(values):g}: write it with no mark for "
        "thousands, or with a further decimal"
    )


def decimal_marks(texts: Iterable[str]) -> str:
    """Those that these numbers show to be decimal."""
    shown = (_readings(text) for text in texts if "," in text or "." in text)
    return "".join({mark for readings in shown if len(readings) == 1 for mark in readings})


def _readings(text: str) -> dict[str, float]:
    """By each decimal mark with which it is a number."""
    if not (match := _NUMERAL.fullmatch(text.translate(_PLAIN).strip())):
        return {}
    if match[4] and "." not in match[2]:
        return {}
    sign, digits, exponent, readings = match[1], match[2], match[3] or match[4], {}
    for mark, other in (".,", ",."):
        whole, _, part = digits.partition(mark)
        grouped = not exponent and re.fullmatch(rf"[1-9]\d?\d?([{other}' ]\d{{3}})+", whole)
        if (grouped or re.fullmatch(r"\d*", whole)) and re.fullmatch(r"\d*", part):
            whole = re.sub(r"\D", "", whole)
            readings[mark] = float(f"{sign}{whole}.{part}e{exponent or 0}")
    return readings
