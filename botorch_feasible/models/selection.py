"""From outputs to their best fits. The trials of all their contests descend as one batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch

from botorch_feasible.inference.kernels import NamedKernel
from botorch_feasible.models.contest import Contest, Fit, Trial
from botorch_feasible.models.gp import FittedKernel, InterpolatingGP
from botorch_feasible.models.likelihood import Likelihood, Solution, Theta
from botorch_feasible.models.targets import Output, Targets
from botorch_feasible.problems import Box, Observations

# Evaluations of the likelihood per descent, which goes on at the next fit. It ends sooner when a
# step gains under so many nats per observation, plus this share of its lag: it decides nothing.
_STEPS, _FLAT, _BEHIND = 18, 1.5e-3, 0.02
# A fit stands for one such descent for every so many new results, up to the second number.
_NEW, _MOST_PATIENT = 10, 4
# Parameters are fitted on at most so many observations; more cost n^3 and move them little.
_MOST_FITTED = 500


@dataclass(frozen=True, eq=False)
class Selection:
    """Fits `kernels` on the box `space`, by `restricted` likelihood or not.

    Attributes:
        starts: by name, where each earlier fit ended. Fitting updates it.
    """

    space: Box
    kernels: Sequence[NamedKernel]
    restricted: bool
    starts: dict[str, Theta]

    def plain(self, data: Observations) -> Output:
        """Outputs that are taken as they are."""
        return Output(data, (self.space,))

    def rank(self, outputs: Mapping[str, Output]) -> list[list[Fit]]:
        """For each of the named outputs, its fits, the best first."""
        contests = [
            Contest(name, _thinned(output), self.kernels, self.starts)
            for name, output in outputs.items()
        ]
        while wave := [trial for contest in contests for trial in contest.next_wave()]:
            wave.sort(key=lambda trial: (_kind(trial), self.kernels.index(trial.hypothesis.kernel)))
            for _, alike in groupby(wave, _kind):
                self._descend(list(alike))
        return [contest.result() for contest in contests]

    def _descend(self, trials: list[Trial]) -> None:
        choices = [(t, guess) for t in trials if len(t.guesses) > 1 for guess in t.guesses]
        guessing, guesses = [trial for trial, _ in choices], [guess for _, guess in choices]
        losses = iter(self._likelihood(guessing).losses(guesses) if choices else [])
        starts = [
            min(t.guesses, key=lambda _: next(losses)) if len(t.guesses) > 1 else t.guesses[0]
            for t in trials
        ]
        likelihood = self._likelihood(trials)
        patience = min(max(1, trials[0].contest.new // _NEW), _MOST_PATIENT)
        race = _race(trials, likelihood.count)
        ends = likelihood.maximise(starts, _STEPS * patience, lambda f: race(f) / patience**2)
        briers = [0.0] * len(trials)
        if any(trial.contest.output.bends for trial in trials):
            briers = likelihood.brier_scores([theta for theta, _ in ends])
        for trial, end, brier in zip(trials, ends, briers, strict=True):
            trial.contest.record(trial, *end, brier)

    def _likelihood(self, trials: Sequence[Trial]) -> Likelihood:
        hypotheses, two_valued = [trial.hypothesis for trial in trials], _kind(trials[0])[0]
        targets = [t.contest.output.targets(t.hypothesis.bend, t.hypothesis.logged) for t in trials]
        return Likelihood(targets, hypotheses, self.restricted, two_valued)

    def solve(self, data: Observations, fit: Fit, thinned: bool = False) -> Solution:
        """A fit's kernel, for outputs that are taken as they are."""
        output = _thinned(self.plain(data)) if thinned else self.plain(data)
        return self._solve(output.targets("", False), fit)

    def _solve(self, targets: Targets, fit: Fit) -> Solution:
        """For targets that are on the fit's scale already."""
        hypothesis = replace(fit.hypothesis, bend="")
        return Likelihood([targets], [hypothesis], self.restricted).solve(fit.theta)

    def model(self, output: Output, fit: Fit) -> InterpolatingGP:
        """Of one output."""
        h, scale = fit.hypothesis, _thinned(output).scale(fit.hypothesis.bend, fit.theta[-1])
        targets, centre, spread = output.on(scale, h.logged)
        solution = self._solve(targets, fit)
        variance = solution.covariance[0, 0] * spread[0] ** 2
        latent = centre + spread * solution.values[:, 0]
        future = (solution.nugget - solution.sites).clamp_min(0).quantile(0.5) * variance
        noisy = h.noisy and not output.clean
        model = InterpolatingGP(
            output.data,
            FittedKernel(h.kernel, variance.new_tensor(fit.theta)),
            output.spaces[h.logged],
            noisy or output.data.has_known_noise,
            constant=centre[0] + solution.coefficients[0, 0] * spread[0],
            outputscale=variance,
            targets=latent if output.inexact else scale.latent(output.data.Y[:, 0]),
            noise=solution.nugget * variance,
            future_noise=future,
            factor=solution.factor.mul_(variance.sqrt()),
        )
        blurred = noisy and (scale.bent or scale.step)
        model.scales = [replace(scale, blur=float(future.sqrt())) if blurred else scale]
        return model


def _race(trials: Sequence[Trial], count: int) -> Callable[[np.ndarray], np.ndarray]:
    """The gain that keeps each descent going: the more, the further it trails its rivals."""
    lanes = [(trial.contest, trial.hypothesis.bend) for trial in trials]
    # A bend is of no use unless it beats the identity.
    rivals = np.array([[other in (lane, (lane[0], "")) for other in lanes] for lane in lanes])
    penalties = np.array([trial.contest.penalty(trial.hypothesis) for trial in trials])
    to_beat = np.array([min(map(contest.best_score, (bend, ""))) for contest, bend in lanes])

    def gain(losses: np.ndarray) -> np.ndarray:
        scores = (losses + penalties).clip(max=1e300)
        best = np.minimum(np.where(rivals, scores, np.inf).min(1), to_beat)
        return _FLAT * count + _BEHIND * (scores - best)

    return gain


def _kind(trial: Trial) -> tuple[bool, bool, bool]:
    """What the trials of one batch have in common."""
    output = trial.contest.output
    return output.reading.two_valued, output.inexact, output.has_known_noise


def _thinned(output: Output) -> Output:
    """An even share of many observations."""
    if (count := len(output.data)) <= _MOST_FITTED:
        return output
    kept = torch.linspace(0, count - 1, _MOST_FITTED, device=output.data.X.device).round().long()
    return replace(output, data=output.data[kept])
