"""Every format besides delimited text, and graphs from other libraries."""

import datetime
import io
import json
import sys

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyoxigraph as ox
import pytest
import scipy.io
import scipy.sparse as sp
from conftest import rows_of

import tensorkg as tk

CLEAN = [("a", "r", "b", 1), ("b", "s", "c", 1)]
HEADER = ("head", "relation", "tail")


@pytest.fixture
def save(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.fixture
def workbook(tmp_path):
    def workbook(merge=None, hide=None, **sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name == hide else "visible"
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "facts.xlsx")
        return tmp_path / "facts.xlsx"

    return workbook


def test_cells_are_read_as_the_text_that_they_show(workbook):
    rows = [["Facts"], [], [None, *HEADER, "Weight"], [None, 7, "007", 7.5, 0.1 + 0.7]]
    rows += [[None, datetime.date(2001, 2, 3), True, " NA ", "0.5"]]
    assert rows_of(tk.read(workbook(Facts=rows))) == [
        ("7", "007", "7.5", pytest.approx(0.8)),
        ("2001-02-03", "TRUE", "NA", 0.5),
    ]


def test_a_point_in_a_real_number_never_marks_thousands(workbook):
    rows = [("a", "r", "b", "1.250,5"), ("b", "r", "c", "1.234")]
    assert tk.read(workbook(Facts=rows)).values.tolist() == [1250.5, 1234]
    with pytest.raises(ValueError, match="one decimal mark"):
        tk.read(workbook(Facts=[rows[0], ("b", "r", "c", 1.234)]))


def test_which_sheet_is_read(workbook):
    facts, other = [HEADER, *(row[:3] for row in CLEAN)], [HEADER, ("x", "r", "y")]
    graph = tk.read(workbook(Notes=[["About this file"]], Facts=facts, Old=other, hide="Old"))
    assert rows_of(graph) == CLEAN
    assert graph.report.files[0].left_out == {"sheets": ["Notes", "Old"]}
    path = workbook(Train=facts, Test=other)
    with pytest.raises(ValueError, match=r"\['Train', 'Test'\].*sheet="):
        tk.read(path)
    assert rows_of(tk.read(path, sheet="test")) == [("x", "r", "y", 1)]
    with pytest.raises(ValueError, match="not among its sheets"):
        tk.read(path, sheet="Valid")


def test_merged_cells_belong_to_each_row(workbook):
    path = workbook(Facts=[HEADER, ("a", "r", "b"), (None, "r", "c")], merge="A2:A3")
    assert rows_of(tk.read(path)) == [("a", "r", "b", 1), ("a", "r", "c", 1)]


@pytest.mark.parametrize("cell", [None, "#N/A", "=A1", datetime.date(1867, 11, 7)])
def test_a_cell_without_a_result_is_an_error_with_its_row(workbook, cell):
    with pytest.raises(ValueError, match=r"row 4 .* no tail"):
        tk.read(workbook(Facts=[(), HEADER, ("a", "r", "b"), ("b", "r", cell)]))


def test_side_tables_from_a_workbook(workbook):
    path = workbook(People=[["Staff"], ["entity", "name", "age"], [7, "Ada", 36]])
    assert tk.read_attributes(path).to_dict("index") == {"7": {"name": "Ada", "age": 36}}


def test_parquet_keeps_types_and_finds_its_columns(tmp_path):
    frame = pd.DataFrame(
        {"Object": [2, 3], "note": "x", "Subject": [1, 2], "Predicate": ["r", "s"]}
    )
    frame.astype({"Predicate": "category"}).set_axis([5, 3]).to_parquet(
        path := tmp_path / "a.parquet"
    )
    assert rows_of(tk.read(path)) == [(1, "r", 2, 1), (2, "s", 3, 1)]
    assert rows_of(tk.read(io.BytesIO(path.read_bytes()), format="parquet")) == rows_of(
        tk.read(path)
    )
    frame.to_parquet(tmp_path / "parts", partition_cols=["Predicate"])
    assert rows_of(tk.read(tmp_path / "parts")) == rows_of(tk.read(path))
    frame.assign(score=[0.5, 1]).to_parquet(path)
    with pytest.raises(ValueError, match=r"'score' holds numbers.*columns="):
        tk.read(path)
    assert tk.read(path, columns=["subject", 3, 0, "score"]).values.tolist() == [0.5, 1]


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".json"])
def test_bad_records_are_refused_or_skipped(tmp_path, suffix):
    heads = pd.array([2**60 + 1, None, 3, 4], "Int64")
    frame = pd.DataFrame({"head": heads, "relation": ["r", "r", "", "r"], "tail": 1})
    frame["value"], path = [2, 1, 1, np.nan], tmp_path / f"facts{suffix}"
    if suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=suffix == ".jsonl")
    with pytest.raises(ValueError, match=r"(row|line) 2 .* no head"):
        tk.read(path)
    with pytest.warns(UserWarning, match="3 bad rows"):
        assert rows_of(tk.read(path, on_bad_rows="skip")) == [(2**60 + 1, "r", 1, 2)]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
