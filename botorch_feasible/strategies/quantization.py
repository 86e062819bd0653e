"""A GP on the mean itself, each value from a few curves picked greedily (El Amri et al., 2020).

The curves simulated at a design are a quantizer of the law: each stands for the listed curves
nearest to it, its Voronoi cell. Everything is read off the calls made so far, so failed calls,
batches, a user's own data and a resumed study need no memory.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_feasible.models.training import TrainingData
from botorch_feasible.numerics.tensors import Stream, as_count, as_level
from botorch_feasible.problems import MeanSet, Problem
from botorch_feasible.strategies.base import Strategy
from botorch_feasible.strategies.criteria import LookAhead
from botorch_feasible.strategies.step import Step

# The most curves among which one is picked; the cost grows as its square.
_CANDIDATES = 1024
# A design is given up once this many of its calls, and most of them, have failed.
_MOST_FAILURES = 3
# Designs that differ by this share of their size, or of the box, are one design, rounded.
_ROUNDING, _ROUNDING_NEAR_ZERO = 1e-4, 1e-5


class Quantizer:
    """Weighted means over a problem's list, from a few of its rows, given as coordinates."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        assert problem.uncertainty is not None
        listed = problem.uncertainty.listed
        assert listed is not None
        self._ruler = listed.ruler().to(device)
        self._law = problem.uncertainty.nodes(len(listed), device)
        self.candidates = problem.uncertainty.nodes(_CANDIDATES, device)

    def distances(self, rows: Tensor, others: Tensor) -> Tensor:
        mode = "donot_use_mm_for_euclid_dist"  # so that a row is at exactly 0 from itself
        return torch.cdist(rows / self._ruler, others / self._ruler, compute_mode=mode)

    def gaps(self, used: Tensor) -> Tensor:
        """The distance from each candidate to the nearest of `l x m` rows."""
        distances = self.distances(self.candidates.values, used)
        return torch.nn.functional.pad(distances, (0, 1), value=torch.inf).amin(-1)

    def greedy(self, used: Tensor) -> Tensor:
        """The row whose addition leaves the least mean squared distance to a used one."""
        rows, gaps = self.candidates.values, self.gaps(used)
        distortion = (
            torch.minimum(self.distances(rows, rows), gaps).square() @ self.candidates.weights
        )
        return rows[distortion.masked_fill(gaps == 0, torch.inf).argmin()]

    def means(self, used: Tensor, outputs: Tensor) -> Tensor:
        """`l x p` estimates of the mean: from the first row, from the first two, and so on."""
        cells = self.distances(self._law.values, used).cummin(-1).indices
        return torch.einsum("n,nlp->lp", self._law.weights, outputs[cells])

    def variance(self, used: Tensor, outputs: Tensor) -> Tensor:
        """Roughly, the squared error of the last of `means`, given two rows or more.

        A row stands for the rest of its cell as well as it does for its nearest used neighbour.
        """
        distance, cells = self.distances(self._law.values, used).min(-1)
        unseen = self._law.weights * (distance > 0)
        shares = unseen @ torch.nn.functional.one_hot(cells, len(used)).to(unseen)
        neighbours = self.distances(used, used).fill_diagonal_(torch.inf).argmin(-1)
        return shares.square().sum() * (outputs - outputs[neighbours]).square().mean(0) / 2


