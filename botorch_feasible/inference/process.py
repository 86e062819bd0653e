"""A Gaussian process given its data: the one object that owns a Cholesky factor.

Every model, ours or stock, is read as outputs = mixing @ channels, where the channels belong
to processes that are independent given the data. Most processes have one channel. One whose
kernel couples several has a row of features for each channel at each input, and its last
feature is the channel.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.inference.kernels import Kernel
from botorch_feasible.inference.scale import IDENTITY, Scale
from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.linalg import add_diagonal, jittered_cholesky, leave_one_out, solved

# A posterior variance under this share of the prior's is rounding error.
ROUNDING = 1e-15
# New observations that coincide are factorised with this share of their variance as extra noise.
_JITTER = 1e-9
# Right-hand sides of one solve. From twice as many, torch calls cuBLAS once for every few.
_MOST_SOLVED = 2**18


@dataclass(frozen=True, eq=False)
class Prior:
    """A scalar Gaussian process on features, with the covariance `scale * kernel`.

    Attributes:
        trend: the mean: a constant, or a function of `N x F` features.
        transform: `... x (a channels) x F` features of `... x a x D` inputs, the channel varying
            fastest. Its second argument is the index of the inputs' first column.
        columnwise: whether it gives a feature for each input, from that input alone.
    """

    kernel: Kernel
    theta: Tensor
    scale: Tensor
    trend: Tensor | Callable[[Tensor], Tensor]
    transform: Callable[[Tensor, int], Tensor]
    columnwise: bool = True
    channels: int = 1

    def splits_at(self, column: int) -> bool:
        """Whether the mean is constant, and the columns on either side can be taken alone."""
        return self.columnwise and not callable(self.trend) and self.kernel.splits_at(column)

    def features(self, inputs: Tensor, start: int = 0) -> Tensor:
        return self.transform(inputs, start)

    def mean(self, features: Tensor) -> Tensor:
        if not callable(self.trend):
            return self.trend.expand(features.shape[:-1])
        return self.trend(features.reshape(-1, features.shape[-1])).reshape(features.shape[:-1])

    def correlation(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        """`... x a x b`, from `... x a x F` and `... x b x F`."""
        return self.kernel(self.theta, f1, f2, start)

    def diagonal(self, features: Tensor, start: int = 0) -> Tensor:
        """The `correlation` of `... x F` features with themselves."""
        return self.kernel.diagonal(self.theta, features, start)

    def table(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        """`correlation` of `... x F` with `b x F` features, built in blocks."""
        rows = f1.reshape(-1, f1.shape[-1])
        table = in_chunks(
            lambda part: self.correlation(part, f2, start),
            rows,
            cost=len(f2) * self.kernel.cost(f1.shape[-1]),
            least=32,
        )
        return table.view(*f1.shape[:-1], len(f2))


class Process:
    """A prior, conditioned on `targets` observed at `features` with the variances `noise`.

    Args:
        future_noise: the noise variance of a new observation, per channel.
        factor: the Cholesky factor of the observations' covariance, if it is at hand.
        scale: by which a new observation may be an interval, and so tell less.
    """

    _left_out: tuple[Tensor, Tensor] | None = None

    def __init__(
        self,
        prior: Prior,
        features: Tensor,
        targets: Tensor,
        noise: Tensor,
        future_noise: Tensor,
        factor: Tensor | None = None,
        scale: Scale = IDENTITY,
    ) -> None:
        self.scale = scale
        self.prior, self.features, self.targets = prior, features, targets
        self.noise = noise.expand_as(targets)
        self.future_noise = future_noise.expand(prior.channels)
        self.floor = (ROUNDING * prior.scale * prior.diagonal(features).mean()).clamp_min(1e-280)
        if factor is None:
            covariance = add_diagonal(prior.scale * prior.table(features, features), noise)
            factor = jittered_cholesky(covariance, self.floor)
        self.factor = factor
        residual = (targets - prior.mean(features))[:, None]
        self.weights = prior.scale * solved(factor, residual)[:, 0]

    @property
    def constant(self) -> Tensor:
        """The prior mean, if the prior splits."""
        return cast(Tensor, self.prior.trend)

    def extended(self, features: Tensor, targets: Tensor, noise: Tensor) -> Process:
        """The same prior, given these observations too."""
        old, new = (self.features, self.targets, self.noise), (features, targets, noise)
        features, targets, noise = (torch.cat(pair) for pair in zip(old, new, strict=True))
        return Process(self.prior, features, targets, noise, self.future_noise, scale=self.scale)

    def scaled(self, factor: Tensor, known_noise: bool) -> Process:
        """With every variance multiplied, which leaves the means, or else all but known noise."""
        prior = replace(self.prior, scale=self.prior.scale * factor)
        if known_noise:
            return Process(
                prior, self.features, self.targets, self.noise, self.future_noise, scale=self.scale
            )
        other = copy.copy(self)
        other.prior, other.factor = prior, self.factor * factor.sqrt()
        for name in ("noise", "future_noise", "floor"):
            setattr(other, name, getattr(self, name) * factor)
        if self._left_out is not None:
            other._left_out = self._left_out[0], self._left_out[1] * factor
        return other

    def left_out(self) -> tuple[Tensor, Tensor]:
        """`n x 1` errors of each observation's prediction from the others, and their variances."""
        if self._left_out is None:
            residuals = self.targets - self.prior.mean(self.features)
            self._left_out = leave_one_out(self.factor, residuals[:, None])
        return self._left_out

    def mean(self, features: Tensor) -> Tensor:
        """The posterior mean at `... x F` features."""
        rows = features.reshape(-1, features.shape[-1])
        update = in_chunks(
            lambda part: self.prior.table(part, self.features) @ self.weights,
            rows,
            cost=len(self.features),
        )
        return self.prior.mean(features) + update.view(features.shape[:-1])

    def whiten(self, correlation: Tensor) -> Tensor:
        """L^-1 k, for `... x n` prior correlations with the observations."""
        rows = correlation.reshape(-1, correlation.shape[-1]) * self.prior.scale
        parts = [
            torch.linalg.solve_triangular(self.factor, part.T, upper=False).T
            for part in (rows.split(_MOST_SOLVED) if len(rows) > _MOST_SOLVED else [rows])
        ]
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).reshape(correlation.shape)

    def whitened(self, features: Tensor) -> Tensor:
        return self.whiten(self.prior.table(features, self.features))

    def covariance(self, features: Tensor, whitened: Tensor | None = None) -> Tensor:
        """The `... x a x a` posterior covariance among `... x a x F` features."""
        whitened = self.whitened(features) if whitened is None else whitened
        prior = self.prior.scale * self.prior.correlation(features, features)
        return prior - whitened @ whitened.mT

    def _forecast(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Whitened `... x a x F` features, and the covariance of their observations."""
        whitened = self.whitened(features)
        covariance = self.covariance(features, whitened)
        today = left = covariance.diagonal(dim1=-2, dim2=-1)
        if (told := len(self.targets)) < len(self.features):
            today = left + whitened[..., told:].square().sum(-1)
        noise = self.future_noise.repeat(left.shape[-1] // self.prior.channels)
        if self.scale.censored:
            noise = noise + self.scale.lost(
                self.mean(features), today.clamp_min(self.floor) + noise
            )
        noise = noise + 16 * self.floor + torch.maximum(_JITTER * today, -2 * left)
        return whitened, add_diagonal(covariance, noise)

    def innovation(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Whitened `b x a x F` features, and the inverse root of their observations' covariance."""
        whitened, covariance = self._forecast(features)
        if covariance.shape[-1] == 1:
            return whitened, covariance.rsqrt()
        factor = torch.linalg.cholesky_ex(covariance)[0]
        identity = torch.ones_like(covariance[..., 0]).diag_embed()
        return whitened, torch.linalg.solve_triangular(factor, identity, upper=False)

    def awaiting(self, features: Tensor) -> Process:
        """With today's mean, and the variances that observing `m x F` features will leave.

        Its factor gains m rows, and its `targets` none.
        """
        other, (whitened, covariance) = copy.copy(self), self._forecast(features)
        rows = torch.cat([whitened, jittered_cholesky(covariance, self.floor)], dim=1)
        other.factor = torch.cat([pad(self.factor, (0, len(rows))), rows])
        other.features = torch.cat([self.features, features])
        other.weights = pad(self.weights, (0, len(rows)))
        return other

    def update_weights(self, features: Tensor) -> Tensor:
        """`b x a x (n + a)` weights, per unit of Z, of the correlations with old and new data."""
        whitened, inverse_root = self.innovation(features)
        kriged = torch.linalg.solve_triangular(
            self.factor, whitened.flatten(0, 1), upper=False, left=False
        )
        return self.prior.scale * torch.cat(
            [-inverse_root @ kriged.view_as(whitened), inverse_root], -1
        )


def mix(channels: Tensor, mixing: Tensor | None) -> Tensor:
    """`... x p` outputs from `... x G` channels; without `mixing` they are the same."""
    return channels if mixing is None else channels @ mixing.T


def readouts(processes: Sequence[Process], mixing: Tensor | None) -> tuple[Tensor, ...]:
    """For each process, the `p x channels` matrix by which it enters the outputs."""
    sizes = [process.prior.channels for process in processes]
    if mixing is None:
        mixing = torch.eye(sum(sizes), dtype=torch.float64, device=processes[0].factor.device)
    return mixing.split(sizes, dim=-1)