@pytest.mark.parametrize("column", [[True, False], [5, 0], [0.5, 1]])
def test_no_format_drops_what_may_be_values(tmp_path, suffix, column):
    frame = pd.DataFrame([row[:3] for row in CLEAN], columns=HEADER).assign(holds=column)
    tk.write(frame, path := tmp_path / f"facts{suffix}")
    with pytest.raises(ValueError, match=r"'holds'.*columns="):
        tk.read(path)
    assert tk.read(path, columns=[*HEADER, "holds"]).values.tolist() == column


def test_other_names_are_not_read_by_an_order_that_means_nothing(save, tmp_path):
    pd.DataFrame({"id": [0], "a": "a", "b": "r", "c": 5}).to_parquet(tmp_path / "x.parquet")
    for path in (tmp_path / "x.parquet", save("x.jsonl", '{"end": "b", "how": "r", "start": "a"}')):
        with pytest.raises(ValueError, match="columns="):
            tk.read(path)
    assert (
        rows_of(tk.read(save("x.json", '[["tail","head","relation"],["b","a","r"]]'))) == CLEAN[:1]
    )


def test_tensors_that_are_read_together_count_alike(save):
    paths = save("a.tns", "0 1999999999 0 1"), save("b.tns", "1 3 1 1")
    with pytest.raises(ValueError, match="first_index="):
        tk.read(paths)
    assert rows_of(tk.read(paths, first_index=0)) == [(0, 0, 1999999999, 1), (1, 1, 3, 1)]


def test_a_guarded_side_table_reads_back(tmp_path):
    tk.write(pd.DataFrame({"entity": ["@ada"], "name": ["=A"]}), tmp_path / "names.csv")
    assert tk.read_entity_info(tmp_path / "names.csv").to_dict() == {"name": {"@ada": "=A"}}


@pytest.mark.parametrize("optional_fields", [1, 40])
def test_json_fields_may_change_far_into_a_file(optional_fields, save):
    notes = ({f"note {i % optional_fields}": "text"} for i in range(5000))
    rows = [{"head": f"e{i}", "relation": "r", "tail": "x", **x} for i, x in enumerate(notes)]
    rows += [{"tail": 7, "note": [1], "relation": "r", "head": "e0"}]
    graph = tk.read(save("a.jsonl", "\n".join(map(json.dumps, rows))))
    assert rows_of(graph) == [(x["head"], "r", x["tail"], 1) for x in rows]
    rows[-1]["value"] = 0.5
    with pytest.raises(ValueError, match=r"line 1 .* not a finite number"):
        tk.read(save("a.jsonl", "\n".join(map(json.dumps, rows))))


