"""Calls spent on finding the edge of the region where the simulator crashes."""

from torch import Tensor

from botorch_feasible.acquisition import qLogBernoulliSUR
from botorch_feasible.posterior.base import PATHS
from botorch_feasible.strategies.search import Search, objective_of
from botorch_feasible.strategies.step import Step


def probe_crashes(step: Step, q: int) -> Tensor:
    """Up to q inputs on that edge: its share of the doubt about the set, rounded at random."""
    posterior = step.posterior
    if (hidden := posterior.hidden) is None:
        return step.pending[:0]
    designs, weights = posterior.points.designs, posterior.points.weights
    good, runs = (part.probability(designs, PATHS // 8) for part in (posterior.limits, hidden))
    about_edge, about_limits = (
        weights @ (good * runs * (1 - runs)),
        weights @ (runs * good * (1 - good)),
    )
    share = (about_edge / (about_edge + about_limits)).nan_to_num()
    if (count := min(q, int(q * share + step.stream.uniform(1)))) == 0:
        return step.pending[:0]
    criterion = qLogBernoulliSUR(step.model, hidden, designs, weights * good)
    search = Search(step, hidden)
    return search.batch(objective_of(criterion), search.candidates(designs), count)
