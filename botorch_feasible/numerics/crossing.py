"""A weighted quantile of each row, and its neighbours in rank, without a sort."""

import torch
from torch import Tensor

# Bins of a histogram, and the times that one is taken, each within the last one's bin.
_BINS, _PASSES = 256, 2
# Values that are ranked within the last bin. Any more in it are as good as equal.
_RANKED = 24


def around_crossing(values: Tensor, weights: Tensor, allowed: float, reach: int) -> Tensor:
    """`N x (2 reach + 1)` indices into `N x M` values, from larger to smaller.

    The middle one is the first at which the sum of the M weights passes `allowed`. At an end of the
    ranking, the last index repeats.
    """
    top = values.amax(-1, keepdim=True)
    width = (top - values.amin(-1, keepdim=True)).clamp_min(1e-280)
    for _ in range(_PASSES):
        width = width / _BINS
        bins = (top - values).div_(width).long().clamp_(0, _BINS)
        masses = values.new_zeros(len(values), _BINS + 1)
        masses = masses.scatter_add_(1, bins, weights.expand_as(values)).cumsum(-1)
        top = top - width * (masses <= allowed).sum(-1, keepdim=True)
    # Large for the values just above that bin, and very negative for those in it.
    nearness = (values - (top + width / 2).nextafter(top + 1e300)).add_(1e-300).reciprocal_()
    above, first = nearness.topk(reach)
    below, then = nearness.topk(min(_RANKED + reach, len(weights)), largest=False)
    before = nearness.sign_().clamp_min_(0) @ weights
    inside = (before[:, None] + weights[then].cumsum(-1) <= allowed).sum(-1, keepdim=True)
    places = inside + torch.arange(2 * reach + 1, device=values.device)
    least = (above < 0).sum(-1, keepdim=True)
    most = reach - 1 + (below < 0).sum(-1, keepdim=True)
    return torch.cat([first.flip(-1), then], dim=-1).gather(-1, places.clamp(least, most))
