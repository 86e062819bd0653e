"""Sequential Monte Carlo over a ladder of quantile sets (Ait Abdelmalek-Lomenech et al., 2025).

The set at level c holds the designs whose outputs seldom pass their limits by more than c. The
levels fall to 0, which gives the problem's own set. Particles fill the optimistic version of one
set while MEEM learns the next. Once that one is known they move into it, and a new level is set.

Only the levels are remembered. The particles are drawn anew from each model, so none is lost to
an earlier model's mistake.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.acquisition import qLogMEEM
from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.tensors import as_number
from botorch_feasible.posterior import QuantilePosterior, SetPosterior
from botorch_feasible.posterior.integration import PARTICLES, allowed_start, on_cube
from botorch_feasible.problems import Problem, QuantileSet, Region
from botorch_feasible.sampling.subset import KEPT, subset_simulation
from botorch_feasible.sampling.walk import Walk
from botorch_feasible.strategies.base import Strategy
from botorch_feasible.strategies.criteria import LookAhead, maximise
from botorch_feasible.strategies.step import Step

# A set is known when the expected misclassified volume is under this share of its own.
_KNOWN = 0.1
# A level has died out when its set holds less than this share of the particles.
_ALIVE = 0.02
# Steps of the walk per level: time against how well the particles mix.
_MOVES = 4
# Ranks on each side of the pivot whose own variance the optimistic set uses: time against fidelity.
_REACH = 24
# So many levels lead under any volume that is looked for.
_MOST_LEVELS = 60


@dataclass(frozen=True)
class MultilevelMEEM(Strategy):
    """Learns a small quantile set by exact QSI-MEEM on a decreasing sequence of larger ones.

    Args:
        beta: the particles stay where a design would qualify if its outputs were at their
            beta-quantile on the favourable side. Nearer to 1 loses less, and moves on later.
    """

    beta: float = 0.9
    serves_objectives = False

    def __post_init__(self) -> None:
        vars(self).update(beta=as_number(self.beta, "beta"))
        if not 0.5 <= self.beta < 1:
            raise ValueError(f"beta must be a probability in [0.5, 1), got {self.beta}.")

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, QuantileSet):
            raise TypeError(
                f"problem must be a QuantileSet for MultilevelMEEM, got a {type(problem).__name__}."
                " The default strategy finds small sets of every kind."
            )
        if problem.parts or problem.space.stepped:
            raise ValueError(
                "MultilevelMEEM needs continuous inputs and one alpha for all outputs. The default "
                "strategy serves every problem."
            )

    def choose(self, step: Step, q: int) -> Tensor:
        ladder = _Ladder(step, float(ndtri(self.beta)))
        ladder.go_back()
        while (known := ladder.is_known()) and ladder.go_on():
            pass
        step.memory["levels"] = ladder.levels
        if known or not ladder.levels:
            # Few particles are still in doubt, so designs are sought in the band that is.
            return LookAhead(qLogMEEM).choose(step, q)
        criterion = qLogMEEM(step.model, ladder.target(), ladder.designs)
        return maximise(step, criterion, q, criterion.thinned(step.stream, PARTICLES // 2).points)


class _Ladder:
    """The levels, of which the last is being learnt, and particles in the set of the one before."""

    particles: Tensor

    def __init__(self, step: Step, optimism: float) -> None:
        self.posterior = cast(QuantilePosterior, step.posterior)
        self.stream, self.optimism = step.stream, optimism
        self.levels = list(step.memory.get("levels", []))
        self.size = PARTICLES
        self.walk = Walk(on_cube(self.posterior, partial(self._optimistic, _REACH)), self.stream)

    @property
    def designs(self) -> Tensor:
        return self.posterior.space.from_unit(self.particles)

    def go_back(self) -> None:
        """Places the particles, after giving up the levels that too few of them would reach."""
        while True:
            self._place(self.levels[-2] if len(self.levels) > 1 else math.inf)
            lowest = float(self.posterior.value(self.designs).quantile(_ALIVE))
            if not self.levels or self.levels[-1] >= lowest:
                return
            self.levels = [level for level in self.levels if level >= lowest]

    def go_on(self) -> bool:
        """Moves the particles into the last set and adds a level, if a lower one is left."""
        last = self.levels[-1] if self.levels else math.inf
        if last == 0 or len(self.levels) == _MOST_LEVELS:
            return False
        if self.levels:
            self._move(last)
        values = self.posterior.value(self.designs)
        if not (values < last).any():
            return False
        # Weights of 0 and 1 have an effective sample size equal to the share of ones.
        self.levels.append(max(0.0, float(values[values < last].quantile(KEPT))))
        return True

    def is_known(self) -> bool:
        """Whether the last set is known well enough; before the first, that is the whole box."""
        if not self.levels:
            return True
        margin = self.posterior.margin(self.designs)
        gaps = margin.mean[:, 0] - self.levels[-1]
        wrong = torch.special.ndtr(-gaps.abs() / margin.sd[:, 0])
        return bool(wrong.sum() < _KNOWN * (gaps <= 0).sum())

    def target(self) -> SetPosterior:
        """The posterior of the last set, whose limits are looser by the last level."""
        posterior, limits = self.posterior, []
        region, count = posterior.region, len(posterior.outputs)  # a crash stays one
        slacks = (self.levels[-1] / posterior.faces.scales).tolist()
        for (low, high), slack in zip(region.limits[:count], slacks, strict=False):
            # A complement grows as its box shrinks, which must not vanish.
            slack = -min(slack, 0.499 * (high - low)) if region.complement else slack
            limits.append((low - slack, high + slack))
        latent = replace(posterior.kriging, scales=()).select(range(count))
        loosened = posterior.problem.with_feasible(Region(tuple(limits), region.complement))
        return SetPosterior.of(latent, loosened, posterior.seed, posterior.crashes)

    def _place(self, level: float) -> None:
        """Fills a level's optimistic set; on the way down, the pivot stands for all the nodes."""
        if level == math.inf:
            self.particles = allowed_start(self.posterior, self.size, self.stream)[0]
            return
        start = allowed_start(self.posterior, 4 * self.size, self.stream)
        score = on_cube(self.posterior, lambda designs: self._optimistic(0, designs) - level)
        self.particles = subset_simulation(score, start, self.size, _MOVES, self.stream)[0].points
        self._move(level)

    def _move(self, level: float) -> None:
        """Resamples and moves the particles in a level's optimistic set, if any is there."""
        scores = self.walk.score(self.particles)
        if (scores <= level).any():
            self.particles = self.walk.renew(self.particles, scores, level, self.size, _MOVES)[0]

    def _optimistic(self, reach: int, designs: Tensor) -> Tensor:
        return optimistic_quantile(self.posterior, designs, self.optimism, reach)


def optimistic_quantile(
    posterior: QuantilePosterior, designs: Tensor, width: float, reach: int
) -> Tensor:
    """The quantile of the violation, once each node has moved `width` of its deviations inwards.

    Variances are computed within `reach` ranks of the pivot. A node further off moves as the
    nearest of those does.
    """

    def quantile(part: Tensor) -> Tensor:
        violations = posterior.violations(part)
        index = posterior.ranked(violations, reach)
        lower = posterior.node_intervals(part, index, width)[..., 0]
        if reach == 0:
            return lower[:, 0]
        window = violations.gather(1, index)
        shifts = lower - window
        moved = violations + torch.where(violations > window[:, :1], shifts[:, :1], shifts[:, -1:])
        moved = moved.scatter(1, index, lower)
        return moved.gather(1, posterior.ranked(moved))[:, 0]

    return in_chunks(quantile, designs, cost=len(posterior.nodes), least=32)
