"""Choosing the torch engine, and what crosses between host and device."""

import gc
import sys

import dense
import numpy as np
import pytest
import tensorly
import torch
from conftest import MODELS, builder
from gpu_like import like_a_gpu

import tensorkg as tk
from tensorkg.engines.pytorch import engine as torch_engine
from tensorkg.engines.pytorch.device import Device
from tensorkg.engines.selection import open_engine


@pytest.fixture(scope="module")
def graph():
    return dense.random_graph(0, 40, 3, 400).with_unknown([(1, 1, 1), (2, 0, 3)])


@pytest.fixture
def pytorch_backend():
    tensorly.set_backend("pytorch")
    yield
    tensorly.set_backend("numpy")


def kind(device):
    return type(open_engine(device, "float32", None)).__name__


def test_a_device_picks_its_engine_and_leaves_tensorly_alone(graph):
    assert [*map(kind, (None, "cpu"))] == ["CpuEngine"] * 2
    assert [*map(kind, ("torch", torch.device("cpu")))] == ["TorchEngine"] * 2
    tk.CP(2, device="torch").fit(graph)
    assert tensorly.get_backend() == "numpy"


@pytest.mark.parametrize("model", [tk.RESCAL, tk.SimplE])
def test_tensorlys_backend_picks_torch(pytorch_backend, graph, model):
    assert [*map(kind, (None, "cpu"))] == ["TorchEngine"] * 2
    with torch.device("meta"):
        fitted = model(3, device="cpu", random_state=0).fit(graph)
        container = fitted.to_tensorly()
    assert np.allclose(container.to_tensor().numpy(), dense.scores(fitted), atol=1e-5)
    assert tensorly.get_backend() == "pytorch"


@pytest.mark.parametrize(
    ("gpus", "device", "message"),
    [
        (0, "cuda", "needs a GPU"),
        (1, "cuda:1", 'the last GPU is "cuda:0"'),
        (1, "cuda:x", "no device"),
        (1, "gpu", 'must be "cpu", "cuda"'),
        (1, "mps", 'must be "cpu", "cuda"'),
        (1, "torch:0", "no device"),
        (1, 0, 'must be "cpu", "cuda"'),
    ],
)
def test_a_device_that_is_not_there_is_an_error(graph, monkeypatch, gpus, device, message):
    fitted = tk.CP(2).fit(graph).set_params(device=device)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    for job in (lambda: fitted.fit(graph), lambda: fitted.complete(1, 0)):
        with pytest.raises(ValueError, match=message):
            job()


def test_without_torch_the_error_names_the_extra(graph, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModuleNotFoundError, match='"torch" extra'):
        tk.CP(2, device="cuda").fit(graph)


def test_the_commands_take_a_device(run, monkeypatch):
    run("fit facts.csv -o model.tkg --rank 4 --device torch")
    ask = "evaluate model.tkg facts.csv"
    assert run(ask, "--device", "torch") == run(ask)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "needs a GPU" in run("fit missing.csv -o model.tkg --device cuda", fails=True)


def test_n_jobs_holds_for_the_fit_alone(graph, monkeypatch):
    before, during, invert = torch.get_num_threads(), [], torch.linalg.inv_ex
    monkeypatch.setattr(
        torch.linalg, "inv_ex", lambda *x: during.append(torch.get_num_threads()) or invert(*x)
    )
    tk.CP(2, device="torch", n_jobs=1).fit(graph)
    assert (set(during), torch.get_num_threads()) == ({1}, before)


@pytest.mark.parametrize(
    ("name", "settings", "waits"),
    [
        ("SimplE-WeightedALS", {}, 1),
        ("ComplEx-softmax", {"relation_weight": 1}, 1),
        ("RESCAL-softmax", {}, 1),
        ("SimplE-logistic", {}, 1),
        ("CP-ALS", {"accelerate": False}, 6),
        ("RESCAL-ALS", {"accelerate": False}, 6),
    ],
)
def test_a_sweep_moves_no_data_and_waits_only_for_a_few_numbers(graph, name, settings, waits):
    def counts(sweeps):
        model = builder(*MODELS[name])(max_iter=sweeps, tol=0, **settings)
        with like_a_gpu() as watch:
            model.set_params(device="torch").fit(graph)
        return watch.counts

    extra = counts(4) - counts(3)
    assert (extra["waits"], extra["bytes out"]) == (waits, 0)
    assert not extra["bytes in"] or "ALS" not in name  # SGD sends its draws


def test_a_gpu_keeps_a_models_factors_while_they_are_the_same(graph):
    model = tk.CP(50, tk.ALS(max_iter=1), random_state=0).fit(graph).set_params(device="torch")
    with like_a_gpu() as watch:
        first = model.score_triples(graph)
        watch.counts.clear()
        model.complete(1, 0)
        assert watch.counts["bytes in"] < model.factors_.relations.nbytes
        with pytest.raises(ValueError, match="read-only"):
            model.factors_.heads[:] = 0
        model.factors_ = model.factors_._replace(heads=2 * model.factors_.heads)
        assert np.allclose(model.score_triples(graph), 2 * first)
        model.factors_.tails.flags.writeable = True
        model.factors_.tails[:] *= 2
        assert np.allclose(model.score_triples(graph), 4 * first)
    assert np.allclose(model.set_params(device="cpu").score_triples(graph), 4 * first, atol=1e-5)
    del model
    gc.collect()
    assert not torch_engine._residents


def test_the_cpu_engine_takes_factors_of_which_only_some_are_read_only(graph):
    model = tk.SimplE(4, random_state=0).fit(graph)
    before = model.complete(1, 0), model.complete([1, 2], 0)
    model.factors_.tails.flags.writeable = False
    assert model.complete(1, 0).equals(before[0])
    assert model.complete([1, 2], 0).equals(before[1])


def test_products_keep_all_their_digits_whatever_torch_is_set_to():
    torch.set_float32_matmul_precision("high")
    with open_engine("torch", "float32", None):
        during = torch.backends.cuda.matmul.fp32_precision
    after = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    assert (during, after) == ("ieee", "high")


def test_a_fit_too_large_for_the_device_is_refused(graph, monkeypatch):
    with like_a_gpu():
        monkeypatch.setattr(Device, "free_bytes", lambda _: 2**21)
        with pytest.raises(MemoryError, match=r'on "cpu".*2 MB is free'):
            tk.CP(500, device="torch").fit(graph)
        monkeypatch.undo()


def test_running_out_of_the_devices_memory_is_a_plain_error(graph, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Device, "empty", fail)
    with pytest.raises(MemoryError, match="ran out of memory"):
        tk.CP(2, device="torch").fit(graph)
