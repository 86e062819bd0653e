"""Input constructors, by which Ax and other callers of BoTorch's registry build a criterion."""

from inspect import signature
from typing import Any

from botorch.acquisition.input_constructors import acqf_input_constructor

from botorch_feasible.acquisition.base import Criterion


def register(*criteria: type[Criterion]) -> None:
    """Registers, for each criterion, a constructor that takes the criterion's own arguments."""
    for criterion in criteria:
        _register(criterion)


def _register(criterion: type[Criterion]) -> None:
    parameters = signature(criterion)

    def construct_inputs(*args: Any, **kwargs: Any) -> dict[str, Any]:
        inputs = parameters.bind(*args, **kwargs)
        inputs.apply_defaults()
        return dict(inputs.arguments)

    # BoTorch passes on only the arguments that the signature names, `X_pending` among them.
    construct_inputs.__signature__ = parameters  # type: ignore[attr-defined]
    acqf_input_constructor(criterion)(construct_inputs)
