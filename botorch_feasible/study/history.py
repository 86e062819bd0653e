"""The volume and the expected error that a study had as its results came in."""

import copy
from collections.abc import Sequence

import numpy as np

from botorch_feasible.study.learner import Learner
from botorch_feasible.study.state import State

# The record is filled in so that about this many points span it. Each one costs a fit.
_POINTS = 12

Entry = tuple[int, float, float]


def completed(recorded: Sequence[Entry], learner: Learner, state: State) -> list[Entry]:
    """(calls, volume, error) before the last call: as recorded, and refitted in the gaps."""
    learner = copy.copy(learner)  # whose cached fit stays
    calls = len(state.observations)
    entries = [entry for entry in recorded if entry[0] < calls]
    step = max(1, round((calls - learner.n_initial) / _POINTS))
    known = np.array([entry[0] for entry in entries] + [calls])
    for count in range(learner.n_initial, calls, step):
        prefix = State(state.observations[:count], state.pending[:0])
        if np.abs(known - count).min() > step / 2 and (check := learner.check(prefix)):
            entries.append(check[:3])
    return sorted(entries)
