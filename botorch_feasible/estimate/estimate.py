"""What is known of a set."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.estimate import boxes, designs
from botorch_feasible.estimate.assessment import Assessment, Estimator
from botorch_feasible.estimate.band import SimultaneousBand
from botorch_feasible.estimate.conservative import Conservative
from botorch_feasible.estimate.pictures import Picture
from botorch_feasible.estimate.report import Report
from botorch_feasible.estimate.risk import FailureProbability, risk
from botorch_feasible.estimate.summary import summarise
from botorch_feasible.estimate.vorobev import Vorobev
from botorch_feasible.numerics.tensors import CPU, as_count, as_level, no_autograd
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.problems.immutable import Immutable, bare_copy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Estimate(Immutable):
    """The plug-in estimate of a problem's set, and how well it is known.

    `Study` makes one; so can anyone with a fitted BoTorch model of the simulator. Figures are
    computed on first use. Results for a tensor of designs are on its device, others on the CPU.

    Args:
        model: a Gaussian process on the problem's inputs, in the user's units.
        output: an index or a name, for the set of that output's limits alone.
        seed: of the Monte Carlo figures.
    """

    problem: Problem
    _estimator: Estimator
    _assessment: Assessment
    _calls: Observations | None = None
    _n_initial = 0
    _remarks: Sequence[tuple[str, str]] = ()
    _stop_reason: str | None = None

    def __init__(
        self, model: Model, problem: Problem, *, output: int | str | None = None, seed: int = 0
    ) -> None:
        posterior = SetPosterior.of(model, problem, as_count(seed, "seed", 0))
        self._adopt(Assessment(posterior.only(output)))

    @classmethod
    def of(
        cls,
        assessment: Assessment,
        calls: Observations,
        n_initial: int,
        stop_reason: str | None,
        remarks: Sequence[tuple[str, str]],
    ) -> "Estimate":
        """The estimate of a study."""
        estimate = cls.__new__(cls)
        estimate._set(
            _calls=calls, _n_initial=n_initial, _stop_reason=stop_reason, _remarks=remarks
        )
        return estimate._adopt(assessment)

    def contains(self, x: Any) -> Tensor:
        """Whether each of `... x d` designs is in the estimate. None outside the box is."""
        return self._at(x, self._estimator.contains)

    def probability(self, x: Any) -> Tensor:
        """The posterior probability that each of `... x d` designs is in the true set."""
        return self._at(x, self._assessment.posterior.probability)

    def failure_probability(self, x: Any, level: float = 0.95) -> FailureProbability:
        """P(f(x, S) not in feasible) at `... x d` designs of a `QuantileSet`, within the box.

        Returns:
            Its posterior `mean` and `sd`, and `lower` and `upper` ends that hold it at `level`.
        """
        level, posterior = as_level(level), self._assessment.posterior
        if not posterior.space.contains(self.problem.check_designs(x, "x", posterior.device)).all():
            raise ValueError(
                "x must lie within the bounds, and be a legal design: the model knows no other."
            )
        fields = partial(risk, self._assessment, level)
        return FailureProbability(*self._at(x, fields, allowed=False).unbind(-1))

    @property
    def volume(self) -> float:
        """The share of the design box, to about 5%; 0.0 if no design is found."""
        return self._estimator.sample.volume

    @property
    def expected_error(self) -> float:
        """The expected misclassified volume over `volume`, the nodes' error included."""
        return self._estimator.expected_error

    @property
    def deviation(self) -> float:
        """The expected misclassified share of the box: for `vorobev()`, the Vorob'ev deviation."""
        return self._estimator.deviation

    @property
    def level(self) -> float | None:
        """The least probability in `vorobev()`, or the level of `conservative()`; else None."""
        return self._estimator.level

    @no_autograd
    def sample(self, n: int, seed: int = 0) -> Tensor:
        """`n x d` designs, uniform in the estimate. The same seed gives the same designs."""
        n, stream = as_count(n, "n"), self._assessment.stream(4, as_count(seed, "seed", 0))
        if self.volume == 0:
            raise ValueError("The estimate is empty, so there is no design to sample.")
        unit = self._estimator.sample.draw(n, stream)
        return self._assessment.coarse.space.from_unit(unit).cpu()

    def vorobev(self) -> "Estimate":
        """The Vorob'ev expectation: the likeliest designs, up to the set's expected volume."""
        return bare_copy(self)._adopt(Vorobev(self._assessment))

    def conservative(self, level: float = 0.95) -> "Estimate":
        """A part of the estimate that is wholly in the true set with probability `level`.

        It is empty if the data support no such promise.
        """
        return bare_copy(self)._adopt(Conservative(self._band(level)))

    @no_autograd
    def nearest(self) -> designs.Nearest:
        """The design that comes nearest to the specification, and by how much it misses."""
        return designs.nearest(self._assessment)

    @no_autograd
    def safest(self, objective: designs.Objective | None = None, level: float = 0.95) -> Tensor:
        """The d values of the design that is deepest in the set, the model's doubt counted.

        Args:
            objective: a cheap function from an `n x d` tensor of designs to n costs. With it,
                the result is the design of least cost.
            level: the least probability with which the result is in the true set.

        Raises:
            ValueError: if no design is known to be in the set with that probability.
        """
        if objective is None:
            return designs.safest(self._assessment, as_level(level))
        if not callable(objective):
            raise TypeError(f"objective must be a function of n x d designs, got {objective!r}.")
        return designs.cheapest(self._assessment, as_level(level), objective)

    @no_autograd
    def box(self, level: float = 0.95, around: Any = None) -> Tensor:
        """The `2 x d` bounds of a large box that is wholly in the true set with that probability.

        It has the least and the largest allowed value of a discrete input, and one label.

        Args:
            level: the least probability with which all of the box is in the true set.
            around: a design that the box must hold. One near the boundary ends up in a corner.

        Raises:
            ValueError: if the data support no such box.
        """
        design = None if around is None else designs.one_design(self._assessment, around, "around")
        return boxes.box(self._band(level), design)

    @no_autograd
    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        inputs: Sequence[str | int] | None = None,
        through: Any = None,
        show: Literal["confidence", "yield"] = "confidence",
        box: Any = None,
        design: Any = None,
    ) -> "Figure":
        """A map of the set if it has one or two inputs, else a corner plot zoomed to it.

        Args:
            ax: where to draw; by default in a new figure.
            inputs: names or indices of the design inputs to show.
            through: a design, for a map of the slice through it along one or two `inputs`.
            show: what a map's colour is: the model's "confidence" that a design is in the set, or
                the "yield", the probability over the uncertain inputs of meeting the limits. With
                more than two inputs the yield is drawn on a slice.
            box: `2 x d` lows and highs to draw, as `box()` gives them.
            design: a design to mark.
        """
        picture = Picture(self._estimator, self._calls, self._n_initial, show, box, design)
        return picture.draw(ax, inputs, through)

    def __repr__(self) -> str:
        return f"Estimate(volume={self.volume:.3g}, expected_error={self.expected_error:.3g})"

    def __str__(self) -> str:
        return self._report.text()

    def _repr_html_(self) -> str:
        return self._report.html()

    def _adopt(self, estimator: Estimator) -> "Estimate":
        assessment = estimator.assessment
        self._set(_estimator=estimator, _assessment=assessment, problem=assessment.coarse.problem)
        return self

    def _band(self, level: float) -> SimultaneousBand:
        return SimultaneousBand(self._assessment, as_level(level))

    @cached_property
    @no_autograd
    def _report(self) -> Report:
        report = summarise(self._estimator, self._calls, self._stop_reason)
        return replace(report, facts=[*report.facts, *self._remarks])

    @no_autograd
    def _at(self, x: Any, function: Callable[[Tensor], Tensor], allowed: bool = True) -> Tensor:
        """A function of designs that is zero outside the box, and at any but `allowed` ones."""
        posterior = self._assessment.coarse
        points = self.problem.check_designs(x, "x", posterior.device)
        rows = points.reshape(-1, self.problem.dim)
        valid = posterior.space.contains(rows)
        if allowed:
            valid[valid.clone()] = self.problem.allowed(rows[valid])
        # With no valid design, the box's corner gives the result its type.
        values = function(rows[valid] if valid.any() else posterior.space.bounds[:1])
        result = values.new_zeros(len(rows), *values.shape[1:])
        result[valid] = values
        result = result.view(points.shape[:-1] + values.shape[1:])
        return result.to(x.device if isinstance(x, Tensor) else CPU)
