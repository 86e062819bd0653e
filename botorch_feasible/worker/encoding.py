"""The encoding of a user's file."""

import chardet

# Unicode and the code pages of Windows. Among all that are known, a short file is often misread.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp932", "cp949", "gb18030"]


def encoding_of(data: bytes) -> str | None:
    """None if it is not text. ASCII counts as UTF-8, in which anything can be added to it."""
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    return "utf-8" if found == "ascii" else found
