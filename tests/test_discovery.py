import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorkg as tk


def triples(table):
    return list(zip(table["head"], table["relation"], table["tail"]))


def brute_force(model, graph, exhaustive):
    """Every candidate, in the order that breaks ties."""
    facts, rows = set(triples(graph.to_frame())), []
    for r in graph.relations:
        own = [(h, t) for h, relation, t in facts if relation == r]
        heads, tails = ([x for x in graph.entities if exhaustive or x in end] for end in zip(*own))
        loops = any(h == t for h, t in own)
        rows += [
            (h, r, t) for h in heads for t in tails if (h, r, t) not in facts and (loops or h != t)
        ]
    return pd.Series(model.score_triples(rows), rows).sort_values(ascending=False, kind="stable")


@pytest.mark.parametrize("exhaustive", [False, True])
def test_by_score_equals_brute_force(make, scientists, exhaustive):
    model = make(reg=0.001, max_iter=4).fit(scientists)
    expected = brute_force(model, scientists, exhaustive)
    found = tk.discover(model, k=40, by="score", exhaustive=exhaustive)
    np.testing.assert_allclose(found["score"], expected[:40], rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(found["score"], expected[triples(found)])
    everything = tk.discover(model, k=10**9, exhaustive=exhaustive) if not exhaustive else None
    assert exhaustive or sorted(triples(everything)) == sorted(expected.index)


@pytest.mark.kernels
@given(st.integers(1, 60), st.booleans(), st.integers(0, 5))
def test_ties_come_in_a_fixed_order(k, exhaustive, seed):
    rng = np.random.default_rng(seed)
    graph = tk.KnowledgeGraph.from_tensor(rng.random((7, 7, 3)) < 0.2)
    model = tk.CP(2, tk.ALS(max_iter=1)).fit(graph)
    model.factors_ = model.layout(
        *(rng.integers(-1, 2, f.shape).astype("f4") for f in model.factors_)
    )
    expected = brute_force(model, graph, exhaustive).index[:k].tolist()
    assert triples(tk.discover(model, k=k, exhaustive=exhaustive)) == expected


def test_every_model_discovers_what_was_held_out(make, towns):
    train, _, test = towns.split(0, 300, random_state=0)
    found = tk.discover(make(12, reg=0.001, max_iter=15).fit(train), k=100)
    assert found["promise"].is_monotonic_decreasing
    assert (found["head"].str[-1] == found["tail"].str[-1]).mean() > 0.9
    assert len(set(triples(found)) & set(triples(test.to_frame()))) > 20


@pytest.mark.parametrize("model", [tk.SimplE, tk.ComplEx])
def test_a_triples_promise_depends_on_no_choice_of_search(model, towns):
    model = model(8, random_state=0).fit(towns)
    whole = tk.discover(model, k=10**6).set_index(["head", "relation", "tail"])["promise"]
    narrow = tk.discover(model, "visits", ["p0 0", "p1 1"], k=5)
    assert set(narrow["head"]) <= {"p0 0", "p1 1"}
    np.testing.assert_allclose(narrow["promise"], whole[triples(narrow)], rtol=1e-4)
    np.testing.assert_allclose(
        tk.discover(model, k=9, exhaustive=True)["promise"], whole[:9], rtol=1e-4
    )
    one = tk.discover(model.set_params(n_jobs=1), k=50)
    pd.testing.assert_frame_equal(
        one, tk.discover(model.set_params(n_jobs=3), k=50), check_exact=True
    )


@pytest.mark.parametrize("model", [tk.SimplE, tk.ComplEx])
def test_the_values_scale_does_not_matter(model, towns):
    large = tk.KnowledgeGraph.from_triples(towns.to_frame(), 4096 * towns.values)
    plain, scaled = (tk.discover(model(8, random_state=0).fit(x), k=5) for x in (towns, large))
    np.testing.assert_allclose(plain["promise"], scaled["promise"], rtol=0.02)


def test_known_facts_are_left_out_and_probabilities_are_added(towns):
    train, valid, _ = towns.split(100, 0, random_state=0)
    model = tk.calibrate(tk.SimplE(12, random_state=0).fit(train), valid)
    found = tk.discover(model, k=200, known=valid)
    assert not set(triples(found)) & set(triples(towns.to_frame()))
    np.testing.assert_allclose(found["probability"], tk.check(model, found)["probability"])
    assert tk.discover(model, heads=[]).empty


def test_memory_does_not_grow_with_the_pairs():
    n = 12_000
    rows = np.column_stack(
        [np.arange(n), np.zeros(n, int), np.random.default_rng(0).permutation(n)]
    )
    model = tk.SimplE(4, tk.WeightedALS(3, reg=0.001, max_iter=2), n_jobs=2).fit(rows)
    tk.discover(model, heads=0)
    tracemalloc.start()
    found = tk.discover(model, k=10, exhaustive=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(found) == 10
    assert peak < 0.2 * n * n  # a twentieth of the matrix


@pytest.mark.parametrize(
    "task",
    [
        tk.discover, tk.similar, tk.concepts,
        lambda model: model.complete("p0 0", "knows"),
        lambda model: tk.similar(model, "p0 0"),
        lambda model: tk.check(model, [("p0 0", "knows", "p1 1")]),
    ],
)  # fmt: skip
def test_nan_is_an_error(towns, task):
    model = tk.SimplE(4, random_state=0).fit(towns)
    model.factors_.tails[3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        task(model)


def test_one_query_gives_what_a_batch_gives(make, scientists):
    model = make(reg=0.001, max_iter=3).fit(scientists)
    labels = {"head": "Otto Hahn", "relation": "worked with", "tail": "Lise Meitner"}
    for left_out in labels:
        one = {name: label for name, label in labels.items() if name != left_out}
        alone = [model.complete(**one, k=1000) for _ in range(3)][-1]  # by then, from an index
        batch = model.complete(**{name: [label] * 40 for name, label in one.items()}, k=1000)
        pd.testing.assert_frame_equal(alone, batch[: len(alone)], check_exact=True)


def test_a_symmetric_relations_new_fact_is_listed_once(towns):
    graph = tk.KnowledgeGraph.from_triples(towns.to_frame(), symmetric=["knows"])
    found = tk.discover(tk.SimplE(12, random_state=0).fit(graph), "knows", k=20)
    assert len({frozenset(pair) for pair in zip(found["head"], found["tail"])}) == 20


def test_a_new_fit_forgets_the_old_vocabulary(towns):
    model = tk.CP(4, random_state=0).fit(towns)
    tk.discover(model)
    more = (
        towns.entities.append(pd.Index(["a", "b"], object)),
        towns.relations.append(pd.Index(["c"], object)),
    )
    model.fit(tk.KnowledgeGraph(*more, towns.coords, towns.values))
    assert "b" in model.complete("p0 0", "knows", k=1000)["tail"].tolist()
