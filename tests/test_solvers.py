"""The solvers against their mathematics."""

import dense
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tensorkg as tk

seeds = st.integers(0, 10**6)
graph_of = tk.KnowledgeGraph.from_tensor


def exact(model, rank, solver):
    return model(rank, solver, dtype="float64", random_state=0)


def plain(reg, init):
    return tk.ALS(reg, max_iter=4, tol=0, init=init, accelerate=False)


def draws(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape) for shape in shapes]


@pytest.mark.kernels
@given(seeds, st.integers(1, 4), st.sampled_from([(0.01,) * 3, (0.3, 0.1, 0.2)]))
def test_cp_agrees_with_the_textbook(seed, rank, reg):
    x, factors = dense.random_tensor(seed), draws(seed, (7, rank), (7, rank), (3, rank))
    model = exact(tk.CP, rank, plain(reg, factors)).fit(graph_of(x))
    for objective in model.history_["objective"]:
        factors = dense.cp_sweep(x, factors, reg)
        penalty = sum(weight * (f**2).sum() for weight, f in zip(reg, factors))
        assert objective == pytest.approx((((x - dense.cp(*factors)) ** 2).sum() + penalty) / 2)
    assert_allclose(dense.scores(model), dense.cp(*factors), atol=1e-8)


@pytest.mark.kernels
@given(seeds, st.integers(1, 4), st.sampled_from([(0, 0), (0.3, 0.1)]), st.booleans())
def test_rescal_agrees_with_the_textbook(seed, rank, reg, cores_given):
    x, (a, cores) = dense.random_tensor(seed), draws(seed, (7, rank), (3, rank, rank))
    init = (a, cores) if cores_given else a
    cores = cores if cores_given else dense.rescal_cores(x, a, reg[1])
    model = exact(tk.RESCAL, rank, plain(reg, init)).fit(graph_of(x))

    def objective(a, cores):
        penalty = reg[0] * (a**2).sum() + reg[1] * (cores**2).sum()
        return (((x - dense.rescal(a, cores)) ** 2).sum() + penalty) / 2

    for reported in model.history_["objective"]:
        step, before = dense.rescal_entities(x, a, cores, reg[0]), objective(a, cores)
        while objective(step, dense.rescal_cores(x, step, reg[1])) > before + 1e-12:
            step = (step + a) / 2
        a, cores = step, dense.rescal_cores(x, step, reg[1])
        assert reported == pytest.approx(objective(a, cores))
    assert_allclose(dense.scores(model), dense.rescal(a, cores), atol=1e-7)


def test_simple_by_als_is_cp_on_both_directions():
    x, (h, t, v, w) = dense.random_tensor(0), draws(0, (7, 3), (7, 3), (3, 3), (3, 3))
    solver = tk.ALS(0.1, max_iter=1, init=(h, t, v, w))
    model = exact(tk.SimplE, 3, solver).fit(graph_of(x))
    h, t, both = dense.cp_sweep(dense.with_inverses(x), [h, t, np.vstack([v, w])], [0.1] * 3)
    for ours, theirs in zip(model.factors_, [h, t, both[:3], both[3:]]):
        assert_allclose(ours, theirs, atol=1e-10)


def check_weighted_als(x, seed, rank, penalty, unobserved, background):
    """With stated zeros, unknown cells and a weight per triple."""
    rng, (n, _, m) = np.random.default_rng(seed), x.shape
    stored = (x != 0) | (rng.random(x.shape) < 0.05)
    unknown = ~stored & (rng.random(x.shape) < 0.1 * (seed % 2))
    trust = stored * rng.uniform(0.5, 2, x.shape)
    graph = tk.KnowledgeGraph.from_triples(
        np.argwhere(stored)[:, [0, 2, 1]], x[stored], entities=range(n), relations=range(m)
    ).with_unknown(np.argwhere(unknown)[:, [0, 2, 1]])
    start = draws(seed, (n, rank), (n, rank), (m, rank), (m, rank))
    solver = tk.WeightedALS(unobserved, background, 0.05, penalty, 2, tol=0, init=start)
    model = exact(tk.SimplE, rank, solver).fit(graph, sample_weight=trust[stored])
    trust /= trust[stored].mean()

    smoothing = 0.001 * np.sqrt(np.mean(x[x != 0] ** 2)) ** (1 / 3)
    centre = 0 if unobserved or background else np.cbrt(np.average(x, weights=trust) / rank)
    weights = *((0.05, 0) if penalty == "l2" else (0.05 * smoothing, 0.05)), centre
    x, stored, trust, unknown = map(dense.with_inverses, (x, stored, trust, unknown))
    data = x, stored, trust, dense.pulls(stored, x, unobserved, background) * ~unknown
    factors = [*start[:2], np.vstack(start[2:])]
    for objective in model.history_["objective"]:
        factors = dense.weighted_sweep(*data, factors, *weights)
        assert objective == pytest.approx(dense.weighted_objective(*data, factors, *weights))
    ours = model.factors_
    assert_allclose(np.vstack(ours), np.vstack(factors), atol=1e-6)


@pytest.mark.kernels
@given(seeds, st.integers(1, 9), st.sampled_from(["l2", "n3"]), *[st.sampled_from([0, 2.5])] * 2)
def test_weighted_als_agrees_with_its_dense_statement(seed, rank, penalty, unobserved, background):
    check_weighted_als(dense.random_tensor(seed), seed, rank, penalty, unobserved, background)


@pytest.mark.kernels
@pytest.mark.parametrize(("n", "m"), [(170, 2), (6, 90)])
def test_weighted_als_agrees_where_a_row_has_many_queries(n, m):
    check_weighted_als(dense.random_tensor(0, n, m, 0.4), 1, 5, "n3", 3, 1)


