"""A Gaussian process given its data: the one object that owns a Cholesky factor.

Every model, ours or stock, is read as outputs = mixing @ channels, where the channels belong
to processes that are independent given the data. Most processes have one channel. One whose
kernel couples several has a row of features for each channel at each input, and its last
feature is the channel.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from botorch_feasible.numerics.linalg import add_diagonal, jittered_cholesky
from botorch_feasible.numerics.tensors import in_chunks

# A posterior variance under this share of the prior's is rounding error.
ROUNDING = 1e-15
# New observations that coincide are factorised with this share of their variance as extra noise.
_JITTER = 1e-9


class Prior(ABC):
    """A scalar Gaussian process on features, with covariance `scale * correlation`.

    A prior that `splits_at` a column has one channel, the constant mean `constant` and a feature
    per input. Its `features` and `correlation` then also take the columns on either side
    alone, with `start` the index of the first.
    """

    channels: int = 1
    scale: Tensor
    constant: Tensor

    @abstractmethod
    def features(self, inputs: Tensor, start: int = 0) -> Tensor:
        """`... x (a channels) x F` features of `... x a x D` inputs, channel varying fastest."""

    @abstractmethod
    def mean(self, features: Tensor) -> Tensor: ...

    @abstractmethod
    def correlation(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        """`... x a x b`, from `... x a x F` and `... x b x F`."""

    @abstractmethod
    def variance(self, features: Tensor) -> Tensor: ...

    def splits_at(self, column: int) -> bool:
        """Whether the kernel is a product of a factor before this column and one from it on."""
        return False

    def diagonal(self, features: Tensor, start: int = 0) -> Tensor:
        """If the prior splits: one side's `correlation` of `... x F` features with themselves."""
        return features.new_ones(()).expand(features.shape[:-1])

    def table(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        """`correlation` of `... x F` with `b x F` features, built in blocks."""
        rows = f1.reshape(-1, f1.shape[-1])
        table = in_chunks(
            lambda part: self.correlation(part, f2, start),
            rows,
            cost=len(f2) * (1 + f1.shape[-1] // 4),
            least=32,
        )
        return table.view(*f1.shape[:-1], len(f2))


class Process:
    """A prior, conditioned on `targets` observed at `features` with the variances `noise`.

    Args:
        future_noise: the noise variance of a new observation, per channel.
        factor: the Cholesky factor of the observations' covariance, if it is at hand.
    """

    def __init__(
        self,
        prior: Prior,
        features: Tensor,
        targets: Tensor,
        noise: Tensor,
        future_noise: Tensor,
        factor: Tensor | None = None,
    ) -> None:
        self.prior, self.features, self.targets = prior, features, targets
        self.noise = noise.expand_as(targets)
        self.future_noise = future_noise.expand(prior.channels)
        self.floor = (ROUNDING * prior.variance(features).mean()).clamp_min(1e-280)
        if factor is None:
            covariance = add_diagonal(prior.scale * prior.table(features, features), noise)
            factor = jittered_cholesky(covariance, self.floor)
        self.factor = factor
        residual = (targets - prior.mean(features))[:, None]
        self.weights = prior.scale * torch.cholesky_solve(residual, factor)[:, 0]

    def extended(self, features: Tensor, targets: Tensor, noise: Tensor) -> "Process":
        """The same prior, given these observations too."""
        old, new = (self.features, self.targets, self.noise), (features, targets, noise)
        features, targets, noise = (torch.cat(pair) for pair in zip(old, new, strict=True))
        return Process(self.prior, features, targets, noise, self.future_noise)

    def scaled(self, factor: Tensor) -> "Process":
        """The same means, with every variance multiplied."""
        other = copy.copy(self)
        other.prior = copy.copy(self.prior)
        other.prior.scale, other.factor = self.prior.scale * factor, self.factor * factor.sqrt()
        for name in ("noise", "future_noise", "floor"):
            setattr(other, name, getattr(self, name) * factor)
        return other

    def left_out_errors(self) -> Tensor:
        """Each observation's error when left out, in standard deviations (Dubrule, 1983)."""
        precision = torch.cholesky_inverse(self.factor).diagonal()
        return self.weights / self.prior.scale * precision.rsqrt()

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
        solved = torch.linalg.solve_triangular(self.factor, rows.T, upper=False)
        return solved.T.reshape(correlation.shape)

    def whitened(self, features: Tensor) -> Tensor:
        return self.whiten(self.prior.table(features, self.features))

    def covariance(self, features: Tensor, whitened: Tensor | None = None) -> Tensor:
        """The `... x a x a` posterior covariance among `... x a x F` features."""
        whitened = self.whitened(features) if whitened is None else whitened
        prior = self.prior.scale * self.prior.correlation(features, features)
        return prior - whitened @ whitened.mT

    def innovation(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Whitened `b x a x F` features, and the inverse root of their observations' covariance."""
        whitened = self.whitened(features)
        covariance = self.covariance(features, whitened)
        variance = covariance.diagonal(dim1=-2, dim2=-1)
        noise = self.future_noise.repeat(variance.shape[-1] // self.prior.channels)
        noise = noise + 16 * self.floor + torch.maximum(_JITTER * variance, -2 * variance)
        if variance.shape[-1] == 1:
            return whitened, (variance + noise).rsqrt()[..., None]
        factor = torch.linalg.cholesky_ex(add_diagonal(covariance, noise))[0]
        identity = torch.ones_like(variance).diag_embed()
        return whitened, torch.linalg.solve_triangular(factor, identity, upper=False)


def mix(channels: Tensor, mixing: Tensor | None) -> Tensor:
    """`... x p` outputs from `... x G` channels; without `mixing` they are the same."""
    return channels if mixing is None else channels @ mixing.T


def readouts(processes: Sequence[Process], mixing: Tensor | None) -> tuple[Tensor, ...]:
    """For each process, the `p x channels` matrix by which it enters the outputs."""
    sizes = [process.prior.channels for process in processes]
    if mixing is None:
        mixing = torch.eye(sum(sizes), dtype=torch.float64, device=processes[0].factor.device)
    return mixing.split(sizes, dim=-1)


def select(
    processes: Sequence[Process], mixing: Tensor | None, outputs: Sequence[int]
) -> tuple[list[Process], Tensor | None]:
    """The processes that enter some of the outputs, and their mixing into these."""
    parts = [readout[list(outputs)] for readout in readouts(processes, mixing)]
    kept = [i for i, part in enumerate(parts) if part.any()]
    mixing = torch.cat([parts[i] for i in kept], dim=-1)
    identity = torch.eye(len(mixing), dtype=mixing.dtype, device=mixing.device)
    return [processes[i] for i in kept], None if torch.equal(mixing, identity) else mixing


def seen_variance(processes: Sequence[Process], mixing: Tensor | None) -> Tensor:
    """The variance of each output's observations, and no less than its rounding."""
    parts, together = [], dict[int, Tensor]()
    for process, readout in zip(processes, readouts(processes, mixing), strict=True):
        targets, channels = process.targets, range(process.prior.channels)
        parts.append(process.floor * readout.square().sum(-1))
        if len(channels) == 1:
            # Processes that enter the same output were observed at the same inputs.
            together[len(targets)] = together.get(len(targets), 0) + readout * targets
        else:
            seen = (targets[process.features[:, -1] == channel] for channel in channels)
            each = [(y if len(y) > 1 else targets).var(correction=0) for y in seen]
            parts.append(readout.square() @ torch.stack(each))
    return torch.stack(parts + [y.var(-1, correction=0) for y in together.values()]).sum(0)
