"""Expected closeness of a standard normal vector to the faces of a box."""

import torch
from torch import Tensor

from botorch_feasible.numerics.normal import cdf, truncated_normal
from botorch_feasible.numerics.orthant import clamped_cholesky
from botorch_feasible.numerics.quadrature import log_sum, normal_rule, quasi_random

# Nodes on each side of a face. They give 1e-7; two outputs need more, for a correlation near 1.
PROXIMITY_NODES = 20
_PAIR_NODES = 64
# Quasi-random points per face, for three outputs or more. They give about 0.5%.
PROXIMITY_DRAWS = 256


def log_proximity(depths: Tensor, kappa: Tensor | float, power: int = 1) -> Tensor:
    """log E (kappa^power - |Z - c|^power)+ for faces at `depths` c, with `power` 1 or 2.

    The closed form is a second difference that cancels for a small kappa; the integral does not.
    """
    h = depths.abs()
    kappa = kappa + torch.zeros_like(h)
    before, before_weights, log_before = normal_rule(h - kappa, kappa, PROXIMITY_NODES)
    behind, behind_weights, log_behind = normal_rule(h, kappa, PROXIMITY_NODES)
    kappa = kappa.unsqueeze(-1)

    def total(slack: Tensor, weights: Tensor) -> Tensor:
        return (weights * (slack if power == 1 else slack * (2 * kappa - slack))).sum(-1)

    far_side = total(kappa - behind, behind_weights) * (log_behind - log_before).exp()
    return log_before + (total(before, before_weights) + far_side).log()


def log_nearest_proximity(
    limits: Tensor, outputs: Tensor, correlation: Tensor, kappa: float
) -> Tensor:
    """log E (kappa - min over faces of |Z_i - c|)+, of shape `b`.

    With u_f the closeness to face f, E max u is the sum over faces of E u_f times the mean of
    max u / sum u under the law tilted by u_f. That ratio lies between 1 / F and 1, so a few draws
    suffice even far in the tail.

    Args:
        limits: `b x F` standardised positions c of the faces.
        outputs: The `F` outputs i that the faces limit.
        correlation: `b x p x p`.
    """
    p = correlation.shape[-1]
    levels = quasi_random(PROXIMITY_DRAWS, p + 1, limits.device)
    c = limits.unsqueeze(-1)
    own, _ = truncated_normal(c - kappa, c + kappa, levels[:, 0])  # b x F x S
    tilt = (kappa - (own - c).abs()).clamp_min(1e-100)
    free = (clamped_cholesky(correlation) @ torch.special.ndtri(levels[:, 1:]).T)[:, outputs]
    slopes = correlation[:, outputs][:, :, outputs].unsqueeze(-1)
    # A free draw, corrected by regression on face f's output, has the conditional law.
    distances = torch.addcmul((free - c).unsqueeze(1), slopes, (own - free).unsqueeze(2)).abs()
    closeness = (kappa - distances).clamp_min(1e-100)  # b x F x F x S
    ratio = (closeness.amax(2) / closeness.sum(2) * tilt).sum(-1) / tilt.sum(-1)
    return log_sum(log_proximity(limits, kappa) + ratio.log())


def log_pair_proximity(
    limits: Tensor, outputs: Tensor, correlation: Tensor, kappa: float
) -> Tensor:
    """The same for one or two outputs, without sampling.

    It is the sum over faces of E[u_f; f is the nearest face]. Given face f's output, the chance
    that the other output stays farther from its own faces is a normal probability.
    """
    same = outputs.unsqueeze(-1) == outputs
    gaps = limits.unsqueeze(-2) - limits.unsqueeze(-1)
    # How far each face's own territory extends below and above it: to the middle of its band.
    below = torch.where(same & (gaps < 0), -gaps / 2, kappa).amin(-1).clamp_max(kappa)
    above = torch.where(same & (gaps > 0), gaps / 2, kappa).amin(-1).clamp_max(kappa)
    start, length = torch.stack([limits - below, limits], -1), torch.stack([below, above], -1)
    nodes, weights, log_scale = normal_rule(start, length, _PAIR_NODES)  # b x F x 2 x nodes
    offset = (start - limits.unsqueeze(-1)).unsqueeze(-1) + nodes

    def per_face(value: Tensor) -> Tensor:
        return value[:, None, None, None]

    rho = correlation[:, :1, -1]
    sd = per_face((1 - rho.square()).clamp_min(1e-12).sqrt())
    centre = per_face(limits) - per_face(rho) * (start.unsqueeze(-1) + nodes).unsqueeze(-1)
    distance = offset.abs().unsqueeze(-1)
    nearer = cdf((centre + torch.minimum(distance, per_face(above))) / sd)
    nearer = nearer - cdf((centre - torch.minimum(distance, per_face(below))) / sd)
    nearest = 1 - (nearer * ~same[:, None, None]).sum(-1)
    totals = (weights * (kappa - offset.abs()) * nearest).sum(-1)
    return log_sum((log_scale + totals.clamp_min(1e-100).log()).flatten(1))
