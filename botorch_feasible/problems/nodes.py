"""Nodes: the weighted points that stand for the uncertain inputs.

Every law becomes a finite list, so that one definition of the quantile and of the mean serves
all of them. Any prefix of a list made here is itself spread evenly, which thinning relies on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream, as_float64
from botorch_feasible.problems.compound import combinations
from botorch_feasible.problems.laws import Laws
from botorch_feasible.problems.scenarios import Listed, remoteness
from botorch_feasible.problems.source import Source

# Under this failure probability, evenly spread nodes leave too few beyond the quantile.
RARE = 0.02
# The most by which nodes are spread wider than their law; more makes the weights erratic.
_WIDEST = 2.2
# For a worst case, the cube is grown by this much and clipped, which fills faces and edges.
_OVERHANG = 0.2
# Beside a list, a worst case tries each row with at least so many values of the laws.
PER_ROW = 8
# A sum of weights this near alpha, relatively, equals it: 5 scenarios of 100 make 0.05, also if
# the weights came in float32.
TIE = 2e-7


@dataclass(frozen=True, eq=False)
class Nodes:
    """`M x m` values with M weights that sum to 1; `exact` if they are the whole law."""

    values: Tensor
    weights: Tensor
    exact: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    def to(self, device: torch.device) -> Nodes:
        return replace(self, values=self.values.to(device), weights=self.weights.to(device))

    def take(self, index: Tensor | slice) -> Nodes:
        """Some of the nodes, standing for the whole law."""
        return Nodes(self.values[index], self.weights[index] / self.weights[index].sum())


def thin(importance: Tensor, size: int, position: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Indices of `size` of the `... x M` nodes, and how many nodes each one stands for.

    This is priority sampling (Duffield, Lund and Thorup, 2007) with a node's position in place
    of a random number: the most important nodes are all kept, and the others by a prefix.
    Nodes that were thinned before keep their first `position`, in (0, 1].
    """
    count = importance.shape[-1]
    if position is None:
        position = torch.arange(1, count + 1, device=importance.device).double() / count
    priority, index = (importance / position).topk(min(size + 1, count), dim=-1)
    bar = priority[..., size:] if size < count else torch.zeros_like(priority[..., :1])
    index = index[..., :size]
    return index, (bar / importance.gather(-1, index).clamp_min(1e-300)).clamp_min(1.0)


def tail_cut(alpha: float | None) -> float:
    """The probability that an unbounded law loses at each end: far less than `alpha` can see."""
    return min(1e-6, 1e-3 * min(alpha, 1 - alpha)) if alpha else 1e-6


def widening(alpha: float | None, dim: int) -> float:
    """By how much normal scores are stretched, so that their radius reaches the quantile."""
    if alpha is None or (tail := min(alpha, 1 - alpha)) >= RARE:
        return 1.0
    return min(_WIDEST, math.sqrt(1 + ndtri(tail) ** 2 / dim))


def draw(sources: Sequence[Source], unit: Tensor, alpha: float | None) -> Tensor:
    """The sources' coordinates side by side, from points of the unit cube."""
    cut = tail_cut(alpha)
    if alpha != 0:
        unit = unit.clamp(cut, 1 - cut)
    parts = zip(sources, unit.split([source.unit_dim for source in sources], dim=-1), strict=True)
    # Correlated scores can add up to more than the cut leaves of any one.
    return torch.cat([s.draw(part).clamp(*s.support(cut)) for s, part in parts], dim=-1)


def make_nodes(sources: Sequence[Source], size: int, alpha: float | None) -> Nodes:
    """At most `size` nodes, dense where the quantile `alpha` looks; None is for the mean."""
    first, dim = sources[0], sum(source.unit_dim for source in sources)
    if len(sources) == 1 and isinstance(first, Listed):
        return _from_list(first, size, alpha)
    if alpha == 0:
        unit, weights = extremes(size, dim)
    elif dim == 1:
        unit, weights = _cells(size, alpha)
    else:
        unit, weights = _widened(size, sources, alpha)
    values = draw(sources, unit, alpha)
    if alpha is None:
        parts = values.split([len(source.names) for source in sources], dim=-1)
        values = torch.cat([s.for_means(part) for s, part in zip(sources, parts, strict=True)], -1)
    return Nodes(values, weights / weights.sum())


