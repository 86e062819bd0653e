"""A problem, and the three kinds of set of designs that a study can learn."""

import copy
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.numerics.arrays import names_of, pick
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream, as_float64, as_number, as_points
from botorch_feasible.problems.box import Box
from botorch_feasible.problems.constraint import Constraint
from botorch_feasible.problems.curves import Curves
from botorch_feasible.problems.immutable import Immutable
from botorch_feasible.problems.names import as_names, check_known, check_shapes
from botorch_feasible.problems.nodes import TIE
from botorch_feasible.problems.regions import Region, as_region, passes
from botorch_feasible.problems.source import Source
from botorch_feasible.problems.tables import as_frame, in_order
from botorch_feasible.problems.uncertainty import Uncertainty

if TYPE_CHECKING:
    from pandas import DataFrame


class Problem(Immutable):
    """A design box and a specification. Use `FeasibleSet`, `QuantileSet` or `MeanSet`.

    Args:
        bounds: a dict from name to `(low, high)`, `Values`, `Integers`, a `Choice` or one fixed
            value; or a `2 x d` tensor.
        feasible: the good outputs: `below`, `above`, `between`, `passes`, the complement of one,
            or a list or a dict of them, with None for an output that has no limit.
        output_names: one name per output.
        log_scale: names of the design inputs that are modelled, sampled and measured in logs.
        constraint: a cheap function from an `n x d` tensor of designs to n booleans, true where
            the design is allowed.
    """

    space: Box
    input_space: Box
    feasible: Region
    constraint: Constraint | None
    uncertainty: Uncertainty | None = None
    #: The outputs whose mean counts. Any other may be mapped monotonely, with its limits.
    averaged: Collection[int] = ()
    _needed: Collection[int] = ()
    #: If each output has an alpha of its own: their sets, of which this is the intersection.
    parts: tuple[QuantileSet, ...] = ()

    def __init__(
        self,
        bounds: Any,
        feasible: Any,
        *,
        output_names: Iterable[str] | None = None,
        log_scale: Iterable[str] = (),
        constraint: Callable[[Tensor], Any] | None = None,
    ) -> None:
        space = Box.parse(bounds, log_scale)
        self._set(
            space=space,
            input_space=space,
            feasible=as_region(feasible, output_names),
            constraint=None if constraint is None else Constraint(constraint, space),
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Of the design inputs."""
        return self.space.names

    @property
    def output_names(self) -> tuple[str, ...]:
        return as_names(self.feasible.names, self.n_outputs, "y", "outputs")

    @property
    def dim(self) -> int:
        return self.space.dim

    @property
    def design_columns(self) -> int:
        """How many columns of a user's row come before those of the `source`."""
        return self.dim

    @property
    def blocks(self) -> tuple[int, ...]:
        """How many of a kernel's features are the design's and, if any are, how many uncertain."""
        widths = self.input_space.widths
        return tuple(filter(None, (sum(widths[: self.dim]), sum(widths[self.dim :]))))

    @property
    def n_outputs(self) -> int:
        return self.feasible.n_outputs

    @property
    def bounds(self) -> Tensor:
        """The `2 x d` design box."""
        return self.space.bounds.clone()

    @property
    def input_bounds(self) -> Tensor:
        """The box of all that a model sees: design columns, then uncertain ones."""
        return self.input_space.bounds.clone()

    @property
    def source(self) -> Source | None:
        """The uncertain inputs that the simulator takes as its last argument."""
        return self.uncertainty.other if self.uncertainty else None

    @cached_property
    def row_names(self) -> tuple[str, ...]:
        """Of the columns of a user's row."""
        uncertain = () if self.source is None else self.source.value_names
        return self.names[: self.design_columns] + uncertain

    @property
    def specification(self) -> str:
        """In words, such as "mass <= 3 and life >= 40"."""
        return (" or " if self.feasible.complement else " and ").join(self.face_labels)

    @property
    def face_labels(self) -> list[str]:
        """Each face as the inequality that a good design meets there."""
        region, names = self.feasible, self.output_names
        return [
            f"{names[output]} {'<=' if (sign > 0) != region.complement else '>='} {limit:g}"
            for output, sign, limit in region.faces
        ]

    def check_rows(self, X: Any, name: str = "X") -> Tensor:
        """The user's rows as a finite `n x width` CPU tensor, or an error that names the fault.

        A flat `X` is one row, or n values of a problem's only input.
        """
        width = len(self.row_names)
        X = in_order(X, self.row_names, name, self.space.discrete)
        check_shapes(X, name, (width,))
        rows = as_float64(X, name, CPU).detach()
        if rows.ndim < 2 and (width == 1 or rows.numel() == 0):
            rows = rows.reshape(-1, width)
        rows = torch.atleast_2d(rows)
        if rows.ndim > 2:
            raise ValueError(f"{name} must be a table of rows, got shape {tuple(rows.shape)}.")
        if rows.shape[1] != width:
            first = self.design_columns
            parts = f" ({first} for the design, then {width - first} uncertain values)"
            raise ValueError(
                f"{name} must have {width} columns{parts * (0 < first < width)}; "
                f"row 0 has {rows.shape[1]}."
            )
        rows = self._legible(as_points(rows, name, width), name)
        for j in self.space.logged:
            if (bad := rows[:, j] <= 0).any():
                raise ValueError(
                    f"{name} must be positive in the log-scaled input {self.names[j]!r}; "
                    f"row {int(bad.nonzero()[0])} is not."
                )
        return rows

    def check_designs(self, x: Any, name: str, device: torch.device | None = None) -> Tensor:
        """The user's `... x d` designs, as a finite tensor."""
        points = as_points(
            in_order(x, self.names, name, self.space.discrete), name, self.dim, device
        )
        return self.space.to(points.device).snapped(points)

    def check_inputs(self, U: Any, name: str, device: torch.device | None = None) -> Tensor:
        """The same of a model's `... x D` inputs."""
        space = self.input_space
        return as_points(in_order(U, space.names, name, space.discrete), name, space.dim, device)

    def _legible(self, rows: Tensor, name: str) -> Tensor:
        """With rounded catalogue values restored. A number that stands for a label must be one."""
        rows = torch.cat([self.input_space.snapped(rows[:, : self.dim]), rows[:, self.dim :]], -1)
        for j, choice in self.space.choices.items():
            if (bad := ~torch.isin(rows[:, j], choice.numbers)).any():
                raise ValueError(
                    f"{name} must hold a label of {self.names[j]!r}, {list(choice.labels)}, or its "
                    f"index; row {int(bad.nonzero()[0])} has {rows[bad, j][0]:g}."
                )
        return rows

    def to_frame(self, rows: Any) -> DataFrame:
        """Rows or designs as a pandas frame, with their names and labels."""
        names, uncertain = names_of(rows), self.row_names[self.dim :]
        if names is None:
            designs = np.shape(rows)[-1:] == (self.dim,)
        else:
            designs = set(uncertain).isdisjoint(names)
        table = (self.on_designs() if designs and uncertain else self).check_rows(rows, "rows")
        return as_frame(table, self.row_names[: table.shape[1]], self.space.discrete)

    def keywords(self, row: Tensor) -> dict[str, Any]:
        """What a simulator that names its inputs is called with, for one user's row."""
        named: dict[str, Any] = dict(zip(self.row_names, row.tolist(), strict=True))
        for j, own in self.input_space.discrete.items():
            named[self.names[j]] = own.given(named[self.names[j]])
        if isinstance(self.source, Curves):
            design = {name: named[name] for name in self.names[: self.design_columns]}
            return design | {"curve": self.arguments(row)[-1]}
        for name in compress(self.source.names, self.source.whole) if self.source else ():
            named[name] = int(named[name]) if named[name].is_integer() else named[name]
        return named

    def arguments(self, row: Tensor) -> tuple[np.ndarray, ...]:
        """What the simulator is called with, for one user's row."""
        x, s = (part.numpy().copy() for part in row.tensor_split([self.design_columns]))
        uncertain = () if self.source is None else (s.reshape(self.source.value_shape),)
        return (x, *uncertain) if len(x) else uncertain

    def encode(self, X: Any) -> Tensor:
        """A model's inputs, from the user's rows."""
        X = in_order(X, self.row_names, "X", self.space.discrete)
        rows = as_points(X, "X", len(self.row_names))
        if self.source is None:
            return rows
        designs, values = rows.tensor_split([self.design_columns], dim=-1)
        return torch.cat([designs, self.source.encode(values)], dim=-1)

    def designs_of(self, rows: Tensor) -> Tensor:
        """The points of `space` in a user's rows."""
        return rows[:, : self.dim] if self.design_columns else self.encode(rows)

    def decode(self, U: Any) -> Tensor:
        """Rows that can be simulated, from a model's inputs: the nearest value or scenario."""
        inputs = self.check_inputs(U, "U")
        inputs = self.input_space.to(inputs.device).snapped(inputs, math.inf)
        if self.source is None:
            return inputs
        designs, coordinates = inputs.tensor_split([self.design_columns], dim=-1)
        return torch.cat([designs, self.source.decode(coordinates)], dim=-1)

    def allowed(self, designs: Tensor) -> Tensor:
        """Which of `... x d` designs the known constraint allows."""
        if self.constraint is None:
            return torch.ones(designs.shape[:-1], dtype=torch.bool, device=designs.device)
        return self.constraint(designs)

    @property
    def finite(self) -> bool:
        """Whether only so many rows can be simulated."""
        continuous = self.uncertainty is not None and not self.uncertainty.finite
        return self.space.size < math.inf and not continuous

    def every_design(self, stream: Stream) -> tuple[Tensor, Tensor] | None:
        """All the allowed designs, in no order, and their volumes; None if they are too many."""
        space = self.space.to(stream.device)
        if (unit := space.lattice(stream)) is None:
            return None
        designs = space.from_unit(unit)
        designs = designs[self.allowed(designs)]
        return designs, torch.full_like(designs[:, 0], 1 / len(unit))

    @property
    def continuous(self) -> tuple[bool, ...]:
        """For each design input and each column of a node, whether a search may move it alone."""
        return (True,) * self.dim + (self.uncertainty.continuous if self.uncertainty else ())

    @property
    def unit_dim(self) -> int:
        """How many uniform numbers make one input of a model."""
        return self.dim + (self.uncertainty.unit_dim if self.uncertainty else 0)

    def spread(self, unit: Tensor) -> Tensor:
        """Model inputs for an initial design, from those points of the cube that are allowed."""
        designs = self.space.to(unit.device).from_unit(unit[:, : self.dim])
        values = self.uncertainty.spread(unit[:, self.dim :]) if self.uncertainty else unit[:, :0]
        return self.combine(designs, values)[self.allowed(designs)]

    def joint(self) -> Problem:
        """The feasible set in the box of all that a model sees."""
        return self._feasible_set(self.input_space)

    def on_designs(self) -> Problem:
        """The feasible set in the design box, for a model of the designs alone."""
        return self._feasible_set(self.space)

    def _feasible_set(self, box: Box) -> Problem:
        if self.uncertainty is None:
            return self
        other = FeasibleSet.__new__(FeasibleSet)
        other._set(space=box, input_space=box, feasible=self.feasible)
        other._set(constraint=self.constraint)
        return other

    def combine(self, designs: Tensor, values: Tensor) -> Tensor:
        """A model's inputs, from nominal designs and the values of nodes, if there are any."""
        return designs if self.uncertainty is None else self.uncertainty.combine(designs, values)

    def only(self, output: int | str | None) -> Self:
        """The set of one output's limits alone, by its index or name; with None, this one."""
        if output is None:
            return self
        output = self.output_index(output)
        region = self.feasible.only(output)
        if self.parts:
            return cast(Self, self.parts[self.feasible.limited.index(output)])
        return self if region == self.feasible else self.with_feasible(region)

    def with_feasible(self, feasible: Region) -> Self:
        """The same inputs, with another region."""
        other, same = copy.copy(self), feasible.n_outputs == self.n_outputs
        other._set(feasible=as_region(feasible, self.feasible.names if same else None))
        return other

    def with_alpha(self, alpha: float) -> QuantileSet:
        """The quantile set of the same uncertain inputs and limits."""
        assert self.uncertainty is not None
        other = QuantileSet.__new__(QuantileSet)
        uncertainty = Uncertainty(self.uncertainty.sources, self.space, alpha)
        other._set(**vars(self) | {"alpha": alpha, "uncertainty": uncertainty, "parts": ()})
        return other

    def on_average(self) -> Problem:
        """The mean set of the same inputs and limits; without uncertain inputs, this one."""
        if self.uncertainty is None:
            return self
        other, uncertainty = (
            MeanSet.__new__(MeanSet),
            Uncertainty(self.uncertainty.sources, self.space, None),
        )
        other._set(**vars(self) | {"uncertainty": uncertainty, "parts": ()})
        return other

    def averaging(self, output: int | str) -> Self:
        """The same, for a fit that must keep one more output in its own units."""
        other = copy.copy(self)
        other._set(averaged={*self.averaged, self.output_index(output)})
        return other

    def needing(self, output: int) -> Self:
        """The same, where a call must give this output too."""
        other = copy.copy(self)
        other._set(_needed=(output,))
        return other

    @property
    def needed(self) -> list[int]:
        """The outputs without which a call has failed."""
        return sorted({*self.feasible.limited, *self._needed})

    @property
    def pass_or_fail(self) -> tuple[str, ...]:
        """The names of the outputs that are true or false."""
        region = self.feasible
        each = enumerate(zip(self.output_names, region.limits, strict=True))
        return tuple(
            name for i, (name, own) in each if i in region.random or own in passes().limits
        )

    def output_index(self, output: int | str) -> int:
        if isinstance(output, str) and output not in self.output_names:
            raise ValueError(f"output must be one of {self.output_names}, got {output!r}.")
        return self.output_names.index(output) if isinstance(output, str) else output

    def _add_uncertainty(self, uncertain: Any, alpha: float | None) -> None:
        uncertainty = Uncertainty(uncertain, self.space, alpha)
        space, toleranced = uncertainty.input_space(), uncertainty.toleranced
        if labelled := [self.names[j] for j in self.space.choices if j in toleranced]:
            raise ValueError(f"Tolerances name {labelled}, whose labels can have none.")
        # A part as made can have any value.
        discrete = {j: own for j, own in self.space.discrete.items() if j not in toleranced}
        self._set(uncertain=uncertain, uncertainty=uncertainty)
        self._set(input_space=replace(space, discrete=discrete))

    def __repr__(self) -> str:
        ranges = enumerate(map(tuple, self.space.bounds.T.tolist()))
        bounds = {self.names[j]: self.space.discrete.get(j, pair) for j, pair in ranges}
        parts = [f"bounds={bounds}"]
        if self.uncertainty:
            parts.append(f"uncertain={' + '.join(map(repr, self.uncertainty.sources))}")
        parts.append(f"feasible={self.feasible!r}")
        if isinstance(self, QuantileSet):
            parts.append(f"alpha={self.alpha}")
        return f"{type(self).__name__}({', '.join(parts)})"


class FeasibleSet(Problem):
    """The designs whose outputs are good: {x : f(x) in feasible}. See `Problem` for arguments."""


class QuantileSet(Problem):
    """The designs that seldom fail: {x : P(f(x, S) not in feasible) <= alpha}.

    Args:
        uncertain: a dict of independent laws, `Correlated`, `Scenarios`, `Curves` or `Tolerances`,
            or a list of such sources.
        alpha: the allowed failure probability, for all outputs jointly; 0 means almost surely. Or a
            dict, with one for each output that has a limit, on its own.

    See `Problem` for the others.
    """

    alpha: float | dict[str, float]
    uncertainty: Uncertainty

    def __init__(
        self, bounds: Any, uncertain: Any, feasible: Any, alpha: Any, **options: Any
    ) -> None:
        super().__init__(bounds, feasible, **options)
        names, each = self.output_names, self._alphas(alpha)
        self._add_uncertainty(uncertain, min(each))
        self._set(alpha=min(each))
        if len(each) > 1:
            pairs = list(zip(self.feasible.limited, each, strict=True))
            parts = tuple(self.with_alpha(own).only(i) for i, own in pairs)
            self._set(parts=parts, alpha={names[i]: own for i, own in pairs})
        listed = self.uncertainty.listed
        for own in each:
            if listed is not None and 0 < own * (1 + TIE) < (least := float(listed.weights.min())):
                raise ValueError(
                    f"alpha={own} is under the least weight of the {len(listed):,} listed rows, "
                    f"{least:.3g}, so they cannot tell whether a design fails that seldom. Take "
                    "alpha=0 for the designs that pass in every row, or a longer list."
                )

    def _alphas(self, alpha: Any) -> list[float]:
        """One for all outputs jointly, or one for each that has a limit."""
        given = [alpha]
        if (keys := names_of(alpha)) is not None:
            limited = [self.output_names[i] for i in self.feasible.limited]
            check_known(keys, limited, "alpha", "the outputs that have a limit")
            if self.feasible.complement and len(limited) > 1:
                raise ValueError("alpha must be one number for a complement, which is one limit.")
            given = pick(alpha, limited, "alpha")
        if not all(0 <= as_number(own, "alpha") < 1 for own in given):
            raise ValueError(f"alpha must be a probability in [0, 1), got {alpha}.")
        return list(map(float, given))

    @property
    def specification(self) -> str:
        if isinstance(self.alpha, dict):
            return "; and ".join(part.specification for part in self.parts)
        chance = f"with probability at least {100 * (1 - self.alpha):.10g}%"
        listed = self.uncertainty.listed
        always = "in the worst case" if listed is None else f"in all {len(listed):,} listed rows"
        return f"{super().specification}, {chance if self.alpha else always}"


class MeanSet(Problem):
    """The designs that are good on average: {x : E f(x, S) in feasible}.

    Args:
        uncertain: a dict of independent laws, `Correlated`, `Scenarios`, `Curves` or `Tolerances`,
            or a list of such sources.

    See `Problem` for the others.
    """

    uncertainty: Uncertainty

    def __init__(self, bounds: Any, uncertain: Any, feasible: Any, **options: Any) -> None:
        super().__init__(bounds, feasible, **options)
        self._add_uncertainty(uncertain, None)
        self._set(averaged=range(self.n_outputs))

    @property
    def specification(self) -> str:
        return f"{super().specification}, on average"
