"""The margin: Gaussian quantities that decide whether each design is in the set.

A design is in the set when its k components lie in `region`. They are the outputs of a
`FeasibleSet`, the averaged outputs of a `MeanSet`, and the one linearised quantile of a
`QuantileSet`. Observing candidates U moves their means to mean + sd rho.Z, with one standard
normal vector Z for all designs. Batches, pending points and noise enter through rho alone.
"""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from botorch_feasible.inference.functionals import Functionals
from botorch_feasible.inference.process import mix, readouts
from botorch_feasible.numerics.linalg import sampling_root
from botorch_feasible.numerics.normal import FAR, log_normal_mass, log_normal_tails
from botorch_feasible.numerics.optimize import with_gradient
from botorch_feasible.numerics.orthant import by_doubt, log_box_probabilities
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.problems import Region, below

# Components are left out while they can change a sum by less than this share: time against bias.
_SETTLED = 4e-3
NOT_POSITIVE = below(0.0)


class Margin:
    """The law of k components at N designs.

    Args:
        parts: each process's sums.
        mixing: `k x G`, from the channels' sums to the components; None if they are the same.
        region: where the components must lie.
        mean: `N x k`, if it is not that of the sums.

    Attributes:
        mean, sd: `N x k`.
    """

    _awaited: Tensor | None = None

    def __init__(
        self,
        parts: Sequence[Functionals],
        mixing: Tensor | None,
        region: Region,
        mean: Tensor | None = None,
    ) -> None:
        self.parts, self._mixing, self.region = list(parts), mixing, region
        self._scalar = all(part.process.prior.channels == 1 for part in parts)
        self.mean = mix(torch.cat([p.mean() for p in parts], -1), mixing) if mean is None else mean
        self._blocks = [self._floored(part) for part in parts]
        if self._scalar:
            self._variance = self._add_variances([block[:, 0] for block in self._blocks])
        else:
            self._variance = self._covariance().diagonal(dim1=-2, dim2=-1).clamp_min(1e-280)
        self.sd = self._variance.sqrt()

    @staticmethod
    def _floored(part: Functionals) -> Tensor:
        block = part.covariance()
        variance = block.diagonal(dim1=-2, dim2=-1)
        floor = part.process.floor * part.size()
        return block + (floor - variance).clamp_min(0).diag_embed()

    def _add_variances(self, variances: list[Tensor]) -> Tensor:
        joined = variances[0] if len(variances) == 1 else torch.cat(variances, dim=-1)
        return mix(joined, None if self._mixing is None else self._mixing.square())

    @cached_property
    def readouts(self) -> tuple[Tensor, ...]:
        """For each part, the matrix by which it enters the components."""
        return readouts([part.process for part in self.parts], self._mixing)

    def _covariance(self) -> Tensor:
        terms = (a @ block @ a.T for a, block in zip(self.readouts, self._blocks, strict=True))
        return sum(terms, start=self.mean.new_zeros(()))

    @cached_property
    def correlation(self) -> Tensor | None:
        """`N x k x k` among each design's components, or None if they are independent."""
        if self.mean.shape[-1] == 1 or (self._scalar and self._mixing is None):
            return None
        return self._covariance() / (self.sd[:, :, None] * self.sd[:, None])

    @cached_property
    def lower(self) -> Tensor:
        """`N x k` lower limits, in standard deviations from the mean."""
        return self._standardised(0)

    @cached_property
    def upper(self) -> Tensor:
        """`N x k` upper limits, in standard deviations from the mean."""
        return self._standardised(1)

    def _standardised(self, side: int) -> Tensor:
        limit = _limits(self.region, self.mean.device)[side]
        open_side = limit.isinf()
        return torch.where(open_side, limit, (limit.where(~open_side, 0.0) - self.mean) / self.sd)

    def depth(self, errors: Tensor | float = 0.0) -> Tensor:
        """Standard deviations to the nearest face, negative outside the set.

        With `... x N x k` standardised `errors`, that of the components so moved.
        """
        excess = torch.maximum(self.lower - errors, errors - self.upper)
        return -self.region.violation(excess.unbind(-1))

    @property
    def face_depths(self) -> Tensor:
        """`N x F`: how many standard deviations one component lies inside its F = 1 or 2 faces."""
        if self.region.has_band:
            return torch.cat([-self.lower, self.upper], -1).clamp(-FAR, FAR)
        return torch.minimum(-self.lower, self.upper).clamp(-FAR, FAR)

    def least_certain(self, weights: Tensor) -> Tensor:
        """`N x K` indices of each design's least certain components, as few as a sum needs."""
        order, log_tails = by_doubt(self.lower, self.upper)
        # Correlations matter little to which designs count.
        log_doubt = log_normal_mass(self.lower, self.upper).sum(-1) + log_tails[:, 0]
        shares = (weights.log() + log_doubt).softmax(0)
        effect = shares @ (log_tails - log_tails[:, :1]).clamp_max(0).exp()
        return order[:, : int((effect.flip(0).cumsum(0) > _SETTLED).sum())]

    def log_probability(self) -> tuple[Tensor, Tensor]:
        """Logs of the N probabilities of being in the set, and of being out of it."""
        k = self.mean.shape[-1] - self.region.required
        lower, upper = self.lower[:, :k], self.upper[:, :k]
        if self.correlation is not None:
            verdicts = log_box_probabilities(lower, upper, self.correlation[:, :k, :k])
        else:
            verdicts = _log_all(log_normal_mass(lower, upper), log_normal_tails(lower, upper))
        inside, outside = verdicts[::-1] if self.region.complement else verdicts
        if not self.region.required:
            return inside, outside
        rest = self.lower[:, k:], self.upper[:, k:]
        inside = torch.column_stack([inside, log_normal_mass(*rest)])
        return _log_all(inside, torch.column_stack([outside, log_normal_tails(*rest)]))

    def rho(self, U: Tensor) -> Tensor:
        """`b x N x k x Q` signed loadings on Z, for `b x q x D` candidates."""
        return self._rho([part.loadings(U) for part in self.parts])

    def _rho(self, loadings: Sequence[Tensor]) -> Tensor:
        pairs = zip(loadings, self.readouts, strict=True)
        return (torch.cat([own @ readout.T for own, readout in pairs], 1) / self.sd).movedim(1, -1)

    def explained(self, U: Tensor) -> Tensor:
        """`b x N x k` shares r^2 of the variance that observing `b x q x D` would remove."""
        return self._explained(part.loadings(U) for part in self.parts)

    def _explained(self, loadings: Iterable[Tensor]) -> Tensor:
        if self._scalar:
            squares = (own.square() for own in loadings)
            gains = [square[:, 0] if square.shape[1] == 1 else square.sum(1) for square in squares]
            shares = self._add_variances(gains) / self._variance
        else:
            shares = self._rho(list(loadings)).square().sum(-1)
        return (shares if self._awaited is None else shares + self._awaited).clamp(max=1)

    def awaiting(self, inputs: Tensor) -> Margin:
        """A margin whose `explained` counts these `m x D` inputs too, at no cost per candidate."""
        other = copy.copy(self)
        parts, loadings = zip(*(part.awaiting(inputs) for part in self.parts), strict=True)
        other.parts, other._awaited = list(parts), self._explained(loadings)
        return other

    def draw(self, count: int, stream: Stream) -> Tensor:
        """`count x N x k` draws of the errors, in standard deviations, joint over the designs."""
        errors = []
        for part in self.parts:
            covariance = part.joint_covariance().flatten(2).flatten(0, 1)
            root = sampling_root(covariance, part.process.floor)
            errors.append((stream.normal(count, len(root)) @ root.T).view(count, len(self), -1))
        return mix(torch.cat(errors, dim=-1), self._mixing) * self._variance.rsqrt()

    @staticmethod
    def side_by_side(margins: Sequence[Margin], region: Region) -> Margin:
        """The components of several at the same designs, taken to be independent of one another."""
        mixing = None
        if any(margin._mixing is not None for margin in margins):
            mixing = torch.block_diag(*(torch.cat(own.readouts, dim=-1) for own in margins))
        parts = [part for margin in margins for part in margin.parts]
        return Margin(parts, mixing, region, torch.cat([own.mean for own in margins], dim=-1))

    @property
    def factorises(self) -> bool:
        """Whether each component is a part of its own, and the set needs them all."""
        return self._scalar and self._mixing is None and not self.region.complement

    def components(self, kept: list[int]) -> Margin:
        """Some of those of a margin that `factorises`."""
        region = Region(tuple(self.region.limits[i] for i in kept))
        return Margin([self.parts[i] for i in kept], None, region, self.mean[:, kept])

    def moved(self, by: Tensor) -> Margin:
        """With its means moved by these `N x k` standard deviations."""
        other = copy.copy(self)
        other.mean = self.mean + by * self.sd
        for name in ("lower", "upper"):
            vars(other).pop(name, None)
        return other

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, index: Tensor) -> Margin:
        """The margin of some designs."""
        other = copy.copy(self)
        other.parts = [part[index] for part in self.parts]
        other._blocks = [block[index] for block in self._blocks]
        for name in ("mean", "sd", "_variance", "lower", "upper", "correlation"):
            if vars(self).get(name) is not None:
                setattr(other, name, getattr(self, name)[index])
        return other


