"""The gaps that some points leave in a cloud of others."""

import torch
from torch import Tensor


def best_cover(cloud: Tensor, weights: Tensor, taken: Tensor, urgency: Tensor) -> Tensor:
    """The index of the point that, once taken, leaves the least mean squared distance to one.

    The farthest point would lie in a corner, where it stands for little of the cloud.

    Args:
        weights: of the cloud's points, each then multiplied by its nearest taken one's `urgency`.
    """
    distances, nearest = torch.cdist(cloud, taken).min(-1)
    gains = distances.square() - torch.cdist(cloud, cloud).square()
    return (gains.clamp_min(0) @ (weights * urgency[nearest])).argmax()


def largest_gap(cloud: Tensor, taken: Tensor) -> float:
    """The largest share of the cloud in a ball about one of its points that holds none taken."""
    # The distance between equal points, as discrete inputs have, rounds to more than 0.
    radii = torch.cdist(cloud, taken).amin(-1, keepdim=True) - 1e-7
    within = torch.cdist(cloud, cloud) < radii
    return int(within.sum(-1).max()) / len(cloud)
