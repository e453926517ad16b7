"""Predicting the values of a weighted graph, and measuring that."""

import json

import dense
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorkg as tk


def stated_only(model=tk.SimplE, rank=8, **settings):
    return model(rank, tk.WeightedALS(unobserved=0, **settings), random_state=0)


@given(st.integers(0, 10**6))
def test_the_errors_are_those_of_the_scores(seed):
    x = dense.random_tensor(seed, 12, 3)
    train, _, test = tk.KnowledgeGraph.from_tensor(x).split(0, 0.3, random_state=seed)
    model, mean = stated_only().fit(train), train.values.mean()
    rows = [
        *test.to_frame().itertuples(index=False),
        next(train.to_frame().itertuples(index=False)),
    ]
    values = np.array([row.value for row in rows] + [0.0])
    errors = np.append(model.score_triples(rows), mean) - values
    result = tk.evaluate(model, [*rows, ("a stranger", 0, 0, 0.0)])
    assert result.mse == pytest.approx(np.mean(errors**2))
    assert result.mae == pytest.approx(np.mean(abs(errors)))
    assert result.constant_mse == pytest.approx(np.mean((values - mean) ** 2))
    assert result.constant_mae == pytest.approx(np.mean(abs(values - mean)))
    assert result.unrepeated_mse == pytest.approx(np.mean(np.delete(errors, -2) ** 2))
    assert json.loads(json.dumps(result.to_dict()))["mse"] == result.mse
    assert f"MSE             {result.mse:.4g} (a constant guess" in str(result)
    for relation, mse in result.by_relation()["mse"].items():
        assert mse == pytest.approx(
            tk.evaluate(model, [*rows, ("a stranger", 0, 0, 0.0)], relations=relation).mse
        )


def test_a_graph_without_values_has_no_such_errors(scientists):
    result = tk.evaluate(tk.CP(2).fit(scientists), scientists)
    assert result.mse is None
    assert "MSE" not in str(result)
    assert "mse" not in result.by_relation()


def test_the_constant_guess_survives_saving(tmp_path):
    graph = tk.KnowledgeGraph.from_tensor(dense.random_tensor(0))
    stated_only().fit(graph).save(tmp_path / "m.tkg", facts=False)
    result = tk.evaluate(tk.load(tmp_path / "m.tkg"), graph, known=graph)
    assert result.constant_mse == pytest.approx(graph.values.var())


@pytest.mark.parametrize("model", [tk.CP, tk.SimplE])
@pytest.mark.parametrize("level", [100, -0.01])
def test_what_nothing_is_known_about_scores_the_mean(model, level):
    rows = [(0, 0, 1, level), (1, 0, 2, 1.2 * level), (2, 0, 0, 0.8 * level)]
    graph = tk.KnowledgeGraph.from_triples(rows, entities=range(5), relations=range(2))
    scores = stated_only(model).fit(graph).score_triples([(3, 1, 4), (3, 0, 4), (0, 0, 4)])
    assert scores == pytest.approx([level] * 3, rel=0.2)
    assert scores[0] == pytest.approx(level, rel=1e-4)


@pytest.mark.parametrize("model", [tk.CP, tk.SimplE])
def test_a_links_value_informs_the_opposite_links(model):
    rng = np.random.default_rng(0)
    x = np.triu((rng.random((200, 200)) < 0.04) * rng.uniform(0.1, 1, (200, 200)), 1)
    train, _, test = tk.KnowledgeGraph.from_slices([x + x.T]).split(0, 0.1, random_state=0)
    result = tk.evaluate(stated_only(model, 32).fit(train), test)
    assert result.mse < 0.5 * result.constant_mse


def test_valid_keeps_the_sweep_with_the_least_error():
    graph = tk.KnowledgeGraph.from_tensor(dense.random_tensor(0, 30, 3) * 50)
    train, valid, _ = graph.split(0.2, 0, random_state=0)
    model = stated_only(reg=0.01, max_iter=50).fit(train, valid)
    assert model.stop_reason_ == "early_stopping"
    assert tk.evaluate(model, valid).mse == pytest.approx(model.history_["valid_mse"].min())


def test_weighted_als_spares_unknown_cells_its_pull(scientists):
    missing = [("Marie Curie", "lived in", "Paris")]
    plain, spared = (
        tk.SimplE(12, random_state=0).fit(graph).score_triples(missing).item()
        for graph in (scientists, scientists.with_unknown(missing))
    )
    assert spared > plain + 0.02


def test_making_cells_unknown():
    rows = [("a", "r", "b"), ("b", "r", "c"), ("a", "s", "c")]
    graph = tk.KnowledgeGraph.from_triples(rows, symmetric="r").with_unknown(rows[:1] * 2)
    r, s = (x.toarray() for x in graph.with_unknown([("c", "s", "a")]).to_slices())
    np.testing.assert_array_equal(r, [[0, np.nan, 0], [np.nan, 0, 1], [0, 1, 0]])
    np.testing.assert_array_equal(s, [[0, 0, 1], [0, 0, 0], [np.nan, 0, 0]])
    with pytest.raises(tk.UnknownLabelError):
        graph.with_unknown([("a", "r", "z")])


def test_negative_values_have_errors_but_no_ranks():
    train, _, test = tk.KnowledgeGraph.from_tensor(-dense.random_tensor(0, 12)).split(0, 0.2)
    model = stated_only().fit(train)
    result = tk.evaluate(model, test)
    assert result.mse == pytest.approx(np.mean((model.score_triples(test) - test.values) ** 2))
    assert np.isnan(result.mrr)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["mrr"] is None
    assert "MRR" not in str(result)
    assert result.by_relation()["mse"].notna().all()


def test_rows_without_values_are_not_taken_to_be_ones():
    graph = tk.KnowledgeGraph.from_tensor(dense.random_tensor(0))
    assert tk.evaluate(stated_only().fit(graph), graph.to_frame().iloc[:, :3]).mse is None


def test_numbers_are_not_dropped_or_given_to_the_wrong_rows(scientists):
    rows = scientists.to_frame().iloc[:, :3]
    numbers, shuffled = pd.Series(np.linspace(0.1, 1, len(rows))), rows[::-1]
    with pytest.raises(ValueError, match="'strength' may hold the triples' values"):
        stated_only().fit(rows.assign(strength=numbers))
    with pytest.raises(ValueError, match="sample_weight has the rows' index in another order"):
        stated_only().fit(shuffled, sample_weight=numbers)
    with pytest.raises(ValueError, match="values has the rows' index in another order"):
        tk.KnowledgeGraph.from_triples(shuffled, numbers)


def test_validating_on_the_training_data_is_reported(scientists):
    with pytest.warns(UserWarning, match="not held out"):
        tk.SimplE(4).fit(scientists, valid=scientists)
