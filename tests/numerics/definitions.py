"""Expectations over a forecast by brute force, from SciPy alone."""

import numpy as np
import torch
from scipy.special import log_ndtr, logsumexp


def tensor(value):
    return torch.tensor(value, dtype=torch.float64)


def log_verdicts(lower, upper):
    """log P(inside) and log P(outside) of an interval under the standard normal law."""
    far, near = np.minimum(lower, -upper), np.minimum(upper, -lower)
    inside = log_ndtr(near) + np.log(-np.expm1(log_ndtr(far) - log_ndtr(near)))
    return inside, np.logaddexp(log_ndtr(lower), log_ndtr(-upper))


class Forecast:
    """Today's and the future verdicts on a dense grid of Z, refined where they change."""

    def __init__(self, lower, upper, explained, level=0.5):
        r, s = np.sqrt(explained), np.sqrt(1 - explained)
        faces = [face for face in (lower, upper) if np.isfinite(face)]
        steps = np.sinh(np.linspace(-8, 8, 4001))
        z = np.concatenate([np.linspace(-90, 90, 9001), *((c + s * steps) / r for c in faces)])
        z = np.unique(z.clip(-90, 90))
        inside = log_verdicts((lower - r * z) / s, (upper - r * z) / s)[0] > np.log(level)
        layers = [z[i] + np.linspace(-0.1, 0.1, 40_001) for i in np.flatnonzero(np.diff(inside))]
        z = np.unique(np.concatenate([z, *layers]))
        self.log_weights = np.log(np.gradient(z)) - z**2 / 2 - np.log(2 * np.pi) / 2
        self.today = log_verdicts(lower, upper)
        self.future = log_verdicts((lower - r * z) / s, (upper - r * z) / s)

    def log_mean(self, log_values):
        return logsumexp(log_values + self.log_weights)

    def log_variance(self):
        rarer = np.argmin(self.today)
        today, future = self.today[rarer], self.future[rarer]
        with np.errstate(divide="ignore"):
            change = np.maximum(today, future) + np.log(-np.expm1(-abs(today - future)))
        return self.log_mean(2 * change)


def depths(lower, upper):
    return tensor([[depth for depth in (-lower, upper) if np.isfinite(depth)]])
