"""Independent laws from SciPy or torch, and tolerances on the design's own inputs."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.normal import cdf
from botorch_feasible.numerics.quadrature import legendre_rule
from botorch_feasible.numerics.tensors import as_float64, no_autograd
from botorch_feasible.problems.box import hull
from botorch_feasible.problems.names import as_names
from botorch_feasible.problems.scores import KNOTS, REACH, straight, values_at
from botorch_feasible.problems.source import Source

# An end this many widths of the law away is infinity, rounded: tan(pi / 2) is 1.6e16.
_ENDLESS = 1e12
# A probability that is more than rounding, and less than any that matters.
_HAIR = 1e-12
# A tail's mean is integrated out to this probability, on so many nodes.
_LEAST_TAIL, _TAIL_NODES = 1e-15, 32


def _is_discrete(law: Any) -> bool:
    if isinstance(getattr(law, "dist", None), stats.rv_discrete):
        return True
    # SciPy's newer laws have no public base class.
    return any(kind.__name__ == "DiscreteDistribution" for kind in type(law).__mro__)


def _device_of(law: torch.distributions.Distribution) -> torch.device:
    if isinstance(law, torch.distributions.TransformedDistribution):
        return _device_of(law.base_dist)
    return next((v.device for v in vars(law).values() if isinstance(v, Tensor)), CPU)


class _Law:
    """One scalar law, known by its quantile function."""

    def __init__(self, name: str, law: Any) -> None:
        what = f"uncertain[{name!r}]"
        if isinstance(law, stats.rv_continuous | stats.rv_discrete | type):
            raise TypeError(f"{what} must be a frozen law, as in stats.norm(0, 1): call it first.")
        if isinstance(law, torch.distributions.Gumbel):  # whose far quantiles torch clamps
            law = stats.gumbel_r(law.loc.tolist(), law.scale.tolist())
        self.law = law
        self.discrete = _is_discrete(law)
        try:
            probes = [self.quantile(as_float64([u], what)) for u in (0, 0.01, 0.5, 0.99, 1)]
        except AttributeError, NotImplementedError:
            raise TypeError(
                f"{what} must be a frozen SciPy law, or a torch distribution that has icdf; "
                f"got {law!r}."
            ) from None
        if probes[0].shape != (1,):
            raise ValueError(f"{what} must be the law of one number, not of an array.")
        self.low, first, median, last, self.high = (float(probe) for probe in probes)
        if not (last > first or (self.discrete and last == first)):
            raise ValueError(f"{what} has invalid parameters: its quantiles are NaN or all equal.")
        reach = _ENDLESS * (last - first + self.discrete)
        self.bounded = (median - self.low < reach, self.high - median < reach)

    def quantile(self, unit: Tensor) -> Tensor:
        if isinstance(self.law, torch.distributions.Distribution):
            return as_float64(self.law.icdf(unit.to(_device_of(self.law))), "icdf", CPU)
        inverse = self.law.ppf if hasattr(self.law, "ppf") else self.law.icdf
        values = as_float64(inverse(unit.numpy()), "ppf", CPU)
        if not hasattr(self.law, "support"):
            return values
        # SciPy's quantiles 0 and 1 are not always the ends: not of a discrete law, or a mixture.
        low, high = (as_float64(end, "support", CPU) for end in self.law.support())
        return values.where(unit > 0, low).where(unit < 1, high)

    @cached_property
    def table(self) -> Tensor:
        """At the `KNOTS`. Where a far quantile cannot be computed, the last one stands."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            lower, upper = self.quantile(cdf(KNOTS)).detach().tensor_split([len(KNOTS) // 2])
        lower = lower.flip(0).nan_to_num(torch.inf, torch.inf, torch.inf).cummin(0)[0].flip(0)
        upper = upper.nan_to_num(-torch.inf, -torch.inf, -torch.inf).cummax(0)[0]
        return torch.cat([lower, upper])

    def support(self, cut: float) -> Tensor:
        low, high = (0.0 if bounded else cut for bounded in self.bounded)
        return self.quantile(as_float64([low, 1 - high], "cut"))

    def tail_means(self, mass: float) -> Tensor:
        """The means of the lowest and of the highest `mass` of the law."""
        nodes, weights = legendre_rule(_TAIL_NODES, CPU)
        beyond = mass * (_LEAST_TAIL / mass) ** nodes
        ends = torch.stack([self.quantile(beyond), self.quantile(1 - beyond)])
        return ends @ (weights * beyond) / (weights @ beyond)

    def snap(self, values: Tensor) -> Tensor:
        if not self.discrete:
            return values

        def value_at(level: Any) -> Tensor:
            return self.quantile(as_float64(level, "cdf", CPU).clamp(0, 1 - _HAIR))

        law, wanted = self.law, values.detach().cpu()
        upper = value_at(law.cdf(wanted.numpy()) + _HAIR)
        lower = value_at(law.cdf(upper.numpy()) - law.pmf(upper.numpy()) - _HAIR)
        return torch.where(wanted - lower < upper - wanted, lower, upper).to(values)


