"""Small problems of every kind, and studies that have their first results."""

import torch
from scipy import stats

from botorch_feasible import (
    FeasibleSet,
    MeanSet,
    QuantileSet,
    Scenarios,
    Study,
    Surrogate,
    Tolerances,
    below,
    between,
)

BOX = {"a": (-1, 1), "b": (-1, 1)}
LAW = {"s": stats.uniform(0, 1)}
SCENARIOS = Scenarios(torch.linspace(0, 1, 12, dtype=torch.float64)[:, None])
PROBLEMS = {
    "feasible": FeasibleSet(BOX, below(0.5)),
    "band": FeasibleSet(BOX, between(0.3, 0.6)),
    "two outputs": FeasibleSet(BOX, below([0.5, 0.2])),
    "quantile": QuantileSet(BOX, SCENARIOS, below(0.6), 0.2),
    "quantile of two": QuantileSet(BOX, SCENARIOS, ~between([0.5, -2], [3, 0.5]), 0.2),
    "tolerances": QuantileSet(BOX, Tolerances({"a": stats.norm(0, 0.05)}), below(0.5), 0.1),
    "mean": MeanSet(BOX, LAW, below(0.6)),
}


def simulate(problem, X):
    a, b, s = X[:, 0], X[:, 1], X[:, 2:].sum(-1)
    outputs = [a.square() + b.square() + 0.2 * (2 * s + a).sin(), (2 * a + b).sin() + 0.1 * s]
    return torch.stack(outputs[: problem.n_outputs], -1)


def advance(study, steps, q=1, function=simulate):
    for _ in range(steps):
        X = study.ask(q)
        study.tell(X, function(study.problem, X))
    return study


def started(problem, strategy, n=10, function=simulate, **options):
    surrogate = Surrogate(kernels="rbf", outputs="independent")
    study = Study(problem, strategy=strategy, n_initial=n, seed=0, surrogate=surrogate, **options)
    return advance(study, 1, n, function)
