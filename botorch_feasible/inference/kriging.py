"""Any supported model as conditioned processes: means, variances and joint draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from botorch_feasible.inference.process import Process, mix, readouts
from botorch_feasible.inference.scale import IDENTITY, Scale
from botorch_feasible.numerics.linalg import sampling_root

# An error under this share of an output's spread may be rounding.
_TRACE = 1e-4


@dataclass(eq=False)
class Kriging:
    """Latent outputs that are `mixing @ channels` of independent processes.

    Attributes:
        called: `n x width`, the inputs of the results, in the user's units.
        noisy: whether a second call at one point may give another result.
        scales: from each output to its latent one; by default, they are the same.
    """

    processes: Sequence[Process]
    mixing: Tensor | None
    called: Tensor
    noisy: bool = False
    scales: Sequence[Scale] = ()

    def __post_init__(self) -> None:
        self.readouts, self.width = readouts(self.processes, self.mixing), self.called.shape[-1]
        self.n_outputs, self.device = len(self.readouts[0]), self.readouts[0].device
        self.count = max(len(process.features) for process in self.processes)
        self.scales = self.scales or [IDENTITY] * self.n_outputs

    @property
    def coupled(self) -> bool:
        """Whether the outputs are anything but the processes themselves."""
        return self.mixing is not None or len(self.processes) != self.n_outputs

    def select(self, outputs: Sequence[int]) -> Kriging:
        """Some of the outputs, without the processes that do not enter them."""
        if list(outputs) == list(range(self.n_outputs)):
            return self
        parts = [readout[list(outputs)] for readout in self.readouts]
        kept = [i for i, part in enumerate(parts) if part.any()]
        mixing = torch.cat([parts[i] for i in kept], dim=-1)
        plain = torch.equal(mixing, torch.ones_like(mixing[:, 0]).diag())
        processes = [self.processes[i] for i in kept]
        scales = [self.scales[i] for i in outputs]
        return replace(self, processes=processes, mixing=None if plain else mixing, scales=scales)

    def scaled(self, factors: Tensor, known_noise: bool) -> Kriging:
        """With each output's variances multiplied; by the first factor, if they are coupled."""
        factors = factors[0].expand(len(self.processes)) if self.coupled else factors
        processes = [
            p.scaled(f, known_noise or p.scale.censored)
            for p, f in zip(self.processes, factors, strict=True)
        ]
        return replace(self, processes=processes)

    def widened(self, factors: Tensor) -> Kriging:
        """With each process's standard deviations multiplied, and the means as they are."""
        pairs = zip(self.processes, factors, strict=True)
        return replace(self, processes=[p.scaled(f.square(), False) for p, f in pairs])

    @cached_property
    def spread(self) -> Tensor:
        """The standard deviation of each output's observations, and no less than its rounding."""
        parts, together = [], dict[int, Tensor]()
        for process, readout in zip(self.processes, self.readouts, strict=True):
            targets, channels = process.targets, range(process.prior.channels)
            parts.append(process.floor * readout.square().sum(-1))
            if len(channels) == 1:
                # Processes that enter the same output were observed at the same inputs.
                together[len(targets)] = together.get(len(targets), 0) + readout * targets
            else:
                seen = (targets[process.features[:, -1] == channel] for channel in channels)
                each = [(y if len(y) > 1 else targets).var(correction=0) for y in seen]
                parts.append(readout.square() @ torch.stack(each))
        parts += [y.var(-1, correction=0) for y in together.values()]
        return torch.stack(parts).sum(0).sqrt()

    @property
    def floor(self) -> Tensor:
        """Each output's least variance: under it, rounding error."""
        pairs = zip(self.processes, self.readouts, strict=True)
        return torch.stack([p.floor * readout.square().sum(-1) for p, readout in pairs]).sum(0)

    @property
    def noise(self) -> Tensor:
        """The noise variance of a new observation of each output."""
        noise = torch.cat([process.future_noise for process in self.processes])
        return torch.cat(self.readouts, dim=-1).square() @ noise

    @cached_property
    def left_out_scores(self) -> list[Tensor]:
        """Of each process: its results' left-out errors, in standard deviations."""
        pairs = (process.left_out() for process in self.processes)
        return [(errors * variances.rsqrt())[:, 0] for errors, variances in pairs]

    def overconfidence(self) -> Tensor:
        """Of each process: the mean square of those."""
        return torch.stack([scores.square().mean() for scores in self.left_out_scores])

    def surprise(self, inputs: Tensor) -> Tensor:
        """At `N x D` inputs: the nearest result's worst left-out score, over the typical one."""
        each = []
        for process, scores in zip(self.processes, self.left_out_scores, strict=True):
            features = process.prior.features(inputs[:, None])[:, 0]
            matters = process.left_out()[0][:, 0].abs() > _TRACE * process.targets.std()
            ratios = matters * scores.abs() / scores.square().mean().sqrt().clamp_min(1e-150)
            each.append(ratios[torch.cdist(features, process.features).argmin(-1)])
        return torch.stack(each).amax(0)

    def mean(self, inputs: Tensor) -> Tensor:
        """`... x p` posterior means at `... x D` inputs."""
        rows = inputs[..., None, :]
        means = [process.mean(process.prior.features(rows)) for process in self.processes]
        return mix(torch.cat(means, dim=-1), self.mixing)

    def covariances(self, inputs: Tensor) -> list[Tensor]:
        """Of each process: the posterior's, among each row's K of `N x K x D` inputs."""
        return [process.covariance(process.prior.features(inputs)) for process in self.processes]

    def draw(self, covariances: Sequence[Tensor], normals: Sequence[Tensor]) -> Tensor:
        """`N x K x S x p` draws of the error of the mean, which has these `covariances`.

        Args:
            normals: for each process, `(K channels) x S` standard normal numbers.
        """
        errors = []
        for process, covariance, normal in zip(self.processes, covariances, normals, strict=True):
            error = sampling_root(covariance, process.floor) @ normal
            errors.append(error.unflatten(-2, (-1, process.prior.channels)).movedim(-2, 0))
        return self.mixed(errors)

    def mixed(self, parts: Sequence[Tensor]) -> Tensor:
        """`... x p` outputs, from each process's `channels x ...` values."""
        # Each output's table stays contiguous, which is how it is read.
        tables = parts[0] if len(parts) == 1 else torch.cat(list(parts))
        if self.mixing is not None:
            tables = torch.tensordot(self.mixing, tables, dims=1)
        return tables.movedim(0, -1)


def side_by_side(parts: Sequence[Kriging]) -> Kriging:
    """The outputs of independent models of the same inputs."""
    processes = [process for part in parts for process in part.processes]
    scales = [scale for part in parts for scale in part.scales]
    mixing = None
    if any(part.mixing is not None for part in parts):
        mixing = torch.block_diag(*(torch.cat(part.readouts, dim=-1) for part in parts))
    noisy = any(part.noisy for part in parts)
    return Kriging(processes, mixing, torch.cat([part.called for part in parts]), noisy, scales)
