"""A search of the unit cube that needs no gradient."""

from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.walk import Score

# Members move towards this best share of a population. Less is faster, and greedier.
_ELITE = 0.2
# Members of a population, and its generations: so many, more for each input, and the most.
MEMBERS, _GENERATIONS, _PER_INPUT, _MOST_GENERATIONS = 48, 30, 8, 150


def evolve(
    cost: Score,
    population: Tensor,
    stream: Stream,
    effort: float = 1.0,
    admits: Score | None = None,
) -> tuple[Tensor, Tensor]:
    """Differential evolution of G populations side by side (Zhang and Sanderson, 2009).

    Args:
        cost: from `G x P x d` points to `G x P` values to minimise; infinite where barred.
        effort: scales the number of generations, for a costly function.
        admits: whether each of `N x d` points may join. It is asked only of those that would.

    Returns:
        The populations and their costs, each with its best member first.
    """
    (groups, size, dim), costs = population.shape, cost(population)
    generations = int(effort * min(_GENERATIONS + _PER_INPUT * dim, _MOST_GENERATIONS))

    def among(index: Tensor) -> Tensor:
        return population.take_along_dim(index[..., None], dim=1)

    for _ in range(generations):
        elite = costs.argsort().gather(1, stream.integers(int(_ELITE * size) + 1, groups, size))
        first, second = stream.integers(size, 2, groups, size)
        step = among(elite) - population + among(first) - among(second)
        trial = (population + (0.3 + 0.7 * stream.uniform(groups, size, 1)) * step).clamp(0, 1)
        tried = cost(trial)
        better = tried < costs
        if admits is not None and better.any():
            better[better.clone()] = admits(trial[better])
        population, costs = trial.where(better[..., None], population), tried.where(better, costs)
    costs, order = costs.sort()
    return among(order), costs
