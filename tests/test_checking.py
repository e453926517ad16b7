import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import tensorkg as tk
from tensorkg.scoring import alternatives
from tensorkg.scoring.evidence import evidence_on
from tensorkg.scoring.negatives import TRUE, WRONG, examples


@pytest.fixture(scope="module")
def fitted(towns):
    train, valid, test = towns.split(150, 150, random_state=0)
    return tk.SimplE(12, random_state=0).fit(train), valid, test


def elsewhere(graph, towns):
    """The same people and relations, with the tails of another town."""
    rows = graph.to_frame().iloc[:, :3]
    rows["tail"] = [f"{tail[:-1]}{(int(tail[-1]) + 1) % 6}" for tail in rows["tail"]]
    return rows[rows["tail"].isin(towns.entities)]


def test_before_calibration_there_is_a_score_and_a_rank_and_no_probability(fitted):
    model, _, test = fitted
    table = tk.check(model, test)
    assert list(table) == ["head", "relation", "tail", "score", "rank", "verdict", "note"]
    assert set(table["verdict"]) == {"uncalibrated"}
    np.testing.assert_array_equal(table["score"], model.score_triples(test))


@given(st.lists(st.tuples(*(st.integers(0, n) for n in (5, 1, 60))), min_size=1, max_size=8))
def test_a_rank_is_that_of_brute_force_whatever_else_is_checked(fitted, picks):
    model, *_ = fitted
    rows = [(model.entities_[h], model.relations_[r], model.entities_[t]) for h, r, t in picks]
    facts = set(model.table(model.facts_).itertuples(index=False, name=None))
    for (h, r, t), rank in zip(rows, tk.check(model, rows)["rank"]):
        rivals = [(h, r, x) for x in model.entities_ if x not in (h, t) and (h, r, x) not in facts]
        gaps = model.score_triples(rivals) - model.score_triples([(h, r, t)])
        assert 1 + np.sum(gaps > 1e-5) <= rank <= 1 + np.sum(gaps > -1e-5)


def test_every_model_calibrates(make, towns):
    train, valid, test = towns.split(150, 150, random_state=0)
    model = tk.calibrate(make(12, reg=0.001, max_iter=15).fit(train), valid)
    true, false = (tk.check(model, x)["probability"] for x in (test, elsewhere(test, towns)))
    assert true.between(0, 1).all()
    assert true.mean() > false.mean() + 0.3


def test_an_unknown_label_is_never_false(fitted, towns):
    model, valid, _ = fitted
    rows = [("nobody", "knows", "p0 0"), ("p0 0", "knws", "p1 0"), (7, "knows", None)]
    table = tk.check(tk.calibrate(model, valid), rows)
    assert set(table["verdict"]) == {"unknown"}
    assert table[["score", "rank", "probability"]].isna().all(axis=None)
    assert "Did you mean 'knows'" in table["note"][1]
    assert table["head"].tolist() == ["nobody", "p0 0", 7]


def test_a_label_without_a_training_fact_is_unknown_too(towns):
    graph = tk.KnowledgeGraph.from_triples(towns.to_frame(), entities=[*towns.entities, "hermit"])
    model = tk.CP(4, random_state=0).fit(graph)
    (row,) = tk.check(model, [("hermit", "knows", "p0 0")]).itertuples()
    assert (row.verdict, row.note) == ("unknown", "The entity 'hermit' is in no training fact.")


def test_rows_keep_their_order_repeats_and_index(fitted):
    model, _, test = fitted
    rows = test.to_frame().iloc[[5, 2, 5]].set_axis(["a", "b", "c"])
    pd.testing.assert_frame_equal(tk.check(model, rows).iloc[:, :3], rows.iloc[:, :3])
    assert tk.check(model, []).empty


