"""The priors of stock models: an input transform, a mean and a kernel, in the user's units."""

from collections.abc import Callable

import torch
from botorch.models.transforms import input as transforms
from gpytorch.models import ExactGP
from torch import Tensor

from botorch_feasible.inference.stock.kernels import Product
from botorch_feasible.models.process import Prior

Mean = Tensor | Callable[[Tensor], Tensor]

_COLUMNWISE = (
    transforms.AffineInputTransform,
    transforms.InputStandardize,
    transforms.Log10,
    transforms.Normalize,
    transforms.Warp,
)


def first_input(model: ExactGP) -> Tensor:
    """`1 x D`: a training input of a model in eval mode, as the user gave it."""
    given = model._original_train_inputs
    inputs = model.train_inputs[0] if given is None else given
    return inputs.flatten(0, -2)[:1].to(model.train_targets)


class StockPrior(Prior):
    """`scale * kernel` about `mean`, a constant or a function of `N x F` features."""

    def __init__(self, model: ExactGP, mean: Mean, scale: Tensor, kernel: Product) -> None:
        self._transform = getattr(model, "input_transform", None)
        self._filler, self._mean, self._kernel = first_input(model), mean, kernel
        self.scale = scale
        if isinstance(mean, Tensor):
            self.constant = mean

    def features(self, inputs: Tensor, start: int = 0) -> Tensor:
        if self._transform is None:
            return inputs
        rows, stop = inputs.flatten(0, -2), start + inputs.shape[-1]
        if rows.shape[-1] == self._filler.shape[-1]:
            features = self._transform(rows)
        else:
            # A transform takes whole rows; a columnwise one is not swayed by the filling.
            filler = self._filler.expand(len(rows), -1)
            rows = torch.cat([filler[:, :start], rows, filler[:, stop:]], dim=-1)
            features = self._transform(rows)[:, start:stop]
        return features.reshape(*inputs.shape[:-1], features.shape[-1])

    def mean(self, features: Tensor) -> Tensor:
        if isinstance(self._mean, Tensor):
            return self._mean.expand(features.shape[:-1])
        return self._mean(features.reshape(-1, features.shape[-1])).reshape(features.shape[:-1])

    def correlation(self, f1: Tensor, f2: Tensor, start: int = 0) -> Tensor:
        return self._kernel(f1, f2, start)

    def variance(self, features: Tensor) -> Tensor:
        return self.scale * self._kernel.diagonal(features)

    def splits_at(self, column: int) -> bool:
        plain = isinstance(self._mean, Tensor) and _is_columnwise(self._transform)
        return plain and self._kernel.splits_at(column)


def _is_columnwise(transform: torch.nn.Module | None) -> bool:
    if type(transform) is transforms.ChainedInputTransform:
        return all(map(_is_columnwise, transform.values()))
    return transform is None or type(transform) in _COLUMNWISE


class Tasks:
    """How a `MultiTaskGP` numbers its tasks: by value, by index and as outputs."""

    def __init__(self, model: ExactGP) -> None:
        self.column = model._task_feature
        self.outputs = model.train_targets.new_tensor(model._output_tasks)
        self._values = model.train_targets.new_tensor(sorted(model._expected_task_values))

    def spread(self, inputs: Tensor) -> Tensor:
        """`... x (a p) x (D + 1)`: each of `... x a x D` inputs with each output's task."""
        rows = inputs[..., None, :].expand(*inputs.shape[:-1], len(self.outputs), -1)
        task = self.outputs[:, None].expand(*rows.shape[:-1], 1)
        parts = [rows[..., : self.column], task, rows[..., self.column :]]
        return torch.cat(parts, dim=-1).flatten(-3, -2)

    def label(self, features: Tensor) -> Tensor:
        """With the task's index for its value, and a last column for its output, or -1."""
        value = features[..., self.column, None].detach().trunc()
        index = (value > self._values).sum(-1, keepdim=True)
        found, output = (value == self.outputs).max(-1, keepdim=True)
        before, after = features[..., : self.column], features[..., self.column + 1 :]
        return torch.cat([before, index, after, output.where(found, -1)], dim=-1)


class TaskPrior(StockPrior):
    """A `MultiTaskGP`'s prior, with a channel for each output task."""

    def __init__(self, model: ExactGP, mean: Mean, scale: Tensor, kernel: Product) -> None:
        super().__init__(model, mean, scale, kernel)
        self._tasks, self.channels = Tasks(model), model.num_outputs

    def features(self, inputs: Tensor, start: int = 0) -> Tensor:
        return self._tasks.label(super().features(self._tasks.spread(inputs)))

    def splits_at(self, column: int) -> bool:
        return False
