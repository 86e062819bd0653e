"""Posteriors that rest on nodes.

A few hundred nodes serve to choose points, but a small set moves with them. For an answer, their
number is raised fourfold until the margin stops moving at designs on the boundary.
"""

import copy
from collections.abc import Callable
from typing import Self

from torch import Tensor

from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.posterior.base import PILOTS, SetPosterior
from botorch_feasible.posterior.grid import Grid, is_separable
from botorch_feasible.problems import Nodes, Problem
from botorch_feasible.problems.immutable import bare_copy
from botorch_feasible.problems.nodes import widening

# Nodes that suffice to choose points: on the one-product path, and on a line or the general path.
_MANY, _FEW = 512, 128
# A list up to this long is always used whole.
_WHOLE_LIST = 1024
# The least and the most nodes of an answer: on the one-product path, or not.
_REFINED = {True: (4096, 2**18), False: (512, 2**14)}
# Their table of correlations with the observations stays under this many elements.
_LARGEST_TABLE = 2**25
# For one design: a shift that is this share of the model's doubt is negligible.
_NEGLIGIBLE = 0.025
# So many times the nodes' mean error are kept clear.
_NODE_ERRORS = 2.5


class NodalPosterior(SetPosterior):
    """A posterior in which weighted `nodes` stand for the uncertain inputs."""

    def __init__(
        self, kriging: Kriging, problem: Problem, seed: int, crashes: Kriging | None = None
    ) -> None:
        super().__init__(kriging, problem, seed, crashes)
        assert problem.uncertainty is not None
        self.uncertainty = uncertainty = problem.uncertainty
        self.separable = is_separable(self.kriging, uncertainty)
        size = _MANY if self.separable and uncertainty.unit_dim > 1 else _FEW
        if widening(uncertainty.alpha, 1) > 1:
            size *= 2
        if uncertainty.listed is not None:
            size = _WHOLE_LIST
        self._use(self.nodes_of(max(size, uncertainty.least_nodes)))

    def nodes_of(self, size: int) -> Nodes:
        """At most so many."""
        return self.uncertainty.nodes(size, self.device)

    def _use(self, nodes: Nodes, earlier: Grid | None = None) -> None:
        self.nodes, self.grid = nodes, Grid.of(self.kriging, self.uncertainty, nodes, earlier)

    def on(self, nodes: Nodes) -> Self:
        """The same posterior, on other nodes."""
        other = bare_copy(self)
        other._use(nodes, self.grid)
        return other

    def widened(self, factors: Tensor) -> Self:
        return super().widened(factors).on(self.nodes)

    def refined(
        self, doubtful: Tensor, displaced: Callable[[float], float], negligible: float
    ) -> tuple[Self, float]:
        listed, (least, most) = self.uncertainty.listed, _REFINED[self.separable]
        most = min(most, _LARGEST_TABLE // (self.kriging.count * len(self.kriging.processes)))
        pilots = doubtful[:PILOTS]
        fine, before, error = self, self.value(pilots), 0.0
        while not fine.nodes.exact:
            size = 4 * len(fine.nodes) if listed is None else len(listed)
            fine = fine.on(self.nodes_of(size))
            after = fine.value(pilots)
            # The step from a quarter of the nodes is about twice the error that is left.
            error = 0.0 if fine.nodes.exact else displaced(shift(before, after)) / 2
            before = after
            if error == 0 or (error <= negligible and size >= least) or 4 * size > most:
                break
        return fine, error

    def refined_near(self, designs: Tensor, seen: Tensor) -> Self:
        if self.nodes.exact:
            return self
        width = float(self.quick_interval(designs).diff(dim=-1).median())
        fine, error = self.refined(designs, lambda shift: shift, _NEGLIGIBLE * width)
        fine = copy.copy(fine)
        fine.slack = _NODE_ERRORS * error + fine.extrapolated(designs[:PILOTS], seen)
        return fine


def shift(before: Tensor, after: Tensor) -> float:
    """The mean change of the margin; 0 if it is rounding, as when the pivot stays the same node."""
    change = (after - before).abs()
    return float(change.mean()) if change.max() > 1e-6 * before.abs().max() else 0.0
