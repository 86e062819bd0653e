"""Which inputs decide a set, or drive a design's failures: their Shapley effects, on the model."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.estimate.reliability import Reliability
from botorch_feasible.numerics.normal import cdf
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import QuantilePosterior, SetPosterior
from botorch_feasible.posterior.aiming import Aim, mixture_about
from botorch_feasible.posterior.integration import on_cube
from botorch_feasible.problems.scenarios import Listed
from botorch_feasible.problems.source import Source
from botorch_feasible.sampling.shapley import shapley_effects
from botorch_feasible.sampling.walk import residual_resample

Shares = dict[str, float]

# Verdicts of the model in all: a share is then good to about 0.01. One costs far more if every node
# needs its own kernel, or the model is large. With the fewest, a share is good to about 0.03.
_VERDICTS, _COSTLY_VERDICTS = 2**16, 2**13
# A model is large if its results, times its processes and inputs, are more than this.
_LARGE = 2048
# The least and the most points, each of which takes a verdict for every input.
_POINTS = 256, 2**14
# Draws among which a design's failures are found.
_DRAWS = 2**15
# In a summary, inputs are named down to this share, and at most so many.
_LEADING, _NAMED = 0.03, 5


def in_set(assessment: Assessment) -> Shares | None:
    """Of the design inputs; None if the set is empty, or the whole box."""
    posterior, sample, stream = assessment.coarse, assessment.sample, assessment.stream(19)
    space, value = posterior.space, on_cube(posterior, posterior.value)
    costly = not getattr(posterior, "separable", not posterior.problem.parts)
    size = posterior.kriging.count * len(posterior.kriging.processes) * space.dim
    verdicts = 0 if costly else _VERDICTS * _LARGE // max(size, _LARGE)
    count = _count(space.dim, max(verdicts, _COSTLY_VERDICTS))
    # An event and its complement have the same effects, and the rarer one tells more of them.
    inside = sample.volume <= 0.5
    unit = sample.resample(count, stream) if inside and sample.volume else None
    if not inside:
        unit = (unit := stream.sobol(4 * count, space.dim))[value(unit) > 0]
        unit = unit[stream.integers(len(unit), count)] if len(unit) else None
    if unit is None:
        return None
    scores = torch.special.ndtri(unit.clamp(1e-15, 1 - 1e-15))
    identity = torch.ones_like(scores[0]).diag()
    effects = shapley_effects(lambda z: (value(cdf(z)) <= 0) == inside, scores, identity, stream)
    return _named(space.names, effects)


def in_failures(whole: Reliability) -> Shares | None:
    """Of the inputs of a failure set; None if no failure is found, or nothing else."""
    law = whole.coarse.chart.law
    return _named(law.names, _effects(law, whole.contains, *whole.failing, whole.stream(19)))


def at_design(whole: SetPosterior, design: Tensor) -> Shares | None:
    """Of the uncertain inputs, where a tolerance has its input's name; None as above."""
    problem, stream = whole.problem.with_alpha(0.5), whole.stream(19)
    posterior = QuantilePosterior(whole.whole_kriging, problem, whole.seed, whole.crashes)

    def fails(values: Tensor) -> Tensor:
        return (
            posterior.faces.violation(posterior.kriging.mean(problem.combine(design, values))) > 0
        )

    if isinstance(law := problem.uncertainty.law, Listed):
        scores, weights = law.scores.to(design), law.weights.to(design)
    else:
        centres = Aim(posterior, thorough=True).at_limits(design[None], 0.0)[0]
        scores, weights = mixture_about(centres, law).draw(_DRAWS, stream)
    failing = fails(law.from_scores(scores))
    return _named(law.names, _effects(law, fails, scores[failing], weights[failing], stream))


def leading(shares: Shares) -> str:
    """The largest, in words."""
    named = [(name, share) for name, share in shares.items() if share >= _LEADING][:_NAMED]
    listed = ", ".join(f"{name} ({share:.0%})" for name, share in named)
    return f"{listed}, by Shapley effect" if named else f"none has {_LEADING:.0%} of the effect"


def _effects(
    law: Source, fails: Callable[[Tensor], Tensor], scores: Tensor, weights: Tensor, stream: Stream
) -> Tensor | None:
    if len(weights) == 0:
        return None
    count = _count(len(law.names), _VERDICTS)
    drawn = residual_resample(weights, count, stream)[stream.permutation(count)]
    own, dependence = law.own_scores(scores[drawn]), law.dependence.to(scores)
    return shapley_effects(lambda z: fails(law.at_own_scores(z)), own, dependence, stream)


def _count(dim: int, verdicts: int) -> int:
    return min(max(verdicts // dim, _POINTS[0]), _POINTS[1])


def _named(names: Sequence[str], effects: Tensor | None) -> Shares | None:
    """The largest first. Several tolerances on one input are one."""
    if effects is None:
        return None
    shares = dict.fromkeys(names, 0.0)
    for name, effect in zip(names, effects.tolist(), strict=True):
        shares[name] += effect
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
