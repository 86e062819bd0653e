"""The figure that a study is after, and its expected error, as its results came in."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from botorch_feasible import plots
from botorch_feasible.estimate.provenance import Entry
from botorch_feasible.problems import Problem
from botorch_feasible.problems.objective import Objective
from botorch_feasible.study.learner import Learner
from botorch_feasible.study.state import State
from botorch_feasible.study.stopping import Check

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The record is filled in so that about this many points span it. Each one costs a fit.
_POINTS = 12
# Calls x inputs x outputs, over all the refits of a report: more points, against its time.
_REFITTED = 5000


@dataclass(frozen=True)
class Headline:
    """What a study is after, in `words`: a set's size, or the objective of its best design."""

    words: plots.Words
    of_best: bool = False

    @classmethod
    def of(cls, problem: Problem, objective: Objective | None) -> Headline:
        if objective is not None:
            return cls(plots.Words("best objective", "still to gain", "no design is sure"), True)
        if problem.design_columns == 0:
            return cls(plots.Words("failure probability", "expected error", "no failure found"))
        return cls(plots.Words("volume", "expected error", "no design found"))

    def entry(self, check: Check) -> Entry:
        return check.calls, check.objective if self.of_best else check.volume, check.error

    def is_found(self, figure: Any) -> Any:
        return np.isfinite(figure) if self.of_best else figure > 0

    def text(self, figure: float, error: float) -> str:
        if not self.is_found(figure):
            return self.words.nothing
        name, doubt, _ = self.words
        return f"{name} {figure:.{5 if self.of_best else 2}g}, {doubt} {error:.1%}"


@dataclass(frozen=True, eq=False)
class History:
    """The entries that were `recorded` on the way to a `state`. A `learner` fills the gaps."""

    recorded: Sequence[Entry]
    headline: Headline
    learner: Learner | None
    state: State

    def completed(self, points: int = _POINTS) -> list[Entry]:
        """(calls, figure, error) before the last call: as recorded, and refitted in the gaps."""
        state, calls = self.state, len(self.state.observations)
        entries = [entry for entry in self.recorded if entry[0] < calls]
        if self.learner is None or points == 0:
            return entries
        learner = copy.copy(self.learner)  # whose cached fit stays
        step = max(1, round((calls - learner.n_initial) / points))
        known = np.array([entry[0] for entry in entries] + [calls])
        for count in range(learner.n_initial, calls, step):
            prefix = State(state.observations[:count], state.pending[:0])
            if np.abs(known - count).min() > step / 2 and (check := learner.check(prefix)):
                entries.append(self.headline.entry(check))
        return sorted(entries)

    def affordable(self) -> list[Entry]:
        """The same, with fewer refits the larger the study is."""
        calls = self.state.observations
        return self.completed(min(_POINTS, _REFITTED // (calls.X.numel() * calls.Y.shape[1])))

    def plot(
        self, earlier: Sequence[Entry], last: tuple[float, float], ax: Axes | None = None
    ) -> Figure:
        """These entries, then the figure and the error after the last call."""
        entries, headline = (
            np.array([*earlier, (len(self.state.observations), *last)]),
            self.headline,
        )
        found = headline.is_found(entries[:, 1])
        return plots.progress(entries, found, headline.words, not headline.of_best, ax)
