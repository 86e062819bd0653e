"""The command `init`, which needs nothing of the library."""

import json
import shlex
import sys
from importlib.resources import files
from pathlib import Path

from botorch_feasible.cli.arguments import PROGRAM


def init(target: Path) -> None:
    """Copies the starter study to this file, or into this folder. It overwrites nothing."""
    study = target if target.suffix.lower() == ".toml" else target / "study.toml"
    paths = {"study.toml": study} | {
        name: study.with_name(name) for name in ("solver.py", "beam.in")
    }
    starter = files(__package__) / "starter"
    texts = {path: (starter / name).read_text(encoding="utf-8") for name, path in paths.items()}
    python = json.dumps(sys.executable, ensure_ascii=False)
    texts[study] = texts[study].replace('"python3"', python)
    for path, text in texts.items():
        if path.exists() and (path == study or path.read_text("utf-8", "replace") != text):
            raise FileExistsError(f"{path} exists, and is left as it is. Name another folder.")
    study.parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    print(f"Wrote {', '.join(map(str, texts))}. Next: {PROGRAM} run {shlex.quote(str(study))}")
