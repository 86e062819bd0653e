"""Small problems, and a learner without a model, for tests of a study's bookkeeping."""

from types import SimpleNamespace

import numpy as np
import torch

from botorch_feasible.problems import FeasibleSet, below

BOUNDS = {"a": (-1.0, 1.0), "b": (100.0, 300.0)}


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

    def __init__(self, problem, strategy, n_initial, seed, device, surrogate):
        self.problem, self.seed = problem, seed
        self.n_initial = n_initial or 4
        self.memory = {"proposed": 0}

    def restore(self, memory):
        self.memory = memory

    def propose(self, data, q):
        proposed = self.memory.get("proposed", 0)
        self.memory = {"proposed": proposed + q}
        low, high = self.problem.input_bounds
        unit = np.random.default_rng([self.seed, proposed]).random((q, len(low)))
        return self.problem.decode(low + (high - low) * torch.from_numpy(unit))

    def verdict(self, data, tolerance):
        return None

    def status(self, data):
        return 0.25, 0.5

    def estimate(self, data, output=None, stop_reason=None):
        return SimpleNamespace(volume=0.125, expected_error=0.01, data=data, reason=stop_reason)
