"""Where work runs, and in pieces of what size. Any device but the CPU is taken to be a GPU."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from botorch_feasible.numerics.progress import tick

CPU = torch.device("cpu")

# Elements per intermediate on a CPU: larger blocks leave the cache and fault in fresh pages.
_CPU_BLOCK = 2**17
# On a GPU, so many take far longer than their launch; more would only take memory.
_GPU_BLOCK = 2**24
# So many intermediates must fit in a GPU's free memory.
_ALIVE = 48
# Under so many elements, an operation ends sooner on the CPU than a GPU can launch it.
_LEAST_WORK = 2**16

_blocks: dict[torch.device, int] = {}


def as_device(value: torch.device | str | None) -> torch.device:
    """A device that exists, with its index; the CPU by default."""
    try:
        return torch.zeros((), dtype=torch.float64, device=value or CPU).device
    except (AssertionError, RuntimeError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"device {value!r} cannot be used here: {reason}") from None


def placed(device: torch.device, elements: float) -> torch.device:
    """For work whose usual operation is on so many elements: the device, if it would gain."""
    return device if elements >= _LEAST_WORK else CPU


def block_size(device: torch.device) -> int:
    """How many float64 elements one intermediate tensor should hold on this device."""
    if device not in _blocks:
        _blocks[device] = _first_block(device)
    return _blocks[device]


def _first_block(device: torch.device) -> int:
    if device == CPU:
        # glibc returns freed blocks to the system, and faults them in again at three times the
        # cost of the arithmetic, until it has seen a larger one freed. This is never touched.
        torch.empty(30 * 2**20, dtype=torch.uint8, device=device)
        return _CPU_BLOCK
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 8 * _ALIVE * _GPU_BLOCK
    return max(_CPU_BLOCK, min(_GPU_BLOCK, free // (8 * _ALIVE)))


def in_chunks(function: Callable[..., Tensor], *rows: Tensor, cost: int, least: int = 1) -> Tensor:
    """`function(*rows)`, a few rows at a time, where one row needs `cost` elements.

    If a GPU's memory runs out, as when another program takes it, its blocks are halved for good.
    """
    device = rows[0].device
    while (block := block_size(device)) > _CPU_BLOCK:
        with suppress(torch.OutOfMemoryError):
            return _joined(function, rows, max(least, block // max(cost, 1)))
        _blocks[device] = min(_blocks[device], block // 2)
    return _joined(function, rows, max(least, block // max(cost, 1)))


def _joined(function: Callable[..., Tensor], rows: tuple[Tensor, ...], size: int) -> Tensor:
    tick()
    if len(rows[0]) <= size:
        return function(*rows)
    return torch.cat([function(*part) for part in zip(*(r.split(size) for r in rows), strict=True)])
