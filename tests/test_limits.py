"""Input past a limit, and jobs past the free memory, are refused at once."""

import gzip

import numpy as np
import pytest

import tensorkg as tk
from tensorkg import memory

MB = 10**6
GROUPS = {
    "version 2": (
        "0::/job/step\n",
        {
            "job/step": {"memory.max": "max", "memory.current": 1, "memory.stat": ""},
            "job": {
                "memory.max": 90 * MB,
                "memory.current": 70 * MB,
                "memory.stat": f"anon 1\ninactive_file {30 * MB}",
            },
        },
    ),
    "version 1, seen from inside": (
        "5:cpu:/docker/1\n4:memory:/docker/1\n0::/\n",
        {
            "memory": {
                "memory.limit_in_bytes": 60 * MB,
                "memory.usage_in_bytes": 20 * MB,
                "memory.stat": f"total_active_file {10 * MB}",
            }
        },
    ),
}


@pytest.fixture(params=GROUPS)
def container(request, tmp_path, monkeypatch):
    """A control group that leaves 50 MB."""
    membership, folders = GROUPS[request.param]
    for folder, files in folders.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_text(f"{content}\n" if content else "")
    (tmp_path / "cgroup").write_text(membership)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)


@pytest.mark.usefixtures("container")
def test_a_containers_limit_counts(scientists):
    with pytest.raises(
        MemoryError, match=r"needs about [\d,.]+ [MG]B of memory, and 50 MB is free"
    ):
        tk.RESCAL(1000).fit(scientists)
    assert tk.RESCAL(2).fit(scientists).factors_.entities.shape == (48, 2)


def test_a_file_too_large_is_refused_before_its_end_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 50 * MB)
    (path := tmp_path / "facts.tsv").write_bytes(b"a\tr\tb\n" * 10**6 + b"\xff")
    with pytest.raises(MemoryError, match=r"1,000,000 rows of .*facts.tsv needs about \d+ MB"):
        tk.read(path)
    (path := tmp_path / "facts.gz").write_bytes(gzip.compress(b"a\tr\tb\n" * 10**7 + b"\xff", 1))
    with pytest.raises(MemoryError, match=r"facts\.gz needs about"):
        tk.read(path)
    rows = np.random.default_rng(0).integers(1000, size=(10**6, 3))
    tk.write(tk.KnowledgeGraph.from_triples(rows), path := tmp_path / "facts.parquet")
    with pytest.raises(MemoryError, match=r"rows of .*facts\.parquet needs about"):
        tk.read(path)


@pytest.mark.parametrize(
    ("tail", "message"),
    [("x" * 2**25, "line 1 is longer than 16,777,216"), ("x\t" * 200_000, "100,000 columns")],
    ids=["line", "columns"],
)
def test_the_limits_of_text(tmp_path, tail, message):
    (path := tmp_path / "facts.tsv").write_text(f"a\tr\t{tail}\n")
    with pytest.raises(ValueError, match=message):
        tk.read(path)


def test_a_long_label_is_within_them(tmp_path):
    (path := tmp_path / "facts.csv").write_text(f'a,r,"{"x" * 10**6}"\na, "r",b\n')
    assert [*map(len, tk.read(path).entities)] == [1, 10**6, 1]