@pytest.mark.parametrize("given_negatives", [False, True])
def test_nonsense_is_false_though_negatives_are_of_the_right_type(fitted, towns, given_negatives):
    model, valid, test = fitted
    model = tk.calibrate(model, valid, elsewhere(valid, towns) if given_negatives else None)
    rows = test.to_frame().query("relation == 'visits'")
    turned = zip(rows["tail"], rows["relation"], rows["head"])
    assert set(tk.check(model, turned)["verdict"]) == {"false"}


def test_the_assumed_share_is_stated_and_moves_the_odds(fitted, towns):
    model, valid, test = fitted
    even, rare = (tk.calibrate(model, valid, true_share=x) for x in (None, 0.1))
    assert "50%" in repr(even.calibration_)
    p, q = (tk.check(x, test)["probability"] for x in (even, rare))
    np.testing.assert_allclose(q, p / (p + 9 * (1 - p)), rtol=1e-6)
    assert tk.calibrate(model, valid, elsewhere(valid, towns)[:50]).calibration_.true_share == 0.75
    assert model.calibration_ is None


def test_rows_of_value_0_are_negatives(fitted, towns):
    model, valid, _ = fitted
    false = elsewhere(valid, towns)
    mixed = pd.concat([valid.to_frame(), false.assign(value=0.0)])
    np.testing.assert_array_equal(
        tk.calibrate(model, mixed).calibration_.odds.weights,
        tk.calibrate(model, valid, false).calibration_.odds.weights,
    )


def test_training_facts_never_calibrate(fitted, towns):
    model, valid, _ = fitted
    trained = model.table(model.facts_)
    with pytest.raises(ValueError, match="fitted on all of the positives"):
        tk.calibrate(model, trained)
    with pytest.warns(UserWarning, match="10 of the positives are left out"):
        mixed = tk.calibrate(model, pd.concat([trained[:10], valid.to_frame().iloc[:, :3]]))
    assert mixed.calibration_.positives == len(valid)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda valid: {"negatives": valid}, "both the positives and the negatives"),
        (lambda valid: {"negatives": [("x", "y", "z")]}, "negatives has no triple"),
        (lambda valid: {"true_share": 1}, "true_share must be"),
    ],
)
def test_bad_calibrations_are_refused(fitted, arguments, message):
    model, valid, _ = fitted
    with pytest.raises(ValueError, match=message):
        tk.calibrate(model, valid, **arguments(valid))


def test_a_calibration_is_saved_and_a_new_fit_drops_it(fitted, towns, tmp_path):
    model, valid, test = fitted
    calibrated = tk.calibrate(model, valid, elsewhere(valid, towns), true_share=0.3)
    calibrated.save(tmp_path / "a.tkg")
    pd.testing.assert_frame_equal(
        tk.check(tk.load(tmp_path / "a.tkg"), test), tk.check(calibrated, test)
    )
    calibrated.save(tmp_path / "b.tkg", facts=False)
    bare = tk.check(tk.load(tmp_path / "b.tkg"), test, known=model.table(model.facts_))
    pd.testing.assert_frame_equal(bare, tk.check(calibrated, test))
    assert calibrated.fit(towns).calibration_ is None


def test_drawn_negatives_are_of_the_right_type_and_never_facts(towns):
    true, facts = towns.coords[:, :100], towns.coords
    coords, kinds, trust = examples(true, true[:, :0], facts, 0.1, np.random.default_rng(0))
    drawn = coords[:, kinds == WRONG]
    assert not {*map(tuple, drawn.T)} & {*map(tuple, facts.T)}
    for end in (0, 1):
        assert {*zip(drawn[end], drawn[2])} <= {*zip(facts[end], facts[2])}
    assert trust[kinds == TRUE].sum() == pytest.approx(trust[kinds == WRONG].sum())


@pytest.fixture(scope="module")
def spoiled(towns):
    wrong = elsewhere(towns, towns).sample(15, random_state=0)
    rows = pd.concat([towns.to_frame(), wrong.assign(value=1.0)], ignore_index=True)
    rows.loc[len(rows)] = ["hermit", "knows", "p0 0", 1.0]
    return rows, set(wrong.itertuples(index=False, name=None))


