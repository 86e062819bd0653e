"""Frozen SciPy laws from their mean and standard deviation, as engineers state them."""

import math
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import brentq

from botorch_feasible.numerics.tensors import as_number, as_scale

__all__ = ["gumbel", "lognormal", "weibull"]

# The ratios of sd to mean for which a Weibull shape is found; the least is set by rounding.
_LEAST_RATIO, _MOST_RATIO = 1e-6, 1e6


def lognormal(*, mean: float, sd: float) -> Any:
    """The lognormal law with this mean and standard deviation: of the value, not of its log."""
    mean, sd = as_scale(mean, "mean"), as_scale(sd, "sd")
    variance = math.log1p((sd / mean) ** 2)
    return stats.lognorm(math.sqrt(variance), scale=mean * math.exp(-variance / 2))


def gumbel(*, mean: float, sd: float) -> Any:
    """Gumbel's law of maxima with this mean and standard deviation."""
    if not math.isfinite(mean := as_number(mean, "mean")):
        raise ValueError(f"mean must be finite, got {mean}.")
    scale = as_scale(sd, "sd") * math.sqrt(6) / math.pi
    return stats.gumbel_r(mean - np.euler_gamma * scale, scale)


def weibull(*, mean: float, sd: float) -> Any:
    """The Weibull law that starts at 0, with this mean and standard deviation."""
    mean, sd = as_scale(mean, "mean"), as_scale(sd, "sd")
    if not _LEAST_RATIO <= (ratio := sd / mean) <= _MOST_RATIO:
        raise ValueError(
            f"sd / mean must lie between {_LEAST_RATIO:g} and {_MOST_RATIO:g}, got {ratio:g}."
        )

    def excess(shape: float) -> float:
        return math.lgamma(1 + 2 / shape) - 2 * math.lgamma(1 + 1 / shape) - math.log1p(ratio**2)

    shape = brentq(excess, 0.01, 2 / _LEAST_RATIO)
    return stats.weibull_min(shape, scale=mean / math.gamma(1 + 1 / shape))
