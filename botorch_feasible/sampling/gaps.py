"""The gaps that some points leave in a cloud of others."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.numerics.tensors import in_chunks


def _distances(cloud: Tensor, taken: Tensor) -> Tensor:
    """From each point of an `N x d` cloud to the nearest one taken; with none, a far one."""
    beyond = 2 * float((cloud - cloud[0]).norm(dim=-1).max()) + 1

    def nearest(part: Tensor) -> Tensor:
        return pad(torch.cdist(part, taken), (0, 1), value=beyond).amin(-1)

    return in_chunks(nearest, cloud, cost=len(taken))


def best_cover(cloud: Tensor, weights: Tensor, taken: Tensor) -> Tensor:
    """The index of the point that, once taken, leaves the least mean squared distance to one.

    The farthest point would lie in a corner, where it stands for little of the cloud.
    """
    gains = _distances(cloud, taken).square() - torch.cdist(cloud, cloud).square()
    return (gains.clamp_min(0) @ weights).argmax()


def largest_gap(cloud: Tensor, taken: Tensor) -> float:
    """The largest share of the cloud in a ball about one of its points that holds none taken."""
    within = torch.cdist(cloud, cloud) < _distances(cloud, taken)[:, None]
    return int(within.sum(-1).max()) / len(cloud)
