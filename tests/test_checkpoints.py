"""Fits that are stopped, and go on."""

import gc
import io
import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tensorkg as tk
from tensorkg import archives


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


@pytest.fixture
def history(monkeypatch):
    """The bytes of every checkpoint that is written."""
    written, write = [], archives.write

    def record(path, *contents):
        write(path, *contents)
        written.append(path.read_bytes())

    monkeypatch.setattr(archives, "write", record)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return written


def assert_same(model, other):
    assert all(map(np.array_equal, model.factors_, other.factors_))
    assert model.history_.drop(columns="seconds").equals(other.history_.drop(columns="seconds"))
    assert (model.stop_reason_, model.relative_error_) == (
        other.stop_reason_,
        other.relative_error_,
    )
    settings = [fit.solver_.changed(init=None).get_params() for fit in (model, other)]
    assert settings[0] == settings[1]


def assert_resumes(build, path, history, *arguments, most=5, **keywords):
    undisturbed = build().fit(*arguments, **keywords)
    assert_same(build().fit(*arguments, **keywords, checkpoint=tk.Checkpoint(path, 0)), undisturbed)
    for moment in {*np.linspace(0, len(history) - 1, most).astype(int).tolist()}:
        path.write_bytes(history[moment])
        assert_same(build().fit(*arguments, **keywords, checkpoint=path, resume=True), undisturbed)


@pytest.mark.parametrize("case", ["plain", "valid", "unknown"])
def test_a_resumed_fit_is_the_undisturbed_one(make, scientists, path, history, case):
    train, valid, test = scientists.split(10, 10, random_state=0)
    if case == "unknown":
        train = replace(train, values=3.0 + np.arange(len(train)) % 4).with_unknown(test)
    dtype, held = "float64" if case == "unknown" else "float32", valid if case == "valid" else None
    assert_resumes(lambda: make(6, dtype, max_iter=9), path, history, train, held)


@pytest.mark.parametrize("model", [tk.SimplE, tk.ComplEx])
def test_a_fit_stopped_during_its_trials(towns, path, history, model):
    assert_resumes(lambda: model(6, random_state=0), path, history, towns)
    path.write_bytes(history[0])
    with pytest.raises(ValueError, match="before the first sweep"):
        tk.load(path)


@pytest.mark.parametrize("reg", [None, 0.01])
def test_trials_go_on_where_they_were(towns, path, history, reg):
    def fit():
        model = tk.SimplE(6, tk.WeightedALS(reg=reg), random_state=0)
        return model.fit(towns, checkpoint=tk.Checkpoint(path, 0), resume=True)

    expected, left = fit(), []
    for saved in history.copy():
        path.write_bytes(saved)
        history.clear()
        assert_same(fit(), expected)
        left.append(len(history))
    assert left == sorted(left, reverse=True)
    assert len({*left[: -len(expected.history_)]}) > 1


@pytest.mark.parametrize("nonnegative", [False, True])
def test_with_attributes(scientists, path, history, nonnegative):
    table = pd.DataFrame({"size": np.arange(40.0) % 3}, scientists.entities[:40])
    solver = tk.ALS((0.1, 0.2, 0.3), nonnegative=nonnegative, max_iter=9)
    assert_resumes(
        lambda: tk.RESCAL(4, solver, random_state=0), path, history, scientists, attributes=table
    )


@pytest.mark.parametrize("solver", [tk.SGD, tk.WeightedALS])
@pytest.mark.parametrize("init", ["spectral", "model"])
def test_with_rules_weights_and_starts(scientists, path, history, solver, init):
    init = tk.SimplE(4, random_state=1).fit(scientists) if init == "model" else init
    options = {"rules": [tk.Symmetric("worked with")], "random_state": 0}
    assert_resumes(
        lambda: tk.SimplE(4, solver(max_iter=6, init=init), **options), path, history, scientists,
        sample_weight=1 + np.arange(len(scientists)) % 3,
    )  # fmt: skip


def test_a_fit_without_a_seed_goes_on_with_its_own_draws(scientists, path, history):
    model = tk.ComplEx(4, tk.SGD(max_iter=4))
    factors = model.fit(scientists, checkpoint=tk.Checkpoint(path, 0)).factors_
    path.write_bytes(history[1])
    assert (tk.load(path).stop_reason_, len(tk.load(path).history_)) == ("unfinished", 2)
    model.fit(scientists, checkpoint=path, resume=True)
    assert all(map(np.array_equal, model.factors_, factors))


