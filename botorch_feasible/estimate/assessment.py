"""The plug-in set of a belief, measured: its fine nodes, its volume and its expected error."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.inference import Belief
from botorch_feasible.inference.gated import gated
from botorch_feasible.inference.refinement import PILOTS, refine
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling import Cloud, Survey, survey
from botorch_feasible.sampling.cloud import FIRST, find, weigh
from botorch_feasible.sampling.doubt import allowed_start, on_cube

# Nodes are refined until they displace this share of the model's own error, or of the set.
_NODE_SHARE, _NEGLIGIBLE = 0.1, 1e-4
# Designs in doubt over which the expected error is summed, and the precision of their weights.
_DOUBTFUL, _PRECISION = 256, 0.07
# Weighted designs on which the volume of a thin layer is measured.
_LAYER = 64


class Assessment:
    """Each part is computed on first use, from a random stream of its own.

    Args:
        coarse: the belief on the few nodes that serve to find the set.
        gate: the belief about where calls succeed, if they fail somewhere.
        rough: gives their survey, if it is shared with a strategy.
    """

    def __init__(
        self,
        coarse: Belief,
        seed: int,
        gate: Belief | None = None,
        rough: Callable[[], Survey] | None = None,
    ) -> None:
        self._ungated, self.gate, self._seed, self._given = coarse, gate, seed, rough
        self.coarse = gated(coarse, gate)

    def stream(self, *key: int) -> Stream:
        return Stream(self.coarse.device, self._seed, *key)

    @cached_property
    def rough(self) -> Survey:
        return self._given() if self._given else survey(self.coarse, self.stream(0))

    def pilots(self, key: int) -> Tensor:
        """A few designs on the boundary, drawn with the stream of this key."""
        points = self.rough.points
        return points[self.stream(key).permutation(len(points))[:PILOTS]]

    @cached_property
    @torch.no_grad()
    def _refined(self) -> tuple[Belief, float]:
        if self.coarse.problem.uncertainty is None:
            return self.coarse, 0.0
        rough = self.rough
        distance = self.coarse.value(rough.box_points).abs()
        thickness = float(distance.kthvalue(min(_LAYER, len(distance)))[0])

        def displaced(shift: float) -> float:
            layer = max(shift, thickness, 1e-300)
            both_sides = float(rough.box_weights[distance <= layer].sum()) * shift / layer
            return both_sides / 2 / max(rough.volume, both_sides / 2, 1e-300)

        negligible = _NEGLIGIBLE
        if rough.volume > 0:
            negligible = max(negligible, _NODE_SHARE * rough.error)
        fine, error = refine(self._ungated, self.pilots(1), displaced, negligible)
        return self.coarse if fine is self._ungated else gated(fine, self.gate), error

    @property
    def belief(self) -> Belief:
        """On nodes fine enough for an answer."""
        return self._refined[0]

    @property
    def node_error(self) -> float:
        """The share of the set that finer nodes could still move."""
        return self._refined[1]

    @cached_property
    @torch.no_grad()
    def cloud(self) -> Cloud:
        """Weighted points of the plug-in set, in the unit cube."""
        stream, coarse, belief = self.stream(2), self.coarse, self.belief
        verdict = on_cube(belief, lambda designs: 1 - 2 * belief.contains(designs).double())
        start = allowed_start(coarse, FIRST, stream)
        particles = find(on_cube(coarse, coarse.value), start, stream)
        if belief is not coarse and (verdict(particles) <= 0).double().mean() < 0.2:
            # The set has moved with the nodes, or exists only on the finer ones.
            particles = find(on_cube(belief, belief.value), start, stream)
        return weigh(verdict, particles, stream)

    @cached_property
    def doubt(self) -> Survey:
        """Where the fine belief is in doubt, with weights that can be trusted."""
        return survey(self.belief, self.stream(3), _DOUBTFUL, _PRECISION)

    @cached_property
    @torch.no_grad()
    def probabilities(self) -> Tensor:
        """Of being in the set, at `doubt.points`."""
        return self.belief.probability(self.doubt.points, rough=True)

    @cached_property
    @torch.no_grad()
    def misclassified(self) -> float:
        """The expected share of the box that the plug-in set gets wrong, on these nodes."""
        inside = self.belief.contains(self.doubt.points)
        return float(self.doubt.weights @ (inside.double() - self.probabilities).abs())

    @property
    def expected_error(self) -> float:
        """As a share of the set, with what the nodes leave; infinite if no design is found."""
        volume = self.cloud.volume
        return self.misclassified / volume + self.node_error if volume > 0 else math.inf
