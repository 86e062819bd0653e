"""Designs to try when several limits, or several nodes, together leave one short of its level."""

import torch
from torch import Tensor

from botorch_feasible.problems import Box

# Shares of the way from a design that falls short to one that does not.
_WAY = [2 ** (-i / 4) for i in range(1, 64)]
# Depths beyond that design's. A model that is nearly exact needs very many deviations.
_DEEPER = [0.0] + [2 ** (i / 2) for i in range(-6, 64)]


def way_between(space: Box, short: Tensor, sure: Tensor) -> Tensor:
    """Designs on the line between two, most of them near the first."""
    ends = space.to_unit(torch.stack([short, sure]))
    return space.from_unit(ends[0].lerp(ends[1], ends.new_tensor(_WAY)[:, None]))


def ever_deeper(depths: Tensor) -> Tensor:
    """Indices of the first design, of the first ones that lie ever deeper, and of the deepest."""
    deepest = depths.cummax(0)[0]
    sought = (deepest[0] + depths.new_tensor(_DEEPER)).clamp(max=deepest[-1])
    return torch.searchsorted(deepest, sought).unique()
