"""Expected reduction of the variance of the set's volume."""

import copy
import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from botorch_feasible.acquisition.base import LookAheadCriterion
from botorch_feasible.acquisition.bernoulli import qLogBernoulliSUR
from botorch_feasible.numerics.devices import block_size, in_chunks
from botorch_feasible.numerics.normal import FAR, log_cdf, log_density, log_normal_mass
from botorch_feasible.numerics.orthant import clamped_cholesky, draw_inside, submatrix
from botorch_feasible.numerics.quadrature import quasi_random
from botorch_feasible.numerics.tensors import Stream

# Values of the observation when it is one number: time against accuracy, which is about 0.1%.
_SCALAR_NODES = 64
# When it is several: the least, the most, and a budget over all points. They give 1 to 3%.
_LEAST_NODES, _MOST_NODES, _BUDGET = 256, 2048, 2**18
# Enough to rank candidates.
_ROUGH_NODES = 32
# Extra variance of the nodes, so that they reach rare events. It wastes nodes in many dimensions.
_OVERDISPERSION = 5.0
# When every point's rarer verdict is less likely than this, the nodes move into the tail.
_RARE = 1e-3
# erfc is nothing beyond this, and slow where it underflows.
_CERTAIN = 20.0
# Above this many blocks, the backward pass recomputes the nodes instead of storing them.
_MOST_STORED = 16


