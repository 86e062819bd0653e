"""What a model says of a problem's set, design by design. Each kind of set has a subclass.

A design's *depth* is its distance from the boundary, in standard deviations. Its *fall* along a
sample path is by how many of these the path takes it towards the boundary, so the path leaves it
out of the set when the fall exceeds the depth.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.inference.functionals import PointSums
from botorch_feasible.inference.kriging import Kriging, side_by_side
from botorch_feasible.inference.stock import read_model
from botorch_feasible.models.crashes import RUNS
from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.tensors import Stream, no_autograd
from botorch_feasible.posterior.faces import Faces
from botorch_feasible.posterior.integration import (
    DOUBT,
    Chart,
    IntegrationPoints,
    allowed_start,
    integration_points,
)
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.problems import FeasibleSet, Nodes, Observations, Problem, Region
from botorch_feasible.problems.immutable import bare_copy
from botorch_feasible.sampling.walk import residual_resample

if TYPE_CHECKING:
    from botorch_feasible.posterior.quantile import QuantilePosterior

# Designs per block, at least: fewer would read the model's factor too often.
_LEAST_BLOCK = 512
# Designs that are drawn jointly, at a cost of their cube; and that number times the outputs.
_JOINT_DESIGNS, _JOINT_COMPONENTS = 1024, 4096
#: Designs at which nodes are aimed, or at which the margin is watched while they are refined.
PILOTS = 48
# The particles that find the former.
_ROUGH_PARTICLES = 64
# Sample paths per design, where a probability needs them: it is then good to about 0.01.
PATHS = 1024


class SetPosterior(ABC):
    """The law of a set, given a model. Designs are `N x d`, in the user's units, on its device.

    Attributes:
        outputs: the problem's outputs that have a limit. `kriging` and `region` hold these alone,
            on their latent scales, and then the `crashes`.
        crashes: if calls crash in a pattern, one more output of two values, which they must pass.
        stated: the limits of `region` in the user's units.
        nodes: weighted values of the uncertain inputs; one node of no width if there are none.
        by_paths: whether a probability needs sample paths, which cost far more than the margin.
    """

    by_paths = False
    #: The results that no criterion chose, which a claim needs at least.
    least_spread = 20
    #: Whether its nodes serve only designs like those at which they were aimed.
    aims = False
    #: What `upper_bound` adds for the error of the nodes.
    slack = 0.0
    #: Of the best design that surely qualifies, if one is sought and known.
    rough_objective = math.nan
    _kinds: ClassVar[list[type[SetPosterior]]] = []

    def __init_subclass__(cls) -> None:
        if "serves" in vars(cls):
            SetPosterior._kinds.append(cls)

    @staticmethod
    def serves(problem: Problem) -> bool:
        """Whether this is the subclass for a problem."""
        return False

    def __init__(
        self, kriging: Kriging, problem: Problem, seed: int, crashes: Kriging | None = None
    ) -> None:
        self.whole_kriging, self.problem, self.seed = kriging, problem, seed
        self.device, self.outputs = kriging.device, problem.feasible.limited
        self.space, self.kriging = problem.space.to(self.device), kriging.select(self.outputs)
        self.crashes, self.stated = crashes, [problem.feasible.limits[i] for i in self.outputs]
        if crashes is not None:
            self.kriging, self.stated = side_by_side([self.kriging, crashes]), [*self.stated, RUNS]
        each = zip(self.kriging.scales, self.stated, self.kriging.spread.tolist(), strict=True)
        limits = tuple(scale.limits(*ends, spread) for scale, ends, spread in each)
        complement = problem.feasible.complement
        self.region = Region(limits, complement, required=int(complement and crashes is not None))
        self.faces = Faces(self.region, self.kriging.spread)
        self.nodes = Nodes(self.space.bounds[:1, :0], self.space.bounds.new_ones(1), exact=True)

    @staticmethod
    @no_autograd
    def of(
        model: Model | Kriging, problem: Problem, seed: int = 0, crashes: Kriging | None = None
    ) -> SetPosterior:
        """Given any supported model. The seed is that of its Monte Carlo figures."""
        return SetPosterior.unaimed(model, problem, seed, crashes).aimed_at_doubt()

    @staticmethod
    @no_autograd
    def unaimed(
        model: Model | Kriging, problem: Problem, seed: int = 0, crashes: Kriging | None = None
    ) -> SetPosterior:
        """The same, for a caller that knows at which designs to aim the nodes."""
        kinds = [
            k for k in SetPosterior._kinds if isinstance(problem, Problem) and k.serves(problem)
        ]
        if not kinds:
            raise TypeError(
                "problem must be a FeasibleSet, QuantileSet, MeanSet or FailureSet, "
                f"got {problem!r}."
            )
        return kinds[0](read_for(model, problem), problem, seed, crashes)

    def aimed(self, pilots: Tensor) -> Self:
        """On nodes that serve these designs."""
        return self

    def aimed_at_doubt(self) -> Self:
        """On nodes that serve the designs in doubt, which rougher nodes find."""
        if not self.aims:
            return self
        stream = self.stream(0, 3)
        rough = self.aimed(self.spread(PILOTS, stream))
        doubtful = integration_points(rough, stream, _ROUGH_PARTICLES).designs
        return rough.aimed(doubtful[stream.permutation(len(doubtful))[:PILOTS]])

    def for_one_design(self) -> Self:
        """With bounds that serve a claim about one design, which may be narrower than a set's."""
        return self

    def about(self, problem: Problem) -> SetPosterior:
        """What the same model says of another set of the same inputs and outputs."""
        if problem is self.problem:
            return self
        return self.of(self.whole_kriging, problem, self.seed, self.crashes)

    def only(self, output: int | str | None) -> SetPosterior:
        """Of the set of one output's limits alone; with None, this one."""
        return self.about(self.problem.only(output))

    def stream(self, *key: int) -> Stream:
        return Stream(self.device, self.seed, *key)

    def misses(self, calls: Observations) -> Tensor:
        """`n x k`: how far predictions were off that must bear a claim out, in their deviations."""
        return calls.scores[:, self.outputs].abs()

    @property
    def chart(self) -> Chart:
        return self.space

    def design_at(self, unit: Tensor) -> Tensor:
        """The design that a search calls at each point of the cube of `space`."""
        return self.space.from_unit(unit)

    def spread(self, size: int, stream: Stream) -> Tensor:
        """Allowed designs, over all that a call might be worth."""
        return self.space.from_unit(allowed_start(self, size, stream)[0])

    def to_audit(self, inside: bool, size: int, stream: Stream) -> tuple[Tensor, Tensor]:
        """Designs `inside` the set or anywhere, and how much a gap among the calls counts there.

        It counts less where the outputs are far beyond their limits.
        """
        points = self.points
        if inside and (members := self.value(points.box_designs) <= 0).sum() > 1:
            cloud = points.box_designs[
                residual_resample(points.box_weights * members, size, stream)
            ]
        else:
            cloud = self.spread(size, stream)
        return cloud, 1 / (1 + (self.value(cloud).clamp_min(0) / self.scale).square())

    def law_at(self, inputs: Tensor) -> Margin:
        """The outputs' own law at `N x D` inputs of the model."""
        parts = [PointSums(process, inputs[:, None], None) for process in self.kriging.processes]
        return Margin(parts, self.kriging.mixing, self.region)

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

    def qualifies(self, designs: Tensor) -> Tensor:
        """Whether each meets the specification, by the plug-in estimate."""
        return self.contains(designs)

    def interval(self, designs: Tensor, width: float = DOUBT) -> Tensor:
        """`N x 2`: confidence bounds of `value`, `width` standard deviations either way."""
        return self.in_blocks(lambda part: self._ends(self.margin(part), width), designs)

    def _ends(self, margin: Margin, width: float) -> Tensor:
        if margin.correlation is None:
            return self.faces.independent_interval(margin.mean, margin.sd, width)
        return self.faces.interval(margin.mean, width * margin.sd)

    def quick_interval(self, designs: Tensor) -> Tensor:
        """A cheaper `interval`, which is good enough to steer a walk."""
        return self.interval(designs)

    def probability(self, designs: Tensor, paths: int = PATHS) -> Tensor:
        """That each design is in the set, from so many `paths` if it needs any."""
        return self.in_blocks(lambda part: self.margin(part).log_probability()[0].exp(), designs)

    def in_blocks(self, function: Callable[[Tensor], Tensor], designs: Tensor) -> Tensor:
        """`function(designs)`, so many at a time that their margin takes bounded memory."""
        return in_chunks(function, designs, cost=self.kriging.count, least=_LEAST_BLOCK)

    @property
    def scale(self) -> Tensor:
        """A typical range of `value`."""
        return (self.kriging.spread * self.faces.scales).mean()

    @cached_property
    def points(self) -> IntegrationPoints:
        """Weighted designs where the verdict is in doubt, however small the set."""
        return integration_points(self, self.stream(0))

    @cached_property
    @no_autograd
    def points_margin(self) -> Margin:
        return self.margin(self.points.designs)

    @cached_property
    @no_autograd
    def rough_error(self) -> float:
        """The expected error on these points and by the margin, as a share of the set."""
        found, volume = self.points, self.points.volume
        chances = self._rough_chances()
        return found.misclassified(chances > 0.5, chances) / volume if volume else torch.inf

    def _rough_chances(self) -> Tensor:
        return self.points_margin.log_probability()[0].exp()

    def draw_deciding(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        """Values of `count N` nodes that may decide each design's verdict; none if all do alike."""
        return self.nodes.values[:0]

    def refined(
        self, doubtful: Tensor, displaced: Callable[[float], float], negligible: float
    ) -> tuple[SetPosterior, float]:
        """On nodes fine enough for an answer, and the share of the set that they may misplace.

        Args:
            doubtful: designs on the boundary, in no order. The first are the `PILOTS`.
            displaced: the share of the set that a shift of the margin displaces.
            negligible: the share at which to stop.
        """
        return self, 0.0

    def refined_near(self, designs: Tensor, seen: Tensor) -> SetPosterior:
        """For a promise about designs like these: `upper_bound` keeps clear of the nodes' error.

        Args:
            seen: the inputs of the calls.
        """
        return self

    def extrapolated(self, pilots: Tensor, seen: Tensor) -> float:
        """By how much the margin at `pilots` may be off, for nodes beyond the `seen` inputs."""
        return 0.0

    def measuring(self, output: int | None = None) -> QuantilePosterior:
        """On the nodes that best measure how often a design violates the limits, or an output's."""
        raise TypeError(
            f"failure_probability needs a QuantileSet, not a {type(self.problem).__name__}. "
            "`probability` gives the chance that a design is in the set."
        )

    def widened(self, factors: Tensor) -> Self:
        """With the standard deviations of each process of `kriging` multiplied."""
        other = bare_copy(self)
        other.kriging = self.kriging.widened(factors)
        return other

    def depth(self, designs: Tensor) -> Tensor:
        """N depths, positive inside the set."""
        return self.in_blocks(lambda part: self.margin(part).depth(), designs)

    def upper_bound(self, designs: Tensor, width: float) -> Tensor:
        """Of `value`: at most 0 where the depth is at least `width`, and smoother than that."""
        return (
            self.in_blocks(lambda part: self._ends(self.margin(part), width)[:, 1], designs)
            + self.slack
        )

    def lower_bound(self, designs: Tensor) -> Tensor:
        """Of `value`: at most 0 where a design might qualify, for all the model and nodes know."""
        return self.quick_interval(designs)[:, 0] - self.slack

    @property
    def capacity(self) -> int:
        """How many designs `falls` can afford."""
        return min(_JOINT_DESIGNS, max(64, _JOINT_COMPONENTS // len(self.outputs)))

    def falls(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        """`count x N` falls, along paths that are joint over the designs."""
        margin = self.margin(designs)
        return margin.depth() - margin.depth(margin.draw(count, stream))


class FeasiblePosterior(SetPosterior):
    """Without uncertain inputs, the margin is the model itself."""

    @staticmethod
    def serves(problem: Problem) -> bool:
        return isinstance(problem, FeasibleSet)

    def margin(self, designs: Tensor) -> Margin:
        return self.law_at(designs)

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        return self.kriging.mean(designs)


def read_for(model: Model | Kriging, problem: Problem) -> Kriging:
    """A model, if it has the inputs and outputs of the problem."""
    kriging = model if isinstance(model, Kriging) else read_model(model)
    for what, has, needs in (
        ("outputs", kriging.n_outputs, problem.n_outputs),
        ("inputs", kriging.width, problem.input_space.dim),
    ):
        if has != needs:
            raise ValueError(f"The model has {has} {what}, but the problem has {needs}.")
    return kriging
