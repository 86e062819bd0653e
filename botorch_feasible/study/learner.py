"""From a study's data to its model, its next points and its estimate.

Each result depends on the data and the seed alone, and on the fit behind the last proposal, which
warm-starts the next. Looking at a study therefore never changes its course.
"""

import copy
import hashlib
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.estimate import Estimate
from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.estimate.provenance import Provenance
from botorch_feasible.inference import Belief
from botorch_feasible.models import ProcessModel, Surrogate
from botorch_feasible.models.calibration import RECENT, calibrate, distrust, surprises
from botorch_feasible.models.failures import fit_failures
from botorch_feasible.models.training import TrainingData
from botorch_feasible.numerics.tensors import CPU, Stream, as_count, as_device, as_float64
from botorch_feasible.problems import Problem
from botorch_feasible.strategies import LookAhead, Strategy
from botorch_feasible.strategies.base import enough_results
from botorch_feasible.strategies.step import Knowledge, Step
from botorch_feasible.study.stopping import StopRule


@dataclass(frozen=True, eq=False)
class Data:
    """All that was told, and the pending rows: CPU tensors in the user's units.

    A failed call's `Y` is NaN, and so is `Yvar` where it was not given.
    """

    X: Tensor
    Y: Tensor
    Yvar: Tensor
    pending: Tensor


