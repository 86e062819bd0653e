"""Criteria that follow every node of a quantile set, instead of the linearised margin.

The standardised observation Z is integrated by line sampling (Koutsourelakis et al., 2004):
exactly along the direction in which it moves a design's linearised margin, and on fixed
quasi-random offsets across that direction. One observation of one output has no offset to sample.
"""

import copy
import math
from abc import abstractmethod
from functools import cached_property
from typing import Self

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.acquisition.base import LookAheadCriterion, significant
from botorch_feasible.acquisition.quantile_lines import average_steps, box_verdicts, log_step_mean
from botorch_feasible.acquisition.quantile_nodes import MovingNodes
from botorch_feasible.acquisition.sur import qLogMisclassificationSUR
from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.normal import log_cdf
from botorch_feasible.numerics.orthant import clamped_cholesky
from botorch_feasible.numerics.quadrature import log_sum, quasi_random
from botorch_feasible.numerics.tensors import no_autograd
from botorch_feasible.posterior import Margin, QuantilePosterior, SetPosterior
from botorch_feasible.posterior.paths import Paths, Unsettled
from botorch_feasible.problems import Problem

# A node is settled when it is this many standard deviations from changing side (odds of 3e-7).
_SETTLED = 5.0
# Where no observation changes a verdict the gain is 0. The linearised gain, this many nats down,
# is added so that the logarithm stays finite and still points the way.
_FALLBACK = 20.0
# Values on all the paths of all designs, and the range of the number of paths: time against noise.
_PATH_VALUES, _PATH_RANGE = 2**19, (64, 2048)
# Where a design has several lines, it has this many times fewer paths.
_FEWER_PATHS = 8
# No component of a path has less than this share of a node's variance: it would be rounding.
_ROUGHNESS = 1e-7
# The factor of a design's paths grows with the square of the number of outputs.
_MOST_OUTPUTS = 4


