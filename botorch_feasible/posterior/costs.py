"""The cost of a design as a model knows it: exactly, or as the mean of a simulated output."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from botorch_feasible.inference.scale import IDENTITY
from botorch_feasible.inference.stock import UnsupportedModelError
from botorch_feasible.posterior.base import SetPosterior
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.problems import Region
from botorch_feasible.problems.objective import Objective


class Costs:
    """Of an `objective`, given the posterior of a set. An output's lie on its latent scale.

    Attributes:
        simulated: for an output, the posterior of the set on which its cost is negative.
    """

    def __init__(self, objective: Objective, posterior: SetPosterior) -> None:
        self.objective, self.simulated, self._scale = objective, None, IDENTITY
        if (output := objective.output) is None:
            return
        kriging, problem = posterior.whole_kriging, posterior.problem.on_average()
        self._scale = kriging.scales[output]
        if problem.uncertainty is not None and self._scale != IDENTITY:
            raise UnsupportedModelError(
                f"The mean of {problem.output_names[output]!r} is needed in its own units, but "
                "the model has it on another scale, or as two values. Fit it with no transform "
                "such as Log, or by Surrogate with problem=problem.averaging(name)."
            )
        limits = (-math.inf, 0.0) if objective.sign > 0 else (0.0, math.inf)
        latent = replace(kriging.select([output]), scales=())
        self.simulated = SetPosterior.of(latent, problem.with_feasible(Region((limits,))))

    def moments(self, designs: Tensor) -> tuple[Tensor, Tensor]:
        """N means and standard deviations."""
        if self.simulated is None:
            return (costs := self.objective.costs(designs)), torch.zeros_like(costs)
        low, high = self.simulated.quick_interval(designs).unbind(-1)
        return (low + high) / 2, (high - low) / (2 * DOUBT)

    def stated(self, costs: Tensor) -> Tensor:
        """As values of the objective, in the user's units."""
        values = self._scale.user(self.objective.sign * costs)
        return values.clamp(self._scale.floor, self._scale.ceiling)
