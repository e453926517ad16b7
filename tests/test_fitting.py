"""What holds for every model and solver."""

import itertools
import pickle

import dense
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import tensorly
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold

import tensorkg as tk


def same_factors(a, b):
    return all(map(np.array_equal, a.factors_, b.factors_))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_all_ways_to_score_agree(make, dtype):
    model = make(dtype=dtype).fit(tk.KnowledgeGraph.from_tensor(dense.random_tensor(0)))
    expected = dense.scores(model)
    assert {factor.dtype for factor in model.factors_} == {np.dtype(dtype)}
    assert_allclose(model.to_tensorly().to_tensor(), expected, atol=1e-4)
    cells = [(h, r, t) for h, t, r in np.ndindex(expected.shape)]
    assert_allclose(model.score_triples(cells), expected.ravel(), atol=1e-4)
    for question in (
        {"head": 1, "relation": 2},
        {"relation": 2, "tail": 1},
        {"head": 1, "tail": 2},
    ):
        found = model.complete(**question, include_known=True)
        cell = found["head"], found["tail"], found["relation"]
        assert_allclose(found["score"], expected[cell], atol=1e-4)


@pytest.mark.parametrize(
    "rows",
    [[(0, 0, 1)], [(0, 0, 0)], [(0, 0, 0), (0, 1, 1), (1, 1, 1)]],
    ids=["one", "loop", "mix"],
)
@pytest.mark.filterwarnings("ignore:Every score is 0")
@pytest.mark.parametrize("rank", [1, 2, 30])
@pytest.mark.parametrize("settings", [{}, {"reg": 0, "max_iter": 50, "tol": 0}])
def test_tiny_graphs_with_isolated_entities_and_empty_relations(make, rows, rank, settings):
    graph = tk.KnowledgeGraph.from_triples(rows, entities=range(4), relations=range(3))
    model = make(rank, **settings).fit(graph)
    scores = dense.scores(model)
    assert scores.shape == (4, 4, 3)
    assert np.isfinite(scores).all()
    assert not scores[..., 2].any()
    if model.solver_.squares_errors:  # the other losses only ask a fact to beat its rivals
        assert scores.max() > 0.05
        assert not scores[3].any()


@given(st.integers(0, 10**6), st.integers(5, 40), st.integers(1, 6))
def test_default_simple_scores_every_fact_of_a_small_graph_above_every_other_cell(seed, n, m):
    graph = dense.random_graph(seed, n, m, 24)
    scores, facts = (
        dense.scores(tk.SimplE(random_state=seed).fit(graph)),
        dense.tensor_of(graph) > 0,
    )
    assert scores[facts].min() > scores[~facts].max()


@pytest.mark.parametrize("factor", [1e4, 1e-4, 1e25])
def test_scores_scale_with_the_values(make, factor):
    x = dense.random_tensor(0, 12, 3)
    plain, scaled = (make().fit(tk.KnowledgeGraph.from_tensor(x * c)) for c in (1, factor))
    assert_allclose(dense.scores(scaled) / factor, dense.scores(plain), atol=1e-3)
    assert scaled.complete(0, 0)["tail"].tolist() == plain.complete(0, 0)["tail"].tolist()


def test_graphs_rows_and_slices_give_one_model(make):
    graph = tk.KnowledgeGraph.from_tensor(dense.random_tensor(0))
    frame = graph.to_frame()
    assert same_factors(make().fit(graph), make().fit(graph.to_slices()))
    assert same_factors(make().fit(frame), make().fit(frame.itertuples(index=False)))


def test_a_second_fit_repeats_the_first_and_touches_nothing(make):
    slices = [sp.coo_array(([1.0, 1, 0, 2], ([2, 2, 1, 0], [1, 1, 1, 2])), (3, 3))] * 2
    model = make()
    before = pickle.dumps((slices, model.get_params(), np.random.get_state()))  # noqa: NPY002
    first = pickle.loads(pickle.dumps(model.fit(slices)))
    assert same_factors(first, model.fit(slices))
    assert not same_factors(first, make(random_state=None).fit(slices))
    assert pickle.dumps((slices, model.get_params(), np.random.get_state())) == before  # noqa: NPY002


def test_the_settings_used_repeat_the_fit(make):
    graph = dense.random_graph(0, 100, 4, 1500)
    model = make().fit(graph)
    assert None not in model.solver_.get_params().values()
    assert same_factors(model, clone(model).set_params(solver=model.solver_).fit(graph))


