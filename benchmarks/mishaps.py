"""The soak's simulator, which goes wrong at random and keeps a log of its own. It needs Linux."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

TIMEOUT, CODE = 0.5, -999.0
# The chance of each fault of a single call.
MISHAPS = {"bad value": 0.02, "exception": 0.02, "hang": 0.02, "hung program": 0.02}
OUTAGES = ("outage", "outage with a code")


def truth(x):
    return x[0] + x[1] ** 2


@dataclass
class Simulator:
    """A file in `folder` that has the name of an accident brings it about.

    Attributes:
        signals: whether it sets a timer of its own, which only a main thread can.
        handle: a database that only the thread that opened it can use. With one, calls are meant
            to run one at a time, and all pass their value through the same file.
    """

    folder: Path
    signals: bool = False
    handle: sqlite3.Connection | None = None

    def __call__(self, x):
        name, draw = os.urandom(8).hex(), random.SystemRandom()
        fate = draw.choices([*MISHAPS, "value"], [*MISHAPS.values(), 1 - sum(MISHAPS.values())])[0]
        fate = next((outage for outage in OUTAGES if (self.folder / outage).exists()), fate)
        with suppress(FileNotFoundError):
            (self.folder / "death").unlink()
            time.sleep(0.05)
            os._exit(1)
        self.note(name, "start", x)
        try:
            file = self.folder / ("result" if self.handle else name)
            return self._compute(x, fate, file, draw.uniform(0.02, 0.1))
        except BaseException:
            fate = fate if fate != "value" else "interrupted"
            raise
        finally:
            self.note(name, fate, x)

    def _compute(self, x, fate, file, seconds):
        value = float(truth(x))
        if self.handle:
            value = self.handle.execute("select ?", [value]).fetchone()[0]
        file.write_text(repr(value))
        if fate == "hung program":
            # It ends by itself too, since a worker that is killed leaves it running.
            loop = 'for _ in $(seq 150); do printf 7 > "$0"; sleep 0.01; done & wait'
            subprocess.run(["sh", "-c", loop, file])
        elif fate == "hang":
            for _ in range(round(200 * TIMEOUT)):
                time.sleep(0.01)
                file.write_text(repr(value))
        elif self.signals:
            rung = []
            signal.signal(signal.SIGALRM, lambda *_: rung.append(True))
            signal.setitimer(signal.ITIMER_REAL, seconds)
            while not rung:
                time.sleep(0.005)
        else:
            time.sleep(seconds)
        if fate in ("exception", "outage"):
            raise OSError(f"injected {fate}")
        return {"bad value": None, "outage with a code": CODE}.get(fate, float(file.read_text()))

    def note(self, name, event, x):
        with (self.folder / "calls").open("a") as log:
            log.write(json.dumps([name, event, x.tolist()]) + "\n")

    def events(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]