class Learner:
    """The numerical half of a `Study`, which gives it the same arguments."""

    def __init__(
        self,
        problem: Problem,
        strategy: Strategy | None,
        n_initial: int | None,
        seed: int,
        device: torch.device | str | None,
        surrogate: Surrogate | None = None,
    ) -> None:
        self.problem, self.seed, self.device = problem, seed, as_device(device)
        self.strategy = LookAhead() if strategy is None else strategy
        self.surrogate = Surrogate() if surrogate is None else surrogate
        for name, kind in (("strategy", Strategy), ("surrogate", Surrogate)):
            if not isinstance(given := getattr(self, name), kind):
                raise TypeError(f"{name} must be an instance of {kind.__name__}, got {given!r}.")
        self.strategy.check(problem)
        self.n_initial = self.strategy.initial_size(problem)
        if n_initial is not None:
            self.n_initial = as_count(n_initial, "n_initial")
        self.history: list[tuple[int, float, float]] = []
        self._stop_rule = StopRule()
        self._notes: dict[str, Any] = {}
        self._warm: ProcessModel | None = None
        self._surprises: list[list[float]] = []
        self._latest: _Fitted | None = None

    @property
    def memory(self) -> dict[str, Any]:
        """What a resumed study needs besides its data."""
        return {
            "for": self._fingerprint,
            "strategy": self._notes,
            "stop": self._stop_rule.notes,
            "surprises": self._surprises if self._latest is None else self._latest.surprises,
        }

    def restore(self, memory: dict[str, Any]) -> None:
        """Takes up an earlier `memory`, unless it was about another set or strategy."""
        if memory.get("for") == self._fingerprint:
            self._notes, self._stop_rule = memory["strategy"], StopRule(memory["stop"])
            self._surprises = memory["surprises"]

    @cached_property
    def _fingerprint(self) -> str:
        problem = self.problem
        probe = problem.allowed(problem.space.from_unit(Stream(CPU, 0).sobol(256, problem.dim)))
        parts = [problem, self.strategy, self.surrogate, problem.space.logged, probe.tolist()]
        if problem.uncertainty is not None:
            nodes = problem.uncertainty.nodes(16, CPU)
            parts += [nodes.values.float().tolist(), nodes.weights.float().tolist()]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    @torch.no_grad()
    def propose(self, data: Data, q: int) -> Tensor:
        """The next q rows."""

        def learn() -> Knowledge:
            fitted = self._fitted(data)
            self._warm, self._surprises = fitted.knowledge.model, fitted.surprises
            return fitted.knowledge

        notes = copy.deepcopy(self._notes)
        step = Step(
            self.problem,
            self._encode(data.X),
            data.Y.to(self.device),
            self._encode(data.pending),
            self.n_initial,
            self.seed,
            Stream(self.device, self.seed, len(data.X), len(data.pending)),
            learn,
            notes,
        )
        rows = self.problem.decode(self.strategy.ask(step, q).cpu())
        self._notes = notes
        return rows

    def model(self, data: Data) -> ProcessModel:
        return self._fitted(data).knowledge.model

    def estimate(
        self, data: Data, output: int | str | None = None, stop_reason: str | None = None
    ) -> Estimate:
        provenance = Provenance(self.problem.encode(data.X), data.Y, self.n_initial, stop_reason)
        fitted = self._fitted(data)
        if output is None:
            return Estimate.of(fitted.assessment, provenance)
        knowledge = fitted.knowledge
        belief = Belief.of(knowledge.model, knowledge.problem, output)
        return Estimate.of(Assessment(belief, knowledge.seed, knowledge.gate), provenance)

    @torch.no_grad()
    def status(self, data: Data) -> tuple[float, float] | None:
        """A rough volume and expected error, once the initial design is in."""
        if not self._started(data):
            return None
        found = self._fitted(data).knowledge.survey
        if not self.history or self.history[-1][0] < len(data.X):
            self.history.append((len(data.X), found.volume, found.error))
        return found.volume, found.error

    @torch.no_grad()
    def verdict(self, data: Data, tolerance: float) -> str | None:
        """Why the study may stop now: "converged" or "empty"; else None."""
        if self.status(data) is None:
            return None
        fitted = self._fitted(data)
        return self._stop_rule.judge(
            len(data.X), fitted.knowledge, fitted.assessment, fitted.surprises, tolerance
        )

    def _started(self, data: Data) -> bool:
        return len(data.X) >= self.n_initial and int(data.Y.isfinite().all(-1).sum()) >= 2

    def _encode(self, rows: Tensor) -> Tensor:
        return self.problem.encode(rows).to(self.device)

    @torch.no_grad()
    def _fitted(self, data: Data) -> "_Fitted":
        if self._latest is not None and self._latest.calls == len(data.X):
            return self._latest
        inputs, outputs = self._encode(data.X), data.Y.to(self.device)
        good = outputs.isfinite().all(-1)
        if not good.any():
            raise RuntimeError("The study has no result yet: tell it one, or run it.")
        results = TrainingData.parse(inputs[good], outputs[good], data.Yvar.to(self.device)[good])
        problem, training = self.strategy.training(self.problem, results)
        model = self.surrogate.fit(
            training.X, training.Y, training.Yvar, problem=problem, warm=self._warm
        )
        recent = as_float64(self._surprises, "surprises", self.device).view(-1, problem.n_outputs)
        if self._warm is not None and (seen := len(self._warm.train_X)) < len(training.X):
            new = surprises(self._warm, training.X[seen:], training.Y[seen:])
            recent = torch.cat([recent, new.nan_to_num(1.0)])[-max(RECENT, min(len(new), 32)) :]
        calibrate(model, recent, may_narrow=not (training.Yvar > 0).any())
        if len(results.X) < enough_results(self.problem, self.n_initial):
            distrust(model, problem)
        # If a whole initial design failed, the simulator was broken, not the designs.
        first = int(good.nonzero()[0])
        start, width = first * (first >= self.n_initial), problem.input_space.dim
        failures = fit_failures(inputs[start:, :width], ~good[start:], problem)
        seed = Stream(CPU, self.seed, len(results.X), int((~good).sum())).seed()
        self._latest = _Fitted(
            len(data.X), Knowledge(problem, model, failures, seed), recent.tolist()
        )
        return self._latest


@dataclass(frozen=True, eq=False)
class _Fitted:
    calls: int
    knowledge: Knowledge
    surprises: list[list[float]]

    @cached_property
    def assessment(self) -> Assessment:
        known = self.knowledge
        return Assessment(known.belief, known.seed, known.gate, partial(getattr, known, "survey"))
