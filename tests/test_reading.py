"""Files as people save and type them, and the benchmark data sets."""

import csv
import gzip
import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorkg as tk
from tensorkg.datasets import downloads
from tensorkg.graph.reading import write_tsv

CLEAN = [("a", "r", "b", 1), ("b", "s", "c", 1), ("c", "r", "a", 1)]


def rows_of(graph):
    return list(graph.to_frame().itertuples(index=False, name=None))


@pytest.fixture
def read(tmp_path):
    def read(content, name="facts.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return rows_of(tk.read(tmp_path / name, **options))

    return read


@given(
    sep=st.sampled_from(["\t", ",", ";", "|", " ", "   ", ", ", " \t "]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n \n"]),
    start=st.sampled_from(["", "\ufeff", "\n\n"]),
    header=st.sampled_from([(), ("head", "relation", "tail"), ("SUBJECT", "Predicate", "object")]),
    quote=st.sampled_from(["", '"']),
    trailing=st.booleans(),
    zipped=st.booleans(),
)
def test_any_dialect_gives_the_clean_graph(
    read, sep, newline, start, header, quote, trailing, zipped
):
    rows = [header] * bool(header) + [row[:3] for row in CLEAN]
    lines = (sep.join(quote + field + quote for field in row) + sep * trailing for row in rows)
    data = (start + newline.join(lines)).encode()
    assert (read(gzip.compress(data), "facts.csv.gz") if zipped else read(data)) == CLEAN


def test_labels_that_look_like_numbers_or_gaps_stay_as_they_are(read):
    labels = ["NA", "nan", "null", "None", "007", "7", "7.0", "1e3", "#1", "=1+1", "é 東"]
    found = read("".join(f"{label}\tr\t{label}\n" for label in labels))
    assert found == [(label, "r", label, 1) for label in labels]


def test_quotes_between_tabs_are_text_unless_every_label_has_them(read):
    found = read('"Weird Al\tr\t12"\n"Heroes"\tr\tb\n')
    assert found == [('"Weird Al', "r", '12"', 1), ('"Heroes"', "r", "b", 1)]
    assert read('"a"\t"r"\t"12"""\t0.5\n') == [("a", "r", '12"', 0.5)]


def test_separators_inside_labels(read):
    assert read('"Paris, TX",r,"a\nb"\n') == [("Paris, TX", "r", "a\nb", 1)]
    assert read("a, b, c;r;d\nd;r;e\n") == [("a, b, c", "r", "d", 1), ("d", "r", "e", 1)]
    assert read("a, b; c\tr\td, e; f\n") == [("a, b; c", "r", "d, e; f", 1)]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Weight;Target;note;Source;Relation\n0,8;b;x;a;r\n", {}),
        ("a;r;b;0,8\n", {}),
        ("a\tr\tb\t0,8\n\t\t\t\n", {}),
        ("a,r,b,8e-1\na,r,b,.8\n", {}),
        (",head,relation,tail,value\n0,a,r,b,0.8\n,head,relation,tail,value\n", {}),
        ("to,from,how,p\nb,a,r,0.8\n", {"columns": ["from", "how", "to", "p"]}),
        ("b,a,r,0.8,x\n", {"columns": [1, 2, 0, 3]}),
        ("w,x,y,z\na,r,b,0.8\n", {"header": True}),
        ("My facts\n\na:r:b:0.8\n", {"skip_rows": 1, "sep": ":"}),
    ],
)
def test_values_headers_and_options(read, text, options):
    assert read(text, **options) == [("a", "r", "b", 0.8)]


BODY = "a,r,b\nb,r,c\nc,r,a\nc,r,d\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BODY + "\nd,r\n", "line 6 .* no tail"),
        ("\n\n" + BODY + ",r,a\n", "line 7 .* no head"),
        ('"x\ny",r,a\n' + BODY + "a, ,b\n", "line 7 .* no relation"),
        (BODY + "a,r,Paris, TX\n", "line 5 .* more than the 3"),
        ("a,r,Paris, TX\n" + BODY, "line 1 .* more than the 3"),
        ("head,relation,tail\na,r,Paris, TX\n", "line 2 .* more fields than the header"),
        (BODY + '"open,r,a\n' + BODY, "line 5 opens a quote"),
        ("a,r,b,1\nb,r,c,nan\n", "line 2 .*'nan'.* not a finite number"),
        ("a,r,b,1\nb,r,c,\na,r,c,2\n", "line 2 .* not a finite number"),
        ("a,r,b,1_0\n", "line 1 .* not a finite number"),
        ('a,r,b,"1,234"\nb,r,c,5\n', "line 1 .* decimals or thousands"),
        ("a;r;b;0,5\nb;r;c;1.234\n", "one decimal mark"),
        ("a,r,b,1\na,r,b,2\n", 'duplicates="mean"'),
        ("My facts\n" + BODY, "line 1 .*skip_rows="),
        ("My facts,,\nhead,relation,tail\n" + BODY, "line 1 .*skip_rows="),
        ("Facts, by Ann, 2024\nhead,relation,tail\n" + BODY, "line 1 .*skip_rows="),
        ("Wer,Was,Wen\n" + BODY, "line 1 .* looks like a header"),
        ("from,type,to\na,r,b\n", "line 1 .* looks like a header"),
        ("a,b,c,score\na,r,b,1\n", "line 1 .* looks like a header"),
        ("New York,Los Angeles\nSan Diego,Las Vegas\n", "line 1 .* split at ','"),
        ("a,r,b,1,x\n", "columns="),
        ("head,relation,tail,ok\na,r,b,True\nb,r,a,False\n", "'ok' may say which rows are true"),
        ('a,r,"Weird Al\nb,r,c\nc,r,12"\n' + BODY, "line 1 .* swallow"),
        ("a,relation,b\n" + BODY, "line 1 .* looks like a header"),
        ("s,p,o\na,r,b\n", "line 1 .* looks like a header"),
        ("a r b\n# more facts\nb r c\n", "line 2 .* comment"),
        ("|head|relation|tail|\n|---|---|---|\n|a|r|b|\n", "line 2 .* rule"),
        (BODY + "a,r,b" + "," * 1000, "line 5 has 1003 fields"),
        ("head,relation,tail,score\na,r,b,0.5\n", "'score' holds numbers"),
        ('a\tr\tb\nb\tr\tc\nc\tr\t"x\ty"\n', "line 3 .*quotes=True"),
        ("a,b,c;r;d\n", "Give sep="),
        ("é,r,b".encode("cp1252"), "encoding="),
        ("a,r,b".encode("utf-16"), "encoding="),
        ("a,r,b".encode("utf-16-le"), "encoding="),
    ],
)
def test_a_bad_or_ambiguous_file_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_the_way_out_that_an_error_names_works(read):
    assert read("é,r,b".encode("cp1252"), encoding="cp1252") == [("é", "r", "b", 1)]
    assert read("from,type,to\na,r,b\n", header=False)[0] == ("from", "type", "to", 1)
    assert read('c\tr\t"x\ty"\n', quotes=True) == [("c", "r", "x\ty", 1)]
    assert read('"c,r,d\n', quotes=False) == [('"c', "r", "d", 1)]
    assert read("head,relation,tail,year\na,r,b,1999\n", columns=[0, 1, 2]) == CLEAN[:1]


