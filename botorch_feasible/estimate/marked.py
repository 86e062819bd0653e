"""The calls, the box and the design that a picture marks, and which of them it has in view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from botorch_feasible import plots
from botorch_feasible.estimate.assessment import Assessment
from botorch_feasible.estimate.designs import one_design
from botorch_feasible.problems import Box, Observations, Problem, Region


@dataclass(frozen=True, eq=False)
class Marked:
    """In the user's units, on the device of `space`. `name` is the design's."""

    problem: Problem
    space: Box
    calls: Observations | None
    n_initial: int
    box: Tensor | None
    design: Tensor | None
    name: str = "design"

    @classmethod
    def of(
        cls,
        assessment: Assessment,
        calls: Observations | None,
        n_initial: int,
        box: Any,
        design: Any,
    ) -> Marked:
        """With a user's `box` and `design`, checked."""
        problem, space = assessment.coarse.problem, assessment.coarse.space
        if box is not None:
            box = problem.check_designs(box, "box", space.bounds.device).detach()
            if box.shape != space.bounds.shape:
                raise ValueError(
                    f"box must be 2 x {space.dim} lows and highs, got shape {tuple(box.shape)}."
                )
            box = torch.stack([one_design(assessment, end, "Each end of box") for end in box])
            if swapped := [space.names[j] for j in range(space.dim) if box[0, j] > box[1, j]]:
                raise ValueError(
                    f"box must have its lows first, but they exceed the highs of {swapped}."
                )
        design = None if design is None else one_design(assessment, design, "design")
        return cls(problem, space, calls and calls.to(space.bounds.device), n_initial, box, design)

    def with_design(self, design: Tensor, name: str) -> Marked:
        """With this design, unless the user gave one."""
        return replace(self, design=design, name=name) if self.design is None else self

    @property
    def unit(self) -> Tensor:
        """The `k x d` points of the cube that must be in view."""
        given = [own.view(-1, self.space.dim) for own in (self.box, self.design) if own is not None]
        return self.space.to_unit(torch.cat([self.space.bounds[:0], *given]))

    def seen(
        self, axes: Sequence[plots.Axis], columns: list[int], through: Tensor | None = None
    ) -> plots.Marks:
        """On the slice `through` a design, or else projected from everywhere."""
        others = [j for j in self.space.varying if j not in columns and through is not None]
        at = self.space.bounds[0, :0] if through is None else through[others]

        def meets(low: Tensor, high: Tensor) -> Tensor:
            return ((low[..., others] <= at) & (at <= high[..., others])).all(-1)

        elsewhere = {"box"} if self.box is not None and not meets(*self.box) else set()
        if self.design is not None and not meets(self.design, self.design):
            elsewhere.add("design")
        box, design = (
            None if own is None else own[..., columns].cpu().numpy()
            for own in (self.box, self.design)
        )
        marks = plots.Marks({}, box, design, self.name, frozenset(elsewhere))
        if self.calls is None:
            return marks
        points, shown = self.calls.X[:, columns], meets(self.calls.X, self.calls.X)
        for axis, column in zip(axes, points.T, strict=True):
            shown &= (axis.low <= column) & (column <= axis.high)
        initial = self.calls.number < self.n_initial
        calls = {
            kind: (points[rows & shown].cpu().numpy(), initial[rows & shown].cpu().numpy())
            for kind, rows in _verdicts(self.problem.feasible, self.calls).items()
            if (rows & shown).any()
        }
        notes = ["Hollow marks are initial calls."] * bool((initial & shown).any())
        if calls and self.problem.uncertainty is not None:
            notes.append("A call passes or violates at its own uncertain values.")
        return replace(marks, calls=calls, note="\n".join(notes))


def _verdicts(region: Region, calls: Observations) -> dict[str, Tensor]:
    """A call that lacks an output is judged if the others settle it."""
    excesses, ran = torch.stack(region.excesses(calls.Y)), ~calls.crashed
    beyond = (excesses > 0).any(0)
    settled = ran & (beyond | ~excesses.isnan().any(0))
    return {
        "passing": settled & (beyond == region.complement),
        "violating": settled & (beyond != region.complement),
        "crashed": calls.crashed,
        "incomplete": ran & ~settled,
    }
