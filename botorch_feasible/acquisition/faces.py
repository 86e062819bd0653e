"""The faces of a region, as a margin sees them."""

import math

import torch
from torch import Tensor

from botorch_feasible.inference import Margin
from botorch_feasible.numerics.normal import FAR, log_normal_mass
from botorch_feasible.numerics.orthant import by_doubt

# Outputs are left out while they can change a criterion by less than this share: time against bias.
_SETTLED = 4e-3


def has_band(margin: Margin) -> bool:
    """Whether some output is limited on both sides."""
    return any(math.isfinite(low) and math.isfinite(high) for low, high in margin.region.limits)


def depths(margin: Margin) -> Tensor:
    """`N x F`: how many standard deviations one output's mean lies inside its F = 1 or 2 faces."""
    if has_band(margin):
        return torch.cat([-margin.lower, margin.upper], -1).clamp(-FAR, FAR)
    return torch.minimum(-margin.lower, margin.upper).clamp(-FAR, FAR)


def uncertain_outputs(margin: Margin, weights: Tensor) -> Tensor:
    """`N x K` indices of each point's least certain outputs, as few as leave the sum unchanged."""
    order, log_tails = by_doubt(margin.lower, margin.upper)
    # Correlations matter little to which points count.
    log_doubt = log_normal_mass(margin.lower, margin.upper).sum(-1) + log_tails[:, 0]
    shares = (weights.log() + log_doubt).softmax(0)
    effect = shares @ (log_tails - log_tails[:, :1]).clamp_max(0).exp()
    return order[:, : int((effect.flip(0).cumsum(0) > _SETTLED).sum())]
