"""All the uncertain inputs of a problem, and how they meet a design."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.problems.box import Box
from botorch_feasible.problems.compound import Compound, as_one, combinations, crossed
from botorch_feasible.problems.copula import FROZEN_NORMAL, MultivariateNormal
from botorch_feasible.problems.laws import Laws, Tolerances
from botorch_feasible.problems.names import MAX_SCENARIOS, as_names, check_limit
from botorch_feasible.problems.nodes import (
    PER_ROW,
    Nodes,
    draw,
    make_nodes,
    row_by_row,
    tail_cut,
    widening,
)
from botorch_feasible.problems.scenarios import Listed
from botorch_feasible.problems.source import Source

# The least that is measured to work with a continuous law: the scores end a few decades further.
MIN_ALPHA = 1e-7
# The alpha of a reliability index of 5.2 is that, but for its last digits.
_ROUNDED = 0.01
# The initial design spreads a little wider than the law, since a quantile lies in its tail.
_INITIAL_WIDENING = 1.3
# A worst case over laws is sought at no more listed rows than this: each costs time at every step.
_MOST_ROWS = 1024


class Uncertainty:
    """Tolerances, other uncertain inputs, or both, from sources that are independent.

    A node holds the tolerances' errors, then the other inputs' coordinates.

    Args:
        uncertain: the user's argument.
        space: the design box.
        alpha: the failure probability that nodes must resolve, or None for the mean.

    Attributes:
        sources: in the order of a node's columns.
        tolerances: all the `Tolerances` among them as one source, or None.
        toleranced: the design's column that each of their errors belongs to.
        other: the rest as one source, or None.
        law: all of them as one, whose coordinates are a node.
    """

    def __init__(self, uncertain: Any, space: Box, alpha: float | None) -> None:
        parts = as_sources(uncertain)
        tolerances = [part for part in parts if isinstance(part, Tolerances)]
        others = [part for part in parts if not isinstance(part, Tolerances)]
        self.sources: list[Source] = [*tolerances, *others]
        self.tolerances, self.other = as_one([*tolerances]), as_one(others)
        self.law = Compound(self.sources) if len(self.sources) > 1 else self.sources[0]
        self.space, self.alpha = space, alpha
        toleranced = self.tolerances.names if self.tolerances else ()
        if unknown := [name for name in toleranced if name not in space.names]:
            raise ValueError(f"Tolerances name {unknown}, but the inputs are {list(space.names)}.")
        self.toleranced = [space.names.index(name) for name in toleranced]
        self._relative = [each.relative for each in tolerances for _ in each.names]
        # The rows at each of which a worst case is sought.
        sampled = alpha != 0 or self.listed is not None
        self._rows = 1 if sampled else combinations(parts)
        self._check_alpha()
        self._drawn = [s.for_worst_case() if alpha == 0 else s for s in self.sources]
        self._nodes: dict[tuple[int, torch.device], Nodes] = {}

    def _check_alpha(self) -> None:
        unbounded = [name for s in self.sources if isinstance(s, Laws) for name in s.unbounded]
        if self.alpha == 0 and unbounded:
            raise ValueError(
                f"alpha=0 asks for the worst case, but the law of {unbounded} is "
                f"unbounded and has none. Truncate it, or take alpha >= {MIN_ALPHA}."
            )
        if self.alpha and self.alpha * (1 + _ROUNDED) < MIN_ALPHA and self.listed is None:
            raise ValueError(
                f"alpha={self.alpha} is too small to resolve with a continuous law. Take "
                f"alpha >= {MIN_ALPHA}, or alpha=0 with bounded laws."
            )
        check_limit(self._rows, _MOST_ROWS, "listed rows to combine with other sources at alpha=0")

    @property
    def unit_dim(self) -> int:
        return self.law.unit_dim

    @property
    def listed(self) -> Listed | None:
        """The list, if it is the whole law."""
        return self.other if isinstance(self.other, Listed) and not self.tolerances else None

    @property
    def continuous(self) -> tuple[bool, ...]:
        """For each column of a node, whether it may be moved, alone, anywhere in its range."""
        return tuple(free for source in self._drawn for free in source.continuous)

    @property
    def finite(self) -> bool:
        """Whether it takes only listed or whole values."""
        return self.law.finite

    @property
    def least_nodes(self) -> int:
        """Fewer nodes could miss the row in which a worst case lies."""
        return PER_ROW * self._rows

    def nodes(self, size: int, device: torch.device) -> Nodes:
        """At most `size` nodes for the law."""
        if (size, device) not in self._nodes:
            if self._rows > 1:
                nodes = row_by_row(self._drawn, size)
            else:
                nodes = make_nodes(self._drawn, size, self.alpha)
            self._nodes[size, device] = nodes.to(device)
        return self._nodes[size, device]

    def spread(self, unit: Tensor) -> Tensor:
        """Node values for an initial design, from `n x unit_dim` points of the cube."""
        stretch = max(_INITIAL_WIDENING, widening(self.alpha, self.unit_dim))
        widened = torch.special.ndtr(stretch * torch.special.ndtri(unit.cpu()))
        return draw(self._drawn, widened, self.alpha).to(unit)

    def combine(self, designs: Tensor, values: Tensor) -> Tensor:
        """A model's inputs, from `... x d` nominal designs and node values that broadcast."""
        count = len(self.toleranced)
        if self.tolerances:
            nominal, errors = designs.unbind(-1), values[..., :count].unbind(-1)
            columns = list(nominal)
            for j, relative, error in zip(self.toleranced, self._relative, errors, strict=True):
                columns[j] = columns[j] + (nominal[j] * error if relative else error)
            designs = torch.stack(torch.broadcast_tensors(*columns), dim=-1)
        shape = np.broadcast_shapes(designs.shape[:-1], values.shape[:-1])  # torch's is slow
        return torch.cat([designs.expand(*shape, -1), values[..., count:].expand(*shape, -1)], -1)

    def input_space(self) -> Box:
        """The box of all that a model sees: designs as made, then the other coordinates."""
        ends = torch.cat([source.support(tail_cut(self.alpha)) for source in self.sources], dim=-1)
        # On a negative input, the least relative error adds to the largest absolute one.
        swapped, relative = ends.clone(), [j for j, is_so in enumerate(self._relative) if is_so]
        swapped[:, relative] = ends.flip(0)[:, relative]
        corners = self.combine(self.space.bounds[:, None], torch.cat([ends, swapped])).flatten(0, 1)
        bounds = torch.stack([corners.amin(0), corners.amax(0)])
        names = self.space.names + (self.other.names if self.other is not None else ())
        return Box(
            as_names(names, len(names), "", "The inputs"), bounds, self.space.logged
        ).checked()


def as_sources(uncertain: Any) -> list[Source]:
    """The user's sources. Lists alone become one, whose shares are exact, if it can be held."""
    given = uncertain if isinstance(uncertain, list | tuple) and uncertain else [uncertain]
    sources = [_as_source(part) for part in given]
    lists = [source for source in sources if isinstance(source, Listed)]
    if 1 < len(lists) == len(sources) and combinations(lists) <= MAX_SCENARIOS:
        return [crossed(lists)]
    return sources


def _as_source(part: Any) -> Source:
    if isinstance(part, Mapping):
        return Laws(part)
    if isinstance(part, FROZEN_NORMAL):
        return MultivariateNormal(part)
    if not isinstance(part, Source):
        raise TypeError(
            "uncertain must be a dict of laws, Correlated, a frozen multivariate_normal, Scenarios,"
            f" Curves or Tolerances, or a list of these; got {type(part).__name__}."
        )
    return part
