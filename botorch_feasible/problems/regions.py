"""Regions of output space: boxes, open on any side, and their complements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import CPU, as_count, as_float64, as_level
from botorch_feasible.problems.names import MAX_OUTPUTS, check_limit


@dataclass(frozen=True, repr=False)
class Region:
    """The good outputs. Build one with `below`, `above` or `between`; `~` gives the rest."""

    limits: tuple[tuple[float, float], ...]
    complement: bool = False
    #: The outputs that pass or fail by chance, whose limit is on that chance.
    random: tuple[int, ...] = ()
    #: So many outputs, the last, stand outside the complement: each must be within its limits.
    required: int = 0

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

    def __invert__(self) -> "Region":
        return replace(self, complement=not self.complement)

    def contains(self, y: Any) -> Tensor:
        """Whether each of `... x p` outputs is good. A NaN never is."""
        y = as_float64(y, "y")
        if y.ndim == 0 or y.shape[-1] != self.n_outputs:
            raise ValueError(f"y must have {self.n_outputs} columns, got shape {tuple(y.shape)}.")
        inside = ((y >= self.lower.to(y)) & (y <= self.upper.to(y))).all(-1)
        return (inside != self.complement) & ~y.isnan().any(-1)

    def only(self, output: int) -> "Region":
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


def _thresholds(value: Any, name: str) -> Tensor:
    thresholds = torch.atleast_1d(as_float64(value, name, CPU))
    if thresholds.ndim > 1 or len(thresholds) == 0:
        raise ValueError(f"{name} must be a number, or a sequence with one entry per output.")
    if thresholds.isnan().any():
        raise ValueError(f"{name} must not be NaN; inf leaves a side open.")
    return thresholds


def between(low: Any, high: Any) -> Region:
    """Outputs with low <= y <= high. Each side is a number, or has one entry per output."""
    lower, upper = _thresholds(low, "The threshold low"), _thresholds(high, "The threshold high")
    if len(lower) != len(upper) and min(len(lower), len(upper)) > 1:
        raise ValueError(
            f"low has {len(lower)} entries and high has {len(upper)}: they must agree."
        )
    lower, upper = torch.broadcast_tensors(lower, upper)
    return Region(tuple(zip(lower.tolist(), upper.tolist(), strict=True)))


def below(threshold: Any) -> Region:
    """Outputs with y <= threshold: a number, or one entry per output."""
    return between(-math.inf, _thresholds(threshold, "The threshold"))


def above(threshold: Any) -> Region:
    """Outputs with y >= threshold: a number, or one entry per output."""
    return between(_thresholds(threshold, "The threshold"), math.inf)


def passes(probability: float | None = None) -> Region:
    """An output that is true or false, and must be true.

    Args:
        probability: for an outcome that is random, the least chance with which it must be true.
    """
    if probability is None:
        return above(0.5)
    return replace(above(as_level(probability, "probability")), random=(0,))


def side_by_side(regions: Sequence[Region]) -> Region:
    """The outputs of each region in turn, all of which must be good."""
    if len(regions) > 1 and any(region.complement for region in regions):
        raise ValueError("A list of regions cannot hold a complement: ~ applies to all outputs.")
    limits, random = list[tuple[float, float]](), []
    for region in regions:
        random += [len(limits) + output for output in region.random]
        limits += region.limits
    return Region(tuple(limits), regions[0].complement, tuple(random))