class Laws(Source):
    """Independent scalar laws, by name."""

    _laws: tuple[_Law, ...]

    def __init__(self, laws: Mapping[str, Any]) -> None:
        if not isinstance(laws, Mapping) or not laws:
            raise ValueError(f"uncertain must map at least one name to a law, got {laws!r}.")
        names = as_names(laws, len(laws), "s", "uncertain")
        parsed = tuple(_Law(name, laws[name]) for name in names)
        self._set(
            _laws=parsed,
            names=names,
            value_names=names,
            value_shape=(len(names),),
            unit_dim=len(names),
            continuous=tuple(not law.discrete for law in parsed),
            smooth=tuple(not law.discrete for law in parsed),
        )

    @property
    def whole(self) -> tuple[bool, ...]:
        return tuple(law.discrete for law in self._laws)

    @property
    def unbounded(self) -> list[str]:
        """Names of the laws that have no worst case."""
        return [n for n, law in zip(self.names, self._laws, strict=True) if not all(law.bounded)]

    def draw(self, unit: Tensor) -> Tensor:
        columns = [law.quantile(unit[:, j]) for j, law in enumerate(self._laws)]
        return torch.stack(columns, dim=-1).detach()

    def from_scores(self, scores: Tensor) -> Tensor:
        return self.at_own_scores(self.own_scores(scores))

    def at_own_scores(self, scores: Tensor) -> Tensor:
        values = values_at(self.table, scores)
        for j, law in enumerate(self._laws):
            if law.discrete:
                levels = cdf(scores[..., j].detach().clamp(-REACH, REACH)).cpu()
                values[..., j] = law.quantile(levels).to(values)
        return values

    @cached_property
    @no_autograd
    def table(self) -> Tensor:
        return torch.stack(
            [
                straight(law.support(_LEAST_TAIL)[:, None])[0] if law.discrete else law.table
                for law in self._laws
            ]
        )

    def for_means(self, coordinates: Tensor) -> Tensor:
        coordinates = coordinates.clone()
        for law, column in zip(self._laws, coordinates.T, strict=True):
            if not (law.discrete or all(law.bounded)):
                ends = torch.stack([column.argmin(), column.argmax()])
                means = law.tail_means(1 / len(column)).detach()
                column[ends] = means.where(means.isfinite(), column[ends])
        return coordinates

    def support(self, cut: float) -> Tensor:
        return hull(torch.stack([law.support(cut) for law in self._laws], dim=-1).detach())

    def decode(self, coordinates: Tensor) -> Tensor:
        columns = [law.snap(coordinates[..., j]) for j, law in enumerate(self._laws)]
        return torch.stack(columns, dim=-1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.names)})"


class Tolerances(Laws):
    """Errors on the design's own inputs: the part as made is x + delta.

    The simulator gets the design as made. To add other uncertain inputs, pass a list:
    `uncertain=[Tolerances({...}), {"load": law}]`. Several errors on one input add up, and a
    relative one is always a share of the nominal x.

    Args:
        laws: the law of delta, for each design input that has a tolerance.
        relative: whether the part as made is x (1 + delta) instead.
    """

    relative: bool

    def __init__(self, laws: Mapping[str, Any], relative: bool = False) -> None:
        super().__init__(laws)
        self._set(relative=bool(relative))
