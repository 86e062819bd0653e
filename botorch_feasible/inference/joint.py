"""Posterior paths that are joint over designs, for statements about a whole set at once.

Each function gives the *falls* of N designs along `count` paths: by how many standard deviations
of its margin a path takes each design towards the boundary. The path leaves the design out of
the set when the fall exceeds the design's depth.
"""

import torch
from torch import Tensor

from botorch_feasible.inference.belief import Belief
from botorch_feasible.inference.nodal import MeanBelief, NodalBelief
from botorch_feasible.inference.quantile import QuantileBelief
from botorch_feasible.numerics.tensors import Stream

# Designs that are drawn jointly, at a cost of their cube; fewer where each is a sum of kernels.
_DESIGNS, _SUMMED_DESIGNS = 1024, 256
# Designs times components, which bounds the memory.
_COMPONENTS = 4096
# On the general path, the correlation between two averages is taken from so many nodes.
_AVERAGED = 12
# Ranks, counted from the pivot, of the nodes that stand for a design's others.
_RANKS = (-81, -27, -9, -3, -1, 0, 1, 3, 9, 27, 81, 243)


def capacity(belief: Belief) -> int:
    """How many designs `margin_falls` can afford."""
    summed = isinstance(belief, NodalBelief) and not belief.separable
    return min(_SUMMED_DESIGNS if summed else _DESIGNS, max(64, _COMPONENTS // len(belief.outputs)))


def margin_falls(belief: Belief, designs: Tensor, count: int, stream: Stream) -> Tensor:
    """`count x N` falls of the Gaussian margin: exact, but linearised for a quantile set."""
    margin = drawn = belief.margin(designs)
    if isinstance(belief, MeanBelief) and not belief.separable:
        drawn = belief.on(belief.nodes.take(slice(_AVERAGED))).margin(designs)
    return margin.depth() - margin.depth(drawn.draw(count, stream))


def quantile_falls(belief: QuantileBelief, designs: Tensor, count: int, stream: Stream) -> Tensor:
    """`count x N` falls of the quantile itself, in which nodes change rank and active face."""
    index, weights = _strata(belief, designs)
    kriging, inputs = belief.kriging, belief.grid.inputs(designs, index)
    normals = [stream.normal(index.numel() * p.prior.channels, count) for p in kriging.processes]
    errors = kriging.draw(inputs.flatten(0, 1)[None], normals)[0].unflatten(0, index.shape)
    violations = belief.faces.violation(errors + kriging.mean(inputs)[:, :, None]).mT
    ranked, order = violations.sort(descending=True)
    failing = weights[:, None].expand_as(order).gather(-1, order).cumsum(-1)
    pivot = (failing <= belief.allowance).sum(-1, keepdim=True)
    margin = belief.margin(designs)
    return ((ranked.gather(-1, pivot)[..., 0] - margin.mean) / margin.sd).T


def _strata(belief: QuantileBelief, designs: Tensor) -> tuple[Tensor, Tensor]:
    """`N x K` nodes, ever sparser away from the pivot, and the weights of the ranks around each."""
    order = belief.violations(designs).argsort(dim=-1, descending=True)
    before = torch.nn.functional.pad(belief.nodes.weights[order].cumsum(-1), (1, 0))
    pivot = (before[:, 1:] <= belief.allowance).sum(-1, keepdim=True)
    ranks = (pivot + pivot.new_tensor(_RANKS)).clamp(0, order.shape[1] - 1)
    edges = before.gather(1, (ranks[:, :-1] + ranks[:, 1:] + 1) // 2)
    index, weights = (
        order.gather(1, ranks),
        edges.diff(prepend=before[:, :1], append=before[:, -1:]),
    )
    if belief.problem.alpha == 0:
        # No rank comes before the worst, so those places go to nodes that are hardly known.
        spare = _RANKS.index(0)
        index[:, 1:spare] = torch.arange(spare - 1, device=belief.device) % len(belief.nodes)
        index[:, :1], weights = belief.deciding_nodes(designs)[0], torch.ones_like(weights)
    return index, weights
