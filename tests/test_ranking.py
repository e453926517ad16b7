"""`evaluate` and `complete` against brute force."""

import json

import dense
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import tensorkg as tk

seeds = st.integers(0, 10**6)
models = st.sampled_from([tk.RESCAL, tk.CP, tk.SimplE])


def with_factors(model, graph, rank, fill, dtype="float32"):
    fitted = model(rank, tk.ALS(reg=0, max_iter=1), dtype=dtype, random_state=0).fit(graph)
    fitted.factors_ = fitted.layout(*(fill(f.shape).astype(dtype) for f in fitted.factors_))
    return fitted


def small_integers(seed):
    """Factors whose scores are exact, and often tie."""
    rng = np.random.default_rng(seed)
    return lambda shape: rng.integers(-2, 3, shape)


def scoring_tails(scores, train):
    """A CP that gives these scores to the tails, whatever the query."""
    graph = tk.KnowledgeGraph.from_triples(train, entities=range(len(scores)))
    model = with_factors(tk.CP, graph, 1, np.ones)
    model.factors_.tails[:, 0] = scores
    return model


def brute_ranks(scores, test, true):
    return np.array(
        [
            [dense.rank(scores[:, t, r], h, np.flatnonzero(true[:, t, r])) for h, t, r in test.T],
            [dense.rank(scores[h, :, r], t, np.flatnonzero(true[h, :, r])) for h, t, r in test.T],
        ]
    )


