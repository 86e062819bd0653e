"""What is known of a failure set."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, cast

import torch
from torch import Tensor

from botorch_feasible.estimate.assessment import LEVEL
from botorch_feasible.estimate.estimate import Estimate
from botorch_feasible.estimate.failure_pictures import failure_picture
from botorch_feasible.estimate.failure_summary import summarise_failure
from botorch_feasible.estimate.importance import Shares, in_failures
from botorch_feasible.estimate.modes import FailureMode, failure_modes
from botorch_feasible.estimate.reliability import Reliability
from botorch_feasible.estimate.report import Report
from botorch_feasible.estimate.risk import FailureProbability
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.progress import shows_progress
from botorch_feasible.numerics.tensors import as_count, no_autograd
from botorch_feasible.problems import FailureSet

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _meaningless(name: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        """Has no meaning for a `FailureSet`."""
        raise TypeError(
            f"{name} has no meaning for a FailureSet, which has no designs. failure_probability() "
            "gives bounds to sign off on, and failure_modes() the most likely failures."
        )

    return refuse


class FailureEstimate(Estimate, of=FailureSet):
    """Its points are rows of uncertain values, and its `volume` is the failure probability."""

    best, box, conservative, nearest, safest, vorobev = map(
        _meaningless, ("best", "box", "conservative", "nearest", "safest", "vorobev")
    )

    @property
    @shows_progress("Failure probability")
    def volume(self) -> float:
        """The failure probability. It is never 0: where none is found, see its `upper` end."""
        return self._whole.sample.volume or float(self._risk(None, LEVEL, None).mean)

    @shows_progress("Ways to fail")
    def failure_modes(self) -> list[FailureMode]:
        """The separate ways to fail, the likeliest first."""
        return [m._replace(point=m.point.clone(), scores=m.scores.clone()) for m in self._modes]

    @no_autograd
    @shows_progress("Failures")
    def sample(self, n: int, seed: int = 0) -> Tensor:
        """n rows that fail, drawn by their law. The same seed gives the same rows."""
        n, stream = as_count(n, "n"), self._whole.stream(4, as_count(seed, "seed", 0))
        if self._whole.sample.volume == 0:
            raise ValueError("No failure was found, so there is none to sample.")
        scores = torch.special.ndtri(self._whole.sample.draw(n, stream))
        return self.problem.decode(self._whole.values(scores).cpu())

    @no_autograd
    @shows_progress("Plot")
    def plot(
        self, ax: Axes | None = None, *, inputs: Sequence[str | int] | None = None, **others: Any
    ) -> Figure:
        """The ways to fail: on a map for one or two inputs, and else by their most likely points.

        Args:
            ax: where to draw; by default in a new figure.
            inputs: one or two names or indices, for a map of the slice through the likeliest way.
        """
        if others:
            _meaningless(f"plot({next(iter(others))}=...)")()
        return failure_picture(self._whole, self._modes, self._n_initial, inputs, ax)

    @shows_progress("Estimate")
    def __repr__(self) -> str:
        mean, _, lower, upper = map(float, self._risk(None, LEVEL, None))
        return f"Estimate(failure_probability={mean:.3g}, lower={lower:.3g}, upper={upper:.3g})"

    @property
    def _whole(self) -> Reliability:
        return cast(Reliability, self._given)

    @cached_property
    @no_autograd
    def _modes(self) -> list[FailureMode]:
        return failure_modes(self._whole)

    @cached_property
    @no_autograd
    def _shares(self) -> Shares | None:
        return in_failures(self._whole)

    @no_autograd
    def _risk(self, x: Any, level: float, output: int | None) -> FailureProbability:
        if x is not None:
            raise TypeError("A FailureSet has no design: call failure_probability() without x.")
        whole = self._whole
        own = whole.coarse.only(output)
        return (whole if own is whole.coarse else cast(Reliability, whole.about(own))).probability(
            level
        )

    def _summary(self) -> Report:
        return summarise_failure(self._whole, self._modes, self._stop_reason, self._shares)

    @no_autograd
    def _at(self, x: Any, function: Callable[[Tensor], Tensor], allowed: bool = True) -> Tensor:
        points = self.problem.encode(x).to(self._whole.coarse.device)
        values = function(points.reshape(-1, self.problem.dim)).view(points.shape[:-1])
        return values.to(x.device if isinstance(x, Tensor) else CPU)
