from contextlib import nullcontext

import pytest
import torch
from hypothesis import settings

from benchmarks.speed.emulation import DEVICE, Emulation
from botorch_feasible.numerics.devices import as_device

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    with Emulation() if request.param == "emulated" else nullcontext():
        yield as_device(DEVICE if request.param == "emulated" else "cuda")