def triples(table):
    return list(zip(table["head"], table["relation"], table["tail"]))


def test_every_model_finds_planted_errors(make, spoiled):
    rows, wrong = spoiled
    table = tk.find_errors(make(12, reg=0.001, max_iter=12).fit(rows), folds=3)
    assert sorted(triples(table)) == sorted(triples(rows))
    *judged, last = triples(table)
    assert last == ("hermit", "knows", "p0 0")
    assert table["verdict"].tolist().index("not enough evidence") == len(judged)
    assert roc_auc_score([x in wrong for x in judged], table["suspicion"][:-1]) > 0.9


def test_the_replacement_is_a_likelier_new_fact(spoiled):
    rows, wrong = spoiled
    table = tk.find_errors(tk.SimplE(12, random_state=0).fit(rows), k=10)
    assert len(table) == 10
    assert set(triples(table)) <= wrong
    assert (table["likelier_tail"].str[-1] == table["head"].str[-1]).mean() >= 0.8
    assert not set(triples(table.assign(tail=table["likelier_tail"]))) & set(triples(rows))


def test_no_fit_sees_what_it_judges_nor_what_restates_it(towns, monkeypatch):
    rows = towns.to_frame()
    back = rows.query("relation == 'visits'").rename(columns={"head": "tail", "tail": "head"})
    graph = tk.KnowledgeGraph.from_triples(
        pd.concat([rows, back.assign(relation="hosts")]), symmetric=["knows"]
    )
    model = tk.SimplE(6, rules=[tk.Inverse("visits", "hosts")], random_state=0).fit(graph)
    seen, fit = [], tk.SimplE.fit
    monkeypatch.setattr(tk.SimplE, "fit", lambda self, x: seen.append(x) or fit(self, x))
    tk.find_errors(model, folds=3)
    parts, other = [set(triples(x.to_frame())) for x in seen], {"knows": "knows", "visits": "hosts"}
    for h, r, t in triples(rows):
        (without,) = (part for part in parts if (h, r, t) not in part)
        assert (t, other[r], h) not in without


def test_triples_picks_the_facts_to_list_and_may_add_some(towns, tmp_path):
    model = tk.SimplE(12, random_state=0).fit(towns)
    asked = [triples(towns.to_frame())[0], ("p0 0", "visits", "inn0 3")]
    table = tk.find_errors(model, triples=asked)
    pd.testing.assert_frame_equal(tk.find_errors(model, k=40), tk.find_errors(model).head(40))
    assert triples(table) == asked[::-1]
    model.save(tmp_path / "bare.tkg", facts=False)
    bare = tk.load(tmp_path / "bare.tkg")
    for given_triples in (None, asked):
        with pytest.raises(ValueError, match="does not hold its"):
            tk.find_errors(bare, triples=given_triples)
    pd.testing.assert_frame_equal(tk.find_errors(bare, triples=towns), tk.find_errors(model))


def test_a_star_has_not_enough_evidence():
    model = tk.SimplE(2, random_state=0).fit([("hub", "has", i) for i in range(6)])
    assert set(tk.find_errors(model)["verdict"]) == {"not enough evidence"}


def test_a_fit_of_values_cannot_find_false_links(towns):
    with pytest.raises(ValueError, match="predicts values"):
        tk.find_errors(tk.CP(2, tk.WeightedALS(unobserved=0)).fit(towns))


