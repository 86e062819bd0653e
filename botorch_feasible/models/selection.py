"""The choice among kernels, and between a clean and a noisy simulator, by BIC."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_feasible.models.extensions import Mapped, renamed
from botorch_feasible.models.families import KERNELS, ROUGH, Family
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
    hypotheses = _hypotheses(families, likelihood.has_unknown_noise)
    fits = {
        hypothesis: fit
        for hypothesis in hypotheses
        if (fit := earlier.get(hypothesis)) is not None
        and len(fit.theta) == len(likelihood.parameters(hypothesis))
    }
    due = [h for h in hypotheses if h not in fits or _is_due(h, fits[h], likelihood.count)]
    fresh: dict[Hypothesis, Fit] = {}
    for hypothesis in due or hypotheses:
        parents = [parent for parent in _parents(hypothesis) if parent in hypotheses]
        promising = [parent for parent in parents if _is_promising(parent, fresh)]
        last = fits.get(hypothesis)
        if not parents or promising or (last is not None and last.lag < _reach(hypothesis)):
            kin = [(p, fresh[p]) for p in promising if p.family.name == hypothesis.family.name]
            fresh[hypothesis] = _fit(likelihood, hypothesis, last, kin[0] if kin else None)
    if not fresh:
        return choose(likelihood, families, {})
    best = min(fresh, key=lambda hypothesis: fresh[hypothesis].score)
    for hypothesis, fit in fresh.items():
        fits[hypothesis] = replace(fit, lag=fit.score - fresh[best].score)
    return best, fits


def chosen(fits: Mapping[Hypothesis, Fit]) -> tuple[Hypothesis, Fit]:
    """The hypothesis that `choose` took, and its fit."""
    return min(fits.items(), key=lambda item: item[1].lag)


def _hypotheses(families: Sequence[Family], may_be_noisy: bool) -> list[Hypothesis]:
    """All of them, each after its parents."""
    # Under noise, a rough kernel is indistinguishable from a smooth one with more noise.
    smooth = [family for family in families if family.name not in ROUGH] or families
    hypotheses = [Hypothesis(family) for family in families]
    hypotheses += [Hypothesis(family, noisy=True) for family in smooth if may_be_noisy]
    order = ("rbf", "anova", "quadratic", *KERNELS[2::-1])
    return sorted(
        hypotheses,
        key=lambda h: (isinstance(h.family, Mapped), h.noisy, order.index(h.family.name)),
    )


def _parents(hypothesis: Hypothesis) -> list[Hypothesis]:
    """The simpler hypotheses, of which one must do well for this one to be worth its fit."""
    family = hypothesis.family
    if isinstance(family, Mapped):
        return [replace(hypothesis, family=family.base)]
    if hypothesis.noisy and family.name != "rbf":
        return [Hypothesis(family), replace(hypothesis, family=renamed(family, "rbf"))]
    if family.name == "quadratic":
        return [Hypothesis(renamed(family, name)) for name in ("anova", "rbf")]
    if family.name in ROUGH:
        return [Hypothesis(renamed(family, KERNELS[KERNELS.index(family.name) + 1]))]
    return []


def _reach(hypothesis: Hypothesis) -> float:
    # On clean data a noisy hypothesis trails by its penalty alone, which is no sign of life.
    return _NOISE_EVIDENCE if hypothesis.noisy else _CONTENDER


def _is_due(hypothesis: Hypothesis, last: Fit, count: int) -> bool:
    return last.lag < _reach(hypothesis) or not last.count <= count < _GROWTH * last.count


def _is_promising(hypothesis: Hypothesis, fresh: Mapping[Hypothesis, Fit]) -> bool:
    """Whether it has just been fitted, and is near the best of the unmapped ones so far."""
    if hypothesis not in fresh:
        return False
    rivals = (
        f
        for h, f in fresh.items()
        if not isinstance(h.family, Mapped) and h.noisy <= hypothesis.noisy
    )
    return fresh[hypothesis].score - min(fit.score for fit in rivals) < _reach(hypothesis)


def _fit(
    likelihood: Likelihood,
    hypothesis: Hypothesis,
    last: Fit | None,
    parent: tuple[Hypothesis, Fit] | None,
) -> Fit:
    """Descends from the `last` fit and, now and then, afresh: from its `parent`'s if it has one."""
    count, results = likelihood.count, []
    if last is not None:
        results.append(likelihood.maximise(hypothesis, last.theta, _WARM_STEPS))
    started = last.started if last is not None else 0
    if count >= _RESTART * started or not math.isfinite(results[0][1]):
        results.append(
            likelihood.maximise(hypothesis, _start(likelihood, hypothesis, parent), _COLD_STEPS)
        )
        started = count
    theta, loss = min(results, key=lambda result: result[1])
    penalty = len(theta) * math.log(count) / 2 + _NOISE_EVIDENCE * hypothesis.noisy
    return Fit(theta, loss + penalty, count, started)


def _start(
    likelihood: Likelihood, hypothesis: Hypothesis, parent: tuple[Hypothesis, Fit] | None
) -> Tensor:
    """The best of a few isotropic guesses and, with what it lacks added, the parent's fit."""
    parameters, dim = likelihood.parameters(hypothesis), hypothesis.family.dim
    centre = [parameter.centre for parameter in parameters]
    guesses = [[rate - math.log(dim) / 2] * dim + centre[dim:] for rate in _COLD_RATES]
    if parent is not None:
        shared, theta = len(parent[0].family.parameters), parent[1].theta.tolist()
        added = centre[shared : shared + len(centre) - len(theta)]
        guesses = [theta[:shared] + added + theta[shared:], *(guesses if hypothesis.noisy else [])]
        if hypothesis.noisy and not parent[0].noisy:
            guesses.append([*theta[:shared], parameters[shared].low / 1.2, *theta[shared:]])
    starts = as_float64(guesses, "guesses", likelihood.features.device)
    losses = torch.stack([likelihood.solve(hypothesis, start).loss for start in starts])
    return starts[losses.nan_to_num(math.inf).argmin()]
