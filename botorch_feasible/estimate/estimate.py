"""What is known of a set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.inference import Belief
from botorch_feasible.numerics.tensors import CPU, as_count, as_points
from botorch_feasible.problems import Problem
from botorch_feasible.problems.immutable import Immutable


@dataclass(frozen=True, eq=False)
class Provenance:
    """The study behind an estimate.

    Attributes:
        inputs, outputs: the calls, as a model sees them; a failed call's outputs are NaN.
        n_initial: how many of them made the initial design.
        stop_reason: why its run ended, if it has.
    """

    inputs: Tensor
    outputs: Tensor
    n_initial: int
    stop_reason: str | None


class Estimate(Immutable):
    """The plug-in estimate of a problem's set, and how well it is known.

    `Study` makes one; so can anyone with a fitted BoTorch model of the simulator. Figures are
    computed on first use. Results for a tensor of designs are on its device, others on the CPU.

    Args:
        model: a Gaussian process on the problem's inputs, in the user's units.
        output: an index or a name, for the set of that output's limits alone.
        seed: of the Monte Carlo figures.
    """

    problem: Problem
    _assessment: Assessment
    _provenance: Provenance | None

    def __init__(
        self, model: Model, problem: Problem, *, output: int | str | None = None, seed: int = 0
    ) -> None:
        self._adopt(Assessment(Belief.of(model, problem, output), as_count(seed, "seed", 0)), None)

    @classmethod
    def of(cls, assessment: Assessment, provenance: Provenance) -> "Estimate":
        estimate = cls.__new__(cls)
        estimate._adopt(assessment, provenance)
        return estimate

    def _adopt(self, assessment: Assessment, provenance: Provenance | None) -> None:
        self._set(problem=assessment.coarse.problem, _assessment=assessment, _provenance=provenance)

    def contains(self, x: Any) -> Tensor:
        """Whether each of `... x d` designs is in the estimate. None outside the box is."""
        return self._at(x, self._assessment.belief.contains)

    def probability(self, x: Any) -> Tensor:
        """The posterior probability that each of `... x d` designs is in the true set."""
        return self._at(x, self._assessment.belief.probability)

    @property
    def volume(self) -> float:
        """The share of the design box, to about 5%; 0.0 if no design is found."""
        return self._assessment.cloud.volume

    @property
    def expected_error(self) -> float:
        """The expected misclassified volume over `volume`, the nodes' error included."""
        return self._assessment.expected_error

    def sample(self, n: int, seed: int = 0) -> Tensor:
        """`n x d` designs, uniform in the estimate. The same seed gives the same designs."""
        n, assessment = as_count(n, "n"), self._assessment
        if self.volume == 0:
            raise ValueError("The estimate is empty, so there is no design to sample.")
        with torch.no_grad():
            unit = assessment.cloud.sample(n, assessment.stream(4, as_count(seed, "seed", 0)))
        return assessment.coarse.space.from_unit(unit).cpu()

    @torch.no_grad()
    def _at(self, x: Any, function: Callable[[Tensor], Tensor]) -> Tensor:
        """A function of allowed designs, which is zero at all others."""
        belief = self._assessment.coarse
        designs = as_points(x, "x", self.problem.dim, belief.device)
        rows = designs.reshape(-1, self.problem.dim)
        valid = belief.space.contains(rows)
        valid[valid.clone()] = self.problem.allowed(rows[valid])
        # With no valid design, the box's corner gives the result its type.
        values = function(rows[valid] if valid.any() else belief.space.bounds[:1])
        result = values.new_zeros(len(rows))
        result[valid] = values
        return result.view(designs.shape[:-1]).to(x.device if isinstance(x, Tensor) else CPU)

    def __repr__(self) -> str:
        return f"Estimate(volume={self.volume:.3g}, expected_error={self.expected_error:.3g})"
