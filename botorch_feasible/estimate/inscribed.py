"""The largest box inside a set of the unit cube, by cutting planes.

A box is `2 x d` bounds, and a *probe* is a place in it, in shares of its sides. The volume is
maximised with a few probes kept in the set. Those at which the result sticks out most join them,
and so on. The box that is returned has been shrunk until none of very many probes sticks out.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import torch
from scipy.optimize import Bounds, minimize
from torch import Tensor

from botorch_feasible.estimate.search import bisect
from botorch_feasible.numerics.optimize import with_gradient
from botorch_feasible.numerics.tensors import Stream, as_float64
from botorch_feasible.problems.nodes import extremes
from botorch_feasible.sampling.walk import Score

# Probes for the cheap known constraint, for the model's last word, and for the model on the way.
_MANY, _THOROUGH, _FEW = 2**14, 2048, 256
# With fewer inputs than this, the model gets fewer probes in proportion.
_WIDE = 6
# The worst probes climb by these shares of a side, and the very worst become cuts.
_CLIMBERS, _CLIMBS, _CUTS = 12, (1.0, 0.4, 0.15, 0.06, 0.02), 8
# The most rounds of cuts, and the gain in log volume under which they end.
_ROUNDS, _GAIN = 12, 0.01
# Evaluations by the optimiser in a round: more go to line searches along a quantile's kinks.
_EVALUATIONS = 16
# The most times that a box is shrunk.
_SHRINKS = 9
# The share of its size by which a box keeps clear, so that the next probe does not stick out.
_CLEARANCE = 1e-3
# Separate parts of the set that are tried, times its inputs: a start costs more with each.
_START_BUDGET = 15
# Halvings of the way from an anchor to the boundary, which may be very near.
_FINE = 30


class _Spent(Exception):
    """The optimiser has had its evaluations."""


class Inscriber:
    """Boxes in {upper_bound <= 0 and allowed}.

    Args:
        upper_bound: a differentiable function of `N x d` points.
        allowed: a cheap yes or no.
        points: `N x d`, spread over the set.
        anchor: a point of the set that every box holds.
    """

    def __init__(
        self,
        upper_bound: Score,
        allowed: Callable[[Tensor], Tensor],
        points: Tensor,
        anchor: Tensor | None = None,
    ) -> None:
        self._upper_bound, self._allowed, self._points = upper_bound, allowed, points
        self._anchor = anchor
        self._scale = points.std(0, correction=0).clamp_min(1e-9)
        self._lattice = extremes(_MANY, points.shape[1])[0].to(points)
        # Corners come in binary order, so the first few would all agree in the last inputs.
        corners = min(2 ** points.shape[1], _MANY // 2)
        self._lattice[:corners] = self._lattice[Stream(points.device, 0).permutation(corners)]

    def largest(self, earlier: Tensor | None = None) -> tuple[Tensor, Tensor] | None:
        """The box, and points of it that include its most exposed; None if no box fits.

        Args:
            earlier: the result for a set much like this one, which spares a fresh search.
        """
        first = None if earlier is None else self._shrunk(earlier, self._core(earlier), _FEW)
        seeds = self._seeds() if first is None else [first]
        best = max(map(self._grown, seeds), key=_log_volume, default=None)
        if best is None or (box := self._shrunk(best, self._core(best), _THOROUGH)) is None:
            return None
        return box, _at(box, torch.cat([self._worst(box, _FEW), self._probes(_THOROUGH)]))

    def _seeds(self) -> Iterator[Tensor]:
        """Small boxes around the deepest points of separate parts of the set, or the anchor."""
        if self._anchor is not None:
            seed = self._shrunk(self._reach(self._anchor), self._anchor.repeat(2, 1), _FEW)
            yield from () if seed is None else (seed,)
            return
        starts = self._points[self._upper_bound(self._points).argsort()]
        for _ in range(max(1, _START_BUDGET // max(starts.shape[1], 3))):
            around = torch.stack([starts[0] - 2 * self._scale, starts[0] + 2 * self._scale])
            if (seed := self._shrunk(around.clamp(0, 1), starts[0].repeat(2, 1), _FEW)) is not None:
                yield seed
            # A point that is in sight of this start would grow into the same box.
            hidden = ~self._holds(starts.lerp(starts[0], 1 / 3))
            starts = starts[hidden & ~self._holds(starts.lerp(starts[0], 2 / 3))]
            if len(starts) == 0:
                return

    def _reach(self, point: Tensor) -> Tensor:
        """`2 x d`: how far the set goes from a point, either way along each input alone."""
        steps = torch.stack([-point, 1 - point]).diag_embed().flatten(0, 1)
        ends = bisect(self._holds, point.expand_as(steps), point + steps, _FINE)[0]
        return ends.view(2, len(point), -1).diagonal(dim1=1, dim2=2).contiguous()

    def _core(self, box: Tensor) -> Tensor:
        """What a box shrinks to: its centre, and any anchor."""
        return holding(box.mean(0).repeat(2, 1), self._anchor)

    def _holds(self, unit: Tensor) -> Tensor:
        return (self._upper_bound(unit) <= 0) & self._allowed(unit)

    def _probes(self, count: int) -> Tensor:
        """Corners, and at least as many points of the edges, faces and interior."""
        count = count * min(len(self._scale), _WIDE) // _WIDE
        return torch.cat([self._lattice[: count // 2], self._lattice[-count // 2 :]])

    def _worst(self, box: Tensor, count: int) -> Tensor:
        """The probes with the largest upper_bound, worst first."""
        probes = self._probes(count)
        probes = probes[self._upper_bound(_at(box, probes)).topk(_CLIMBERS).indices]
        values, slopes = self._with_gradient(_at(box, probes))
        for step in _CLIMBS:
            moved = (probes + step * slopes.sign()).clamp(0, 1)
            following, turned = self._with_gradient(_at(box, moved))
            better = (following > values)[:, None]
            probes, slopes = moved.where(better, probes), turned.where(better, slopes)
            values = torch.maximum(values, following)
        return probes[values.argsort(descending=True)]

    def _forbidden(self, box: Tensor) -> Tensor:
        return self._lattice[~self._allowed(_at(box, self._lattice))]

    def _with_gradient(self, unit: Tensor) -> tuple[Tensor, Tensor]:
        values, slopes = with_gradient(self._upper_bound, unit)
        return values, slopes.nan_to_num()

    def _shrunk(self, box: Tensor, core: Tensor, count: int) -> Tensor | None:
        """The box, drawn towards its `core` until no probe sticks out; None if that fails."""
        for attempt in range(_SHRINKS):
            drawn = self._drawn_in(box, core, self._worst(box, count), _CLEARANCE * 2**attempt)
            if drawn is box or drawn is None:
                return drawn
            box = drawn
        return None

    def _drawn_in(self, box: Tensor, core: Tensor, worst: Tensor, clear: float) -> Tensor | None:
        """The box itself if these probes hold; else that much `clear` of where they first do."""
        out, forbidden = worst[~self._holds(_at(box, worst))][:_CUTS], self._forbidden(box)
        if len(out) + len(forbidden) == 0:
            return box

        def fits(flat: Tensor) -> Tensor:
            trial = flat.view(2, -1)
            holds = self._allowed(_at(trial, forbidden)).all()
            return (holds & self._holds(_at(trial, out)).all() if len(out) else holds)[None]

        box = bisect(fits, core.view(1, -1), box.view(1, -1))[0].view(2, -1).lerp(core, clear)
        return box if (box[0] < box[1]).all() else None

    def _grown(self, best: Tensor) -> Tensor:
        trial, probes, planes = best, best[:0], best.new_zeros(0, best.shape[1] + 1)
        worst = self._worst(trial, _FEW)
        for _ in range(_ROUNDS):
            cuts = worst.round(decimals=2)
            # Climbers often meet, and a cut that is repeated makes the optimiser's step singular.
            fresh = ~(cuts[:, None] == cuts).all(-1).tril(-1).any(-1)
            probes = torch.cat([probes, cuts[fresh][:_CUTS]]).unique(dim=0)
            planes = torch.cat([planes, self._tangents(trial, best.mean(0))])
            trial = self._optimum(best, probes, planes)
            settled = _log_volume(trial) < _log_volume(best) + _GAIN
            worst = self._worst(trial, _FEW)
            shrunk = self._drawn_in(trial, self._core(best), worst, _CLEARANCE)
            # Of two equal boxes the newer is better: it has not been drawn off the cube's faces.
            if shrunk is not None and _log_volume(shrunk) > _log_volume(best) - _GAIN:
                best = shrunk
            if settled:
                break
        return best

    def _tangents(self, box: Tensor, centre: Tensor) -> Tensor:
        """Rows (n, c) of planes n.x <= c that touch the known constraint where it cuts the box."""
        forbidden, dim = self._forbidden(box), len(centre)
        rays = _at(box, forbidden[:: max(1, len(forbidden) // _CUTS)]) - centre
        nudges = 1e-4 * (box[1] - box[0])
        ends = 1.5 * (rays[:, None] + torch.cat([nudges.new_zeros(1, dim), nudges.diag()]))
        ends = ends.view(-1, dim)
        if len(ends) == 0:
            return centre.new_zeros(0, dim + 1)
        crossings = bisect(self._allowed, centre.expand_as(ends), centre + ends, halvings=30)[1]
        # The gauge, a ray's length over its allowed part, is 1 on the constraint and homogeneous.
        gauge = (ends.norm(dim=-1) / (crossings - centre).norm(dim=-1) / 1.5).view(-1, dim + 1)
        normals = (gauge[:, 1:] - gauge[:, :1]) / nudges
        return torch.cat([normals, 1 + normals @ centre[:, None]], dim=-1)

    def _optimum(self, start: Tensor, probes: Tensor, planes: Tensor) -> Tensor:
        """The largest box near `start` with the probes in the set, and within the planes."""
        sides, normals = (start[1] - start[0]).maximum(self._scale), planes[:, :-1]
        facing = torch.cat([normals.clamp(max=0), normals.clamp(min=0)], dim=-1)
        shares, last = torch.cat([1 - probes, probes], dim=-1), {}
        slopes = self._with_gradient(_at(start, probes))[1]
        unit = (slopes * sides).norm(dim=-1).clamp_min(1e-12)

        def excess(box: Tensor, values: Tensor) -> Tensor:
            return torch.cat([values / unit, facing @ box.view(-1) - planes[:, -1]])

        # The model is trusted near the start only: a side moves by at most its length.
        low, high = (-start / sides).clamp_min(-1), ((1 - start) / sides).clamp_max(1)
        clearance: Tensor | float = _CLEARANCE
        if self._anchor is not None:
            high[0], low[1] = ((self._anchor - start) / sides).clamp(low, high)
            # No box can keep clearer than the anchor is.
            own = excess(self._anchor.repeat(2), self._upper_bound(self._anchor[None]))
            clearance = (-own).clamp_max(_CLEARANCE)

        def box_of(step: np.ndarray) -> Tensor:
            return start + as_float64(step, "step", start.device).view(2, -1) * sides

        def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            lengths = (box_of(step).diff(dim=0) / sides).clamp_min(1e-9)
            return -float(lengths.log().sum()), _flat(1 / torch.cat([lengths, -lengths]))

        def room(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # SciPy asks for the values and the Jacobian one after the other.
            if step.tobytes() not in last:
                box = box_of(step)
                values, slopes = self._with_gradient(_at(box, probes))
                jacobian = torch.cat([shares * (slopes / unit[:, None]).repeat(1, 2), facing])
                last[step.tobytes()] = (
                    _flat(-excess(box, values) - clearance),
                    (-jacobian * sides.repeat(2)).cpu().numpy(),
                )
            return last[step.tobytes()]

        def jacobian(step: np.ndarray) -> np.ndarray:
            # SciPy asks for it at each step that it accepts.
            accepted.append(step.copy())
            if len(last) >= _EVALUATIONS:
                raise _Spent
            return room(step)[1]

        accepted = [np.zeros(start.numel())]
        with suppress(_Spent):
            result = minimize(
                loss,
                accepted[0],
                jac=True,
                method="SLSQP",
                bounds=Bounds(_flat(low), _flat(high)),
                constraints={"type": "ineq", "fun": lambda step: room(step)[0], "jac": jacobian},
                options={"ftol": _GAIN / 10, "maxiter": _EVALUATIONS},
            )
            accepted.append(result.x)
        box = box_of(accepted[-1]).clamp(0, 1)
        return box if (box[0] < box[1]).all() else start


def holding(box: Tensor, point: Tensor | None) -> Tensor:
    """The least box that holds this one and the point, if there is any."""
    return box if point is None else torch.stack([box[0].minimum(point), box[1].maximum(point)])


def _at(box: Tensor, probes: Tensor) -> Tensor:
    return box[0].lerp(box[1], probes)


def _log_volume(box: Tensor) -> float:
    return float((box[1] - box[0]).log().sum())


def _flat(tensor: Tensor) -> np.ndarray:
    return tensor.reshape(-1).cpu().numpy()
