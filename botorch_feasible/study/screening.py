"""Error codes among a study's results, which count as crashes."""

from collections.abc import Collection
from dataclasses import replace

import torch

from botorch_feasible.models.reading import find_codes
from botorch_feasible.problems import Observations, Problem


def without_codes(
    calls: Observations, problem: Problem, codes: Collection[float], plateaus: Collection[float]
) -> tuple[Observations, dict[str, list[float]]]:
    """The calls, and the codes that each output has returned: those given, and those found."""
    space, found = problem.input_space.to(calls.X.device), {}
    unit = space.to_unit(calls.X)[:, space.varying]
    Y, crashed = calls.Y.clone(), calls.crashed.clone()
    for i, (y, limits) in enumerate(zip(Y.unbind(-1), problem.feasible.limits, strict=True)):
        own = [code for code in codes if (y == code).any()]
        y.masked_fill_(torch.isin(y, y.new_tensor(own)), torch.nan)
        if own := own + find_codes(unit, y, limits, plateaus):
            coded = torch.isin(calls.Y[:, i], y.new_tensor(own))
            y.masked_fill_(coded, torch.nan)
            crashed |= coded & (i in problem.needed)
            found[problem.output_names[i]] = sorted(own)
    return (replace(calls, Y=Y, crashed=crashed) if found else calls), found