def test_more_cells_than_64_bits_can_count():
    n, m = 3_100_000, 2_000_000
    rows = [(n - 1, m - 1, n - 2), (n - 2, 0, 0), (0, m - 1, n - 1)]
    graph = tk.KnowledgeGraph.from_triples(rows * 2, entities=range(n), relations=range(m))
    assert n * n * m > 2**64
    assert len(graph) == 3
    for model in (tk.CP(3, tk.ALS(max_iter=5)), tk.SimplE(3, tk.WeightedALS(max_iter=5))):
        model.set_params(random_state=0, verbose=False).fit(graph)
        assert model.complete(n - 1, m - 1, k=1, include_known=True)["tail"].item() == n - 2
    assert tk.evaluate(model, rows[:1]).mrr == 1


def test_a_job_too_large_for_memory_is_refused_with_the_estimate(make):
    graph = tk.KnowledgeGraph.from_triples([(0, 0, 1)], entities=range(2 * 10**9))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*Lower the rank"):
        make(1000).fit(graph)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no triples"),
        ([("a", "r", "b", 0)], "only triples of value 0"),
        ([np.array([[0, np.nan], [0, 0]])], "no triples"),
        ([("a", "r", "b", 1e300)], "largest value"),
        (np.ones((2, 2, 2)), "from_tensor"),
        (sp.eye_array(3), "list of matrices"),
        ("facts.tsv", "tk.read"),
    ],
)
def test_data_that_cannot_be_fitted(make, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make().fit(data)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *itertools.product(["rank", "solver__max_iter"], [0, 2.5, "3", True]),
        *itertools.product(["solver__reg", "solver__tol"], [-1, np.nan, np.inf, "a"]),
        ("solver__reg", (1, 1, 1, 1, 1)),
        ("solver__init", "zeros"),
        ("solver__init", [np.ones((2, 2))] * 2),
        ("solver", "als"),
        ("dtype", "int32"),
        ("dtype", "junk"),
        ("device", "cuda"),
        ("n_jobs", 0),
        ("random_state", -1),
    ],
)
def test_a_bad_setting_is_refused_by_name_and_keeps_the_last_fit(make, scientists, name, value):
    model = make(max_iter=1).fit(scientists)
    factors = model.factors_
    with pytest.raises(ValueError, match=name.removeprefix("solver__")):
        model.set_params(**{name: value}).fit(scientists)
    assert model.factors_ is factors


def test_what_does_not_go_together_is_refused_by_name(scientists, monkeypatch):
    with pytest.raises(
        ValueError, match=r"RESCAL takes solver=tk.ALS\(\) or tk.SGD\(\), not WeightedALS"
    ):
        tk.RESCAL(solver=tk.WeightedALS()).fit(scientists)
    with pytest.raises(ValueError, match="sample_weight needs WeightedALS"):
        tk.CP().fit(scientists, sample_weight=np.ones(len(scientists)))
    with pytest.raises(ValueError, match="nonnegative"):
        tk.CP(solver=tk.ALS(nonnegative="yes")).fit(scientists)
    monkeypatch.setattr(tensorly, "get_backend", lambda: "jax")
    with pytest.raises(ValueError, match="backend is 'jax'"):
        tk.CP().fit(scientists)


def test_divergence_is_an_error(make, scientists):
    start = [factor * 1e30 for factor in make(max_iter=1).fit(scientists).factors_]
    with pytest.raises(FloatingPointError, match="diverged"):
        make(init=start).fit(scientists)


def test_sample_weight_follows_the_callers_rows():
    rows = [("a", "r", "b"), ("b", "r", "c"), ("a", "r", "b"), ("c", "r", "a")]
    model = tk.SimplE(8, random_state=0).fit(rows, sample_weight=[1, 0.2, 1, 3])
    plain, doubted, _, trusted = model.score_triples(rows)
    assert doubted < plain < trusted
    with pytest.raises(ValueError, match="4 rows"):
        model.fit(rows, sample_weight=[1, 1, 1])


def test_valid_stops_early_and_keeps_the_best_sweep(make):
    train, valid, _ = dense.random_graph(0, 60, 3, 900).split(0.2, 0, random_state=0)
    model = make(20, max_iter=100, tol=1e-12).fit(train, valid)
    assert model.stop_reason_ == "early_stopping"
    assert model.history_["valid_mrr"].idxmax() < len(model.history_) < 100
    assert model.score(valid) == model.history_["valid_mrr"].max() == tk.evaluate(model, valid).mrr