def test_json_rows_may_be_lists(save):
    assert rows_of(tk.read(save("a.jsonl", '\ufeff["a","r","b"]\r\n\r\n["b","s","c"]'))) == CLEAN
    with pytest.raises(ValueError, match=r"line 2 .* not JSON"):
        tk.read(save("a.jsonl", '["a","r","b"]\n["b",'))


TURTLE = """@prefix : <http://x/> .
:a :knows :b, [ :knows _:c ] ; :age 36 ; :name "Ada"@en, "Adah" .
:d :age 4.5 . :b :name "Bo" .
"""


def test_literals_are_counted_or_kept(save):
    path = save("people.ttl", TURTLE)
    graph = tk.read(path)
    assert (len(graph), graph.attributes) == (3, None)
    assert graph.report.files[0].left_out == {"literals": 5}
    assert {'"Ada"@en', '"Adah"'} < set(tk.read(path, literals="entities").entities)

    graph = tk.read(path, literals="attributes")
    assert (len(graph), graph.entities[-1]) == (3, "http://x/d")
    assert graph.attributes["http://x/age"].dropna().to_dict() == {
        "http://x/a": 36,
        "http://x/d": 4.5,
    }
    names = ["age", "name=Ada", "name=Adah", "name=Bo"]
    model = tk.RESCAL(5, tk.ALS(reg=1e-4), random_state=0).fit(graph)
    assert sorted(model.attributes_.index) == [f"http://x/{name}" for name in names]
    assert model.score_attributes("http://x/a")["http://x/name=Adah"].item() > 0.9
    with pytest.warns(UserWarning, match="attributes go unused"):
        tk.CP(1).fit(graph)


def test_blank_nodes_keep_their_labels_and_stay_in_their_file(save):
    first, second = save("a.ttl", TURTLE), save("b.ttl", TURTLE + "_:c :age 1 .")
    again = save("c.ttl", "\ufeff" + TURTLE.replace("\n", "\r\n"))
    assert rows_of(tk.read(first)) == rows_of(tk.read(first)) == rows_of(tk.read(again))
    assert (
        rows_of(tk.read([first, second])) == rows_of(tk.read(first)) + rows_of(tk.read(second))[1:]
    )
    assert [*tk.read(first, literals="attributes").entities[:4]] == [*tk.read(first).entities]


@pytest.mark.parametrize("suffix", ["nt", "nq", "ttl", "trig", "n3", "rdf", "jsonld"])
def test_each_rdf_syntax(save, suffix):
    quads = ox.parse("<x:a> <http://x/r> <x:b> .", ox.RdfFormat.N_TRIPLES)
    path = save(f"facts.{suffix}", ox.serialize(quads, format=ox.RdfFormat.from_extension(suffix)))
    assert rows_of(tk.read(path)) == [("x:a", "http://x/r", "x:b", 1)]


def test_a_bad_line_of_ntriples_takes_no_other_along(save):
    path = save("a.nt", "<x:a> <x:r> <x:b .\n<x:b> <x:r> <x:c> .\n<x:c> <x:r> <x:d>\n")
    with pytest.raises(ValueError, match=r"line 1 .* not N-Triples"):
        tk.read(path)
    with pytest.warns(UserWarning, match="(?s)line 1 .*line 3 "):
        assert rows_of(tk.read(path, on_bad_rows="skip")) == [("x:b", "x:r", "x:c", 1)]


