"""Calls spent on finding the edge of the region where the simulator fails."""

from torch import Tensor

from botorch_feasible.acquisition import qLogBernoulliSUR
from botorch_feasible.strategies.search import Search, objective_of
from botorch_feasible.strategies.step import Step


def probe_failures(step: Step, q: int) -> Tensor:
    """Up to q inputs on that edge: its share of the doubt about the set, rounded at random."""
    knowledge = step.learn()
    if knowledge.failures is None or knowledge.gate is None:
        return step.pending[:0]
    found, gate = knowledge.survey, knowledge.gate
    good, succeeds = (
        knowledge.belief.probability(found.points, True),
        gate.probability(found.points, True),
    )
    about_edge = found.weights @ (good * succeeds * (1 - succeeds))
    about_limits = found.weights @ (succeeds * good * (1 - good))
    share = (about_edge / (about_edge + about_limits)).nan_to_num()
    count = min(q, int(q * share + step.stream.uniform(1)))
    if count == 0:
        return step.pending[:0]
    criterion = qLogBernoulliSUR(
        knowledge.failures, gate.problem, found.points, found.weights * good
    )
    search = Search(step, gate, wary=False)
    return search.batch(objective_of(criterion), search.candidates(found.points), count)
