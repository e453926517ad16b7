import numpy as np
import pytest
import tensorly as tl

import tensorkg as tk

CURIE = ("Marie Curie", "lived in", "Paris")


def test_the_components_add_up_to_the_score(make, scientists):
    model = make(dtype="float64", reg=0.001, max_iter=4).fit(scientists)
    parts = tk.explain(model, *CURIE, k=1000, by="components")
    assert parts["contribution"].is_monotonic_decreasing
    assert parts["contribution"].sum() == pytest.approx(model.score_triples([CURIE])[0], abs=1e-9)


def test_the_concepts_add_up_to_the_model(make):
    graph = tk.KnowledgeGraph.from_tensor(np.random.default_rng(0).random((6, 6, 2)) < 0.4)
    model = make(3, dtype="float64", reg=0.001, max_iter=4).fit(graph)
    table, total = tk.concepts(model, k=6, components=100), np.zeros(graph.shape)
    assert table["strength"].is_monotonic_decreasing
    for _, own in table.groupby("component"):
        weights = own.set_index(["role", "label"])["weight"]
        h, t, r = (
            weights[x].reindex(range(n), fill_value=0)
            for x, n in zip(("head", "tail", "relation"), graph.shape)
        )
        total += own["strength"].iloc[0] * np.einsum("i,j,k->ijk", h, t, r)
    np.testing.assert_allclose(total, model.to_tensorly().to_tensor(), atol=1e-4)


def test_the_slides_concepts_are_found():
    trades = {
        "leads": ("leader", "land", 4),
        "plays": ("musician", "horn", 3),
        "wins": ("athlete", "cup", 2),
    }
    rows = [
        (f"{h}{i}", r, f"{t}{j}")
        for r, (h, t, n) in trades.items()
        for i in range(n)
        for j in range(n)
    ]
    table = tk.concepts(tk.CP(3, tk.ALS(nonnegative=True), random_state=0).fit(rows))
    found = table["label"].str.rstrip("0123").groupby(table["component"], sort=False).agg(set)
    assert found.tolist() == [{r, h, t} for r, (h, t, _) in trades.items()]


@pytest.mark.parametrize("model", [tk.CP, tk.SimplE, tk.RESCAL])
def test_one_relation_gives_the_svd(model):
    matrix = np.random.default_rng(0).random((7, 7))
    fitted = model(3, tk.ALS(), dtype="float64", random_state=0).fit([matrix])
    u, values, _ = np.linalg.svd(tl.to_numpy(fitted.to_tensorly().to_tensor())[..., 0])
    table = tk.concepts(fitted, k=7, components=[0, 1]).query("role == 'head'")
    for component, own in table.groupby("component"):
        assert own["strength"].iloc[0] == pytest.approx(values[component])
        np.testing.assert_allclose(
            abs(own["weight"]), abs(u[own["label"].tolist(), component]), atol=1e-8
        )


def test_components_are_named_as_the_tables_name_them(scientists):
    model = tk.RESCAL(3, random_state=0).fit(scientists)
    assert tk.concepts(model)["component"].nunique() == 3
    assert set(tk.concepts(model, components=(0, 2))["component"]) == {(0, 2)}
    with pytest.raises(ValueError, match=r"from \(0, 0\) to \(2, 2\)"):
        tk.concepts(model, components=[5])


def test_the_facts_are_other_training_facts_of_the_two_entities(make, towns):
    triple = tuple(towns.to_frame().iloc[0, :3])
    table = tk.explain(make(12, reg=0.001, max_iter=8).fit(towns), triple, k=1000)
    listed = set(table.iloc[:, :3].itertuples(index=False, name=None))
    assert listed <= set(towns.to_frame().iloc[:, :3].itertuples(index=False, name=None)) - {triple}
    assert table[["head", "tail"]].isin(triple).any(axis=1).all()
    assert table["support"].is_monotonic_decreasing


def test_a_triple_that_the_model_rejects_has_little_support(towns):
    model = tk.SimplE(12, random_state=0).fit(towns)
    near, far = (
        tk.explain(model, "p0 0", "visits", x)["support"].sum() for x in ("inn0 0", "inn0 3")
    )
    assert 0.3 < near < 1
    assert far < 0.2 * near


def test_the_fact_that_implies_a_prediction_comes_first():
    pairs = np.random.default_rng(0).permutation(60).reshape(30, 2).tolist()
    rows = [row for a, b in pairs for row in ((a, "parent of", b), (b, "child of", a))]
    rows += [(i, "likes", 100 + i % 3) for i in range(60)]
    model = tk.ComplEx(30, random_state=0).fit(rows[1:])
    assert tuple(tk.explain(model, *rows[0]).iloc[0, :3]) == rows[1]


@pytest.mark.parametrize("arguments", [("Paris",), ("Marie Curie", "lived in"), ([CURIE],)])
def test_explain_takes_one_triple(scientists, arguments):
    with pytest.raises(ValueError, match="one triple"):
        tk.explain(tk.CP(2).fit(scientists), *arguments)
