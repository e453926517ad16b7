"""Cross-validation, folds and the choice of rank."""

import dense
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.metrics import auc, average_precision_score, precision_recall_curve
from sklearn.model_selection import GridSearchCV

import tensorkg as tk

graph_of = tk.KnowledgeGraph.from_tensor
seeds = st.integers(0, 10**6)


class Watched(tk.RESCAL):
    """Keeps every copy of itself that was fitted, with the tensor that it saw."""

    fits = None

    def fit(self, X, **options):
        self.fits.append((self, np.dstack([x.toarray() for x in X.to_slices()])))
        return super().fit(X, **options)


def watched_folds(graph, *arguments, **options):
    Watched.fits = []
    model = Watched(3, dtype="float64", random_state=0)
    return tk.cross_validate_cells(model, graph, *arguments, **options), Watched.fits


def blocks(seed=0, groups=4, size=12, m=5):
    rng = np.random.default_rng(seed)
    x = dense.rescal(np.eye(groups).repeat(size, 0), rng.random((m, groups, groups)) < 0.3)
    return graph_of(x * (rng.random(x.shape) < 0.6))


@given(seeds, st.booleans())
def test_each_known_cell_is_held_out_once_and_the_areas_are_scikit_learns(seed, normalize):
    x = dense.random_tensor(seed, 9, weighted=False)
    x[1, :3, 0] = np.nan
    table, fits = watched_folds(graph_of(x), 4, held_out="unknown", normalize=normalize)
    folds = [np.isnan(seen) & ~np.isnan(x) for _, seen in fits]
    assert (sum(folds) == ~np.isnan(x)).all()
    assert np.ptp(table["facts"]) <= 1
    for row, held, (model, _) in zip(table.itertuples(), folds, fits):
        scores = dense.scores(model)
        scores /= np.linalg.norm(scores, axis=2, keepdims=True) + 1e-30 if normalize else 1
        precision, recall, _ = precision_recall_curve(x[held], scores[held])
        assert row.auc_pr == pytest.approx(auc(recall, precision))
        assert row.average_precision == pytest.approx(
            average_precision_score(x[held], scores[held])
        )
        assert (row.cells, row.baseline) == (held.sum(), x[held].mean())


def test_by_default_held_out_cells_are_zero_and_symmetric_ones_leave_together():
    graph = graph_of(dense.random_tensor(0, 9, weighted=False), symmetric=[0])
    x, (_, fits) = dense.tensor_of(graph), watched_folds(graph, 3)
    assert (sum(seen for _, seen in fits) == 2 * x).all()
    assert all((seen[..., 0] == seen[..., 0].T).all() for _, seen in fits)


def test_a_grid_is_searched_without_the_fold_that_judges_it():
    graph = blocks()
    table, fits = watched_folds(graph, 3, grid={"rank": [1, 4]})
    assert table["rank"].tolist() == [4, 4, 4]
    for first in range(0, len(fits), 5):
        *trials, final = (seen for _, seen in fits[first : first + 5])
        assert all((seen <= final).all() and seen.sum() < final.sum() for seen in trials)


@pytest.mark.filterwarnings("ignore:Every score")
def test_a_constant_score_gets_the_baseline():
    table = tk.cross_validate_cells(tk.CP(2, tk.ALS(reg=1e9)), blocks(), 3)
    assert table["auc_pr"].tolist() == pytest.approx(table["baseline"].tolist())


