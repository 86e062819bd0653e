"""What a report is about, with the design and the box that all its sections speak of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from torch import Tensor

from botorch_feasible.estimate.assessment import LEVEL, Assessment, Estimator
from botorch_feasible.estimate.conservative import Conservative
from botorch_feasible.estimate.optimum import Best, Optimum
from botorch_feasible.estimate.provenance import Provenance, statuses
from botorch_feasible.problems import Observations, Problem

if TYPE_CHECKING:
    from botorch_feasible.estimate.estimate import Estimate


def unless_refused[T](member: Callable[..., T], *arguments: Any) -> T | None:
    """None where the data do not support what is asked of an estimate."""
    try:
        return member(*arguments)
    except ValueError:
        return None


@dataclass(frozen=True, eq=False)
class Subject:
    """An `estimate`, which a `rule` may have made of the `plain` one."""

    estimate: Estimate
    plain: Estimate
    assessment: Assessment
    rule: Estimator | None
    stop_reason: str | None
    study: Provenance | None

    @property
    def problem(self) -> Problem:
        return self.estimate.problem

    @property
    def of_failure(self) -> bool:
        return self.problem.design_columns == 0

    @property
    def of_best(self) -> bool:
        return isinstance(self.assessment, Optimum)

    @property
    def of_one_output(self) -> bool:
        """Whether it leaves out limits that the study was run for."""
        return self.study is not None and self.study.problem.feasible != self.problem.feasible

    @property
    def level(self) -> float:
        """Of every promise on the page."""
        return self.rule.level if isinstance(self.rule, Conservative) else LEVEL

    @property
    def confidence(self) -> str:
        return f"{100 * self.level:.10g}% confidence"

    @property
    def calls(self) -> Observations | None:
        evidence = self.assessment.evidence
        return None if evidence is None else evidence.calls

    @cached_property
    def statuses(self) -> list[str]:
        if (study := self.study) is None or (evidence := self.assessment.evidence) is None:
            return []
        return statuses(evidence.calls.crashed, study.failures, evidence.suspects, study.retracted)

    @property
    def best(self) -> Best | None:
        return self.assessment.best(self.level) if isinstance(self.assessment, Optimum) else None

    @cached_property
    def design(self) -> Tensor | None:
        """The one to sign off, if any can be promised."""
        if self.of_failure:
            return None
        if self.of_best:
            return unless_refused(self.estimate.best, self.level)
        return unless_refused(self.estimate.safest, None, self.level)

    @cached_property
    def box(self) -> Tensor | None:
        """One that holds the design, if any can be promised."""
        if (design := self.design) is None:
            return None
        return unless_refused(self.estimate.box, self.level, design)