class qLogVolumeSUR(LookAheadCriterion):
    """Expected drop in the variance of the set's volume (Chevalier et al., 2014).

    That is the variance, over the observation, of the future expected volume: the sum of
    w P(inside | observation). It is found by quadrature over the observation, at a cost that is
    linear in the number of points. With several outputs it is the expected measure variance of
    Fossum et al. (2021).
    """

    several_outputs, most_points = True, 64

    def prepare(self) -> None:
        margin = self.margin
        self._outputs = margin.least_certain(self.weights)
        count, k = self._outputs.shape
        self._size = max(min(_BUDGET / (count * k**2), _MOST_NODES), _LEAST_NODES)
        self._lower, self._upper = (
            side.gather(-1, self._outputs).clamp(-FAR, FAR).unsqueeze(-2)
            for side in (margin.lower, margin.upper)
        )
        self._correlation = None
        if margin.correlation is not None and self._outputs.shape[-1] > 1:
            self._correlation = submatrix(margin.correlation, self._outputs)
        # Each point is followed through its rarer verdict, whose probability keeps its digits.
        log_inside = log_normal_mass(self._lower, self._upper).sum(-1)
        self._sign = 1 - 2 * (log_inside > -math.log(2)).to(log_inside.dtype)
        self._in_tail = bool((log_inside.exp() * -log_inside.expm1()).max() < _RARE)

    def evaluate(self, U: Tensor) -> Tensor:
        rho = self.margin.rho(U).take_along_dim(self._outputs[None, :, :, None], -2)
        nodes, log_weights, levels = self._rule(rho.shape[-1])
        nodes, log_weights = nodes.unsqueeze(1), log_weights.unsqueeze(1)
        if self._in_tail:
            moved = nodes + self._likeliest_surprise(rho)
            log_weights = log_weights + (log_density(moved) - log_density(nodes)).sum(-1)
            nodes = moved
        cost = rho[..., 0].numel()
        recompute = rho.requires_grad and cost * len(nodes) > _MOST_STORED * block_size(U.device)

        def squares(*part: Tensor) -> Tensor:
            if not recompute:
                return self._squares(rho, *part)
            return checkpoint(
                self._squares, rho, *part, use_reentrant=False, preserve_rng_state=False
            )

        factor, log_scale = in_chunks(squares, nodes, levels, cost=cost).unbind(-1)
        log_scale = log_scale + log_weights
        largest = log_scale.detach().amax(0)
        return (factor * (log_scale - largest).exp()).sum(0).clamp_min(1e-100).log() + largest

    def cost(self, q: int) -> int:
        return self._outputs.numel() * _SCALAR_NODES * q

    def stand_in(self) -> LookAheadCriterion:
        """The closed form for one output; for several, which it ranks poorly, few nodes."""
        if self._outputs.shape[-1] == 1:
            return qLogBernoulliSUR(
                self.model, self.posterior, self.points, self.weights, self.X_pending
            )
        rough = copy.copy(self)
        rough._size = _ROUGH_NODES
        return rough

    def _rule(self, dim: int) -> tuple[Tensor, Tensor, Tensor]:
        """Nodes for the standardised observation, their log weights, and levels for Genz."""
        size = _SCALAR_NODES if dim == 1 else 2 ** round(math.log2(max(self._size, 4 * dim)))
        levels = quasi_random(size, dim + 2 * self._outputs.shape[-1], self.posterior.device)
        spread = math.sqrt(1 + _OVERDISPERSION / dim**1.5)
        normal = torch.special.ndtri(levels[:, :dim])
        nodes = spread * normal
        log_weights = (log_density(nodes) - log_density(normal) + math.log(spread)).sum(-1)
        log_weights = log_weights - math.log(size)
        # With the exact covariance, the rule is exact for the volume's linear part.
        factor = torch.linalg.cholesky_ex((nodes.T * log_weights.exp()) @ nodes).L
        nodes = torch.linalg.solve_triangular(factor, nodes.T, upper=False).T
        return nodes, log_weights, levels[:, dim:]

    def _likeliest_surprise(self, rho: Tensor) -> Tensor:
        """The `b x Q` observations that add most to the variance.

        For a point whose verdict changes h standard deviations away, that is 2 h rho / (1 + r^2),
        where it adds about w exp(-h^2 / (1 + r^2)).
        """
        lower, upper = self._lower.squeeze(-2), self._upper.squeeze(-2)
        way_in = torch.zeros_like(lower).clamp(lower, upper)
        way_out = torch.where(-lower < upper, lower, upper)
        way_out[:, 1:] = 0  # Through the least certain output.
        h = torch.where(self._sign > 0, way_in, way_out)
        pull = h / (1 + rho.square().sum(-1))
        best = (self.log_weights - (h * pull).sum(-1)).argmax(-1)
        surprises = 2 * (pull.unsqueeze(-1) * rho).sum(-2)
        return surprises.take_along_dim(best[:, None, None], 1).squeeze(1)

    def _squares(self, rho: Tensor, nodes: Tensor, levels: Tensor) -> Tensor:
        """`S x b x 2`: the squared change of the expected volume, as a factor and a log scale."""
        if rho.shape[-2] == 1 and not (self._in_tail or self.margin.region.has_band):
            return self._face_squares(rho[:, :, 0], nodes[:, 0])
        future = self._log_rarer(rho, nodes, levels) + self.log_weights[:, None]
        # Today's is estimated on the same levels, so that most of the noise cancels.
        today = self._log_rarer(torch.zeros_like(rho[:1]), torch.zeros_like(nodes[:1, :1]), levels)
        today = today + self.log_weights[:, None]
        scale = torch.maximum(future.detach().amax((0, 2)), today.amax((0, 2)))[:, None]
        change = (future - scale).clamp_min(-100).exp() - (today - scale).clamp_min(-100).exp()
        change = (self._sign * change).sum(2)
        # Two independent estimates, where there is noise, make the square unbiased.
        return torch.stack([(change[0] * change[-1]).T, 2 * scale[:, 0].T], -1)

    def _face_squares(self, rho: Tensor, nodes: Tensor) -> Tensor:
        """The same for one face with points in doubt: without logarithms, several times faster."""
        lower, upper, sign = self._lower[..., 0], self._upper[..., 0], self._sign / math.sqrt(2)
        # The rarer verdict has probability erfc(depth) / 2, and rho.Z moves that depth.
        depth, towards = -sign * torch.minimum(-lower, upper), sign * (lower + upper).sign().neg()
        precision = (1 - rho.square().sum(-1, keepdim=True)).clamp_min(1e-15).rsqrt()
        line = torch.cat([rho * towards, depth.expand_as(precision)], -1) * precision
        future = (pad(nodes, (0, 1), value=1.0) @ line.mT).clamp(-_CERTAIN, _CERTAIN).erfc()
        scale = self.log_weights.amax()
        weights = self._sign[:, 0] * (self.log_weights - scale).exp() / 2
        change = (future @ weights - depth[:, 0].erfc() @ weights).T
        return torch.stack([change.square(), 2 * scale.expand_as(change)], -1)

    def _log_rarer(self, rho: Tensor, nodes: Tensor, levels: Tensor) -> Tensor:
        """`R x b x N x S` logs of the rarer verdict's future probability; R = 1 or 2 estimates."""
        mean = (rho.flatten(1, 2) @ nodes.permute(1, 2, 0)).unflatten(1, rho.shape[1:3]).mT
        sd = (1 - rho.square().sum(-1)).clamp_min(1e-15).sqrt().unsqueeze(-2)
        lower, upper = self._lower - mean, self._upper - mean
        depth = torch.minimum(-lower, upper) / sd
        if self._correlation is not None:
            factor = clamped_cholesky(self._correlation - rho @ rho.mT)
            levels = (torch.stack(levels.chunk(2, -1))[:, None, None] + self._shifts).frac()
            inside = draw_inside(lower, upper, factor, levels.clamp(1e-9, 1 - 1e-9))[1]
        elif self.margin.region.has_band:
            inside = log_normal_mass(lower / sd, upper / sd).sum(-1)[None]
        elif depth.shape[-1] > 1:
            inside = log_cdf(depth).sum(-1)[None]
        else:
            return log_cdf(self._sign * depth.squeeze(-1))[None]
        # Where 1 - p rounds to 0, the nearest face's tail stands in for it.
        nearest = depth.amin(-1).clamp_min(1)
        tail = log_density(nearest) - nearest.log()
        outside = torch.where(inside < -1e-14, (-inside.clamp_max(-1e-14).expm1()).log(), tail)
        return torch.where(self._sign > 0, inside, outside)

    @cached_property
    def _shifts(self) -> Tensor:
        """Of the levels, for each estimate and point, so that their errors cancel in the sum."""
        count, k = self._outputs.shape
        return Stream(self.posterior.device, 0).uniform(2, 1, count, 1, k)
