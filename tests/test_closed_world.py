"""What `ALS` promises for every model: its objective, constraints, starts and unknown cells."""

import dense
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tensorkg as tk
from tensorkg.engines.cpu.engine import CpuEngine
from tensorkg.solvers.cp_starts import merging

graph_of = tk.KnowledgeGraph.from_tensor
seeds = st.integers(0, 10**6)
every_model = pytest.mark.parametrize("model", [tk.CP, tk.RESCAL, tk.ASALSAN])
free_or_not = pytest.mark.parametrize("nonnegative", [False, True], ids=["free", "nonnegative"])


def fit(model, x, rank, seed=0, dtype="float64", **settings):
    graph = x if isinstance(x, tk.KnowledgeGraph) else graph_of(x)
    return model(rank, tk.ALS(**settings), dtype=dtype, random_state=seed, verbose=False).fit(graph)


def objective(model, x, reg):
    penalty = sum(weight * (f**2).sum() for weight, f in zip(reg, model.factors_))
    return (np.nansum((x - dense.scores(model)) ** 2) + penalty) / 2


def with_gaps(x, share, seed=0):
    gaps = np.random.default_rng(seed).random(x.shape) < share
    gaps[0, -1, 0] = False
    return np.where(gaps, np.nan, x)


@every_model
@free_or_not
@given(
    seed=seeds,
    rank=st.integers(1, 8),
    gaps=st.sampled_from([0, 0.2]),
    accelerate=st.booleans(),
    init=st.sampled_from(["auto", "random", "spectral"]),
)
def test_the_objective_is_the_dense_one_and_never_rises(
    model, nonnegative, seed, rank, gaps, accelerate, init
):
    x, reg = with_gaps(dense.random_tensor(seed), gaps, seed), (0.05, 0.1, 0.02)[: len(model.axes)]
    settings = {"nonnegative": nonnegative, "accelerate": accelerate, "init": init}
    fitted = fit(model, x, rank, seed, reg=reg, max_iter=8, tol=0, **settings)
    history = fitted.history_["objective"]
    assert history.iloc[-1] == pytest.approx(objective(fitted, x, reg), rel=1e-7)
    assert (np.diff(history) <= 1e-9 * history.iloc[0]).all()
    assert not nonnegative or min(factor.min() for factor in fitted.factors_) >= 0


@every_model
@free_or_not
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_a_converged_fit_is_a_stationary_point(model, nonnegative, gaps):
    x, reg = with_gaps(dense.random_tensor(2, density=0.5), gaps), [0.3] * len(model.axes)
    fitted = fit(model, x, 3, reg=reg, nonnegative=nonnegative, max_iter=2000, tol=1e-13)
    for factor in fitted.factors_:
        for index in np.ndindex(factor.shape):
            sides, value = [], factor[index]
            for factor[index] in (value + 1e-6, value - 1e-6, value):
                sides.append(objective(fitted, x, reg))
            slope = (sides[0] - sides[1]) / 2e-6
            assert abs(min(slope, value) if nonnegative else slope) < 2e-3


@every_model
@free_or_not
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_planted_tensors_are_recovered_by_default(model, nonnegative, dtype):
    def error(seed):
        x = dense.planted(model, seed, 25, 6, 4, nonnegative)
        scores = dense.scores(fit(model, x, 4, seed, dtype, nonnegative=nonnegative))
        return np.linalg.norm(scores - x) / np.linalg.norm(x)

    assert sum(error(seed) < 0.01 for seed in range(10)) >= 9


@every_model
@free_or_not
def test_unknown_cells_are_filled_in_and_not_fitted_as_zero(model, nonnegative):
    x = dense.planted(model, 0, 25, 6, 2, nonnegative)
    seen = with_gaps(x, 0.3)
    fitted = fit(model, seen, 2, nonnegative=nonnegative, reg=0, max_iter=300)
    gaps = np.isnan(seen)
    assert np.linalg.norm((dense.scores(fitted) - x)[gaps]) < 0.01 * np.linalg.norm(x[gaps])
    for init in (fitted, fitted.factors_):
        again = fit(model, seen, 2, nonnegative=nonnegative, reg=0, max_iter=1, init=init)
        assert again.relative_error_ <= fitted.relative_error_ + 1e-6


def test_simples_relative_error_is_over_the_known_cells():
    x = with_gaps(dense.random_tensor(0), 0.3)
    fitted = fit(tk.SimplE, x, 4)
    error = np.nansum((x - dense.scores(fitted)) ** 2) / np.nansum(x**2)
    assert fitted.relative_error_ == pytest.approx(error**0.5)


@pytest.mark.parametrize("model", [tk.CP, tk.RESCAL])
def test_unknown_cells_in_very_long_rows(model):
    x = with_gaps(dense.planted(model, 0, 110, 1, 2), 0.2)
    assert fit(model, x, 2, reg=0, max_iter=200).relative_error_ < 1e-3


@every_model
@free_or_not
def test_acceleration_gets_further_in_the_same_sweeps(model, nonnegative):
    graph = dense.random_graph(0, 80, 6, 3000, hubs=True)
    settings = {"nonnegative": nonnegative, "max_iter": 25, "tol": 0}
    fast, slow = (
        [fit(model, graph, 8, seed, accelerate=on, **settings) for seed in range(3)]
        for on in (True, False)
    )
    gaps = [b.history_["objective"] - a.history_["objective"] for a, b in zip(fast, slow)]
    assert all(gap.iloc[0] == 0 for gap in gaps)
    assert np.median([gap.iloc[-1] for gap in gaps]) > 0


