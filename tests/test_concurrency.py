"""One seed gives one result in any thread, process or install, and BLAS is left as found."""

import hashlib
import multiprocessing
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dense
import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tensorkg as tk
from tensorkg.engines.cpu import solving
from tensorkg.engines.cpu.threads import Threads


def fingerprint(model=None):
    rows = dense.random_graph(0, 3000, 12, 40_000, hubs=True).to_frame().iloc[:, :3].astype(str)
    train, _, test = tk.KnowledgeGraph.from_triples(rows).split(random_state=0)
    model = model or tk.CP(40, tk.ALS(max_iter=3), random_state=0)
    model.fit(train)
    arrays = [*model.factors_, model.history_["objective"], tk.evaluate(model, test).ranks]
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def in_new_process(code, **environment):
    env = os.environ | environment | {"PYTHONPATH": str(Path(__file__).parent)}
    return subprocess.check_output([sys.executable, "-c", code], text=True, env=env).strip()


def test_any_thread_count(make):
    assert len({fingerprint(make(40, n_jobs=n, max_iter=3)) for n in (1, 2, 5)}) == 1


def test_another_process():
    code = "import test_concurrency as t; print(t.fingerprint())"
    assert in_new_process(code, PYTHONHASHSEED="1", OPENBLAS_NUM_THREADS="1") == fingerprint()


def test_fits_in_threads_leave_the_blas_limit_as_found():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda _: fingerprint(), range(4))) == {fingerprint()}
        assert blas_threads() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
def test_a_child_forked_during_another_threads_fit():
    expected, before = fingerprint(), blas_threads()
    busy = Threads(2)
    with ThreadPoolExecutor(1) as other, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        other.submit(busy.__enter__).result()
        assert blas_threads() == {1}
        with multiprocessing.get_context("fork").Pool(1) as pool:
            other.submit(busy.__exit__).result()
            assert pool.apply_async(fingerprint).get(120) == expected
            assert pool.apply_async(blas_threads).get(120) == before


def test_joblib_workers():
    results = joblib.Parallel(2)(joblib.delayed(fingerprint)() for _ in range(2))
    assert set(results) == {fingerprint()}


def test_one_job_uses_one_thread_and_an_error_restores_the_limit(monkeypatch):
    seen = []

    def fail(*_):
        seen.append((threading.current_thread(), blas_threads()))
        raise KeyboardInterrupt

    monkeypatch.setattr(solving, "_solve_rows", fail)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with pytest.raises(KeyboardInterrupt):
            fingerprint(tk.CP(40, n_jobs=1))
        assert blas_threads() == before
    assert seen == [(threading.current_thread(), {1})]


def test_an_install_with_no_writable_cache():
    code = """
from numba.core import caching
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
import tensorkg as tk
print(tk.CP(2, tk.ALS(reg=0)).fit([(0, 0, 1)]).score_triples([(0, 0, 1)]).round(2))
"""
    assert in_new_process(code) == "[1.]"


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, tensorkg.cli; print({'numba', 'pandas', 'sklearn'} & set(sys.modules))"
    assert in_new_process(code) == "set()"
