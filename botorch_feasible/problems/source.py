"""What every kind of uncertain input provides."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.problems.immutable import Immutable
from botorch_feasible.problems.scores import straight


class Source(Immutable, ABC):
    """An uncertain input. Users give its *values*; a model sees its *coordinates*.

    Attributes:
        names: of the coordinates.
        value_names: of the values, as flattened in a user's row.
        value_shape: of the array that the simulator gets.
        unit_dim: how many uniform numbers make one draw.
        continuous: for each coordinate, whether it may be moved, alone, anywhere in its range.
        smooth: for each number of a draw, whether the coordinates follow it without steps.
    """

    names: tuple[str, ...]
    value_names: tuple[str, ...]
    value_shape: tuple[int, ...]
    unit_dim: int
    continuous: tuple[bool, ...]
    smooth: tuple[bool, ...]

    @abstractmethod
    def draw(self, unit: Tensor) -> Tensor:
        """Coordinates that follow the law when `unit` (`n x unit_dim`, CPU) is uniform."""

    @abstractmethod
    def from_scores(self, scores: Tensor) -> Tensor:
        """The same of `... x unit_dim` normal scores, far into the tails and on their device."""

    @property
    def dependence(self) -> Tensor:
        """The `m x m` correlations of the coordinates' own normal scores."""
        return torch.eye(len(self.names), dtype=torch.float64, device=CPU)

    def own_scores(self, scores: Tensor) -> Tensor:
        """Those of a draw's coordinates, from the scores that make it."""
        return scores

    @abstractmethod
    def at_own_scores(self, scores: Tensor) -> Tensor:
        """The coordinates, each at its own score."""

    @property
    def table(self) -> Tensor:
        """`m x K`: each coordinate at even steps of its own score."""
        return straight(self.support(0.0))

    @property
    def whole(self) -> tuple[bool, ...]:
        """For each coordinate, whether a whole number of it is a count."""
        return (False,) * len(self.names)

    @property
    def finite(self) -> bool:
        """Whether it takes only listed or whole values."""
        return not any(self.smooth)

    @abstractmethod
    def support(self, cut: float) -> Tensor:
        """`2 x m` bounds of the coordinates. An unbounded tail loses the probability `cut`."""

    def for_means(self, coordinates: Tensor) -> Tensor:
        """`M x m` evenly spread coordinates, the outermost moved to the means of their tails."""
        return coordinates

    def for_worst_case(self) -> Source:
        """A source of the same possible values, whose extremes are drawn from the cube's."""
        return self

    def encode(self, values: Tensor) -> Tensor:
        """Coordinates of `... x width` values."""
        return values

    @abstractmethod
    def decode(self, coordinates: Tensor) -> Tensor:
        """The nearest values that can be simulated."""
