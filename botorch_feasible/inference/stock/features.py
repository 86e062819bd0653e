"""From the user's inputs to the features that a stock model's kernel sees."""

import torch
from botorch.models.transforms import input as transforms
from gpytorch.models import ExactGP
from torch import Tensor

_COLUMNWISE = (
    transforms.AffineInputTransform,
    transforms.InputStandardize,
    transforms.Log10,
    transforms.Normalize,
    transforms.Warp,
)


def given_inputs(model: ExactGP) -> Tensor:
    """`n x D`: the training inputs of a model in eval mode, as the user gave them."""
    given = model._original_train_inputs
    inputs = model.train_inputs[0] if given is None else given
    return inputs.flatten(0, -2).to(model.train_targets)


class Features:
    """A model's input transform, as a `Prior` takes it."""

    def __init__(self, model: ExactGP) -> None:
        self._transform, self._filler = (
            getattr(model, "input_transform", None),
            given_inputs(model)[:1],
        )
        self.columnwise = _is_columnwise(self._transform)

    def __call__(self, inputs: Tensor, start: int) -> Tensor:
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


def _is_columnwise(transform: torch.nn.Module | None) -> bool:
    if type(transform) is transforms.ChainedInputTransform:
        return all(map(_is_columnwise, transform.values()))
    return transform is None or type(transform) in _COLUMNWISE


class Tasks(Features):
    """A `MultiTaskGP`'s features. It numbers its tasks by value, by index and as outputs."""

    def __init__(self, model: ExactGP) -> None:
        super().__init__(model)
        self.column, self.columnwise = model._task_feature, False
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

    def __call__(self, inputs: Tensor, start: int) -> Tensor:
        return self.label(super().__call__(self.spread(inputs), 0))
