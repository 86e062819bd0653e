import pytest
import torch
from torch.testing import assert_close

from botorch_feasible.numerics import linalg
from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import Stream


@pytest.mark.parametrize("columns", [1, 4, 11, 50])
def test_leaving_out_by_blocks_is_predicting_each_from_the_others(monkeypatch, columns):
    monkeypatch.setattr(linalg, "_COLUMNS", columns)
    root, y = Stream(CPU, 0).normal(11, 30), Stream(CPU, 1).normal(11, 2)
    matrix = root @ root.T
    errors, variances = linalg.leave_one_out(torch.linalg.cholesky(matrix), y)
    for i in range(11):
        rest = torch.arange(11) != i
        weights = torch.linalg.solve(matrix[rest][:, rest], matrix[rest, i])
        assert_close(errors[i], y[i] - weights @ y[rest])
        assert_close(variances[i, 0], matrix[i, i] - weights @ matrix[rest, i])
