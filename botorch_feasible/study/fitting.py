"""From a study's calls to a calibrated model, and its posterior of the set."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from botorch.models.model import Model

from botorch_feasible.estimate.assessment import Assessment, Evidence
from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.models import ProcessModel, Surrogate
from botorch_feasible.models.calibration import calibration, distrust
from botorch_feasible.models.crashes import fit_crashes
from botorch_feasible.models.custom import Fit, fit_with
from botorch_feasible.models.suspects import Starts, fit_without_suspects
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior import OptimumPosterior, SetPosterior
from botorch_feasible.posterior.base import read_for
from botorch_feasible.posterior.simulated import SimulatedPosterior, by_own_results
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.problems.objective import Objective
from botorch_feasible.strategies import Strategy
from botorch_feasible.strategies.base import enough_results
from botorch_feasible.study.state import State
from botorch_feasible.study.stopping import recent_errors

# The newest predictions, which tell of the model as it now is.
_RECORD = 32
# The share of an objective's results, the best, by whose edge its scale is chosen.
_GOOD = 0.25


class Fitted(NamedTuple):
    """A `model` of the `data` that it saw, and the numbers of the `suspects` that it did not.

    Attributes:
        raw: that model before calibration.
        starts: where the next fits start.
    """

    data: Observations
    suspects: list[int]
    model: Model
    raw: Kriging
    starts: Starts
    assessment: Assessment


@dataclass(frozen=True)
class Fitting:
    """The settings of a study that a fit depends on."""

    problem: Problem
    strategy: Strategy
    surrogate: Surrogate | Fit
    n_initial: int
    plateaus: tuple[float, ...]
    objective: Objective | None

    def __call__(self, calls: Observations, state: State, seed: int) -> Fitted:
        limited, start = self.problem.feasible.limited, state.start
        if calls.measured(self.problem.needed) == 0:
            raise RuntimeError(
                "The study has no result yet of some output: tell it one, or run it."
            )
        seed = Stream(CPU, seed, len(calls), int(calls.crashed.sum())).seed()
        problem, data, model, suspects = self._model(calls, start.fits, seed)
        raw = read_for(model, problem)
        factors = calibration(raw, data, (len(calls) - start.calls) * len(data) // len(calls))
        few = calls.measured(limited) < enough_results(self.problem, self.n_initial)
        if few or not data.varied(limited).any():
            factors = distrust(raw, problem, factors)
        if isinstance(self.surrogate, Surrogate):
            cast(ProcessModel, model).calibrate(factors, data.has_known_noise)
        # If a whole initial design crashed, the simulator was broken, not the designs.
        ran = calls[calls.crashed | calls.answered]
        first = int(ran.crashed.int().argmin())
        ran = ran[first * (first >= self.n_initial) :]
        starts = model.starts if isinstance(model, ProcessModel) else start.fits
        crashes = fit_crashes(ran.X[:, : raw.width], ran.crashed, problem, starts)
        calibrated = raw.scaled(factors, data.has_known_noise)
        posterior = SetPosterior.unaimed(
            calibrated, problem, seed, crashes.kriging if crashes else None
        )
        errors = list(filter(math.isfinite, recent_errors(state.checks, len(calls))))
        if problem.finite and calls.clean(problem.feasible, raw.noisy):
            posterior = by_own_results(posterior, calls[~calls.has_number(suspects)])
        if isinstance(posterior, SimulatedPosterior) and posterior.complete:
            errors = []
        if self.objective is None:
            posterior = posterior.aimed_at_doubt()
        else:
            posterior = OptimumPosterior(posterior, self.objective, data.X[:, : problem.dim])
        scores = data.prediction_errors[-_RECORD:] * factors.rsqrt()
        evidence = Evidence(calls, suspects, scores, errors)
        starts = crashes.starts if crashes else starts
        return Fitted(data, suspects, model, raw, starts, Assessment.of(posterior, evidence))

    def _model(
        self, calls: Observations, starts: Starts, seed: int
    ) -> tuple[Problem, Observations, Model, list[int]]:
        """The problem that the model speaks of, the data that it saw, itself, and the suspects."""
        region, surrogate = self.problem.feasible, self.surrogate
        problem, data = self.strategy.training(self.problem, calls.results(bool(region.random)))
        if not isinstance(surrogate, Surrogate):
            data = data.complete(region.limited)
            return problem, data, fit_with(surrogate, data, seed), []
        if type(self.strategy).training is not Strategy.training:
            return problem, data, surrogate.fit_to(data, problem, starts), []

        def fit(rows: Observations, starts: Starts) -> ProcessModel:
            results = rows.results(bool(region.random))
            return surrogate.fit_to(
                results, self._as_fitted(results), starts, self.plateaus, calls.reproduced
            )

        model, suspects = fit_without_suspects(fit, calls, region.limited, starts)
        return problem, data[~data.has_number(suspects)], model, suspects

    def _as_fitted(self, results: Observations) -> Problem:
        """A simulated objective keeps its units for a mean, or is learnt best near its best."""
        problem, region = self.problem, self.problem.feasible
        if self.objective is None or (output := self.objective.output) is None:
            return problem
        if problem.uncertainty is not None:
            return problem.averaging(output)
        costs = self.objective.sign * results.Y[:, output]
        if output in region.limited or costs.isnan().all():
            return problem
        bar, limits = self.objective.sign * float(costs.nanquantile(_GOOD)), list(region.limits)
        limits[output] = (-math.inf, bar) if self.objective.sign > 0 else (bar, math.inf)
        return problem.with_feasible(replace(region, limits=tuple(limits)))
