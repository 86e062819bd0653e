"""A test problem: what a user would pose, its simulator, and the set that is to be found."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, reduce
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU, in_chunks
from botorch_feasible.numerics.tensors import Stream, as_count, as_float64, as_points
from botorch_feasible.problems import Problem, QuantileSet
from botorch_feasible.problems.scenarios import Listed
from botorch_feasible.test_functions.truth import LargeSet, SmallSet

# A failure probability is computed on more and more nodes, as long as its side is in doubt.
_NODE_COUNTS = (256, 4096, 65536)
# Sobol points measure a region of the plane to about n^(-3/4); this many times that is doubt.
_DOUBT = 3.0


@dataclass(frozen=True)
class Case(ABC):
    """A problem with a known answer. A subclass defines `pose` and `function`.

    Attributes:
        output: if given, the set is that of this output's limits alone.
        small: whether the set is too small for plain Sobol points to measure.
        resolution: how many points measure it, which trades precision for time.
        asked: how many of them an estimate is asked about, with the same trade.
    """

    output: int | None = field(default=None, kw_only=True, repr=False)
    small: ClassVar[bool] = False
    resolution: ClassVar[int] = 2**21
    asked: ClassVar[int] = 2**15

    @abstractmethod
    def pose(self) -> Problem:
        """The problem, with the limits of every output."""

    @abstractmethod
    def function(self, *inputs: Tensor) -> Tensor:
        """`... x p` noise-free outputs at designs x and, if there are any, uncertain values s.

        Leading dimensions broadcast.
        """

    def simulator(self, *inputs: Any) -> float | np.ndarray:
        """`function` at one point, as `Study.run` calls it. It can be pickled."""
        y = self.function(*(as_float64(part, "inputs", CPU) for part in inputs))
        return y.item() if y.numel() == 1 else y.numpy()

    @cached_property
    def problem(self) -> Problem:
        return self.pose().only(self.output)

    def only(self, output: int) -> Self:
        """The same case, with the limits of one output alone."""
        return replace(self, output=output)

    def margin(self, x: Any) -> Tensor:
        """For `... x d` designs, a signed value that is <= 0 exactly in the true set."""
        x = as_points(x, "x", self.problem.dim)
        margins = in_chunks(self._margin, x.reshape(-1, x.shape[-1]), cost=8)
        return margins.reshape(x.shape[:-1])

    def contains(self, x: Any) -> Tensor:
        """Whether each of `... x d` designs is in the true set."""
        return self.margin(x) <= 0

    @property
    def volume(self) -> float:
        """The true set's share of the design box."""
        return self.truth.volume

    def sample(self, n: int, seed: int = 0) -> Tensor:
        """`n x d` designs, uniform in the true set."""
        if self.volume == 0:
            raise ValueError(f"The true set of {self!r} is empty.")
        return self.truth.sample(as_count(n, "n"), Stream(CPU, seed))

    @property
    def truth(self) -> LargeSet | SmallSet:
        """The points that measure the true set, found once in a process."""
        return _truth(self)

    def _margin(self, x: Tensor) -> Tensor:
        """The margin of `n x d` designs, by its definition. A closed form may replace this."""
        problem = self.problem
        if problem.uncertainty is None:
            return self._violation(self.function(x))
        if problem.uncertainty.listed is None:
            assert isinstance(problem, QuantileSet), "a mean over a law needs a closed form"
            return self._excess_failure(x, problem)
        return self._listed_margin(x)

    def _listed_margin(self, x: Tensor) -> Tensor:
        problem, values = self.problem, self._listed_values.to(x)

        def margin(designs: Tensor) -> Tensor:
            y = self._over_list(designs, values)
            if not isinstance(problem, QuantileSet):
                return self._violation(y.mean(1))
            may_fail = int(cast(float, problem.alpha) * len(values) + 1e-9)
            return self._violation(y).topk(may_fail + 1, sorted=False).values.amin(-1)

        return in_chunks(margin, x, cost=values.numel(), least=32)

    def _over_list(self, x: Tensor, values: Tensor) -> Tensor:
        """`n x N x p` outputs of n designs at N equally likely scenarios or curves."""
        return self.function(x[:, None], values)

    @cached_property
    def _listed_values(self) -> Tensor:
        assert isinstance(self.problem.source, Listed)
        return self.problem.source.values

    def _violation(self, y: Tensor) -> Tensor:
        """By how much `... x p` outputs pass their worst limit."""
        return reduce(torch.maximum, self.problem.feasible.excesses(y))

    def _excess_failure(self, x: Tensor, problem: QuantileSet) -> Tensor:
        """The probability of failure under continuous laws, minus alpha."""
        excess = x.new_zeros(len(x))
        doubtful = torch.arange(len(x), device=x.device)
        for count in _NODE_COUNTS:
            nodes = _nodes(self, count).to(x)

            def failure(designs: Tensor, nodes: Tensor = nodes) -> Tensor:
                violation = self._violation(self.function(designs[:, None], nodes))
                return violation.sign_().clamp_(min=0).mean(-1)

            excess[doubtful] = in_chunks(failure, x[doubtful], cost=count, least=8) - cast(
                float, problem.alpha
            )
            doubtful = doubtful[excess[doubtful].abs() < _DOUBT * count**-0.75]
        return excess

    def __getstate__(self) -> dict[str, Any]:
        # A worker that only simulates has no use for the cached problem.
        return asdict(self)


@cache
def _truth(case: Case) -> LargeSet | SmallSet:
    kind = SmallSet if case.small else LargeSet
    return kind(case.margin, case.problem.space, case.resolution, case.asked)


@cache
def _nodes(case: Case, count: int) -> Tensor:
    """Equally likely values of the laws, laid out apart from the nodes that a study uses."""
    source = case.problem.source
    assert source is not None
    return source.draw(Stream(CPU, 1).sobol(count, source.unit_dim))
