"""Better nodes for a quantile, placed by *pilots*: a few designs on the boundary.

Many fine nodes become a *pool*: the work is done on the ones near the quantile, and the pool
settles only the designs that these leave too close to call. A worst case is found by gradient.
"""

import torch
from torch import Tensor

from botorch_feasible.numerics.optimize import maximise
from botorch_feasible.posterior.ranking import RankedPosterior
from botorch_feasible.problems import Nodes
from botorch_feasible.problems.box import hull

# The share of the working nodes that stands for those which always violate, and likewise never.
_SETTLED_SHARE = 1 / 8
# Evaluations of the search for worst cases between the nodes.
_CLIMB = 40


def climbed[Ranked: RankedPosterior](posterior: Ranked, pilots: Tensor) -> Ranked:
    """With each pilot's worst case as a node: inside the support, no list holds it."""
    nodes, uncertainty = posterior.nodes, posterior.uncertainty
    low, high = hull(nodes.values)
    start = nodes.values[posterior.near_pivot(pilots, 0)[0][:, 0]]
    width = (high - low) * start.new_tensor(uncertainty.continuous)

    def violation(shift: Tensor) -> Tensor:
        inputs = uncertainty.combine(pilots, start + width * shift)
        return posterior.faces.violation(posterior.kriging.mean(inputs))

    ends = torch.stack([low - start, high - start]) / (high - low)
    moves = width * maximise(violation, torch.zeros_like(start), ends, _CLIMB, 0.0, 0.25)
    if not (moved := moves.any(-1)).any():
        return posterior
    values = torch.cat([nodes.values, (start + moves).clamp(low, high)[moved]])
    return posterior.on(Nodes(values, values.new_full((len(values),), 1 / len(values))))


def focused[Ranked: RankedPosterior](
    pool: Ranked, pilots: Tensor, quantiles: Tensor, size: int, backing: Ranked
) -> Ranked:
    """On `size` of the pool's nodes, most near the pilots' quantiles; `backing` has close calls."""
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
    fine = pool.on(nodes)
    beyond = (fine.violations(pilots) > quantiles[:, None]).double() @ nodes.weights
    miss = (beyond - pool.allowance).abs().max()
    # A list promises exact shares, so a design unlike the pilots must reach the pool too.
    unseen = 4 * nodes.weights.max() if pool.nodes.exact else 0.0
    fine.pool, fine.close_call = backing, float(2 * miss + unseen)
    return fine
