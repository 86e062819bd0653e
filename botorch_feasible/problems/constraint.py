"""A known constraint: a cheap function that says which designs are allowed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems.box import Box

# A yes or no gives a walk nothing to follow, so allowed designs are found by trial.
_MOST_TRIALS = 2**21


class Constraint:
    """The user's function, checked at each call. One that allows nothing is refused at once."""

    def __init__(self, function: Callable[[Tensor], Any], space: Box) -> None:
        if not callable(function):
            raise TypeError(f"constraint must be a function of n x d designs, got {function!r}.")
        self._function, self._space = function, space
        self.sample(1, Stream(CPU, 0))

    def __call__(self, designs: Tensor) -> Tensor:
        """Of `... x d` designs; any further columns are uncertain inputs, which it ignores."""
        rows = designs.detach().cpu().reshape(-1, designs.shape[-1])[:, : self._space.dim].clone()
        verdict = np.asarray(self._function(rows))
        if verdict.shape != (len(rows),):
            raise ValueError(
                f"constraint must return one boolean per design, shape ({len(rows)},), for a "
                f"tensor of shape {tuple(rows.shape)}; it returned shape {verdict.shape}."
            )
        if verdict.dtype != bool and len(rows):
            raise TypeError(
                "constraint must return booleans, true where a design is allowed; "
                f"it returned {verdict.dtype}."
            )
        allowed = torch.as_tensor(verdict.astype(bool), device=designs.device)
        return allowed.reshape(designs.shape[:-1])

    def sample(self, size: int, stream: Stream, dim: int = 0) -> tuple[Tensor, float]:
        """`size` allowed points of the unit cube, and the share of the cube that is allowed.

        Points repeat if that share is too small to find so many. The cube may have a larger `dim`.
        """
        space, trials = self._space.to(stream.device), max(size, 256)
        while True:
            unit = stream.sobol(trials, dim or space.dim)
            unit = unit[self(space.from_unit(unit[:, : space.dim]))]
            if len(unit) >= size or trials >= _MOST_TRIALS:
                break
            trials = min(_MOST_TRIALS, trials * 4)
        if len(unit) == 0:
            raise ValueError(
                f"constraint allows none of {trials:,} designs spread over the bounds. "
                "If it allows some, narrow the bounds around them. An equality allows none: if "
                "shares must sum to 1, leave one share out of the bounds, let the simulator "
                "compute it, and allow the others a sum of at most 1."
            )
        return unit[torch.arange(size, device=stream.device) % len(unit)], len(unit) / trials
