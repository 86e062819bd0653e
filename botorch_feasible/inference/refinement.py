"""Nodes fine enough for an answer, and the error that they leave.

A few hundred nodes serve to choose points, but a small set moves with them. Their number is
raised fourfold until the margin stops moving at designs on the boundary. For a quantile, those
nodes then become a *pool*: the work is done on the ones near the quantile, and the pool settles
only the designs that these leave too close to call. A worst case is found by gradient instead.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.inference.belief import Belief
from botorch_feasible.inference.nodal import NodalBelief
from botorch_feasible.inference.quantile import QuantileBelief
from botorch_feasible.numerics.optimize import ascend
from botorch_feasible.problems import Nodes
from botorch_feasible.problems.box import hull

# The least and the most nodes for a law, and those worked on: on the one-product path, or not.
_SIZES = {True: (4096, 2**18, 2048), False: (512, 2**14, 384)}
# The pool's table of correlations with the observations stays under this many elements.
_LARGEST_TABLE = 2**25
# Designs on the boundary at which the margin is watched.
PILOTS = 48
# The share of the working nodes that stands for those which always fail, and likewise never.
_SETTLED_SHARE = 1 / 8
# So many times the working nodes get a close call before a much larger pool does.
_MIDDLE = 10
# Evaluations of the search for worst cases between the nodes.
_CLIMB = 40


def refine(
    belief: Belief, pilots: Tensor, displaced: Callable[[float], float], negligible: float
) -> tuple[Belief, float]:
    """The belief on finer nodes, and the share of the set that may still be misplaced.

    Args:
        pilots: designs on the boundary.
        displaced: the share of the set that a shift of the margin displaces.
        negligible: the share at which to stop.
    """
    if not isinstance(belief, NodalBelief) or belief.nodes.exact:
        return belief, 0.0
    uncertainty, (least, most, working) = belief.uncertainty, _SIZES[belief.separable]
    if isinstance(belief, QuantileBelief) and uncertainty.alpha == 0 and uncertainty.listed is None:
        nodes = uncertainty.nodes(4 * len(belief.nodes), belief.device)
        half = _climbed(belief.on(nodes), pilots[::2])
        whole = _climbed(half, pilots)
        # What the other half of the pilots gains is about what any other design still would.
        return whole, displaced(2 * _shift(half.value(pilots), whole.value(pilots)))
    most = min(most, _LARGEST_TABLE // (belief.kriging.count * len(belief.kriging.processes)))
    fine, before, error = belief, belief.value(pilots), 0.0
    while not fine.nodes.exact:
        size = len(uncertainty.listed) if uncertainty.listed is not None else 4 * len(fine.nodes)
        fine = belief.on(uncertainty.nodes(size, belief.device))
        after = fine.value(pilots)
        # The step from a quarter of the nodes is about twice the error that is left.
        error = 0.0 if fine.nodes.exact else displaced(_shift(before, after)) / 2
        before = after
        if error == 0 or (error <= negligible and size >= least) or 4 * size > most:
            break
    if isinstance(fine, QuantileBelief):
        pool = fine
        for size in (_MIDDLE * working, working):
            if len(pool.nodes) > 2 * size:
                fine = _focused(pool, pilots, before, size, fine)
    return fine, error


def _shift(before: Tensor, after: Tensor) -> float:
    """The mean change of the margin; 0 if it is rounding, as when the pivot stays the same node."""
    change = (after - before).abs()
    return float(change.mean()) if change.max() > 1e-6 * before.abs().max() else 0.0


def _climbed(belief: QuantileBelief, pilots: Tensor) -> QuantileBelief:
    """The belief with each pilot's worst case as a node: inside the support, no list holds it."""
    nodes, uncertainty = belief.nodes, belief.uncertainty
    low, high = hull(nodes.values)
    start = nodes.values[belief.near_pivot(pilots, 0)[0][:, 0]]
    width = (high - low) * start.new_tensor(uncertainty.continuous)

    def violation(shift: Tensor) -> Tensor:
        inputs = uncertainty.combine(pilots, start + width * shift)
        return belief.faces.violation(belief.kriging.mean(inputs))

    ends = torch.stack([low - start, high - start]) / (high - low)
    moves = width * ascend(violation, torch.zeros_like(start), ends, _CLIMB, 0.0)
    if not (moved := moves.any(-1)).any():
        return belief
    values = torch.cat([nodes.values, (start + moves).clamp(low, high)[moved]])
    return belief.on(Nodes(values, values.new_full((len(values),), 1 / len(values))))


def _focused(
    pool: QuantileBelief, pilots: Tensor, quantiles: Tensor, size: int, backing: QuantileBelief
) -> QuantileBelief:
    """The belief on `size` of the pool's nodes, most of them near the pilots' quantiles.

    Args:
        backing: the belief that settles close calls.
    """
    lowest = torch.full_like(pool.nodes.weights, torch.inf)
    highest = -lowest
    # The last pilots are held out, so that they tell how other designs will fare.
    seen = slice(max(1, 3 * len(pilots) // 4))
    for pilot, quantile in zip(pilots[seen].split(4), quantiles[seen].split(4), strict=True):
        gaps = pool.violations(pilot) - quantile[:, None]
        lowest, highest = lowest.minimum(gaps.amin(0)), highest.maximum(gaps.amax(0))
    remoteness = torch.maximum(lowest, -highest)
    few = int(_SETTLED_SHARE * size)
    near = remoteness <= remoteness.kthvalue(size - 2 * few)[0].clamp_min(0)
    classes = [(near, size - 2 * few), (~near & (lowest > 0), few), (~near & (lowest <= 0), few)]
    index, weights, positions = [], [], []
    for member, quota in classes:
        kept = member.nonzero()[:quota, 0]
        index.append(kept)
        share = pool.nodes.weights[kept]
        weights.append(share * (pool.nodes.weights[member].sum() / share.sum()))
        positions.append(torch.linspace(0, 1, len(kept), device=pool.device))
    order = torch.cat(positions).argsort(stable=True)
    nodes = Nodes(pool.nodes.values[torch.cat(index)[order]], torch.cat(weights)[order])
    focused = pool.on(nodes)
    beyond = (focused.violations(pilots) > quantiles[:, None]).double() @ nodes.weights
    slip = (beyond - pool.allowance).abs().max()
    # A list promises exact shares, so a design unlike the pilots must reach the pool too.
    unseen = 4 * nodes.weights.max() if pool.nodes.exact else 0.0
    return focused.backed_by(backing, float(2 * slip + unseen))
