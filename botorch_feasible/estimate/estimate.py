"""What is known of a set."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.estimate import boxes, designs, page
from botorch_feasible.estimate.assessment import LEVEL, Assessment, Estimator
from botorch_feasible.estimate.band import SimultaneousBand
from botorch_feasible.estimate.conservative import Conservative
from botorch_feasible.estimate.importance import Shares, at_design, in_set
from botorch_feasible.estimate.optimum import Optimum
from botorch_feasible.estimate.optimum_summary import study_facts, summarise_optimum
from botorch_feasible.estimate.pictures import Picture
from botorch_feasible.estimate.provenance import Provenance
from botorch_feasible.estimate.report import Report
from botorch_feasible.estimate.risk import FailureProbability, risk
from botorch_feasible.estimate.summary import summarise
from botorch_feasible.estimate.vorobev import Vorobev
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.progress import shows_progress
from botorch_feasible.numerics.tensors import as_count, as_level, no_autograd
from botorch_feasible.posterior import OptimumPosterior, SetPosterior
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.problems.immutable import Immutable, bare_copy
from botorch_feasible.problems.objective import Function, Objective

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
        minimize, maximize: the objective of `best`, as for a `Study`.
    """

    problem: Problem
    _given: Assessment
    _calls: Observations | None = None
    _n_initial = 0
    _remarks: Sequence[tuple[str, str]] = ()
    _stop_reason: str | None = None
    _provenance: Provenance | None = None
    _rule: Estimator | None = None  # by default, the plug-in one

    _kinds: ClassVar[dict[type[Problem], type[Estimate]]] = {}

    def __init_subclass__(cls, of: type[Problem] | None = None) -> None:
        super().__init_subclass__()
        if of is not None:
            Estimate._kinds[of] = cls

    def __new__(cls, model: Any = None, problem: Any = None, **options: Any) -> Estimate:
        kinds = (kind for of, kind in cls._kinds.items() if isinstance(problem, of))
        return super().__new__(next(kinds, cls))

    def __init__(
        self,
        model: Model,
        problem: Problem,
        *,
        output: int | str | None = None,
        seed: int = 0,
        minimize: Function | str | None = None,
        maximize: Function | str | None = None,
    ) -> None:
        posterior = SetPosterior.unaimed(model, problem, as_count(seed, "seed", 0)).only(output)
        if (objective := Objective.of(problem, minimize, maximize)) is None:
            posterior = posterior.aimed_at_doubt()
        else:
            posterior = OptimumPosterior(posterior, objective)
        self._set(_given=Assessment.of(posterior), problem=posterior.problem)

    @classmethod
    def of(
        cls,
        assessment: Assessment,
        calls: Observations,
        n_initial: int,
        stop_reason: str | None,
        remarks: Sequence[tuple[str, str]],
        provenance: Provenance | None = None,
    ) -> Estimate:
        """The estimate of a study."""
        estimate = cls.__new__(cls, problem=(problem := assessment.coarse.problem))
        estimate._set(_given=assessment, problem=problem, _calls=calls, _n_initial=n_initial)
        estimate._set(_stop_reason=stop_reason, _remarks=remarks, _provenance=provenance)
        return estimate

    @shows_progress("Verdicts")
    def contains(self, x: Any) -> Tensor:
        """Whether each of `... x d` designs is in the estimate. None outside the box is."""
        return self._at(x, self._estimator.contains)

    @shows_progress("Probabilities")
    def probability(self, x: Any) -> Tensor:
        """The posterior probability that each of `... x d` designs is in the true set."""
        return self._at(x, self._assessment.posterior.probability)

    @shows_progress("Failure probabilities")
    def failure_probability(
        self, x: Any = None, level: float = 0.95, *, by_output: bool = False
    ) -> FailureProbability | dict[str, FailureProbability]:
        """P(f(x, S) not in feasible) at `... x d` designs of a `QuantileSet`, within the box.

        Args:
            x: left out for a `FailureSet`, which has no design.
            by_output: gives a dict, with one for each output that has a limit, on its own.

        Returns:
            Its posterior `mean` and `sd`, and `lower` and `upper` ends that hold it at `level`.
        """
        level, names = as_level(level), self.problem.output_names
        if not by_output:
            return self._risk(x, level, None)
        return {names[i]: self._risk(x, level, i) for i in self.problem.feasible.limited}

    def _risk(self, x: Any, level: float, output: int | None) -> FailureProbability:
        space = self._given.coarse.space
        if x is None:
            raise TypeError("failure_probability needs the designs x; only a FailureSet has none.")
        if not space.contains(self.problem.check_designs(x, "x", space.bounds.device)).all():
            raise ValueError(
                "x must lie within the bounds, and be a legal design: the model knows no other."
            )
        fields = partial(risk, self._given, level, output)
        return FailureProbability(*self._at(x, fields, allowed=False).unbind(-1))

    @no_autograd
    @shows_progress("Importance")
    def importance(self, x: Any = None) -> dict[str, float]:
        """From each input's name to its Shapley effect, the largest first. They sum to 1.

        Args:
            x: a design, for the effects of the uncertain inputs on whether it fails. Without one,
                they are those of the design inputs on whether a design is in the set; or, for a
                `FailureSet`, those of its inputs on failure.

        Raises:
            ValueError: if by the model that never happens, or always.
        """
        if (shares := self._shares if x is None else self._shares_at(x)) is None:
            what = (
                "the set is empty, or holds everything" if x is None else "x never fails, or always"
            )
            raise ValueError(f"No input is important: by the model, {what}.")
        return dict(shares)

    @cached_property
    @no_autograd
    def _shares(self) -> Shares | None:
        return in_set(self._assessment)

    def _shares_at(self, x: Any) -> Shares | None:
        if self.problem.uncertainty is None:
            raise TypeError(
                f"importance(x) is of the uncertain inputs at a design, and a "
                f"{type(self.problem).__name__} lacks one or the other. Call importance()."
            )
        return at_design(self._given.coarse, designs.one_design(self._given, x, "x"))

    @no_autograd
    @shows_progress("The best design")
    def best(self, level: float = 0.95) -> Tensor:
        """The d values of the best design, by the objective, that qualifies with this probability.

        Raises:
            ValueError: if no design is known to.
        """
        if not isinstance(self._given, Optimum):
            raise TypeError(
                "best needs an objective: give the Study minimize or maximize. For a cheap one, "
                "safest(objective) gives the best design of the set as it is known."
            )
        if self._rule is not None:
            raise TypeError("best has a level of its own: ask the plain estimate for it.")
        if (best := self._given.best(as_level(level))) is None:
            raise ValueError(
                f"No design is known to be in the set with probability {level:g}. Run more "
                "simulations, or lower `level`; `nearest()` gives the one that comes nearest."
            )
        return best.design.cpu().clone()

    @property
    @shows_progress("Volume")
    def volume(self) -> float:
        """The share of the design box, to about 5%; 0.0 if no design is found."""
        return self._estimator.sample.volume

    @property
    @shows_progress("Expected error")
    def expected_error(self) -> float:
        """The expected misclassified volume over `volume`, the nodes' error included."""
        return self._estimator.expected_error

    @property
    @shows_progress("Deviation")
    def deviation(self) -> float:
        """The expected misclassified share of the box: for `vorobev()`, the Vorob'ev deviation."""
        return self._estimator.deviation

    @property
    def level(self) -> float | None:
        """The least probability in `vorobev()`, or the level of `conservative()`; else None."""
        return self._estimator.level

    @no_autograd
    @shows_progress("Designs")
    def sample(self, n: int, seed: int = 0) -> Tensor:
        """`n x d` designs, uniform in the estimate. The same seed gives the same designs."""
        n, stream = as_count(n, "n"), self._assessment.stream(4, as_count(seed, "seed", 0))
        if self.volume == 0:
            raise ValueError("The estimate is empty, so there is no design to sample.")
        unit = self._estimator.sample.draw(n, stream)
        return self._assessment.coarse.space.from_unit(unit).cpu()

    @shows_progress("Vorob'ev expectation")
    def vorobev(self) -> Estimate:
        """The Vorob'ev expectation: the likeliest designs, up to the set's expected volume."""
        return self._ruled_by(Vorobev(self._assessment))

    @shows_progress("Conservative estimate")
    def conservative(self, level: float = 0.95) -> Estimate:
        """A part of the estimate that is wholly in the true set with probability `level`.

        It is empty if the data support no such promise.
        """
        return self._ruled_by(Conservative(self._band(level)))

    @no_autograd
    @shows_progress("The nearest design")
    def nearest(self) -> designs.Nearest:
        """The design that comes nearest to the specification, and by how much it misses."""
        return designs.nearest(self._assessment)

    @no_autograd
    @shows_progress("The safest design")
    def safest(self, objective: Function | None = None, level: float = 0.95) -> Tensor:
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
    @shows_progress("Box")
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
        if design is not None and isinstance(self._given, Optimum):
            return boxes.box_by_the_best(self._given, as_level(level), design)
        return boxes.box(self._band(level), design)

    @no_autograd
    @shows_progress("Plot")
    def plot(
        self,
        ax: Axes | None = None,
        *,
        inputs: Sequence[str | int] | None = None,
        through: Any = None,
        show: Literal["confidence", "yield"] = "confidence",
        box: Any = None,
        design: Any = None,
    ) -> Figure:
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

    @no_autograd
    @shows_progress("Report")
    def report(self, path: str | os.PathLike[str]) -> Path:
        """Writes one HTML file for whoever signs the design off, and returns its path.

        It has the answer in plain words, the design and the box, and the evidence for them.
        """
        plain = self._ruled_by(None) if self._rule else self
        subject = page.Subject(
            self, plain, self._given, self._rule, self._stop_reason, self._provenance
        )
        return page.write(subject, lambda: self._report, path)

    @property
    def headline(self) -> tuple[float, float]:
        """What its study is after, and the relative error by which that stops.

        With an objective, these are its value at `best()`, and what might still be gained. Else
        they are the size of the set that was found, and `expected_error`.
        """
        if not isinstance(self._given, Optimum):
            return self._estimator.sample.volume, self.expected_error
        best = self._given.best(LEVEL)
        return (math.nan, math.inf) if best is None else (best.objective, best.share)

    @shows_progress("Estimate")
    def __repr__(self) -> str:
        if (
            self._rule is None
            and isinstance(self._given, Optimum)
            and (best := self._given.best(LEVEL))
        ):
            return f"Estimate(objective={best.objective:.6g}, still_to_gain={best.gain:.2g})"
        return f"Estimate(volume={self.volume:.3g}, expected_error={self.expected_error:.3g})"

    def __str__(self) -> str:
        return self._report.text()

    def _repr_html_(self) -> str:
        return self._report.html()

    @property
    def _assessment(self) -> Assessment:
        """Of the whole set."""
        return self._given.whole if isinstance(self._given, Optimum) else self._given

    @property
    def _estimator(self) -> Estimator:
        return self._rule or self._assessment

    def _ruled_by(self, rule: Estimator | None) -> Estimate:
        other = bare_copy(self)
        other._set(_rule=rule)
        return other

    def _band(self, level: float) -> SimultaneousBand:
        return SimultaneousBand(self._assessment, as_level(level))

    @cached_property
    @no_autograd
    @shows_progress("Summary")
    def _report(self) -> Report:
        report = self._summary()
        return replace(report, facts=[*report.facts, *self._remarks])

    def _summary(self) -> Report:
        given, reason = self._given, self._stop_reason
        if not isinstance(given, Optimum):
            return summarise(
                self._estimator, self._calls, reason, None if self._rule else self._shares
            )
        if self._rule is None and (best := given.best(LEVEL)) is not None:
            return summarise_optimum(given, best, reason)
        report = summarise(self._estimator, None, reason, None)
        lacking = [("Best design", f"none is known to qualify with {LEVEL:.0%} confidence")]
        facts = [*report.facts, *lacking * (self._rule is None), *study_facts(given, reason)]
        return replace(report, facts=facts)

    @no_autograd
    def _at(self, x: Any, function: Callable[[Tensor], Tensor], allowed: bool = True) -> Tensor:
        """A function of designs that is zero outside the box, and at any but `allowed` ones."""
        posterior = self._given.coarse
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
