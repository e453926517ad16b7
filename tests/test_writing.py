"""Graphs and tables as files: they read back the same, and labels stay text."""

import csv
import datetime
import json
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import rows_of
from hypothesis import example, given
from hypothesis import strategies as st

import tensorkg as tk

SUFFIXES = [".tsv", ".csv", ".parquet", ".xlsx", ".jsonl", ".nt", ".tns"]
TRAPS = [
    "", " ", "NA", "nan", "007", "7", "7.0", "1e3", "TRUE", "head", "relation", "tail", "=1+1",
    "'=1+1", "-1", "-ing", "@a", "+a(", "'", '"', '""', '"a"', "'\"a\"", "'\" \"", "# a", "---",
    "a,b,c\nd", "a\tb", "a\r\nb", "\0", "a\0b", "\ufeffa", "\ud800", "_x000D_", "<r>a</r>", "_:b",
    "http://x/a", "tensorkg:/a", "%41", "sep=;", "\x85", "2001-02-03", "' =",
]  # fmt: skip
texts = st.sampled_from(TRAPS) | st.text("a'\"=,;\t\n ", max_size=5) | st.text(max_size=8)
typed = st.one_of(
    texts, st.integers(), st.binary(), st.dates(), st.tuples(texts, st.integers()),
    st.floats(allow_nan=False),
)  # fmt: skip
values = st.floats(allow_nan=False, allow_infinity=False)


def triples(labels):
    return st.dictionaries(st.tuples(labels, labels, labels), values, max_size=8)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".csv.gz"])
@pytest.mark.filterwarnings("ignore:The labels .* differ only")
@given(triples(texts), st.booleans())
@example(
    {(x, x, x): 0.1 + 0.2 for x in TRAPS}
    | {("head", "relation", "tail"): 0, ("Object", "source", "predicate"): 1},
    True,
)
def test_any_text_reads_back_the_same(tmp_path, suffix, table, weighted):
    numbers = list(table.values()) if weighted and suffix != ".nt" else None
    graph = tk.KnowledgeGraph.from_triples(list(table), numbers)
    tk.write(graph, tmp_path / f"graph{suffix}")
    back = tk.read(tmp_path / f"graph{suffix}")
    assert contents(back) == contents(graph)


def contents(graph):
    labels = [[(x, type(x)) for x in each.tolist()] for each in (graph.entities, graph.relations)]
    return labels, graph.coords.tolist(), graph.values.tolist()


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".tns"])
@given(triples(typed) | triples(st.integers(-(2**63), 2**63 - 1)))
def test_labels_keep_their_types_where_the_format_has_any(tmp_path, suffix, table):
    graph = tk.KnowledgeGraph.from_triples(list(table), list(table.values()))
    tk.write(graph, tmp_path / f"graph{suffix}")
    assert contents(tk.read(tmp_path / f"graph{suffix}")) == contents(graph)


def test_tns_holds_the_whole_tensor(tmp_path):
    x = np.zeros((4, 4, 3))
    x[1, 2, 1], x[2, 2, 1] = 0.5, np.nan
    graph = tk.KnowledgeGraph.from_tensor(x)
    tk.write(graph, tmp_path / "x.tns")
    back = tk.read(tmp_path / "x.tns")
    assert (contents(back), back.unknown.tolist()) == (contents(graph), graph.unknown.tolist())
    np.testing.assert_array_equal(
        np.loadtxt(tmp_path / "x.tns"), [[2, 3, 2, 0.5], [3, 3, 2, np.nan]]
    )
    with pytest.warns(UserWarning, match="1 unknown cells are not written"):
        tk.write(graph, tmp_path / "x.tsv")


FORMULAS = ["=1+1", "+A1(2)", "-2+3|x", "@SUM(A1)", '"=1+1"', " =1", "\t=1"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_no_field_of_a_text_file_is_a_formula(tmp_path, suffix):
    table = pd.DataFrame({"head": FORMULAS, "relation": "r", "tail": "b", "=name": FORMULAS})
    tk.write(table, path := tmp_path / f"table{suffix}")
    with path.open(newline="") as lines:
        rows = list(csv.reader(lines, delimiter="," if suffix == ".csv" else "\t"))
    assert len(rows) == 1 + len(table)
    assert not [field for row in rows for field in row if field.strip()[0] in "=+-@"]
    assert [row[0] for row in rows_of(tk.read(path))] == FORMULAS


def test_tsv_leaves_harmless_labels_as_they_are(tmp_path):
    tk.write(tk.KnowledgeGraph.from_triples([("@ada", "-ing", "a, b")]), tmp_path / "x.tsv")
    assert (tmp_path / "x.tsv").read_text() == "head\trelation\ttail\n@ada\t-ing\ta, b\n"


def test_labels_are_cells_of_text_in_a_workbook(tmp_path):
    labels = ["=1+1", "007", "1e3", "<b>", "http://x/", 12, datetime.date(2001, 2, 3)]
    table = pd.DataFrame({"head": labels, "relation": 5, "tail": "#N/A", "score": 0.1 + 0.2})
    tk.write(table, tmp_path / "x.xlsx")
    _, *rows = openpyxl.load_workbook(tmp_path / "x.xlsx").active.iter_rows()
    assert {tuple(cell.data_type for cell in row) for row in rows} == {("s", "s", "s", "n")}
    assert [(row[0].value, row[3].value) for row in rows] == [(str(x), 0.1 + 0.2) for x in labels]


READERS = {
    ".tsv": lambda path: pd.read_csv(path, sep="\t"),
    ".csv": pd.read_csv,
    ".parquet": pd.read_parquet,
    ".xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    ".jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text("utf-8").splitlines())),
}


@pytest.mark.parametrize("suffix", READERS)
def test_pandas_reads_a_table_back(tmp_path, suffix):
    columns = {"name": ['a,\n\t"b"', None], "count": [1, 2], "true": [True, False]}
    table = pd.DataFrame(columns | {"score": [0.25, np.nan]}, pd.Index(["é", "x"], name="entity"))
    tk.write(table, path := tmp_path / f"table{suffix}")
    found, expected = (x.convert_dtypes() for x in (READERS[suffix](path), table.reset_index()))
    pd.testing.assert_frame_equal(found, expected)


def test_a_table_of_answers_as_triples(tmp_path, scientists):
    answers = tk.CP(4, random_state=0).fit(scientists).complete("Marie Curie", "lived in")
    for suffix, numbers in ((".nt", 1), (".tns", answers["score"])):
        tk.write(answers, tmp_path / f"new{suffix}")
        expected = answers.assign(score=numbers).itertuples(index=False, name=None)
        assert rows_of(tk.read(tmp_path / f"new{suffix}")) == list(expected)


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        ([("a", "r", "b", 0)], "x.nt", "no place for the triples' values"),
        ([(7, "r", "7")], "x.csv", "7 and '7' are the same as text"),
        ([("a" * 40000, "r", "b")], "x.xlsx", "A cell holds 32,767"),
        (pd.DataFrame({"x": np.zeros(2**20)}), "x.xlsx", "A sheet holds 1,048,575 rows"),
        (pd.DataFrame({"x": [1]}), "x.tns", "only triples"),
        ([("a", "r", "b")], "x.docx", "End it in"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, data, name, message):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        tk.write(tk.KnowledgeGraph.from_triples(data) if isinstance(data, list) else data, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_leaves_the_old_file(tmp_path, scientists, monkeypatch, suffix):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / f"x{suffix}").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space.*x{suffix}"):
        tk.write(scientists, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
