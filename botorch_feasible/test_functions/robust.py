"""Quantile sets with a closed-form truth: rare failures, and tolerances."""

import math
from dataclasses import dataclass
from functools import cached_property

from scipy import optimize, stats
from torch import Tensor

from botorch_feasible.problems import Problem, QuantileSet, Tolerances, below
from botorch_feasible.test_functions.case import Case
from botorch_feasible.test_functions.feasible import UNIT_SQUARE


@dataclass(frozen=True)
class CornerRisk(Case):
    """Failures come from one corner of two uniform inputs. For any `alpha` up to 0.25."""

    alpha: float = 0.05

    def pose(self) -> Problem:
        if self.alpha > 0.25:
            raise ValueError(f"alpha must be at most 0.25 for this closed form, got {self.alpha}.")
        law = stats.uniform(0, 1)
        return QuantileSet(UNIT_SQUARE, {"s1": law, "s2": law}, below(1.6), self.alpha)

    def function(self, *inputs: Tensor) -> Tensor:
        x, s = inputs
        return self._response(x, ((1 + x) / 2 * s).sum(-1))

    @staticmethod
    def _response(x: Tensor, load: Tensor) -> Tensor:
        return (_bowl(x) + load.exp() / 4)[..., None]

    def _margin(self, x: Tensor) -> Tensor:
        # The load a s1 + b s2 is within t of its top on a triangle of area t^2 / (2 a b).
        a, b = ((1 + x) / 2).unbind(-1)
        return self._violation(self._response(x, a + b - (2 * a * b * self.alpha).sqrt()))


@dataclass(frozen=True)
class RareLoad(Case):
    """So many normal `loads` add up, each by a factor that changes from design to design."""

    loads: int = 3
    alpha: float = 1e-5

    def pose(self) -> Problem:
        laws = {f"s{j + 1}": stats.norm(0, 1) for j in range(self.loads)}
        # The limit grows with the index, so that every alpha leaves about a third of the box.
        limit = 0.45 + math.exp(0.2 * stats.norm.isf(self.alpha))
        return QuantileSet(UNIT_SQUARE, laws, below(limit), self.alpha)

    def function(self, *inputs: Tensor) -> Tensor:
        x, s = inputs
        return self._response(x, (self._factors(x) * s).sum(-1))

    def _factors(self, x: Tensor) -> Tensor:
        phases = x.new_tensor(range(self.loads))
        mixed = (x[..., :1] - 0.5) * phases.cos() + (x[..., 1:] - 0.5) * (2 * phases).sin()
        return (1 + 0.6 * mixed) / self.loads**0.5

    @staticmethod
    def _response(x: Tensor, load: Tensor) -> Tensor:
        return (_bowl(x) + (0.2 * load).exp())[..., None]

    def _margin(self, x: Tensor) -> Tensor:
        load = stats.norm.isf(self.alpha) * self._factors(x).norm(dim=-1)
        return self._violation(self._response(x, load))


def _bowl(x: Tensor) -> Tensor:
    x1, x2 = x.unbind(-1)
    return 4 * (x1 - 0.55) ** 2 + 3 * (x2 - 0.6) ** 2 + 0.2 * x2 * (6 * x1).sin()


class ToleranceBall(Case):
    """Four inputs, each made with a normal error, must land in a ball 95 times in 100."""

    asked = 2**12  # with tolerances, an estimate is slow to judge a design
    _centre = (0.45, 0.5, 0.55, 0.5)
    _radius, _sd, _alpha = 0.4, 0.04, 0.05

    def pose(self) -> Problem:
        return self._pose(Tolerances({f"x{i}": stats.norm(0, self._sd) for i in range(1, 5)}))

    def _pose(self, uncertain: object) -> Problem:
        bounds = {f"x{i}": (0, 1) for i in range(1, 5)}
        return QuantileSet(bounds, uncertain, below(math.log1p(self._radius**2)), self._alpha)

    def function(self, *inputs: Tensor) -> Tensor:
        (made,) = inputs
        return (made - made.new_tensor(self._centre)).square().sum(-1, keepdim=True).log1p()

    def _margin(self, x: Tensor) -> Tensor:
        return (x - x.new_tensor(self._centre)).norm(dim=-1) - self._safe_radius

    @cached_property
    def _safe_radius(self) -> float:
        """The squared distance as made has a noncentral chi-square law."""

        def excess(distance: float) -> float:
            failure = stats.ncx2.sf((self._radius / self._sd) ** 2, 4, (distance / self._sd) ** 2)
            return failure - self._alpha

        return optimize.brentq(excess, self._sd, self._radius)


class ToleranceBallTwin(ToleranceBall):
    """The same set, posed with the four errors as uncertain inputs of their own."""

    def pose(self) -> Problem:
        return self._pose({f"error{i}": stats.norm(0, self._sd) for i in range(1, 5)})

    def function(self, *inputs: Tensor) -> Tensor:
        nominal, errors = inputs
        return super().function(nominal + errors)
