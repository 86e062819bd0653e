"""Single results that the others contradict, such as one in the wrong unit.

One wrong number bends a fit towards itself, so its left-out error is only a hint. The test is a
second fit, without it. A true narrow peak or jump fails that test too, and is told from a mistake
by calling the simulator there again.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from botorch_feasible.inference.model import ProcessModel
from botorch_feasible.inference.predictive import ProcessPosterior
from botorch_feasible.problems import Observations

Starts = dict[str, list[float]]

# Standard deviations: of a left-out error that earns a second fit; by which that fit must then miss
# the result; and under which a suspect is let back in. Lower ones cost fits, and repeated calls.
_HINT, _CONTRADICTED, _CLEARED = 3.5, 10.0, 4.0
# An error under this share of the output's spread does too little harm to be worth a call.
_HARMLESS = 0.1
# A result that passed the test is tested again once the data have grown by this factor.
_GROWTH = 1.15
# At most one result is a suspect, and one more for so many.
_PER_SUSPECT = 25


def fit_without_suspects(
    fit: Callable[[Observations, Starts], ProcessModel],
    calls: Observations,
    outputs: list[int],
    starts: Starts,
) -> tuple[ProcessModel, list[int]]:
    """The model of all calls but the suspects in these outputs, and the suspects' numbers."""

    def without(numbers: list[int]) -> Observations:
        return calls[~calls.has_number(numbers)]

    groups = calls.groups()
    once = calls.number[(groups.bincount()[groups] == 1) & calls.answered].tolist()
    held = [int(number) for number in starts.get("suspects", []) if number in once]
    model, passed = fit(without(held), starts), starts.get("passed", [-1, 0])
    if held != (kept := [n for n in held if _miss(model, calls[[n]], outputs) > _CLEARED]):
        model, held = fit(without(kept), starts), kept
    rest = without(held)
    hinted = _hinted(model, rest[rest.answered], outputs)
    tested = hinted == passed[0] and len(calls) < _GROWTH * passed[1]
    if hinted in once and not tested and len(held) <= len(calls) // _PER_SUSPECT:
        # From scratch, since the last fits may have been bent towards it.
        other = fit(without([*held, hinted]), {})
        if _miss(other, calls[[hinted]], outputs) > _CONTRADICTED:
            model, held = other, sorted([*held, hinted])
        else:
            passed = [hinted, len(calls)]
    model.starts |= {"suspects": list(held), "passed": passed}
    return model, held


def _hinted(model: ProcessModel, calls: Observations, outputs: list[int]) -> int:
    """The number of the call with the worst left-out error, if that is a hint; else -1."""
    count, worst, row = len(model.train_X), _HINT**2, None
    if count < model.train_X.shape[1] + 5:
        return -1
    for process in model.kriging.select(outputs).processes:
        if len(process.targets) != count or process.scale.two_valued:
            continue
        errors, variances = (column[:, 0] for column in process.left_out())
        squares = errors.square() / variances
        residuals = process.targets - process.prior.mean(process.features)
        # In units of the variance that the other results would have given.
        others = (residuals @ (errors / variances) - squares).clamp_min(1e-9) / (count - 2)
        scores = squares / others * (errors.abs() > _HARMLESS * process.targets.std())
        if scores.max() > worst:
            worst, row = float(scores.max()), int(scores.argmax())
    if row is None:
        return -1
    equal = (calls.Y.nan_to_num() == model.train_Y[row].nan_to_num()).all(-1)
    return int(calls.number[equal & (model.train_X[row] == calls.X).all(-1)][0])


def _miss(model: ProcessModel, call: Observations, outputs: list[int]) -> float:
    """By how many standard deviations a model misses a call, its left-out errors counted."""
    kriging = model.kriging.select(outputs)
    law, misses = ProcessPosterior(kriging, call.X, True), []
    factor = kriging.overconfidence().max().clamp_min(1)
    for j, (i, scale) in enumerate(zip(outputs, kriging.scales, strict=True)):
        ends: Tensor = scale.latent(scale.interval(call.Y[0, i]))
        error = (law.mean[0, j].clamp(*ends) - law.mean[0, j]).abs()
        variance = factor * (law.variance[0, j] + call.Yvar[0, i].nan_to_num())
        misses.append(error * variance.rsqrt() * (error > _HARMLESS * kriging.spread[j]))
    return float(torch.stack(misses).max())