class QuantileCriterion(LookAheadCriterion):
    """A look-ahead criterion whose `log_gain` is only its linearised form on a `QuantileSet`.

    A subclass implements `log_line_gain`, which is used there if `exact`.
    """

    posterior: QuantilePosterior
    #: Lines over all designs, and the range of their number per design: time against noise.
    lines = 2048, (4, 256)
    most_points = 64

    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        points: Tensor | None = None,
        weights: Tensor | None = None,
        X_pending: Tensor | None = None,
        exact: bool = True,
        *,
        output: int | str | None = None,
    ) -> None:
        if not isinstance(exact, bool):
            raise TypeError(f"exact must be True or False, got {exact!r}.")
        self.exact = exact
        super().__init__(model, problem, points, weights, X_pending, output=output)

    @property
    def follows_nodes(self) -> bool:
        one = self.posterior.by_paths and not self.posterior.problem.parts
        return self.exact and one and not self.posterior.region.required

    def stand_in(self) -> Self | None:
        """The linearised form."""
        rough = copy.copy(self)
        rough.exact = False
        return rough if self.follows_nodes else None

    @cached_property
    @no_autograd
    def nodes(self) -> MovingNodes:
        # If even the least sure design is far in a tail, the nodes that decide it are too.
        reach = math.hypot(_SETTLED, float(self.margin.upper.abs().min()))
        return MovingNodes(self.posterior, self.points, self.unsettled(), reach)

    def unsettled(self) -> Unsettled:
        """The nodes to follow at `points`, before those that cannot change side are dropped."""
        nodes, count = self.posterior.nodes, len(self.points)
        index = torch.arange(len(nodes), device=self.points.device).expand(count, -1)
        means, settled = self.posterior.grid.mean(self.points), self.points.new_zeros(count)
        return Unsettled(index, nodes.weights.expand_as(index), means, settled)

    @abstractmethod
    def log_line_gain(self, rows: Tensor, loadings: Tensor, lines: Tensor) -> Tensor:
        """`n x b` logs of the gains at some of the points.

        Args:
            rows: their n indices.
            loadings: `n x b x Q x p x K` moves of their nodes per unit of Z.
            lines: `n x b x (1 + L) x Q`: a unit direction of Z, then L offsets across it.
        """

    def select(self, margin: Margin, weights: Tensor) -> Tensor:
        kept = super().select(margin, weights)
        if not self.follows_nodes:
            return kept
        # The linearised margin is blind to a node that is far in rank but hardly known.
        sd = in_chunks(Paths(self.posterior).largest_sd, self.points, cost=1024, least=32)
        return kept | significant(log_cdf(-margin.mean[:, 0].abs() / sd), weights)

    def evaluate(self, U: Tensor) -> Tensor:
        if not self.follows_nodes:
            return super().evaluate(U)
        rho = self.margin.rho(U)[:, :, 0].transpose(0, 1)
        loadings, lines = self.nodes.update(U), self._lines(rho)
        rows = torch.arange(len(rho), device=U.device)
        cost = self.line_cost() * len(U) * lines.shape[-2] // 2
        gains = in_chunks(self.log_line_gain, rows, loadings, lines, cost=cost)
        value = log_sum(gains.T + self.log_weights)
        return torch.logaddexp(value, super().evaluate(U) - _FALLBACK)

    def cost(self, q: int) -> int:
        if not self.follows_nodes:
            return super().cost(q)
        return q * len(self.points) * len(self.posterior.nodes) * len(self.posterior.outputs) ** 2

    def line_cost(self) -> int:
        """Elements that one line of one design needs."""
        return self.nodes.means[0].numel()

    def _lines(self, rho: Tensor) -> Tensor:
        """Of `N x b x Q` loadings of the margin. Each design has its own offsets."""
        count, _, dim = rho.shape
        direction = torch.nn.functional.normalize(rho + 1e-30, dim=-1, eps=0).unsqueeze(-2)
        size = 1 if dim == 1 else _share(*self.lines, count)
        normals = _normals(size * count, dim, rho.device).view(count, 1, size, dim)
        return torch.cat([direction, normals - (normals @ direction.mT) * direction], -2)

    def verdicts(self, rows: Tensor, starts: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
        """`box_verdicts` of some points, for `n x ... x p x K` starts and slopes."""
        nodes, shape = self.nodes, (len(rows), *[1] * (starts.ndim - 3), -1)
        weights, bar = nodes.weights[rows].view(shape), nodes.bar[rows].view(shape)
        return box_verdicts(starts, slopes, weights, bar, self.posterior.region, nodes.depth)

    def means_on(self, rows: Tensor, loadings: Tensor, lines: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes' future means on the lines: `n x b x L x p x K` starts, and shared slopes."""
        means = self.nodes.means[rows, None, None]
        if lines.shape[-1] == 1:
            # Z is symmetric, so the sign of the direction does not matter.
            return means, loadings
        moves = (lines @ loadings.flatten(-2)).unflatten(-1, loadings.shape[-2:])
        return means + moves[:, :, 1:], moves[:, :, :1]


class qLogQuantileSUR(QuantileCriterion, qLogMisclassificationSUR):
    """Expected drop in min(p, 1 - p) of a quantile set (Ait Abdelmalek-Lomenech et al., 2024).

    This is QSI-SUR. The probability p is the share of conditional sample paths along which a
    design is in the set. The paths are drawn once. If a path would itself have given the
    observation z, then observing Z moves it by the loadings times Z - z (Chevalier et al., 2015).
    The future p is thus a step function of Z, whose break points move smoothly with the candidate.
    """

    lines = 256, (2, 32)

    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        points: Tensor | None = None,
        weights: Tensor | None = None,
        X_pending: Tensor | None = None,
        *,
        output: int | str | None = None,
    ) -> None:
        super().__init__(model, problem, points, weights, X_pending, output=output)
        if not self.posterior.by_paths:
            raise TypeError(
                "problem must be a QuantileSet for qLogQuantileSUR, got a "
                f"{type(self.posterior.problem).__name__}. qLogMisclassificationSUR is the same "
                "criterion for the other sets, in closed form."
            )
        if self.posterior.problem.parts:
            raise ValueError(
                "qLogQuantileSUR needs one alpha for all outputs. Choose an output with output=i, "
                "or use qLogMisclassificationSUR."
            )
        if (limited := len(self.posterior.outputs)) > _MOST_OUTPUTS:
            raise ValueError(
                f"qLogQuantileSUR can afford sample paths of {_MOST_OUTPUTS} outputs, not "
                f"{limited}. Use qLogMEEM or qLogMisclassificationSUR, which need no paths."
            )

    @property
    def _count(self) -> int:
        return _share(_PATH_VALUES, _PATH_RANGE, self.nodes.means.numel())

    @cached_property
    @no_autograd
    def _factors(self) -> tuple[Tensor, Tensor]:
        """A root of each design's covariance, and its inverse, transposed."""
        covariance = self.nodes.covariance()
        sd = covariance.diagonal(0, -2, -1).sqrt()[..., None]
        # Largest components first, where quasi-random numbers are the most even.
        variances, axes = (part.flip(-1) for part in torch.linalg.eigh(covariance / sd / sd.mT))
        scales = variances.clamp_min(_ROUGHNESS).sqrt()[:, None]
        return sd * axes * scales, axes / scales / sd

    def unsettled(self) -> Unsettled:
        return Paths(self.posterior).unsettled(self.points)

    def line_cost(self) -> int:
        return self._count * super().line_cost()

    def log_line_gain(self, rows: Tensor, loadings: Tensor, lines: Tensor) -> Tensor:
        starts, slopes = self.means_on(rows, loadings, lines)
        count = max(_PATH_RANGE[0], self._count // (1 if lines.shape[-1] == 1 else _FEWER_PATHS))
        starts = starts.unsqueeze(3) + self._residuals(rows, loadings, count).unsqueeze(2)
        breaks, future = average_steps(*self.verdicts(rows, starts, slopes.unsqueeze(3)))
        # Today's p is the mean of the future one, so min(p, 1 - p) falls by the smaller of these.
        lead = 2 * future - 1
        return torch.minimum(*(log_step_mean(breaks, side.relu()) for side in (lead, -lead)))

    def _residuals(self, rows: Tensor, loadings: Tensor, count: int) -> Tensor:
        """`n x b x count x p x K` errors of the paths that the observation would leave."""
        (root, whitening), flat = (factor[rows] for factor in self._factors), loadings.flatten(-2)
        dim, size = flat.shape[-2:]
        own, shared = _normals(count, dim + size, root.device).split([dim, size], -1)
        # The correlations of Z with the normal numbers that make a path, and what is left of it.
        link = (flat.flatten(1, 2) @ whitening).view(flat.shape)
        rest = clamped_cholesky(torch.ones_like(own[0]).diag() - link @ link.mT)
        observed = shared @ link.mT + own @ rest.mT
        errors = (shared @ root.mT).unsqueeze(1) - observed @ flat
        return errors.unflatten(-1, loadings.shape[-2:])


def _share(total: int, limits: tuple[int, int], count: int) -> int:
    """The power of 2, as Sobol points need, that is near `total / count` and within the limits."""
    return min(max(2 ** round(math.log2(total / count)), limits[0]), limits[1])


def _normals(size: int, dim: int, device: torch.device) -> Tensor:
    """Fixed `size x dim` quasi-random normal numbers."""
    return torch.special.ndtri(quasi_random(1 << (size - 1).bit_length(), dim, device)[:size])
