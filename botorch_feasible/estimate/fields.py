"""What a map shows of an estimate: its boundary, the model's confidence, and the yield."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from botorch_feasible import plots
from botorch_feasible.estimate.assessment import Estimator
from botorch_feasible.estimate.plane import Plane
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Problem, QuantileSet
from botorch_feasible.problems.nodes import TIE

# The nodes of a yield: more give truer contours in the far tail, and a slower picture.
_NODES = 4096
# Without an alpha above 0, the nodes and the contours of a yield reach this risk.
_RISK = 1e-3
# A probability nearer than this to 0 or 1 is beyond what sample paths resolve; and their number.
_RESOLVED, _PATHS = 0.01, 256
# The largest normal score, which a design has that is beyond all doubt.
_SURE = 1e6
# Paths correct a score up to this size. A larger one would spread its correction to the neighbours.
_CORRECTED = 4.0


def alphas(problem: Problem) -> list[float]:
    """The risks that a design may have: one for all limits, one for each, or none."""
    each = problem.parts or [problem]
    return [own.uncertainty.alpha or 0.0 for own in each if isinstance(own, QuantileSet)]


class Yield:
    """The probability over the uncertain inputs that the posterior mean meets every limit."""

    def __init__(self, posterior: SetPosterior) -> None:
        problem, allowed = posterior.problem, alphas(posterior.problem)
        if problem.uncertainty is None:
            raise ValueError(
                'show="yield" needs a model of uncertain inputs, and a FeasibleSet has none: each '
                "design passes or does not. Leave `show` out, or state a QuantileSet."
            )
        fine = (posterior if allowed else posterior.about(problem.with_alpha(_RISK))).measuring()
        self._posterior = fine.surveying(min(filter(None, allowed), default=0.0), _NODES)
        least = 0.0 if any(allowed) else _RISK
        self.shades = plots.yield_shades(
            allowed, max(least, float(self._posterior.nodes.weights.min()))
        )

    def trace(self, plane: Plane, value: np.ndarray) -> np.ndarray:
        """Its normal scores, given the plug-in set's `value` on the same grid."""
        scores = plane.trace(self._scores, self.shades.levels)
        # At the required yield the set has the last word, since it rests on finer nodes.
        for level in self.shades.required:
            inside, outside = scores.clip(level + 1e-9, None), scores.clip(None, level - 1e-9)
            scores = np.where(value <= 0, inside, outside)
        return scores

    def _scores(self, designs: Tensor) -> Tensor:
        """They end a little beyond the outermost contours."""
        risks = self._posterior.violating_share(designs) / (1 + 2 * TIE)
        levels = self.shades.levels
        return -torch.special.ndtri(risks.clamp(0, 1)).clamp(-levels[-1] - 1, -levels[0] + 1)


def field(estimator: Estimator, plane: Plane, yields: Yield | None) -> plots.Field:
    posterior = estimator.assessment.posterior
    problem, plug_in = posterior.problem, plane.trace(posterior.value, [0])
    own = estimator is not estimator.assessment
    value = plane.trace(estimator.value, [0], estimator.effort) if own else plug_in
    forbidden = plane.trace(lambda designs: 1 - 2 * problem.allowed(designs).double(), [0])
    limits = {
        problem.output_names[output]: plane.trace(_alone(posterior, output).value, [0])
        for output in posterior.outputs * (len(posterior.outputs) > 1)
    }
    return plots.Field(
        np.where(forbidden > 0, np.abs(value) + 1e-300, value),
        limits,
        forbidden,
        np.where(forbidden > 0, -_SURE, _confidence(posterior, plane, plug_in)),
        None if yields is None else (yields.trace(plane, plug_in), yields.shades),
    )


def _alone(posterior: SetPosterior, output: int) -> SetPosterior:
    """Of one output's limits, crashes aside."""
    return posterior.of(posterior.whole_kriging, posterior.problem.only(output))


def _confidence(posterior: SetPosterior, plane: Plane, value: np.ndarray) -> np.ndarray:
    """The normal score of the probability of being in the set."""
    if not posterior.by_paths:
        return plane.trace(lambda x: _scores(posterior, x)[0], plots.CONFIDENCE.levels)
    # Paths cost too much for a fine grid. They correct `value` over its standard deviation, and
    # the correction is smooth where the probability is not.
    guess = (-value / plane.trace(partial(_sd, posterior))).clip(-_CORRECTED, _CORRECTED)
    return guess + plane.trace(partial(_correction, posterior), rough=True)


def _correction(posterior: SetPosterior, designs: Tensor) -> Tensor:
    return torch.sub(*(each.clamp(-_CORRECTED, _CORRECTED) for each in _scores(posterior, designs)))


def _sd(posterior: SetPosterior, designs: Tensor) -> Tensor:
    """Of `value`."""
    reach = posterior.upper_bound(designs, 1.0) - posterior.upper_bound(designs, 0.0)
    return reach.clamp_min(posterior.scale / _SURE)


def _scores(posterior: SetPosterior, designs: Tensor) -> tuple[Tensor, Tensor]:
    """That score, and a guess from `value`, which carries it on where it is not resolved."""
    guess = -posterior.value(designs) / _sd(posterior, designs)
    chance = posterior.probability(designs, _PATHS)
    score = torch.special.ndtri(chance.clamp(_RESOLVED, 1 - _RESOLVED))
    score = score.where(chance > _RESOLVED, score.minimum(guess))
    return score.where(chance < 1 - _RESOLVED, score.maximum(guess)), guess
