"""The study behind an estimate."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Provenance:
    """The calls that an estimate rests on.

    Attributes:
        inputs, outputs: the calls, as a model sees them; a failed call's outputs are NaN.
        n_initial: how many of them made the initial design.
        stop_reason: why its run ended, if it has.
    """

    inputs: Tensor
    outputs: Tensor
    n_initial: int
    stop_reason: str | None

    @property
    def failed(self) -> Tensor:
        return ~self.outputs.isfinite().all(-1)
