"""Delimited text, as people save and type it."""

import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pyarrow as pa
import pytest
from conftest import rows_of
from hypothesis import given
from hypothesis import strategies as st

import tensorkg as tk
from tensorkg.graph.hashing import TextTable

CLEAN = [("a", "r", "b", 1), ("b", "s", "c", 1), ("c", "r", "a", 1)]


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
        ("My facts,,\nby Ann\n\nhead,relation,tail,value\na,r,b,80%\n", {}),
        ("sep=;\nhead;relation;tail;value\na;r;b;80 %\n", {}),
        ("# made in May\n#head\trelation\ttail\tvalue\n% more\na\tr\tb\t0.8\n", {}),
        ("|head|relation|tail|value|\n|---|---|---|--:|\n|a|r|b|.8|\n", {}),
        ("a,r,b,0.8" + "," * 1000, {}),
        ("# my old facts\na r b 0.8\n// and no more of them\n", {}),
        ("a,\tr,\tb,\t0.8\n", {}),
        ('"head" "relation" "tail" "value"\n"1" "a" "r" "b" 0.8\n', {}),
        ("head | relation | tail | value\n-----+-----\na | r | b | 0.8\n(1 row)\n", {}),
        ("head,relation,tail,value\na,r,b,0.8\nSubject,Predicate,Object,Weight\n", {}),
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
        ("Facts, by Ann, 2024\nhead,relation,tail\n" + BODY, "line 1 .*skip_rows="),
        ("Wer,Was,Wen\n" + BODY, "line 1 .* looks like a header"),
        ("from,type,to\na,r,b\n", "line 1 .* looks like a header"),
        ("a,b,c,score\na,r,b,1\n", "line 1 .* looks like a header"),
        ("New York,Los Angeles\nSan Diego,Las Vegas\n", "line 1 .* split at ','"),
        ("a,r,b,x\nb,r,c,y\n", "fourth field .*columns="),
        ("a,r,b\nb,r,\0\n", "line 2 holds a NUL"),
        ("a,r,b,1,x\n", "columns="),
        ("head,relation,tail,ok\na,r,b,True\nb,r,a,False\n", "'ok' may say which rows are true"),
        ('a,r,"Weird Al\nb,r,c\nc,r,12"\n' + BODY, "line 1 .* swallow"),
        ("a,relation,b\n" + BODY, "line 1 .* looks like a header"),
        ("s,p,o\na,r,b\n", "line 1 .* looks like a header"),
        ("head,relation,tail\n1,r,2,0.5\n2,r,3,1\n", "line 2 .* more fields than the header"),
        ("0,1,2\n5,1,2\n2,1,5\n", "line 1 .* looks like a header"),
        ("Wer,Was,Wen\n" + BODY * 2 + "x,y,z\n", "line 1 .* looks like a header"),
        ("0,5,0,7\n1,7,1,8\n2,9,0,5\n3,8,0,9\n", "counts the rows"),
        ("Ada,Bo,0.5\nBo,Cy,0.25\nCy,Ada,0.7\nAda,Cy,1\n", "no relation"),
        ("source,target,weight\nAda,Bo,1\n", "no relation"),
        ("head,relation,tail\na,r,b\nhead,tail,relation\na,b,r\n", "line 3 .* another table"),
        ("head,relation,tail,,head,relation,tail\na,r,b,,c,r,d\n", "side by side"),
        ("head,relation,tail,score\na,r,b,\nb,r,c,0.3\n", "'score' holds numbers"),
        ("a;r;b;1.234\nb;r;c;999\n", "line 1 .* decimals or thousands"),
        ("Ada knows Bo\nMarie Curie knows Bo\n", "line 2 .* more than the 3"),
        ('a,r,b\n"Weird Al" Y,r,b\n', "line 2 .* text after a closing quote"),
        ("score,head,relation,tail\n0.5,a,r,b\n", "'score' holds numbers"),
        (BODY + "a,r,b" + ",x" * 1000, "line 5 .* more than the 3"),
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


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,234.5", "1,234", "-2"], [1234.5, 1234, -2]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["2,100,000", "1,500"], [2100000, 1500]),
        (["1 234,5", "1\u202f000", "−3"], [1234.5, 1000, -3]),
        (["1'234.5", "7%", "+1E3"], [1234.5, 0.07, 1000]),
        (["TRUE", "false"], [1, 0]),
    ],
)
def test_values_as_spreadsheets_show_them(read, texts, numbers):
    found = read("".join(f"a\tr\t{i}\t{text}\n" for i, text in enumerate(texts)))
    assert [row[3] for row in found] == numbers


