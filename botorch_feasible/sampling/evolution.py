"""A search of the unit cube that needs no gradient."""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream

# Members move towards this best share of a population. Less is faster, and greedier.
_ELITE = 0.2
# Members of a population, and its generations: so many, more for each input, and the most.
MEMBERS, _GENERATIONS, _PER_INPUT, _MOST_GENERATIONS = 48, 30, 8, 150


def evolve(
    cost: Callable[[Tensor, Tensor], Tensor],
    population: Tensor,
    stream: Stream,
    effort: float = 1.0,
    alike: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Differential evolution of G populations side by side (Zhang and Sanderson, 2009).

    Args:
        cost: from `G x P x d` points to `G x P` values to minimise; infinite where barred.
            It is also given the values to beat, and need not be exact where it cannot.
        effort: scales the number of generations, for a costly function.
        alike: the search ends once half of each population is so near to its best cost.

    Returns:
        The populations and their costs, each with its best member first.
    """
    (groups, size, dim), costs = (
        population.shape,
        cost(population, torch.full_like(population[..., 0], torch.inf)),
    )
    generations = int(effort * min(_GENERATIONS + _PER_INPUT * dim, _MOST_GENERATIONS))
    offsets = size * torch.arange(groups, device=population.device)[:, None]

    def among(index: Tensor) -> Tensor:
        rows = population.flatten(0, 1).index_select(0, (index + offsets).flatten())
        return rows.view(groups, size, dim)

    for _ in range(generations):
        elite = costs.argsort().gather(1, stream.integers(int(_ELITE * size) + 1, groups, size))
        first, second = stream.integers(size, 2, groups, size)
        step = among(elite) - population + among(first) - among(second)
        trial = (population + (0.3 + 0.7 * stream.uniform(groups, size, 1)) * step).clamp(0, 1)
        tried = cost(trial, costs)
        better = tried < costs
        population, costs = trial.where(better[..., None], population), tried.where(better, costs)
        if alike and (costs.median(-1)[0] - costs.amin(-1) < alike).all():
            break
    costs, order = costs.sort()
    return among(order), costs
