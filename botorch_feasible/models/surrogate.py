"""From data to a fitted model."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from botorch_feasible.inference.kernels import KERNELS, NamedKernel
from botorch_feasible.inference.kernels.extensions import FullMetric, Warped, WithOwnEffect
from botorch_feasible.inference.kernels.standard import Stationary
from botorch_feasible.inference.model import ProcessModel
from botorch_feasible.inference.scale import IDENTITY
from botorch_feasible.models.gp import IndependentGPs
from botorch_feasible.models.icm import LEAST_PER_OUTPUT, fit_icm, supported_icm
from botorch_feasible.models.linked import supported_links
from botorch_feasible.models.lmc import fit_lmc
from botorch_feasible.models.reading import read
from botorch_feasible.models.selection import Selection
from botorch_feasible.models.targets import Output
from botorch_feasible.numerics.devices import placed
from botorch_feasible.numerics.tensors import as_count, no_autograd
from botorch_feasible.problems import Box, Observations, Problem
from botorch_feasible.problems.box import hull
from botorch_feasible.problems.names import as_names
from botorch_feasible.problems.tables import check_aligned, in_order

# A full metric has a parameter for each pair of design inputs: too many to learn past this.
_MOST_MIXED = 8
# An input is tried in logarithms if its largest value is so many times its least.
_WIDE = 1.5
# A fit waits for the host at each step, so it must be this many times larger to gain on a GPU.
_FIT_HANDICAP = 4
_CHOICES = {
    "form": ("radial", "product"),
    "method": ("reml", "ml"),
    "outputs": ("auto", "independent", "linked", "icm", "lmc"),
}


@dataclass(frozen=True)
class Surrogate:
    """How a model is fitted. The defaults suit most simulators.

    Args:
        kernels: the names to choose among.
        form: a Matern kernel is "radial" within the design inputs and within the uncertain
            ones, or the "product" of one factor per input.
        method: restricted ("reml") or plain ("ml") maximum likelihood.
        outputs: several outputs are "independent", share a kernel and are correlated ("icm"),
            or are a sum of such terms ("lmc"). "linked" ties any that nearly repeats another
            to it. "auto" takes ICM where the data support it, and else independent GPs.
        terms: how many an LMC has.
        warp: whether the inputs may be bent one by one, or the design's mixed, where that pays.
    """

    kernels: tuple[str, ...] = ("matern12", "matern32", "matern52", "rbf", "anova", "quadratic")
    form: Literal["radial", "product"] = "radial"
    method: Literal["reml", "ml"] = "reml"
    outputs: Literal["auto", "independent", "linked", "icm", "lmc"] = "auto"
    terms: int = 2
    warp: bool = True

    def __post_init__(self) -> None:
        kernels = (self.kernels,) if isinstance(self.kernels, str) else tuple(self.kernels)
        object.__setattr__(self, "kernels", kernels)
        if not kernels or not set(kernels) <= set(KERNELS):
            raise ValueError(f"kernels must be some of {tuple(KERNELS)}, got {kernels}.")
        as_count(self.terms, "terms")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, got {getattr(self, name)!r}.")

    @no_autograd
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
        starts = {} if warm is None else warm.starts
        check_aligned(X, Y, Yvar)
        if problem is not None:
            X = in_order(X, problem.input_space.names, "X", problem.input_space.discrete)
            Y, Yvar = (in_order(t, problem.output_names, n) for t, n in ((Y, "Y"), (Yvar, "Yvar")))
        return self.fit_to(Observations.of(X, Y, Yvar).results(), problem, starts)

    def fit_to(
        self,
        data: Observations,
        problem: Problem | None,
        starts: dict[str, list[float]],
        plateaus: Collection[float] = (),
        clean: Collection[int] = (),
    ) -> ProcessModel:
        """`fit`, for checked results and the `starts` of an earlier model.

        Args:
            plateaus, clean: values that are true results, and outputs that have no noise.
        """
        device, (count, dim) = data.X.device, data.X.shape
        data = data.to(placed(device, count**2 * dim * data.Y.shape[1] / _FIT_HANDICAP))
        space = working_space(data.X, problem)
        selection = Selection(
            space, self._kernels(sum(space.widths), problem), self.method == "reml", dict(starts)
        )
        outputs = [
            replace(output, clean=i in clean and not output.reading.censored)
            for i, output in enumerate(self._outputs(data, problem, space, plateaus))
        ]
        model = self._model(data, selection, outputs)
        model.starts = selection.starts
        return model if data.X.device == device else model.to(device)

    def _outputs(
        self, data: Observations, problem: Problem | None, space: Box, plateaus: Collection[float]
    ) -> list[Output]:
        """Each output, with what its limits and the kind of set let a fit try."""
        columns, spaces = [data.output(i) for i in range(data.Y.shape[1])], (space,)
        if problem is None or (len(columns) > 1 and self.outputs in ("icm", "lmc")):
            return [Output(column, spaces) for column in columns]
        if len(columns) != problem.n_outputs:
            raise ValueError(
                f"Y has {len(columns)} columns, but the problem has {problem.n_outputs} outputs."
            )
        least = torch.cat([data.X, space.bounds, problem.input_bounds.to(data.X)]).amin(0)
        wide = (least > 0) & (space.bounds[1] > _WIDE * space.bounds[0])
        logged = tuple(sorted({*space.logged, *wide.nonzero()[:, 0].tolist()}))
        tried = self.warp and logged != space.logged
        both = (space, replace(space, logged=logged)) if tried else spaces
        outputs, unit, region = [], space.to_unit(data.X)[:, space.varying], problem.feasible
        for i, (column, limits) in enumerate(zip(columns, region.limits, strict=True)):
            reading = read(unit, column.Y[:, 0], limits, plateaus)
            if column.has_known_noise or (i in problem.averaged and not reading.two_valued):
                outputs.append(Output(column, both))
                continue
            finite = tuple(filter(math.isfinite, limits)) if self.warp else ()
            random = reading.two_valued and i in region.random
            outputs.append(Output(column, both, reading, finite, random))
        return outputs

    def _model(
        self, data: Observations, selection: Selection, outputs: list[Output]
    ) -> ProcessModel:
        count, noise_unknown = len(outputs), bool(data.Yvar.isnan().all())
        complete = not data.Y.isnan().any()
        if self.outputs == "icm" and count > 1 and noise_unknown and complete:
            return fit_icm(data, selection)
        fits = [best for best, *_ in selection.rank({str(i): o for i, o in enumerate(outputs)})]
        models = list(map(selection.model, outputs, fits, strict=True))
        if count == 1:
            return models[0]
        if self.outputs in ("icm", "lmc") and complete:
            # Known noise breaks an ICM's Kronecker structure, so it is fitted as an LMC.
            return fit_lmc(data, selection, models, self.terms if self.outputs == "lmc" else 1)
        coupled: ProcessModel | None = None
        plain = all(gp.scales == [IDENTITY] and gp.space is selection.space for gp in models)
        enough = complete and len(data) >= LEAST_PER_OUTPUT * count
        supported = {"auto": supported_icm, "linked": supported_links}.get(self.outputs)
        if supported and plain and enough and noise_unknown:
            coupled = supported(data, selection, models, fits)
        return coupled or IndependentGPs(data.X, data.Y, models)

    def _kernels(self, dim: int, problem: Problem | None) -> list[NamedKernel]:
        blocks = (1,) * dim if self.form == "product" else problem.blocks if problem else (dim,)
        kernels = [KERNELS[name](blocks) for name in self.kernels]
        plain = [kernel for kernel in kernels if isinstance(kernel, Stationary)]
        if problem and getattr(problem.source, "missed", 0) > 0 and plain:
            first = sum(problem.space.widths[: problem.design_columns])
            plain = [WithOwnEffect(blocks, kernel, first) for kernel in plain]
            kernels = list(plain)
        if self.warp:
            smooth = [kernel for kernel in plain if not KERNELS[kernel.name].rough] or plain
            kernels += [Warped(blocks, kernel) for kernel in smooth]
        if self.warp and 1 < blocks[0] <= _MOST_MIXED:
            kernels += [FullMetric(blocks, k) for k in plain if KERNELS[k.name].radial]
        return kernels


def working_space(X: Tensor, problem: Problem | None) -> Box:
    """The box in whose widths length scales are measured."""
    dim = X.shape[1]
    if problem is None:
        return Box(as_names(None, dim, "x", "X"), hull(X))
    space = problem.input_space.to(X.device)
    if dim != space.dim:
        raise ValueError(f"X has {dim} columns, but the problem has {space.dim} inputs.")
    if problem.uncertainty is None or problem.source is None:
        return space.core
    # A heavy-tailed law's own box is nearly all empty.
    values = problem.uncertainty.nodes(128, X.device).values[:, problem.dim - dim :]
    return replace(space, bounds=torch.cat([space.bounds[:, : problem.dim], hull(values)], dim=1))
