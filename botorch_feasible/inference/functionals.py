"""Weighted sums of one process over points, and the kriging update of such sums.

N designs each have one sum per channel. Its posterior covariance with anything else is the
prior's, less the product of the two whitened covariances with the observations.
"""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from botorch_feasible.inference.process import Process
from botorch_feasible.numerics.devices import in_chunks


class Functionals(ABC):
    """`N x g` sums of a process with g channels.

    Attributes:
        correlation: `N x g x n`, the sums' prior correlations with the observations.
    """

    process: Process
    correlation: Tensor
    _rows: tuple[str, ...]

    @abstractmethod
    def prior_mean(self) -> Tensor:
        """`N x g`."""

    @abstractmethod
    def prior_within(self) -> Tensor:
        """`N x g x g` correlations among each design's own sums."""

    @abstractmethod
    def prior_with(self, features: Tensor) -> Tensor:
        """`N x g x b` correlations with `b x F` features."""

    @abstractmethod
    def prior_between(self) -> Tensor:
        """`(N g) x (N g)` correlations among all the sums."""

    def size(self) -> Tensor | float:
        """The `N x g` squared norms of the coefficients, by which rounding errors scale."""
        return 1.0

    @cached_property
    def whitened(self) -> Tensor:
        return self.process.whiten(self.correlation)

    def mean(self) -> Tensor:
        return self.prior_mean() + self.correlation @ self.process.weights

    def covariance(self) -> Tensor:
        """`N x g x g`, among each design's own sums."""
        seen = (self.whitened[:, :, None] * self.whitened[:, None]).sum(-1)
        return self.process.prior.scale * self.prior_within() - seen

    def joint_covariance(self) -> Tensor:
        """`N x g x N x g`, among all the sums."""
        rows = self.whitened.flatten(0, 1)
        covariance = self.process.prior.scale * self.prior_between() - rows @ rows.T
        return covariance.view(*self.whitened.shape[:2], *self.whitened.shape[:2])

    def loadings(self, inputs: Tensor) -> Tensor:
        """`b x (q g) x N x g`: observing `b x q x D` inputs moves the means by these times Z."""
        process, (count, channels, _) = self.process, self.whitened.shape
        features = process.prior.features(inputs)
        whitened, inverse_root = process.innovation(features)
        prior = self.prior_with(features.flatten(0, 1)).flatten(0, 1) * process.prior.scale
        cross = torch.addmm(
            prior.T, whitened.flatten(0, 1), self.whitened.flatten(0, 1).T, alpha=-1
        )
        cross = cross.view(*features.shape[:2], -1)
        solved = inverse_root * cross if features.shape[1] == 1 else inverse_root @ cross
        return solved.unflatten(-1, (count, channels))

    def awaiting(self, inputs: Tensor) -> tuple[Self, Tensor]:
        """The sums whose `loadings` are what `m x D` inputs leave, and those inputs' own."""
        other, features = copy.copy(self), self.process.prior.features(inputs)
        other.process = self.process.awaiting(features)
        whitened, root = other.process.factor[-len(features) :].tensor_split([-len(features)], 1)
        cross = self.prior_with(features) * self.process.prior.scale - self.whitened @ whitened.T
        solved = torch.linalg.solve_triangular(root, cross.flatten(0, 1).T, upper=False)
        other.whitened = torch.cat([self.whitened, solved.T.view_as(cross)], dim=-1)
        return other, solved.unflatten(1, cross.shape[:2])[None]

    def __getitem__(self, index: Tensor) -> Self:
        """The sums of some designs."""
        other = copy.copy(self)
        for name in ("correlation", "whitened", *self._rows):
            setattr(other, name, getattr(self, name)[index])
        return other


