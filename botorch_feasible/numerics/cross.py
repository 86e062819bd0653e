"""Cross approximation: a table of low rank from a few of its rows and columns (Bebendorf, 2000)."""

import torch
from torch import Tensor


def cross_pivots(table: Tensor, tolerance: float, most: int) -> tuple[Tensor, Tensor]:
    """The rows I and columns J, at least one of each, for table[:, J] table[I, J]^-1 table[I].

    This is Gaussian elimination with complete pivoting. It ends when no entry is off by more than
    `tolerance`, or after `most` pivots.
    """
    residual, pivots = table.clone(), list[tuple[int, int]]()
    while len(pivots) < most:
        sizes = residual.abs()
        row = int(sizes.amax(1).argmax())
        column = int(sizes[row].argmax())
        if pivots and not sizes[row, column] > tolerance:
            break
        pivots.append((row, column))
        residual.addr_(residual[:, column] / residual[row, column], -residual[row])
    rows, columns = torch.tensor(pivots, device=table.device).T
    return rows, columns