@pytest.mark.kernels
@given(seeds, models, st.integers(3, 150))
def test_ranks_and_their_summary_equal_brute_force(seed, model, n):
    train, valid, test = (dense.random_graph(seed + i, n, 3, 6 * n, hubs=True) for i in range(3))
    fitted = with_factors(model, train, 3, small_integers(seed))
    result = tk.evaluate(fitted, test, known=[valid])

    scores, x = dense.scores(fitted), dense.tensor_of(train)
    true = x + dense.tensor_of(valid) + dense.tensor_of(test)
    expected = brute_ranks(scores, test.coords, true)
    assert_array_equal(result.ranks, expected)
    assert_array_equal(result.raw.ranks, brute_ranks(scores, test.coords, 0 * true))
    assert (result.mrr, result.mr) == pytest.approx((np.mean(1 / expected), expected.mean()))
    assert result.hits_at(3) == np.mean(expected <= 3)

    reciprocals = []
    for h, t, r in test.coords.T:
        for counts, own, known in (
            (x[..., r].sum(1), h, true[:, t, r]),
            (x[..., r].sum(0), t, true[h, :, r]),
        ):
            rivals = counts[known == 0]
            first = 1 + (rivals > counts[own]).sum()
            reciprocals.append(np.mean(1 / np.arange(first, 2 + (rivals >= counts[own]).sum())))
    assert result.popularity_mrr == pytest.approx(np.mean(reciprocals))
    linked = x.any(axis=2) | x.any(axis=2).T
    assert result.linked_share == pytest.approx(linked[tuple(test.coords[:2])].mean())

    assert result.repeated == x[tuple(test.coords)].sum()

    table = result.by_relation()
    for relation, row in table.iterrows():
        own = expected[:, test.coords[2] == relation]
        assert (row["count"], row["mrr"]) == pytest.approx((own.shape[1], np.mean(1 / own)))
        assert tk.evaluate(fitted, test, [valid], relations=[relation]).mrr == pytest.approx(
            row["mrr"]
        )
    assert_array_equal(tk.evaluate(fitted, test, valid, side="tail").ranks, expected[1:])
    assert_array_equal(result.to_frame()["head_rank"], expected[0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("model", [tk.RESCAL, tk.CP, tk.SimplE])
@pytest.mark.parametrize(("n", "rank"), [(5, 3), (5, 200), (37, 67), (1003, 131)])
@pytest.mark.parametrize("kind", ["zero", "constant", "random"])
def test_identical_candidates_tie_at_the_mean_rank_and_list_in_order(dtype, model, n, rank, kind):
    def fill(shape):
        row = np.random.default_rng(0).standard_normal(shape[1:])
        return np.broadcast_to({"zero": 0, "constant": 0.1, "random": row}[kind], shape).copy()

    graph = tk.KnowledgeGraph.from_triples([(0, 0, 0)], entities=range(n))
    fitted = with_factors(model, graph, rank, fill, dtype)
    for test in ([(1, 0, n - 1)], [(i, 0, i) for i in range(1, n)]):
        assert (tk.evaluate(fitted, test).ranks == (n + 1) / 2).all()
    assert fitted.complete(1, 0, k=5)["tail"].tolist() == [0, 1, 2, 3, 4]


def test_a_perfect_scorer_is_not_counted_against_itself():
    result = tk.evaluate(scoring_tails([0, 0, 1], [(1, 0, 0)]), [(0, 0, 2)], side="tail")
    assert (result.hits_at(1), result.raw.hits_at(1), result.standard_error) == (1, 1, None)


def test_better_answers_in_train_and_valid_are_filtered():
    model = scoring_tails([0, 5, 4, 3, 1], [(0, 0, 1)])
    valid = [(0, 0, 2)]
    for known in ([valid], valid, pd.DataFrame(valid), [np.array(valid), []], iter(valid)):
        result = tk.evaluate(model, [(0, 0, 3)], known=known, side="tail")
        assert (result.mr, result.raw.mr) == (1, 3)


def test_a_stated_zero_is_never_a_positive():
    model = scoring_tails([0, 5, 4, 3, 1], [(0, 0, 1, 0), (4, 0, 4, 1)])
    result = tk.evaluate(model, [(0, 0, 3, 1), (0, 0, 4, 0)], [[(0, 0, 2, 0)]], side="tail")
    assert (result.count, result.mr) == (1, 3)
    assert model.complete(0, 0, k=1)["tail"].item() == 1


def test_unknown_labels_are_blind_guesses_and_are_counted():
    model = scoring_tails([0, 0, 0, 0, 1], [(0, 0, 1), (4, 0, 1)])
    result = tk.evaluate(model, [(0, 0, 4), (0, 0, 99), (0, 7, 4)], side="tail")
    assert result.ranks.tolist() == [[1, 3, 3]]
    assert json.loads(json.dumps(result.to_dict()))["unseen"] == 2
    assert "3 (2 with a label unseen in training)" in str(result)
    assert result.by_relation()["count"].to_dict() == {0: 2, 7: 1}
    with pytest.raises(ValueError, match=r"Every triple in test.*keeps its type"):
        tk.evaluate(model, [("0", "0", "4")])
    with pytest.raises(ValueError, match=r"known=.*keeps its type"):
        tk.evaluate(model, [(0, 0, 4)], known=[("0", "0", "2")])


def test_files_read_apart_are_matched_by_label(scientists):
    train, _, test = scientists.split(0, 20, random_state=0)
    model = tk.SimplE(8, random_state=0).fit(train)
    apart = tk.KnowledgeGraph.from_triples(test.to_frame().iloc[::-1])
    assert_array_equal(tk.evaluate(model, apart).ranks[:, ::-1], tk.evaluate(model, test).ranks)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_broken_factor_is_an_error_and_never_ranks_first(make, scientists, bad, tmp_path):
    model = make(max_iter=1).fit(scientists)
    for factor in model.factors_[: 3 if getattr(model, "ignr", False) else None]:
        factor[-1], kept = bad, factor[-1].copy()
        for use in (
            lambda: tk.evaluate(model, scientists.to_frame().head(1)),
            lambda: model.complete(
                ["Marie Curie", scientists.entities[-1]], scientists.relations[-1]
            ),
            lambda: model.score_triples(
                [(scientists.entities[-1], scientists.relations[-1], scientists.entities[-1])]
            ),
            lambda: model.save(tmp_path / "model.tkg"),
        ):
            with pytest.raises(FloatingPointError, match="NaN"):
                use()
        factor[-1] = kept


def test_factors_of_the_wrong_shape_never_reach_a_kernel(make, scientists):
    model = make(max_iter=1).fit(scientists)
    model.factors_ = model.layout(*(factor[:1] for factor in model.factors_))
    with pytest.raises(ValueError, match="shapes"):
        model.score_triples(scientists)


@pytest.mark.kernels
@given(
    seeds,
    models,
    st.sampled_from(["head", "tail", "relation"]),
    st.sampled_from([1, 3, 70]),
    st.integers(1, 200),
    *[st.booleans()] * 2,
)
def test_complete_equals_brute_force(seed, model, asked, batch, k, include_known, restrict):
    rng, graph = np.random.default_rng(seed), dense.random_graph(seed, 150, 5, 300, hubs=True)
    fitted = with_factors(model, graph, 3, small_integers(seed))
    scores, x = dense.scores(fitted), dense.tensor_of(graph)
    axis = ["head", "tail", "relation"].index(asked)
    cells = rng.integers(4, size=(batch, 3))
    candidates = rng.integers(x.shape[axis], size=20) if restrict else np.arange(x.shape[axis])

    expected = []
    for cell in cells.tolist():
        options = [(*cell[:axis], c, *cell[axis + 1 :]) for c in np.unique(candidates).tolist()]
        allowed = [
            (h, r, t, scores[h, t, r])
            for h, t, r in options
            if (include_known or not x[h, t, r]) and (h != t or x[..., r].trace())
        ]
        expected += sorted(allowed, key=lambda row: -row[3])[:k]
    question = dict(zip(["head", "tail", "relation"], cells.T)) | {asked: None}
    found = fitted.complete(
        **question, k=k, candidates=candidates if restrict else None, include_known=include_known
    )
    assert found.columns.tolist() == ["head", "relation", "tail", "score"]
    assert list(found.itertuples(index=False, name=None)) == expected


def test_answers_do_not_depend_on_the_batch(make):
    model = make(37, max_iter=2).fit(dense.random_graph(0, 500, 3, 3000))
    together = model.complete(head=range(500), relation=1, k=4)
    alone = pd.concat([model.complete(h, 1, k=4) for h in range(0, 500, 50)], ignore_index=True)
    assert together[together["head"] % 50 == 0].reset_index(drop=True).equals(alone)


def test_empty_questions_have_empty_answers(make, scientists):
    model = make(max_iter=1).fit(scientists)
    assert model.complete([], "lived in").empty
    assert model.complete("Marie Curie", "lived in", candidates=[]).empty
    assert model.score_triples([]).shape == (0,)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"head": "Marie Curie"}, "exactly two"),
        ({"head": "Mary Curie", "relation": "lived in"}, "Did you mean 'Marie Curie'"),
        ({"head": "einstein", "relation": "lived in"}, "Did you mean 'Albert Einstein'"),
        ({"head": "Paris", "relation": "lives in"}, "Unknown relation.*'lived in'"),
        ({"head": 0, "relation": "lived in"}, "Unknown entity 0"),
        ({"head": ["Paris"] * 2, "tail": ["Paris"] * 3}, "equally long"),
        ({"head": "Paris", "tail": "Berlin", "k": 0}, "k must be"),
    ],
)
def test_bad_questions(scientists, question, message):
    with pytest.raises(ValueError, match=message):
        tk.CP(2, random_state=0).fit(scientists).complete(**question)