def test_a_tsv_that_is_quoted_only_where_needed(read):
    assert read('a\tr\t"12"""\n"Paris, TX"\tr\ta\n') == [
        ("a", "r", '12"', 1),
        ("Paris, TX", "r", "a", 1),
    ]


def test_excel_and_r_quote_between_tabs_in_their_own_ways(read):
    assert read('a\tr\t"Paris, TX"\t0,5\n') == [("a", "r", "Paris, TX", 0.5)]
    assert read('a, b\tr\t"Hello, Dolly"\n') == [("a, b", "r", '"Hello, Dolly"', 1)]
    for header in ("", '"head"\t"relation"\t"tail"\n'):
        assert read(header + '"a"\t"r"\t"b"\n"b"\t"r"\tNA\n')[1] == ("b", "r", "NA", 1)


def test_no_option_lets_a_title_hide_a_header(read):
    text = "My facts\nfrom,type,to\n" + BODY
    for options in ({"header": True, "columns": [0, 1, 2]}, {"on_bad_rows": "skip"}):
        with pytest.raises(ValueError, match=r"skip_rows=|looks like a header"):
            read(text, **options)
    with pytest.warns(UserWarning, match="line 5 is read as a triple"):
        read(BODY + "# cities, towns, villages\n")
    with pytest.raises(ValueError, match="every row is bad"):
        read("head,relation,tail\na,r\n", on_bad_rows="skip")


def test_an_apostrophe_stays_where_it_guards_nothing(read):
    labels = ["'hood", "'=a", "=b", '\'"x"']
    text = "head\trelation\ttail\n" + "".join(f"{x}\tr\tz\n" for x in labels)
    assert [row[0] for row in read(text)] == labels
    assert read("'=a\tr\tz\n")[0][0] == "'=a"


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files(read, module):
    name = "facts" + {gzip: ".gz", bz2: ".bz2", lzma: ".xz"}[module]
    assert read(module.compress(BODY.encode()), name) == read(BODY)
    for damaged in (module.compress(BODY.encode())[:-9], BODY.encode()):
        with pytest.raises(ValueError, match="not a whole"):
            read(damaged, name)


def test_each_bad_row_is_skipped_on_request_and_reported(tmp_path):
    lines = ["head,relation,tail,value", "a,r,b,1", "x,r", ",r,y,1", "x,r,y,1,2", "x,r,y,inf"]
    (path := tmp_path / "facts.csv").write_text("\n".join([*lines, '"x"y,r,y,1', "b,r,c,2"]))
    with pytest.raises(ValueError, match='on_bad_rows="skip"'):
        tk.read(path)
    with pytest.warns(UserWarning, match="Skipped 5 bad rows") as caught:
        graph = tk.read(path, on_bad_rows="skip")
    assert rows_of(graph) == [("a", "r", "b", 1), ("b", "r", "c", 2)]
    assert list(graph.entities) == ["a", "b", "c"]
    places = [f"line {number}" for number in range(3, 8)]
    assert [row.place for row in graph.report.files[0].skipped] == places
    assert all(place in str(caught[0].message) for place in places)
    assert caught[0].filename == __file__


