"""A user's own way to fit: a function from the results to any model that the criteria read."""

from collections.abc import Callable
from typing import Any

import torch
from botorch.models.model import Model
from torch import Tensor

from botorch_feasible.numerics.signatures import signature_of
from botorch_feasible.problems import Observations

Fit = Callable[[Tensor, Tensor, Tensor | None], Model]


def check_fit(fit: Any) -> None:
    """Refuses what would otherwise fail only once the initial design is spent."""
    wanted = "surrogate must be an instance of Surrogate, or a function fit(X, Y, Yvar)"
    # A model's class takes these arguments too, but fits nothing.
    if not callable(fit) or isinstance(fit, type | Model):
        raise TypeError(f"{wanted} that returns a fitted model; got {fit!r}.")
    try:
        signature_of(fit).bind("X", "Y", "Yvar")
    except TypeError:
        raise TypeError(f"{wanted}, but it takes {signature_of(fit)}.") from None


def fit_with(fit: Fit, data: Observations, seed: int) -> Model:
    """The user's model. Its random restarts follow the seed, and leave torch's state as it was."""
    Yvar, device = None if data.Yvar.isnan().all() else data.Yvar.clone(), data.X.device
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        model = fit(data.X.clone(), data.Y.clone(), Yvar)
    if not isinstance(model, Model):
        raise TypeError(
            f"surrogate must return a fitted BoTorch model, got {type(model).__name__}."
        )
    return model
