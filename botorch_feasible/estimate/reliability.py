"""The probability of a failure set, with the errors of the model and of its own sum.

Subset simulation finds the failures, but its volume is good to a factor of 2. So their most likely
points become the centres of an importance sample, which also covers where the model is in doubt.
"""

import math
from functools import cached_property
from statistics import fmean, stdev
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.estimate.risk import FailureProbability, with_sampling_error
from botorch_feasible.numerics.normal import cdf, log_cdf
from botorch_feasible.numerics.tensors import Stream, no_autograd
from botorch_feasible.posterior import FailurePosterior
from botorch_feasible.posterior.integration import thinned
from botorch_feasible.problems.failure import LEAST_PROBABILITY
from botorch_feasible.problems.scenarios import Listed
from botorch_feasible.sampling import WeightedSample
from botorch_feasible.sampling.likeliest import Ascent, distinct
from botorch_feasible.sampling.shifted import ShiftedMixture
from botorch_feasible.sampling.walk import residual_resample

# Draws in a round; rounds that only fit the mixture; and the least and the most that count.
_DRAWS, _FITS, _LEAST_ROUNDS, _MOST_ROUNDS = 4096, 2, 6, 96
# The relative standard error that ends them.
_PRECISION = 0.005
# The share of the draws that no centre places.
_WIDE = 0.1
# The draws cover the doubt of a model whose deviations are so many times larger.
_WARY = 1.5
# Ascents, their steps, and the centres of each kind: most likely points, and failures at random.
_ASCENTS, _STEPS, _CENTRES = 64, 12, 16
# Points in doubt that are drawn jointly, at a cost of their cube, and their paths.
_DOUBTFUL, _PATHS = 512, 1024
# Directions along which a flat way to fail is sought, the best that are turned, and their steps.
_DIRECTIONS, _TURNED, _TURNS = 2048, 16, 24
# After n passes, a failure probability is under this over n, with 95% confidence.
_RULE_OF_THREE = 3.0


class Drawn(NamedTuple):
    """Weighted scores of the law: those that fail or may, with the `depths` of their failures.

    Attributes:
        error: the standard error of the weight of those that fail.
    """

    scores: Tensor
    weights: Tensor
    depths: Tensor
    error: float


