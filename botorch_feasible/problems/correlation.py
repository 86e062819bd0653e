"""A user's correlation matrix: read, checked and factorised."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from botorch_feasible.numerics.devices import CPU
from botorch_feasible.numerics.tensors import as_float64
from botorch_feasible.problems.names import check_shapes

# Entries that should be equal may differ by this much, as they do in float32.
_SLACK = 1e-6
# Typed with two decimals, an entry is off by up to this much: enough to spoil a singular matrix.
_TYPED = 5e-3
# A variance that is left under this is rounding.
_NEGLIGIBLE = 1e-10


def as_correlation(matrix: Any, names: Sequence[str]) -> Tensor:
    """The `m x m` correlation matrix of `names`, or an error that says why it is none."""
    check_shapes(matrix, "correlation")
    matrix = as_float64(_by_name(matrix, names), "correlation", CPU).detach()
    if matrix.shape != (len(names),) * 2:
        raise ValueError(
            f"correlation must be {len(names)} x {len(names)}, with a row and a column for each of "
            f"{list(names)}; got shape {tuple(matrix.shape)}."
        )
    faults = {
        "be finite": ~matrix.isfinite(),
        "have 1 on its diagonal (is it a covariance?)": (matrix.diag() - 1).abs().diag() > _SLACK,
        "lie between -1 and 1": matrix.abs() > 1 + _SLACK,
        "be symmetric": (matrix - matrix.T).abs() > _SLACK,
    }
    for rule, broken in faults.items():
        if broken.any():
            i, j = broken.nonzero()[0].tolist()
            mirror = f", and {matrix[j, i]:.7g} the other way" * (rule == "be symmetric")
            raise ValueError(
                f"correlation must {rule}, but that of {names[i]!r} with {names[j]!r} is "
                f"{matrix[i, j]:.7g}{mirror}."
            )
    return _semidefinite((matrix + matrix.T) / 2)


def factorised(correlation: Tensor) -> Tensor:
    """The `m x rank` factor L of L L', by Cholesky's method with pivoting."""
    rest, columns = correlation, []
    while (variances := rest.diag()).max() > _NEGLIGIBLE:
        # Equal variances keep their order, however they were rounded.
        pivot = (variances >= variances.max() * (1 - _SLACK)).nonzero()[0, 0]
        columns.append(rest[pivot] / variances[pivot].sqrt())
        rest = rest - columns[-1].outer(columns[-1])
    return torch.stack(columns, dim=-1)


def _by_name(matrix: Any, names: Sequence[str]) -> Any:
    """A data frame's rows and columns for `names`. An axis without labels has the other's."""
    axes = [list(axis) for axis in getattr(matrix, "axes", ())]
    labelled = [axis for axis in axes if any(isinstance(label, str) for label in axis)]
    if len(axes) != 2 or not labelled:
        return matrix
    places = []
    for axis, labels in zip(axes, (labelled[0], labelled[-1]), strict=True):
        if len(axis) != len(labels) or any(labels.count(name) != 1 for name in names):
            raise ValueError(
                f"correlation must have one row and one column for each of {list(names)}, but its "
                f"rows are {axes[0]} and its columns {axes[1]}."
            )
        places.append([labels.index(name) for name in names])
    return matrix.iloc[tuple(places)].to_numpy().tolist()


def _semidefinite(matrix: Tensor) -> Tensor:
    """`matrix` with a diagonal of ones, and without negative eigenvalues that typing explains."""
    values, vectors = torch.linalg.eigh(matrix)
    mended = matrix - (vectors * values.clamp(max=0)) @ vectors.T
    mended = mended / mended.diag().outer(mended.diag()).sqrt()
    if (mended - matrix).abs().max() > _TYPED:
        raise ValueError(
            f"correlation must be positive semi-definite, but it has the eigenvalue {values[0]:.3g}"
            ": no inputs can have all these correlations at once."
        )
    return mended