def test_the_report_says_what_was_understood(tmp_path):
    text = "Facts\nnote;Object;Subject;Predicate;Weight\nx;b;a;r;0,5\ny;b;a;r;0,5\n"
    (path := tmp_path / "facts.csv").write_text(text)
    report = tk.read(path, symmetric=["r"]).report
    (file,) = report.files
    assert (report.rows, report.merged, report.mirrored) == (2, 1, 1)
    assert file.understood["separator"] == "semicolon"
    assert file.understood["header"] == ["note", "Object", "Subject", "Predicate", "Weight"]
    assert file.understood["value"] == "column 4, 'Weight'"
    assert file.left_out == {"lines above the header": 1, "columns": ["note"]}


fields = st.text('ab ,"\n\t', max_size=4).map(str.strip).filter(bool)


@given(st.lists(st.tuples(fields, fields, fields), min_size=1), st.integers(1, 40), st.booleans())
def test_where_blocks_end_changes_nothing(read, rows, size, kernel):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tensorkg.formats.lines._FIRST_BLOCK", size)
        patch.setattr("tensorkg.formats.lines._BLOCK", size)
        patch.setattr("tensorkg.graph.texts._WORTH_A_KERNEL", 0 if kernel else 10**9)
        options = {"sep": ",", "quotes": True, "header": False}
        assert read(text.getvalue(), **options) == [(*row, 1) for row in dict.fromkeys(rows)]
        with pytest.raises(ValueError, match=f"line {text.getvalue().count(chr(10)) + 1} "):
            read(text.getvalue() + "a,,b\n", **options)


@pytest.mark.kernels
@given(st.lists(st.lists(st.text("a\0é", max_size=18) | st.text(), max_size=60), max_size=5))
def test_the_kernel_numbers_texts_as_a_dict_does(batches):
    table, numbers = TextTable(), {}
    for batch in batches:
        with np.errstate(over="ignore"):  # a hash wraps round, of which uncompiled code would warn
            found = table.number(pa.array(["skipped", *batch], pa.large_string())[1:])
        assert found.tolist() == [numbers.setdefault(text, len(numbers)) for text in batch]
    assert table.texts().to_pylist() == list(numbers)


def test_an_open_file_is_read_and_left_open():
    file = io.BytesIO(b"a,r,b\n")
    assert rows_of(tk.read(file)) == CLEAN[:1]
    assert not file.closed


@pytest.mark.parametrize("text", ["", " \n", ",,\n", "head,relation,tail\n"])
def test_an_empty_file_is_an_empty_graph(read, text):
    assert read(text) == []
    assert read("a,r,b", skip_rows=3) == []


def test_several_files_are_one_graph(tmp_path):
    (tmp_path / "a.csv").write_text("tail,head,relation\nb,a,r\n")
    (tmp_path / "b.tsv").write_text("b\ts\tc\nc\tr\ta\na\tr\tb\n")
    assert rows_of(tk.read([tmp_path / "a.csv", str(tmp_path / "b.tsv")])) == CLEAN


labels = (
    st.text(st.sampled_from('ab",;|\t\n\\#é1. ') | st.characters(categories=["L"]), min_size=1)
    .map(str.strip)
    .filter(bool)
)
tables = st.dictionaries(st.tuples(labels, labels, labels), st.floats(-1e9, 1e9), min_size=1)


@given(tables, st.sampled_from(",;"))
def test_standard_csv_reads_back_the_same(read, table, sep):
    text, rows = io.StringIO(), [(*triple, value) for triple, value in table.items()]
    csv.writer(text, delimiter=sep).writerows([("head", "relation", "tail", "value"), *rows])
    assert read(text.getvalue(), quotes=True) == rows


@pytest.mark.parametrize("twin", ["O'Né\xa0Li", "O\u2019Né Li", "O'Ne\u0301 Li", "O'Né Li\u200b"])
def test_labels_that_look_alike_are_named(read, twin):
    with pytest.warns(UserWarning, match="differ only in"):
        assert read(f"O'Né Li,r,{twin}\n") == [("O'Né Li", "r", twin, 1)]
    assert read(f"a,r,{twin}\n") == [("a", "r", twin, 1)]
