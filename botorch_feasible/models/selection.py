"""The choice among kernels, and between a clean and a noisy simulator, by BIC."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_feasible.models.families import ROUGH, Family, Warped
from botorch_feasible.models.likelihood import Hypothesis, Likelihood
from botorch_feasible.numerics.tensors import as_float64

# Nats by which noise must explain the data better, before a simulator is taken to be noisy.
_NOISE_EVIDENCE = 4.0
# A hypothesis that trails by more nats is fitted again only once the data have grown.
_CONTENDER = 8.0
# The growth of the data after which every hypothesis is fitted again.
_GROWTH = 1.15
# And after which one also starts afresh, in case its warm start sits in a poor optimum.
_RESTART = 1.5
# Evaluations of the likelihood per descent. A warm descent goes on at the next fit.
_COLD_STEPS, _WARM_STEPS = 150, 50
# Logarithms of the inverse length scales that a cold start tries.
_COLD_RATES = (-1.5, -0.5, 0.5, 1.5, 2.5)


@dataclass(frozen=True, eq=False)
class Fit:
    """A hypothesis at its best parameters, as of `count` observations.

    Attributes:
        score: half the BIC; lower is better.
        lag: by how much it trailed the best hypothesis.
        started: the number of observations at its last cold start.
    """

    theta: Tensor
    score: float
    count: int
    started: int
    lag: float = 0.0


# The fits behind a model, for each output or group of outputs: the next fit starts from them.
Memory = dict[Hashable, dict[Hypothesis, Fit]]


def choose(
    likelihood: Likelihood, families: Sequence[Family], earlier: Mapping[Hypothesis, Fit]
) -> tuple[Hypothesis, dict[Hypothesis, Fit]]:
    """The best hypothesis, and all the fits, which warm-start the next choice."""
    hypotheses = [Hypothesis(family) for family in families]
    if likelihood.has_unknown_noise:
        # Under noise, a rough kernel is indistinguishable from a smooth one with more noise.
        smooth = [family for family in families if family.name not in ROUGH] or families
        hypotheses += [Hypothesis(family, noisy=True) for family in smooth]
    fits = {
        hypothesis: fit
        for hypothesis in hypotheses
        if (fit := earlier.get(hypothesis)) is not None
        and len(fit.theta) == len(likelihood.parameters(hypothesis))
    }
    due = [h for h in hypotheses if h not in fits or _is_due(h, fits[h], likelihood.count)]
    fresh: dict[Hypothesis, Fit] = {}
    for hypothesis in due or hypotheses:
        plain = _unwarped(hypothesis)
        base = fresh.get(plain, fits.get(plain))
        if base is None or hypothesis in fits or _is_promising(plain, fresh):
            fresh[hypothesis] = _fit(likelihood, hypothesis, fits.get(hypothesis), base)
    best = min(fresh, key=lambda hypothesis: fresh[hypothesis].score)
    for hypothesis, fit in fresh.items():
        fits[hypothesis] = replace(fit, lag=fit.score - fresh[best].score)
    return best, fits


def chosen(fits: Mapping[Hypothesis, Fit]) -> tuple[Hypothesis, Fit]:
    """The hypothesis that `choose` took, and its fit."""
    return min(fits.items(), key=lambda item: item[1].lag)


def _is_due(hypothesis: Hypothesis, last: Fit, count: int) -> bool:
    # On clean data a noisy hypothesis trails by its penalty alone, which is no sign of life.
    reach = _NOISE_EVIDENCE if hypothesis.noisy else _CONTENDER
    return last.lag < reach or count >= _GROWTH * last.count or count < last.count


def _unwarped(hypothesis: Hypothesis) -> Hypothesis | None:
    family = hypothesis.family
    return replace(hypothesis, family=family.base) if isinstance(family, Warped) else None


def _is_promising(plain: Hypothesis | None, fresh: Mapping[Hypothesis, Fit]) -> bool:
    """Whether a kernel is good enough for its warped form to be tried."""
    if plain not in fresh:
        return False
    best = min(fit.score for other, fit in fresh.items() if _unwarped(other) is None)
    return fresh[plain].score - best < (_NOISE_EVIDENCE if plain.noisy else _CONTENDER)


def _fit(likelihood: Likelihood, hypothesis: Hypothesis, last: Fit | None, base: Fit | None) -> Fit:
    """Descends from the `last` fit and, now and then, afresh: from its unwarped `base` if any."""
    count, results = likelihood.count, []
    if last is not None:
        results.append(likelihood.maximise(hypothesis, last.theta, _WARM_STEPS))
    started = last.started if last is not None else 0
    if count >= _RESTART * started or not math.isfinite(results[0][1]):
        if base is None:
            start = _cold_start(likelihood, hypothesis)
        else:
            family = hypothesis.family
            size = len(family.parameters) - family.dim
            start = torch.cat(
                [base.theta[:size], base.theta.new_zeros(family.dim), base.theta[size:]]
            )
        results.append(likelihood.maximise(hypothesis, start, _COLD_STEPS))
        started = count
    theta, loss = min(results, key=lambda result: result[1])
    penalty = len(theta) * math.log(count) / 2 + _NOISE_EVIDENCE * hypothesis.noisy
    return Fit(theta, loss + penalty, count, started)


def _cold_start(likelihood: Likelihood, hypothesis: Hypothesis) -> Tensor:
    """The best of a few isotropic guesses."""
    centre = [parameter.centre for parameter in likelihood.parameters(hypothesis)]
    dim = hypothesis.family.dim
    guesses = [[rate - math.log(dim) / 2] * dim + centre[dim:] for rate in _COLD_RATES]
    starts = as_float64(guesses, "guesses", likelihood.features.device)
    losses = torch.stack([likelihood.solve(hypothesis, start).loss for start in starts])
    return starts[losses.nan_to_num(math.inf).argmin()]
