"""Distances, and factors of covariance matrices that are singular to rounding."""

import torch
from torch import Tensor

# Columns of an inverse that are held at once.
_COLUMNS = 1024


def squared_distance(x1: Tensor, x2: Tensor) -> Tensor:
    """`... x a x b` squared distances between `... x a x d` and `... x b x d`, in one product."""
    norm1 = x1.square().sum(-1, keepdim=True)
    norm2 = norm1 if x2 is x1 else x2.square().sum(-1, keepdim=True)
    left = torch.cat([-2 * x1, norm1, torch.ones_like(norm1)], dim=-1)
    right = torch.cat([x2, torch.ones_like(norm2), norm2], dim=-1)
    return left @ right.mT


def add_diagonal(matrix: Tensor, diagonal: Tensor | float) -> Tensor:
    result = matrix.clone()
    result.diagonal(dim1=-2, dim2=-1).add_(diagonal)
    return result


def upper_triangle(entries: Tensor, size: int, padded: int) -> Tensor:
    """`... x padded x padded` zeros, with `entries` over the diagonal of the first `size` rows."""
    rows, columns = torch.triu_indices(size, size, 1, device=entries.device)
    matrix = entries.new_zeros(*entries.shape[:-1], padded, padded)
    matrix[..., rows, columns] = entries
    return matrix


def cholesky(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The lower factors of `... x n x n` matrices, and which of them have none."""
    factor, failed = torch.linalg.cholesky_ex(matrix)
    # CUDA reports success on a matrix that holds NaN.
    return factor, (failed > 0) | ~factor.diagonal(dim1=-2, dim2=-1).sum(-1).isfinite()


def jittered_cholesky(matrix: Tensor, floor: Tensor | float) -> Tensor:
    """The factor of `matrix + jitter I`, with the least jitter from `floor` up that works.

    It synchronises with the host, so keep it out of a walk or a `forward`.
    """
    for attempt in range(16):
        factor, failed = cholesky(add_diagonal(matrix, floor))
        if not failed.any():
            return factor
        floor = floor * (1 + 9 * failed[..., None].to(matrix))
        if attempt == 0 and not matrix.isfinite().all():
            break
    raise ValueError("The model's covariance matrix is not finite and positive semi-definite.")


def sampling_root(covariance: Tensor, floor: Tensor | float) -> Tensor:
    """A root from which to draw, whose variances are the matrix's, or `floor` if that is more.

    Late in a study the jitter can exceed the variances, so it is allowed to blur correlations only.
    """
    root = jittered_cholesky(covariance, floor)
    variance = covariance.diagonal(dim1=-2, dim2=-1).clamp_min(floor)
    return root * (variance / root.square().sum(-1)).sqrt()[..., None]


def leave_one_out(factor: Tensor, residuals: Tensor) -> tuple[Tensor, Tensor]:
    """Each observation's error when predicted from the others, and its variance (Dubrule, 1983).

    Args:
        factor: the `... x n x n` Cholesky factor of the observations' covariance.
        residuals: `... x n x p`, about the prior mean. The variances are `... x n x 1`.
    """
    count, precisions = factor.shape[-1], []
    # The inverse factor's columns start at the diagonal, so blocks of them spare two thirds.
    for first in range(0, count, _COLUMNS):
        rest = factor[..., first:, first:]
        units = torch.eye(count - first, min(_COLUMNS, count - first), device=rest.device).to(rest)
        precisions.append(torch.linalg.solve_triangular(rest, units, upper=False).square().sum(-2))
    variance = 1 / torch.cat(precisions, dim=-1)[..., None]
    return solved(factor, residuals) * variance, variance


def solved(factor: Tensor, columns: Tensor) -> Tensor:
    """`torch.cholesky_solve`, which would copy the factor."""
    half = torch.linalg.solve_triangular(factor, columns, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)
