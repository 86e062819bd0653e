import math
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ThreadPoolExecutor,
)

import numpy as np
import pytest
import torch

from botorch_feasible.study import Study
from botorch_feasible.study.simulators import ATTEMPTS
from botorch_feasible.worker.simulation import Simulation
from tests.study.doubles import PATIENCE, RandomLearner, bowl, distinct, one_output, outputs

pytestmark = pytest.mark.usefixtures("random_learner")


class Scripted(Executor):
    """Settles each future on the spot, as `fate(future, call)` decides."""

    def __init__(self, *fates):
        self.fates, self.designs, self.futures = iter(fates), [], []

    def submit(self, function, x):
        self.designs.append(x.tolist())
        self.futures.append(future := Future())
        next(self.fates, finish)(future, lambda: function(x))
        return future


def finish(future, call):
    future.set_result(call())


def kill(future, call):
    future.set_exception(BrokenExecutor("out of memory"))


def cancel(future, call):
    future.cancel()


def hang(future, call):
    pass


def test_exactly_batch_size_calls_are_in_flight(monkeypatch):
    propose, loads = RandomLearner.propose, []

    def counting(self, data, q, tolerance):
        loads.append(len(data.pending) + q)
        return propose(self, data, q, tolerance)

    monkeypatch.setattr(RandomLearner, "propose", counting)
    together = threading.Barrier(3, timeout=PATIENCE)
    study = Study(one_output())
    with ThreadPoolExecutor(8) as pool:
        study.run(lambda x: together.wait(), 12, batch_size=3, executor=pool, progress=False)
    assert set(loads) == {3}
    assert study.Y.isfinite().sum() == 12


def test_a_slow_call_holds_up_no_other_worker():
    study, others = Study(one_output(), seed=0), threading.Semaphore(0)
    slow = study.ask()[0].tolist()

    def simulator(x):
        if x.tolist() == slow:
            assert all(others.acquire(timeout=PATIENCE) for _ in range(7))
        others.release()
        return bowl(x)

    with ThreadPoolExecutor(2) as pool:
        study.run(simulator, 8, batch_size=2, executor=pool, progress=False)
    assert torch.allclose(study.Y, outputs(study.X))


def test_calls_in_flight_may_overturn_a_verdict(monkeypatch):
    executor = Scripted(finish, hang)

    def verdict(self, data, tolerance):
        if len(data.observations) == 1:
            executor.futures[1].set_result([1.0])
        return "converged" if len(data.observations) in (1, 4) else None

    monkeypatch.setattr(RandomLearner, "verdict", verdict)
    study = Study(one_output())
    study.run(bowl, 20, batch_size=2, executor=executor, progress=False)
    assert (len(study.X), len(study.pending), study.stop_reason) == (4, 0, "converged")


def test_quick_failures_do_not_end_a_run_while_a_slow_call_may_succeed():
    def fail_last(future, call):
        finish(future, call)
        threading.Timer(0.1, executor.futures[0].set_result, [[1.0]]).start()

    executor = Scripted(hang, finish, fail_last)
    study = Study(one_output(), n_initial=2)
    study.run(lambda x: math.nan, 6, batch_size=3, executor=executor, progress=False)
    assert (len(study.X), len(study.failures)) == (6, 5)


