"""One call of the user's simulator, with its checks and its time limit."""

import math
import reprlib
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from botorch_feasible.numerics.arrays import as_array, is_named, pick
from botorch_feasible.worker.deadline import Deadline
from botorch_feasible.worker.printout import Printout, ProgramError, SetupError

#: A call's outputs, the message of its failure, or why its value is no result.
Outcome = list[float] | str | TypeError | ValueError


@dataclass
class Simulation:
    """This is what a worker receives.

    Attributes:
        outputs: their names.
        by_name: whether its one argument holds the simulator's keywords.
        verdicts: the names of the pass-or-fail outputs, which a program may give as words.
    """

    simulator: Callable[..., Any]
    outputs: tuple[str, ...]
    timeout: float | None
    by_name: bool = False
    verdicts: tuple[str, ...] = ()
    _deadline: Deadline | None = field(default=None, init=False)

    def __call__(self, *arguments: Any) -> Outcome:
        if self.timeout is None:
            return self._call(arguments)
        # The clock runs on the worker, so time in a queue does not count.
        self._deadline = Deadline(self.timeout)
        outcome = self._deadline.run(partial(self._call, arguments))
        return self.timed_out if outcome is None else outcome

    @property
    def late(self) -> bool:
        """Whether the call has passed its limit, which a thread's caller can see meanwhile."""
        return self._deadline is not None and self._deadline.late

    @property
    def timed_out(self) -> str:
        return f"Timed out: the call outlasted its time limit of {self.timeout:g} s."

    def _call(self, arguments: tuple[Any, ...]) -> Outcome:
        try:
            value = self.simulator(**arguments[0]) if self.by_name else self.simulator(*arguments)
            if isinstance(value, Printout):
                value = value.named(self.outputs, self.verdicts)
        except SetupError:  # no fault of the design's, so nothing is to be recorded
            raise
        except ProgramError as error:
            return str(error)
        except Exception:
            return traceback.format_exc().rstrip()
        try:
            return self._outputs(value)
        except (TypeError, ValueError) as error:
            return type(error)(f"{str(error).rstrip('.')}. Its value was {reprlib.repr(value)}.")

    def _outputs(self, value: Any) -> list[float]:
        what = "The simulator's result"
        if is_named(value, self.outputs):
            value = [np.squeeze(_plain(entry)) for entry in pick(value, self.outputs, what)]
        outputs = as_array(_plain(value), what).flatten().tolist()
        if len(outputs) == 1 and not math.isfinite(outputs[0]):
            return outputs * len(self.outputs)
        if len(outputs) != len(self.outputs):
            raise ValueError(
                f"The simulator must return {len(self.outputs)} output(s), one for each limit of "
                f"the feasible region, but it returned {len(outputs)}"
            )
        return outputs


def _plain(value: Any) -> Any:
    """With lists for tensors, which may need gradients or lie on a GPU."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "detach") else value