@pytest.mark.kernels
@given(st.integers(0, 50))
def test_the_features_are_those_that_saved_calibrations_rely_on(seed):
    x = np.random.default_rng(seed).random((7, 7, 2)) < 0.25
    model = tk.CP(2, tk.ALS(max_iter=1), random_state=0).fit(tk.KnowledgeGraph.from_tensor(x))
    coords = np.indices(x.shape, np.int32).reshape(3, -1)
    with model.scoring() as family:
        found, scores = evidence_on(family, model.fact_index(), coords).rows, family.score(coords)
    degrees, near = x.sum(axis=(1, 2)) + x.sum(axis=(0, 2)), x.any(axis=2) | x.any(axis=2).T
    has = 1.0 * np.hstack([x.reshape(7, -1), x.swapaxes(0, 1).reshape(7, -1)])
    for (h, t, r), s, row in zip(coords.T, scores, found):
        counts = np.array([x[h, :, r].sum(), x[:, t, r].sum()])
        rules = [
            (wanted @ has / (has.sum(axis=0) + 5) * has[entity]).max()
            for entity, wanted in ((h, x[:, t, r]), (t, x[h, :, r]))
        ]
        expected = [
            1, s, np.sign(s) * abs(s) ** 0.5, *np.log(counts + 0.5), *(counts == 0),
            *np.log(1 + degrees[[h, t]]), x[h, t].sum() + (h != t) * x[t, h].sum() > x[h, t, r],
            np.log(0.1 + (near[h] & near[t]) @ (1 / np.log(2 + degrees))),
            *np.sqrt(rules), max(rules),
        ]  # fmt: skip
        np.testing.assert_allclose(row, expected, rtol=1e-6)


def test_training_facts_are_known_and_likely_though_no_linked_pair_was_held_out(towns):
    rows = towns.to_frame()
    graph = tk.KnowledgeGraph.from_triples(pd.concat([rows, rows[::2].assign(relation="likes")]))
    train, valid, _ = graph.split(200, 0, by="pair", random_state=0)
    model = tk.calibrate(tk.SimplE(12, random_state=0).fit(train), valid)
    table = tk.check(model, train)
    assert set(table["verdict"]) == {"known"}
    assert (table["probability"] > 0.5).mean() > 0.9


def test_a_self_loop_is_false_where_the_relation_has_none(fitted, towns):
    model, valid, _ = fitted
    loop = ("p0 0", "knows", "p0 0")
    (row,) = tk.check(tk.calibrate(model, valid), loop).itertuples()
    assert (row.verdict, row.note) == ("false", "The relation never links an entity to itself.")
    looped = tk.SimplE(12, random_state=0).fit([*triples(towns.to_frame()), loop])
    assert triples(tk.find_errors(looped, k=1)) == [loop]


def test_a_model_without_facts_tells_them_from_other_known_triples(fitted, tmp_path):
    model, valid, test = fitted
    model.save(tmp_path / "bare.tkg", facts=False)
    bare, train = tk.load(tmp_path / "bare.tkg"), model.table(model.facts_)
    known = [train, valid, test]
    found, expected = (
        tk.check(tk.calibrate(x, valid, known=known), test, known=known) for x in (bare, model)
    )
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(ValueError, match="as the first of known="):
        tk.check(bare, test, known=[valid, train])


def test_a_hubs_answers_are_not_copied_for_each_row():
    rows = [(0, "has", i) for i in range(1, 3000)]
    model = tk.CP(2, tk.ALS(max_iter=2)).fit(rows)
    tk.check(model, rows[:1])
    tracemalloc.start()
    ranks = tk.check(model, rows)["rank"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (ranks == 1).all()
    assert peak < 3000**2


@pytest.mark.parametrize("name", ["SimplE", "ConvE"])
def test_small_relations_get_the_likelier_ends_that_a_product_finds(name, towns, monkeypatch):
    model = getattr(tk if name == "SimplE" else tk.neural, name)(6, random_state=0, dtype="float64")
    facts, found = model.set_params(solver__max_iter=2).fit(towns).training_index(), []
    for few in (0, np.inf):
        monkeypatch.setattr(alternatives, "_FEW_PAIRS", few)
        with model.scoring() as family:
            scores = family.score(facts.coords)
            found.append(
                alternatives.likelier_ends(family, facts, facts.coords, scores, model.reflexive_)
            )
    assert (found[0] >= 0).any(axis=1).all()
    assert found[0].tolist() == found[1].tolist()
