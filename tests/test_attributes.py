"""RESCAL with a table of attributes."""

import dense
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import tensorkg as tk

ROWS = [("a", "r", "b"), ("b", "r", "c"), ("c", "s", "d")]


def rescal(rank=3, **settings):
    return tk.RESCAL(rank, tk.ALS(**settings), dtype="float64", random_state=0)


@given(st.integers(0, 10**6), st.integers(1, 5), st.booleans(), st.booleans(), st.booleans())
def test_the_objective_is_the_dense_one_and_never_rises(seed, rank, nonnegative, accelerate, gaps):
    rng, x, reg = np.random.default_rng(seed), dense.random_tensor(seed), (0.1, 0.2, 0.3)
    p = np.where(rng.random((7, 4)) < 0.2 * gaps, np.nan, rng.integers(3, size=(7, 4)))
    p[0, 0] = 1
    model = rescal(rank, reg=reg, max_iter=8, tol=0, nonnegative=nonnegative, accelerate=accelerate)
    model.fit(tk.KnowledgeGraph.from_tensor(x), attributes=sp.csr_array(p))
    factors, history = [*model.factors_, model.attributes_.to_numpy()], model.history_["objective"]
    errors = ((x - dense.scores(model)) ** 2).sum(), np.nansum((p - model.score_attributes()) ** 2)
    penalty = sum(weight * (factor**2).sum() for weight, factor in zip(reg, factors))
    assert history.iloc[-1] == pytest.approx((sum(errors) + penalty) / 2)
    assert model.relative_error_ == pytest.approx((errors[0] / (x**2).sum()) ** 0.5)
    assert (np.diff(history) <= 1e-9).all()
    assert not nonnegative or factors[-1].min() >= 0


def test_attributes_place_an_entity_without_links_and_links_fill_in_attributes():
    rng = np.random.default_rng(0)
    a, z = rng.standard_normal((20, 3)), rng.standard_normal((30, 3))
    x, p = dense.rescal(a, rng.standard_normal((4, 3, 3))), a @ z.T
    seen, table = x.copy(), pd.DataFrame(p).drop(index=1)
    seen[0] = seen[:, 0] = np.nan
    model = rescal(reg=0, max_iter=2000, tol=1e-9)
    model.fit(tk.KnowledgeGraph.from_tensor(seen), attributes=table)
    assert_allclose(dense.scores(model)[0], x[0], atol=0.02)
    assert_allclose(model.score_attributes(1).loc[1], p[1], atol=0.02)


def test_a_frame_is_matched_by_label_and_its_text_becomes_indicators():
    graph = tk.KnowledgeGraph.from_triples(ROWS)
    frame = pd.DataFrame(
        {
            "size": pd.array([2, None, 0, 1, 7], "Int64"),
            "kind": ["x", "y", None, "x", "z"],
            "old": [True, False, None, True, True],
        },
        index=["d", "c", "b", "a", "a stranger"],
    )
    matrix = np.array([[1, 1, 0, 1], [0, 0, 0, np.nan], [np.nan, 0, 1, 0], [2, 1, 0, 1]])
    ours, theirs = (rescal().fit(graph, attributes=x) for x in (frame, matrix))
    assert ours.attributes_.index.tolist() == ["size", "kind=x", "kind=y", "old"]
    assert_allclose(ours.score_attributes(), theirs.score_attributes(), atol=1e-8)
    assert rescal().fit(ROWS, attributes=frame["kind"]).attributes_.shape == (2, 3)
    assert ours.fit(graph).attributes_ is None
    with pytest.raises(ValueError, match="without attributes"):
        ours.score_attributes()


def test_scores_scale_with_the_values_and_the_settings_used_repeat_the_fit():
    x, p = dense.random_tensor(0), np.random.default_rng(0).random((7, 3))
    graph = tk.KnowledgeGraph.from_tensor(x * 1e4)
    plain = rescal().fit(tk.KnowledgeGraph.from_tensor(x), attributes=p)
    scaled = rescal().fit(graph, attributes=p * 1e4)
    assert_allclose(scaled.score_attributes() / 1e4, plain.score_attributes(), atol=1e-6)
    again = rescal().set_params(solver=scaled.solver_).fit(graph, attributes=p * 1e4)
    assert_frame_equal(again.attributes_, scaled.attributes_)


def test_a_column_of_large_numbers_does_not_drown_out_the_graph(scientists):
    sizes = pd.Series(np.geomspace(1e5, 1e9, 48), scientists.entities, name="population")
    model = tk.RESCAL(8, random_state=0)
    plain = model.fit(scientists).relative_error_
    assert model.fit(scientists, attributes=sizes).relative_error_ < plain + 0.05
    assert model.score_attributes()["population"].max() == pytest.approx(1e9, rel=0.05)