@dataclass(frozen=True)
class Quantization(Strategy):
    """For a `MeanSet` over `Curves` or `Scenarios`: one design at a time, and several curves there.

    A GP on the mean chooses the design. Curves are then added, each the one that best completes
    those before it, until their weighted mean is stable. Every call counts in the budget, and
    `n_initial` is the number of initial designs. `study.model` is the GP of the mean.

    Args:
        tolerance: a mean is stable when it moves by less than this share of the output's standard
            deviation over the curves...
        patience: ... for this many curves in a row.
    """

    tolerance: float = 0.01
    patience: int = 3

    def __post_init__(self) -> None:
        as_level(self.tolerance, "tolerance")
        as_count(self.patience, "patience")

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, MeanSet) or problem.uncertainty.listed is None:
            raise ValueError(
                f"Quantization needs a MeanSet over Curves or Scenarios alone, got {problem!r}. "
                "The default strategy serves every problem."
            )

    def initial_size(self, problem: Problem) -> int:
        return super().initial_size(problem.on_designs())

    def training(self, problem: Problem, data: TrainingData) -> tuple[Problem, TrainingData]:
        """The mean at each design, with the quantizer's error as its noise."""
        quantizer = Quantizer(problem, data.X.device)
        designs, means, variances = [], [], []
        for calls in _by_design(problem, data.X):
            used, outputs = data.X[calls, problem.dim :], data.Y[calls]
            designs.append(data.X[calls[0], : problem.dim])
            means.append(quantizer.means(used, outputs)[-1])
            noise = data.Yvar[calls].nan_to_num().mean(0) / len(calls)
            if len(calls) > 1:
                variances.append(noise + quantizer.variance(used, outputs))
            else:  # nothing tells yet how much the output varies with the curve
                variances.append(noise + data.Y.var(0, correction=0))
        columns = (torch.stack(column) for column in (designs, means, variances))
        return problem.on_designs(), TrainingData.parse(*columns)

    def ask(self, step: Step, q: int) -> Tensor:
        # The initial design is one of designs, so it is laid out where they are chosen.
        return self.choose(step, q)

    def choose(self, step: Step, q: int) -> Tensor:
        quantizer, dim = Quantizer(step.problem, step.inputs.device), step.problem.dim
        for _ in range(q):
            design = self._design(step, quantizer)
            used = step.taken[_same(step.problem, step.taken[:, :dim], design), dim:]
            step = step.adding(torch.cat([design, self.pick(quantizer, used, step.stream)])[None])
        return step.pending[-q:]

    def pick(self, quantizer: Quantizer, used: Tensor, stream: Stream) -> Tensor:
        """The coordinates of the curve to simulate after those `used`."""
        return quantizer.greedy(used)

    def _design(self, step: Step, quantizer: Quantizer) -> Tensor:
        """An initial design; else the unfinished one with the fewest calls; else a new one."""
        groups, dim = _by_design(step.problem, step.taken), step.problem.dim
        if len(groups) >= step.n_initial:
            for calls in sorted(groups, key=len):
                if self._wants_more(step, quantizer, calls):
                    return step.taken[calls[0], :dim]
        # To `LookAhead`, each design is one call, which failed if all of its own did.
        good = step.outputs.isfinite().all(-1)
        told = [calls[calls < len(good)] for calls in groups]
        shown = [int(calls[good[calls].int().argmax()]) for calls in told if len(calls)]
        waiting = [int(calls[0]) for calls in groups if calls[0] >= len(good)]
        on_designs = replace(
            step,
            problem=step.problem.on_designs(),
            inputs=step.inputs[shown, :dim],
            outputs=step.outputs[shown],
            pending=step.taken[waiting, :dim],
        )
        return LookAhead().ask(on_designs, 1)[0]

    def _wants_more(self, step: Step, quantizer: Quantizer, calls: Tensor) -> bool:
        """Whether a design's mean cannot be stable, even once its pending calls are in."""
        rows = step.taken[:, step.problem.dim :]
        told = calls[calls < len(step.outputs)]
        good = told[step.outputs[told].isfinite().all(-1)]
        if len(told) - len(good) >= max(_MOST_FAILURES, len(good) + 1):
            return False
        streak = -1
        if len(good):
            outputs = step.outputs[good]
            moves = quantizer.means(rows[good], outputs).diff(dim=0).abs()
            still = (moves <= self.tolerance * outputs.std(0, correction=0)).all(-1)
            streak = int(still.flip(0).cumprod(0).sum())
        unstable = streak + len(calls) - len(told) < self.patience
        return unstable and bool(quantizer.gaps(rows[calls]).any())


def _same(problem: Problem, designs: Tensor, design: Tensor) -> Tensor:
    """Which of `n x d` designs are this one."""
    to_unit = problem.space.to(design.device).to_unit
    rounded = (designs - design).abs() <= _ROUNDING * design.abs()
    return (rounded | ((to_unit(designs) - to_unit(design)).abs() <= _ROUNDING_NEAR_ZERO)).all(-1)


def _by_design(problem: Problem, inputs: Tensor) -> list[Tensor]:
    """For each design, the indices of its rows among `inputs`, in order."""
    designs = inputs[:, : problem.dim]
    left, groups = torch.arange(len(inputs), device=inputs.device), []
    while len(left):
        same = _same(problem, designs[left], designs[left[0]])
        groups.append(left[same])
        left = left[~same]
    return groups
