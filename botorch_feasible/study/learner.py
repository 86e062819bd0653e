"""From a study's state to its model, its next points and its estimate.

Each is a function of the state and the settings alone. Looking at a study therefore never changes
its course, and neither does reopening it.
"""

import copy
import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.estimate import Estimate
from botorch_feasible.estimate.optimum import Optimum
from botorch_feasible.estimate.provenance import Provenance
from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.predictive import ProcessPosterior
from botorch_feasible.models import Surrogate
from botorch_feasible.models.custom import Fit, check_fit
from botorch_feasible.models.surrogate import working_space
from botorch_feasible.numerics.devices import CPU, as_device, placed
from botorch_feasible.numerics.tensors import Stream, as_count, no_autograd
from botorch_feasible.posterior import OptimumPosterior, SetPosterior
from botorch_feasible.posterior.integration import PARTICLES
from botorch_feasible.posterior.moving import moved
from botorch_feasible.posterior.simulated import SimulatedPosterior
from botorch_feasible.problems import Observations, Problem
from botorch_feasible.problems.objective import Objective
from botorch_feasible.strategies import LookAhead, SpaceFilling, Step, Strategy
from botorch_feasible.study.audit import audit_inputs
from botorch_feasible.study.exhaustion import is_spent, last_word, runs_out, without_repeats
from botorch_feasible.study.fitting import Fitted, Fitting
from botorch_feasible.study.journal import Record
from botorch_feasible.study.retests import retests
from botorch_feasible.study.screening import without_codes
from botorch_feasible.study.state import NEVER, State
from botorch_feasible.study.stopping import Check, Standing

# The designs that an answer judges at a time, and the results whose work equals that of the nodes.
_ANSWER_DESIGNS, _NODES = 4096, 64


@dataclass(eq=False)
class _Cache:
    """What follows from the calls as they were `told`: `calls` lacks the error `codes`."""

    told: Observations
    calls: Observations
    codes: dict[str, list[float]]
    fitted: Fitted | None = None
    model: Model | None = None


