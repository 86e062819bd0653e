"""All the uncertain inputs of a problem, and how they meet a design."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.problems.box import Box
from botorch_feasible.problems.laws import Laws, Tolerances
from botorch_feasible.problems.names import as_names
from botorch_feasible.problems.nodes import Nodes, draw, make_nodes, tail_cut, widening
from botorch_feasible.problems.scenarios import Listed
from botorch_feasible.problems.source import Source

# Below this, no affordable set of nodes resolves the quantile of a continuous law.
MIN_ALPHA = 1e-4
# The initial design spreads a little wider than the law, since a quantile lies in its tail.
_INITIAL_WIDENING = 1.3


class Uncertainty:
    """Tolerances, other uncertain inputs, or both.

    A node holds the tolerances' errors, then the other inputs' coordinates.

    Args:
        uncertain: the user's argument.
        space: the design box.
        alpha: the failure probability that nodes must resolve, or None for the mean.
    """

    def __init__(self, uncertain: Any, space: Box, alpha: float | None) -> None:
        parts = list(uncertain) if isinstance(uncertain, list | tuple) else [uncertain]
        parts = [Laws(part) if isinstance(part, Mapping) else part for part in parts]
        tolerances = [part for part in parts if isinstance(part, Tolerances)]
        others = [p for p in parts if isinstance(p, Source) and not isinstance(p, Tolerances)]
        if not 0 < len(parts) == len(tolerances[:1]) + len(others[:1]):
            raise TypeError(
                "uncertain must be a dict of laws, Scenarios, Curves or Tolerances, or a list of "
                f"one Tolerances and one of the others; got {type(uncertain).__name__}."
            )
        self.tolerances = tolerances[0] if tolerances else None
        self.other = others[0] if others else None
        self.sources: list[Source] = [*tolerances, *others]
        self.space, self.alpha = space, alpha
        toleranced = self.tolerances.names if self.tolerances else ()
        if unknown := [name for name in toleranced if name not in space.names]:
            raise ValueError(f"Tolerances name {unknown}, but the inputs are {list(space.names)}.")
        self._toleranced = [space.names.index(name) for name in toleranced]
        self._check_alpha()
        self._nodes: dict[tuple[int, torch.device], Nodes] = {}

    def _check_alpha(self) -> None:
        for laws in (source for source in self.sources if isinstance(source, Laws)):
            if self.alpha == 0 and laws.unbounded:
                raise ValueError(
                    f"alpha=0 asks for the worst case, but the law of {laws.unbounded} is "
                    f"unbounded and has none. Truncate it, or take alpha >= {MIN_ALPHA}."
                )
            if self.alpha and self.alpha < MIN_ALPHA:
                raise ValueError(
                    f"alpha={self.alpha} is too small to resolve with a continuous law. Take "
                    f"alpha >= {MIN_ALPHA}, or alpha=0 with bounded laws."
                )

    @property
    def unit_dim(self) -> int:
        return sum(source.unit_dim for source in self.sources)

    @property
    def listed(self) -> Listed | None:
        """The list, if it is the whole law."""
        return self.other if isinstance(self.other, Listed) and not self.tolerances else None

    @property
    def continuous(self) -> tuple[bool, ...]:
        """For each column of a node, whether any value in its range can be simulated."""
        return tuple(free for source in self.sources for free in source.continuous)

    def nodes(self, size: int, device: torch.device) -> Nodes:
        """At most `size` nodes for the law."""
        if (size, device) not in self._nodes:
            self._nodes[size, device] = make_nodes(self.sources, size, self.alpha).to(device)
        return self._nodes[size, device]

    def spread(self, unit: Tensor) -> Tensor:
        """Node values for an initial design, from `n x unit_dim` points of the cube."""
        stretch = max(_INITIAL_WIDENING, widening(self.alpha, self.unit_dim))
        widened = torch.special.ndtr(stretch * torch.special.ndtri(unit.cpu()))
        return draw(self.sources, widened, self.alpha).to(unit)

    def combine(self, designs: Tensor, values: Tensor) -> Tensor:
        """A model's inputs, from `... x d` nominal designs and node values that broadcast."""
        count = len(self._toleranced)
        if self.tolerances:
            errors = dict(zip(self._toleranced, values[..., :count].unbind(-1), strict=True))
            columns = list(designs.unbind(-1))
            for j, error in errors.items():
                columns[j] = columns[j] + (
                    columns[j] * error if self.tolerances.relative else error
                )
            designs = torch.stack(torch.broadcast_tensors(*columns), dim=-1)
        shape = np.broadcast_shapes(designs.shape[:-1], values.shape[:-1])  # torch's is slow
        return torch.cat([designs.expand(*shape, -1), values[..., count:].expand(*shape, -1)], -1)

    def input_space(self) -> Box:
        """The box of all that a model sees: designs as made, then the other coordinates."""
        ends = torch.cat([source.support(tail_cut(self.alpha)) for source in self.sources], dim=-1)
        corners = self.combine(self.space.bounds[:, None], ends).flatten(0, 1)
        bounds = torch.stack([corners.amin(0), corners.amax(0)])
        names = self.space.names + (self.other.names if self.other is not None else ())
        return Box(
            as_names(names, len(names), "", "The inputs"), bounds, self.space.logged
        ).checked()
