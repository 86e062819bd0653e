"""The figure that a study is after, and its expected error, as its results came in."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from botorch_feasible import plots
from botorch_feasible.problems import Problem
from botorch_feasible.problems.objective import Objective
from botorch_feasible.study.learner import Learner
from botorch_feasible.study.state import State
from botorch_feasible.study.stopping import Check

# The record is filled in so that about this many points span it. Each one costs a fit.
_POINTS = 12

Entry = tuple[int, float, float]


@dataclass(frozen=True)
class Headline:
    """What a study is after, in `words`: a set's size, or the objective of its best design."""

    words: plots.Words
    of_best: bool = False

    @classmethod
    def of(cls, problem: Problem, objective: Objective | None) -> "Headline":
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


def completed(
    recorded: Sequence[Entry], headline: Headline, learner: Learner, state: State
) -> list[Entry]:
    """(calls, figure, error) before the last call: as recorded, and refitted in the gaps."""
    learner = copy.copy(learner)  # whose cached fit stays
    calls = len(state.observations)
    entries = [entry for entry in recorded if entry[0] < calls]
    step = max(1, round((calls - learner.n_initial) / _POINTS))
    known = np.array([entry[0] for entry in entries] + [calls])
    for count in range(learner.n_initial, calls, step):
        prefix = State(state.observations[:count], state.pending[:0])
        if np.abs(known - count).min() > step / 2 and (check := learner.check(prefix)):
            entries.append(headline.entry(check))
    return sorted(entries)
