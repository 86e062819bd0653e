"""Time and memory on either device, and how they are written."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from benchmarks.harness import Result, measured

Rows = Iterator[list[Any]]

# Quick work is repeated for so many seconds: steadier figures against a longer benchmark.
_PATIENCE = 0.1


@contextmanager
def cost(device: torch.device) -> Iterator[Result]:
    """The "seconds" and peak "mib" of a block: the process's on a CPU, the GPU's under CUDA."""
    if device.type != "cuda":
        with measured() as spent:
            yield spent
        return
    torch.cuda.reset_peak_memory_stats(device)
    spent, start = {}, _now(device)
    yield spent
    spent["seconds"] = _now(device) - start
    spent["mib"] = torch.cuda.max_memory_allocated(device) / 2**20


def _now(device: torch.device) -> float:
    if device.type != "cuda":
        return time.process_time()
    torch.cuda.synchronize(device)
    return time.perf_counter()


def once(work: Callable[[], Any], device: torch.device) -> float:
    """The seconds of one call."""
    start = _now(device)
    work()
    return _now(device) - start


def typical(work: Callable[[], Any], device: torch.device) -> float:
    """The median seconds of a call that can be repeated, after one that fills the caches."""
    work()
    times = [once(work, device)]
    while sum(times) < _PATIENCE and len(times) < 25:
        times.append(once(work, device))
    return statistics.median(times)


def per_candidate(
    criterion: Callable[[Tensor], Tensor], X: Tensor, gradient: bool = False
) -> float:
    """Seconds for each of `b x q x D` candidates. A slow criterion gets fewer of them."""

    def work(count: int) -> None:
        with torch.set_grad_enabled(gradient):
            leaf = X[:count].clone().requires_grad_(gradient)
            values = criterion(leaf)
            if gradient:
                torch.autograd.grad(values.sum(), leaf)

    count = 1
    work(count)
    while count < len(X) and once(lambda n=count: work(n), X.device) < _PATIENCE / 4:
        count = min(4 * count, len(X))
    return typical(lambda: work(count), X.device) / count


def figure(value: float) -> str:
    """Two significant digits, and no exponent."""
    return f"{float(f'{value:.2g}'):,.9f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 0.1 else f"{figure(1e3 * seconds)} ms"
