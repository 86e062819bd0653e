"""What a model foresaw at a row that was asked for, and how a result then compares with it."""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_feasible.inference.scale import Scale
from botorch_feasible.numerics.tensors import as_number
from botorch_feasible.study.journal import Record, vector


class Prediction(NamedTuple):
    """The p latent means, variances and noise variances, before calibration, and their scales."""

    mean: Tensor
    variance: Tensor
    noise: Tensor
    scales: list[Scale]

    @classmethod
    def parse(cls, record: Record, outputs: int) -> Prediction:
        mean, variance, noise = (vector(record, name, outputs) for name in cls._fields[:3])
        fields = [dict(scale).items() for scale in record.get("scales", [{}] * outputs)]
        if len(fields) != outputs:
            raise ValueError(f"scales must have {outputs} entries.")
        scales = [Scale(**{name: as_number(v, name) for name, v in own}) for own in fields]
        return cls(mean, variance, noise, scales)

    def seen_from(self, y: Tensor, yvar: Tensor) -> tuple[Tensor, Tensor]:
        """A mean and a variance in the user's units, by which `y` is as far off as it is.

        A result that is an interval is as far off as its nearer end.
        """
        pairs = list(zip(self.scales, y, strict=True))
        low, high = torch.stack([scale.latent(scale.interval(v)) for scale, v in pairs]).T
        slope = torch.stack([scale.slope(value) for scale, value in pairs])
        miss, own = (self.mean.clamp(low, high) - self.mean) / slope, self.variance / slope**2
        return y - miss, own + yvar.where(yvar > 0, self.noise / slope**2)