def test_a_warm_start_keeps_its_fit_of_a_table_with_gaps():
    rng, graph = np.random.default_rng(0), tk.KnowledgeGraph.from_tensor(dense.random_tensor(0, 30))
    p = np.where(rng.random((30, 6)) < 0.4, np.nan, rng.random((30, 6)) + 3)
    old = rescal().fit(graph, attributes=p)
    new = rescal(init=old, max_iter=1).fit(graph, attributes=p)
    assert new.history_["objective"].item() < 1.002 * old.history_["objective"].iloc[-1]


def test_other_models_refuse_attributes_by_name():
    with pytest.raises(ValueError, match="ASALSAN takes no attributes"):
        tk.ASALSAN().fit(ROWS, attributes=pd.Series(1, list("abcd")))


def test_a_table_too_large_for_memory_is_refused_before_it_is_spread_out():
    graph = tk.KnowledgeGraph.from_triples([(0, 0, 1)], entities=range(10**6))
    with pytest.raises(MemoryError, match="999,998 entities without a row"):
        rescal().fit(graph, attributes=pd.DataFrame(np.ones((2, 10**5))))


def test_attributes_are_saved(tmp_path):
    frame = pd.DataFrame({"kind": list("xyxy"), 7: [1, 2, 3, 4]}, list("abcd"))
    model = rescal().fit(ROWS, attributes=frame)
    model.save(tmp_path / "m.tkg")
    assert_frame_equal(tk.load(tmp_path / "m.tkg").score_attributes(), model.score_attributes())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones((3, 2)), "3 rows, but the graph has 4 entities"),
        (np.zeros((4, 2)), "no value other than 0"),
        (np.full((4, 2), np.inf), "infinite"),
        ("table.csv", "takes a DataFrame"),
        (pd.DataFrame({"name": list("abcd"), "x": 1}), "must be indexed by entity"),
        (pd.DataFrame({"x": 1}, list("aabc")), "'a' twice"),
        (pd.DataFrame({"x": np.inf}, list("abcd")), "'x' holds infinity"),
        (pd.DataFrame({"x": [1, "?", 2, 3]}, list("abcd")), "'x' must hold numbers, text"),
        (pd.DataFrame({"x": ["1.5", "2", "?", "3"]}, list("abcd")), "numbers as text"),
        (pd.DataFrame({"x": pd.Timestamp(0)}, list("abcd")), "not datetime64"),
        (pd.DataFrame({"1": 1}, pd.Index(list("bcd"), name="a")), "Add a header"),
    ],
)
def test_a_table_that_cannot_be_used(table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rescal().fit(tk.KnowledgeGraph.from_triples(ROWS), attributes=table)


def test_a_row_that_may_belong_to_the_wrong_entity_is_reported():
    with pytest.raises(ValueError, match="do not fix which entity"):
        rescal().fit(ROWS, attributes=np.ones((4, 2)))
    with pytest.warns(UserWarning, match="Did you mean 'a'"):
        rescal().fit(ROWS, attributes=pd.DataFrame({"x": 1}, list("Abcd")))


@pytest.mark.parametrize(
    "text",
    [
        "id,kind,size\n007,NA,1.5\nb,,NA\nc,x,\n",
        "\ufeff;kind;size\r\n\r\n 007 ;NA;1,5\r\nb;;n/a\r\nc;x\r\n",
        "size,Entity,kind\n1.5,007,NA\n-,b,\n-,c,x\n",
        '"id"\t"kind"\t"size"\n"007"\t"NA"\t1.5\n"b"\t""\t\n"c"\t"x"\t\n',
    ],
)
def test_reading_attributes(tmp_path, text):
    (path := tmp_path / "table.txt").write_bytes(text.encode())
    frame = tk.read_attributes(path)
    assert frame.index.tolist() == ["007", "b", "c"]
    assert frame["kind"].fillna("-").tolist() == ["NA", "-", "x"]
    assert_allclose(frame["size"], [1.5, np.nan, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\n", "no header with rows"),
        ("id,x\na,1\nb,2\nc,two\n", "line 4 .* not a finite number"),
        ("id,x\na,1\na,2\n", "line 3 .* repeats an entity"),
        ("My table\nid,x,y\na,1,2\n", "skip_rows="),
        ("id,x\na,$10\nb,$20\n", "line 2 .* not a finite number"),
        ("id;x;y\na;2,10,0;1\nb;1,5,0;1\n", "line 2 .* not a finite number"),
        ("id,x\na,1\nb,2\nc,3,4\n", "line 4 .* does not name"),
        ("id,x,x\na,1,2\n", "twice"),
        ("id\na\n", "one column"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    (path := tmp_path / "table.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        tk.read_attributes(path)


def test_truths_are_read_as_numbers(tmp_path):
    (path := tmp_path / "table.csv").write_text("id,x\na,True\nb,TRUE\nc,false\nd,\n")
    assert_allclose(tk.read_attributes(path)["x"], [1, 1, 0, np.nan])
