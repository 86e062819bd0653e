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
    """

    def __init__(self, book: Callable[[], Book], failed: Callable[[], Tensor]) -> None:
        self._book, self._failed = book, failed
        self._started: dict[int, int] = {}
        self._testing, self._ended, self._rate = False, -1, 0.0
        self.misses, self._cleared = 0, 0

    def begin(self) -> None:
        """That a control has started."""
        self._testing = True

    def note(self, call: Call, index: int) -> None:
        """That this call has ended, and has that index."""
        self._started[index] = call.told
        if call.control:
            self._ended = index

    def control(self, spare: bool) -> Tensor | None:
        """The row to repeat now, if any; `spare` is whether the budget has room."""
        book, failed = self._book(), self._failed().tolist()
        if self._ended >= 0:
            self.misses = self.misses + 1 if failed[self._ended] else 0
            self._testing, self._ended = False, -1
        if self._testing or self.proved:
            return None
        if not self.misses:
            calls = len(failed)
            while calls and failed[calls - 1] and book.told[calls - 1].asked:
                calls -= 1
            streak, self._rate = len(failed) - calls, (sum(failed[:calls]) + 1) / (calls + 2)
            if streak < _STREAK or self._rate**streak > (_UNLIKELY if spare else _BEYOND_BUDGET):
                return None
            # A slow call that succeeds late may have started before the outage did.
            self._cleared = max((self._started.get(i, i) for i in self._successes()), default=0)
        rows = book.rows[self._successes()]
        if not len(rows := rows[book.permits(rows)]):
            self.misses = 0
            return None
        return rows[-1 - self.misses % len(rows)]

    @property
    def proved(self) -> bool:
        least, most = _CONTROLS
        return self.misses >= most or (self.misses >= least and self._rate**self.misses < _PROOF)

    def victims(self) -> list[int]:
        """The calls that have failed since the last success started."""
        failed, told = self._failed().nonzero()[:, 0].tolist(), self._book().told
        return [i for i in failed if i >= self._cleared and told[i].asked]

    def _successes(self) -> list[int]:
        good = self._book().observations.answered & ~self._failed()
        return good.nonzero()[:, 0].tolist()
