"""Outputs that nearly repeat another: a multiple of it, plus a small GP with a kernel of its own.

This is an LMC whose terms have rank one, as in the autoregressive model of Kennedy and O'Hagan
(2000). It has the correlation of an ICM where one kernel cannot serve both an output and its
small difference from another, and the leading output keeps its own GP.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_feasible.inference.process import Process
from botorch_feasible.models.contest import Fit, price
from botorch_feasible.models.gp import IndependentGPs, InterpolatingGP
from botorch_feasible.models.selection import Selection
from botorch_feasible.problems import Observations

# The correlation of their observations from which two outputs are worth the extra fits.
_NEAR = 0.95
# Nats by which a link must beat the output's own GP: correlated outputs slow the criteria.
_EVIDENCE = 6.0
# With more outputs than this, the criteria's integrals over them cost ten times as much.
_MOST_OUTPUTS = 3
# A difference under this share of the output's spread is rounding error.
_ROUNDING = 1e-12


class LinkedGPs(IndependentGPs):
    """Outputs that are the `p x p` `mixing` times the independent GPs in `models`."""

    mixing: Tensor

    def __init__(
        self, train_X: Tensor, train_Y: Tensor, models: Sequence[InterpolatingGP], mixing: Tensor
    ) -> None:
        super().__init__(train_X, train_Y, models)
        self.register_buffer("mixing", mixing)

    def _condition(self) -> tuple[list[Process], Tensor]:
        return super()._condition()[0], self.mixing


def supported_links(
    data: Observations, selection: Selection, separate: Sequence[InterpolatingGP], own: list[Fit]
) -> LinkedGPs | None:
    """The `separate` GPs, with each output linked to another where that pays, if anywhere."""
    if len(separate) > _MOST_OUTPUTS:
        return None
    correlation = data.standardised.T @ data.standardised / len(data)
    models, mixing = list(separate), torch.ones_like(data.spread).diag()
    # The best-known outputs lead, since their errors pass on to their followers.
    first, *others = sorted(range(len(models)), key=lambda output: own[output].score)
    leaders = [first]
    for output in others:
        leader = leaders[int(correlation[output, leaders].abs().argmax())]
        slope, key = correlation[output, leader], f"{output} less {leader}"
        if slope.abs() >= _NEAR and separate[output].noisy >= separate[leader].noisy:
            pair = Observations.of(data.X, data.Y[:, [leader, output]])
            # Least squares gives the difference's kernel, and that kernel a better slope.
            found = selection.rank({key: selection.plain(_difference(pair, slope))})[0][0]
            covariance = selection.solve(pair, found).covariance
            slope = covariance[0, 1] / covariance[0, 0]
            difference = _difference(pair, slope)
            found = selection.rank({key: selection.plain(difference)})[0][0]
            score = found.score + (found.count - 1) * math.log(difference.spread)
            if score + price(found.count) + _EVIDENCE < own[output].score:
                models[output] = selection.model(selection.plain(difference), found)
                mixing[output, output] = data.spread[output]
                mixing[output, leader] = slope * data.spread[output] / data.spread[leader]
                continue
        leaders.append(output)
    return None if len(leaders) == len(models) else LinkedGPs(data.X, data.Y, models, mixing)


def _difference(pair: Observations, slope: Tensor) -> Observations:
    """The second output less `slope` times the first, both divided by their spreads."""
    scaled = pair.Y / pair.spread
    difference = scaled[:, 1:] - slope * scaled[:, :1]
    if difference.std() < _ROUNDING * scaled.abs().max():
        difference = difference.mean().expand_as(difference)
    return Observations.of(pair.X, difference)
