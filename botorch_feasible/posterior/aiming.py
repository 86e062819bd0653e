"""Nodes for a small probability, placed where some designs fail.

Of nodes that are spread evenly, or even widely, next to none lie beyond a quantile of 1e-7. So each
design's most likely failures are found on the model, and nodes are drawn about them and weighted.
Some stay spread out, to show a way to fail that the model only suspects.
"""

import math
from functools import partial

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.numerics.devices import CPU, in_chunks
from botorch_feasible.numerics.tensors import Stream, no_autograd
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.posterior.nodal import NodalPosterior
from botorch_feasible.problems import Nodes
from botorch_feasible.problems.scores import REACH
from botorch_feasible.problems.source import Source
from botorch_feasible.sampling.likeliest import Ascent, best_apart, distinct
from botorch_feasible.sampling.shifted import ShiftedMixture

# Directions that are tried at each design. Ascents start from the best: one for each face and so
# many more, and no more than the last number, which an answer always takes.
_DIRECTIONS, _SPARE_STARTS, _STARTS = 64, 2, 16
# Steps of an ascent on a sphere, and towards a boundary with the longest stride of each.
_TURNS, _STEPS, _STRIDE = 5, 7, 2.0
# A way to fail counts if it has about this share of the likeliest one's probability.
_MINOR = 0.01
# Centres nearer than this serve the same designs; and the most of them.
_SAME, _MOST = 0.5, 96
# The share of the nodes that stays spread out.
_WIDE = 0.2


class Aim:
    """Searches of a posterior's uncertain inputs, in their normal scores."""

    def __init__(self, posterior: NodalPosterior, thorough: bool = False) -> None:
        faces = len(posterior.region.faces)
        self._starts = _STARTS if thorough else min(_STARTS, faces + _SPARE_STARTS)
        self._posterior, self._law = posterior, posterior.uncertainty.law
        self._smooth = posterior.space.bounds.new_tensor(self._law.smooth)

    @no_autograd
    def at_quantile(self, pilots: Tensor, alpha: float) -> Tensor:
        """`K x m` scores about which the pilots' quantiles are decided, or may be."""
        index = -float(ndtri(alpha))
        found = []
        for designs, width in ((pilots, 0.0), (pilots[::4], DOUBT)):
            ascent = self._ascent(designs, index, width).turned(_TURNS)
            gaps = ascent.values.amax(1, keepdim=True) - ascent.values
            behind = (gaps / ascent.slopes.norm(dim=-1, keepdim=True).clamp_min(1e-300))[..., 0]
            found.append(ascent.points[index * behind <= -math.log(_MINOR)])
        return torch.cat(found) * self._smooth

    @no_autograd
    def at_limits(self, designs: Tensor, width: float) -> Tensor:
        """`N x S x m` most likely failures, with the outputs `width` deviations worse.

        In place of a way that is too unlikely to count stands the likeliest once more.
        """

        def search(part: Tensor) -> Tensor:
            ascent = self._ascent(part, REACH / 2, width).settled(_STEPS, _STRIDE)
            points = ascent.points * self._smooth
            lengths = points.norm(dim=-1)
            indices = lengths + ascent.shortfalls.clamp(0, 2 * REACH)
            least, best = indices.min(1, keepdim=True)
            counts = indices.square() - least.square() <= -2 * math.log(_MINOR)
            points = points * (REACH / lengths[..., None]).clamp(max=1)
            return points.where(counts[..., None], points.take_along_dim(best[..., None], 1))

        return in_chunks(
            search, designs, cost=self._starts * self._posterior.kriging.count, least=64
        )

    def _ascent(self, designs: Tensor, radius: float, width: float) -> Ascent:
        scores = torch.special.ndtri(Stream(CPU, 0).sobol(_DIRECTIONS, len(self._smooth)))
        scores = scores.to(designs)
        sphere = radius * torch.nn.functional.normalize(scores * self._smooth, dim=-1)
        scores = sphere + scores * (1 - self._smooth)
        violation = partial(self._violation, designs, width)
        starts = best_apart(scores, violation(scores.expand(len(designs), -1, -1)), self._starts)
        return Ascent(violation, starts, self._smooth)

    def _violation(self, designs: Tensor, width: float, scores: Tensor) -> Tensor:
        """`N x S`, at `N x S x m` scores."""
        posterior = self._posterior
        inputs = posterior.problem.combine(designs[:, None], self._law.from_scores(scores))
        if width == 0:
            return posterior.faces.violation(posterior.kriging.mean(inputs))
        law = posterior.law_at(inputs.flatten(0, 1))
        return posterior.faces.interval(law.mean, width * law.sd)[:, 1].view(scores.shape[:2])


def mixture_about(centres: Tensor, law: Source) -> ShiftedMixture:
    """Each distinct centre gets an equal share, so that no design is served worse than another."""
    centres, smooth = centres[distinct(centres, _SAME, _MOST)], centres.new_tensor(law.smooth)
    stretch = (1 + centres.square().sum(-1).mean() / smooth.sum().clamp_min(1)).sqrt()
    return ShiftedMixture.even(centres, stretch**smooth, _WIDE)


def drawn_nodes(mixture: ShiftedMixture, law: Source, size: int) -> Nodes:
    """The weights sum to 1 by a change of the heavy ones alone, which decide nothing."""
    scores, weights = mixture.draw(size, Stream(mixture.centres.device, 0))
    heavy = weights.square() / weights.square().sum()
    weights = (weights + (1 - weights.sum()) * heavy).clamp_min(weights / 100)
    return Nodes(law.from_scores(scores), weights / weights.sum())
