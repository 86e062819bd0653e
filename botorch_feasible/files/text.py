"""The bytes of a user's file, and its text."""

from pathlib import Path

import chardet

# A sheet's cells take some twenty times their file's size in memory.
MAX_BYTES = 100 * 2**20
# Unicode and the code pages of Windows. Among all that are known, a short file is often misread.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp932", "cp949", "gb18030"]


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return data


def read_text(path: Path) -> str:
    data = read_bytes(path)
    found = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise ValueError(f"{path} is not text. Is its extension right?")
    return data.decode(found, errors="replace")
