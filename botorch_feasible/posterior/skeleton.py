"""A process's mean on designs x nodes, from its values at few of either.

Tolerances are small, so the table has a low rank: a design's means at a few nodes, the *anchors*,
give those at all the others. How the anchors' means differ from the first one's is in turn a smooth
function of the design, which the process's own kernel interpolates. A design then costs about three
kernel rows, however many nodes there are. Each step is checked on points that it has not seen, and
is computed in full if it fails, as with a rough kernel.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from botorch_feasible.inference.kernels.standard import RBF
from botorch_feasible.inference.process import Process
from botorch_feasible.numerics.cross import cross_pivots
from botorch_feasible.numerics.devices import CPU, in_chunks
from botorch_feasible.numerics.linalg import jittered_cholesky, solved
from botorch_feasible.numerics.tensors import Stream, no_autograd
from botorch_feasible.problems.scenarios import remoteness
from botorch_feasible.problems.uncertainty import Uncertainty

Table = Callable[[Tensor, Tensor], Tensor]

# The designs that check, and the numbers of those that choose anchors and that interpolate.
_CHECKING, _CHOOSING, _CENTRES = 48, (48, 96, 192), (32, 64, 128, 256, 512)
# The nodes among which anchors are chosen, and those on which another set of nodes is checked.
_SAMPLED, _SPOT_CHECKS = 384, 72
# Length scales tried between the sampled nodes, in their radii. A long one rounds more.
_LENGTHS = (6.0, 12.0, 3.0)
# Errors, as shares of the mean's standard deviation over the nodes: that at which anchors are
# enough, that at which centres are, and the most in all. The nodes' own is about a hundredth.
_AIMED, _INTERPOLATED, _ACCEPTED = 1e-4, 5e-4, 2e-3
# With more than this share of the sampled nodes as anchors, too little would be saved.
_ANCHORED = 1 / 3


class Skeleton:
    """For nodes like these `M x m` values. Its tables have a row for each design and channel.

    Args:
        called: the inputs of the calls, near which a mean has its finest detail.

    Attributes:
        holds: whether anchors were found.
    """

    @no_autograd
    def __init__(
        self, process: Process, uncertainty: Uncertainty, values: Tensor, called: Tensor
    ) -> None:
        self._process, self._uncertainty = process, uncertainty
        self._sampled = values[_sample(values, _SAMPLED)]
        self._checks, self._designs = _designs(uncertainty, self._sampled, called)
        self._expected = self._differences(self._checks, self._sampled)
        spread = self._expected.std(-1, correction=0, keepdim=True)
        # Where the mean is nearly flat, its own spread would be rounding.
        self._spread = spread.maximum(spread.median() / 10).clamp_min(process.floor.sqrt())
        self._interpolant: Callable[[Tensor], Tensor] | None = None
        table = self._expected[:0]
        for count in _CHOOSING:
            more = self._designs[len(table) // process.prior.channels : count]
            table = torch.cat([table, self._differences(more, self._sampled)])
            self.holds = self._anchor(table)
            if len(self._rows) <= 3 * len(table) // 4 and self._error < _INTERPOLATED:
                break
        self._anchors = self._sampled[self._columns]
        if self.holds:
            self._interpolant = self._interpolated(table[:, self._columns])

    def _anchor(self, table: Tensor) -> bool:
        spread = table.std(-1, correction=0, keepdim=True).maximum(self._spread.min())
        most = max(1, int(_ANCHORED * len(self._sampled)))
        self._rows, self._columns = cross_pivots(table / spread, _AIMED, most)
        self._pivots = table[self._rows][:, self._columns]
        self._matrix = self._solved(table[self._rows])
        self._known = self._expected[:, self._columns]
        self._error = self._miss(self._known @ self._matrix, self._expected)
        return self._error <= _ACCEPTED

    def _solved(self, basis: Tensor) -> Tensor:
        # A flat mean has no pivot, and needs none.
        return torch.linalg.solve_ex(self._pivots, basis)[0].nan_to_num(0.0, 0.0, 0.0)

    def _miss(self, found: Tensor, expected: Tensor) -> float:
        return float(((found - expected) / self._spread).square().mean(-1).max().sqrt())

    def _interpolated(self, known: Tensor) -> Callable[[Tensor], Tensor] | None:
        """From features at the first node to the anchors' differences, on the fewest centres."""
        prior, first = self._process.prior, self._sampled[:1]
        checks = self._features(self._checks, first)[:, 0]
        for count in _CENTRES:
            if count >= len(self._anchors) * len(self._process.features):
                break
            if len(more := self._designs[len(known) // prior.channels : count]):
                known = torch.cat([known, self._differences(more, self._anchors)])
            centres = self._features(self._designs[:count], first)[:, 0]
            interpolant = _interpolant(prior.table, centres, known[: len(centres)])
            found, wanted = interpolant(checks) @ self._matrix, self._known @ self._matrix
            if self._miss(found, wanted) <= _INTERPOLATED:
                return interpolant
        return None

    @no_autograd
    def matrix(self, values: Tensor, thorough: bool) -> Tensor | None:
        """`K x M`, from the anchors' differences to those at such nodes; None if it fails a check.

        Args:
            thorough: computes the pivots' rows at every node, if interpolating them fails.
        """
        if not self.holds:
            return None
        if torch.equal(values, self._sampled):
            return self._matrix
        spots = len(values) - 1 - _sample(values.flip(0), _SPOT_CHECKS)
        expected, sd = self._differences(self._checks, values[spots]), self._sampled.std(0)
        centres, points = ((v - values[0]) / sd.clamp_min(1e-300) for v in (self._sampled, values))
        for length in _LENGTHS:
            theta = torch.full_like(sd, -math.log(length * math.sqrt(len(sd))))
            interpolant = _interpolant(partial(RBF((len(sd),)), theta), centres, self._matrix.T)
            if self._miss(self._known @ interpolant(points[spots]).T, expected) <= _ACCEPTED:
                return interpolant(points).T.contiguous()
        if not thorough:
            return None
        channels = self._process.prior.channels
        whole = self._differences(self._designs[self._rows // channels], values)
        own = torch.arange(0, len(whole), channels, device=whole.device) + self._rows % channels
        return self._solved(whole[own])

    def mean(self, designs: Tensor, matrix: Tensor) -> Tensor:
        """`channels x N x M` means at the nodes of a `matrix`."""
        features = self._features(designs, self._sampled[:1])[:, 0]
        level = self._process.mean(features)[:, None]
        if self._interpolant is None:
            differences = self._means(designs, self._anchors) - level
        else:
            differences = self._interpolant(features)
        table = torch.addmm(level, differences, matrix)
        return table.unflatten(0, (-1, self._process.prior.channels)).transpose(0, 1)

    def _features(self, designs: Tensor, values: Tensor) -> Tensor:
        features = self._process.prior.features(self._uncertainty.combine(designs[:, None], values))
        return features.unflatten(1, (len(values), -1)).transpose(1, 2).flatten(0, 1)

    def _means(self, designs: Tensor, values: Tensor) -> Tensor:
        return in_chunks(
            lambda part: self._process.mean(self._features(part, values)),
            designs,
            cost=len(values) * designs.shape[1],
        )

    def _differences(self, designs: Tensor, values: Tensor) -> Tensor:
        """From the mean at the first node."""
        means = self._means(designs, torch.cat([self._sampled[:1], values]))
        return means[:, 1:] - means[:, :1]


def _sample(values: Tensor, size: int) -> Tensor:
    """The first nodes, which are spread evenly, and the outermost, so that none lies beyond."""
    radius = remoteness(values)
    radius[: 2 * size // 3] = torch.inf
    return radius.topk(min(size, len(radius)))[1].sort()[0]


def _designs(uncertainty: Uncertainty, values: Tensor, called: Tensor) -> tuple[Tensor, Tensor]:
    """Designs to check on, and to build on: spread, or such that a node takes them to a call."""
    space, stream = uncertainty.space.to(values.device), Stream(CPU, 0)
    count = _CENTRES[-1] + _CHECKING
    spread = space.from_unit(stream.sobol(count, space.dim).to(values))
    made = called[stream.integers(len(called), count).to(called.device), : space.dim]
    drawn = values[stream.integers(len(values), count).to(values.device)]
    near = (2 * made - uncertainty.combine(made, drawn)[:, : space.dim]).clamp(*space.bounds)
    # Half of the checks are near calls, and a quarter of the others.
    half, quarter = _CHECKING // 2, _CENTRES[-1] // 4
    others = torch.cat([spread[: 3 * quarter].unflatten(0, (-1, 3)), near[:quarter, None]], dim=1)
    return torch.cat([near[-half:], spread[-half:]]), others.flatten(0, 1)


def _interpolant(kernel: Table, centres: Tensor, values: Tensor) -> Callable[[Tensor], Tensor]:
    """From `N x F` points to `N x K` values, given those at the `centres`."""
    gram = kernel(centres, centres)
    factor = jittered_cholesky(gram, 5e-16 * len(gram) * gram.diagonal())
    return partial(_combined, kernel, centres, solved(factor, values))


def _combined(kernel: Table, centres: Tensor, weights: Tensor, points: Tensor) -> Tensor:
    return in_chunks(lambda part: kernel(part, centres) @ weights, points, cost=len(centres))
