"""The bytes of a user's file, and its text."""

from pathlib import Path

from botorch_feasible.worker.encoding import encoding_of

# A sheet's cells take some twenty times their file's size in memory.
MAX_BYTES = 100 * 2**20


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return data


def read_text(path: Path) -> str:
    data = read_bytes(path)
    if (found := encoding_of(data)) is None:
        raise ValueError(f"{path} is not text. Is its extension right?")
    return data.decode(found, errors="replace")
