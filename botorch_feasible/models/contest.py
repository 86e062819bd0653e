"""Which hypotheses about one output are worth a fit, and which of them wins.

There are too many to fit them all at each call. Those in contention go on from their last fit;
now and then the leader's neighbours are tried, which differ from it in the kernel or in the scales.
On one scale of the output, the *score* decides: the loss, plus a price for each parameter. Between
scales it can be won by a map that only flatters a few results, so the left-out verdicts near the
limits count too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from botorch_feasible.inference.kernels import KERNELS, NamedKernel
from botorch_feasible.inference.kernels.extensions import Mapped, renamed
from botorch_feasible.models.likelihood import CHANCE, EXTRA, NOISE, Hypothesis, Theta
from botorch_feasible.models.targets import Output

# Nats by which noise must explain the data better, before a simulator is taken to be noisy.
_NOISE_EVIDENCE = 4.0
# The most nats that a parameter costs. Its prior charges for it too, so BIC's own price would keep
# a simple kernel long after a richer one predicts better; and less overfits a few dozen results.
_MOST_PRICE = 1.5
# A hypothesis that trails by more nats is fitted again only once the data have grown; so is any
# but the best few.
_REACH, _MOST_CONTENDERS = 8.0, 5
# A scale's merit is its log Brier score, plus this many times its score per result. One that
# trails by more than the second number is not refitted at each call.
_SCORE_WEIGHT, _SCALE_REACH = 0.5, 0.5
# The nats per result that a bend must gain on the identity: less is likelier to be luck than help.
_CLEAR = 0.25
# Brier scores under this are all as good.
_PERFECT = 1e-5
# The growth of the data after which a hypothesis is due again. It then also starts afresh, since
# a warm start stays in the optimum that suited fewer results.
_GROWTH = 1.15
# Logarithms of the inverse length scales that a cold start tries.
_COLD_SCALES = (-1.5, -0.5, 0.5, 1.5, 2.5)
# Decimals of a start: more would lengthen a journal, and be undone by the first step.
_DECIMALS = 4

Named = Hypothesis[NamedKernel]


@dataclass(frozen=True, eq=False)
class Fit:
    """A hypothesis at its best parameters, as of `count` observations.

    Attributes:
        started: the number of observations at its last cold start.
        contends: whether the next fit goes on with it in any case.
        score, merit: what kernels and what scales are compared by, if it has just been fitted.
    """

    hypothesis: Named
    theta: Theta
    count: float
    started: float
    contends: float = 0
    score: float = math.inf
    merit: float = math.inf

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.theta) - EXTRA + self.hypothesis.noisy


class Trial(NamedTuple):
    """A descent from the best of some guesses, whose line began at `started` observations."""

    contest: Contest
    hypothesis: Named
    guesses: list[Theta]
    started: float


class Contest:
    """Among `kernels`, for one `output`. Its earlier fits are in `starts`, under its `name`."""

    def __init__(
        self, name: str, output: Output, kernels: Sequence[NamedKernel], starts: dict[str, Theta]
    ) -> None:
        self.output, self._starts, self._count = output, starts, len(output.data)
        smooth = [kernel for kernel in kernels if not KERNELS[kernel.name].rough] or kernels
        clean = [] if output.random else kernels
        noisy = smooth if output.data.Yvar.isnan().any() else []
        self._kernels = [*map(Hypothesis, clean), *(Hypothesis(kernel, True) for kernel in noisy)]
        self._scales = list(product(["", *output.bends], [False, True][: len(output.spaces)]))
        self._name = name + " two-valued" * output.reading.two_valued + " inexact" * output.inexact
        self._fresh: dict[Named, Fit] = {}
        self._earlier: dict[Named, Fit] = {}
        for kernel, (bend, logged) in product(self._kernels, self._scales):
            h = Hypothesis(kernel.kernel, kernel.noisy, bend, logged)
            start = starts.get(self._key(h))
            if start and len(start) == 3 + len(h.kernel.parameters) + EXTRA:
                theta = [*start[3:-1], output.parameter(bend, start[-1])]
                self._earlier[h] = Fit(h, theta, *start[:3])
        #: The results that no earlier fit has seen.
        self.new = self._count - int(max((fit.count for fit in self._earlier.values()), default=0))

    def _key(self, h: Named) -> str:
        words = h.kernel.label, "noisy" * h.noisy, "on logs" * h.logged, h.bend
        return f"{self._name}: {' '.join(filter(None, words))}"

    def next_wave(self) -> Iterator[Trial]:
        """First the contenders; then the neighbours that the last wave made promising."""
        if not self._fresh:
            contenders = [h for h, fit in self._earlier.items() if fit.contends]
            for h in contenders or [h for h in self._kernels if not self._parents(h)]:
                yield from self._trials(h, None)
            return
        leader = self._ranked()[0]
        best = leader.hypothesis
        rescaled = [replace(best, bend=bend, logged=logged) for bend, logged in self._scales]
        if due := [h for h in rescaled if self._is_due(h)]:
            for h in due:
                yield from self._trials(h, leader)
            return
        # The identity has its own choice of kernel, or a bend would win by a better one alone.
        plain = next((fit for fit in self._ranked() if not fit.hypothesis.bend), leader)
        for lead, kernel in product(dict.fromkeys([leader, plain]), self._kernels):
            h = replace(lead.hypothesis, kernel=kernel.kernel, noisy=kernel.noisy)
            if self._is_due(h):
                parents = self._parents(h)
                promising = [self._fresh[p] for p in parents if self._is_promising(p)]
                if promising or not parents:
                    kin = (f for f in promising if f.hypothesis.kernel.name == h.kernel.name)
                    yield from self._trials(h, next(kin, None), lead)

    def _is_due(self, h: Named) -> bool:
        last = self._earlier.get(h)
        return h not in self._fresh and not (last and _era(last.count) == _era(self._count))

    def _parents(self, h: Named) -> list[Named]:
        """The simpler hypotheses, of which one must do well for this one to be worth its fit."""
        kernel, clean = h.kernel, replace(h, noisy=False)
        if isinstance(kernel, Mapped):
            parents = [replace(h, kernel=kernel.base)]
        elif h.noisy and kernel.name != "rbf":
            parents = [clean, replace(h, kernel=renamed(kernel, "rbf"))]
        else:
            after = KERNELS[kernel.name].after
            parents = [replace(clean, kernel=renamed(kernel, name)) for name in after]
        return [p for p in parents if Hypothesis(p.kernel, p.noisy) in self._kernels]

    def _is_promising(self, h: Named) -> bool:
        """Whether it has just been fitted, and is near the best unmapped one on its scale."""
        rivals = (
            fit.score
            for other, fit in self._fresh.items()
            if other.bend == h.bend
            and other.noisy <= h.noisy
            and not isinstance(other.kernel, Mapped)
        )
        return h in self._fresh and self._fresh[h].score - min(rivals) < _reach(h)

    def _trials(self, h: Named, parent: Fit | None, leader: Fit | None = None) -> Iterator[Trial]:
        """From its last fit and, now and then, afresh: near its `parent`'s, if it has one."""
        if (last := self._earlier.get(h)) is not None:
            yield Trial(self, h, [last.theta], last.started)
            if self._count < _GROWTH * last.started:
                return
        centre, dim = [parameter.centre for parameter in h.kernel.parameters], h.kernel.dim
        kin = next((f for f in (parent, leader, last) if f and f.hypothesis.bend == h.bend), None)
        bends = [kin.theta[-1]] if kin else self.output.guesses(h.bend)
        output = self.output
        nugget = CHANCE if output.reading.two_valued else NOISE
        noise = nugget.centre * h.noisy
        variance = float(nugget is NOISE and (output.inexact or output.has_known_noise))
        shapes = [
            [scale - math.log(dim) / 2] * dim + centre[dim:] + [noise, variance]
            for scale in _COLD_SCALES
        ]
        if parent is not None:
            *shared, own_noise, variance, _ = parent.theta
            noises = [noise, nugget.low / 1.2] if h.noisy > parent.hypothesis.noisy else [own_noise]
            same = parent.hypothesis.bend == h.bend and not h.noisy
            cold = [] if same else shapes[:4:2] if kin is None else shapes
            shapes = [[*shared, *centre[len(shared) :], n, variance] for n in noises] + cold
        guesses = [[*shape, bend] for shape, bend in product(shapes, bends)]
        yield Trial(self, h, guesses, self._count)

    def penalty(self, h: Named) -> float:
        """What is added to a loss, in such a way that scores on all scales compare."""
        size = len(h.kernel.parameters) + h.noisy + bool(h.bend)
        # A clean output can still jitter, as a mesh does; but a kink must not pass for that.
        doubted = bool(h.bend) + (h.noisy and self.output.clean)
        evidence = _NOISE_EVIDENCE * h.noisy + _CLEAR * self._count * doubted
        scale = -self.output.identity_loss * bool(h.bend)
        return size * price(self._count) + evidence + scale

    def best_score(self, bend: str) -> float:
        """On this scale, so far."""
        return min((f.score for h, f in self._fresh.items() if h.bend == bend), default=math.inf)

    def record(self, trial: Trial, theta: Theta, loss: float, brier: float) -> None:
        h, fit = trial.hypothesis, Fit(trial.hypothesis, theta, self._count, trial.started)
        score = loss + self.penalty(h)
        # A cold start comes second, and counts as made even if the warm one did better.
        if (warm := self._fresh.get(h)) is not None and warm.score <= score:
            self._fresh[h] = replace(warm, started=trial.started)
        else:
            merit = math.log(max(brier, _PERFECT)) + _SCORE_WEIGHT * score / self._count
            self._fresh[h] = replace(fit, score=score, merit=merit)

    def _ranked(self) -> list[Fit]:
        """The fresh fits: by the merit of their scale's best, and then by their own score."""
        fits = sorted(self._fresh.values(), key=lambda fit: fit.score)
        bar = self.best_score("")
        merits = {fit.hypothesis.bend: (fit.score > bar, fit.merit) for fit in reversed(fits)}
        return sorted(fits, key=lambda fit: (merits[fit.hypothesis.bend], fit.hypothesis.bend))

    def result(self) -> list[Fit]:
        """All the fits, the best first and old ones last. The fresh ones go into `starts`."""
        best, *_ = fits = self._ranked()
        seen: set[str] = set()
        for rank, fit in enumerate(fits):
            h = fit.hypothesis
            if h.bend == best.hypothesis.bend:
                contends = rank < _MOST_CONTENDERS and not fit.score - best.score >= _reach(h)
            else:
                contends = h.bend not in seen and fit.merit < best.merit + _SCALE_REACH
            seen.add(h.bend)
            theta = [round(t, _DECIMALS) for t in fit.theta[:-1]]
            bend = self.output.lasting(h.bend, fit.theta[-1])
            self._starts[self._key(h)] = [fit.count, fit.started, int(contends), *theta, bend]
        return fits + [fit for h, fit in self._earlier.items() if h not in self._fresh]


def price(count: float) -> float:
    """The nats that a parameter must gain on so many results: BIC's, up to a ceiling."""
    return min(math.log(count) / 2, _MOST_PRICE)


def _reach(h: Named) -> float:
    # On clean data a noisy hypothesis trails by its penalty alone, which is no sign of life.
    return _NOISE_EVIDENCE if h.noisy else _REACH


def _era(count: float) -> int:
    """All hypotheses fall due together, since a batch costs little more than its kernels do."""
    return int(math.log(max(count, 1), _GROWTH))
