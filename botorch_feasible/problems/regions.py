"""Regions of output space: boxes, open on any side, and their complements."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from botorch_feasible.numerics.arrays import names_of, pick
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import as_count, as_float64, as_level
from botorch_feasible.problems.names import MAX_OUTPUTS, as_names, check_known, check_limit
from botorch_feasible.problems.tables import in_order


@dataclass(frozen=True, repr=False)
class Region:
    """The good outputs. Build one with `below`, `above` or `between`; `~` gives the rest."""

    limits: tuple[tuple[float, float], ...]
    complement: bool = False
    #: The outputs that pass or fail by chance, whose limit is on that chance.
    random: tuple[int, ...] = ()
    #: So many outputs, the last, stand outside the complement: each must be within its limits.
    required: int = 0
    #: Of the outputs, if they have any.
    names: tuple[str, ...] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        check_limit(self.n_outputs, MAX_OUTPUTS, "outputs")
        for output, (low, high) in enumerate(self.limits):
            if not low < high:
                raise ValueError(
                    f"A region needs low < high, but output {output} has low={low}, high={high}."
                )
        if not self.faces:
            raise ValueError("A region needs at least one finite threshold.")

    @property
    def n_outputs(self) -> int:
        return len(self.limits)

    @property
    def lower(self) -> Tensor:
        return as_float64([low for low, _ in self.limits], "low", CPU)

    @property
    def upper(self) -> Tensor:
        return as_float64([high for _, high in self.limits], "high", CPU)

    @cached_property
    def faces(self) -> list[tuple[int, float, float]]:
        """(output, sign, threshold) of each finite limit; the box is sign (y - threshold) <= 0."""
        return [
            (output, sign, threshold)
            for output, limits in enumerate(self.limits)
            for sign, threshold in zip((-1.0, 1.0), limits, strict=True)
            if math.isfinite(threshold)
        ]

    @property
    def limited(self) -> list[int]:
        """The outputs that have a limit."""
        return sorted({output for output, _, _ in self.faces})

    @property
    def has_band(self) -> bool:
        """Whether some output is limited on both sides."""
        return len(self.faces) > len(self.limited)

    def excesses(self, y: Tensor) -> list[Tensor]:
        """For each face, by how much `... x p` outputs pass it."""
        return [y[..., i] - c if sign > 0 else c - y[..., i] for i, sign, c in self.faces]

    def violation(self, excesses: Sequence[Tensor]) -> Tensor:
        """At most 0 in the region, from by how much each output passes its nearer limit."""
        split = len(excesses) - self.required
        worst = reduce(torch.maximum, excesses[:split])
        return reduce(torch.maximum, excesses[split:], -worst if self.complement else worst)

    def __invert__(self) -> Region:
        return replace(self, complement=not self.complement)

    def contains(self, y: Any) -> Tensor:
        """Whether each of `... x p` outputs is good. A NaN never is."""
        y = as_float64(in_order(y, as_names(self.names, self.n_outputs, "y", "y"), "y"), "y")
        if y.ndim == 0 or y.shape[-1] != self.n_outputs:
            raise ValueError(f"y must have {self.n_outputs} columns, got shape {tuple(y.shape)}.")
        inside = ((y >= self.lower.to(y)) & (y <= self.upper.to(y))).all(-1)
        return (inside != self.complement) & ~y.isnan().any(-1)

    def only(self, output: int) -> Region:
        """The same outputs, with the limits of this one alone."""
        if as_count(output, "output", least=0) >= self.n_outputs:
            raise ValueError(f"output must be from 0 to {self.n_outputs - 1}, got {output}.")
        free = (-math.inf, math.inf)
        if self.limits[output] == free:
            raise ValueError(f"output {output} has no finite limit, so every design meets it.")
        kept = tuple(limits if i == output else free for i, limits in enumerate(self.limits))
        return replace(self, limits=kept)

    def __repr__(self) -> str:
        low, high = (list(s) if len(s) > 1 else s[0] for s in zip(*self.limits, strict=True))
        signs = {sign for _, sign, _ in self.faces}
        if len(signs) == 2:
            text = f"between({low}, {high})"
        else:
            text = f"below({high})" if signs == {1.0} else f"above({low})"
        if self.random:
            text = f"passes({low})" if self.n_outputs == 1 else f"{text}, by chance {self.random}"
        return "~" * self.complement + text


def _thresholds(value: Any, name: str, names: tuple[str, ...] | None) -> Tensor:
    if names is not None and (own := names_of(value)) is not None:
        check_known(own, names, name)
        value = in_order(value, names, name)
    elif names is not None and np.ndim(value):
        raise ValueError(f"{name} must be one number, or have the other side's names, {names}.")
    thresholds = torch.atleast_1d(as_float64(value, name, CPU))
    if thresholds.ndim > 1 or len(thresholds) == 0:
        raise ValueError(f"{name} must be a number, or a sequence with one entry per output.")
    if thresholds.isnan().any():
        raise ValueError(f"{name} must not be NaN; inf leaves a side open.")
    return thresholds


def _region(low: Any, high: Any, low_name: str, high_name: str) -> Region:
    keys = names_of(low) or names_of(high)
    names = None if keys is None else as_names(keys, len(keys), "y", "The thresholds")
    lower, upper = _thresholds(low, low_name, names), _thresholds(high, high_name, names)
    if len(lower) != len(upper) and min(len(lower), len(upper)) > 1:
        raise ValueError(
            f"low has {len(lower)} entries and high has {len(upper)}: they must agree."
        )
    lower, upper = torch.broadcast_tensors(lower, upper)
    return Region(tuple(zip(lower.tolist(), upper.tolist(), strict=True)), names=names)


def between(low: Any, high: Any) -> Region:
    """Outputs with low <= y <= high. A side is a number, or one per output, in order or by name."""
    return _region(low, high, "The threshold low", "The threshold high")


def below(threshold: Any) -> Region:
    """Outputs with y <= threshold: a number, or one per output, in order or by name."""
    return _region(-math.inf, threshold, "", "The threshold")


def above(threshold: Any) -> Region:
    """Outputs with y >= threshold: a number, or one per output, in order or by name."""
    return _region(threshold, math.inf, "The threshold", "")


def passes(probability: float | None = None) -> Region:
    """An output that is true or false, and must be true.

    Args:
        probability: for an outcome that is random, the least chance with which it must be true.
    """
    if probability is None:
        return above(0.5)
    return replace(above(as_level(probability, "probability")), random=(0,))


def as_region(feasible: Any, output_names: Iterable[str] | None) -> Region:
    """A user's `feasible`, in the order of any `output_names`, and with them."""
    keys = names_of(feasible)
    parts = feasible if isinstance(feasible, list | tuple) else [feasible]
    parts = parts if keys is None else [feasible[key] for key in keys]
    if not any(parts) or not all(isinstance(part, Region | None) for part in parts):
        raise TypeError(
            "feasible must be a Region, from below, above, between or passes, or a list or a dict "
            f"of them, with None for no limit; got {feasible!r}."
        )
    region = _side_by_side(parts)
    if keys is not None and len(keys) != region.n_outputs:
        raise ValueError("feasible must give each name the region of one output.")
    count, own = region.n_outputs, region.names if keys is None else keys
    own = None if own is None else as_names(own, count, "y", "feasible")
    if output_names is None:
        return replace(region, names=own)
    if own is None:
        return replace(region, names=as_names(output_names, count, "y", "output_names"))
    listed = [output_names] if isinstance(output_names, str) else list(output_names)
    names = as_names(listed, len(listed), "y", "output_names")
    check_known(own, names, "feasible")
    order = pick({name: i for i, name in enumerate(own)}, names, "feasible")
    limits, random = tuple(region.limits[i] for i in order), map(order.index, region.random)
    return Region(limits, region.complement, tuple(sorted(random)), names=names)


def _side_by_side(regions: Sequence[Region | None]) -> Region:
    """The outputs of each region in turn, all of which must be good. None is one with no limit."""
    given = [region for region in regions if region is not None]
    if len(given) > 1 and any(region.complement for region in given):
        raise ValueError("A list of regions cannot hold a complement: ~ applies to all outputs.")
    limits, random, names = list[tuple[float, float]](), [], list[str]()
    for region in regions:
        random += [len(limits) + output for output in region.random] if region else []
        limits += region.limits if region else [(-math.inf, math.inf)]
        names += region.names or () if region else ()
    if 0 < len(names) < len(limits):
        raise ValueError(
            f"feasible names the outputs {names}, and not the others: name all or none."
        )
    return Region(tuple(limits), given[0].complement, tuple(random), names=tuple(names) or None)
