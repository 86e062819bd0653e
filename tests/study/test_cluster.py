"""The manual's SLURM recipe, on the loopback address, with stand-ins for `sbatch` and `scancel`."""

import asyncio
import multiprocessing
import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest
import torch

from botorch_feasible.study import Study
from tests.study.doubles import distinct, one_output

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
pytest.importorskip("dask_jobqueue")

PAGE = (Path(__file__).parents[2] / "docs" / "campaigns.md").read_text(encoding="utf-8")
RECIPE = re.search(r"### SLURM.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
COMMANDS = {
    "sbatch": 'job=$(mktemp -p "$HOME"); cp "$1" "$job"; setsid bash "$job" >"$job.log" 2>&1 &\n'
    'echo "Submitted batch job $!"',
    "scancel": 'kill -KILL "-$1"',
}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    # A job that was killed is replaced after this time.
    loopback = {"jobqueue.slurm.interface": "lo", "distributed.deploy.lost-worker-timeout": "0.2s"}
    with dask.config.set(loopback):
        yield


async def ask_without_keys(address):
    async with distributed.core.rpc(address.replace("tls:", "tcp:"), timeout=1) as scheduler:
        await scheduler.identity()


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid")
@pytest.mark.usefixtures("random_learner", "slurm")
def test_the_recipe_is_closed_to_others_and_outlives_a_killed_job(path, tmp_path):
    study, killed, inspected = Study(one_output(), seed=0, path=path), tmp_path / "killed", []
    fatal = study.ask(4)[3].tolist()

    def simulator(x):
        assert "torch" not in sys.modules
        assert not multiprocessing.current_process().daemon
        if x.tolist() == fatal and not killed.exists():
            killed.touch()
            os.killpg(0, signal.SIGKILL)
        return x[0] + x[1]

    def inspect(client):
        client.wait_for_workers(2, timeout=60)
        with pytest.raises(OSError, match=r"before comm was established|Timed out|closed"):
            asyncio.run(ask_without_keys(client.scheduler.address))
        workers = client.run(os.getpid)
        assert all(address.startswith("tls://") for address in workers)
        for pid in [os.getpid(), *workers.values()]:
            sockets = psutil.Process(pid).net_connections()
            inspected.extend(s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN)
        keys = list(tmp_path.glob(".dask-jobqueue.*"))
        assert {key.stat().st_mode & 0o777 for key in keys} == {0o600}

    code = RECIPE.replace("jobs = 32", "jobs = 2").replace("max_calls=400", "max_calls=12")
    exec(
        code + "    inspect(client)\n", {"study": study, "simulator": simulator, "inspect": inspect}
    )
    assert killed.exists()
    assert set(inspected) == {"127.0.0.1"}
    assert (len(study.X), len(study.pending), study.failures) == (12, 0, {})
    assert distinct(study.X)
    assert torch.equal(study.Y[:, 0], study.X.sum(-1))