def test_a_fitted_model_starts_a_new_graph_by_label(make, scientists):
    old = make(8, "float64", max_iter=30, tol=0).fit(scientists)
    rows = scientists.to_frame().iloc[::-1]
    rows.loc[-1] = ("Paul Langevin", "worked at", "the Sorbonne", 1.0)
    rows.loc[-2] = ("Paul Langevin", "taught", "Louis de Broglie", 1.0)
    new = clone(make(8, "float64", max_iter=1, init=old)).fit(rows)
    cold = make(8, "float64", random_state=1, max_iter=1, init="random").fit(rows)
    before = old.score_triples(scientists)
    after = [m.score_triples(scientists) for m in (new, cold)]
    if not old.solver_.squares_errors:  # a start is rescaled to suit the loss
        after = [x * before.std() / x.std() for x in after]
    assert abs(after[0] - before).mean() < 0.75 * abs(after[1] - before).mean()
    assert new.entity_embeddings().loc["Paul Langevin"].any()
    with pytest.raises(ValueError, match="of rank 3"):
        make(3, init=old).fit(rows)


def test_given_starts_are_not_changed(make, scientists):
    start = make(dtype="float64", max_iter=1).fit(scientists).factors_
    copies = [factor.copy() for factor in start]
    make(dtype="float64", init=start).fit(scientists)
    assert all(map(np.array_equal, start, copies))


def test_grid_search_over_rows_and_solver_settings(scientists):
    search = GridSearchCV(
        tk.SimplE(random_state=0),
        {"rank": [1, 16], "solver__reg": [0.01]},
        cv=KFold(3, shuffle=True, random_state=0),
    ).fit(scientists.to_frame())
    assert search.best_params_ == {"rank": 16, "solver__reg": 0.01}


def test_set_params_leaves_a_shared_solver_alone():
    shared = tk.ALS(reg=1)
    assert tk.CP(solver=shared).set_params(solver__reg=2).solver.reg == 2
    assert shared.reg == 1


def test_embeddings_are_a_labelled_copy(make, scientists):
    model = make().fit(scientists)
    frame = model.entity_embeddings()
    assert frame.index.tolist() == scientists.entities.tolist()
    assert frame.shape[1] == (5 if isinstance(model, tk.RESCAL | tk.ASALSAN | tk.DistMult) else 10)
    assert_array_equal(frame.iloc[:, :5], model.factors_[0])
    assert not np.shares_memory(frame.to_numpy(), model.factors_[0])


def test_history_and_progress(make, scientists, capsys):
    model = make(max_iter=3, tol=0).set_params(verbose=True).fit(scientists)
    assert model.history_.columns.tolist() == ["objective", "seconds"]
    assert model.history_.index.equals(pd.RangeIndex(1, 4))
    out, err = capsys.readouterr()
    assert (out, "3/3" in err) == ("", True)


def test_an_unfitted_model_says_so(make, tmp_path):
    model, row = make(), [("a", "r", "b")]
    for use in (
        lambda: model.score_triples(row),
        lambda: model.complete("a", "r"),
        lambda: tk.evaluate(model, row),
        lambda: model.save(tmp_path / "x"),
        model.entity_embeddings,
        model.to_tensorly,
    ):
        with pytest.raises(NotFittedError):
            use()


def test_only_the_ratios_of_weights_matter_and_zero_leaves_a_triple_out(scientists):
    kept = np.arange(len(scientists)) % 3 > 0
    weighted = tk.SimplE(8, random_state=0).fit(scientists, sample_weight=kept * 2.0**-10)
    assert same_factors(weighted, tk.SimplE(8, random_state=0).fit(scientists.subset(kept)))


@pytest.mark.parametrize("model", [tk.RESCAL, tk.CP])
def test_a_warm_start_regains_components_that_had_died(model, scientists):
    old = model(20, random_state=0).fit(scientists.to_frame().head(3))
    assert np.median(abs(old.factors_[0]).max(axis=0)) < 0.01
    warm, cold = (
        model(20, tk.ALS(init=x), random_state=0).fit(scientists) for x in (old, "random")
    )
    assert warm.relative_error_ < cold.relative_error_ + 0.05


def test_a_small_integer_type_as_rank(make):
    model = make(np.int8(100), max_iter=1).fit(dense.random_graph(0, 500, 2, 600))
    assert model.factors_[0].shape == (500, 100)