class Reliability(Assessment, of=FailurePosterior):
    """The plug-in failure set. Its `sample` lies in the cube of the law's own probabilities."""

    coarse: FailurePosterior
    title = "Failure probability"

    def values(self, scores: Tensor) -> Tensor:
        return self.coarse.chart.law.from_scores(scores)

    def ascent(self, starts: Tensor) -> Ascent:
        """From these scores, towards the most likely failures."""
        smooth = starts.new_tensor(self.coarse.chart.law.smooth)
        return Ascent(lambda scores: -self.value(self.values(scores)), starts, smooth)

    @cached_property
    @no_autograd
    def drawn(self) -> Drawn:
        posterior, stream = self.coarse, self.stream(2)
        if isinstance(law := posterior.chart.law, Listed):
            scores, weights = law.scores.to(stream.device), law.weights.to(stream.device)
            return Drawn(scores, weights, posterior.depth(self.values(scores)), 0.0)
        mixture, parts, sums = self._first_mixture(stream), [], []
        for round_ in range(_FITS + _MOST_ROUNDS):
            scores, weights = mixture.draw(_DRAWS, stream)
            depths = posterior.depth(self.values(scores))
            target = weights * cdf(depths / _WARY)
            if round_ < _FITS:
                mixture = mixture.fitted(scores, target) if target.sum() > 0 else mixture
                continue
            parts.append((scores, weights, depths))
            sums.append(float(weights[depths >= 0].sum()))
            if len(sums) >= _LEAST_ROUNDS:
                error = stdev(sums) / math.sqrt(len(sums))
                if error <= _PRECISION * max(fmean(sums), LEAST_PROBABILITY):
                    break
        scores, weights, depths = map(torch.cat, zip(*parts, strict=True))
        # Where every draw fails, so does the whole law.
        total = weights.sum() if (depths >= 0).all() else len(sums)
        return Drawn(scores, weights / total, depths, error)

    def _first_mixture(self, stream: Stream) -> ShiftedMixture:
        scores, weights = self.coarse.scouted(stream)
        depths = self.coarse.depth(self.values(scores))
        target = (weights.log() + log_cdf(depths / _WARY)).softmax(0)
        # The root gives a minor way to fail its start too.
        starts = scores[residual_resample(target.sqrt(), _ASCENTS, stream)]
        ends = self.ascent(starts).settled(_STEPS).points
        ends = ends[ends.norm(dim=-1).argsort()]
        others = scores[residual_resample(target, _CENTRES, stream)]
        centres = torch.cat([ends[distinct(ends, 1.0, _CENTRES)], others])
        stretch = max(1.0, self.coarse.reach / math.sqrt(scores.shape[1]))
        return ShiftedMixture.even(centres, torch.full_like(scores[0], stretch), _WIDE)

    @cached_property
    def failing(self) -> tuple[Tensor, Tensor]:
        """The scores that fail, and their weights; none if these are too light to tell."""
        scores, weights, depths, _ = self.drawn
        kept = (depths >= 0) & (weights[depths >= 0].sum() >= LEAST_PROBABILITY)
        return scores[kept], weights[kept]

    @cached_property
    def sample(self) -> WeightedSample:
        scores, weights = self.failing
        return WeightedSample(self._value_on_cube, cdf(scores).clamp(1e-15, 1 - 1e-15), weights)

    def _value_on_cube(self, unit: Tensor) -> Tensor:
        return self.value(self.values(torch.special.ndtri(unit)))

    @no_autograd
    def _changes(self, level: float | None) -> Tensor:
        """What each path adds to the plug-in probability, as wide as a claim at `level` needs."""
        posterior, stream = self.coarse.widened(caution := self.caution(level)), self.stream(3)
        scores, weights, depths, _ = self.drawn
        log_doubt = log_cdf(-depths.abs() / caution.max())
        scores, weights = thinned(scores, weights, _DOUBTFUL, stream, log_doubt)
        return posterior.changes(self.values(scores), weights, _PATHS, stream)

    @cached_property
    def misclassified(self) -> float:
        """Here, the expected size of the probability's error."""
        return float(self._changes(None).abs().mean()) + self.blind / 2

    @property
    def node_error(self) -> float:
        error = math.sqrt(2 / math.pi) * self.drawn.error
        return error / max(self.sample.volume, LEAST_PROBABILITY)

    def probability(self, level: float) -> FailureProbability:
        """The plug-in one, or if that is 0 the paths' mean. No upper end is 0."""
        found, hidden = self.sample.volume, self.blind * self.stream(17).sobol(_PATHS, 1)[:, 0]
        # If no output has varied, the model's own doubt is only a guess.
        known = len(self.constant) < len(self.coarse.outputs)
        paths, cautious = (
            (found + known * self._changes(own) + hidden).clamp(0, 1) for own in (None, level)
        )
        mean = paths.new_tensor(found) if found else paths.mean().clamp_min(LEAST_PROBABILITY / 2)
        error, least = paths.new_tensor([self.drawn.error, LEAST_PROBABILITY * (not found)])
        fields = with_sampling_error(mean, paths, cautious, error, level)
        if self.blind:  # they may as well add nothing
            fields[2] = (fields[2].minimum(mean * (found > 0)) - error).clamp_min(0)
        fields[3] = fields[3].maximum(least)
        return FailureProbability(*fields.cpu())

    @cached_property
    def constant(self) -> list[int]:
        """The outputs with a limit whose results are all equal, which teach a model nothing."""
        outputs = self.coarse.outputs
        varied = self.evidence.calls.varied(outputs).tolist() if self.evidence else []
        return [output for output, has in zip(outputs, varied, strict=False) if not has]

    @cached_property
    def blind(self) -> float:  # type: ignore[override]
        """They still show where calls pass; without smooth laws, how many have."""
        if self.evidence is None or not self.constant or getattr(self.coarse, "complete", False):
            return 0.0
        bound = _RULE_OF_THREE / len(self.evidence.calls) if self.unseen is None else self.unseen
        return min(1.0, bound) * (1 - self.sample.volume)

    @cached_property
    @no_autograd
    def unseen(self) -> float | None:
        """The most probability beyond a plane that has all the calls on its near side."""
        law, space, stream = self.coarse.chart.law, self.coarse.space, self.stream(14)
        if self.evidence is None or not all(law.smooth):
            return None
        calls, axes = self.evidence.calls, space.bounds.new_ones(law.unit_dim).diag()
        # From the inputs' own scores, which may be correlated, back to independent ones.
        seen = space.scores(calls.X[calls.answered]) @ space.scores(self.values(axes)).pinverse()

        def nearness(directions: Tensor) -> Tensor:
            return -(directions @ seen.T).amax(-1)

        directions = torch.nn.functional.normalize(stream.normal(_DIRECTIONS, law.unit_dim), dim=-1)
        starts = directions[nearness(directions).topk(_TURNED)[1]]
        return float(cdf(Ascent(nearness, starts, axes.diag()).turned(_TURNS).values.max()))
