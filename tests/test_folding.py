import numpy as np
import pandas as pd
import pytest

import tensorkg as tk

NEW = ["p0 0", "p1 0", "inn2 3"]


@pytest.fixture(scope="module")
def parts(towns):
    rows = towns.to_frame()
    theirs = rows[["head", "tail"]].isin(NEW).any(axis=1)
    return rows[~theirs], rows[theirs]


def test_every_model_places_new_entities_and_changes_nothing_else(make, parts, tmp_path):
    old, links = parts
    model = make(16, reg=0.001, max_iter=15).fit(old)
    before = model.entity_embeddings().copy()
    larger = tk.fold_in(model, links)
    pd.testing.assert_frame_equal(model.entity_embeddings(), before, check_exact=True)
    pd.testing.assert_frame_equal(larger.entity_embeddings()[:-3], before, check_exact=True)
    assert larger.fact_count_ == len(old) + len(links)
    assert larger.complete("p0 0", "visits", k=1)["tail"].item().endswith("0")
    assert larger.complete(relation="visits", tail="inn2 3", k=1)["head"].item().endswith("3")
    # They must not crowd out the answers of other towns.
    assert not larger.complete("p5 5", "knows", k=3)["tail"].isin(NEW).any()
    larger.save(tmp_path / "larger.tkg")
    assert (
        tk.load(tmp_path / "larger.tkg").score_triples(links) == larger.score_triples(links)
    ).all()


@pytest.mark.parametrize("model", [tk.CP, tk.RESCAL])
@pytest.mark.parametrize("linked", [False, True])
def test_an_exact_model_recovers_new_entities(model, linked):
    rng = np.random.default_rng(0)
    a, v = rng.standard_normal((30, 2)), rng.standard_normal((4, 2))
    x = 1000 * np.einsum("ic,jc,kc->ijk", a, a, v)
    rows = tk.KnowledgeGraph.from_tensor(x).to_frame()
    new = (rows[["head", "tail"]] >= 28).sum(axis=1)
    fitted = model(2, tk.ALS(reg=0, tol=0, max_iter=300), dtype="float64", random_state=0)
    larger = tk.fold_in(fitted.fit(rows[new == 0]), rows[(new == 1) | (linked & (new == 2))])
    np.testing.assert_allclose(
        larger.score_triples(rows), rows["value"], atol=2 if linked else 0.01
    )


def test_values_are_predicted_for_new_entities():
    size = np.random.default_rng(0).uniform(1, 2, 30)
    rows = tk.KnowledgeGraph.from_tensor(np.outer(size, size)[..., None]).to_frame()
    new = (rows[["head", "tail"]] == 29).any(axis=1)
    model = tk.CP(2, tk.WeightedALS(unobserved=0), random_state=0).fit(rows[~new])
    guesses = tk.fold_in(model, rows[new][::2]).score_triples(rows[new][1::2])
    np.testing.assert_allclose(guesses, rows["value"][new][1::2], rtol=0.05)


def test_an_unused_entity_of_the_vocabulary_counts_as_new(towns, parts):
    old, links = parts
    model = tk.SimplE(12, random_state=0).fit(
        tk.KnowledgeGraph.from_triples(old, entities=towns.entities)
    )
    larger = tk.fold_in(model, [*links.iloc[:, :3].to_numpy(), ("guest", "visits", "inn0 4")])
    assert larger.entities_.tolist() == [*towns.entities, "guest"]
    assert larger.complete("p0 0", "visits", k=1)["tail"].item().endswith("0")
    assert larger.complete("guest", "visits", k=1)["tail"].item().endswith("4")


def test_symmetry_names_and_calibration_carry_over(towns):
    train, valid, _ = tk.KnowledgeGraph.from_triples(towns.to_frame(), symmetric=["knows"]).split(
        50, 0, random_state=0
    )
    model = tk.calibrate(tk.SimplE(12, random_state=0).fit(train), valid)
    links = tk.KnowledgeGraph.from_triples([("g", "knows", "p0 0"), ("p0 0", "knows", "p1 1")])
    larger = tk.fold_in(model, links.with_entity_info(pd.DataFrame({"name": {"g": "A guest"}})))
    table = tk.check(larger, [("p0 0", "knows", "g"), ("p1 1", "knows", "p0 0")])
    assert table["note"].tolist() == ["A training fact."] * 2
    assert table["tail_name"].tolist() == ["A guest", None]
    assert "probability" in table


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("p2 0", "knows", "p3 1")], "no new entity"),
        ([("a", "knows", "b")], "no link to an entity that the model knows, such as 'a'"),
        ([("a", "knws", "p2 0")], "Did you mean 'knows'"),
        ([], "no new entity"),
    ],
)
def test_what_cannot_be_placed_is_refused_or_left_out_with_a_warning(parts, rows, message):
    old, links = parts
    model = tk.CP(4, random_state=0).fit(old)
    with pytest.raises(ValueError, match=message):
        tk.fold_in(model, rows)
    if "no new" not in message:
        with pytest.warns(UserWarning, match=message):
            larger = tk.fold_in(model, [*rows, *links.iloc[:, :3].to_numpy()])
        assert set(larger.entities_) - set(model.entities_) == set(NEW)


def test_a_label_of_the_wrong_type_is_no_new_entity():
    model = tk.CP(2).fit([("1", "r", "2"), ("2", "r", "3")])
    with pytest.raises(ValueError, match="keeps its type"):
        tk.fold_in(model, [("4", "r", "1"), ("4", "r", 2)])