@given(seed=seeds, rank=st.integers(1, 9), reg=st.sampled_from([0, 0.001, 0.1]))
def test_exact_steps_never_raise_the_objective(make_least_squares, seed, rank, reg):
    model = make_least_squares(rank, "float64", reg=reg, max_iter=15, tol=0)
    if isinstance(model.solver, tk.WeightedALS):
        model.solver.penalty = "l2"
    objective = model.fit(graph_of(dense.random_tensor(seed))).history_["objective"]
    assert len(objective) == 15
    assert (np.diff(objective) <= 1e-8 * max(objective.iloc[0], 1)).all()


@pytest.mark.parametrize("model", [tk.RESCAL, tk.ASALSAN, tk.CP, tk.SimplE])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_relative_error_is_that_of_the_scores(model, dtype):
    x = dense.random_tensor(1)
    fitted = model(3, tk.ALS(), dtype=dtype, random_state=0).fit(graph_of(x))
    error = np.linalg.norm(x - dense.scores(fitted)) / np.linalg.norm(x)
    assert fitted.relative_error_ == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize("model", [tk.RESCAL, tk.ASALSAN, tk.CP, tk.SimplE])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(seed=st.integers(0, 5), rank=st.sampled_from([2, 3, 20]))
def test_a_singular_problem_is_fitted_exactly(model, dtype, seed, rank):
    solver = tk.ALS(reg=0, max_iter=200, tol=0)
    fitted = model(rank, solver, dtype=dtype, random_state=seed).fit(graph_of(np.ones((3, 3, 2))))
    assert_allclose(dense.scores(fitted), 1, atol=1e-3)
    assert fitted.relative_error_ < 5e-3
    assert (fitted.history_["objective"] >= 0).all()


@pytest.mark.parametrize("model", [tk.RESCAL, tk.CP])
def test_a_penalty_does_not_collapse_a_random_start_on_a_sparse_graph(model):
    graph = dense.random_graph(0, 3000, 20, 20_000, hubs=True)
    free, held = (model(8, tk.ALS(reg), random_state=0).fit(graph) for reg in (0, 1))
    assert 1 - held.relative_error_ > 0.8 * (1 - free.relative_error_) > 0


def test_a_penalty_that_leaves_nothing_is_reported(scientists):
    with pytest.warns(UserWarning, match="Lower reg"):
        tk.CP(3, tk.ALS(reg=1e6), random_state=0).fit(scientists)


def test_small_factors_become_zero_and_never_subnormal(make):
    model = make(16, max_iter=60, tol=0).fit(dense.random_graph(0, 2000, 5, 2500))
    for factor in model.factors_[: model.axes.count("nr")]:
        assert (abs(factor[factor != 0]) > 1e-19).all()


def test_a_low_rank_on_a_large_graph_does_not_stop_at_once():
    graph = dense.random_graph(0, 20_000, 50, 100_000, hubs=True)
    early, late = (tk.CP(2, tk.ALS(reg=0, tol=tol), random_state=0).fit(graph) for tol in (1e-3, 0))
    assert early.stop_reason_ == "converged"
    assert late.stop_reason_ == "max_iter"
    assert 1 - early.relative_error_ > 0.95 * (1 - late.relative_error_)


def test_float32_keeps_its_digits_on_very_long_rows():
    graph = dense.random_graph(0, 3000, 1, 600_000, hubs=True)
    solver = tk.WeightedALS(penalty="l2", max_iter=4, tol=0)
    single, double = (
        tk.SimplE(4, solver, dtype=dtype, random_state=0, verbose=False).fit(graph).history_
        for dtype in ("float32", "float64")
    )
    assert_allclose(single["objective"], double["objective"], rtol=1e-5)
    leaves = np.arange(1, 500_000)
    star = np.column_stack([0 * leaves, 0 * leaves, leaves])
    for model in (tk.RESCAL, tk.CP):
        fitted = model(2, tk.ALS(reg=0, max_iter=5), random_state=0, verbose=False).fit(star)
        assert_allclose(fitted.score_triples(star[::1000]), 1, atol=2e-4)


@pytest.mark.parametrize(("dtype", "value"), [("float32", 1e3), ("float64", 1e6)])
def test_one_large_value_does_not_cost_rescal_its_other_components(dtype, value):
    x = dense.random_tensor(0, 30, 4)
    x[1, 2, 0] = value
    model = tk.RESCAL(10, tk.ALS(reg=0), dtype=dtype, random_state=0).fit(graph_of(x))
    assert model.factors_.entities.any(axis=0).all()


def test_cp_completes_a_tensor_at_its_own_rank():
    x = dense.cp(*draws(0, (30, 3), (30, 3), (6, 3)))
    seen = np.random.default_rng(0).random(x.shape) < 0.4
    solver = tk.WeightedALS(unobserved=0, reg=0.001, max_iter=100)
    model = tk.CP(3, solver, random_state=0).fit(graph_of(x * seen))
    assert np.linalg.norm((dense.scores(model) - x)[~seen]) < 0.02 * np.linalg.norm(x[~seen])


@pytest.mark.parametrize("model", [tk.RESCAL, tk.CP])
@pytest.mark.parametrize(("n", "m"), [(1000, 10_000), (20_000, 2000)])
def test_the_default_penalty_leaves_something_of_a_graph_with_no_structure(model, n, m):
    graph = dense.random_graph(0, n, m, 200_000)
    fitted = model(4, random_state=0, verbose=False).fit(graph)
    assert (1 - fitted.relative_error_**2) * len(graph) > 1
