"""Plots, notebook views and exports, all on labels that could be taken for something else."""

import io
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import tensorkg as tk

ODD = r"_$\bad{$<b>"


@pytest.fixture(scope="module")
def odd(towns):
    rows = towns.to_frame()
    rows[["head", "relation", "tail"]] = ODD + rows[["head", "relation", "tail"]]
    graph = tk.KnowledgeGraph.from_triples(rows)
    info = pd.DataFrame({"type": graph.entities.str[: len(ODD) + 1]}, graph.entities)
    return graph.with_entity_info(info).split(100, 100, random_state=0)


def texts(drawn):
    figure = getattr(drawn, "figure", drawn)
    figure.savefig(io.BytesIO(), format="png", dpi=30)  # which would fail on bad mathematics
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("model", [tk.SimplE, tk.ASALSAN])
@pytest.mark.parametrize("name", ["entity_map", "concepts", "activity"])
def test_labels_stay_text_in_a_plot(odd, model, name):
    drawn = getattr(tk.plot, name)(model(3, random_state=0).fit(odd[0]))
    assert sum(ODD in text for text in texts(drawn)) >= 2


def test_cores_are_drawn_as_they_are(odd):
    model = tk.RESCAL(3, random_state=0).fit(odd[0])
    figure = tk.plot.cores(model, model.relations_[1])
    assert model.relations_[1] in texts(figure)
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), model.factors_.cores[1])
    with pytest.raises(ValueError, match="has no cores"):
        tk.plot.cores(tk.CP(2).fit(odd[0]))


def test_convergence_draws_the_history_on_given_axes(odd):
    model, ax = tk.SimplE(4, random_state=0).fit(odd[0], odd[1]), pyplot.figure().add_subplot()
    assert tk.plot.convergence(model, ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.history_["objective"])
    assert "Validation MRR" in texts(ax)


def test_rank_selection_marks_the_recommended_rank(odd):
    table = tk.select_rank(tk.CP(), odd[0], [2, 12], restarts=2, random_state=0)
    assert tk.plot.rank_selection(table).collections[-1].get_offsets()[0, 0] == 12


def test_calibration_states_its_error(odd):
    train, valid, test = odd
    model, false = tk.SimplE(12, random_state=0).fit(train), test.to_frame().iloc[:, :3]
    false["tail"] = [f"{tail[:-1]}{(int(tail[-1]) + 1) % 6}" for tail in false["tail"]]
    with pytest.raises(ValueError, match="not calibrated"):
        tk.plot.calibration(model, test, false)
    model = tk.calibrate(model, valid)
    mean = np.mean([tk.check(model, rows)["probability"].mean() for rows in (test, false)])
    ax = tk.plot.calibration(model, test, false, bins=1)
    assert ax.get_title() == f"Calibration error {abs(mean - 0.5):.3f}"


def test_matplotlib_loads_on_use_and_its_absence_names_the_extra():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import tensorkg as tk;"
        "tk.plot.convergence(tk.CP(1).fit([('a', 'r', 'b')]))"
    )
    assert (
        'its "plot" extra'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_notebook_views_are_short_and_keep_labels_as_text(odd):
    train, valid, _ = odd
    model = tk.calibrate(tk.SimplE(4, random_state=0).fit(train), valid)
    tables = (
        tk.discover(model).head(2),
        tk.concepts(model)[:2],
        model.complete(train.entities[0], train.relations[0], k=2),
    )
    for shown in (train, model, *tables):
        page = shown._repr_html_()
        assert "&lt;b&gt;" in page
        assert "{$<b>" not in page
        assert "mathjax_ignore" in page
        assert len(page) < 3000
    assert "50%" in model._repr_mimebundle_()["text/html"]
    assert "Popularity MRR" in tk.evaluate(model, valid)._repr_html_()
    assert "Not fitted" in tk.CP()._repr_html_()


LABELS = ["=1+1", "a b", 'say "hi"', "tab\there", "line\nbreak", "NA", "007", "-5", "é"]


@pytest.fixture(scope="module", params=["float32", "float64"])
def small(request):
    rows = [(a, "r", b) for a, b in pairwise(LABELS)]
    return tk.SimplE(2, dtype=request.param, random_state=0).fit(rows)


@pytest.mark.parametrize(("name", "sep"), [("e.tsv", "\t"), ("e.csv", ",")])
def test_pandas_reads_an_export_back(small, tmp_path, name, sep):
    tk.export(small, tmp_path / name)
    read = pd.read_csv(tmp_path / name, sep=sep, dtype={"entity": str}, keep_default_na=False)
    vectors = small.entity_embeddings().to_numpy()
    np.testing.assert_allclose(read.iloc[:, 1:].to_numpy(vectors.dtype), vectors, rtol=1e-12)
    assert read["entity"].tolist() == ["'=1+1", *LABELS[1:]]


def test_word2vec_has_a_word_and_its_numbers_per_line(small, tmp_path):
    tk.export(small, tmp_path / "e.txt")
    tk.export(small, tmp_path / "e.bin")
    header, *lines = (x.split(" ") for x in (tmp_path / "e.txt").read_text("utf-8").splitlines())
    vectors = small.entity_embeddings().to_numpy().astype("<f4")
    assert (header, lines[1][0]) == (["9", "4"], "a_b")
    np.testing.assert_array_equal(
        np.array([line[1:] for line in lines], float).astype("f4"), vectors
    )
    assert (
        (tmp_path / "e.bin")
        .read_bytes()
        .startswith(b"9 4\n=1+1 " + vectors[0].tobytes() + b"\na_b ")
    )


def test_words_that_would_merge_are_refused(tmp_path):
    with pytest.raises(ValueError, match="'a b' and 'a_b'"):
        tk.export(tk.CP(1).fit([("a b", "r", "a_b")]), tmp_path / "e.txt")
    assert not list(tmp_path.iterdir())


def test_the_projector_gets_a_line_per_entity(small, tmp_path):
    named = small.with_entity_info(
        pd.DataFrame({"name": {"NA": "Namibia"}, "type": {"NA": "land"}})
    )
    tk.export(named, tmp_path / "board")
    lines = (tmp_path / "board/metadata.tsv").read_text("utf-8").splitlines()
    assert [lines[0], lines[4], lines[6]] == [
        "name\tentity\ttype",
        "tab here\ttab here\t-",
        "Namibia\tNA\tland",
    ]
    assert np.loadtxt(tmp_path / "board/vectors.tsv").shape == (len(lines) - 1, 4)