def test_a_missing_extra_is_named(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(ModuleNotFoundError, match='"rdf" extra'):
        tk.read(save("a.nt", ""))


def test_tns_counts_from_one_unless_it_has_a_zero(save):
    for text in ("# cells\n1 3 2 0.5\n2\t1  1 nan\n", "0 2 1 0.5\n1 0 0 NaN\n"):
        graph = tk.read(save("x.tns", text))
        assert (graph.shape, rows_of(graph)) == ((3, 3, 2), [(0, 1, 2, 0.5)])
        assert graph.unknown.T.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.tns", "1 1 1 1 2.0\n", "4-way"),
        ("x.tns", "1 1 1 1\n1 1.5 1 1\n", "line 2 .* not a whole number"),
        ("x.tns", "1 1 1 1\n1 3000000000 1 1\n", "line 2 .* not a whole number"),
        ("x.tns", "1 1 1 1\n1 2 1 1\n1 1 2\n", "line 3 .* three indices"),
        ("x.tns", "# tensorkg entities 1\n# tensorkg relations 1\n1 2 1 1\n", "no label"),
        ("x.xlsx", "a,r,b\n", "not a workbook"),
        ("x.parquet", "a,r,b\n", "not a whole Parquet"),
        ("x.mat", "a,r,b\n", "not a whole MATLAB"),
        ("x.ttl", "a,r,b\n", "not Turtle.*line 1"),
        ("x.json", '{"a": 1}', "list of triples"),
        ("x.zip", "", "archive"),
        ("x.tkg", "", "a model"),
    ],
)
def test_a_file_that_is_no_graph(save, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        tk.read(save(name, text))


def test_matlab_arrays_slices_and_names(tmp_path):
    x = np.zeros((2, 2, 2))
    x[0, 1, 0], x[1, 1, 1] = 2, np.nan
    slices = np.fromiter((sp.csc_array(x[:, :, k]) for k in range(2)), object)
    names = {"people": np.array(["Ada", "Bo"], object), "relnames": ["knows", "is"]}
    scipy.io.savemat(path := tmp_path / "x.mat", {"X": x, "slices": slices, **names})
    with pytest.raises(ValueError, match="variable="):
        tk.read(path)
    for variable in ("X", "slices"):
        graph = tk.read(path, variable=variable)
        assert (rows_of(graph), graph.unknown.size) == ([("Ada", "knows", "Bo", 2)], 3)
    scipy.io.savemat(path, {"X": np.ones((2, 3, 4))})
    with pytest.raises(ValueError, match=r"n×n×m.*X \(2, 3, 4\)"):
        tk.read(path)


def test_an_openke_folder_gives_its_training_triples(save, tmp_path):
    save("entity2id.txt", "3\r\nc\t2\r\nNew York\t0\r\nb\t1\r\n")
    save("relation2id.txt", "2\nr 0\ns 1\n")
    save("train2id.txt", "1\n0 1 0\n")
    test = save("test2id.txt", "1\n1\t2\t1\n")
    graph = tk.read(tmp_path)
    assert (rows_of(graph), graph.shape) == ([("New York", "r", "b", 1)], (3, 3, 2))
    assert graph.report.files[0].left_out == {"files": ["test2id.txt"]}
    assert rows_of(tk.read(test)) == rows_of(tk.datasets.load(tmp_path).test) == CLEAN[1:]
    for text, message in (("2\n1 2 1\n", "promises 2 rows"), ("1\n1 1 2\n", "line 2 .* 0 to 1")):
        with pytest.raises(ValueError, match=message):
            tk.read(save("test2id.txt", text))


def test_files_of_several_formats_are_one_graph(save):
    files = save("a.csv", "a,r,b\n"), save("b.jsonl", json.dumps(dict(zip(HEADER, "bsc"))))
    assert rows_of(tk.read([*files, save("c.ttl", "<a> <r> <b> .")])) == CLEAN


def test_networkx_and_back(scientists):
    info = pd.DataFrame({"type": {"Paris": "city"}})
    graph = scientists.subset(np.arange(len(scientists)) > 20).with_entity_info(info)
    back = tk.KnowledgeGraph.from_networkx(graph.to_networkx())
    assert back.entities.equals(graph.entities)
    assert {*rows_of(back)} == {*rows_of(graph)}


def test_any_kind_of_networkx_graph():
    build = tk.KnowledgeGraph.from_networkx
    graph = build(nx.Graph([((0, 1), 5, {"weight": 2})]))
    assert rows_of(graph) == [((0, 1), "link", 5, 2), (5, "link", (0, 1), 2)]
    assert graph.symmetric == ("link",)
    assert rows_of(build(nx.MultiDiGraph([("a", "b", "r", {}), ("b", "c", "s", {})]))) == CLEAN
    typed = nx.DiGraph([("a", "b", {"type": "r"}), ("b", "c", {"type": "s"})])
    with pytest.raises(ValueError, match="'type' may be their relation"):
        build(typed)
    assert rows_of(build(typed, "type")) == CLEAN


@pytest.mark.parametrize("kind", ["COO", "GCXS", "DOK"])
def test_pydata_sparse(kind):
    import sparse

    x = np.random.default_rng(0).integers(3, size=(3, 3, 2)).astype(float)
    expected, build = rows_of(tk.KnowledgeGraph.from_tensor(x)), getattr(sparse, kind).from_numpy
    assert sorted(rows_of(tk.KnowledgeGraph.from_tensor(build(x)))) == sorted(expected)
    slices = [build(x[:, :, k]) for k in range(2)]
    assert sorted(rows_of(tk.KnowledgeGraph.from_slices(slices))) == sorted(expected)


@pytest.fixture
def samples(data_folder):
    if not (data_folder / "formats").exists():
        pytest.skip("the data folder has no format samples")
    return data_folder / "formats"


def test_the_w3c_files(samples):
    paths = sorted(samples.glob("*/*.nt"))
    assert len(paths) > 40
    for path in paths:
        lines = {x.strip() for x in path.read_bytes().splitlines()} - {b""}
        whole, links = tk.read(path, literals="entities"), tk.read(path)
        assert whole.report.rows == sum(not line.startswith(b"#") for line in lines), path
        literals = [row for row in rows_of(whole) if row[2].startswith('"')]
        assert (
            links.report.rows + links.report.files[0].left_out.get("literals", 0)
            == whole.report.rows
        )
        assert len(links) == len(whole) - len(literals)

    def without_blanks(path):
        rows = rows_of(tk.read(path, literals="entities"))
        return sorted(tuple("_" if x.startswith("_:") else x for x in row[:3]) for row in rows)

    for path in samples.glob("turtle/*.ttl"):
        assert without_blanks(path) == without_blanks(path.with_suffix(".nt"))


def test_splatts_tensors(samples):
    expected = np.zeros((3, 3, 2))
    cells = np.loadtxt(samples / "tns/small.tns")
    expected[*cells[:, :3].T.astype(int) - 1] = cells[:, 3]
    found = np.dstack([x.toarray() for x in tk.read(samples / "tns/small.tns").to_slices()])
    np.testing.assert_array_equal(found, expected)
    for name in ("small4", "small4_zeroidx"):
        with pytest.raises(ValueError, match="4-way"):
            tk.read(samples / f"tns/{name}.tns")


def test_wn18rr_in_openkes_layout(samples):
    for found, expected in zip(*map(tk.datasets.load, (samples / "openke-wn18rr", "wn18rr"))):
        assert ({*rows_of(found)}, found.shape) == ({*rows_of(expected)}, expected.shape)


@pytest.mark.parametrize(
    ("file", "key", "first"),
    [
        ("kinships/alyawarradata", "Rs", (0, 0)),
        ("umls/uml", "Rs", ("Acquired_Abnormality", "adjacent_to")),
        ("nations/dnations", "R", ("Brazil", "economicaid")),
    ],
)
def test_the_rescal_papers_files(samples, file, key, first):
    graph = tk.read(path := samples.parent / f"{file}.mat")
    found = np.dstack([x.toarray() for x in graph.to_slices()])
    np.testing.assert_array_equal(found, scipy.io.loadmat(path)[key])
    assert (graph.entities[0], graph.relations[0]) == first
