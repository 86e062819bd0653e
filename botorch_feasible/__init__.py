"""Learn which designs meet a specification, from as few simulator calls as possible."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from botorch_feasible.estimate import Estimate
    from botorch_feasible.models import Surrogate
    from botorch_feasible.problems import (
        Choice,
        Correlated,
        Curves,
        FailureSet,
        FeasibleSet,
        Integers,
        MeanSet,
        QuantileSet,
        Region,
        Scenarios,
        Tolerances,
        Values,
        above,
        below,
        between,
        passes,
    )
    from botorch_feasible.study import Study
    from botorch_feasible.worker.command import Command

__all__ = [
    "Choice",
    "Command",
    "Correlated",
    "Curves",
    "Estimate",
    "FailureSet",
    "FeasibleSet",
    "Integers",
    "MeanSet",
    "QuantileSet",
    "Region",
    "Scenarios",
    "Study",
    "Surrogate",
    "Tolerances",
    "Values",
    "above",
    "below",
    "between",
    "passes",
]

_HOMES = {
    "Command": "worker.command",
    "Estimate": "estimate",
    "Study": "study",
    "Surrogate": "models",
}
_PUBLIC_LAYERS = ("acquisition", "laws", "models", "strategies", "test_functions")


def __getattr__(name: str) -> Any:
    # A layer is loaded on first use, so that defining a problem does not load the criteria.
    if name in _PUBLIC_LAYERS:
        return import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'problems')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_PUBLIC_LAYERS])