class PointSums(Functionals):
    """Sums over `N x K x D` inputs with `N x K x g` coefficients: any kernel, any layout.

    Without coefficients, K is 1 and the sums are the process's values.
    """

    def __init__(self, process: Process, inputs: Tensor, coefficients: Tensor | None) -> None:
        self.process, self._features = process, process.prior.features(inputs)
        self._rows = ("_features",)
        self._matrix = None
        if coefficients is not None:
            spread = coefficients.expand(len(inputs), -1, process.prior.channels).diag_embed()
            self._matrix = spread.flatten(1, 2).mT
            self._rows += ("_matrix",)
        self.correlation = self.prior_with(process.features)

    def size(self) -> Tensor | float:
        return 1.0 if self._matrix is None else self._matrix.square().sum(-1)

    def prior_mean(self) -> Tensor:
        mean = self.process.prior.mean(self._features)
        return mean if self._matrix is None else (self._matrix @ mean[..., None])[..., 0]

    def prior_within(self) -> Tensor:
        prior, size = self.process.prior, self._features.shape[1]
        if self._matrix is None:
            if size == 1:
                return prior.diagonal(self._features)[..., None]
            return prior.correlation(self._features, self._features)
        return in_chunks(
            lambda features, matrix: matrix @ prior.correlation(features, features) @ matrix.mT,
            self._features,
            self._matrix,
            cost=size**2,
        )

    def prior_with(self, features: Tensor) -> Tensor:
        table = self.process.prior.table
        if self._matrix is None:
            return table(self._features, features)
        return in_chunks(
            lambda own, matrix: matrix @ table(own, features),
            self._features,
            self._matrix,
            cost=self._features.shape[1] * len(features),
        )

    def prior_between(self) -> Tensor:
        if self._matrix is None:
            return self.prior_with(self._features.flatten(0, 1)).flatten(0, 1)
        return torch.cat(
            [
                self.prior_with(features).flatten(0, 1) @ matrix.T
                for features, matrix in zip(self._features, self._matrix, strict=True)
            ],
            dim=1,
        )


class NodeSums:
    """The uncertain block's side of sums over nodes, for a kernel that splits at `start`.

    Args:
        features: `M x F`, of all the nodes.
        observed: `M x n`, their correlations with the observations.
        index, coefficients: `R x K` nodes and their weights; R is 1 if all designs share them.
    """

    def __init__(
        self,
        process: Process,
        start: int,
        features: Tensor,
        observed: Tensor,
        index: Tensor,
        coefficients: Tensor,
    ) -> None:
        self.process, self.start, self.features = process, start, features
        self.index, self.coefficients = index, coefficients
        self.observed = self.sum(observed)

    def sum(self, table: Tensor) -> Tensor:
        """`R x b`, from the `M x b` values of something at the nodes."""
        return embedding_bag(self.index, table, per_sample_weights=self.coefficients, mode="sum")

    def correlation(self, features: Tensor) -> Tensor:
        """`R x b`, with `b x F` features of the uncertain block."""
        return self.sum(self.process.prior.table(self.features, features, self.start))

    @cached_property
    def within(self) -> Tensor:
        """The R prior variances of this block's factor."""
        prior, own = self.process.prior, self.features[self.index]
        if len(own) == 1:
            table = prior.table(own[0], own[0], self.start)[None]
        else:
            table = prior.correlation(own, own, self.start)
        return ((table @ self.coefficients[..., None])[..., 0] * self.coefficients).sum(-1)

    def __getitem__(self, rows: Tensor) -> NodeSums:
        other = copy.copy(self)
        if len(self.index) > 1:
            for name in ("index", "coefficients", "observed", "within"):
                setattr(other, name, getattr(self, name)[rows])
        return other


class SplitSums(Functionals):
    """Sums over nodes at `N x d` designs, where the kernel is a product of the two blocks."""

    _rows = ("_features", "_sums")

    def __init__(self, designs: Tensor, sums: NodeSums) -> None:
        self.process, self._sums = sums.process, sums
        self._features = self.process.prior.features(designs)
        self.correlation = (self._design_factor(self.process.features) * sums.observed)[:, None]

    def _design_factor(self, features: Tensor) -> Tensor:
        return self.process.prior.table(self._features, features[:, : self._sums.start])

    def size(self) -> Tensor:
        return self._sums.coefficients.square().sum(-1, keepdim=True)

    def prior_mean(self) -> Tensor:
        total = self._sums.coefficients.sum(-1, keepdim=True)
        return self.process.prior.mean(self._features)[:, None] * total

    def prior_within(self) -> Tensor:
        return (self.process.prior.diagonal(self._features) * self._sums.within)[:, None, None]

    def prior_with(self, features: Tensor) -> Tensor:
        uncertain = self._sums.correlation(features[:, self._sums.start :])
        return (self._design_factor(features) * uncertain)[:, None]

    def prior_between(self) -> Tensor:
        uncertain = self._sums.sum(self._sums.correlation(self._sums.features).T.contiguous())
        return self._design_factor(self._features) * uncertain