def row_by_row(sources: Sequence[Source], size: int) -> Nodes:
    """At most `size` nodes for a worst case: the laws' extremes, with each combination of rows.

    They hold every row, however light, once there is room for `PER_ROW` nodes with each.
    """
    laws = [source for source in sources if not isinstance(source, Listed)]
    ends = make_nodes(laws, max(PER_ROW, size // combinations(sources)), 0).values
    lists = [source for source in sources if isinstance(source, Listed)]
    counts = len(ends), *map(len, lists)
    index = torch.cartesian_prod(*(torch.arange(count, device=CPU) for count in counts))
    chosen, *rows = index[Stream(CPU, 0).permutation(len(index))[:size]].T
    of_laws = iter(ends[chosen].split([len(law.names) for law in laws], dim=-1))
    of_lists = (each.coordinates[row] for each, row in zip(lists, rows, strict=True))
    values = torch.cat([next(of_lists if isinstance(s, Listed) else of_laws) for s in sources], -1)
    return Nodes(values, values.new_full((len(values),), 1 / len(values)))


def _from_list(source: Listed, size: int, alpha: float | None) -> Nodes:
    order = Stream(CPU, 0).permutation(len(source))
    values, weights = source.coordinates[order], source.weights[order]
    if len(source) <= size:
        return Nodes(values, weights, exact=True)
    importance = weights
    if alpha is not None and alpha < RARE:
        # Rare failures come from outlying rows, so each decade of the tail gets its share.
        outward = remoteness(values).argsort(descending=True)
        beyond = torch.empty_like(weights).scatter_(0, outward, weights[outward].cumsum(0))
        importance = weights / (beyond + alpha)
    index, multiplicity = thin(importance, size)
    shares = weights[index] * multiplicity
    return Nodes(values[index], shares / shares.sum())


def extremes(size: int, dim: int) -> tuple[Tensor, Tensor]:
    """Corners first, then points of the edges, faces and interior."""
    unit = (Stream(CPU, 0).sobol(size, dim) * (1 + 2 * _OVERHANG) - _OVERHANG).clamp(0, 1)
    count = min(2**dim, size // 2)
    if count == 2**dim:
        number, place = torch.arange(count, device=CPU), torch.arange(dim, device=CPU)
        unit[:count] = (number[:, None] >> place) & 1
    else:
        unit[:count] = unit[:count].round()
    return unit, unit.new_ones(size)


def _cells(size: int, alpha: float | None) -> tuple[Tensor, Tensor]:
    """Midpoints of cells on the line, with their exact probabilities.

    Both quantiles of `alpha` are nodes, so the set of a monotone simulator is exact.
    """
    grid = (torch.arange(size, dtype=torch.float64, device=CPU) + 0.5) / size
    if widening(alpha, 1) > 1:
        grid = torch.special.log_ndtr((1 - 2 * grid) * ndtri(tail_cut(alpha))).exp()
    for quantile in (alpha, 1 - alpha) if alpha else ():
        grid[(grid - quantile).abs().argmin()] = quantile
    edges = torch.cat([grid.new_zeros(1), (grid[1:] + grid[:-1]) / 2, grid.new_ones(1)])
    order = Stream(CPU, 0).sobol(size, 1)[:, 0].argsort().argsort()
    return grid[order, None], edges.diff()[order]


def _widened(size: int, sources: Sequence[Source], alpha: float | None) -> tuple[Tensor, Tensor]:
    """Sobol points whose normal scores are stretched, with their likelihood ratios."""
    is_law = as_float64([isinstance(s, Laws) for s in sources for _ in range(s.unit_dim)], "laws")
    stretch = widening(alpha, max(1, int(is_law.sum()))) ** is_law
    scores = torch.special.ndtri(Stream(CPU, 0).sobol(size, len(is_law)))
    log_ratio = (scores.square() * (1 - stretch.square())).sum(-1) / 2
    return torch.special.log_ndtr(scores * stretch).exp(), log_ratio.softmax(0)
