"""A GP on the mean itself, each value from a few curves picked greedily (El Amri et al., 2020).

The curves simulated at a design are a quantizer of the law: each stands for the listed curves
nearest to it, its Voronoi cell. Everything is read off the calls made so far, so crashes,
batches, a user's own data and a resumed study need no memory.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream, as_count, as_level
from botorch_feasible.problems import MeanSet, Observations, Problem
from botorch_feasible.strategies.base import Strategy
from botorch_feasible.strategies.criteria import LookAhead
from botorch_feasible.strategies.step import Step

# The most curves among which one is picked; the cost grows as its square.
_CANDIDATES = 1024
# A design is given up once this many of its calls, and most of them, have crashed.
_MOST_CRASHES = 3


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
    serves_objectives = False

    def __post_init__(self) -> None:
        as_level(self.tolerance, "tolerance")
        as_count(self.patience, "patience")

    def check(self, problem: Problem) -> None:
        if not isinstance(problem, MeanSet) or problem.uncertainty.listed is None:
            raise ValueError(
                f"Quantization needs a MeanSet over Curves or Scenarios alone, got {problem!r}. "
                "The default strategy serves every problem."
            )
        if problem.finite:
            raise ValueError(
                "Quantization needs a continuous design input, as it takes ever new designs. The "
                "default strategy serves every problem."
            )

    def initial_size(self, problem: Problem) -> int:
        return super().initial_size(problem.on_designs())

    def training(self, problem: Problem, data: Observations) -> tuple[Problem, Observations]:
        """The mean at each design, with the quantizer's error as its noise."""
        quantizer, data = Quantizer(problem, data.X.device), data.complete(problem.feasible.limited)
        groups, means, variances = _by_design(problem, data.X), [], []
        for calls in groups:
            used, outputs = data.X[calls, problem.dim :], data.Y[calls]
            means.append(quantizer.means(used, outputs)[-1])
            noise = data.Yvar[calls].nan_to_num().mean(0) / len(calls)
            if len(calls) > 1:
                variances.append(noise + quantizer.variance(used, outputs))
            else:  # nothing tells yet how much the output varies with the curve
                variances.append(noise + data.Y.var(0, correction=0))
        # A design's mean was predicted when its first call was asked for.
        first = data[[int(calls[0]) for calls in groups]]
        Y, Yvar = torch.stack(means), torch.stack(variances)
        return problem.on_designs(), replace(first, X=first.X[:, : problem.dim], Y=Y, Yvar=Yvar)

    def unfinished(self, step: Step) -> bool:
        quantizer = Quantizer(step.problem, step.pending.device)
        audits = step.observations.number[step.observations.audit].tolist()
        begun = (calls for calls in _by_design(step.problem, step.taken) if int(calls[0]) in audits)
        return any(self._wants_more(step, quantizer, calls) for calls in begun)

    def ask(self, step: Step, q: int) -> Tensor:
        # The initial design is one of designs, so it is laid out where they are chosen.
        return self.choose(step, q)

    def choose(self, step: Step, q: int) -> Tensor:
        quantizer, dim = Quantizer(step.problem, step.pending.device), step.problem.dim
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
        # To `LookAhead`, each design is one call, which crashed if all of its own did.
        good = ~step.observations.crashed
        told = [calls[calls < len(good)] for calls in groups]
        shown = step.observations[[int(c[good[c].int().argmax()]) for c in told if len(c)]]
        waiting = [int(calls[0]) for calls in groups if calls[0] >= len(good)]
        on_designs = replace(
            step,
            problem=step.problem.on_designs(),
            observations=replace(shown, X=shown.X[:, :dim]),
            pending=step.taken[waiting, :dim],
        )
        return LookAhead().ask(on_designs, 1)[0]

    def _wants_more(self, step: Step, quantizer: Quantizer, calls: Tensor) -> bool:
        """Whether a design's mean cannot be stable, even once its pending calls are in."""
        rows = step.taken[:, step.problem.dim :]
        told = calls[calls < len(step.observations)]
        good = told[~step.observations.crashed[told]]
        if len(told) - len(good) >= max(_MOST_CRASHES, len(good) + 1):
            return False
        streak = -1
        if len(good):
            outputs = step.observations.Y[good].nan_to_num()
            moves = quantizer.means(rows[good], outputs).diff(dim=0).abs()
            still = (moves <= self.tolerance * outputs.std(0, correction=0)).all(-1)
            streak = int(still.flip(0).cumprod(0).sum())
        unstable = streak + len(calls) - len(told) < self.patience
        return unstable and bool(quantizer.gaps(rows[calls]).any())


def _same(problem: Problem, designs: Tensor, design: Tensor) -> Tensor:
    """Which of `n x d` designs are this one."""
    return problem.space.to(design.device).separation(designs, design[None])[:, 0] <= 1


def _by_design(problem: Problem, inputs: Tensor) -> list[Tensor]:
    """For each design, the indices of its rows among `inputs`, in order."""
    designs = inputs[:, : problem.dim]
    left, groups = torch.arange(len(inputs), device=inputs.device), []
    while len(left):
        same = _same(problem, designs[left], designs[left[0]])
        groups.append(left[same])
        left = left[~same]
    return groups
