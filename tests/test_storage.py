"""The model file."""

import datetime
import io
import json
import os
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorkg as tk

QUESTION = "Marie Curie", "field of work"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tkg"


@pytest.fixture
def saved(path, scientists):
    tk.SimplE(3, random_state=0).fit(scientists).save(path)
    return path


def rewrite(path, name, change):
    """Replace one member of the zip by `change` of it, or drop it if that gives None."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    is_json, raw = name.endswith(".json"), members.pop(name)
    changed = change(json.loads(raw) if is_json else np.load(io.BytesIO(raw)))
    if changed is not None:
        buffer = io.BytesIO()
        np.save(buffer, changed)
        members[name] = json.dumps(changed) if is_json else buffer.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_model_opens_whole(make, scientists, path, dtype):
    train, valid, _ = scientists.split(random_state=0)
    model = make(np.int64(4), dtype, reg=np.float32(0.25) / 256).fit(train, valid)
    model.save(path)
    loaded = tk.load(path)
    assert type(loaded) is type(model)
    assert loaded.factors_._fields == model.factors_._fields
    assert all(map(np.array_equal, loaded.factors_, model.factors_))
    assert loaded.complete(*QUESTION).equals(model.complete(*QUESTION))
    assert loaded.score(valid) == model.score(valid)
    pd.testing.assert_frame_equal(loaded.history_, model.history_)
    assert loaded.solver_.get_params() == model.solver_.get_params()
    assert (loaded.stop_reason_, loaded.relative_error_) == (
        model.stop_reason_,
        model.relative_error_,
    )
    assert all(map(np.array_equal, loaded.fit(train, valid).factors_, model.factors_))


def test_the_file_is_json_and_plain_arrays(saved):
    with np.load(saved, allow_pickle=False) as members:
        header = json.loads(members["model.json"])
        assert members["heads"].shape == (len(header["entities"]), 3)
    assert (header["version"], header["entities"][2]) == (1, "Marie Curie")


simple_labels = st.one_of(
    st.text(st.characters()),
    st.sampled_from(["NA", "nan", "null", "None", "007", "7", "7.0", "1e3", 7, "\ud800"]),
    st.sampled_from([pd.Timestamp("2001-02-03 04:05"), pd.Period("1999-11"), datetime.date.min]),
    st.integers(),
    st.floats(allow_nan=False),
    st.binary(),
    st.datetimes(),
)


@given(st.lists(simple_labels | st.tuples(simple_labels, simple_labels), min_size=1, unique=True))
def test_labels_come_back_with_their_types(path, labels):
    tk.CP(1, tk.ALS(0, max_iter=1)).fit([(x, x, x) for x in labels]).save(path)
    loaded = tk.load(path)
    for found in (loaded.entities_, loaded.relations_):
        assert [(x, type(x)) for x in found] == [(x, type(x)) for x in labels]
    assert len(loaded.score_triples([(x, x, x) for x in labels])) == len(labels)


def test_a_model_without_its_facts_asks_for_them(scientists, path):
    train, valid, test = scientists.split(random_state=0)
    model = tk.SimplE(8, random_state=0).fit(train)
    model.save(path, facts=False)
    assert "facts.npy" not in zipfile.ZipFile(path).namelist()
    bare = tk.load(path)
    for use in (lambda: bare.complete(*QUESTION), lambda: tk.evaluate(bare, test)):
        with pytest.raises(ValueError, match="known="):
            use()
    with pytest.raises(ValueError, match=r"135 facts, and only 7 were given"):
        tk.evaluate(bare, test, known=[valid])
    assert bare.complete(*QUESTION, known=train).equals(model.complete(*QUESTION))
    assert tk.evaluate(bare, test, [train]).to_dict() == tk.evaluate(model, test).to_dict()
    assert str(tk.evaluate(bare, test, [train, test])) == str(tk.evaluate(model, test))
    assert len(bare.complete(*QUESTION, include_known=True)) == 10


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda h: h | {"version": 2}, "newer"),
        ("model.json", lambda h: h | {"format": "other"}, "not a tensorkg model"),
        ("model.json", lambda h: None, "not a tensorkg model"),
        ("model.json", lambda h: h | {"model": "os.system"}, "unknown"),
        ("model.json", lambda h: h | {"entities": h["entities"][1:]}, "heads has shape"),
        ("model.json", lambda h: h | {"relations": ["r"] * 5}, "twice"),
        ("model.json", lambda h: h | {"solver_used": None}, "damaged"),
        ("tails.npy", lambda a: a[:, :2], "tails has shape"),
        ("tails.npy", lambda a: a * np.nan, "finite"),
        ("tails.npy", lambda a: a.astype(object), "damaged"),
        ("inverses.npy", lambda a: None, "damaged"),
        ("facts.npy", lambda a: None, "damaged"),
        ("facts.npy", lambda a: a + 1, "positions"),
        ("facts.npy", lambda a: a - 1, "positions"),
        ("reflexive.npy", lambda a: a[1:], "flag per relation"),
    ],
)
def test_a_file_that_does_not_agree_with_itself(saved, name, change, message):
    rewrite(saved, name, change)
    with pytest.raises(ValueError, match=message):
        tk.load(saved)


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_cut_or_corrupted_file_is_refused_or_unharmed(saved, where, flip):
    data, damaged = bytearray(saved.read_bytes()), saved.with_name("damaged")
    at = int(where * len(data))
    damaged.write_bytes(data[:at])
    with pytest.raises(ValueError, match="cut off"):
        tk.load(damaged)
    data[at] ^= flip
    damaged.write_bytes(data)
    try:
        answers = tk.load(damaged).complete(*QUESTION)
    except ValueError:
        return
    assert answers.equals(tk.load(saved).complete(*QUESTION))


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()
    with pytest.raises(TypeError, match="Cannot save the label"):
        tk.CP(1).fit([(frozenset(), "r", "b")]).save(saved)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        tk.CP(1).fit([("a", "r", "b")]).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_large_model_is_mapped_and_its_file_stays_as_it_is(make, scientists, path, monkeypatch):
    model = make(max_iter=2).fit(scientists)
    model.save(path)
    assert not isinstance(tk.load(path).factors_[0], np.memmap)
    monkeypatch.setattr("tensorkg.archives._WORTH_MAPPING", 1000)
    mapped, before = tk.load(path), path.read_bytes()
    assert all(isinstance(x, np.memmap) and x.ctypes.data % 64 == 0 for x in mapped.factors_)
    assert mapped.complete(*QUESTION).equals(model.complete(*QUESTION))
    tk.load(path).factors_[0][:] = 0
    assert path.read_bytes() == before
    if os.name == "posix":
        tk.CP(1).fit([("a", "r", "b")]).save(path)
        assert mapped.complete(*QUESTION).equals(model.complete(*QUESTION))


@pytest.mark.skipif(os.name != "posix", reason="replaces a mapped file")
def test_joblibs_workers_get_the_mapped_model_and_not_its_successor(saved, scientists):
    factor = tk.load(saved, mmap=True).factors_[0]
    tk.SimplE(3, random_state=1).fit(scientists).save(saved)
    (copied,) = joblib.Parallel(2)([joblib.delayed(np.array)(factor)])
    np.testing.assert_array_equal(copied, factor)


def test_a_mapped_model_is_checked_too(scientists, path):
    tk.CP(64, tk.ALS(max_iter=1)).fit(scientists).save(path)
    data = bytearray(path.read_bytes())
    data[data.index(b"tails.npy") - 1000] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"damaged.*CRC"):
        tk.load(path, mmap=True)
    assert tk.load(path, mmap=True, verify=False).rank == 64