def test_ctrl_c_keeps_what_has_finished_and_cancels_the_rest(path, monkeypatch):
    executor = Scripted(hang, hang, hang, finish)

    def interrupted(self, data, tolerance):
        if executor.futures:
            executor.futures[0].set_result([7.0])
            executor.futures[1].set_result("CalledProcessError: died with SIGINT")
            raise KeyboardInterrupt

    monkeypatch.setattr(RandomLearner, "verdict", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Study(one_output(), path=path).run(bowl, 9, batch_size=4, executor=executor, progress=False)
    study = Study(one_output(), path=path)
    assert study.X.tolist() == [executor.designs[3], executor.designs[0]]
    assert study.pending.tolist() == executor.designs[1:3]
    assert executor.futures[2].cancelled()


@pytest.mark.parametrize("loss", [kill, cancel])
def test_a_lost_call_is_run_again_and_does_not_count(loss):
    executor, study = Scripted(*[loss] * (ATTEMPTS - 1)), Study(one_output())
    study.run(bowl, 2, executor=executor, progress=False)
    assert executor.designs[:ATTEMPTS] == [study.X[0].tolist()] * ATTEMPTS
    assert study.Y.isfinite().sum() == 2


def test_a_design_that_kills_every_worker_ends_as_a_failed_call():
    executor, study = Scripted(*[kill] * ATTEMPTS), Study(one_output())
    study.run(bowl, 2, executor=executor, progress=False)
    assert list(study.failures) == [0]
    assert "out of memory" in study.failures[0]


def test_an_executor_that_cancels_everything_fails_no_design():
    study = Study(one_output())
    with pytest.raises(BrokenExecutor, match="cancelled"):
        study.run(bowl, 2, executor=Scripted(*[cancel] * ATTEMPTS), progress=False)
    assert (len(study.X), len(study.pending)) == (0, 1)


class MeshError(Exception):
    """Its two arguments keep it from being unpickled, which would break a process pool."""

    def __init__(self, node, reason):
        super().__init__(f"node {node}: {reason}")


def bad_mesh_on_the_left(x):
    if x[0] < -0.5:
        raise MeshError(7, "inverted")
    return bowl(x)


def crash_on_the_left(x):
    return os._exit(1) if x[0] < -0.5 else bowl(x)


def test_exceptions_come_back_from_worker_processes(processes):
    study = Study(one_output(), seed=0, n_initial=20)
    study.run(bad_mesh_on_the_left, 20, batch_size=2, executor=processes, progress=False)
    assert list(study.failures) == (study.X[:, 0] < -0.5).nonzero().flatten().tolist()
    assert "node 7: inverted" in study.failures.popitem()[1]


def test_a_worker_loads_neither_torch_nor_botorch():
    sent = pickle.dumps((Simulation(np.sum, ("y",), 60.0), one_output().arguments(torch.ones(2))))
    code = (
        "import pickle, sys; call, arguments = pickle.load(sys.stdin.buffer); "
        "print(call(*arguments), {'torch', 'botorch', 'scipy'} & set(sys.modules))"
    )
    worker = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True)
    assert worker.stdout.strip() == b"[2.0] set()"


def test_a_simulator_that_cannot_be_sent_fails_no_design(processes):
    study = Study(one_output())
    with pytest.raises(Exception, match=r"pickle|local object"):
        study.run(lambda x: 0, 5, executor=processes, progress=False)
    assert len(study.X) == 0


def test_a_broken_pool_ends_the_run_with_the_journal_whole(processes, path):
    study = Study(one_output(), seed=0, path=path)
    with pytest.raises(BrokenExecutor, match="new executor"):
        study.run(crash_on_the_left, 40, batch_size=2, executor=processes, progress=False)
    resumed = Study(one_output(), path=path)
    assert torch.equal(resumed.X, study.X)
    assert (resumed.pending[:, 0] < -0.5).any()
    resumed.run(bowl, 40, progress=False)
    assert resumed.Y.isfinite().sum() == 40
    assert distinct(resumed.X)


def test_a_dask_cluster_that_loses_a_worker_finishes_the_study(path, tmp_path):
    dask = pytest.importorskip("dask")
    distributed = pytest.importorskip("distributed")
    study, died = Study(one_output(), seed=0, path=path), tmp_path / "died"
    fatal, failing = study.ask(2).tolist()

    def simulator(x):
        if x.tolist() == fatal and not died.exists():
            died.touch()
            os._exit(1)
        if x.tolist() == failing:
            raise ArithmeticError("diverged")
        return x[0] + x[1]

    # With no failure allowed, Dask raises KilledWorker, and running the point again is up to us.
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        with pytest.raises(TypeError, match="get_executor"):
            study.run(simulator, 10, executor=client)
        executor = client.get_executor(pure=False)
        study.run(simulator, 10, batch_size=2, executor=executor, progress=False)
    assert died.exists()
    assert (len(study.X), len(study.pending)) == (10, 0)
    assert distinct(study.X)
    assert [study.X[i].tolist() for i in study.failures] == [failing]
    good = study.Y[:, 0].isfinite()
    assert torch.equal(study.Y[good, 0], study.X[good].sum(-1))
