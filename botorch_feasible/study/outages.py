"""Telling an outage, in which calls fail wherever they are, from designs that fail.

When more calls fail in a row than the study's rate of failures explains, a *control* repeats one
that succeeded. If it succeeds again, the designs were at fault. If several fail, they were not.
"""

from collections.abc import Callable

from torch import Tensor

from botorch_feasible.study.book import Book
from botorch_feasible.study.simulators import Call

# A streak of at least so many failures, and so unlikely, earns a control, which costs a call.
_STREAK, _UNLIKELY = 3, 1e-2
# Only one so unlikely earns it when the budget is spent.
_BEYOND_BUDGET = 1e-3
# So many failed controls, and so unlikely, prove an outage. Fewer mistake a flaky cluster for one.
_CONTROLS, _PROOF = (2, 8), 1e-3


class Watch:
    """Follows one run. `failed()` tells which of the calls of `book()` did, error codes included.

    Attributes:
        misses: the controls that have failed since the last one that succeeded.
        testing: whether a control is in flight.
    """

    def __init__(self, book: Callable[[], Book], failed: Callable[[], Tensor]) -> None:
        self._book, self._failed = book, failed
        self._started: dict[int, int] = {}
        self.misses, self.testing = 0, False
        self._rate, self._cleared = 0.0, 0

    def note(self, call: Call, index: int) -> None:
        """That this call has ended, and has that index."""
        self._started[index] = call.told
        if call.control:
            self.misses, self.testing = self.misses + 1 if self._failed()[index] else 0, False

    def control(self, spare: bool) -> Tensor | None:
        """The row to repeat now, if any; `spare` is whether the budget has room."""
        if self.testing:
            return None
        if not self.misses:
            told, failed = self._book().told, self._failed().tolist()
            calls = len(failed)
            while calls and failed[calls - 1] and told[calls - 1].asked:
                calls -= 1
            streak, self._rate = len(failed) - calls, (sum(failed[:calls]) + 1) / (calls + 2)
            if streak < _STREAK or self._rate**streak > (_UNLIKELY if spare else _BEYOND_BUDGET):
                return None
            # A slow call that succeeds late may have started before the outage did.
            self._cleared = max((self._started.get(i, i) for i in self.successes()), default=0)
        if not len(rows := self.controls()):
            self.misses = 0
            return None
        return rows[-1 - self.misses % len(rows)]

    @property
    def proved(self) -> bool:
        least, most = _CONTROLS
        return self.misses >= most or (self.misses >= least and self._rate**self.misses < _PROOF)

    def victims(self) -> list[int]:
        """The calls that have failed since the last success started."""
        return self.failures(self._cleared)

    def failures(self, since: int) -> list[int]:
        """The calls that were asked for and have failed, from this index on."""
        failed, told = self._failed().nonzero()[:, 0].tolist(), self._book().told
        return [i for i in failed if i >= since and told[i].asked]

    def successes(self) -> list[int]:
        good = self._book().observations.answered & ~self._failed()
        return good.nonzero()[:, 0].tolist()

    def controls(self) -> Tensor:
        """The rows that have succeeded, and may be simulated again."""
        rows = self._book().rows[self.successes()]
        return rows[self._book().permits(rows)]
