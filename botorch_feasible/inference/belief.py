"""What a model believes about a problem's set, design by design."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.inference.faces import Faces
from botorch_feasible.inference.functionals import PointSums
from botorch_feasible.inference.kriging import Kriging
from botorch_feasible.inference.margin import Margin
from botorch_feasible.numerics.tensors import as_count, in_chunks
from botorch_feasible.problems import FeasibleSet, Problem, Region

# Designs within so many standard deviations of the boundary are in doubt.
DOUBT = 2.0
# Designs per block, at least: fewer would read the model's factor too often.
_LEAST_BLOCK = 512


class Belief(ABC):
    """A model's view of a set. Designs are `N x d`, in the user's units, on the model's device.

    Attributes:
        outputs: the problem's outputs that have a limit. `kriging` and `region` hold these alone.
    """

    _kinds: ClassVar[dict[type[Problem], type["Belief"]]] = {}

    def __init_subclass__(cls, of: type[Problem] | None = None) -> None:
        if of is not None:
            Belief._kinds[of] = cls

    def __init__(self, kriging: Kriging, problem: Problem) -> None:
        self.whole_kriging, self.problem, self.device = kriging, problem, kriging.device
        self.space = problem.space.to(self.device)
        self.outputs = sorted({output for output, _, _ in problem.feasible.faces})
        self.kriging = kriging.select(self.outputs)
        limits = tuple(problem.feasible.limits[output] for output in self.outputs)
        self.region = Region(limits, problem.feasible.complement)
        self.faces = Faces(self.region, self.kriging.spread)

    @staticmethod
    def of(model: Model, problem: Problem, output: int | str | None = None) -> "Belief":
        """The belief of any supported model; with `output`, about that output's limits alone."""
        kinds = [kind for key, kind in Belief._kinds.items() if isinstance(problem, key)]
        if not kinds:
            raise TypeError(
                f"problem must be a FeasibleSet, QuantileSet or MeanSet, got {problem!r}."
            )
        kriging = Kriging.of(model)
        for what, has, needs in (
            ("outputs", kriging.n_outputs, problem.n_outputs),
            ("inputs", kriging.width, problem.input_space.dim),
        ):
            if has != needs:
                raise ValueError(f"The model has {has} {what}, but the problem has {needs}.")
        if isinstance(output, str):
            if output not in problem.output_names:
                raise ValueError(f"output must be one of {problem.output_names}, got {output!r}.")
            output = problem.output_names.index(output)
        if output is not None:
            problem = problem.with_feasible(problem.feasible.only(as_count(output, "output", 0)))
        with torch.no_grad():
            return kinds[0](kriging, problem)

    @abstractmethod
    def margin(self, designs: Tensor) -> Margin:
        """The Gaussian margin at these designs."""

    @abstractmethod
    def deciding_outputs(self, designs: Tensor) -> Tensor:
        """The `N x p` posterior means by which the plug-in estimate judges each design."""

    def value(self, designs: Tensor) -> Tensor:
        """N signed distances, at most 0 on the plug-in estimate."""
        return self.faces.violation(self.deciding_outputs(designs))

    def contains(self, designs: Tensor) -> Tensor:
        """Whether each design is in the plug-in estimate."""
        return self.value(designs) <= 0

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        """`N x 2`: `value` at its most and least hopeful, `width` standard deviations away."""
        return self.in_blocks(lambda part: self._ends(self.margin(part), width), designs)

    def _ends(self, margin: Margin, width: float) -> Tensor:
        if margin.correlation is None:
            return self.faces.joint_interval(margin.mean, margin.sd, width)
        return self.faces.interval(margin.mean, width * margin.sd)

    def quick_interval(self, designs: Tensor) -> Tensor:
        """A cheaper `interval`, which is good enough to steer a walk."""
        return self.interval(designs)

    def probability(self, designs: Tensor, rough: bool = False) -> Tensor:
        """The posterior probability that each design is in the set; `rough` will do for a sum."""
        return self.in_blocks(lambda part: self.margin(part).log_probability()[0].exp(), designs)

    def in_blocks(self, function: Callable[[Tensor], Tensor], designs: Tensor) -> Tensor:
        """`function(designs)`, so many at a time that their margin takes bounded memory."""
        return in_chunks(function, designs, cost=self.kriging.count, least=_LEAST_BLOCK)

    @property
    def scale(self) -> Tensor:
        """A typical range of `value`."""
        return (self.kriging.spread * self.faces.rate).mean()


class PointBelief(Belief, of=FeasibleSet):
    """Without uncertain inputs, the margin is the model itself."""

    def margin(self, designs: Tensor) -> Margin:
        parts = [PointSums(process, designs[:, None], None) for process in self.kriging.processes]
        return Margin(parts, self.kriging.mixing, self.region)

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        return self.kriging.mean(designs)
