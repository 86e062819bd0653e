"""Sets whose uncertain input is a curve."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.polynomial import chebyshev
from scipy.signal import lfilter
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import as_float64
from botorch_feasible.problems import Curves, MeanSet, Problem, QuantileSet, below
from botorch_feasible.test_functions.case import Case

# The catalyst's mean slip is analytic: a polynomial of this degree gives it to rounding.
_DEGREE = 31


@dataclass(frozen=True)
class _OverCurves(Case):
    """The mean set, or with `alpha` the quantile set of the same limit."""

    alpha: float | None = None
    resolution = 2**16

    def _pose(
        self, bounds: dict[str, tuple[float, float]], curves: Curves, limit: float
    ) -> Problem:
        if self.alpha is None:
            return MeanSet(bounds, curves, below(limit))
        return QuantileSet(bounds, curves, below(limit), self.alpha)


class Catalyst(_OverCurves):
    """A stand-in for an exhaust catalyst: ammonia slip over 100 driving cycles of 200 steps.

    The slip depends mostly on a cycle's level. With `alpha`, this is the quantile set.
    """

    def pose(self) -> Problem:
        noise = np.random.RandomState(0).standard_normal((100, 200))
        memory = math.exp(-1 / 30)
        noise[:, 1:] *= math.sqrt(1 - memory**2)
        cycles = np.logaddexp(0, 1 + lfilter([1], [1, -memory], noise))
        return self._pose({"x1": (0, 0.6), "x2": (0, 0.6)}, Curves(cycles), limit=15)

    def function(self, *inputs: Tensor) -> Tensor:
        x, cycle = inputs
        return self._slip(x, cycle) * self._ripple(x)

    @staticmethod
    def _slip(x: Tensor, cycle: Tensor) -> Tensor:
        gain, offset = x[..., :1], x[..., 1:] ** 2
        stored = slip = x.new_zeros(())
        for flow in cycle.split(1, -1):
            dose = torch.addcmul(offset, gain, flow)
            stored = stored.add(dose - stored * dose.add(flow, alpha=0.5), alpha=0.05)
            slip = torch.addcmul(slip, stored**3, flow)
        return slip

    @staticmethod
    def _ripple(x: Tensor) -> Tensor:
        return 1 + 0.3 * (12 * x[..., :1] - 8 * x[..., 1:]).sin()

    def _over_list(self, x: Tensor, values: Tensor) -> Tensor:
        # Interpolating each cycle's slip between simulated designs saves 200 steps per point.
        first, second = (
            as_float64(chebyshev.chebvander(column / 0.3 - 1, _DEGREE), "x", x.device)
            for column in x.detach().cpu().numpy().T
        )
        series = self._series.to(x)
        slip = ((first @ series.flatten(1)).view(len(x), _DEGREE + 1, -1) * second[..., None]).sum(
            1
        )
        return (slip * self._ripple(x))[..., None]

    @cached_property
    def _series(self) -> Tensor:
        """Chebyshev coefficients, `degree x degree x cycles`; for the mean, of one mean cycle."""
        knots = chebyshev.chebpts1(_DEGREE + 1)
        axis = as_float64(0.3 * (knots + 1), "knots", CPU)
        slip = self._slip(torch.cartesian_prod(axis, axis)[:, None], self._listed_values)
        slip = slip if self.alpha is not None else slip.mean(1)
        inverse = as_float64(chebyshev.chebvander(knots, _DEGREE), "knots", CPU).inverse()
        table = slip.view(len(axis), len(axis), -1)
        return torch.einsum("ai,bj,ijc->abc", inverse, inverse, table).contiguous()


class Shield(_OverCurves):
    """The peak load that passes a shield, over 100 records that each hold two sharp gusts.

    The shield is raised around the time x1 for a duration x2, and is the weaker the longer it
    stays up. So the output depends on the height and the timing of peaks, which a few
    Karhunen-Loeve components describe badly. With `alpha`, this is the quantile set.
    """

    resolution = 2**15

    def pose(self) -> Problem:
        first, second, strong, weak = np.random.RandomState(0).standard_normal((4, 100, 1))
        t = np.linspace(0, 1, 100)
        records = (
            0.2
            + np.exp(0.25 * strong - ((t - 0.4 - 0.1 * first) / 0.04) ** 2)
            + 0.5 * np.exp(0.25 * weak - ((t - 0.7 - 0.1 * second) / 0.04) ** 2)
        )
        return self._pose({"x1": (0, 1), "x2": (0.05, 0.5)}, Curves(records), limit=0.85)

    def function(self, *inputs: Tensor) -> Tensor:
        x, record = inputs
        time, duration = x.split(1, -1)
        t = torch.linspace(0, 1, record.shape[-1], dtype=x.dtype, device=x.device)
        blocked = (-(((t - time) / duration) ** 2)).exp() / (1 + 2 * duration)
        return (record * (1 - blocked)).amax(-1, keepdim=True)