def test_every_model_beats_the_baseline_and_repeats_for_a_seed(make):
    first, second = (tk.cross_validate_cells(make(8), blocks(), 3) for _ in range(2))
    assert (first["auc_pr"] > 1.8 * first["baseline"]).all()
    assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: tk.cross_validate_cells(g, tk.CP()), "takes a model first"),
        (lambda g: tk.cross_validate_cells(tk.CP(), g, 1), "folds"),
        (lambda g: tk.cross_validate_cells(tk.CP(), g, 500), "at most 149"),
        (lambda g: tk.cross_validate_cells(tk.CP(), g, held_out="nan"), "held_out"),
        (lambda g: tk.cross_validate_cells(tk.CP(), dense.random_graph(0, 10**6, 9, 9)), "at most"),
        (lambda g: tk.select_rank(tk.CP(2, tk.ALS(init=tk.CP(2).fit(g))), g), "may have seen"),
        (lambda g: tk.select_rank(tk.CP(), g, []), "at least one"),
        (lambda g: tk.select_rank(tk.CP(), g, [2, 0]), "ranks must be"),
        (lambda g: tk.select_rank(tk.CP(), g, metric="auc"), "metric"),
        (lambda g: list(tk.TripleKFold().split(g)), "to_frame"),
        (lambda g: list(tk.TripleKFold(2).split([(0, 0, i) for i in range(9)])), "Only 1 of the 9"),
    ],
)
def test_what_cannot_be_validated(scientists, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(scientists)


@given(seeds, st.integers(2, 5), st.sampled_from(["triple", "pair"]))
def test_folds_keep_every_label_in_training_and_leak_nothing(seed, count, by):
    rows = (np.random.default_rng(seed).random((150, 3)) ** 3 * [40, 8, 40]).astype(int)
    rows[0, 1] = 0
    folds = list(tk.TripleKFold(count, by=by, symmetric=[0], random_state=seed).split(rows))

    def units(part):
        return {
            (*(sorted((h, t)) if by == "pair" or r == 0 else (h, t)), by == "pair" or r)
            for h, r, t in rows[part]
        }

    tested = np.concatenate([test for _, test in folds])
    assert len(set(tested)) == len(tested) > 100
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(150))
        assert set(rows[train][:, ::2].ravel()) == set(rows[:, ::2].ravel())
        assert set(rows[train, 1]) == set(rows[:, 1])
        assert units(train).isdisjoint(units(test))


def test_a_grid_search_with_two_workers_gives_the_result_of_one(scientists):
    grid, folds = {"rank": [1, 12], "solver__reg": [0.01, 0.03]}, tk.TripleKFold(3, random_state=0)
    one, two = (
        GridSearchCV(tk.SimplE(random_state=0), grid, cv=folds, n_jobs=n).fit(scientists.to_frame())
        for n in (1, 2)
    )
    assert two.best_params_["rank"] == 12
    assert (one.cv_results_["mean_test_score"] == two.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize("model", [tk.CP, tk.RESCAL, tk.ASALSAN])
@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("seed", range(3))
def test_the_planted_rank_is_recommended(model, noise, seed):
    x = dense.planted(model, seed, 25, 8, 3)
    x += noise * x.std() * np.random.default_rng(seed).standard_normal(x.shape)
    table = tk.select_rank(model(random_state=seed), graph_of(x), [5, 1, 2, 3, 4], restarts=4)
    assert table["rank"].tolist() == [1, 2, 3, 4, 5]
    assert table["recommended"].tolist() == [False, False, True, False, False]
    if noise and model is not tk.ASALSAN:
        assert table["agreement"][2] > 0.99 > table["agreement"][4]


def test_an_unweighted_graph_is_judged_by_its_ranks():
    table = tk.select_rank(tk.RESCAL(random_state=0), blocks(), [1, 2, 4, 32], restarts=1)
    assert table.loc[table["recommended"], "rank"].item() == 4
    assert table["mrr"][2] > table["baseline"][2] > 0
    assert table["relative_error"].is_monotonic_decreasing
    assert table["agreement"].isna().all()


def test_every_model_can_be_asked_for_its_rank_and_is_left_unfitted(make, scientists):
    table = tk.select_rank(model := make(), scientists, [2, 8])
    assert table["recommended"].sum() == 1
    assert table["agreement"].between(0, 1 + 1e-9).all()
    assert not hasattr(model, "factors_")


def test_telling_attributes_raise_the_held_out_figures():
    graph = blocks()
    graph = graph.subset(np.random.default_rng(0).random(len(graph)) < 0.2)
    groups, model = 3 * np.eye(4).repeat(12, 0), tk.RESCAL(4, random_state=0)
    areas = [tk.cross_validate_cells(model, graph, 3, attributes=x) for x in (None, groups)]
    assert areas[1]["auc_pr"].mean() > areas[0]["auc_pr"].mean()
    plain, helped = (tk.select_rank(model, graph, 4, attributes=x) for x in (None, groups))
    assert helped["agreement"].item() > max(plain["agreement"].item(), 0.99)
