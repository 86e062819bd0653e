"""From data to a fitted model."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from botorch_feasible.models.base import ProcessModel
from botorch_feasible.models.extensions import Sheared, Warped, WithOwnEffect
from botorch_feasible.models.families import KERNELS, ROUGH, ByDistance, Family, make_family
from botorch_feasible.models.gp import IndependentGPs, InterpolatingGP
from botorch_feasible.models.icm import LEAST_PER_OUTPUT, fit_icm, supported_icm
from botorch_feasible.models.kernels import FamilyKernel
from botorch_feasible.models.linked import supported_links
from botorch_feasible.models.lmc import fit_lmc
from botorch_feasible.models.selection import Memory, choose
from botorch_feasible.models.training import TrainingData
from botorch_feasible.numerics.tensors import as_count
from botorch_feasible.problems import Box, Problem
from botorch_feasible.problems.box import hull
from botorch_feasible.problems.names import as_names

# A free metric has a parameter for each pair of design inputs: too many to learn past this.
_MOST_SHEARED = 8
_CHOICES = {
    "form": ("radial", "product"),
    "method": ("reml", "ml"),
    "outputs": ("auto", "independent", "icm", "lmc"),
}


@dataclass(frozen=True)
class Surrogate:
    """How a model is fitted. The defaults suit most simulators.

    Args:
        kernels: the names to choose among, by BIC.
        form: a Matern kernel is "radial" within the design inputs and within the uncertain
            ones, or the "product" of one factor per input.
        method: restricted ("reml") or plain ("ml") maximum likelihood.
        outputs: several outputs are "independent", share a kernel and are correlated ("icm"),
            or are a sum of such terms ("lmc"). "auto" takes ICM where the data support it, and
            else independent GPs, linking any output that nearly repeats another.
        terms: how many an LMC has.
        warp: whether the inputs may be bent one by one, or the design's mixed, if BIC favours it.
    """

    kernels: tuple[str, ...] = KERNELS
    form: Literal["radial", "product"] = "radial"
    method: Literal["reml", "ml"] = "reml"
    outputs: Literal["auto", "independent", "icm", "lmc"] = "auto"
    terms: int = 2
    warp: bool = True

    def __post_init__(self) -> None:
        kernels = (self.kernels,) if isinstance(self.kernels, str) else tuple(self.kernels)
        object.__setattr__(self, "kernels", kernels)
        if not kernels or not set(kernels) <= set(KERNELS):
            raise ValueError(f"kernels must be some of {KERNELS}, got {kernels}.")
        as_count(self.terms, "terms")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, got {getattr(self, name)!r}.")

    @torch.no_grad()
    def fit(
        self,
        X: Any,
        Y: Any,
        Yvar: Any = None,
        *,
        problem: Problem | None = None,
        warm: ProcessModel | None = None,
    ) -> ProcessModel:
        """A BoTorch model of the data, in their units and on their device.

        Args:
            X: `n x d` inputs, as `problem.encode` gives them.
            Y: n outputs, or `n x p`.
            Yvar: known noise variances. Without them, noise is learnt if the data show any.
            problem: gives the inputs' ranges and log scales, and which are uncertain.
            warm: an earlier fit on the same inputs and outputs, to start from.
        """
        data = TrainingData.parse(X, Y, Yvar)
        space, families = working_space(data.X, problem), self._families(data.X.shape[1], problem)
        memory: Memory = dict(warm.memory) if warm is not None else {}
        model = self._fit_all(data, space, families, memory)
        model.memory = memory
        return model

    def _fit_all(
        self, data: TrainingData, space: Box, families: list[Family], memory: Memory
    ) -> ProcessModel:
        def fit(output: TrainingData, key: Hashable) -> InterpolatingGP:
            return self._fit_one(output, space, families, memory, key)

        count, restricted = data.Y.shape[1], self.method == "reml"
        if self.outputs == "icm" and count > 1 and data.Yvar.isnan().all():
            return fit_icm(data, space, families, restricted, memory)
        models = [fit(data.output(i), i) for i in range(count)]
        if count == 1:
            return models[0]
        if self.outputs in ("icm", "lmc"):
            # Known noise breaks an ICM's Kronecker structure, so it is fitted as an LMC.
            terms = self.terms if self.outputs == "lmc" else 1
            return fit_lmc(data, space, models, restricted, terms)
        coupled: ProcessModel | None = None
        enough = len(data.X) >= LEAST_PER_OUTPUT * count
        if self.outputs == "auto" and enough and data.Yvar.isnan().all():
            coupled = supported_icm(data, space, models, restricted, memory)
            coupled = coupled or supported_links(data, space, models, fit, memory)
        return coupled or IndependentGPs(data.X, data.Y, models)

    def _families(self, dim: int, problem: Problem | None) -> list[Family]:
        split = problem.dim if problem else dim
        blocks = (1,) * dim if self.form == "product" else tuple(filter(None, (split, dim - split)))
        families = [make_family(name, blocks) for name in self.kernels]
        plain = [family for family in families if isinstance(family, ByDistance)]
        if problem and getattr(problem.source, "missed", 0) > 0 and plain:
            plain = [WithOwnEffect(blocks, family, split) for family in plain]
            families = list(plain)
        if self.warp:
            smooth = [family for family in plain if family.name not in ROUGH] or plain
            families += [Warped(blocks, family) for family in smooth]
        if self.warp and 1 < blocks[0] <= _MOST_SHEARED:
            radial = [family for family in plain if family.name not in ("matern12", "anova")]
            families += [Sheared(blocks, family) for family in radial]
        return families

    def _fit_one(
        self,
        data: TrainingData,
        space: Box,
        families: list[Family],
        memory: Memory,
        output: Hashable,
    ) -> InterpolatingGP:
        restricted = self.method == "reml"
        fitted = data.likelihood(space, restricted, thinned=True)
        best, memory[output] = choose(fitted, families, memory.get(output, {}))
        theta = memory[output][best].theta
        solution = data.likelihood(space, restricted).solve_surely(best, theta)
        scale = solution.covariance[0, 0] * data.spread[0] ** 2
        constant = data.centre[0] + solution.constant[0] * data.spread[0]
        kernel = FamilyKernel(best.family, theta[: len(best.family.parameters)])
        noisy = best.noisy or bool((data.Yvar > 0).any())
        moments = (constant, scale, solution.nugget * scale)
        return InterpolatingGP(data.X, data.Y, kernel, space, moments, noisy)


def working_space(X: Tensor, problem: Problem | None) -> Box:
    """The box in whose widths length scales are measured."""
    dim = X.shape[1]
    if problem is None:
        return Box(as_names(None, dim, "x", "X"), hull(X))
    space = problem.input_space.to(X.device)
    if dim != space.dim:
        raise ValueError(f"X has {dim} columns, but the problem has {space.dim} inputs.")
    if problem.uncertainty is None or problem.source is None:
        return space
    # A heavy-tailed law's own box is nearly all empty.
    values = problem.uncertainty.nodes(128, X.device).values[:, problem.dim - dim :]
    return replace(space, bounds=torch.cat([space.bounds[:, : problem.dim], hull(values)], dim=1))
