"""Expected reduction of the Vorob'ev deviation."""

from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.acquisition.base import LookAheadCriterion, significant
from botorch_feasible.numerics.tensors import as_level
from botorch_feasible.numerics.verdicts import VerdictChange
from botorch_feasible.numerics.vorobev import vorobev_level
from botorch_feasible.posterior import SetPosterior
from botorch_feasible.problems import Problem

# A level this close to 0 or 1 says that the points hold no set, or nothing else; 1/2 is used then.
_DEGENERATE = 1e-9
# Far from every face the reduction underflows. This share of r^2 is added to keep a direction.
_TIE_BREAK = 1e-9


class qVorobevSUR(LookAheadCriterion):
    """Expected drop in the Vorob'ev deviation, as a share of today's (Chevalier, 2013).

    The deviation is the expected volume by which {p > level} differs from the set. The level stays
    at today's, so the deviation can rise, and the value is no logarithm.

    Args:
        level: By default, the level at which {p > level} has the set's expected volume.
    """

    _log = False
    whole_box = True

    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        points: Tensor | None = None,
        weights: Tensor | None = None,
        X_pending: Tensor | None = None,
        level: float | None = None,
        *,
        output: int | str | None = None,
    ) -> None:
        self._level = None if level is None else as_level(level)
        super().__init__(model, problem, points, weights, X_pending, output=output)

    def prepare(self) -> None:
        inside, outside = self.margin.log_probability()
        self.level = self._level or vorobev_level(inside.exp(), self.weights)
        if self._level is None and not _DEGENERATE < self.level < 1 - _DEGENERATE:
            self.level = 0.5
        self.keep(significant(inside + outside, self.weights))
        box_level = 1 - self.level if self.margin.region.complement else self.level
        self._change = VerdictChange(self.margin.face_depths, box_level)
        today = self.log_weights + self._change.log_wrong.squeeze(-1)
        self._shares, self._log_scales = today.softmax(0), self.log_weights - today.logsumexp(0)

    def evaluate(self, U: Tensor) -> Tensor:
        explained = self.explained(U)
        factor, log_scale = (part.squeeze(-1) for part in self._change(explained))
        reduction = (factor * (log_scale + self._log_scales).clamp(-100, 100).exp()).sum(-1)
        return reduction + _TIE_BREAK * explained.squeeze(-1) @ self._shares