def test_files_that_are_not_delimited_text(read):
    with pytest.raises(ValueError, match=r"cannot read \.nt files"):
        read("<a> <r> <b> .\n", "facts.nt")
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read(gzip.compress(BODY.encode())[:-9], "facts.gz")


@pytest.mark.parametrize("text", ["", " \n", ",,\n", "head,relation,tail\n"])
def test_an_empty_file_is_an_empty_graph(read, text):
    assert read(text) == []
    assert read("a,r,b", skip_rows=3) == []


def test_several_files_are_one_graph(tmp_path):
    (tmp_path / "a.csv").write_text("tail,head,relation\nb,a,r\n")
    (tmp_path / "b.tsv").write_text("b\ts\tc\nc\tr\ta\na\tr\tb\n")
    assert rows_of(tk.read([tmp_path / "a.csv", str(tmp_path / "b.tsv")])) == CLEAN


labels = (
    st.text(st.sampled_from("ab\"',;|\t\n\\#é1. ") | st.characters(categories=["L"]), min_size=1)
    .map(str.strip)
    .filter(bool)
)
tables = st.dictionaries(st.tuples(labels, labels, labels), st.floats(-1e9, 1e9), min_size=1)


@given(tables, st.booleans())
def test_what_is_written_reads_back_the_same(read, table, weighted):
    graph = tk.KnowledgeGraph.from_triples(list(table), list(table.values()) if weighted else None)
    file = io.BytesIO()
    write_tsv(graph, file)
    assert read(file.getvalue()) == rows_of(graph)


@given(tables, st.sampled_from(",;"))
def test_standard_csv_reads_back_the_same(read, table, sep):
    text, rows = io.StringIO(), [(*triple, value) for triple, value in table.items()]
    csv.writer(text, delimiter=sep).writerows([("head", "relation", "tail", "value"), *rows])
    assert read(text.getvalue(), quotes=True) == rows


def test_a_local_data_set_has_one_vocabulary(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    for name, text in (("train", "a\tr\tb\t1\na\tr\tb\t3\n"), ("test", "c\ts\ta\t1\n")):
        (tmp_path / "mine" / f"{name}.tsv.gz").write_bytes(gzip.compress(text.encode()))
    monkeypatch.setenv("TENSORKG_DATA", str(tmp_path))
    data = tk.datasets.load("mine")
    assert [rows_of(part) for part in data] == [[("a", "r", "b", 2)], [], [("c", "s", "a", 1)]]
    assert {part.shape for part in data} == {(3, 3, 2)}
    with pytest.raises(ValueError, match=r"Unknown data set 'other'.*wn18"):
        tk.datasets.load("other")


@pytest.mark.parametrize("hashed", ["archive", "members"])
def test_a_download_is_checked_and_cached(tmp_path, monkeypatch, hashed):
    texts = {split: f"a\tr\t{split}\r\n".encode() for split in downloads.SPLITS}
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for split, text in texts.items():
            archive.writestr(f"set/{split}.txt", text)
    contents = [(tmp_path / "set.zip").read_bytes()] if hashed == "archive" else texts.values()
    right = "sha256:" + ",".join(hashlib.sha256(content).hexdigest() for content in contents)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    url = f"http://127.0.0.1:{server.server_port}/set.zip"
    hashes = {"wn18": right, "umls": right, "nations": right[:-4] + "0000"}
    monkeypatch.setattr(downloads, "sources", lambda: {k: [(url, v)] for k, v in hashes.items()})
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.delenv("TENSORKG_DATA", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    try:
        assert rows_of(tk.datasets.load("wn18").valid) == [("a", "r", "valid", 1)]
        with pytest.raises(ValueError, match="hash"):
            tk.datasets.load("nations")
    finally:
        server.shutdown()
        server.server_close()
    assert len(tk.datasets.load("wn18").test) == 1
    with pytest.raises(OSError, match=r"Could not download.*TENSORKG_DATA"):
        tk.datasets.load("umls")
