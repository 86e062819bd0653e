"""The probability that a design fails under its uncertain inputs, and how well that is known."""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.inference import Belief, QuantileBelief
from botorch_feasible.inference.paths import Paths
from botorch_feasible.problems import QuantileSet
from botorch_feasible.problems.uncertainty import MIN_ALPHA

# Nodes for the law of a worst-case problem: on the one-product path, or not.
_NODES = {True: 16384, False: 2048}


class FailureProbability(NamedTuple):
    """Its posterior mean and standard deviation, and the ends of a central credible interval."""

    mean: Tensor
    sd: Tensor
    lower: Tensor
    upper: Tensor


def failure_probability(belief: Belief, designs: Tensor, level: float) -> Tensor:
    """`N x 4`: the fields of `FailureProbability`, from sample paths."""
    if not isinstance(belief, QuantileBelief):
        raise TypeError(
            f"failure_probability needs a QuantileSet, not a {type(belief.problem).__name__}. "
            "`probability` gives the chance that a design is in the set."
        )
    shares = Paths(_on_the_law(belief.finest)).failing_shares(designs)
    ends = shares.quantile(shares.new_tensor([1 - level, 1 + level]) / 2, dim=-1)
    return torch.stack([shares.mean(-1), shares.std(-1), *ends], dim=-1)


def _on_the_law(belief: QuantileBelief) -> QuantileBelief:
    """The nodes of a worst case crowd into the corners, so they measure no probability."""
    problem = belief.problem
    if problem.alpha > 0:
        return belief
    rare = QuantileSet(
        dict(zip(problem.names, problem.bounds.T, strict=True)),
        problem.uncertain,  # type: ignore[attr-defined]
        problem.feasible,
        alpha=10 * MIN_ALPHA,
    )
    listed = rare.uncertainty.listed
    size = _NODES[belief.separable] if listed is None else len(listed)
    return QuantileBelief(belief.whole_kriging, rare).on(
        rare.uncertainty.nodes(size, belief.device)
    )
