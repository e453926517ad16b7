import itertools
import logging
import os
import signal
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import tensorkg as tk
from tensorkg.cli import main

os.environ["MPLBACKEND"] = "agg"
os.environ["OMP_WAIT_POLICY"] = "passive"  # or torch's threads spin while other tests need the core
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it

# The first example of a test may compile kernels, so there is no deadline.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
# Without compilation the kernels are a thousand times slower.
settings.register_profile("uncompiled", settings.get_profile("quick"), max_examples=5)
settings.load_profile("uncompiled" if os.environ.get("NUMBA_DISABLE_JIT") else "quick")

LEAST_SQUARES = {
    "RESCAL-ALS": (tk.RESCAL, tk.ALS),
    "RESCAL-nonnegative": (tk.RESCAL, partial(tk.ALS, nonnegative=True)),
    "ASALSAN-ALS": (tk.ASALSAN, tk.ALS),
    "ASALSAN-nonnegative": (tk.ASALSAN, partial(tk.ALS, nonnegative=True)),
    "CP-nonnegative": (tk.CP, partial(tk.ALS, nonnegative=True)),
    "CP-ALS": (tk.CP, tk.ALS),
    "CP-WeightedALS": (tk.CP, tk.WeightedALS),
    "SimplE-WeightedALS": (tk.SimplE, tk.WeightedALS),
    "SimplE-ALS": (tk.SimplE, tk.ALS),
    "SimplE-ignr": (partial(tk.SimplE, ignr=True), tk.WeightedALS),
}
MODELS = LEAST_SQUARES | {
    "SimplE-logistic": (tk.SimplE, partial(tk.SGD, loss="logistic")),
    "ComplEx-softmax": (tk.ComplEx, tk.SGD),
    "CP-softmax": (tk.CP, tk.SGD),
    "DistMult-softmax": (tk.DistMult, tk.SGD),
    "ComplEx-margin": (tk.ComplEx, partial(tk.SGD, loss="margin")),
    "RESCAL-softmax": (tk.RESCAL, tk.SGD),
}


def neural(name, base=None, **usual):
    """Builds a neural model. Only then does torch load."""

    def build(**options):
        bases = [base()] if base else []
        return getattr(tk.neural, name)(*bases, **usual | options)

    return build


NEURAL = {
    **{name: neural(name) for name in ("TransE", "TransH", "TransR", "STransE")},
    "TransE-L1": neural("TransE", norm=1),
    "ConvE": neural("ConvE", filters=3),
    "ConvKB": neural("ConvKB", filters=3),
    "ERMLP": neural("ERMLP", hidden=3),
    "NTN": neural("NTN", slices=3),
    "TransHExt": neural("WeExt", neural("TransH")),
    "STransEExt": neural("WeExt", neural("STransE", norm=1), error="relative", emphasis=0.5),
}


@pytest.fixture(params=MODELS)
def make(request):
    """Builds each model with each of its solvers. Solver settings go by their own names."""
    return builder(*MODELS[request.param])


@pytest.fixture(params=LEAST_SQUARES)
def make_least_squares(request):
    return builder(*MODELS[request.param])


def rows_of(graph):
    return list(graph.to_frame().itertuples(index=False, name=None))


def builder(model, solver):
    def build(rank=5, dtype="float32", n_jobs=None, random_state=0, **solver_settings):
        options = {"dtype": dtype, "n_jobs": n_jobs, "random_state": random_state}
        return model(rank, solver(**solver_settings), verbose=False, **options)

    return build


@pytest.fixture(scope="session")
def scientists():
    return tk.datasets.demo()


@pytest.fixture
def data_folder():
    if not os.environ.get("TENSORKG_DATA"):
        pytest.skip("TENSORKG_DATA is not set")
    return Path(os.environ["TENSORKG_DATA"])


@pytest.fixture
def benchmark_graph(data_folder):
    return tk.datasets.load


@pytest.fixture(scope="session")
def towns():
    """People who know people, and visit inns, of their own town. A label ends in its town."""
    rng, rows = np.random.default_rng(0), []
    for town, i, j in itertools.product(range(6), range(14), range(14)):
        if i != j and rng.random() < 0.6:
            rows.append((f"p{i} {town}", "knows", f"p{j} {town}"))
        if j < 8 and rng.random() < 0.6:
            rows.append((f"p{i} {town}", "visits", f"inn{j} {town}"))
    return tk.KnowledgeGraph.from_triples(rows)


@contextmanager
def local_cluster(workers, **settings):
    """A client of one-thread workers, on this machine alone."""
    from distributed import Client, LocalCluster

    quiet = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **quiet, **settings) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as connected:
        yield connected


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, scientists):
    """Runs a command beside facts.csv. Gives its output, or its error if it fails."""
    monkeypatch.chdir(tmp_path)
    scientists.to_frame().iloc[:, :3].to_csv("facts.csv", index=False)

    def run(line, *more, fails=False):
        monkeypatch.setattr(sys, "argv", ["tensorkg", *line.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == fails, stop.value.code
        return stop.value.code if fails else capsys.readouterr().out

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)