class NearestFace(Margin):
    """Of a `whole` margin, the one face that sets each design's depth, in sds times `scales`."""

    def __init__(self, whole: Margin, scales: Tensor) -> None:
        self._whole, self._scales, self.region = whole, scales, NOT_POSITIVE
        self._slope = -with_gradient(whole.depth, torch.zeros_like(whole.sd))[1]
        self.sd = (self._slope.abs() * whole.sd * scales).sum(-1, keepdim=True)
        self.mean = -whole.depth()[:, None] * self.sd

    def rho(self, U: Tensor) -> Tensor:
        return (self._whole.rho(U) * self._slope[..., None]).sum(-2, keepdim=True)

    def explained(self, U: Tensor) -> Tensor:
        return (self._whole.explained(U) * self._slope.abs()).sum(-1, keepdim=True)

    def awaiting(self, inputs: Tensor) -> Margin:
        other = copy.copy(self)
        other._whole = self._whole.awaiting(inputs)
        return other

    def __getitem__(self, index: Tensor) -> Margin:
        return NearestFace(self._whole[index], self._scales)


def _log_all(inside: Tensor, outside: Tensor) -> tuple[Tensor, Tensor]:
    """Log chances that all of `N x k` independent events hold, and that they do not."""
    # Out by the first, or else by the second, and so on: exact in both tails.
    before = torch.nn.functional.pad(inside[:, :-1].cumsum(-1), (1, 0))
    return inside.sum(-1), (before + outside).logsumexp(-1)


@lru_cache(maxsize=64)
def _limits(region: Region, device: torch.device) -> Tensor:
    return torch.stack([region.lower, region.upper]).to(device)