@pytest.fixture
def unfinished(scientists, path, history):
    model = tk.CP(4, tk.WeightedALS(max_iter=4), random_state=0)
    model.fit(scientists, checkpoint=tk.Checkpoint(path, 0))
    path.write_bytes(history[1])
    return model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: {"X": g.subset(np.arange(len(g)) > 0)}, "different data: the triples"),
        (lambda g: {"X": replace(g, values=2 * g.values)}, "different data: the values"),
        (lambda g: {"X": replace(g, entities=g.entities + "!")}, "different data: the labels"),
        (lambda g: {"sample_weight": np.arange(1, len(g) + 1)}, "the sample weights"),
        (lambda g: {"valid": [("Marie Curie", "lived in", "Paris")]}, "the validation triples"),
        (lambda g: {"rank": 5}, "rank was 4, not 5"),
        (lambda g: {"solver__reg": 0.5}, "reg was None, not 0.5"),
        (lambda g: {"random_state": 1}, "random_state was 0"),
        (lambda g: {"resume": None}, "unfinished fit. Give resume=True"),
    ],
)
def test_a_checkpoint_serves_only_its_own_fit(unfinished, scientists, path, change, message):
    before, arguments = path.read_bytes(), {"X": scientists, "resume": True} | change(scientists)
    settings = {name: arguments.pop(name) for name in arguments.keys() & unfinished.get_params()}
    with pytest.raises(ValueError, match=message):
        unfinished.set_params(**settings).fit(**arguments, checkpoint=path)
    assert path.read_bytes() == before
    unfinished.fit(**arguments | {"resume": False}, checkpoint=path)
    assert tk.load(path).stop_reason_ != "unfinished"


@pytest.mark.parametrize("member", ["model.json", "checkpoint"])
def test_an_altered_checkpoint_reaches_no_kernel(unfinished, scientists, path, member):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if member == "model.json":
        header = json.loads(members[member])
        header["checkpoint"]["content"]["last"]["items"][0].reverse()
        members[member] = json.dumps(header)
    else:
        np.save(small := io.BytesIO(), np.ones((1, 1)))
        members[max(name for name in members if name.startswith(member))] = small.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(ValueError, match="damaged"):
        unfinished.fit(scientists, checkpoint=path, resume=True)


@pytest.mark.parametrize("resume", [None, True, False])
def test_a_checkpoint_replaces_no_other_file(scientists, path, resume):
    model = tk.CP(2).fit(scientists)
    for save in (model.save, lambda path: path.write_text("a\tr\tb\n")):
        save(path)
        before = path.read_bytes()
        with pytest.raises(ValueError, match="is not a"):
            model.fit(scientists, checkpoint=path, resume=resume)
        assert path.read_bytes() == before


def test_what_cannot_be_saved_is_refused_before_the_fit(scientists, path, monkeypatch):
    monkeypatch.delattr("tensorkg.models.base.train")
    with pytest.raises(FileNotFoundError):
        tk.CP(2).fit(scientists, checkpoint=path / "nowhere")
    with pytest.raises(TypeError, match="Cannot save the label"):
        tk.CP(2).fit([(frozenset(), "r", "b")], checkpoint=path)


def test_ctrl_c_saves_the_running_sweep(scientists, path, monkeypatch):
    def build():
        return tk.CP(4, tk.ALS(max_iter=8, tol=0), random_state=0, verbose=False)

    calls, handler = iter(range(99)), signal.getsignal(signal.SIGINT)
    with monkeypatch.context() as patch:
        patch.setattr(
            "tensorkg.models.training.require_finite_fit",
            lambda _: next(calls) == 2 and signal.raise_signal(signal.SIGINT),
        )
        with pytest.raises(KeyboardInterrupt):
            build().fit(scientists, checkpoint=path)
    assert (len(tk.load(path).history_), signal.getsignal(signal.SIGINT)) == (3, handler)
    assert_same(build().fit(scientists, checkpoint=path, resume=True), build().fit(scientists))


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_the_command_survives_each_signal(scientists, tmp_path):
    tk.write(scientists, tmp_path / "facts.tsv")
    output, checkpoint = tmp_path / "m.tkg", tmp_path / "m.tkg.checkpoint"
    options = "--model complex --rank 8 --max-iter 1500 --resume --checkpoint-every 0.02"
    command = [
        sys.executable,
        "-m",
        "tensorkg",
        "fit",
        "facts.tsv",
        "-o",
        "m.tkg",
        *options.split(),
    ]
    undisturbed = tk.ComplEx(8, tk.SGD(max_iter=1500), random_state=0, verbose=False).fit(
        scientists
    )
    for number, code in ((signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        before = checkpoint.exists() and checkpoint.read_bytes()
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as fit:
            while fit.poll() is None and before == (
                checkpoint.exists() and checkpoint.read_bytes()
            ):
                time.sleep(0.002)
            fit.send_signal(number)
            message = fit.communicate()[1]
        assert (fit.returncode, "--resume" in message) == (code, code > 0), message
        assert tk.load(checkpoint).stop_reason_ == "unfinished"
        assert not output.exists()
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert_same(tk.load(output), undisturbed)
    assert {file.name for file in tmp_path.iterdir()} == {"facts.tsv", "m.tkg"}


def test_a_fit_leaves_no_array_to_the_cycle_collector(make, scientists, tmp_path):
    """The command line seldom runs it, so each checkpoint's would add up."""
    model, plan = make(max_iter=2), tk.Checkpoint(tmp_path / "c", every=0)
    model.fit(scientists, checkpoint=plan)
    gc.collect(1)
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        model.fit(scientists, checkpoint=plan)
        gc.collect(1)
        assert not any(isinstance(x, np.ndarray) for x in gc.get_referents(*gc.garbage))
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