class Learner:
    """The numerical half of a `Study`, which gives it the same arguments."""

    seed: int  # set once the journal has been read
    _cached: _Cache | None = None

    def __init__(
        self,
        problem: Problem,
        strategy: Strategy | None,
        surrogate: Surrogate | Fit | None,
        n_initial: int | None,
        device: torch.device | str | None,
        codes: tuple[float, ...],
        plateaus: tuple[float, ...],
        objective: Objective | None = None,
    ) -> None:
        self._codes, self.objective = codes, objective
        self.problem, self.device = problem, as_device(device)
        self.strategy = LookAhead() if strategy is None else strategy
        self.surrogate = Surrogate() if surrogate is None else surrogate
        if not isinstance(self.strategy, Strategy):
            raise TypeError(f"strategy must be an instance of Strategy, got {strategy!r}.")
        if not isinstance(self.surrogate, Surrogate):
            check_fit(self.surrogate)
        self.strategy.check(problem)
        if objective is not None and not self.strategy.serves_objectives:
            raise ValueError(
                f"{self.strategy!r} learns a whole set, and cannot minimize or maximize. "
                "The default strategy can."
            )
        size = self.strategy.initial_size(problem) if n_initial is None else n_initial
        most = math.inf if problem.uncertainty or problem.feasible.random else problem.space.size
        self.n_initial = int(min(as_count(size, "n_initial"), most))
        self._fitting = Fitting(
            problem, self.strategy, self.surrogate, self.n_initial, plateaus, objective
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cached": None}

    @property
    def methods(self) -> list[tuple[str, str]]:
        """How calls are chosen and the model is fitted, in words."""
        fit = getattr(self.surrogate, "__name__", self.surrogate)
        return [("Strategy", _text(self.strategy)), ("Model", _text(fit))]

    @no_autograd
    def settings(self) -> dict[str, str]:
        """Digests of all that a journal's notes on the model, and those on the set, depend on."""
        problem, space = self.problem, self.problem.space
        probe = problem.allowed(space.from_unit(Stream(CPU, 0).sobol(256, problem.dim)))
        of_set = [problem, self.strategy, self.surrogate, space.logged, probe.tolist()]
        if self.objective is not None:
            of_set.append(self.objective.probed(problem).tolist())
        if problem.design_columns == 0:
            of_set += [problem.spread(Stream(CPU, 0).sobol(16, problem.unit_dim)).float().tolist()]
        if problem.uncertainty is not None:
            nodes = problem.uncertainty.nodes(16, CPU)
            of_set += [nodes.values.float().tolist(), nodes.weights.float().tolist()]
        box = working_space(problem.input_bounds, problem).bounds.float().tolist()
        of_model: list[Any] = [box, space.logged, self.surrogate, type(self.strategy).training]
        of_model += [self._codes, self._fitting.plateaus, *space.choices.values()]
        return {"model": _digest(of_model), "set": _digest(of_set)}

    @no_autograd
    def propose(self, state: State, q: int, tolerance: float) -> tuple[Tensor, list[Record]]:
        """The next q rows, and the journal's notes on each: retests, audits, and the strategy's.

        They are fewer if a finite problem has too few left.
        """
        used: list[Fitted] = []

        def fit() -> tuple[Model, SetPosterior]:
            used.append(self._fitted(state))
            return used[0].model, used[0].assessment.coarse

        step = self._step(state, fit)
        calls, pending, memory = step.observations, step.pending, step.memory
        again = audits = pending[:0]
        # With no stop to judge, the baseline needs neither a fit nor an audit.
        judged = tolerance > 0 or not isinstance(self.strategy, SpaceFilling)
        if judged and (standing := self._standing(state, tolerance)):
            fit()
            again = retests(used[0], calls, pending, self.problem)[:q]
            count = standing.audits(q - len(again), len(pending), state.auditing)
            if count and not self.strategy.unfinished(step):
                made = int(calls.audit.sum()) + state.auditing
                audits = audit_inputs(step.adding(again), made, count)
        if finite := runs_out(step):
            audits = without_repeats(step, audits)
        inputs = torch.cat([again, audits])
        if len(inputs) < q:
            chosen = self.strategy.ask(step.adding(inputs), q - len(inputs)).detach()
            if finite:
                legal = self.problem.encode(self.problem.decode(chosen))
                chosen = without_repeats(step.adding(inputs), legal)
            inputs = torch.cat([inputs, chosen])
        if len(rows := self.problem.decode(inputs.cpu())) == 0:
            return rows, []
        notes = self._predictions(used[0].raw, rows) if used else [{} for _ in rows]
        for note in notes[len(again) : len(again) + len(audits)]:
            note["audit"] = True
        notes[-1] |= {"memory": memory} if memory or state.memory else {}
        notes[-1] |= self.check_note(state) if used else {}
        if used:
            starts, before = used[0].starts, state.start.fits
            notes[-1]["fits"] = {key: s for key, s in starts.items() if s != before.get(key)}
        return rows, notes

    def _step(self, state: State, fit: Callable[[], tuple[Model, SetPosterior]]) -> Step:
        calls = self._screened(state).calls
        pending = state.pending.to(calls.X.device)
        stream = Stream(pending.device, self.seed, len(calls), len(pending))
        memory = copy.deepcopy(state.memory)
        return Step(self.problem, calls, pending, self.n_initial, self.seed, stream, memory, fit)

    def _predictions(self, kriging: Kriging, rows: Tensor) -> list[Record]:
        inputs = self.problem.encode(rows).to(kriging.device)[:, None, : kriging.width]
        law, noise = ProcessPosterior(kriging, inputs), kriging.noise.tolist()
        moments = zip(law.mean[:, 0].tolist(), law.variance[:, 0].tolist(), strict=True)
        if not (law.mean + law.variance).isfinite().all():
            return [{} for _ in rows]
        rest: Record = {"noise": noise}
        if any(scales := [scale.as_json() for scale in kriging.scales]):
            rest["scales"] = scales
        return [{"prediction": {"mean": m, "variance": v, **rest}} for m, v in moments]

    def crashed(self, state: State) -> Tensor:
        """Which calls failed, or returned an error code."""
        return self._screened(state).calls.crashed.cpu()

    def suspects(self, state: State) -> list[int]:
        has_results = self._screened(state).calls.measured(self.problem.needed)
        return list(self._fitted(state).suspects) if has_results else []

    def model(self, state: State) -> Model:
        """On the study's device, wherever it was fitted."""
        cache, model = self._screened(state), self._fitted(state).model
        if cache.calls.X.device == self.device:
            return model
        cache.model = cache.model or moved(model, self.device)
        return cache.model

    @no_autograd
    def estimate(
        self,
        state: State,
        output: int | str | None = None,
        reason: str | None = None,
        provenance: Provenance | None = None,
    ) -> Estimate:
        fitted, cache = self._fitted(state), self._screened(state)
        whole, remarks = fitted.assessment, []
        if codes := [f"{code:g} in {name}" for name, own in cache.codes.items() for code in own]:
            remarks.append(("Error codes", f"{', '.join(codes)}: read as failed calls"))
        if fitted.suspects:
            left_out = f"rows {fitted.suspects}, which the other results contradict, are left out"
            remarks.append(("Suspects", left_out))
        if isinstance(getattr(whole.coarse, "whole", whole.coarse), SimulatedPosterior):
            remarks.append(("Simulated designs", "judged by their own results, as free of noise"))
        own = whole if output is None else whole.about(whole.coarse.only(output))
        if self.objective is not None and not isinstance(own, Optimum):
            own = whole.about(OptimumPosterior(own.coarse, self.objective))
        calls = cache.calls
        if (device := self._placed(len(calls), _ANSWER_DESIGNS)) != calls.X.device:
            own, calls = moved((own, calls), device)
        return Estimate.of(own, calls, self.n_initial, reason, remarks, provenance)

    def _placed(self, calls: int, designs: int) -> torch.device:
        """Where to judge so many designs at a time. A user's own fit gets the device as given."""
        if not isinstance(self.surrogate, Surrogate):
            return self.device
        nodes = 0 if self.problem.uncertainty is None else _NODES
        return placed(self.device, designs * (calls + nodes))

    def detached(self) -> Learner | None:
        """One that fits alike, and holds none of the user's code for that; None if it takes any."""
        plain = type(self.strategy).training is Strategy.training
        if not (plain and isinstance(self.surrogate, Surrogate)):
            return None
        other = copy.copy(self)
        other.strategy = LookAhead()
        other._fitting = replace(self._fitting, strategy=other.strategy)
        return other

    def check(self, state: State) -> Check | None:
        """The rough figures, once the initial design is in."""
        calls = self._screened(state).calls
        if len(calls) < self.n_initial or calls.measured(self.problem.needed) < 2:
            return None
        posterior = self._fitted(state).assessment.coarse
        points, error = posterior.points, posterior.rough_error
        return Check(len(calls), points.volume, error, points.evidence, posterior.rough_objective)

    def check_note(self, state: State) -> Record:
        """The same for the journal, whose JSON has no infinity."""
        if (check := self.check(state)) is None:
            return {}
        note = {"check": [min(figure, NEVER) for figure in check[1:4]]}
        return note | ({"objective": check.objective} if math.isfinite(check.objective) else {})

    @no_autograd
    def verdict(self, state: State, tolerance: float) -> str | None:
        """Why the study may stop now: "converged", "empty" or "exhausted"; else None."""
        standing, calls = self._standing(state, tolerance), self._screened(state).calls
        measured = calls.measured(self.problem.needed) > 0
        if not (standing or (self.problem.finite and measured)):
            return None
        fitted = self._fitted(state)
        reason = standing.stop_reason(fitted.data, fitted.assessment) if standing else None
        step = self._step(state, lambda: (fitted.model, fitted.assessment.coarse))
        if runs_out(step) and len(step.pending) == 0 and is_spent(step):
            reason = last_word(fitted.assessment, tolerance)
        return None if reason and len(retests(fitted, calls, calls.X[:0], self.problem)) else reason

    def _standing(self, state: State, tolerance: float) -> Standing | None:
        if (check := self.check(state)) is None:
            return None
        calls, fitted = self._screened(state).calls, self._fitted(state)
        # A prediction is of what the model sees, which a strategy may have made of several calls.
        calls = replace(calls, Y=calls.Y.index_copy(0, fitted.data.number, fitted.data.Y))
        return Standing([*state.checks, check], calls, fitted.assessment.coarse, tolerance)

    @no_autograd
    def _screened(self, state: State) -> _Cache:
        if (cache := self._cached) is None or cache.told is not state.observations:
            device = self._placed(len(state.observations), PARTICLES)
            calls, plateaus = state.observations.to(device), self._fitting.plateaus
            screened = without_codes(calls, self.problem, self._codes, plateaus)
            self._cached = cache = _Cache(state.observations, *screened)
        return cache

    @no_autograd
    def _fitted(self, state: State) -> Fitted:
        cache = self._screened(state)
        cache.fitted = cache.fitted or self._fitting(cache.calls, state, self.seed)
        return cache.fitted


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(_text(parts).encode()).hexdigest()[:16]


def _text(thing: Any) -> str:
    # An object's address differs from one process to the next.
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(thing))
