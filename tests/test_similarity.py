import numpy as np
import pandas as pd
import pytest

import tensorkg as tk


def test_the_nearest_are_those_by_cosine(make, scientists):
    model = make(reg=0.001, max_iter=4).fit(scientists)
    vectors = model.entity_embeddings()
    unit = vectors.div(np.linalg.norm(vectors, axis=1), axis=0).dropna()
    for label, found in tk.similar(model, unit.index[:3], k=4).groupby("entity"):
        cosines = (unit @ unit.loc[label]).drop(label)
        np.testing.assert_allclose(found["similarity"], cosines.nlargest(4), atol=1e-5)
        np.testing.assert_allclose(found["similarity"], cosines[found["other"]], atol=1e-5)


def test_a_copied_relation_is_the_nearest(make, towns):
    rows = towns.to_frame()
    rows = pd.concat([rows, rows.query("relation == 'visits'").assign(relation="frequents")])
    found = tk.similar(make(12, reg=0.001, max_iter=10).fit(rows), relation="visits")
    assert found["other"].tolist() == ["frequents", "knows"]


def test_a_fit_of_values_has_no_duplicates(towns):
    with pytest.raises(ValueError, match="predicts values"):
        tk.similar(tk.CP(2, tk.WeightedALS(unobserved=0)).fit(towns))


def test_candidates_restrict_and_a_zero_vector_is_near_to_nothing(towns):
    graph = tk.KnowledgeGraph.from_triples(towns.to_frame(), entities=[*towns.entities, "hermit"])
    model = tk.SimplE(12, random_state=0).fit(graph)
    found = tk.similar(model, "p0 0", candidates=["p0 0", "p1 1", "p1 0", "hermit"])
    assert found["other"].tolist() == ["p1 0", "p1 1"]
    assert tk.similar(model, "hermit").empty


def likeness(model, graph):
    """The formula of `scoring.duplicates`, on the dense tensor."""
    n = len(graph.entities)
    h, t, r = np.indices(graph.shape).reshape(3, -1)
    scores = model.score_triples(np.column_stack([h, r, t])).reshape(graph.shape)
    has = np.zeros(graph.shape)
    has[tuple(graph.coords)] = 1
    scores, has = (
        np.hstack([x.reshape(n, -1), x.swapaxes(0, 1).reshape(n, -1)]) for x in (scores, has)
    )
    links, shared, own = has.sum(axis=1), has @ has.T, (scores * has).sum(axis=1)
    own = np.maximum(own, links * own.sum() / links.sum() / 2)
    p = ((scores * (1 - has)) @ has.T / own).clip(0, 1) * links / (links + 0.25) * (own > 0)
    common = shared / np.sqrt(np.outer(links, links))
    split = np.sqrt(p * p.T) - 2 * common
    unit = model.entity_embeddings().to_numpy()
    unit = unit / np.linalg.norm(unit, axis=1, keepdims=True)
    rarity = has / (has.sum(axis=0) - 1).clip(min=1) @ has.T
    copy = (unit @ unit.T).clip(0, 1) * common**0.5 * rarity / (rarity + 0.05)
    return np.maximum(copy, split) * (1 - np.eye(n)), shared


@pytest.mark.kernels
def test_duplicates_follow_their_formula(make):
    graph = tk.KnowledgeGraph.from_tensor(np.random.default_rng(0).random((20, 20, 2)) < 0.08)
    model = make(6, dtype="float64", reg=0.001, max_iter=5).fit(graph)
    expected, shared = likeness(model, graph)
    pairs = tk.similar(model, k=15)
    assert (pairs["entity"] < pairs["other"]).all()
    np.testing.assert_allclose(pairs["similarity"], np.sort(np.triu(expected).ravel())[::-1][:15])
    each = tk.similar(model, [7, 3], k=2, by="duplicate")
    np.testing.assert_allclose(each["similarity"], np.sort(expected[[7, 3]])[:, :-3:-1].ravel())
    for table in (pairs, each):
        np.testing.assert_allclose(table["similarity"], expected[table["entity"], table["other"]])
        np.testing.assert_array_equal(
            table["shared_links"], shared[table["entity"], table["other"]]
        )


@pytest.mark.parametrize("step", [1, 2], ids=["copy", "split"])
def test_both_kinds_of_duplicate_are_found(towns, step):
    rows = towns.to_frame()
    own = rows[(rows[["head", "tail"]] == "p3 2").any(axis=1)][::step]
    rows = pd.concat([rows if step == 1 else rows.drop(own.index), own.replace("p3 2", "twin")])
    model = tk.SimplE(12, random_state=0).fit(rows)
    assert tk.similar(model, "twin", k=1, by="duplicate")["other"].item() == "p3 2"
    pairs = tk.similar(model, k=1000)
    pairs = pairs if step == 1 else pairs.query("shared_links == 0")
    assert set(pairs.iloc[0, :2]) == {"twin", "p3 2"}


@pytest.mark.parametrize(
    "arguments",
    [
        {"entity": "Paris", "relation": "lived in"},
        {"by": "cosine"},
        {"relation": "lived in", "by": "duplicate"},
        {"candidates": ["Paris"]},
    ],
)
def test_questions_that_make_no_sense_are_refused(scientists, arguments):
    with pytest.raises(ValueError, match="relation"):
        tk.similar(tk.CP(2).fit(scientists), **arguments)
