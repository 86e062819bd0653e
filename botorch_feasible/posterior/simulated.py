"""The posterior of a feasible set in a finite space, where a call can settle a whole design.

A model passes through a clean result only to its nugget, which leaves a result that lies on its
limit in doubt for ever. So a design that was simulated is judged by its own result.
"""

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior.base import PATHS, FeasiblePosterior, SetPosterior
from botorch_feasible.posterior.failure import FailurePosterior
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.problems import FailureSet, FeasibleSet, Observations, Problem
from botorch_feasible.problems.scenarios import Listed

# The depth of such a design, and its least distance from the boundary, in spreads of the outputs.
_SURE, _CLEAR = 1e6, 1e-9
# In a longer list the calls settle next to nothing, and finding their rows takes time.
_SHORT = 4096


class SimulatedPosterior(FeasiblePosterior):
    """A `posterior`, but at the designs of these clean `calls`."""

    def __init__(self, posterior: SetPosterior, calls: Observations) -> None:
        problem, self._calls = posterior.problem, calls
        super().__init__(posterior.whole_kriging, problem, posterior.seed, posterior.crashes)
        self._designs, group = calls.X.unique(dim=0, return_inverse=True)
        passed, violated, crashes = (
            group[which].bincount(minlength=len(self._designs))
            for which in (*calls.verdicts(problem.feasible), calls.crashed)
        )
        # Results that disagree settle nothing; nor does one crash, which may be an accident.
        out = (violated > 0) | ((crashes > 1) & (passed == 0))
        self._sides = out.double() - (passed > 0).double()

    def about(self, problem: Problem) -> SetPosterior:
        other = super().about(problem)
        return self if other is self else type(self)(other, self._calls)

    @property
    def complete(self) -> bool:
        """Whether every allowed design is settled."""
        every = self.problem.every_design(self.stream(0))
        return every is not None and bool(self._side(every[0]).all())

    def _side(self, designs: Tensor) -> Tensor:
        """-1 for a design that is known to be inside, 1 for one outside, and else 0."""
        known = len(self._designs)
        group = torch.cat([self._designs, designs.detach()]).unique(dim=0, return_inverse=True)[1]
        sides = designs.new_zeros(len(group)).index_copy(0, group[:known], self._sides)
        return sides[group[known:]]

    def _settled(self, designs: Tensor, values: Tensor) -> Tensor:
        """`N x k` bounds of the distance from the boundary, with no doubt about known designs."""
        side, size = self._side(designs)[:, None], values.mean(-1, keepdim=True).abs()
        return values.where(side == 0, side * size.clamp_min(_CLEAR * self.scale))

    def value(self, designs: Tensor) -> Tensor:
        return self._settled(designs, super().value(designs)[:, None])[:, 0]

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        return self._settled(designs, super().interval(designs, width))

    def upper_bound(self, designs: Tensor, width: float) -> Tensor:
        return self.interval(designs, width)[:, 1]

    def probability(self, designs: Tensor, paths: int = PATHS) -> Tensor:
        side = self._side(designs)
        return super().probability(designs).where(side == 0, (1 - side) / 2)

    def depth(self, designs: Tensor) -> Tensor:
        side = self._side(designs)
        return super().depth(designs).where(side == 0, -_SURE * side)

    def _rough_chances(self) -> Tensor:
        return self.probability(self.points.designs)


class SimulatedFailures(SimulatedPosterior, FailurePosterior):
    """The same of a failure set over a short list."""

    def _side(self, designs: Tensor) -> Tensor:
        return -super()._side(designs)

    def changes(self, designs: Tensor, weights: Tensor, count: int, stream: Stream) -> Tensor:
        return super().changes(designs, weights * (self._side(designs) == 0), count, stream)


def by_own_results(posterior: SetPosterior, calls: Observations) -> SetPosterior:
    """Given these clean calls, if one of them can settle a part of the set."""
    problem = posterior.problem
    if isinstance(problem, FeasibleSet) and problem.finite:
        return SimulatedPosterior(posterior, calls)
    if (
        isinstance(problem, FailureSet)
        and isinstance(law := problem.source, Listed)
        and len(law) <= _SHORT
    ):
        return SimulatedFailures(posterior, calls)
    return posterior
