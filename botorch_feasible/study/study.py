"""`Study`: ask for points, tell results, and get the set."""

import math
import os
import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from botorch.models.model import Model
from torch import Tensor
from tqdm.auto import tqdm

from botorch_feasible.estimate import Estimate
from botorch_feasible.estimate.provenance import Provenance, statuses
from botorch_feasible.estimate.report import Report
from botorch_feasible.files.results import Results
from botorch_feasible.files.studyfile import StudyFile
from botorch_feasible.models import Surrogate
from botorch_feasible.models.custom import Fit
from botorch_feasible.numerics.tensors import as_count, as_number
from botorch_feasible.problems import Problem
from botorch_feasible.problems.objective import Function, Objective
from botorch_feasible.problems.tables import check_aligned, in_order
from botorch_feasible.strategies import Strategy
from botorch_feasible.study.campaign import Campaign
from botorch_feasible.study.frames import calls_as_frame, split
from botorch_feasible.study.history import Headline, History
from botorch_feasible.study.inputs import (
    MAX_BATCH,
    MAX_CALLS,
    as_outputs,
    as_size,
    as_tolerance,
    as_values,
    as_variances,
    is_called_by_name,
)
from botorch_feasible.study.intake import Intake, Receipt
from botorch_feasible.study.journal import Journal
from botorch_feasible.study.learner import Learner
from botorch_feasible.study.ledger import Ledger
from botorch_feasible.study.simulators import LocalCalls, PooledCalls
from botorch_feasible.study.strays import outside, warn_of_strays
from botorch_feasible.worker.launch import sharing_interrupts
from botorch_feasible.worker.simulation import Simulation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

# A percent of a cost is worth more than one of a set's volume.
_SET_TOLERANCE, _BEST_TOLERANCE = 0.02, 0.01


