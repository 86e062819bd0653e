"""The posterior of a mean set.

The margin is the weighted average of the model over the nodes, which is exactly Gaussian. The mean
of an output of two values is a chance, so its limit is one on a quantile of its latent values.
"""

import math

import torch
from scipy.special import ndtri
from torch import Tensor

from botorch_feasible.inference.process import mix
from botorch_feasible.inference.scale import IDENTITY
from botorch_feasible.inference.stock import UnsupportedModelError
from botorch_feasible.numerics.devices import in_chunks
from botorch_feasible.numerics.tensors import Stream
from botorch_feasible.posterior.grid import Grid, Sums
from botorch_feasible.posterior.integration import DOUBT
from botorch_feasible.posterior.margin import Margin
from botorch_feasible.posterior.nodal import NodalPosterior, shift
from botorch_feasible.posterior.quantile import QuantilePosterior
from botorch_feasible.problems import MeanSet, Nodes, Problem, below

# The variance of an average is taken over at most so many nodes, since it costs their square.
_FLUCTUATING = 1024, 128
# And over so many in a walk on the general path, where it is computed for every design anew.
_ROUGH = 8
# On the general path: the averages that are drawn jointly, and the nodes that correlate them.
_SUMMED_DESIGNS, _AVERAGED = 256, 12
# The nodes of a mean resolve no smaller chance.
_LEAST_CHANCE = 1e-4


class MeanPosterior(NodalPosterior):
    @staticmethod
    def serves(problem: Problem) -> bool:
        return isinstance(problem, MeanSet)

    def _use(self, nodes: Nodes, earlier: Grid | None = None) -> None:
        if any(scale != IDENTITY and not scale.two_valued for scale in self.kriging.scales):
            raise UnsupportedModelError(
                "The model cannot serve a MeanSet, which needs the mean in the outputs' own units: "
                "it has an outcome transform such as Log, or was fitted for another kind of set."
            )
        super()._use(nodes, earlier)
        size = _FLUCTUATING[0] if self.separable or nodes.exact else _FLUCTUATING[1]
        self._averaged = self.kriging.select(range(len(self.outputs)))
        self._whole = self._average(nodes)
        self._fluctuating = self._whole if len(nodes) <= size else self._average(nodes, size)
        self._rough = self._fluctuating if self.separable else self._average(nodes, _ROUGH)
        # They are counted from the end, where outputs and processes agree even if some are mixed.
        scales = enumerate(self.kriging.scales, -self.kriging.n_outputs)
        self._chances = {j: self._chance(j) for j, scale in scales if scale.two_valued}

    def _chance(self, j: int) -> QuantilePosterior:
        """Of the designs at which an output takes its larger value no more often than its limit."""
        scale, (low, high) = self.kriging.scales[j], self.stated[j]
        # A chance that equals a lower limit meets it.
        limit = high if high < scale.ceiling else low - 1e-6 * scale.step
        alpha = min(max((limit - scale.floor) / scale.step, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        problem = self.problem.with_feasible(below(scale.floor + scale.step / 2)).with_alpha(alpha)
        own = self.kriging.select([j % self.kriging.n_outputs])
        quantile = QuantilePosterior(own, problem, self.seed)
        return quantile.on(problem.uncertainty.nodes(len(self.nodes), self.device))

    def _average(self, nodes: Nodes, size: int | None = None) -> Sums:
        """Over the first so many nodes."""
        nodes = nodes.take(slice(size))
        index = torch.arange(len(nodes), device=self.device)[None]
        channels = sum(process.prior.channels for process in self._averaged.processes)
        weights = nodes.weights[None, :, None].expand(-1, -1, channels)
        return Grid.of(self._averaged, self.uncertainty, nodes).sums(index, weights)

    def _means(self, designs: Tensor, excesses: dict[int, Tensor]) -> Tensor:
        """`N x p` averages, or quantiles that pass the middle of two values by `excesses`."""

        def average(part: Tensor) -> Tensor:
            return mix(torch.cat([s.mean() for s in self._whole(part)], -1), self._averaged.mixing)

        cost = self.kriging.count if self.separable else len(self.nodes) * self.kriging.width
        averages = in_chunks(average, designs, cost=cost).unbind(-1)
        columns = dict(enumerate(averages, -self.kriging.n_outputs))
        for j, excess in excesses.items():
            scale = self.kriging.scales[j]
            quantile = excess + scale.floor + scale.step / 2
            # The limit has moved by `shift` for a random outcome, whose noise adds in quadrature.
            if shift := scale.blur * float(ndtri(self._chances[j].alpha)):
                gap = (quantile - columns[j]).abs()
                quantile = (
                    quantile + shift - math.copysign(1, shift) * ((gap**2 + shift**2).sqrt() - gap)
                )
            columns[j] = quantile
        return torch.stack(list(columns.values()), dim=-1)

    def deciding_outputs(self, designs: Tensor) -> Tensor:
        excesses = {j: chance.value(designs) for j, chance in self._chances.items()}
        return self._means(designs, excesses)

    def margin(self, designs: Tensor) -> Margin:
        return self._margin(designs, self._fluctuating)

    def _margin(self, designs: Tensor, sums: Sums) -> Margin:
        parts, mean = dict(enumerate(sums(designs), -len(self.kriging.processes))), None
        own = {j: chance.margin(designs) for j, chance in self._chances.items()}
        if own or sums is not self._whole:
            mean = self._means(designs, {j: margin.mean[:, 0] for j, margin in own.items()})
        parts |= {j: margin.parts[0] for j, margin in own.items()}
        return Margin(list(parts.values()), self.kriging.mixing, self.region, mean)

    def draw_deciding(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        if not self._chances:
            return super().draw_deciding(designs, count, stream)
        each = [chance.draw_deciding(designs, count, stream) for chance in self._chances.values()]
        whose = stream.integers(len(each), 1, len(each[0]), 1)
        return torch.stack(each).take_along_dim(whose, 0)[0]

    def extrapolated(self, pilots: Tensor, seen: Tensor) -> float:
        # Far from the calls a process sinks back to its mean; a straight line is the other guess.
        values, weights, count = (
            self.nodes.values,
            self.nodes.weights,
            seen.shape[1] - self.space.dim,
        )
        if self.nodes.exact or count == 0:
            return 0.0
        (low, high), edge = seen[:, -count:].aminmax(dim=0), values.clone()
        edge[:, -count:] = values[:, -count:].clamp(low, high)
        reach = ((values - edge)[:, -count:].abs() * 4 / (high - low).clamp_min(1e-300)).amax(-1)
        inner = (edge - (values - edge) / reach[:, None])[reach > 0]
        weights = torch.cat([weights * (1 + reach), -(weights * reach)[reach > 0]])
        straight = self.on(Nodes(torch.cat([edge, inner]), weights))
        return shift(self.value(pilots), straight.value(pilots))

    def quick_interval(self, designs: Tensor) -> Tensor:
        return self._ends(self._margin(designs, self._rough), DOUBT)

    @property
    def capacity(self) -> int:
        return super().capacity if self.separable else min(super().capacity, _SUMMED_DESIGNS)

    def falls(self, designs: Tensor, count: int, stream: Stream) -> Tensor:
        margin = drawn = self.margin(designs)
        if not self.separable:
            drawn = self.on(self.nodes.take(slice(_AVERAGED))).margin(designs)
        return margin.depth() - margin.depth(drawn.draw(count, stream))
