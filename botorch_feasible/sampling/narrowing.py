"""From a thick set to a thin one inside it, along short lines.

No simple law hits a thin, curved layer often. But a short line through a point near it crosses it.
Each point is made one of a row of evenly spaced ones, at a random place in the row, and shares its
weight among those that are in its own set. That keeps the weighted points uniform, whatever the
line. The ones in a thinner set go on.
"""

import torch
from torch import Tensor

from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.walk import Score
from botorch_feasible.sampling.weighted import WeightedSample

# Lines per level, points on each, and the share of the volume that a level keeps.
_LINES, _ROW, _KEPT = 8192, 16, 0.25
# Trials that size the lines, and the lines of each, so that this share of a row is in its set.
_TRIALS, _TRIAL_LINES, _FILLED = 3, 128, 0.4
# The longest line, in standard deviations of the points; and the most levels.
_LONGEST, _LEVELS = 8.0, 24


def narrowed(sample: WeightedSample, target: float, stream: Stream) -> WeightedSample:
    """The sample of the lower threshold `target`."""
    score, length = sample.score, 1.0
    for level in range(_LEVELS):
        if sample.threshold <= target or sample.volume == 0:
            break
        points = sample.resample(_LINES, stream)
        for _ in range(_TRIALS):
            within = _rows(score, points[:_TRIAL_LINES], length, stream)[1] <= sample.threshold
            filled = (float(within.sum()) / _TRIAL_LINES - 1) / (_ROW - 1)
            length = min(length * max(filled / _FILLED, 1 / _ROW), _LONGEST)
        rows, scores = _rows(score, points, length, stream)
        within = scores <= sample.threshold
        weights = within * (sample.volume / _LINES / within.sum(-1, keepdim=True).double())
        following = max(float(scores[within].quantile(_KEPT)), target)
        if following >= sample.threshold or level == _LEVELS - 1:
            following = target
        kept = scores <= following
        sample = WeightedSample(score, rows[kept], weights[kept], following)
    return sample


def _rows(score: Score, points: Tensor, length: float, stream: Stream) -> tuple[Tensor, Tensor]:
    """`N x K x d` points on a line through each of these, and their scores."""
    count, dim = points.shape
    steps = stream.normal(count, 1, dim) * points.std(0) * (length / _ROW / dim**0.5)
    places = torch.arange(_ROW, device=points.device) - stream.integers(_ROW, count, 1)
    rows = points[:, None] + places[..., None] * steps
    in_cube = ((rows >= 0) & (rows <= 1)).all(-1)
    return rows, torch.full_like(rows[..., 0], torch.inf).masked_scatter(
        in_cube, score(rows[in_cube])
    )
