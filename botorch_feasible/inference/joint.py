"""Posterior paths that are joint over designs, for statements about a whole set at once.

A design's *depth* is its distance from the boundary, in standard deviations. Its *fall* along a
path is by how many of these the path takes it towards the boundary, so the path leaves it out of
the set when the fall exceeds the depth.

On a quantile set the unit is the typical deviation of the nodes near the pivot. The margin's own,
in which their errors partly cancel, varies too erratically from one design to the next.
"""

from torch import Tensor

from botorch_feasible.inference.belief import Belief
from botorch_feasible.inference.nodal import MeanBelief, NodalBelief
from botorch_feasible.inference.paths import Paths
from botorch_feasible.inference.quantile import QuantileBelief
from botorch_feasible.numerics.tensors import Stream

# Designs that are drawn jointly, at a cost of their cube; fewer where each is a sum of kernels.
_DESIGNS, _SUMMED_DESIGNS = 1024, 256
# Designs times components, which bounds the memory.
_COMPONENTS = 4096
# On the general path, the correlation between two averages is taken from so many nodes.
_AVERAGED = 12
# For a quantile set: the designs drawn, and the paths of each that size its falls.
_QUANTILE_DESIGNS, _SIZING_PATHS = 160, 128
# Falls are sized by their mean beyond this share of the paths, over that of a normal law.
_TAIL, _NORMAL_TAIL = 0.125, 1.647
# Ranks on each side of the pivot whose deviations are averaged, as a share of those before it.
_NEAR, _MOST_NEAR = 0.25, 16


def capacity(belief: Belief) -> int:
    """How many designs `falls` can afford."""
    if isinstance(belief, QuantileBelief):
        return _QUANTILE_DESIGNS
    summed = isinstance(belief, NodalBelief) and not belief.separable
    return min(_SUMMED_DESIGNS if summed else _DESIGNS, max(64, _COMPONENTS // len(belief.outputs)))


def depth(belief: Belief, designs: Tensor, slip: float = 0.0) -> Tensor:
    """N depths, positive inside the set, once the margin is raised by `slip`."""
    if isinstance(belief, QuantileBelief):
        value, sd = _quantile_and_sd(belief, designs)
        return -(value + slip) / sd
    return belief.in_blocks(lambda part: belief.margin(part).depth(), designs)


def shortfall(belief: Belief, designs: Tensor, width: float, slip: float = 0.0) -> Tensor:
    """At most 0 where the depth is at least `width`; smoother, being in spreads of the outputs."""

    def wary(part: Tensor) -> Tensor:
        if isinstance(belief, QuantileBelief):
            value, sd = _quantile_and_sd(belief, part)
            return value + slip + width * sd
        margin = belief.margin(part)
        return belief.faces.interval(margin.mean, width * margin.sd)[:, 1]

    return belief.in_blocks(wary, designs) / belief.scale


def falls(belief: Belief, designs: Tensor, count: int, stream: Stream) -> Tensor:
    """`count x N` falls. For a quantile set, the margin gives their correlation, and each design's
    own paths their size, since nodes change rank and active face along these.
    """
    margin = drawn = belief.margin(designs)
    if isinstance(belief, MeanBelief) and not belief.separable:
        drawn = belief.on(belief.nodes.take(slice(_AVERAGED))).margin(designs)
    gaussian = margin.depth() - margin.depth(drawn.draw(count, stream))
    if not isinstance(belief, QuantileBelief):
        return gaussian
    value, sd = _quantile_and_sd(belief, designs)
    highest = Paths(belief, _SIZING_PATHS).quantiles(designs).topk(int(_TAIL * _SIZING_PATHS))[0]
    return gaussian * ((highest.mean(-1) - value) / (_NORMAL_TAIL * sd)).clamp_min(0)


def _quantile_and_sd(belief: QuantileBelief, designs: Tensor) -> tuple[Tensor, Tensor]:
    before = belief.problem.alpha * len(belief.nodes)
    reach = min(_MOST_NEAR, max(1, int(_NEAR * before)))
    index, means = belief.near_pivot(designs, reach)
    ends = belief.node_intervals(designs, index, 0.5)
    sd = ends.diff(dim=-1).square().mean((1, 2)).clamp_min(1e-300).sqrt()
    return belief.faces.violation(means[:, reach]), sd
