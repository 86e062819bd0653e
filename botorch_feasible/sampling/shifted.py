"""Importance sampling of normal scores, from a mixture of shifted normal laws.

Beyond a smooth boundary, a normal law keeps its unit spread along the boundary. So only the centres
and their shares are learnt, which a few hundred points can do in any dimension. One component is
centred and wider, for the ways to fail that no centre stands for.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream

# Rounds of expectation and maximisation in a fit.
_ROUNDS = 3
# The share of the draws that is spread evenly over the centres, so that no minor one starves.
_EVEN = 0.1


@dataclass(frozen=True, eq=False)
class ShiftedMixture:
    """Of unit normal laws at `K x m` `centres`, and a `wide` share of a law `stretch` times wider.

    Attributes:
        shares: K, of the draws that are not wide.
    """

    centres: Tensor
    shares: Tensor
    stretch: Tensor
    wide: float

    @classmethod
    def even(cls, centres: Tensor, stretch: Tensor, wide: float) -> ShiftedMixture:
        return cls(centres, torch.full_like(centres[:, 0], 1 / len(centres)), stretch, wide)

    def draw(self, size: int, stream: Stream) -> tuple[Tensor, Tensor]:
        """`size x m` scores, of which any first few are evenly spread, and their probabilities."""
        choice, unit = stream.sobol(size, 1 + self.centres.shape[1]).tensor_split([1], dim=1)
        edges = self.wide + (1 - self.wide) * self.shares.cumsum(0)
        which = torch.searchsorted(edges, choice[:, 0].contiguous()).clamp(max=len(edges) - 1)
        normal = torch.special.ndtri(unit)
        scores = torch.where(
            choice < self.wide, self.stretch * normal, self.centres[which] + normal
        )
        wide = scores.square() @ (1 - self.stretch**-2) / 2 - self.stretch.log().sum()
        shifted = self._log_ratios(scores).logsumexp(-1) + math.log1p(-self.wide)
        return scores, (-shifted.logaddexp(wide + math.log(self.wide))).exp() / size

    def fitted(self, scores: Tensor, weights: Tensor) -> ShiftedMixture:
        """Nearer to these weighted points. A centre moves as far as its points can be trusted."""
        mixture, weights = self, weights / weights.sum()
        for _ in range(_ROUNDS):
            parts = mixture._log_ratios(scores).softmax(-1) * weights[:, None]
            mass = parts.sum(0).clamp_min(1e-150)
            count = (mass.square() / parts.square().sum(0).clamp_min(1e-300))[:, None]
            means = parts.T @ scores / mass[:, None]
            centres = self.centres.lerp(means, count / (count + scores.shape[1]))
            mixture = replace(self, centres=centres, shares=mass.lerp(mass.mean(), _EVEN))
        return mixture

    def _log_ratios(self, scores: Tensor) -> Tensor:
        """`N x K`: each component's density with its share, over the standard normal one."""
        offsets = self.shares.log() - self.centres.square().sum(-1) / 2
        return torch.addmm(offsets, scores, self.centres.T)
