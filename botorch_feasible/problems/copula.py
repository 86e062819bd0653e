"""Dependent laws: a Gaussian copula, and the multivariate normal as one.

A model sees the physical values, as it does with independent laws. Only the draws differ: the
cube's points become independent normal scores, which a factor of the correlation matrix mixes.
Nodes that are spread wider than the law therefore keep the weights of independent scores.
"""

from collections.abc import Mapping
from typing import Any

import torch
from scipy import stats
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import as_float64
from botorch_feasible.problems.correlation import as_correlation, factorised
from botorch_feasible.problems.laws import Laws
from botorch_feasible.problems.names import as_names

# SciPy does not export this class.
FROZEN_NORMAL: Any = type(stats.multivariate_normal())
# Probabilities stay this far from 0 and 1, whose normal scores are infinite.
_EDGE = 1e-15


class Correlated(Laws):
    """Scalar laws that a Gaussian copula joins.

    Args:
        laws: the law of each input, by name.
        correlation: the `m x m` correlation matrix of their normal scores, in the order of `laws`.
            A pandas frame is read by its names. It may be singular.
    """

    _correlation: Tensor
    _factor: Tensor

    def __init__(self, laws: Mapping[str, Any], correlation: Any) -> None:
        super().__init__(laws)
        matrix = as_correlation(correlation, self.names)
        factor = factorised(matrix)
        # Moved on its own, a correlated value would leave the combinations that occur.
        alone = (matrix.count_nonzero(1) == 1).tolist()
        self._set(
            _correlation=matrix,
            _factor=factor,
            unit_dim=factor.shape[1],
            smooth=tuple((factor[list(self.smooth)] != 0).any(0).tolist()),
            continuous=tuple(map(all, zip(self.continuous, alone, strict=True))),
        )

    @property
    def correlation(self) -> Tensor:
        return self._correlation.clone()

    def draw(self, unit: Tensor) -> Tensor:
        scores = self.own_scores(torch.special.ndtri(unit.clamp(_EDGE, 1 - _EDGE)))
        return super().draw(torch.special.log_ndtr(scores).exp().clamp(_EDGE, 1 - _EDGE))

    @property
    def dependence(self) -> Tensor:
        return self.correlation

    def own_scores(self, scores: Tensor) -> Tensor:
        return scores @ self._factor.T.to(scores)

    def for_worst_case(self) -> Laws:
        if self.unit_dim < len(self.names):
            raise ValueError(
                f"alpha=0 cannot be used with {self!r}, whose matrix is singular: some inputs fix "
                "the others. Give the laws of those alone, and compute the rest in the simulator."
            )
        # Any other correlation makes some combinations rare, and none impossible.
        return Laws({name: each.law for name, each in zip(self.names, self._laws, strict=True)})


class MultivariateNormal(Correlated):
    """A frozen `scipy.stats.multivariate_normal`, whose inputs have no names of their own."""

    def __init__(self, frozen: Any) -> None:
        covariance = as_float64(frozen.cov, "The covariance", CPU)
        sd = covariance.diag().sqrt()
        names = as_names(None, len(sd), "s", "uncertain")
        laws = map(stats.norm, frozen.mean, sd.tolist(), strict=True)
        super().__init__(dict(zip(names, laws, strict=True)), covariance / sd.outer(sd))
