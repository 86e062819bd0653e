"""A mixture of Student laws fitted to particles, as a proposal for importance sampling."""

import math

import torch
from torch import Tensor

from botorch_feasible.numerics.linalg import add_diagonal
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.sampling.designs import farthest
from botorch_feasible.sampling.walk import residual_resample

# Degrees of freedom: tails heavy enough to reach what the particles missed.
_FREEDOM = 6
# At most so many components, each fitted to at least so many particles per input.
_COMPONENTS, _PER_INPUT = 12, 40
_ROUNDS = 4


class StudentMixture:
    """One component for each cluster of `N x d` points, and one for all of them."""

    def __init__(self, points: Tensor) -> None:
        count, self.dim = points.shape
        clusters = min(_COMPONENTS, max(1, count // (_PER_INPUT * self.dim)))
        member = torch.cat([_cluster(points, clusters), points.new_ones(1, count)])
        sizes = member.sum(-1)
        self.centres = member @ points / sizes[:, None]
        gaps = (points - self.centres[:, None]) * member[..., None]
        scatter = gaps.mT @ gaps
        # A cluster of a few points borrows its shape from the others.
        pooled = scatter[:-1].sum(0) / count
        covariance = (scatter + self.dim * pooled) / (sizes + self.dim)[:, None, None]
        ridge = 1e-9 * covariance.diagonal(dim1=-2, dim2=-1) + 1e-24
        self.roots = torch.linalg.cholesky(add_diagonal(covariance, ridge))
        self.shares = torch.cat([sizes[:-1] + count / 100, sizes[-1:] / 4])
        self.shares = self.shares / self.shares.sum()

    def sample(self, size: int, stream: Stream) -> Tensor:
        component = residual_resample(self.shares, size, stream)[stream.permutation(size)]
        radius = stream.normal(size, _FREEDOM).square().mean(-1, keepdim=True).rsqrt()
        # A step from every component costs less than a matrix for every draw.
        steps = stream.normal(size, self.dim) @ self.roots.mT
        steps = steps[component, torch.arange(size, device=stream.device)]
        return self.centres[component] + radius * steps

    def density(self, points: Tensor) -> Tensor:
        power = (_FREEDOM + self.dim) / 2
        constant = math.lgamma(power) - math.lgamma(_FREEDOM / 2)
        constant -= self.dim / 2 * math.log(_FREEDOM * math.pi)
        peaks = constant + self.shares.log() - self.roots.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        gaps = (points - self.centres[:, None]).mT
        radii = torch.linalg.solve_triangular(self.roots, gaps, upper=False).square().sum(-2)
        return (peaks[:, None] - power * (radii / _FREEDOM).log1p()).logsumexp(0).exp()


def _cluster(points: Tensor, clusters: int) -> Tensor:
    """`clusters x N` memberships by k-means, from far-apart starts: islands get their own."""
    scaled = points / points.std(0, correction=0).clamp_min(1e-300)
    centres = scaled[farthest(scaled, scaled[:1], clusters)]
    for _ in range(_ROUNDS):
        nearest = torch.cdist(scaled, centres).argmin(-1)
        member = torch.nn.functional.one_hot(nearest, len(centres)).T.to(points)
        member = member[member.any(-1)]
        centres = member @ scaled / member.sum(-1, keepdim=True)
    return member
