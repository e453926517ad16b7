"""Building and splitting graphs."""

import dataclasses
import re

import dense
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tensorkg import KnowledgeGraph
from tensorkg.graph.coords import MAX_LABELS, group

ROWS = [("b", "likes", "c"), ("a", "knows", "b"), ("c", "likes", "a")]


def triples(graph):
    return list(graph.to_frame().iloc[:, :3].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [list(row) for row in ROWS] * 2,
        np.array(ROWS),
        np.array(ROWS, dtype="U5,U5,U5"),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS, dtype="category", index=[7, 7, 3]),
        pd.DataFrame(ROWS, columns=["Subject", "Predicate", "Object"]).iloc[:, ::-1].assign(x="?"),
    ],
)
def test_every_container_of_rows_gives_one_graph(rows):
    graph = KnowledgeGraph.from_triples(rows)
    assert (graph.shape, len(graph), triples(graph)) == ((3, 3, 2), 3, ROWS)
    assert graph.entities.tolist() == ["b", "c", "a"]
    assert graph.relations.tolist() == ["likes", "knows"]
    assert graph.values.tolist() == [1, 1, 1]


def test_a_masked_label_is_a_missing_one():
    rows = np.ma.masked_equal([[0, 1, 2], [3, 1, 4]], 3)
    with pytest.raises(ValueError, match="Row 1 has no entity"):
        KnowledgeGraph.from_triples(rows)


def test_labels_keep_their_type():
    labels = [7, "7", 7.5, "NA", "nan", "", (1, 2), 2**70, "a\0b", "a\0c", "\ud800"]
    graph = KnowledgeGraph.from_triples([(label, 1, 7) for label in labels])
    assert [(x, type(x)) for x in graph.entities] == [(x, type(x)) for x in labels]
    assert [row[0] for row in triples(graph)] == labels


def test_large_integer_labels_stay_exact_beside_float_values():
    frame = pd.DataFrame({"head": [2**60 + 1], "relation": 0, "tail": 2**60, "w": 0.5})
    graph = KnowledgeGraph.from_triples(frame, values="w")
    assert (triples(graph), graph.values.tolist()) == ([(2**60 + 1, 0, 2**60)], [0.5])


def test_a_fixed_vocabulary_keeps_its_order_and_refuses_strangers():
    graph = KnowledgeGraph.from_triples(ROWS, entities=list("dcba"), relations=["knows", "likes"])
    assert graph.coords.T.tolist() == [[2, 1, 1], [3, 2, 0], [1, 3, 1]]
    with pytest.raises(ValueError, match="Unknown entity 'c'"):
        KnowledgeGraph.from_triples(ROWS, entities=["a", "b"])
    with pytest.raises(ValueError, match="holds 'a' twice"):
        KnowledgeGraph.from_triples(ROWS, entities=list("abca"))
    with pytest.raises(ValueError, match="at most 2,147,483,647"):
        KnowledgeGraph.from_triples([], entities=range(MAX_LABELS + 1))


def test_a_graph_is_immutable_and_shares_nothing_with_its_input():
    values, entities = np.ones(3), np.array(list("abc"), object)
    graph = KnowledgeGraph.from_triples(ROWS, values, entities=entities)
    values[0], entities[0] = 5, "z"
    frame = graph.to_frame()
    frame.loc[0, "value"] = 9
    assert (graph.values.tolist(), triples(graph)) == ([1, 1, 1], ROWS)
    with pytest.raises(ValueError, match="read-only"):
        graph.coords[0, 0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.entities = entities


@pytest.mark.parametrize(("how", "value"), [("mean", 2), ("sum", 6), ("max", 4)])
def test_a_triple_with_several_values(how, value):
    rows = [("a", "r", "b", 1), ("a", "r", "b", 1), ("a", "r", "b", 4), ("b", "r", "a", 0)]
    assert KnowledgeGraph.from_triples(rows, duplicates=how).values.tolist() == [value, 0]
    with pytest.raises(ValueError, match=r"\('a', 'r', 'b'\) has the values 1.0 and 4.0.*\"mean\""):
        KnowledgeGraph.from_triples(rows)


def test_symmetric_relations_hold_both_ways():
    rows = [("a", "r", "b", 2), ("b", "r", "a", 2), ("a", "r", "c", 3), ("c", "r", "c", 4)]
    for how in ("error", "sum"):
        graph = KnowledgeGraph.from_triples(
            [*rows, ("a", "s", "b", 1)], symmetric=["r"], duplicates=how
        )
        assert dense.tensor_of(graph)[..., 0].tolist() == [[0, 2, 3], [2, 0, 0], [3, 0, 4]]
        assert len(graph) == 6
    with pytest.raises(ValueError, match="Unknown relation 'q'"):
        KnowledgeGraph.from_triples(rows, symmetric=["q"])


def test_a_symmetric_relation_settles_an_unknown_mirror_cell():
    graph = KnowledgeGraph.from_slices([np.array([[0, 2], [np.nan, 0]])], symmetric=[0])
    assert graph.to_slices()[0].toarray().tolist() == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "r", "b"), ("a", "r")], "Row 1 has 2 items"),
        ([("a", "b")], "not 2 columns"),
        (("abc", "def", "ghi"), "Each row must be"),
        ([("a", "r", "b"), ("a", "r", None)], "Row 1 has no entity"),
        ([("a", np.nan, "b")], "Row 0 has no relation"),
        ([("a", "r", "b", np.inf)], "must be finite"),
        ([("a", "r", "b", "high")], "must be real numbers"),
        (pd.DataFrame(ROWS, columns=["source", "target", "type"]), "Cannot tell the roles"),
        (pd.DataFrame(ROWS, columns=["src", "dst", "rel"]), "Cannot tell the roles"),
        (pd.DataFrame(ROWS, columns=["head", "relation", "tail"]).assign(label=False), "'label'"),
    ],
)
def test_bad_rows(rows, message):
    with pytest.raises(ValueError, match=message):
        KnowledgeGraph.from_triples(rows)


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 4))
def test_tensors_and_slices_round_trip(seed, n, m):
    x = dense.random_tensor(seed, n, m)
    x[0, 0, -1] = np.nan
    slices = [sp.csc_matrix(x[..., k]) for k in range(m)]
    for graph in (
        KnowledgeGraph.from_tensor(x),
        KnowledgeGraph.from_tensor(np.ma.masked_invalid(x)),
        KnowledgeGraph.from_tensor(sp.coo_array(x)),
        KnowledgeGraph.from_slices(slices),
    ):
        assert (graph.entities.tolist(), len(graph)) == (list(range(n)), (x > 0).sum())
        assert_array_equal(np.dstack([matrix.toarray() for matrix in graph.to_slices()]), x)


