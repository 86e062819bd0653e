"""Small problems, and a learner without a model, for tests of a study's bookkeeping."""

from types import SimpleNamespace

import numpy as np
import torch

from botorch_feasible.problems import FeasibleSet, below
from botorch_feasible.study.stopping import Check

BOUNDS = {"a": (-1.0, 1.0), "b": (100.0, 300.0)}
# Seconds after which a test gives up on an event that a correct study brings about at once.
PATIENCE = 60


def one_output(limit=0.5):
    return FeasibleSet(BOUNDS, below(limit))


def two_outputs():
    return FeasibleSet(BOUNDS, below([0.5, 2.0]))


def bowl(x):
    return x[0] ** 2 + (x[1] / 100 - 2) ** 2


def outputs(X):
    return torch.stack([bowl(x) for x in X])[:, None]


def distinct(X):
    return len(X.unique(dim=0)) == len(X)


class RandomLearner:
    """Proposes uniform designs, and remembers how many. It never stops a run."""

    methods = ()

    def __init__(self, problem, strategy, surrogate, n_initial, device, codes, plateaus, goal=None):
        self.problem, self.n_initial, self.objective = problem, n_initial or 4, goal

    def settings(self):
        return {"model": "none", "set": "any"}

    def propose(self, state, q, tolerance):
        proposed = state.memory.get("proposed", 0)
        low, high = self.problem.input_bounds
        unit = np.random.default_rng([self.seed, proposed]).random((q, len(low)))
        rows = self.problem.decode(low + (high - low) * torch.from_numpy(unit))
        return rows, [{"memory": {"proposed": proposed + q}}] * q

    def crashed(self, state):
        return state.observations.crashed

    def verdict(self, state, tolerance):
        return None

    def check(self, state):
        return Check(len(state.observations), 0.25, 0.5, 0.0)

    def check_note(self, state):
        return {}

    def detached(self):
        return None

    def estimate(self, state, output=None, stop_reason=None, provenance=None):
        return SimpleNamespace(
            volume=0.125, headline=(0.125, 0.01), data=state.observations, reason=stop_reason
        )
