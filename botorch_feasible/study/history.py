"""The volume and the expected error that a study had as its results came in."""

from collections.abc import Sequence

import numpy as np

from botorch_feasible.study.learner import Data, Learner

# The record is filled in so that about this many points span it. Each one costs a fit.
_POINTS = 12

Entry = tuple[int, float, float]


def completed(recorded: Sequence[Entry], learner: Learner, data: Data) -> list[Entry]:
    """(calls, volume, error) before the last call: as recorded, and refitted in the gaps.

    Args:
        learner: a spare one, since this takes it back to earlier data.
    """
    calls = len(data.X)
    entries = [entry for entry in recorded if entry[0] < calls]
    step = max(1, round((calls - learner.n_initial) / _POINTS))
    known = np.array([entry[0] for entry in entries] + [calls])
    for count in range(learner.n_initial, calls, step):
        if np.abs(known - count).min() > step / 2:
            prefix = Data(data.X[:count], data.Y[:count], data.Yvar[:count], data.pending[:0])
            if (status := learner.status(prefix)) is not None:
                entries.append((count, *status))
    return sorted(entries)