def test_a_stored_zero_is_no_triple_and_repeated_entries_add_up():
    matrix = sp.coo_array(([0, 1, 2, 1, -1], ([0, 0, 0, 1, 1], [0, 1, 1, 1, 1])), (2, 2))
    graph = KnowledgeGraph.from_slices([matrix], entities=["x", "y"], relations=["r"])
    assert (triples(graph), graph.values.tolist()) == ([("x", "r", "y")], [3])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: KnowledgeGraph.from_tensor(np.ones((2, 3, 3))), "n×n×m"),
        (lambda: KnowledgeGraph.from_tensor(np.full((1, 1, 1), np.inf)), "infinite"),
        (lambda: KnowledgeGraph.from_tensor(np.ones((1, 1, 1), complex)), "real numbers"),
        (lambda: KnowledgeGraph.from_tensor(np.ones((2, 2, 1)), entities=["a"]), "has 1 labels"),
        (lambda: KnowledgeGraph.from_slices([np.eye(2), np.eye(3)]), "slice 1"),
        (lambda: KnowledgeGraph.from_slices([]), "no slices"),
    ],
)
def test_bad_tensors(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 4, 2**30, MAX_LABELS - 1])] * 4), min_size=1))
def test_grouping_never_overflows(rows):
    groups, first = group(np.array(rows, np.int32).T)
    assert [rows[i] for i in first] == list(dict.fromkeys(rows))
    assert [rows[first[g]] for g in groups] == rows


@given(st.integers(0, 10**6), st.sampled_from(["triple", "pair"]), st.booleans(), st.booleans())
def test_a_split_partitions_the_graph_and_training_keeps_every_label(seed, by, mirror, only):
    rows = triples(dense.random_graph(seed, 40, 3, 400, hubs=True))
    graph = KnowledgeGraph.from_triples(rows, symmetric=[0] if mirror else [])
    parts = graph.split(0.05, 10, relations=[0] if only else None, by=by, random_state=seed)
    train, valid, test = sets = [set(triples(part)) for part in parts]
    assert sorted(row for part in sets for row in part) == sorted(triples(graph))
    assert {x for h, _, t in train for x in (h, t)} == set(graph.entities)
    assert {r for _, r, _ in train} == set(graph.relations)
    assert not only or {r for _, r, _ in valid | test} == {0}
    if by == "triple" and not mirror:
        eligible = sum(r == 0 or not only for _, r, _ in rows)
        assert (len(valid), len(test)) == (round(0.05 * eligible), 10)
    side = {}
    for number, part in enumerate(sets):
        for h, r, t in part:
            if by == "pair" or (mirror and r == 0):
                assert side.setdefault(frozenset((h, t)), number) == number


def test_a_graph_too_sparse_to_split_says_how_many_can_go():
    star = [("hub", "r", leaf) for leaf in range(50)]
    with pytest.raises(ValueError, match="Only 0 of the 50 triples can be held out"):
        KnowledgeGraph.from_triples(star).split()
    ring = KnowledgeGraph.from_triples([(i, "r", (i + 1) % 30) for i in range(30)])
    with pytest.raises(ValueError, match="can be held out") as error:
        ring.split(0, 20, random_state=0)
    most = int(re.match(r"Only (\d+)", str(error.value))[1])
    train, _, test = ring.split(0, most, random_state=0)
    assert 10 <= len(test) == most <= 15
    assert len(set(train.coords[:2].ravel())) == 30


@pytest.mark.parametrize("size", [-0.1, 1.0, 2.5, "10%", None])
def test_a_bad_size_of_split(size):
    with pytest.raises(ValueError, match="test must be"):
        KnowledgeGraph.from_triples(ROWS).split(test=size)


@given(st.integers(0, 100))
def test_a_large_unit_in_valid_does_not_empty_the_test_part(seed):
    graph = KnowledgeGraph.from_tensor(np.ones((6, 6, 20)))
    _, valid, test = graph.split(10, 10, by="pair", random_state=seed)
    assert min(len(valid), len(test)) >= 10


@pytest.mark.parametrize("cell", [(3, 0, 0), (0, -1, 0), (0, 0, 2)])
def test_no_graph_holds_a_position_outside_its_labels(cell):
    graph = KnowledgeGraph.from_triples(ROWS)
    with pytest.raises(ValueError, match="positions outside"):
        KnowledgeGraph(graph.entities, graph.relations, np.int32([cell]).T, np.ones(1))
