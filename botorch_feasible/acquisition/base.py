"""What all criteria share: shapes, precision, pending points and bounded memory."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from botorch.acquisition import AcquisitionFunction
from botorch.models.model import Model
from torch import Tensor
from torch.nn.functional import pad

from botorch_feasible.numerics.devices import block_size, in_chunks
from botorch_feasible.numerics.optimize import with_gradient
from botorch_feasible.numerics.quadrature import log_sum, with_slope
from botorch_feasible.numerics.tensors import Stream, as_float64, no_autograd
from botorch_feasible.posterior import Margin, SetPosterior
from botorch_feasible.posterior.integration import thinned
from botorch_feasible.posterior.margin import NearestFace
from botorch_feasible.posterior.moving import moved
from botorch_feasible.problems import Problem
from botorch_feasible.problems.immutable import bare_copy

# Points that together hold less than this share of the uncertainty are dropped: time against bias.
_NEGLIGIBLE = 1e-7
# r^2 stays in this range, where every gain and its derivative are finite.
_EXPLAINED_RANGE = (1e-60, 1 - 1e-15)
# A chunk may grow this many times to hold as many candidates, which then share one pass over the
# points' cached factor.
_LEAST_CHUNK = 16
# Independent outputs beyond this many do not make a chunk smaller: time against memory.
_COUNTED_OUTPUTS = 4
_OF_A_MODULE = frozenset(vars(torch.nn.Module()))


class Criterion(AcquisitionFunction):
    """An acquisition function on a model's posterior of a problem's set.

    A subclass implements `evaluate`, which sees one flat float64 chunk of candidates at a time.

    Attributes:
        posterior: of the set to learn.
    """

    _log = True
    #: Whether it is defined, and computed here, for a margin of several outputs.
    several_outputs: ClassVar[bool] = False
    X_pending: Tensor | None  # type: ignore[assignment]

    def __init__(
        self,
        model: Model,
        problem: Problem | SetPosterior,
        X_pending: Tensor | None = None,
        *,
        output: int | str | None = None,
    ) -> None:
        given = problem if isinstance(problem, SetPosterior) else SetPosterior.of(model, problem)
        self.posterior = given.only(output)
        super().__init__(model)
        self.width = given.problem.input_space.dim
        self.register_buffer("X_pending", None)
        self.set_X_pending(X_pending)

    def prepare(self) -> None:
        """Computes what does not depend on the candidates; called once."""

    @abstractmethod
    def evaluate(self, U: Tensor) -> Tensor:
        """The `b` values of `b x q x D` model inputs, among which the pending points come last."""

    def cost(self, q: int) -> int:
        """Elements in the largest intermediate tensor that one batch of `q` points needs."""
        return q * self.width

    def stand_in(self) -> Criterion | None:
        """A rough, much cheaper criterion by which to shortlist candidates, if this one is slow."""
        return None

    @property
    def n_pending(self) -> int:
        return 0 if self.X_pending is None else len(self.X_pending)

    def set_X_pending(self, X_pending: Tensor | None = None) -> None:
        """Sets the `m x D` inputs that are being simulated, and so need no second call."""
        if X_pending is not None:
            points = self.posterior.problem.check_inputs(
                X_pending, "X_pending", self.posterior.device
            )
            X_pending = points.detach().reshape(-1, self.width).clone() if points.numel() else None
        self.X_pending = X_pending

    def forward(self, X: Tensor) -> Tensor:
        """The `batch` values of `batch x q x D` candidates, with their precision and device."""
        if X.ndim < 2 or X.shape[-1] != self.width or X.shape[-2] == 0:
            raise ValueError(f"X must have shape batch x q x {self.width}, got {tuple(X.shape)}.")
        if torch.is_inference_mode_enabled():
            # What the first call caches must serve later calls that need gradients.
            with torch.inference_mode(False), torch.no_grad():
                return self.forward(X)
        shape = X.shape[:-2] or (1,)
        if X.numel() == 0:
            return X.new_zeros(shape)
        U = X.reshape(-1, *X.shape[-2:]).to(self.posterior.device, torch.float64)
        if self.X_pending is not None:
            U = torch.cat([U, self.X_pending.expand(len(U), -1, -1)], -2)
        cost = self.cost(U.shape[-2])
        least = int(max(1, min(_LEAST_CHUNK, _LEAST_CHUNK * block_size(U.device) / cost)))

        def values_of(part: Tensor) -> Tensor:
            return self.evaluate(U) if part is U else _without_graph(self.evaluate, part)

        values = in_chunks(values_of, U, cost=cost, least=least)
        dtype = X.dtype if X.is_floating_point() else torch.float64
        # The floor leaves room for a gradient, and for the squares that BoTorch's starts take.
        return (
            values.clamp_min(-(torch.finfo(dtype).max ** 0.45)).to(X.device, dtype).reshape(shape)
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`to` takes the posterior along, which stays in float64."""
        if (device := fn(self.posterior.space.bounds).device) != self.posterior.device:
            own = {name: part for name, part in vars(self).items() if name not in _OF_A_MODULE}
            vars(self).update(moved(own, device))
        return super()._apply(fn, recurse)

    def readable(self, margin: Margin) -> Margin:
        """A crash is one more output; a criterion that cannot take it gets the nearest face."""
        if margin.mean.shape[-1] == 1 or (self.several_outputs and not margin.region.required):
            return margin
        # An objective may be one more component.
        scales = pad(self.posterior.faces.scales, (0, 1), value=1.0)[: margin.mean.shape[-1]]
        return NearestFace(margin, scales / scales[0])

    def _check_outputs(self) -> None:
        count = 1 if self.posterior.by_paths else len(self.posterior.outputs)
        if count > 1 and not self.several_outputs:
            raise ValueError(
                f"{type(self).__name__} is built on the law of one output, and the problem has "
                f"{count}. Choose one with output=i, or use qLogBernoulliSUR, qLogVolumeSUR or "
                "LogVectorExpectedFeasibility, which treat all outputs jointly."
            )


