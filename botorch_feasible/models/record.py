"""By how much a model's standard deviations must be widened, given its record.

A claim rests on the tail of the model's errors, which is seldom normal. So the scores of results
that the model had not seen are taken as draws of a Student law, whose scale and tail are both
unknown, and averaged over all that these scores leave possible. A short record costs width, as does
a poor one.
"""

import math

import numpy as np
from scipy import optimize, special, stats
from torch import Tensor

# The laws that are weighed: degrees of freedom, and scales, whose logarithms are normal a priori.
_FREEDOMS = np.array([2.0, 3.0, 5.0, 10.0])[:, None]
_SCALES, _LOG_SD = np.geomspace(1e-2, 1e4, 97), 1.0


class Record:
    """The law of the next error, after these `scores`: errors in standard deviations."""

    def __init__(self, scores: Tensor) -> None:
        # A result that is an interval, and was met, tells nothing of the tail.
        record = scores[scores != 0].cpu().numpy()[:, None, None]
        evidence = stats.t.logpdf(record, _FREEDOMS, scale=_SCALES).sum(0)
        self._weights = special.softmax(evidence - (np.log(_SCALES) / _LOG_SD) ** 2 / 2)

    def widening(self, tail: float | None) -> float:
        """The factor, at least 1, by which a normal law errs as much as this one.

        That is where so small a share of the errors lie beyond; with None, on average.
        """
        if tail is None:
            sizes = 2 * stats.t.pdf(0, _FREEDOMS) * _FREEDOMS / (_FREEDOMS - 1) * _SCALES
            return max(1.0, float((self._weights * sizes).sum()) * math.sqrt(math.pi / 2))

        def excess(log_factor: float) -> float:
            beyond = special.stdtr(_FREEDOMS, special.ndtri(tail) * math.exp(log_factor) / _SCALES)
            return float((self._weights * beyond).sum() - tail)

        return math.exp(optimize.brentq(excess, 0, 50, xtol=1e-3)) if excess(0) > 0 else 1.0