class Study:
    """Learns a problem's set from as few simulator calls as it can.

    Call `run` with a simulator, or drive it yourself with `ask` and `tell`. A row holds the design,
    then the uncertain values, in the user's units. Tensors returned are float64 copies on the CPU.

    Args:
        problem: a `FeasibleSet`, `QuantileSet`, `MeanSet` or `FailureSet`.
        minimize, maximize: spends the calls on the best design that qualifies, and not on the whole
            set. It is a cheap function of `n x d` designs, a design input's name, or an output's,
            whose mean counts.
        strategy: how points are chosen; `LookAhead()` by default.
        surrogate: how the model is fitted: a `Surrogate`, the default one unless given, or a
            function `fit(X, Y, Yvar)` that returns a fitted BoTorch model.
        n_initial: the size of the space-filling design that comes first.
        tolerance: the expected error under which `ask` audits the set, and `check` and `run` take
            it for known; 0 never does. By default 0.02; with an objective, it is the share of that
            which might still be gained, by default 0.01.
        seed: the same seed gives the same study. By default the journal's, or a fresh one.
        device: for the fits, choices and answers that are large enough to gain there.
        path: the journal, which keeps every ask and result. An existing one is resumed.
        codes, plateaus: values that are error codes, and values that are true results, for when
            the study's own reading of them is wrong.
    """

    _stop: tuple[str | None, int] = None, 0  # why the last run ended, and with how many results
    _stop_tolerance = 0.0  # by which it was judged

    def __init__(
        self,
        problem: Problem,
        *,
        minimize: Function | str | None = None,
        maximize: Function | str | None = None,
        strategy: Strategy | None = None,
        surrogate: Surrogate | Fit | None = None,
        n_initial: int | None = None,
        tolerance: float | None = None,
        seed: int | None = None,
        device: torch.device | str | None = None,
        path: str | os.PathLike[str] | None = None,
        codes: Any = (),
        plateaus: Any = (),
    ) -> None:
        if not isinstance(problem, Problem):
            raise TypeError(
                "problem must be a FeasibleSet, QuantileSet, MeanSet or FailureSet, "
                f"got {type(problem).__name__}."
            )
        objective = Objective.of(problem, minimize, maximize)
        usual = _SET_TOLERANCE if objective is None else _BEST_TOLERANCE
        self.problem, self._headline = problem, Headline.of(problem, objective)
        problem = problem if objective is None else objective.needed_in(problem)
        self.tolerance = as_tolerance(usual if tolerance is None else tolerance)
        self._journal = journal = None if path is None else Journal(path, problem)
        codes, plateaus = as_values(codes, "codes"), as_values(plateaus, "plateaus")
        if both := set(codes) & set(plateaus):
            raise ValueError(f"codes and plateaus must differ, but both have {sorted(both)}.")
        learner = Learner(
            problem, strategy, surrogate, n_initial, device, codes, plateaus, objective
        )
        self._learner = learner
        self._ledger = Ledger(problem, journal, {} if journal is None else learner.settings())
        if seed is None and journal is not None:
            seed = journal.seed
        self.seed = secrets.randbits(31) if seed is None else as_count(seed, "seed", least=0)
        learner.seed = self._ledger.seed = self.seed
        warn_of_strays(problem, self.X)
        if journal is not None and journal.seed is None:
            self._ledger.flush()  # a path that cannot be written should fail now

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The study of a study file, with the journal beside it, and any further `options`."""
        file = StudyFile(path)
        return cls(file.problem, **file.options | options)

    @property
    def objective(self) -> str | None:
        """In words, such as "minimize cost"; None if the whole set is learnt."""
        objective = self._learner.objective
        return None if objective is None else objective.words(self.problem)

    @property
    def X(self) -> Tensor:
        """The `n x width` rows that were told, in order."""
        return self._ledger.book.rows

    @property
    def Y(self) -> Tensor:
        """Their `n x p` outputs, NaN where a call gave no number."""
        return self._ledger.book.outputs

    @property
    def pending(self) -> Tensor:
        """The rows that were asked, and neither told nor cancelled."""
        return self._ledger.book.pending

    @property
    def pending_ids(self) -> list[int]:
        """Of the `pending` rows. Asks are numbered from 1, and no number is used again."""
        return self._ledger.book.pending_ids

    @property
    def ids(self) -> list[int | None]:
        """Of the rows of `X`; None for one that was not asked for."""
        return [told.id for told in self._ledger.book.told]

    @property
    def failures(self) -> dict[int, str]:
        """The message of each failed call, by its index in `X`."""
        return self._ledger.book.failures

    @property
    def suspects(self) -> list[int]:
        """The indices in `X` of results that the others contradict, which the model leaves out."""
        return self._learner.suspects(self._ledger.state)

    @property
    def retracted(self) -> list[int]:
        """The indices in `X` of the calls that were taken back."""
        return [i for i, told in enumerate(self._ledger.book.told) if told.retracted]

    @property
    def model(self) -> Model:
        """The BoTorch model of all results so far, in the user's units."""
        return self._learner.model(self._ledger.state)

    @property
    def history(self) -> list[tuple[int, float, float]]:
        """Rough (calls, volume or best objective, error), as they were when points were chosen."""
        checks = self._ledger.book.checks
        return [self._headline.entry(check) for check in checks if not math.isnan(check.volume)]

    @property
    def stop_reason(self) -> str | None:
        """Why `run` ended: "converged", "empty", "exhausted" or "budget"; None after a tell."""
        reason, calls = self._stop
        return reason if calls == len(self._ledger) else None

    def ask(self, q: int = 1) -> Tensor:
        """The `q x width` rows to simulate next, given those that are still pending.

        They are fewer, or none, if a finite problem has no more to try.
        """
        q = as_size(q, "q", MAX_BATCH)
        with self._ledger.writing():
            self._check_room("q", len(self._ledger.book.pending) + q)
            rows, notes = self._learner.propose(self._ledger.state, q, self.tolerance)
            self._ledger.ask(rows, notes)
        return rows

    def tell(self, X: Any, Y: Any = None, Yvar: Any = None) -> None:
        """Add results, for rows that were asked or not. Tables that have names are read by them.

        Args:
            X: `n x width` rows, or one row. Each clears its pending row, even if it was rounded
                to 4 significant digits. Without `Y`, a table of both inputs and outputs.
            Y: `n x p` outputs, or n for one output. A NaN or an infinity in an output with a
                limit marks a failed call; but in a row that was not asked for, a NaN beside other
                numbers, or a masked value, marks an output that was not measured.
            Yvar: known noise variances, in the shape of `Y` or as one number.
        """
        names = self.problem.output_names
        check_aligned(X, Y, Yvar, names=self.problem.row_names + names)
        X, given = split(self.problem, X) if Y is None else (X, in_order(Y, names, "Y"))
        X = self.problem.check_rows(X)
        Y = as_outputs(given, "Y", len(X), len(names))
        masked = None if isinstance(given, Tensor) else np.ma.getmaskarray(np.ma.asarray(given))
        Yvar = None if Yvar is None else as_variances(Yvar, Y, names)
        with self._ledger.lock:
            self._check_room("X", len(X))
            self._ledger.tell(X, Y, Yvar, None if masked is None else masked.reshape(Y.shape))
            if outside(self.problem, self.problem.designs_of(X)).any():
                warn_of_strays(self.problem, self.X, len(self._ledger) - len(X))

    def tell_file(self, path: str | os.PathLike[str], sheet: str | None = None) -> Receipt:
        """Add the results in a CSV file or a workbook, by `id` or by the inputs' names.

        Rows that were told before, or have no result, are passed over. After an error, none counts.
        """
        file, ledger = Results(Path(path).expanduser(), self.problem, sheet), self._ledger
        as_size(max(1, len(file.lines)), f"The number of results in {path}", MAX_CALLS)
        with ledger.writing():
            first, records = len(ledger), Intake(self._learner.problem, ledger.book, file).records()
            self._check_room(str(path), len(records))
            ledger.add(records)
            if records:
                warn_of_strays(self.problem, self.X, first)
            return Receipt(range(first, len(ledger)), len(file.lines) - len(records), file.blank)

    def to_frame(self) -> DataFrame:
        """A row for each call: inputs, outputs, its `status`, and the `message` of a failure."""
        with self._ledger.lock:
            book, crashed = self._ledger.book, self._learner.crashed(self._ledger.state)
            each = statuses(crashed, book.failures, self.suspects, self.retracted)
            return calls_as_frame(self.problem, book, each)

    def check(self) -> str | None:
        """Why a loop by hand may stop, by the rule of `run`: "converged" or "empty"; else None.

        It waits for pending rows, whose results may overturn the verdict. A finite problem can also
        be "exhausted".
        """
        state = self._ledger.state
        return None if len(state.pending) else self._learner.verdict(state, self.tolerance)

    def conclude(self) -> str | None:
        """`check()`, kept as the `stop_reason` that estimates then show."""
        self._stop, self._stop_tolerance = (self.check(), len(self._ledger)), self.tolerance
        return self.stop_reason

    def cancel(self, X: Any = None, *, ids: Iterable[int] | None = None) -> None:
        """Withdraw pending rows that will not be simulated, or those of these `ids`."""
        if ids is None:
            self._ledger.cancel(self.problem.check_rows(X))
        else:
            self._ledger.cancel_ids(ids)

    def retract(self, index: int, *more: int) -> None:
        """Take back the call of each index in `X`. It keeps its row, and is used no more."""
        self._ledger.retract([index, *more])
        self._stop = None, 0

    def run(
        self,
        simulator: Callable[..., Any],
        max_calls: int,
        *,
        batch_size: int = 1,
        tolerance: float | None = None,
        executor: Executor | None = None,
        timeout: float | None = None,
        progress: bool = True,
    ) -> Estimate:
        """Simulate, pending rows first, until the set is known or the budget is spent.

        Args:
            simulator: `simulator(x)` or `simulator(x, s)`, of 1-D NumPy arrays, or a function
                of the inputs by name. It returns p numbers, or a mapping from the outputs' names.
                If it raises, or returns a NaN or an infinity, the call is recorded as failed.
            max_calls: the study's total of results, earlier and failed ones included.
            batch_size: how many points are chosen together, or kept in flight on `executor`.
            tolerance: the expected error at which to stop, by default the study's; 0 spends the
                whole budget.
            executor: where to simulate; by default in this process.
            timeout: the seconds after which a running call is ended, and counts as failed.
            progress: whether to show a progress bar.
        """
        problem, by_name = self.problem, is_called_by_name(simulator, self.problem)
        max_calls = as_size(max_calls, "max_calls", MAX_CALLS)
        batch_size = as_size(batch_size, "batch_size", MAX_BATCH)
        tolerance = self.tolerance if tolerance is None else as_tolerance(tolerance)
        if timeout is not None and not (timeout := as_number(timeout, "timeout")) > 0:
            raise ValueError(f"timeout must be a positive number of seconds, got {timeout}.")
        simulation = Simulation(
            simulator, problem.output_names, timeout, by_name, problem.pass_or_fail
        )
        arguments = (lambda row: (problem.keywords(row),)) if by_name else problem.arguments
        calls = (
            LocalCalls(arguments, simulation)
            if executor is None
            else PooledCalls(arguments, simulation, executor)
        )
        with self._ledger.running(), sharing_interrupts():
            told = len(self._ledger)
            total = max(max_calls, told)
            bar = tqdm(total=total, initial=told, unit="call", miniters=1, disable=not progress)
            with bar:
                campaign = Campaign(self._ledger, self._learner, calls, bar)
                self._stop = campaign.run(max_calls, batch_size, tolerance), len(self._ledger)
                self._stop_tolerance = tolerance
                estimate = self.estimate()
                if progress:
                    bar.total = bar.n  # an early stop is a success, not an unfinished bar
                    campaign.show(*estimate.headline)
        return estimate

    def estimate(self, output: int | str | None = None) -> Estimate:
        """What is known of the set; with `output=i`, of the set of that output's limits alone."""
        with self._ledger.lock:
            state, reason, learner = self._ledger.state, self.stop_reason, self._learner
            history = History(self.history, self._headline, learner.detached(), state)
            provenance = Provenance(
                problem=self.problem,
                Y=self.Y,
                ids=self.ids,
                failures=self.failures,
                retracted=self.retracted,
                pending=len(state.pending),
                n_initial=learner.n_initial,
                tolerance=self._stop_tolerance if reason else self.tolerance,
                seed=self.seed,
                methods=learner.methods,
                journal=None if self._journal is None else self._journal.path,
                history=history,
            )
        return learner.estimate(state, output, reason, provenance)

    def plot(self, ax: Axes | None = None) -> Figure:
        """Its `history`, up to the estimate as it is; steps not recorded are refitted."""
        last = self.estimate().headline
        history = History(self.history, self._headline, self._learner, self._ledger.state)
        return history.plot(history.completed(), last, ax)

    def __repr__(self) -> str:
        facts = (f"{name}={value!r}" for name, value in self._facts().items())
        return f"Study({type(self.problem).__name__}, {', '.join(facts)})"

    def _repr_html_(self) -> str:
        problem = self.problem
        facts = [("inputs", ", ".join(problem.input_space.names))]
        facts.append(("outputs", f"{', '.join(problem.output_names)}: {problem.feasible!r}"))
        facts += [(name, str(value)) for name, value in self._facts().items()]
        return Report(f"Study of a {type(problem).__name__}", facts).html()

    def _facts(self) -> dict[str, Any]:
        """Those that need no fit."""
        book = self._ledger.book
        counts = {
            "calls": len(book),
            "failed": len(book.failures),
            "pending": len(book.pending),
        }
        facts = counts | {"seed": self.seed, "stop_reason": self.stop_reason}
        return facts if self._journal is None else facts | {"path": str(self._journal.path)}

    def _check_room(self, name: str, count: int) -> None:
        if (total := len(self._ledger) + count) > MAX_CALLS:
            raise ValueError(
                f"{name} would bring the study to {total:,} calls; "
                f"this package's limit is {MAX_CALLS:,}."
            )
