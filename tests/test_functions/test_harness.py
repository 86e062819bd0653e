"""The benchmarks' saved runs."""

import math
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from benchmarks import harness
from benchmarks.harness import Benchmark, Job


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "RUNS", tmp_path)
    return lambda *argv: Benchmark("test", None, argv)


def test_a_stopped_benchmark_resumes_and_fresh_starts_over(bench):
    calls = []

    def run(seed):
        calls.append(seed)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return {"error": math.inf}

    with pytest.raises(KeyboardInterrupt):
        bench().run([Job("row", run, 4)])
    assert [r["error"] for r in bench().run([Job("row", run, 4)])["row"]] == [math.inf] * 4
    bench("--fresh", "--seeds", "2").run([Job("row", run, 4)])
    assert calls == [0, 1, 2, 2, 3, 0, 1]


def test_slow_jobs_get_few_seeds_and_only_selects_rows(bench):
    jobs = [
        Job("OTL quick", lambda seed: {}),
        Job("OTL slow", lambda seed: {"seconds": 16}),
        Job("Piston", lambda seed: {}),
    ]
    results = bench("--only", "otl").run(jobs)
    assert {name: len(runs) for name, runs in results.items()} == {"OTL quick": 20, "OTL slow": 5}


def test_two_workers_share_the_runs_and_both_get_them_all(bench):
    calls, both_at_work = [], Barrier(2, timeout=30)

    def run(seed):
        calls.append(seed)
        both_at_work.wait()
        return {}

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda b: b.run([Job("row", run, 6)]), [bench(), bench()])
    assert sorted(calls) == list(range(6))
    assert first == second