def test_a_label_keeps_its_type():
    text, numbers = (tk.CP(1).fit([(kind(7), "r", kind(1))]) for kind in (str, int))
    with pytest.raises(KeyError, match=r"7 \(int\), but there is '7' \(str\)"):
        text.complete(7, "r")
    with pytest.raises(KeyError, match=r"'7' \(str\), but there is 7 \(int\)"):
        numbers.score_triples([("7", "r", 1)])
    pairs = tk.CP(1).fit([((0, 1), "r", (1, 2))])
    assert pairs.complete((0, 1), "r", include_known=True)["tail"].item() == (1, 2)


def test_many_candidates_are_ranked_across_tiles():
    train, test = (dense.random_graph(seed, 30_000, 1, 300, hubs=True) for seed in (0, 1))
    model = with_factors(tk.CP, train, 4, small_integers(0))
    heads, tails, relations = model.factors_
    true = np.hstack([train.coords, test.coords])
    ranks = tk.evaluate(model, test, side="tail").ranks[0]
    best = model.complete(test.coords[0], 0, k=3)["tail"].to_numpy().reshape(-1, 3)
    for (h, t, _), rank, found in zip(test.coords.T, ranks, best):
        scores = tails @ (heads[h] * relations[0])
        assert rank == dense.rank(scores, t, true[1, true[0] == h])
        scores[train.coords[1, train.coords[0] == h]] = -np.inf
        assert found.tolist() == np.argsort(-scores, kind="stable")[:3].tolist()
