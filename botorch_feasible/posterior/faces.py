"""How far outputs are from a region: one signed number, at most 0 inside it."""

import torch
from torch import Tensor

from botorch_feasible.numerics.optimize import with_gradient
from botorch_feasible.problems import Region


class Faces:
    """The faces of a region that limits every output, with each output divided by its `spread`."""

    def __init__(self, region: Region, spread: Tensor) -> None:
        self.region = region
        self._scales = (1 / spread).tolist() if len(spread) > 1 else [1.0]
        self.scales = spread.new_tensor(self._scales)
        self._worsening = self.scales.clone()
        self._worsening[: len(spread) - region.required] *= -1 if region.complement else 1

    def _excesses(self, y: Tensor) -> list[Tensor]:
        """By how much each output passes its nearer limit."""
        nearer: dict[int, Tensor] = {}
        for (i, _, _), excess in zip(self.region.faces, self.region.excesses(y), strict=True):
            nearer[i] = torch.maximum(nearer[i], excess) if i in nearer else excess
        return [e if self._scales[i] == 1 else e * self._scales[i] for i, e in nearer.items()]

    def worst(self, y: Tensor, among: int | None = None) -> Tensor:
        """The face that each of `N x p` outputs does worst on, among the first so many."""
        excess = torch.stack(self.region.excesses(y), dim=-1)
        excess = excess * self.scales[[i for i, _, _ in self.region.faces]]
        if self.region.required:
            # Its rival is minus the largest of the others.
            excess[:, -1] += 2 * excess[:, :-1].amax(-1)
        return excess[:, :among].argmax(-1)

    def violation(self, y: Tensor) -> Tensor:
        """Of `... x p` outputs: the largest excess, or minus that for a complement."""
        return self.region.violation(self._excesses(y))

    def interval(self, y: Tensor, reach: Tensor) -> Tensor:
        """`... x 2`: the least and the largest violation if each output may move by `reach`."""
        excess, reach = torch.stack(self._excesses(y)), (reach * self._worsening).movedim(-1, 0)
        return self.region.violation(torch.stack([excess - reach, excess + reach], -1).unbind())

    def independent_interval(self, y: Tensor, sd: Tensor, width: float) -> Tensor:
        """`interval` for independent errors, which are unlikely to be favourable all at once.

        Outside the box, it reaches 0 when the chance to be inside is that of `width` deviations.
        """
        ends = self.interval(y, width * sd)
        if y.shape[-1] == 1 or self.region.required:
            return ends
        excess = torch.stack(self._excesses(y), dim=-1)
        scores, worst = excess / (sd * self.scales), excess.amax(-1, keepdim=True)
        chance = torch.special.log_ndtr(-scores).sum(-1, keepdim=True).clamp_min(-600).exp()
        joint = torch.maximum(-torch.special.ndtri(chance), scores.amax(-1, keepdim=True))
        reach = width * worst / joint.clamp_min(1e-300)
        centre = -worst if self.region.complement else worst
        return torch.where(worst > 0, torch.cat([centre - reach, centre + reach], dim=-1), ends)

    def slope(self, y: Tensor) -> Tensor:
        """`... x p`: the derivative of the violation, which one face sets."""
        return with_gradient(self.violation, y)[1]
