"""Shapley effects of the inputs on an event (Owen, 2014; Il Idrissi, Chabridon and Iooss, 2021).

A group of inputs is worth the variance of the event's probability given them. But for a factor and
a constant, that is the chance that the event recurs, if one of its points keeps these inputs and
has the others drawn anew. So the inputs are restored one by one, in a random order, and each is
credited with what it adds to that chance. This needs points of the event only, however rare it is.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.tensors import Stream

# Points that share an order, and so a factor of the correlations.
_SHARING = 8
# Keeps a singular matrix invertible.
_RIDGE = 1e-9


def shapley_effects(
    occurs: Callable[[Tensor], Tensor], scores: Tensor, correlation: Tensor, stream: Stream
) -> Tensor | None:
    """The m shares, which sum to 1; None if the event is all but certain.

    Args:
        occurs: whether it does at each of `N x m` normal scores of the inputs.
        scores: `N x m`, drawn from the event, and at least 16.
        correlation: `m x m`, of the scores.
    """
    count, dim = len(scores) // (2 * _SHARING), scores.shape[1]
    order = stream.uniform(count, dim).argsort(-1)
    order = torch.cat([order, order.flip(-1)])
    ordered = correlation[order[..., None], order[:, None]]
    roots = torch.linalg.cholesky(add_diagonal(ordered, _RIDGE))
    points = scores[: len(order) * _SHARING].view(len(order), _SHARING, dim)
    points = points.take_along_dim(order[:, None], dim=-1)
    # Behind the first k inputs stand the first k innovations alone.
    own = torch.linalg.solve_triangular(roots.mT, points, upper=True, left=False)
    kept = torch.ones(dim, dim, dtype=torch.bool, device=scores.device).tril(-1)
    innovations = own[:, :, None].where(kept, stream.normal(*own.shape)[:, :, None])
    mixed = (innovations @ roots.mT[:, None]).take_along_dim(order.argsort()[:, None, None], -1)
    recurs = occurs(mixed.flatten(0, 2)).view(mixed.shape[:3]).double().mean(1)
    gains = torch.nn.functional.pad(recurs, (0, 1), value=1.0).diff()
    effects = gains.take_along_dim(order.argsort(), -1).mean(0).clamp_min(0)
    return effects / effects.sum() if recurs[:, 0].mean() < 1 else None