@given(seeds)
def test_a_spectral_start_spans_the_leading_singular_vectors(seed):
    x = dense.planted(tk.RESCAL, seed, 40, 4, 3)
    x += 0.05 * np.random.default_rng(seed).standard_normal(x.shape)
    best = fit(tk.RESCAL, x, 3, reg=0, tol=1e-9).relative_error_
    assert fit(tk.RESCAL, x, 3, reg=0, init="spectral", max_iter=1).relative_error_ < 1.02 * best


def test_a_spectral_start_on_a_huge_sparse_graph_finds_its_blocks(make_least_squares):
    cells = np.ndindex(3, 9, 9)
    blocks = [(20 * b + i, b, 20 * b + 10 + j) for b, i, j in cells if max(i, j) < 3 * b + 3]
    graph = tk.KnowledgeGraph.from_triples(blocks, entities=range(200_000), relations=range(3))
    model = make_least_squares(6, init="spectral", max_iter=5).fit(graph)
    assert model.score_triples(graph).min() > 0.4


@every_model
def test_non_negative_factors_have_exact_zeros(model, scientists):
    entities = fit(model, scientists, 6, dtype="float32", nonnegative=True).factors_[0]
    assert (entities == 0).mean() > 0.3
    assert not np.signbit(entities).any()


@every_model
def test_non_negative_fits_refuse_a_negative_start_and_report_negative_data(model, scientists):
    with pytest.raises(ValueError, match="negative entries, but nonnegative=True"):
        fit(model, scientists, 3, nonnegative=True, init=fit(model, scientists, 3))
    with pytest.warns(UserWarning, match="cannot fit negative values"):
        fit(model, -np.ones((3, 3, 2)), 2, nonnegative=True)


@pytest.mark.parametrize("seed", range(8))
def test_fading_components_do_not_blow_up_an_unpenalized_fit(seed):
    x = np.zeros((4, 4, 3))
    x[0, 1, 0] = 1
    fitted = fit(tk.ASALSAN, x, 30, seed, "float32", reg=0, nonnegative=True, max_iter=50, tol=0)
    assert_allclose(dense.scores(fitted), x, atol=0.02)


@pytest.mark.parametrize(("m", "rank"), [(9, 6), (5, 6), (4, 4)])
def test_asalsan_finds_diagonals_of_either_sign_also_with_few_slices(m, rank):
    tensors = [dense.planted(tk.ASALSAN, seed, 20, m, rank) for seed in range(5)]
    assert np.median([fit(tk.ASALSAN, x, rank).relative_error_ for x in tensors]) < 0.005


def test_asalsan_starts_from_entities_alone_and_from_nothing_between():
    x = dense.planted(tk.ASALSAN, 0, 20, 6, 3, nonnegative=True)
    entities, core, _ = fit(tk.ASALSAN, x, 3).factors_
    assert fit(tk.ASALSAN, x, 3, init=entities).relative_error_ < 0.01
    with pytest.raises(ValueError, match=r"arrays entities \(20, 3\), core \(3, 3\), relations"):
        fit(tk.ASALSAN, x, 3, init=[entities, core])


def test_a_slow_float32_fit_is_not_taken_for_converged():
    x = dense.planted(tk.RESCAL, 0, 60, 12, 8, nonnegative=True)
    fitted = fit(tk.RESCAL, x, 8, dtype="float32", nonnegative=True, reg=0, max_iter=500)
    assert fitted.relative_error_ < 0.008


def test_valid_cells_that_are_unknown_to_the_fit_are_judged_by_their_values():
    train, valid, _ = graph_of(dense.planted(tk.CP, 0, 20, 6, 3)).split(0.2, 0, random_state=0)
    model = tk.CP(3, random_state=0).fit(train.with_unknown(valid), valid)
    assert model.history_["valid_mse"].min() < 1e-4 * valid.values.var()
    assert "valid_mrr" in model.fit(train, valid).history_


@every_model
@free_or_not
@pytest.mark.parametrize("reg", [None, 0])
def test_a_fitted_model_starts_where_it_ended(model, nonnegative, reg):
    graph = dense.random_graph(0, 300, 8, 2500, hubs=True)
    old = fit(model, graph, 20, reg=reg, nonnegative=nonnegative)
    new = fit(model, graph, 20, reg=reg, nonnegative=nonnegative, init=old, max_iter=1)
    assert new.history_["objective"].item() < 1.002 * old.history_["objective"].iloc[-1]


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 40))
def test_a_component_that_has_split_is_merged_and_not_lost(seed, rank, spare):
    rng = np.random.default_rng(seed)
    factors = [rng.random((size, rank)) ** 4 for size in (30, 30, 8)]
    # Each piece has some of its component's heads. A piece may have none.
    whose = np.append(np.arange(rank), rng.integers(rank, size=spare))
    shares = rng.random((30, len(whose))) * (np.arange(len(whose)) % 7 != 6)
    shares /= shares @ (whose[:, None] == whose)
    split = [factors[0][:, whose] * shares, *(factor[:, whose] for factor in factors[1:])]
    mixes, grams = merging(CpuEngine(float), [factor.T @ factor for factor in split], rank)
    for factor, mix, gram in zip(split, mixes, grams):
        assert np.allclose((factor @ mix).T @ factor @ mix, gram)
    merged = [factor @ mix for factor, mix in zip(split, mixes)]
    assert all(mix.shape == (rank + spare, rank) and (mix >= 0).all() for mix in mixes)
    found, expected = (np.einsum("ic,jc,kc->ijk", *x) for x in (merged, factors))
    assert found == pytest.approx(expected, abs=1e-6)
