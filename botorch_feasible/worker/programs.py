"""The programs that one call has started, and their end."""

import os
import secrets
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

# Programs inherit this variable, so it finds those that have lost their parent, as after `cmd &`.
_MARK = "BOTORCH_FEASIBLE_CALL"
# Seconds between the request to end and the kill, in which a solver can return its licence.
_GRACE = 3.0


class Programs:
    """Those that this thread starts within the `with` block. Earlier ones are left alone."""

    def __enter__(self) -> Self:
        self._thread, self._mark = threading.get_native_id(), None
        # The environment is the whole process's, so calls on other threads cannot be marked.
        if threading.current_thread() is threading.main_thread():
            self._mark = os.environ[_MARK] = secrets.token_hex(8)
        self._earlier = set(self._children())
        return self

    def __exit__(self, *error: object) -> None:
        if self._mark:
            os.environ.pop(_MARK, None)

    def _running(self) -> list[psutil.Process]:
        roots = []
        for pid in set(self._children()) - self._earlier:
            with suppress(psutil.Error):
                roots.append(psutil.Process(pid))
        for process in psutil.process_iter() if self._mark else ():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get(_MARK) == self._mark:
                    roots.append(process)
        return roots

    def end(self) -> None:
        _end(self._running())

    def _children(self) -> list[int]:
        if self._mark:
            return [child.pid for child in psutil.Process().children()]
        # Only Linux tells which thread started a program.
        with suppress(OSError):
            return list(
                map(int, Path(f"/proc/self/task/{self._thread}/children").read_text().split())
            )
        return []


def end_session(leader: subprocess.Popen[bytes]) -> None:
    """Ends a program that was started in a session of its own, and all that it has started."""
    members = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (os.getsid(pid) if hasattr(os, "getsid") else pid) == leader.pid:
                members.append(psutil.Process(pid))
    try:
        _end(members)
    finally:  # a second Ctrl-C cuts the grace short, and a trap may have started others
        if members and hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(leader.pid, signal.SIGKILL)
        leader.poll()


def _end(roots: list[psutil.Process]) -> None:
    """Returns when they and their children have gone. It reaps none, which would hide an exit."""
    found = {}
    for root in roots:
        with suppress(psutil.Error):
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):
                    found[process] = process.create_time(), process.pid
    # The oldest first: a script whose child ends before it is told to would skip its trap.
    processes = sorted(found, key=found.__getitem__)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in filter(_alive, processes):
            with suppress(psutil.Error):
                stop(process)
        limit = time.monotonic() + _GRACE
        while any(map(_alive, processes)) and time.monotonic() < limit:
            time.sleep(0.01)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
