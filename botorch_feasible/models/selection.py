"""The choice among kernels, and between a clean and a noisy simulator, by BIC."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import torch
from torch import Tensor

from botorch_feasible.inference.kernels import KERNELS, NamedKernel
from botorch_feasible.inference.kernels.extensions import Mapped, renamed
from botorch_feasible.models.gp import FittedKernel, InterpolatingGP
from botorch_feasible.models.likelihood import Hypothesis, Likelihood, Solution, Targets
from botorch_feasible.numerics.tensors import as_float64
from botorch_feasible.problems import Box, Observations

# Nats by which noise must explain the data better, before a simulator is taken to be noisy.
_NOISE_EVIDENCE = 4.0
# A hypothesis that trails by more nats is fitted again only once the data have grown.
_CONTENDER = 8.0
# The growth of the data after which every hypothesis is fitted again.
_GROWTH = 1.15
# And after which one also starts afresh, in case its warm start sits in a poor optimum.
_RESTART = 1.5
# Evaluations of the likelihood per descent, which goes on at the next fit; and the gain in nats
# per observation under which it ends, since it would change no decision.
_STEPS, _FLAT = 80, 3e-4
# Logarithms of the inverse length scales that a cold start tries.
_COLD_SCALES = (-1.5, -0.5, 0.5, 1.5, 2.5)
# Parameters are fitted on at most so many observations; more cost n^3 and move them little.
_MOST_FITTED = 500
# Decimals of a start: more would lengthen a journal, and be undone by the first step.
_DECIMALS = 4

Named = Hypothesis[NamedKernel]


@dataclass(frozen=True, eq=False)
class Fit:
    """A hypothesis at its best parameters, as of `count` observations.

    Attributes:
        started: the number of observations at its last cold start.
        lag: by how much its score trailed the best one.
        score: half the BIC, if it has just been fitted; lower is better.
    """

    hypothesis: Named
    theta: Tensor
    count: float
    started: float
    lag: float = 0.0
    score: float = math.inf

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.hypothesis.kernel.parameters) + self.hypothesis.noisy


@dataclass(frozen=True, eq=False)
class Selection:
    """Fits `kernels` on the box `space`, by `restricted` likelihood or not.

    Attributes:
        starts: by name, the count, started, lag and theta of each earlier fit. Fitting updates it.
    """

    space: Box
    kernels: Sequence[NamedKernel]
    restricted: bool
    starts: dict[str, list[float]]

    def targets(self, data: Observations, thinned: bool = False) -> Targets:
        """The standardised outputs; if `thinned`, an even share of many observations."""
        size = min(len(data), _MOST_FITTED) if thinned else len(data)
        kept = torch.linspace(0, len(data) - 1, size, device=data.X.device).round().long()
        values, known = data.standardised[kept], (data.Yvar / data.spread**2)[kept, 0]
        return Targets(
            self.space.centred(data.X[kept]), torch.ones_like(values[:, :1]), values, known
        )

    def solve(self, data: Observations, fit: Fit, thinned: bool = False) -> Solution:
        return Likelihood([self.targets(data, thinned)], [fit.hypothesis], self.restricted).solve(
            fit.theta
        )

    def rank(self, data: Mapping[str, Observations]) -> list[list[Fit]]:
        """For each of the named data, its fits, the best first. Those far behind may be old."""
        contests = [
            _Contest(self, name, self.targets(own, thinned=True)) for name, own in data.items()
        ]
        while wave := [trial for contest in contests for trial in contest.next_wave()]:
            order = list(self.kernels).index
            wave.sort(key=lambda trial: order(trial.hypothesis.kernel))
            guesses = [
                (trial, guess)
                for trial in wave
                if len(trial.guesses) > 1
                for guess in trial.guesses
            ]
            if guesses:
                trials, thetas = zip(*guesses, strict=True)
                losses = iter(self._likelihood(trials).losses(thetas).tolist())
            starts = [
                min(t.guesses, key=lambda _: next(losses)) if len(t.guesses) > 1 else t.guesses[0]
                for t in wave
            ]
            for trial, end in zip(
                wave, self._likelihood(wave).maximise(starts, _STEPS, _FLAT), strict=True
            ):
                trial.contest.record(trial, *end)
        return [contest.ranking() for contest in contests]

    def _likelihood(self, trials: Sequence["_Trial"]) -> Likelihood:
        targets = [trial.contest.targets for trial in trials]
        return Likelihood(targets, [trial.hypothesis for trial in trials], self.restricted)

    def model(self, data: Observations, fit: Fit) -> InterpolatingGP:
        """Of one output."""
        solution = self.solve(data, fit)
        scale = solution.covariance[0, 0] * data.spread[0] ** 2
        constant = data.centre[0] + solution.coefficients[0, 0] * data.spread[0]
        kernel, noisy = FittedKernel(fit.hypothesis.kernel, fit.theta), fit.hypothesis.noisy
        moments = {"constant": constant, "outputscale": scale, "noise": solution.nugget * scale}
        return InterpolatingGP(data, kernel, self.space, noisy or data.has_known_noise, **moments)


class _Trial(NamedTuple):
    """A descent from the best of some guesses, whose line began at `started` observations."""

    contest: "_Contest"
    hypothesis: Named
    guesses: list[Tensor]
    started: float


class _Contest:
    """The hypotheses for one set of targets. Each wave fits those that the last made promising."""

    def __init__(self, selection: Selection, name: str, targets: Targets) -> None:
        self.targets, self._starts, self._count = targets, selection.starts, len(targets.values)
        unknown = targets.known_noise.isnan()
        self._known_noise, self._earlier, self._fresh = (
            not unknown.all(),
            dict[Named, Fit](),
            dict[Named, Fit](),
        )
        hypotheses = _hypotheses(selection.kernels, bool(unknown.any()))
        self._keys = {h: f"{name}: {h.kernel.label}{' noisy' * h.noisy}" for h in hypotheses}
        for hypothesis, key in self._keys.items():
            if len(start := self._starts.get(key, [])) == 5 + len(hypothesis.kernel.parameters):
                theta = as_float64(start[3:], "start", targets.values.device)
                self._earlier[hypothesis] = Fit(hypothesis, theta, *start[:3])
        if not any(fit.lag < _reach(h) for h, fit in self._earlier.items()):
            self._earlier = {}

    def next_wave(self) -> Iterator[_Trial]:
        for hypothesis in self._keys:
            last = self._earlier.get(hypothesis)
            contends = last is not None and last.lag < _reach(hypothesis)
            recent = last is not None and last.count <= self._count < _GROWTH * last.count
            if hypothesis in self._fresh or (recent and not contends):
                continue
            parents = [parent for parent in _parents(hypothesis) if parent in self._keys]
            promising = [self._fresh[parent] for parent in parents if self._is_promising(parent)]
            if parents and not promising and not contends:
                continue
            if last is not None:
                yield _Trial(self, hypothesis, [last.theta], last.started)
            if last is None or self._count >= _RESTART * last.started:
                known = promising or [self._earlier[p] for p in parents if p in self._earlier]
                kin = (fit for fit in known if fit.hypothesis.kernel.name == hypothesis.kernel.name)
                yield _Trial(
                    self, hypothesis, self._guesses(hypothesis, next(kin, None)), self._count
                )

    def record(self, trial: _Trial, theta: Tensor, loss: float) -> None:
        hypothesis = trial.hypothesis
        size = len(hypothesis.kernel.parameters) + hypothesis.noisy
        score = loss + size * math.log(self._count) / 2 + _NOISE_EVIDENCE * hypothesis.noisy
        # A cold start comes second, and counts as made even if the warm one did better.
        fit, other = (
            Fit(hypothesis, theta, self._count, trial.started, score=score),
            self._fresh.get(hypothesis),
        )
        better = other is None or score < other.score
        self._fresh[hypothesis] = (
            fit if better else replace(cast(Fit, other), started=trial.started)
        )

    def ranking(self) -> list[Fit]:
        best = min(fit.score for fit in self._fresh.values())
        for hypothesis, fit in self._fresh.items():
            self._earlier[hypothesis] = fit = replace(fit, lag=min(1e9, fit.score - best))
            numbers = [fit.count, fit.started, fit.lag, *fit.theta.tolist()]
            self._starts[self._keys[hypothesis]] = [round(number, _DECIMALS) for number in numbers]
        return sorted(self._earlier.values(), key=lambda fit: (fit.score, fit.lag))

    def _is_promising(self, hypothesis: Named) -> bool:
        """Whether it has just been fitted, and is near the best of the unmapped ones so far."""
        if hypothesis not in self._fresh:
            return False
        rivals = (
            f.score
            for h, f in self._fresh.items()
            if not isinstance(h.kernel, Mapped) and h.noisy <= hypothesis.noisy
        )
        return self._fresh[hypothesis].score - min(rivals) < _reach(hypothesis)

    def _guesses(self, hypothesis: Named, parent: Fit | None) -> list[Tensor]:
        """A few isotropic ones and, with what it lacks added, the parent's fit."""
        parameters, dim = hypothesis.parameters(self._known_noise), hypothesis.kernel.dim
        centre = [parameter.centre for parameter in parameters]
        guesses = [[scale - math.log(dim) / 2] * dim + centre[dim:] for scale in _COLD_SCALES]
        if parent is not None:
            *shared, noise, variance = parent.theta.tolist()
            newly_noisy = hypothesis.noisy and not parent.hypothesis.noisy
            noises = [centre[-2], parameters[-2].low / 1.2] if newly_noisy else [noise]
            own = [[*shared, *centre[len(shared) : -2], noise, variance] for noise in noises]
            guesses = own + guesses * hypothesis.noisy
        return list(as_float64(guesses, "guesses", self.targets.values.device))


def _hypotheses(kernels: Sequence[NamedKernel], may_be_noisy: bool) -> list[Named]:
    smooth = [kernel for kernel in kernels if not KERNELS[kernel.name].rough] or kernels
    return [*map(Hypothesis, kernels), *(Hypothesis(k, True) for k in smooth if may_be_noisy)]


def _parents(hypothesis: Named) -> list[Named]:
    """The simpler hypotheses, of which one must do well for this one to be worth its fit."""
    kernel = hypothesis.kernel
    if isinstance(kernel, Mapped):
        return [replace(hypothesis, kernel=kernel.base)]
    if hypothesis.noisy and kernel.name != "rbf":
        return [Hypothesis(kernel), replace(hypothesis, kernel=renamed(kernel, "rbf"))]
    return [Hypothesis(renamed(kernel, name)) for name in KERNELS[kernel.name].after]


def _reach(hypothesis: Named) -> float:
    # On clean data a noisy hypothesis trails by its penalty alone, which is no sign of life.
    return _NOISE_EVIDENCE if hypothesis.noisy else _CONTENDER