class LookAheadCriterion(Criterion):
    """Log of the expected reduction of a weighted sum, over designs, of a measure of uncertainty.

    A subclass implements `log_gain`, or `evaluate` if it is no sum of gains.

    Args:
        model: A fitted Gaussian process on the problem's inputs.
        problem: The set to learn, or this model's posterior of it.
        points: `N x d` designs to sum over. By default they are drawn where the set is uncertain,
            and weighted by the share of the design box that each stands for.
        weights: `N` weights of the given points, 1 / N by default.
        X_pending: `m x D` inputs that will be observed together with the candidates.
        output: Learn the set of this output's limits alone.
    """

    #: Whether the points must cover the whole box, not only the designs whose verdict is in doubt.
    whole_box: ClassVar[bool] = False
    #: The most designs to sum over in a study, if it has a stand-in: time against noise.
    most_points: ClassVar[int | None] = None
    _awaited: tuple[Margin, Tensor, Margin] | None = None

    @no_autograd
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
        super().__init__(model, problem, X_pending, output=output)
        self.points, self.weights = self._weighted_points(points, weights)
        shared = points is None and not self.whole_box
        self._check_outputs()
        margin = self.posterior.points_margin if shared else self.posterior.margin(self.points)
        self.margin = self.readable(margin)
        self.keep(self.select(self.margin, self.weights))
        self.prepare()
        self._awaiting()

    def set_X_pending(self, X_pending: Tensor | None = None) -> None:
        super().set_X_pending(X_pending)
        if hasattr(self, "margin"):
            self._awaiting()  # now, since it waits for the host

    def log_gain(self, margin: Margin, explained: Tensor) -> Tensor:
        """`b x N x 1` logs of the expected reduction at each point, from `b x N x 1` shares r^2."""
        raise NotImplementedError(f"{type(self).__name__} must implement log_gain or evaluate.")

    def select(self, margin: Margin, weights: Tensor) -> Tensor:
        """Which of the points can add to the value, as `N` booleans; called once."""
        if self.whole_box:
            return weights > 0
        inside, outside = margin.log_probability()
        return significant(inside + outside, weights)

    def keep(self, mask: Tensor) -> None:
        """Drops the points where `mask` is False."""
        kept = mask.nonzero().squeeze(-1)
        self.points, self.weights = self.points[kept], self.weights[kept]
        self.margin, self.log_weights = self.margin[kept], self.weights.log()

    def thinned(self, stream: Stream, size: int | None = None) -> Self:
        """The same on `size` points, drawn by their doubt; by default, on `most_points`."""
        size = size or self.most_points
        if size is None:
            return self
        other, index = bare_copy(self), torch.arange(len(self.points), device=stream.device)
        log_doubt = sum(self.margin.log_probability())
        kept, other.weights = thinned(index, self.weights, size, stream, log_doubt)
        other.points, other.margin = self.points[kept], self.margin[kept]
        other.log_weights = other.weights.log()
        other.prepare()
        return other

    def explained(self, U: Tensor) -> Tensor:
        """`b x N x k` shares r^2 of the margin's variance that observing `U` would remove."""
        own = U[:, : U.shape[1] - self.n_pending]
        return self._awaiting().explained(own).clamp(*_EXPLAINED_RANGE)

    @no_autograd
    def _awaiting(self) -> Margin:
        """The margin, given the pending points. If they have only grown, the new ones are added."""
        if (pending := self.X_pending) is None:
            return self.margin
        today, seen, margin = self._awaited or (None, pending[:0], self.margin)
        if today is not self.margin or not (seen is pending or seen.equal(pending[: len(seen)])):
            seen, margin = pending[:0], self.margin
        if len(seen) < len(pending):
            margin = margin.awaiting(pending[len(seen) :])
        self._awaited = self.margin, pending, margin
        return margin

    def evaluate(self, U: Tensor) -> Tensor:
        def total(explained: Tensor) -> Tensor:
            return log_sum(self.log_gain(self.margin, explained).squeeze(-1) + self.log_weights)

        return in_chunks(total, self.explained(U), cost=self.margin.mean.numel())

    def cost(self, q: int) -> int:
        count, k = self.margin.mean.shape
        # Independent outputs are updated in turn. Chunks that shrank with their number would make
        # the time quadratic in it.
        outputs = min(k, _COUNTED_OUTPUTS) if self.margin.correlation is None else k
        return (q - self.n_pending) * count * outputs

    def _weighted_points(self, points: Any, weights: Any) -> tuple[Tensor, Tensor]:
        device, dim = self.posterior.device, self.posterior.problem.dim
        if points is None:
            if weights is not None:
                raise ValueError("weights were given without the points that they belong to.")
            given, found = self.posterior, self.posterior.points
            if self.whole_box:
                return found.whole_box(given, given.stream(0, 1))
            return found.designs, found.weights
        points = self.posterior.problem.check_designs(points, "points", device).detach()
        if points.ndim != 2 or len(points) == 0:
            raise ValueError(f"points must have shape N x {dim}, got {tuple(points.shape)}.")
        if weights is None:
            return points, points.new_full((len(points),), 1 / len(points))
        weights = as_float64(weights, "weights", device).detach()
        if weights.shape != (len(points),):
            raise ValueError(
                f"weights must have shape ({len(points)},), one per point, "
                f"got {tuple(weights.shape)}."
            )
        if not (weights.isfinite().all() and weights.min() >= 0 and weights.max() > 0):
            raise ValueError("weights must be finite, non-negative and not all zero.")
        return points, weights


def significant(log_doubt: Tensor, weights: Tensor) -> Tensor:
    """Which points to keep, given the log of a probability that bounds each one's gain.

    A weakly informed point gains about the square of that probability, so the bar is set by the
    squares. This keeps the logarithm right when every point is far in a tail.
    """
    return (weights.log() + log_doubt >= negligible(log_doubt, weights)) & (weights > 0)


def negligible(log_doubt: Tensor, weights: Tensor) -> Tensor:
    """The log of the weighted gain under which one of these points adds nothing."""
    return (weights.log() + 2 * log_doubt).logsumexp(0) + math.log(_NEGLIGIBLE / len(weights))


def _without_graph(evaluate: Callable[[Tensor], Tensor], U: Tensor) -> Tensor:
    """`evaluate(U)`, differentiated at once so that its intermediates can be freed."""
    if not (U.requires_grad and torch.is_grad_enabled()):
        return evaluate(U).detach()
    values, slope = with_gradient(evaluate, U)
    return values + with_slope(U.new_zeros(()), U, slope).sum((-2, -1))
