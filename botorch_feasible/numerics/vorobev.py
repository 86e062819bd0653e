"""The level of the Vorob'ev expectation."""

import torch
from torch import Tensor


def vorobev_level(probabilities: Tensor, weights: Tensor) -> float:
    """The level a at which {p > a} has the set's expected volume, from `N` weighted points.

    It is interpolated between the sorted probabilities, as KrigInv does for equal weights.
    """
    ranked, order = probabilities[weights > 0].sort(descending=True)
    weights = weights[weights > 0][order]
    # Counting from the likeliest point keeps the digits of a set that is a tiny share of the box.
    above = weights.cumsum(0) - weights
    volume = ranked @ weights
    last = (torch.searchsorted(above, volume, right=True) - 1).clamp_min(0)
    share = ((volume - above[last]) / weights[last]).clamp(0, 1)
    return float(ranked[last].lerp(ranked[(last + 1).clamp_max(len(ranked) - 1)], share))
