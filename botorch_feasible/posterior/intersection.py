"""The posterior of a quantile set in which each output has an alpha of its own.

It is the intersection of one-output sets, each on the nodes that its alpha needs. Their errors are
taken to be independent, which they are unless the model couples its outputs.
"""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior.base import PATHS, SetPosterior
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.posterior.quantile import QuantilePosterior
from botorch_feasible.problems import Problem, below
from botorch_feasible.problems.immutable import bare_copy

# A part is refined at the designs on its own boundary, if it has so many.
_LEAST_PILOTS = 16


class IntersectionPosterior(SetPosterior):
    """The margin has a component for each of the `parts`. Values are in spreads of the outputs."""

    by_paths = True

    @staticmethod
    def serves(problem: Problem) -> bool:
        return bool(problem.parts)

    def __init__(
        self, kriging: Kriging, problem: Problem, seed: int, crashes: Kriging | None = None
    ) -> None:
        super().__init__(kriging, problem, seed, crashes)
        self._use([QuantilePosterior(kriging, part, seed, crashes) for part in problem.parts])
        processes = list(self.kriging.processes)
        self._processes = [list(map(processes.index, p.kriging.processes)) for p in self.parts]

    def _use(self, parts: list[QuantilePosterior]) -> None:
        self.parts, self._strictest = parts, min(parts, key=lambda part: part.alpha)
        self.nodes = self._strictest.nodes

    def _with(self, parts: list[QuantilePosterior]) -> Self:
        other = bare_copy(self)
        other._use(parts)
        return other

    @property
    def aims(self) -> bool:  # type: ignore[override]
        return any(part.aims for part in self.parts)

    def aimed(self, pilots: Tensor) -> Self:
        return self._with([part.aimed(pilots) for part in self.parts])

    def for_one_design(self) -> Self:
        return self._with([part.for_one_design() for part in self.parts])

    def _each(self, function: Callable[[QuantilePosterior], Tensor]) -> Tensor:
        """A distance from each part's boundary, stacked."""
        return torch.stack([function(part) / part.scale for part in self.parts])

    def margin(self, designs: Tensor) -> Margin:
        margins = [part.margin(designs) for part in self.parts]
        return Margin.side_by_side(margins, below([0.0] * len(margins)))

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        each = torch.stack([part.deciding_outputs(designs) for part in self.parts], dim=1)
        return torch.cat([each[..., 0], each[..., 1:].amax(1)], dim=-1)

    def value(self, designs: Tensor) -> Tensor:
        return self._each(lambda part: part.value(designs)).amax(0)

    def contains(self, designs: Tensor) -> Tensor:
        return torch.stack([part.contains(designs) for part in self.parts]).all(0)

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        return self._each(lambda part: part.interval(designs, width)).amax(0)

    def quick_interval(self, designs: Tensor) -> Tensor:
        return self._each(lambda part: part.quick_interval(designs)).amax(0)

    def upper_bound(self, designs: Tensor, width: float) -> Tensor:
        return self._each(lambda part: part.upper_bound(designs, width)).amax(0)

    def lower_bound(self, designs: Tensor) -> Tensor:
        return self._each(lambda part: part.lower_bound(designs)).amax(0)

    def probability(self, designs: Tensor, paths: int = PATHS) -> Tensor:
        return torch.stack([part.probability(designs, paths) for part in self.parts]).prod(0)

    def depth(self, designs: Tensor) -> Tensor:
        return torch.stack([part.depth(designs) for part in self.parts]).amin(0)

    @property
    def capacity(self) -> int:
        return self._strictest.capacity

    def falls(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        left = [part.depth(designs) - part.falls(designs, count, stream) for part in self.parts]
        return self.depth(designs) - torch.stack(left).amin(0)

    def draw_deciding(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        doubted = self._each(lambda part: part.quick_interval(designs))[..., 1].argmax(0)
        drawn = torch.stack([part.draw_deciding(designs, count, stream) for part in self.parts])
        return drawn.take_along_dim(doubted.repeat(count)[None, :, None], dim=0)[0]

    def widened(self, factors: Tensor) -> Self:
        pairs = zip(self.parts, self._processes, strict=True)
        return self._with([part.widened(factors[own]) for part, own in pairs])

    def refined(
        self, doubtful: Tensor, displaced: Callable[[float], float], negligible: float
    ) -> tuple[Self, float]:
        binding = self._each(lambda part: part.value(doubtful)).argmax(0)

        def refine(i: int, part: QuantilePosterior) -> tuple[QuantilePosterior, float]:
            own = doubtful[binding == i]
            share = max(len(own), 1) / len(doubtful)
            return part.refined(
                own if len(own) >= _LEAST_PILOTS else doubtful,
                lambda shift: share * displaced(shift / float(part.scale)),
                share * negligible,
            )

        parts, errors = zip(*(refine(*pair) for pair in enumerate(self.parts)), strict=True)
        return self._with(list(parts)), sum(errors)

    def refined_near(self, designs: Tensor, seen: Tensor) -> Self:
        return self._with([part.refined_near(designs, seen) for part in self.parts])

    def measuring(self, output: int | None = None) -> QuantilePosterior:
        own = self._strictest if output is None else self.parts[self.outputs.index(output)]
        problem = self.problem.with_alpha(own.alpha) if output is None else own.problem
        return own.over_the_law(problem)
